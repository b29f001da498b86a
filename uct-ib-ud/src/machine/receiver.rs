//! The receiving half: putting packets in order, and knowing when to answer.

use std::collections::VecDeque;

use super::{Ack, Serial, Transmission, WINDOW};

/// What to do with a packet.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Arrival {
    /// Deliver it, and then any that were [kept](Receiver::next_kept).
    InOrder,
    /// [Keep](Receiver::keep) it, or else it counts as lost.
    Early,
    /// Drop it: it has come before, or is beyond the window.
    Useless,
}

/// When an acknowledgement is due.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Owed {
    Nothing,
    /// Within [`ACK_DELAY`](super::ACK_DELAY).
    Later,
    Now,
}

/// One link's incoming packets. Those that come early are kept as `M`.
#[derive(Debug)]
pub(crate) struct Receiver<M> {
    next: Serial,
    echo: Serial,
    owed: Owed,
    /// From `next` on. It exists only while there is a gap.
    #[expect(clippy::box_collection, reason = "most links have none, and there may be millions")]
    kept: Option<Box<VecDeque<Option<M>>>>,
}

impl<M> Receiver<M> {
    pub(crate) fn new() -> Self {
        Self { next: Serial::FIRST, echo: Serial::FIRST, owed: Owed::Nothing, kept: None }
    }

    /// All packets before this one have come.
    #[inline]
    pub(crate) fn next(&self) -> Serial {
        self.next
    }

    #[inline]
    pub(crate) fn owed(&self) -> Owed {
        self.owed
    }

    #[inline]
    pub(crate) fn on_packet(&mut self, packet: Transmission) -> Arrival {
        if packet.stamp.after(self.echo) > 0 {
            self.echo = packet.stamp;
        }
        // Anything out of the ordinary is news that the sender needs at once.
        let ordinary = packet.number == self.next && self.kept.is_none() && !packet.asks;
        self.owed = self.owed.max(if ordinary { Owed::Later } else { Owed::Now });
        match packet.number.after(self.next) as usize {
            0 => {
                self.next = self.next.plus(1);
                self.kept.iter_mut().for_each(|kept| _ = kept.pop_front());
                Arrival::InOrder
            }
            ahead @ ..WINDOW if !self.has_kept(ahead) => Arrival::Early,
            _ => Arrival::Useless,
        }
    }

    fn has_kept(&self, ahead: usize) -> bool {
        self.kept.as_ref().and_then(|kept| kept.get(ahead)).is_some_and(Option::is_some)
    }

    /// Keeps the packet that has just come [early](Arrival::Early).
    pub(crate) fn keep(&mut self, number: Serial, message: M) {
        let (ahead, kept) = (number.after(self.next) as usize, self.kept.get_or_insert_default());
        kept.resize_with(kept.len().max(ahead + 1), || None);
        kept[ahead] = Some(message);
    }

    /// The next packet, if it has come early.
    #[inline]
    pub(crate) fn next_kept(&mut self) -> Option<M> {
        self.kept.take_if(|kept| kept.is_empty());
        let kept = self.kept.as_mut().filter(|kept| kept[0].is_some())?;
        self.next = self.next.plus(1);
        kept.pop_front()?
    }

    /// The sender asks for an answer.
    pub(crate) fn on_question(&mut self) {
        self.owed = Owed::Now;
    }

    /// [`next`](Self::next), to go with a packet of our own. That is enough, unless we were asked.
    #[inline]
    pub(crate) fn ride_along(&mut self) -> Serial {
        if self.owed == Owed::Later {
            self.owed = Owed::Nothing;
        }
        self.next
    }

    /// The acknowledgement that the caller now sends.
    pub(crate) fn ack(&mut self) -> Ack {
        let mut beyond = [0; WINDOW / 8];
        for (index, message) in self.kept.iter().flat_map(|kept| kept.iter().enumerate()) {
            beyond[index / 8] |= u8::from(message.is_some()) << (index % 8);
        }
        self.owed = Owed::Nothing;
        Ack { next: self.next, echo: self.echo, beyond }
    }

    /// Gives up what was kept.
    pub(crate) fn abandon(&mut self) -> impl Iterator<Item = M> + use<M> {
        self.owed = Owed::Nothing;
        self.kept.take().into_iter().flat_map(|kept| kept.into_iter().flatten())
    }
}
