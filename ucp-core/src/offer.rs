//! The announcement of a message whose bytes stay with the sender until they are wanted.

use std::num::NonZeroU64;

use uct_api::{Error, LinkId, Payload, Rkey, Slot};

use crate::{Envelope, Id, Keeper, Op};

/// What the matching side keeps of a rendezvous send, and hands on when a receive matches it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Offer {
    /// The sender's name for the send.
    pub id: Id,
    /// The length of the message.
    pub len: usize,
    /// The permit to pull it, if the sender's transport gave one.
    pub loan: Option<Rkey>,
}

impl Offer {
    /// The size on the wire: id, length, and the loan's address, key and flag, which are zero for none.
    pub const SIZE: usize = 40;

    /// Appends the offer to a message.
    pub fn put(&self, slot: &mut Slot<'_>) {
        slot.put_word(self.id.to_wire());
        slot.put_word(self.len as u64);
        slot.put_word(self.loan.map_or(0, |loan| loan.address));
        slot.put_word(self.loan.map_or(0, |loan| loan.key.get()));
        slot.put_word(self.loan.is_some_and(|loan| loan.prefer_get).into());
    }

    /// Takes an offer from the front of a payload.
    pub fn take(payload: &mut Payload<'_>) -> Result<Self, Error> {
        let mut word = || payload.take_word().ok_or(Error::protocol("an offer is cut short"));
        let id = Id::from_wire(word()?);
        let len = isize::try_from(word()?).map_err(|_| Error::protocol("an offer is too long"))?;
        let (address, key, prefer_get) = (word()?, word()?, word()? != 0);
        let loan = NonZeroU64::new(key).map(|key| Rkey::new(address, key, prefer_get));
        Ok(Self { id, len: len.unsigned_abs(), loan })
    }
}

/// A receive for an offered message. The bytes are still with the sender.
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

/// A protocol's order to fetch an offered message into memory of its own. The bytes come back to it as
/// [`Kept`](crate::Kept).
#[derive(Debug)]
#[must_use]
pub struct Fetch {
    /// The link on which the offer came.
    pub link: LinkId,
    /// The offer.
    pub offer: Offer,
    /// Who has ordered it.
    pub keeper: Keeper,
    /// What the message is appended to. It has the room.
    pub bytes: Vec<u8>,
}
