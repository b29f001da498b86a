//! Active messages.
//!
//! The header and any eager data go as one run of bytes: [`Kind::Active`](ucp_core::Kind::Active), and
//! then as many `ActiveMore` as it takes. If the data is offered instead, `ActiveOffer` follows.

mod receive;
mod send;

use std::collections::VecDeque;

pub use receive::Delivery;
pub use send::Sent;
use ucp_core::{Buffers, Core, MAX_EAGER, Op, Table};
use uct_api::{LinkId, LinkMap};

use self::send::Outgoing;

/// The longest header, in bytes.
pub const MAX_HEADER: usize = 32 << 10;

/// The word of a message's first fragment. From the lowest bit up: 16 bits of id, 16 of header
/// length, 31 of eager data length, and whether an offer follows.
#[derive(Clone, Copy, Debug)]
struct Head {
    id: u16,
    header_len: usize,
    data_len: usize,
    offered: bool,
}

impl Head {
    #[inline]
    fn to_wire(self) -> u64 {
        let lengths = (self.header_len as u64) << 16 | (self.data_len as u64) << 32;
        u64::from(self.id) | lengths | u64::from(self.offered) << 63
    }

    #[inline]
    fn from_wire(word: u64) -> Self {
        let (header_len, data_len) = (usize::from((word >> 16) as u16), (word << 1 >> 33) as usize);
        Self { id: word as u16, header_len, data_len, offered: word >> 63 == 1 }
    }

    fn is_valid(self) -> bool {
        self.header_len <= MAX_HEADER
            && self.len() <= MAX_EAGER
            && (self.data_len == 0 || !self.offered)
    }

    /// How many bytes follow.
    #[inline]
    fn len(self) -> usize {
        self.header_len + self.data_len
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
