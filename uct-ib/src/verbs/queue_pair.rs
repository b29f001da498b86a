//! The kinds and states of QPs.

use std::time::Duration;

use super::Location;

/// A QP's number on its port, of 24 bits.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct QpNumber(pub u32);

/// The first packet sequence number of a connection. Only the low 24 bits count.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Psn(pub u32);

/// The access key that a DCI must show to a DCT.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct DcKey(pub u64);

/// What kind of QP to make. Each count is of WRs that may be outstanding.
#[derive(Debug)]
pub enum QpSpec<'a, Srq> {
    /// Unreliable datagrams. All such QPs have one Q_Key.
    Datagram {
        /// The depth of the send queue.
        sends: u32,
        /// The depth of the receive queue.
        receives: u32,
    },
    /// A reliable connection, whose peer may read, write and use atomics where a key allows it.
    Connected {
        /// The depth of the send queue.
        sends: u32,
        /// Where its receives come from.
        srq: &'a Srq,
    },
    /// A DC initiator, which sends to any DCT.
    Dci {
        /// The depth of the send queue.
        sends: u32,
    },
    /// A DC target, which receives from any DCI. It stops at [`Transition::ReadyToReceive`].
    Dct {
        /// Where its receives come from.
        srq: &'a Srq,
        /// What DCIs must show.
        key: DcKey,
    },
}

/// The far end of a reliable connection.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Connection {
    /// Its port.
    pub location: Location,
    /// Its QP.
    pub qp: QpNumber,
    /// The number of its first packet.
    pub psn: Psn,
    /// The smaller of the two ports' [`mtu`](super::Port::mtu).
    pub mtu: u16,
}

/// How a reliable QP sends.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Retries {
    /// It waits 4.096 µs times 2 to this power for an acknowledgement: from 1 to 31.
    pub timeout: u8,
    /// How often it sends again after that, up to 7, which to Soft-RoCE means for ever.
    pub count: u8,
    /// How often it sends again after an RNR NAK. 7 is for ever.
    pub not_ready: u8,
    /// How many reads and atomics it has under way: the smaller of the two ports'
    /// [`max_reads`](super::Port::max_reads).
    pub reads: u8,
}

impl Retries {
    /// How long one try waits.
    pub fn wait(self) -> Duration {
        Duration::from_nanos(4096 << self.timeout.min(31))
    }
}

/// The state to put a QP in. The first three go in this order, from the reset state.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Transition {
    /// Receives can be posted.
    Init,
    /// RTR: packets are taken. Only a [connected](QpSpec::Connected) QP has a connection.
    ReadyToReceive(Option<Connection>),
    /// RTS: sends can be posted. A UD QP has no retries.
    ReadyToSend(Psn, Option<Retries>),
    /// Every send that has not run yet completes as flushed, signalled or not. A DCT has neither
    /// this state nor the next.
    Error,
    /// Every WR is over, with no completion. The QP's completions that
    /// have not been polled may vanish, as they may when it is dropped.
    Reset,
}
