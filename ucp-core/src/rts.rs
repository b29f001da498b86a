//! The contract between a protocol that matches messages and the one that moves long ones.
//!
//! An RTS (ready to send) is a message of the matching protocol, so that it keeps its order among the eager
//! ones. The rendezvous protocol sends it, and keeps the send. At the receiver, the matching protocol either
//! gives an [`Order`] for the bytes, or an [`Answer`] that needs none.

use std::num::{NonZeroI32, NonZeroU64};

use uct_api::{EndpointId, Error, Header, LaneId, Payload, Rkey, Slot};

use crate::endpoints::Event;
use crate::{Control, Core, Envelope, Id, Op, ProtocolId};

/// The code, in the matching protocol, of a request to withdraw a send that is still unmatched. Its word is that
/// of the RTS, and its payload the send's id.
pub const RETRACT: u8 = 15;

/// The announcement of a message whose bytes stay with the sender.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Rts {
    /// The sender's name for the send.
    pub id: Id,
    /// The length of the message.
    pub len: usize,
    /// What lets the receiver read it, if the sender's transport has exposed it.
    pub rkey: Option<Rkey>,
}

impl Rts {
    /// The size on the wire: id, length, and the rkey's address, key, and lane with a flag. Those are zero for none.
    pub const SIZE: usize = 40;

    /// Appends it to a message.
    pub fn put(&self, slot: &mut Slot<'_>) {
        slot.put_word(self.id.to_wire());
        slot.put_word(self.len as u64);
        slot.put_word(self.rkey.map_or(0, |rkey| rkey.address));
        slot.put_word(self.rkey.map_or(0, |rkey| rkey.key.get()));
        slot.put_word(
            self.rkey.map_or(0, |rkey| u64::from(rkey.lane.0) << 1 | u64::from(rkey.prefer_get)),
        );
    }

    /// Takes one from the front of a payload.
    ///
    /// # Errors
    /// If the payload is malformed.
    pub fn take(payload: &mut Payload<'_>) -> Result<Self, Error> {
        let mut word = || payload.take_word().ok_or(Error::protocol("an RTS is cut short"));
        let id = Id::from_wire(word()?);
        let len = isize::try_from(word()?).map_err(|_| Error::protocol("an RTS is too long"))?;
        let (address, key, flags) = (word()?, word()?, word()?);
        let rkey = NonZeroU64::new(key).map(|key| {
            let mut rkey = Rkey::new(address, key, flags & 1 == 1);
            rkey.lane = LaneId((flags >> 1) as u16);
            rkey
        });
        Ok(Self { id, len: len.unsigned_abs(), rkey })
    }
}

/// How a send is to be announced.
#[derive(Clone, Copy, Debug)]
pub struct Announcement {
    /// The matching protocol's header.
    pub header: Header,
    /// What follows it.
    pub mode: Mode,
    /// Whether the send completes only once a receive has matched it.
    pub is_sync: bool,
    /// Whether the header's word is a tag. The receiver may hold such an RTS for long, so they are capped.
    pub is_tagged: bool,
}

impl Announcement {
    /// Whether it counts against its endpoint's cap on RTSs.
    #[inline]
    pub fn is_capped(&self) -> bool {
        self.is_tagged && self.mode != Mode::Inline
    }
}

/// When the bytes of an announced send move.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Mode {
    /// Once a receive has matched the [`Rts`].
    OnMatch,
    /// As soon as the receiver has room: it is short enough to be eager. Flushes wait for it.
    Deferred,
    /// At once: the payload is the send's id and the bytes that have not gone, and the send only awaits its [`Answer`].
    Inline,
}

impl Mode {
    /// Whether an [inline](Self::Inline) payload of `len` bytes starts with its send's id. In the first cache line, that lets
    /// the answer leave early. A longer one ends with it, so that its bytes stay aligned.
    #[inline(always)]
    pub const fn id_leads(len: usize) -> bool {
        len <= 2 << 10
    }

    /// Takes the id out of such a payload.
    #[inline(always)]
    pub fn take_id(payload: &mut Payload<'_>) -> Option<Id> {
        let leads = Self::id_leads(payload.len());
        if leads { payload.take_word() } else { payload.take_last_word() }.map(Id::from_wire)
    }
}

/// Asks the rendezvous protocol to fill a receive.
#[derive(Debug)]
#[must_use]
pub struct Order {
    /// Where the RTS came from.
    pub ep: EndpointId,
    /// The RTS.
    pub rts: Rts,
    /// What the receive is to report.
    pub envelope: Envelope,
    /// The receive.
    pub op: Op,
    /// False if the op is only a [fetch](Core::fetch).
    pub has_matched: bool,
}

/// What ends an announced send.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Answer {
    /// ATS (ack to send): the receiver needs nothing more of it.
    Ats,
    /// It was withdrawn, and no receive will see it.
    Retracted,
    /// No handler wanted it. One that said so may have given a code.
    Rejected(Option<NonZeroI32>),
}

impl Answer {
    /// Word: a send's id. Payload: further ids.
    pub const ATS: u8 = ProtocolId::RENDEZVOUS.kind(0);
    /// Word: the send's id.
    pub const RETRACTED: u8 = ProtocolId::RENDEZVOUS.kind(1);
    /// Word: the send's id. Payload: the handler's code, or zero.
    pub const REJECTED: u8 = ProtocolId::RENDEZVOUS.kind(2);
}

impl Core {
    /// Has the rendezvous protocol fill a receive that has matched `rts`.
    pub fn order(&mut self, ep: EndpointId, rts: Rts, envelope: Envelope, op: Op) {
        self.endpoints.post(Event::Order(Order { ep, rts, envelope, op, has_matched: true }));
    }

    /// Answers the peer's send `id`.
    #[inline(always)]
    pub fn answer(&mut self, ep: EndpointId, id: Id, answer: Answer) {
        let control = match answer {
            Answer::Ats => Control::batched(Answer::ATS, id.to_wire()),
            Answer::Retracted => Control::new(Answer::RETRACTED, id.to_wire()),
            Answer::Rejected(code) => Control::new(Answer::REJECTED, id.to_wire())
                .and(code.map_or(0, NonZeroI32::get) as u64),
        };
        self.endpoints.reply(ep, control);
    }
}
