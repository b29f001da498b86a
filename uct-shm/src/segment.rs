//! The layout of a link's shared memory, and the copies into and out of it.
//!
//! There are two halves, one for each direction. A half has the ring's control words, its tiers,
//! and the table of valid rkeys. An idle half touches only its first page.

use std::num::NonZeroU64;
use std::ops::Range;
use std::os::fd::OwnedFd;
use std::ptr::NonNull;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering, fence};

use uct_api::{Busy, CacheLine, Error, Flow, Header, Payload, Slot};

use crate::distance::{BYPASS_FROM, EVICT_FROM, Eviction};
use crate::mapping::Mapping;
use crate::ring::{self, Consumer, Control, LINE, Memory, Producer};

const KIB: usize = 1 << 10;
const TIERS: [Range<usize>; 5] = [
    size_of::<Control>()..4 * KIB,
    4 * KIB..20 * KIB,
    20 * KIB..148 * KIB,
    148 * KIB..660 * KIB,
    660 * KIB..2708 * KIB,
];
/// How much of a middle-sized payload is prefetched. The copy of the rest overlaps its own misses.
const READ_AHEAD: usize = KIB;
/// How many buffers one direction can expose at once. Further sends go through the ring.
pub(crate) const MAX_RKEYS: usize = 512;
const RKEYS_AT: usize = TIERS[TIERS.len() - 1].end;
/// The size of a half. No more than this can be unread in it.
pub(crate) const HALF: usize = RKEYS_AT + MAX_RKEYS * size_of::<u64>();

/// One direction of a link.
#[derive(Debug)]
pub(crate) struct Half {
    start: NonNull<u8>,
    offset: usize,
    mapping: Arc<Mapping>,
}

// SAFETY: `start` points into the mapping, which any thread may use.
unsafe impl Send for Half {}

/// One side's ends of a link: what it writes, and what it reads.
pub(crate) type Rings = (Producer<Half>, Consumer<Half>);

/// Makes the rings of a new link, and the descriptor to pass to the peer.
pub(crate) fn create() -> Result<(Producer<Half>, Consumer<Half>, OwnedFd), Error> {
    let (mapping, file) = Mapping::create("ucx-link", 2 * HALF)?;
    let [first, second] = halves(mapping);
    first.commit(0)?;
    second.commit(0)?;
    Ok((Producer::new(first), Consumer::new(second), file))
}

/// The other ends of the rings that a peer has made.
pub(crate) fn adopt(file: OwnedFd) -> Result<Rings, Error> {
    let [first, second] = halves(Mapping::adopt(file, 2 * HALF)?);
    Ok((Producer::new(second), Consumer::new(first)))
}

fn halves(mapping: Mapping) -> [Half; 2] {
    let mapping = Arc::new(mapping);
    [0, HALF].map(|offset| Half { start: mapping.at(offset), offset, mapping: mapping.clone() })
}

impl Memory for Half {
    const TIERS: &[Range<usize>] = &TIERS;

    #[inline]
    fn control(&self) -> &Control {
        // SAFETY: a half starts at a multiple of 4 KiB with room for the control words, all atomics.
        unsafe { self.start.cast().as_ref() }
    }

    #[inline]
    fn stamp(&self, offset: usize) -> &AtomicU64 {
        debug_assert!(offset < RKEYS_AT && offset.is_multiple_of(LINE));
        // SAFETY: both ends of a ring keep their offsets to lines within a tier, whatever the peer
        // writes.
        unsafe { self.start.add(offset).cast().as_ref() }
    }

    #[inline]
    fn hint(&self, offset: usize) -> CacheLine {
        CacheLine::at(self.start.as_ptr().wrapping_add(offset))
    }
}

impl Half {
    /// Allocates a tier's pages.
    pub(crate) fn commit(&self, tier: usize) -> Result<(), Error> {
        self.mapping.commit(self.offset + TIERS[tier].start, TIERS[tier].len())
    }

    /// Frees the pages of all tiers but the first, except the page of the line at `kept`.
    pub(crate) fn discard_except(&self, kept: usize) {
        self.mapping.discard(self.offset + TIERS[1].start, self.offset + kept);
        self.mapping.discard(self.offset + kept + LINE, self.offset + RKEYS_AT);
    }

