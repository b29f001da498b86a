//! Letting a sender get ahead.
//!
//! A reader that has caught up with a stream polls the very lines that the writer is about to fill, and takes them away
//! from it. Each record then costs the writer a miss or two, which keeps the reader caught up. So the reader's next poll
//! first waits for about two misses.

use uct_api::LinkId;

use crate::distance::Distance;

/// How often the processor pauses, for some 15 ns each, with a near writer and with a far one.
const NEAR_PAUSES: u8 = 7;
const FAR_PAUSES: u8 = 30;

#[derive(Debug, Default)]
pub(super) struct Backoff {
    last: Option<LinkId>,
    pauses: u8,
}

impl Backoff {
    /// Notes that a poll has emptied a ring of records of several lines, and would have taken more. That is a stream if the
    /// last batch was such a one too.
    #[inline]
    pub(super) fn on_caught_up(&mut self, link: LinkId, distance: Distance) {
        let pauses = if distance == Distance::Far { FAR_PAUSES } else { NEAR_PAUSES };
        self.pauses = if self.last.replace(link) == Some(link) { pauses } else { 0 };
    }

    /// Notes a batch that has ended in any other way.
    #[inline(always)]
    pub(super) fn on_other(&mut self) {
        *self = Self::default();
    }

    #[inline(always)]
    pub(super) fn is_due(&self) -> bool {
        self.pauses > 0
    }

    /// A worker that has answered is in a dialogue, and does not wait.
    #[inline]
    pub(super) fn wait_unless(&mut self, has_answered: bool) {
        let pauses = std::mem::take(&mut self.pauses);
        if !has_answered {
            (0..pauses).for_each(|_| std::hint::spin_loop());
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_ring_that_is_emptied_twice_in_a_row_is_waited_for() {
        let mut backoff = Backoff::default();
        let waits = [0, 1, 0, 0, 0, 1].map(|index| {
            backoff.on_caught_up(LinkId::new(index, 0), Distance::Near);
            let is_due = backoff.is_due();
            backoff.wait_unless(false);
            assert!(!backoff.is_due());
            is_due
        });
        assert_eq!(waits, [false, false, false, true, true, false]);
        backoff.on_other();
        backoff.on_caught_up(LinkId::new(1, 0), Distance::Near);
        assert!(!backoff.is_due());
    }
}
