//! Whole messages on their way to their handlers, in storage that is used again.
//!
//! A handler cannot run inside the engine, and entering that twice for each message would cost more than the
//! message. So the worker takes them all at once. They are few and count against no budget, unless a handler
//! [keeps](super::ActiveMessages::keep) one.

use super::Delivery;
use super::delivery::SPARE_ROOM;

/// How many messages a batch holds.
const SLOTS: usize = 64;
/// One that is longer than [`SPARE_ROOM`] ends a batch if as many of its length would come to this many bytes. More would
/// leave the first-level cache before their handlers run.
const LONG_BYTES: usize = 8 << 10;
/// The same for leased ones, which hold up their sender meanwhile.
const LEASED_BYTES: usize = 16 << 10;

/// Whether a batch should end with its `count`th message, which has `len` bytes.
#[inline(always)]
fn is_enough(count: usize, len: usize) -> bool {
    len > SPARE_ROOM && count * len >= LONG_BYTES
}

/// The oldest messages that wait. It is one pointer, because it changes hands for each message of a dialogue.
#[derive(Debug)]
pub struct Batch(Box<Slots>);

#[derive(Debug)]
struct Slots {
    len: usize,
    /// No later slot has a lease.
    leased: usize,
    /// Those from `len` on are spare.
    slots: [Option<Delivery>; SLOTS],
}

impl Default for Batch {
    fn default() -> Self {
        Self(Box::new(Slots { len: 0, leased: 0, slots: [const { None }; SLOTS] }))
    }
}

impl Batch {
    /// How many messages it holds.
    #[inline]
    pub fn len(&self) -> usize {
        self.0.len
    }

    /// Whether it holds none.
    #[inline]
    pub fn is_empty(&self) -> bool {
        self.0.len == 0
    }

    /// Empties it, and gives the slots of its messages, oldest first. A message that is put back into its slot
    /// is the storage for a later one.
    #[inline]
    pub fn drain(&mut self) -> impl DoubleEndedIterator<Item = &mut Option<Delivery>> {
        let len = std::mem::take(&mut self.0.len);
        self.0.slots[..len].iter_mut()
    }

    /// Gives back the transports' memory that the messages in its slots have leased. They must have been handled.
    #[inline(always)]
    pub fn end_leases(&mut self) {
        if self.0.leased > 0 {
            let leased = std::mem::take(&mut self.0.leased);
            self.0.slots.iter_mut().take(leased).flatten().for_each(|it| it.0.lease.end());
        }
    }

    /// The sum of its messages' lengths.
    pub(super) fn bytes(&self) -> usize {
        self.0.slots.iter().take(self.0.len).flatten().map(Delivery::held_len).sum()
    }

    /// The slot for a message of `len` bytes, if there is one.
    #[inline(always)]
    pub(super) fn next_slot(&mut self, len: usize) -> Option<&mut Option<Delivery>> {
        let position = self.0.len;
        self.0.slots.get_mut(position).filter(|_| !is_enough(position, len))
    }

    /// Adds a message that `fill` makes of the next slot's storage, and says whether it is the last that should be.
    #[inline(always)]
    pub(super) fn push_leased(&mut self, len: usize, fill: impl FnOnce(&mut Delivery)) -> bool {
        fill(self.0.slots[self.0.len].get_or_insert_with(Delivery::blank));
        self.0.len += 1;
        self.0.leased = self.0.len;
        self.0.len * len >= LEASED_BYTES || self.is_full()
    }

    #[inline(always)]
    pub(super) fn is_full(&self) -> bool {
        self.0.len >= SLOTS
    }

    /// Counts that slot as filled, and says whether it is the last that should be.
    #[inline(always)]
    pub(super) fn advance(&mut self, len: usize) -> bool {
        self.0.len += 1;
        is_enough(self.0.len, len) || self.0.len == SLOTS
    }
}
