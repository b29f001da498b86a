//! The receiving half: putting packets in order, and knowing when to acknowledge.

use std::collections::VecDeque;

use super::{Ack, Serial, Transmission, WINDOW};

/// What to do with a packet.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Arrival {
    /// Deliver it, and then any that were [kept](Receiver::next_kept).
    InOrder,
    /// [Keep](Receiver::keep) it, or else it counts as lost.
    Early,
    /// Drop it: it has come before, or is beyond the window.
    Discard,
}

/// When an acknowledgement is due.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum AckDue {
    /// The sender knows of all that has arrived.
    No,
    /// Within [`ACK_DELAY`](super::ACK_DELAY).
    Later,
    /// At once.
    Now,
}

/// One direction's incoming packets. Those that come early are kept as `M`.
#[derive(Debug)]
pub struct Receiver<M> {
    next: Serial,
    echo: Serial,
    ack_due: AckDue,
    /// From `next` on. It exists only while there is a gap.
    #[expect(clippy::box_collection, reason = "most links have none, and there may be millions")]
    kept: Option<Box<VecDeque<Option<M>>>>,
}

impl<M> Default for Receiver<M> {
    fn default() -> Self {
        Self::new()
    }
}

impl<M> Receiver<M> {
    /// One that has had no packet. It takes no heap while packets arrive in order.
    pub fn new() -> Self {
        Self { next: Serial::FIRST, echo: Serial::FIRST, ack_due: AckDue::No, kept: None }
    }

    /// All packets before this one have come.
    #[inline]
    pub fn next(&self) -> Serial {
        self.next
    }

    /// When the caller should next send an [`ack`](Self::ack).
    #[inline]
    pub fn ack_due(&self) -> AckDue {
        self.ack_due
    }

    /// Takes the header of a packet, and says what to do with its payload.
    #[inline]
    pub fn on_packet(&mut self, packet: Transmission) -> Arrival {
        if packet.stamp.after(self.echo) > 0 {
            self.echo = packet.stamp;
        }
        // Anything out of the ordinary is news that the sender needs at once.
        let ordinary = packet.number == self.next && self.kept.is_none() && !packet.ack_request;
        self.ack_due = self.ack_due.max(if ordinary { AckDue::Later } else { AckDue::Now });
        match packet.number.after(self.next) as usize {
            0 => {
                self.next = self.next.plus(1);
                self.kept.iter_mut().for_each(|kept| _ = kept.pop_front());
                Arrival::InOrder
            }
            ahead @ ..WINDOW if !self.has_kept(ahead) => Arrival::Early,
            _ => Arrival::Discard,
        }
    }

    fn has_kept(&self, ahead: usize) -> bool {
        self.kept.as_ref().and_then(|kept| kept.get(ahead)).is_some_and(Option::is_some)
    }

    /// Keeps the packet that has just come [early](Arrival::Early).
    pub fn keep(&mut self, number: Serial, message: M) {
        let ahead @ 1..WINDOW = number.after(self.next) as usize else { return };
        let kept = self.kept.get_or_insert_default();
        kept.resize_with(kept.len().max(ahead + 1), || None);
        kept[ahead] = Some(message);
    }

    /// The next packet, if it has come early.
    #[inline]
    pub fn next_kept(&mut self) -> Option<M> {
        self.kept.take_if(|kept| kept.is_empty());
        let kept = self.kept.as_mut().filter(|kept| kept[0].is_some())?;
        self.next = self.next.plus(1);
        kept.pop_front()?
    }

    /// The sender requests an acknowledgement, with no packet.
    pub fn on_ack_request(&mut self) {
        self.ack_due = AckDue::Now;
    }

    /// [`next`](Self::next), to go with a packet of our own, in place of a delayed acknowledgement.
    #[inline]
    pub fn piggyback_ack(&mut self) -> Serial {
        if self.ack_due == AckDue::Later {
            self.ack_due = AckDue::No;
        }
        self.next
    }

    /// The acknowledgement that the caller now sends.
    pub fn ack(&mut self) -> Ack {
        let mut sack = [0; WINDOW / 8];
        for (index, message) in self.kept.iter().flat_map(|kept| kept.iter().enumerate()) {
            sack[index / 8] |= u8::from(message.is_some()) << (index % 8);
        }
        self.ack_due = AckDue::No;
        Ack { next: self.next, echo: self.echo, sack }
    }

    /// Gives up what was kept.
    pub fn abandon(&mut self) -> impl Iterator<Item = M> + use<M> {
        self.ack_due = AckDue::No;
        self.kept.take().into_iter().flat_map(|kept| kept.into_iter().flatten())
    }
}