    /// Makes an rkey valid.
    pub(crate) fn expose(&self, key: NonZeroU64) {
        // The stamp of the RTS publishes it.
        self.rkey_word(key).store(key.get(), Ordering::Relaxed);
    }

    /// Invalidates the rkey in this key's slot.
    pub(crate) fn revoke(&self, key: NonZeroU64) {
        self.rkey_word(key).store(0, Ordering::Relaxed);
        // Pairs with the fence in `is_valid`: whoever reads a later write to the buffer sees the zero.
        fence(Ordering::SeqCst);
    }

    /// Whether the rkey was valid during all reads before this call.
    pub(crate) fn is_valid(&self, key: NonZeroU64) -> bool {
        fence(Ordering::SeqCst);
        self.rkey_word(key).load(Ordering::Relaxed) == key.get()
    }

    fn rkey_word(&self, key: NonZeroU64) -> &AtomicU64 {
        let slot = key.get() as usize % MAX_RKEYS;
        // SAFETY: the slot is one of the aligned words at the end of the half.
        unsafe { self.start.add(RKEYS_AT).cast::<AtomicU64>().add(slot).as_ref() }
    }
}

impl Producer<Half> {
    /// Writes and publishes a message of up to `capacity` bytes, if there is known to be room.
    #[inline(always)]
    pub(crate) fn write(
        &mut self,
        header: Header,
        capacity: usize,
        fill: impl FnOnce(&mut Slot<'_>),
    ) -> Result<(), Busy> {
        let offset = self.reserve(ring::record_size(capacity)).ok_or(Busy)?;
        // SAFETY: the record is reserved within a tier, and no reference points into it. It has
        // room for the word, and for the payload at the offset of any length up to `capacity`.
        let len = unsafe {
            let record = self.memory.start.add(offset).as_ptr();
            let payload = record.add(ring::payload_offset(capacity));
            let mut slot = Slot::from_raw(payload, capacity);
            fill(&mut slot);
            let len = slot.filled();
            if ring::payload_offset(len) != ring::payload_offset(capacity) {
                payload.copy_to(record.add(ring::payload_offset(len)), len);
            }
            record.cast::<u64>().add(1).write(header.word);
            len
        };
        self.publish(header.kind, len);
        Ok(())
    }
}

impl Consumer<Half> {
    /// Passes the next message to `deliver`, if there is one. With `evicts`, it then moves the lines of a middle-sized
    /// one to memory, unless the program is in a hurry to answer.
    #[inline(always)]
    pub(crate) fn read(
        &mut self,
        evicts: &Option<Eviction>,
        deliver: impl FnOnce(Header, Payload<'_>) -> Flow,
    ) -> Result<Option<Flow>, Error> {
        let start = self.memory.start.as_ptr();
        let Some(record) = self.peek()? else {
            return Ok(None);
        };
        // The producer learns of this only from `release`, so the bytes stay. Doing it first keeps
        // a message from coming twice if `deliver` panics.
        self.advance(record);
        // SAFETY: `peek` checked that the record lies within a tier, and the mapping outlives the
        // call. The word is read once, and the payload is only copied.
        let (word, payload) = unsafe {
            let payload = Payload::from_raw(start.add(record.payload), record.len);
            (start.add(record.offset).cast::<u64>().add(1).read_volatile(), payload)
        };
        let header = Header::new(record.kind, word);
        if record.len <= ring::ONE_LINE || record.len >= BYPASS_FROM {
            return Ok(Some(deliver(header, payload)));
        }
        // The misses overlap with matching the message. From a far peer, that was found to delay a few lines.
        if evicts.is_none() || record.len >= READ_AHEAD / 2 {
            self.memory.hint(record.payload).prefetch_to_read(record.len.min(READ_AHEAD));
        }
        let flow = deliver(header, payload);
        if let Some(eviction) = evicts
            && flow == Flow::Continue
            && record.len >= EVICT_FROM
        {
            // SAFETY: as above.
            unsafe { eviction.evict(start.add(record.payload), record.len) };
        }
        Ok(Some(flow))
    }
}
