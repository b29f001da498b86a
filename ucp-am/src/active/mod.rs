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
use uct_api::{Error, LinkId, LinkMap};

use self::receive::Assembly;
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
    fn from_wire(word: u64) -> Result<Self, Error> {
        let (header_len, data_len) = (usize::from((word >> 16) as u16), (word << 1 >> 33) as usize);
        let head = Self { id: word as u16, header_len, data_len, offered: word >> 63 == 1 };
        let valid =
            header_len <= MAX_HEADER && head.len() <= MAX_EAGER && (data_len == 0 || !head.offered);
        valid.then_some(head).ok_or(Error::protocol("an active message has no valid length"))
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
    assembling: LinkMap<Assembly>,
    inbox: VecDeque<Delivery>,
    /// Operations that complete with the next delivery.
    attending: Vec<Op>,
    buffers: Buffers,
}

impl Actives {
    /// Forgets what was unfinished on a link that has drained. Whole messages are still delivered.
    pub fn end_link(&mut self, core: &mut Core, link: LinkId) {
        self.outgoing.remove(link);
        if let Some(assembly) = self.assembling.remove(link) {
            self.release(core, assembly.delivery);
        }
    }
}
