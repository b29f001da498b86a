//! Which queue a completion belongs to. Its id must tell, since a failed one has nothing else.

/// The queues that share a worker's CQ.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Queue {
    /// The receive queue of the UD QP.
    DatagramReceive,
    /// Its send queue.
    DatagramSend,
    /// The SRQ.
    ReliableReceive,
    /// The send queue of any RC QP or DCI.
    ReliableSend,
}

impl Queue {
    /// The id of this queue's WR `number`, which has up to 62 bits.
    #[inline]
    pub fn id(self, number: u64) -> u64 {
        number << 2 | self as u64
    }

    /// The inverse of [`id`](Self::id).
    #[inline]
    pub fn of(id: u64) -> (Self, u64) {
        let queue = match id & 3 {
            0 => Self::DatagramReceive,
            1 => Self::DatagramSend,
            2 => Self::ReliableReceive,
            _ => Self::ReliableSend,
        };
        (queue, id >> 2)
    }
}
