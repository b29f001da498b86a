//! What is kept for a link.

use std::collections::VecDeque;

use uct_api::{Error, Header, Token};
use uct_ib::ops::{Buffer, Frame, Pinned, Posting, Time, UdQp};
use uct_ib::verbs::{LocalKey, Segment, Verbs};

use crate::reliability::{Receiver, Sender, Serial};

/// The longest payload that is kept in the packet itself, and takes no buffer.
pub(crate) const SHORT: usize = 48;

#[derive(Debug)]
pub(crate) enum Body {
    Short {
        len: u8,
        bytes: [u8; SHORT],
    },
    Copied {
        buffer: Buffer,
        len: usize,
        posting: Posting,
    },
    /// A piece of a zero-copy send's own memory.
    Borrowed(Segment),
}

#[derive(Debug)]
pub(crate) struct Packet {
    pub(crate) frame: Frame,
    pub(crate) body: Body,
}

impl Packet {
    #[inline]
    pub(crate) fn free<V: Verbs>(self, ud_qp: &mut UdQp<V>) {
        if let Body::Copied { buffer, posting, .. } = self.body {
            ud_qp.give_back(buffer, posting);
        }
    }
}

/// A packet that has come out of order.
#[derive(Debug)]
pub(crate) struct Early(pub(crate) Frame, pub(crate) Vec<u8>);

impl Early {
    /// How much memory it takes, with the gap that may lie before it.
    pub(crate) fn cost(&self) -> usize {
        self.1.len() + 256
    }
}

/// What is left of a zero-copy send that is being cut into packets.
#[derive(Debug)]
pub(crate) struct Source {
    pub(crate) header: Header,
    pub(crate) address: u64,
    pub(crate) len: usize,
    pub(crate) key: LocalKey,
}

#[derive(Debug)]
pub(crate) enum Goal<V: Verbs> {
    Flush,
    /// A zero-copy send, with its registration, and the last posting of any of its packets.
    Zcopy {
        _pinned: Pinned<V>,
        posting: Posting,
    },
}

/// An operation that waits until all packets before `end` are delivered.
#[derive(Debug)]
pub(crate) struct Wait<V: Verbs> {
    pub(crate) token: Token,
    pub(crate) end: Serial,
    pub(crate) goal: Goal<V>,
    /// Set when the link ends first.
    pub(crate) failure: Option<Error>,
}

/// What a link has only while a zero-copy send or a flush is open.
#[derive(Debug)]
pub(crate) struct Bulk<V: Verbs> {
    pub(crate) waits: VecDeque<Wait<V>>,
    pub(crate) source: Option<Source>,
}

impl<V: Verbs> Default for Bulk<V> {
    fn default() -> Self {
        Self { waits: VecDeque::new(), source: None }
    }
}

bitflags::bitflags! {
    /// Which of the transport's lists a link is in, and what it has to do.
    #[derive(Clone, Copy, Debug)]
    pub(crate) struct Marks: u8 {
        const STARVED = 1;
        const ACK_QUEUED = 1 << 1;
        const DRAINING = 1 << 2;
        /// Its retransmission timer is to be looked at by the next tick.
        const TOUCHED = 1 << 3;
        /// It has a timer for a delayed acknowledgement.
        const DELAYING = 1 << 4;
        /// It was busy, and so owes a `writable`.
        const BUSY = 1 << 5;
        /// Its next acknowledgement has an ack request.
        const ACK_REQUEST = 1 << 6;
        const STOPPING = 1 << 7;
    }
}

impl Marks {
    /// Sets a mark, and says whether it is new.
    #[inline]
    pub(crate) fn add(&mut self, mark: Self) -> bool {
        !std::mem::replace(self, *self | mark).contains(mark)
    }

    /// Clears a mark, and says whether it was set.
    #[inline]
    pub(crate) fn take(&mut self, mark: Self) -> bool {
        std::mem::replace(self, *self - mark).contains(mark)
    }
}

/// What the `ud` transport keeps for a link. An idle one has nothing on the heap.
#[derive(Debug)]
pub struct State<V: Verbs> {
    pub(crate) sender: Sender<Packet>,
    pub(crate) receiver: Receiver<Early>,
    pub(crate) bulk: Option<Box<Bulk<V>>>,
    /// When its entry among the retransmission timers is due, if it has one.
    pub(crate) timer: Time,
    pub(crate) marks: Marks,
}

impl<V: Verbs> State<V> {
    pub(crate) fn new() -> Self {
        let (sender, receiver) = (Sender::new(), Receiver::new());
        Self { sender, receiver, bulk: None, timer: Time::NEVER, marks: Marks::empty() }
    }

    #[inline]
    pub(crate) fn source(&self) -> Option<&Source> {
        self.bulk.as_ref()?.source.as_ref()
    }

    /// The number after the last packet of all that was accepted, in packets of `max_payload` bytes.
    pub(crate) fn end_of_accepted(&self, max_payload: usize) -> Serial {
        self.sender.next().plus(self.source().map_or(0, |source| source.len.div_ceil(max_payload)))
    }

    /// Packets of the zero-copy send that has packet `first` were posted, the last of them as `last`.
    pub(crate) fn note_posting(&mut self, first: Serial, last: Posting) {
        let waits = self.bulk.iter_mut().flat_map(|bulk| &mut bulk.waits);
        for wait in waits.filter(|wait| wait.end.after(first) > 0) {
            if let Goal::Zcopy { posting, .. } = &mut wait.goal {
                *posting = last;
                return;
            }
        }
    }
}
