//! Active messages.
//!
//! The header and any eager data go as one run of bytes: [`Kind::Active`](ucp_core::Kind::Active), and
//! then as many `ActiveMore` as it takes. If the data is offered instead, `ActiveOffer` follows.

mod receive;
mod send;
mod whole;

use std::collections::VecDeque;

pub use receive::Delivery;
pub use send::Sent;
use ucp_core::{Buffers, Core, MAX_EAGER, Op, Table};
use uct_api::{LinkId, LinkMap};

use self::send::Outgoing;
use self::whole::Fetches;
pub use self::whole::Taken;

/// The longest header, in bytes.
pub const MAX_HEADER: usize = 32 << 10;

/// What the sender of an active message says of it, besides its id. The default suits Rust handlers.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Manner {
    /// Tells the receiver that an answer is expected.
    pub wants_reply: bool,
    /// Tells the receiver that its handler expects the data with the message, however long it is.
    pub whole: bool,
    /// Keeps the data with the sender until it is received, however short it is.
    pub offered: bool,
}

/// An active message's id and manner.
#[derive(Clone, Copy, Debug)]
pub struct Label(pub u16, pub Manner);

impl From<u16> for Label {
    #[inline]
    fn from(id: u16) -> Self {
        Self(id, Manner::default())
    }
}

/// The word of a message's first fragment. From the lowest bit up: 16 bits of id, 16 of header
/// length, 28 of eager data length, whether offered data is to be fetched, and the three flags of its [`Manner`].
#[derive(Clone, Copy, Debug)]
struct Head(u64);

impl Head {
    #[inline]
    fn new(Label(id, manner): Label, header_len: usize, data_len: usize) -> Self {
        let flags = [manner.wants_reply, manner.whole, manner.offered].map(u64::from);
        let lengths = (header_len as u64) << 16 | (data_len as u64) << 32;
        Self(u64::from(id) | lengths | flags[0] << 61 | flags[1] << 62 | flags[2] << 63)
    }

    #[inline]
    fn id(self) -> u16 {
        self.0 as u16
    }

    #[inline]
    fn header_len(self) -> usize {
        usize::from((self.0 >> 16) as u16)
    }

    #[inline]
    fn data_len(self) -> usize {
        (self.0 << 4 >> 36) as usize
    }

    #[inline]
    fn manner(self) -> Manner {
        let bit = |n: u32| self.0 >> n & 1 == 1;
        Manner { wants_reply: bit(61), whole: bit(62), offered: bit(63) }
    }

    /// Has the receiver fetch the offered data before the handler runs.
    fn fetched(self, is_fetched: bool) -> Self {
        Self(self.0 | u64::from(is_fetched) << 60)
    }

    fn is_fetched(self) -> bool {
        self.0 >> 60 & 1 == 1
    }

    /// Whether an offer follows.
    #[inline]
    fn offered(self) -> bool {
        self.manner().offered
    }

    fn is_valid(self) -> bool {
        self.header_len() <= MAX_HEADER
            && self.len() <= MAX_EAGER
            && (self.data_len() == 0 || !self.offered())
    }

    /// How many bytes follow.
    #[inline]
    fn len(self) -> usize {
        self.header_len() + self.data_len()
    }
}

/// One worker's active messages.
///
/// The `on_*` methods each handle one kind of message. An error from them is the peer's breach of
/// the protocol, for which the caller fails the lane.
#[derive(Debug, Default)]
pub struct Actives {
    /// The ids and headers of the operations in each lane's queue. Their tags are ids here.
    outgoing: LinkMap<Table<Outgoing>>,
    /// The messages of which a part has come.
    assembling: LinkMap<Delivery>,
    inbox: VecDeque<Delivery>,
    fetches: Fetches,
    /// Operations that complete with the next delivery.
    attending: Vec<Op>,
    spares: Vec<Delivery>,
    buffers: Buffers,
    /// Whether a short message has gone out since the last came in.
    has_spoken: bool,
}

impl Actives {
    /// Forgets what was unfinished on a link that has drained. Whole messages are still delivered.
    pub fn end_link(&mut self, core: &mut Core, link: LinkId) {
        self.outgoing.remove(link);
        if let Some(unfinished) = self.assembling.remove(link) {
            self.release(core, unfinished);
        }
    }
}
