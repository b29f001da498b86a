//! A message that no receive has taken yet, and how one takes it.

use ucp_core::{Buffers, Control, Core, Envelope, Id, Kind, Lanes, Offer, Op};
use uct_api::{LinkId, Payload};

/// Payloads up to this long are kept in the queue's own entry.
pub(crate) const SHORT: usize = 30;

#[derive(Debug)]
pub(crate) enum Content {
    Short { len: u8, bytes: [u8; SHORT] },
    Long(Vec<u8>),
    Sync(Vec<u8>, Id),
    Offer(Offer),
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

    /// A copy of an eager message. A synchronous one comes with its send's id.
    #[inline(never)]
    pub(crate) fn copy(payload: Payload<'_>, sync: Option<Id>, buffers: &mut Buffers) -> Self {
        let mut bytes = buffers.take(payload.len());
        payload.append_to(&mut bytes);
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

    #[inline]
    fn bytes(&self) -> &[u8] {
        match self {
            Self::Short { len, bytes } => &bytes[..usize::from(*len)],
            Self::Long(bytes) | Self::Sync(bytes, _) => bytes,
            Self::Offer(_) => &[],
        }
    }

    pub(crate) fn len(&self) -> usize {
        match self {
            Self::Offer(offer) => offer.len,
            eager => eager.bytes().len(),
        }
    }

    /// The sender's name for the send, if it still waits for us.
    pub(crate) fn send_id(&self) -> Option<Id> {
        match *self {
            Self::Sync(_, id) | Self::Offer(Offer { id, .. }) => Some(id),
            Self::Short { .. } | Self::Long(_) => None,
        }
    }
}

/// A message that counts against its lane's limits until it is [released](Self::release).
#[derive(Debug)]
pub(crate) struct Arrival {
    pub(crate) link: LinkId,
    pub(crate) content: Content,
}

impl Arrival {
    pub(crate) fn release(self, lanes: &mut Lanes, buffers: &mut Buffers) {
        match self.content {
            Content::Short { len, .. } => lanes.release(self.link, len.into()),
            Content::Long(bytes) | Content::Sync(bytes, _) => {
                lanes.release(self.link, bytes.len());
                buffers.give(bytes);
            }
            Content::Offer(_) => lanes.release_offer(self.link, 0),
        }
    }
}

/// A message that was taken out of the unexpected queue. Hand it to
/// [`Tags::receive_claimed`](crate::Tags::receive_claimed).
#[derive(Debug)]
#[must_use]
pub struct Claim {
    pub(crate) envelope: Envelope,
    pub(crate) arrival: Arrival,
}

impl Claim {
    /// The message's tag, length and sender.
    pub fn envelope(&self) -> Envelope {
        self.envelope
    }

    pub(crate) fn deliver(
        self,
        core: &mut Core,
        buffers: &mut Buffers,
        mut op: Op,
    ) -> Option<Rendezvous> {
        let Self { envelope, arrival } = self;
        let link = arrival.link;
        let mut rendezvous = None;
        match arrival.content {
            Content::Offer(offer) if core.lanes.live(link).is_some() => {
                rendezvous = Some(Rendezvous { link, offer, envelope, op });
            }
            // The offer of a peer that has gone is a tombstone: dropping it would let the receive
            // wait for ever, or match a later message in its place.
            Content::Offer(_) => core.requests.fail(op, core.lanes.refusal(link)),
            ref eager => {
                Payload::from(eager.bytes()).copy_to(op.room());
                core.requests.received(op, envelope);
                if let Some(id) = eager.send_id() {
                    core.lanes.reply(link, Control::new(Kind::Done, id.to_wire()));
                }
            }
        }
        arrival.release(&mut core.lanes, buffers);
        rendezvous
    }
}

/// A receive that has matched an offer. The bytes are still with the sender.
#[derive(Debug)]
#[must_use]
pub struct Rendezvous {
    /// The link on which the offer came.
    pub link: LinkId,
    /// The offer.
    pub offer: Offer,
    /// What the receive is to report.
    pub envelope: Envelope,
    /// The receive.
    pub op: Op,
}
