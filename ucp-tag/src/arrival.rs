//! A message that no receive has taken yet, and how one takes it.

use ucp_core::{Answer, Buffers, Core, Envelope, Id, Op, Rts};
use uct_api::{EndpointId, Payload};

use crate::Tags;
use crate::matching::Entry;

/// Payloads up to this long are kept in the queue's own entry.
pub(crate) const SHORT: usize = 30;

#[derive(Debug)]
pub(crate) enum Content {
    Short {
        len: u8,
        bytes: [u8; SHORT],
    },
    Long(Vec<u8>),
    Sync(Vec<u8>, Id),
    Rts(Rts),
    /// An RTS that may be fetched. Its endpoint's backlog has the rkey for that.
    Deferred {
        id: Id,
        len: usize,
        is_sync: bool,
    },
    /// A message whose state is in the table of [those in transit](crate::transit).
    InTransit {
        key: Id,
        len: usize,
    },
}

impl Content {
    pub(crate) const EMPTY: Self = Self::Short { len: 0, bytes: [0; SHORT] };

    /// Gives [`EMPTY`](Self::EMPTY) a payload of at most [`SHORT`] bytes.
    #[inline(always)]
    pub(crate) fn fill_short(&mut self, payload: Payload<'_>) {
        if let Self::Short { len, bytes } = self {
            *len = payload.copy_to_slice(bytes) as u8;
        }
    }

    /// The same for a payload of any length.
    #[inline(always)]
    pub(crate) fn fill(&mut self, payload: Payload<'_>, buffers: &mut Buffers) {
        if payload.len() <= SHORT {
            return self.fill_short(payload);
        }
        let mut bytes = buffers.take(payload.len());
        payload.append_to(&mut bytes);
        // What it replaces owns nothing.
        std::mem::forget(std::mem::replace(self, Self::Long(bytes)));
    }

    /// A copy of an eager message. A synchronous one comes with its send's id.
    #[inline(never)]
    pub(crate) fn copy(payload: Payload<'_>, sync: Option<Id>, buffers: &mut Buffers) -> Self {
        let mut bytes = buffers.take(payload.len());
        payload.append_to(&mut bytes);
        Self::whole(bytes, sync)
    }

    pub(crate) fn whole(bytes: Vec<u8>, sync: Option<Id>) -> Self {
        match sync {
            Some(id) => Self::Sync(bytes, id),
            None => Self::Long(bytes),
        }
    }

    /// The bytes, if they are kept in the entry itself.
    #[inline(always)]
    pub(crate) fn short(&self) -> Option<&[u8]> {
        let Self::Short { len, bytes } = self else { return None };
        bytes.get(..usize::from(*len))
    }

    /// The bytes, if they are in a buffer and the sender awaits no answer.
    #[inline(always)]
    pub(crate) fn long(&self) -> Option<&[u8]> {
        if let Self::Long(bytes) = self { Some(bytes) } else { None }
    }

    /// The bytes that are here.
    #[inline]
    fn bytes(&self) -> &[u8] {
        match self {
            Self::Short { len, bytes } => &bytes[..usize::from(*len)],
            Self::Long(bytes) | Self::Sync(bytes, _) => bytes,
            Self::Rts(_) | Self::Deferred { .. } | Self::InTransit { .. } => &[],
        }
    }

    /// The RTS, if the bytes are still with the sender.
    #[inline]
    pub(crate) fn rts(&self) -> Option<Rts> {
        match *self {
            Self::Rts(rts) => Some(rts),
            Self::Deferred { id, len, .. } => Some(Rts { id, len, rkey: None }),
            _ => None,
        }
    }

    #[inline]
    pub(crate) fn len(&self) -> usize {
        match *self {
            Self::Rts(Rts { len, .. })
            | Self::Deferred { len, .. }
            | Self::InTransit { len, .. } => len,
            ref whole => whole.bytes().len(),
        }
    }

    /// The sender's name for the send, if it still waits for us and can withdraw it.
    pub(crate) fn send_id(&self) -> Option<Id> {
        match *self {
            Self::Sync(_, id) => Some(id),
            ref other => other.rts().map(|rts| rts.id),
        }
    }
}

/// A message that counts against its endpoint's limits until it is [released](Tags::release).
#[derive(Debug)]
pub(crate) struct Arrival {
    pub(crate) ep: EndpointId,
    pub(crate) content: Content,
}

/// A message that was taken out of the unexpected queue. Hand it to [`Tags::receive_claimed`].
#[derive(Debug)]
#[must_use]
pub struct Claim {
    pub(crate) envelope: Envelope,
    pub(crate) sequence: u64,
    pub(crate) arrival: Arrival,
}

impl Claim {
    #[inline]
    pub(crate) fn of(entry: Entry<Arrival>) -> Self {
        let envelope = Envelope::new(entry.tag, entry.message.content.len(), entry.source);
        Self { envelope, sequence: entry.sequence, arrival: entry.message }
    }

    /// The message's tag, length and sender.
    pub fn envelope(&self) -> Envelope {
        self.envelope
    }
}

impl Tags {
    /// Receives a claimed message into `op`.
    pub fn receive_claimed(&mut self, core: &mut Core, claim: Claim, mut op: Op) {
        let Claim { envelope, sequence, arrival } = claim;
        let ep = arrival.ep;
        op.set_envelope(envelope);
        op.set_match(Self::ID, sequence);
        match (&arrival.content, arrival.content.rts()) {
            (&Content::InTransit { key, .. }, _) => self.await_transit(core, key, op),
            (_, Some(rts)) if core.endpoints.live(ep).is_some() => {
                core.order(ep, rts, envelope, op)
            }
            // The RTS of a peer that has gone is a tombstone: dropping it would let the receive
            // wait for ever, or match a later message in its place.
            (_, Some(_)) => core.requests.fail(op, core.endpoints.refusal(ep)),
            (whole, None) => {
                op.fill_anew(whole.bytes().into());
                core.requests.received(op, envelope);
                if let &Content::Sync(_, id) = whole {
                    core.answer(ep, id, Answer::Ats);
                }
            }
        }
        self.release(core, arrival);
    }

    pub(crate) fn release(&mut self, core: &mut Core, Arrival { ep, content }: Arrival) {
        match content {
            Content::Short { len, .. } => core.endpoints.release(ep, Self::ID, len.into()),
            Content::Long(bytes) | Content::Sync(bytes, _) => {
                core.endpoints.release(ep, Self::ID, bytes.len());
                self.buffers.give(bytes);
            }
            Content::Rts(_) => core.endpoints.release_rts(ep),
            Content::Deferred { .. } => {
                self.forget_deferred(ep);
                core.endpoints.release_rts(ep);
            }
            // The table sees to it.
            Content::InTransit { .. } => {}
        }
    }
}
