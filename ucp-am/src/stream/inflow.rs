//! One peer's unread bytes, and the reads that wait for more.

use std::collections::VecDeque;

use ucp_core::{Buffers, Core, Envelope, Op, Work};
use uct_api::{Error, LinkId, LinkMap, WorkerId};

use super::credit::Window;
use super::marks::Marks;

#[derive(Debug)]
pub(super) enum Item {
    /// The bytes from `start` on are unread. They have no link if a cancelled read gave them back.
    Bytes { link: Option<LinkId>, bytes: Vec<u8>, start: usize },
    /// The writer has stopped. It stays for as long as nothing lies behind it.
    End(Result<(), Error>),
}

/// While reads wait there are no items.
#[derive(Debug, Default)]
pub(super) struct Inflow {
    pub(super) items: VecDeque<Item>,
    pub(super) marks: Marks,
    /// Each has as its tag how many bytes it needs.
    pub(super) reads: VecDeque<Op>,
    /// Whether the writer has no endpoint to us any more. The worker then knows how the stream ended.
    pub(super) orphaned: bool,
}

/// What taking bytes out of an inflow has to settle.
pub(super) struct Accounts<'a>(
    pub(super) &'a mut Core,
    pub(super) &'a mut LinkMap<Window>,
    pub(super) &'a mut Buffers,
);

impl Inflow {
    /// Shows the bytes at the front to `take`, which says how many it took, until it leaves some.
    #[inline]
    pub(super) fn consume(
        &mut self,
        accounts: &mut Accounts<'_>,
        mut take: impl FnMut(&[u8]) -> usize,
    ) {
        let Accounts(core, windows, buffers) = accounts;
        while let Some(Item::Bytes { link, bytes, start }) = self.items.front_mut() {
            let taken = take(&bytes[*start..]);
            *start += taken;
            if let Some((link, window)) =
                link.and_then(|link| Some(link).zip(windows.get_mut(link)))
            {
                window.free(core, link, taken);
            }
            if *start < bytes.len() {
                return;
            }
            if let Some(link) = *link {
                core.lanes.release(link, bytes.capacity());
                buffers.give(std::mem::take(bytes));
            }
            self.items.pop_front();
        }
    }

    /// How the stream has ended, if that comes next.
    pub(super) fn take_end(&mut self) -> Option<Result<(), Error>> {
        let &Item::End(end) = self.items.front()? else { return None };
        if self.items.len() > 1 {
            self.items.pop_front();
        }
        Some(end)
    }

    /// Completes the reads that the items are enough for.
    pub(super) fn serve(&mut self, accounts: &mut Accounts<'_>, peer: WorkerId) {
        while let Some(mut op) = self.reads.pop_front() {
            if op.work() == Work::Read {
                self.consume(accounts, |bytes| op.fill(bytes.into()));
            }
            let len = op.filled().len();
            let enough = op.work() == Work::Read && len as u64 >= op.tag();
            if !enough && self.items.is_empty() {
                return self.reads.push_front(op);
            }
            let at_end = op.work() == Work::Read && !enough && len == 0;
            match at_end.then(|| self.take_end()).flatten() {
                Some(Err(error)) => accounts.0.requests.fail(op, error),
                _ => accounts.0.requests.received(op, Envelope::new(0, len, peer)),
            }
        }
    }

    pub(super) fn unread(&self, most: usize) -> usize {
        let mut sum = 0;
        for item in &self.items {
            match item {
                Item::Bytes { bytes, start, .. } if sum < most => sum += bytes.len() - start,
                _ => break,
            }
        }
        sum.min(most)
    }

    pub(super) fn is_spent(&self) -> bool {
        self.orphaned
            && self.reads.is_empty()
            && self.items.iter().all(|item| matches!(item, Item::End(_)))
    }
}
