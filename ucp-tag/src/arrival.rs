//! A message that no receive has taken yet, and how one takes it.

use std::mem::MaybeUninit;

use ucp_core::{Answer, Buffers, Core, Envelope, Id, Op, Rts};
use uct_api::{EndpointId, Payload};

use crate::Tags;
use crate::matching::{Entry, Found, Selector};

/// Payloads up to this long are kept in the queue's own entry.
const SHORT: usize = 46;

/// With a tag of its own, which is quicker to read than one that shares a field.
#[derive(Debug)]
#[repr(u8)]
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

    /// Gives [`EMPTY`](Self::EMPTY) an eager message. A synchronous one comes with its send's id.
    #[inline(always)]
    pub(crate) fn fill(&mut self, payload: Payload<'_>, sync: Option<Id>, buffers: &mut Buffers) {
        if let Self::Short { len, bytes } = self
            && payload.len() <= SHORT
            && sync.is_none()
        {
            *len = payload.copy_to_slice(bytes) as u8;
            return;
        }
        self.fill_buffer(payload, sync, buffers);
    }

    #[inline(never)]
    fn fill_buffer(&mut self, payload: Payload<'_>, sync: Option<Id>, buffers: &mut Buffers) {
        // What it replaces owns nothing.
        std::mem::forget(std::mem::replace(self, Self::whole(buffers.take(payload.len()), sync)));
        if let Self::Long(bytes) | Self::Sync(bytes, _) = self {
            payload.append_to(bytes);
        }
    }

    #[inline(always)]
    pub(crate) fn whole(bytes: Vec<u8>, sync: Option<Id>) -> Self {
        match sync {
            Some(id) => Self::Sync(bytes, id),
            None => Self::Long(bytes),
        }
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
    /// The message's tag, length and sender.
    pub fn envelope(&self) -> Envelope {
        self.envelope
    }
}

impl Tags {
    /// Finds the oldest unexpected message that `selector` accepts.
    #[inline(always)]
    pub fn find(&mut self, selector: Selector) -> Option<Found> {
        self.unexpected.find(selector)
    }

    /// Takes that message.
    pub fn claim(&mut self, selector: Selector) -> Option<Claim> {
        self.find(selector).map(|found| self.claim_found(found))
    }

    /// Takes the message that was found.
    #[inline]
    pub fn claim_found(&mut self, found: Found) -> Claim {
        let Entry { tag, source, sequence, message: arrival } = self.unexpected.remove(found);
        Claim { envelope: Envelope::new(tag, arrival.content.len(), source), sequence, arrival }
    }

    /// Receives the message that was found, if that is no more than a copy into `room`. It takes no request then.
    #[inline(always)]
    pub fn copy_out(
        &mut self,
        core: &mut Core,
        found: Found,
        room: &mut [MaybeUninit<u8>],
    ) -> Option<Envelope> {
        let buffers = &mut self.buffers;
        let (ep, envelope) = self.unexpected.remove_with(
            found,
            #[inline(always)]
            move |Entry { tag, source, message, .. }| {
                let len = match &mut message.content {
                    Content::Short { len, bytes } if usize::from(*len) <= room.len() => {
                        Payload::from(&bytes[..usize::from(*len)]).copy_to(room)
                    }
                    Content::Long(bytes) if bytes.len() <= room.len() => {
                        let len = Payload::from(&bytes[..]).copy_to(room);
                        buffers.give(std::mem::take(bytes));
                        len
                    }
                    _ => return None,
                };
                Some((message.ep, Envelope::new(*tag, len, *source)))
            },
        )?;
        core.endpoints.release(ep, Self::ID, envelope.len);
        Some(envelope)
    }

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
                op.fill_or_unpack(whole.bytes().into());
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
