//! The layout of a link's shared memory, and the copies into and out of it.
//!
//! There are two halves, one for each direction. A half has the ring's control words, its first tier,
//! the table of valid rkeys, and the other tiers. An idle half touches only its first page, and each end maps no more
//! than the tier in use needs.

use rustix::mm::ProtFlags;
use std::num::NonZeroU64;
use std::ops::Range;
use std::os::fd::OwnedFd;
use std::ptr::NonNull;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering, fence};

use uct_api::{Busy, CacheLine, Error, Flow, Header, LinkId, Payload, Sink, Slot, rare};

use crate::distance::{EVICTED, Eviction};
use crate::leases::Leases;
use crate::mapping::{self, Mapping};
use crate::ring::{self, Consumer, Control, LINE, Memory, ONE_LINE, Producer};

const KIB: usize = 1 << 10;
const TIERS: [Range<usize>; SPARE_TIER + 1] = [
    size_of::<Control>()..4 * KIB,
    FIRST_PART..24 * KIB,
    24 * KIB..152 * KIB,
    152 * KIB..664 * KIB,
    664 * KIB..2712 * KIB,
    2712 * KIB..4760 * KIB,
];
/// The tier that a ring takes only to get past a pinned record.
pub(crate) const SPARE_TIER: usize = 5;
/// How many buffers one direction can expose at once. Further sends go through the ring.
pub(crate) const MAX_RKEYS: usize = 512;
const RKEYS_AT: usize = 4 * KIB;
/// What is always mapped of a half.
const FIRST_PART: usize = RKEYS_AT + MAX_RKEYS * size_of::<u64>();
/// The size of a half. No more than this can be unread in it.
pub(crate) const HALF: usize = TIERS[TIERS.len() - 1].end.next_multiple_of(64 * KIB);

/// The copy of a payload from this length on is slow to start its misses, so its first bytes are prefetched.
const STARTS_SLOWLY: usize = 4 * KIB;
const HEAD_START: usize = 2 * KIB;
/// From this length on it is most likely a fragment of a long message, which a prefetch or a backoff would slow down.
const FRAGMENT: usize = 15 * KIB;

/// One direction of a link.
#[derive(Debug)]
pub(crate) struct Half {
    start: NonNull<u8>,
    /// Shared only while it covers the whole half.
    mapping: Arc<Mapping>,
}

// SAFETY: `start` points into the mapping, which any thread may use.
unsafe impl Send for Half {}

/// One side's ends of a link: what it writes, and what it reads.
pub(crate) type Rings = (Producer<Half>, Consumer<Half>);

/// Makes the rings of a new link, and the descriptor to pass to the peer.
pub(crate) fn create() -> Result<(Producer<Half>, Consumer<Half>, OwnedFd), Error> {
    let file = mapping::create_sealed("ucx-link", 2 * HALF)?;
    let [mut first, mut second] = halves(&file)?;
    first.commit(0)?;
    second.commit(0)?;
    Ok((Producer::new(first), Consumer::new(second), file))
}

/// The other ends of the rings that a peer has made.
pub(crate) fn adopt(file: &OwnedFd) -> Result<Rings, Error> {
    mapping::check_sealed(file, 2 * HALF)?;
    let [first, second] = halves(file)?;
    Ok((Producer::new(second), Consumer::new(first)))
}

/// Leaves a reply in the memory of a link that is not taken. That needs no mapping.
pub(crate) fn refuse(file: &OwnedFd, reply: u64) {
    if mapping::is_sealed_at(file, 2 * HALF) {
        _ = rustix::io::pwrite(file, &reply.to_ne_bytes(), Control::REPLY_AT as u64);
    }
}

fn halves(file: &OwnedFd) -> Result<[Half; 2], Error> {
    let half = |offset| {
        let mapping = Mapping::map_part(
            file,
            offset..offset + FIRST_PART,
            ProtFlags::READ | ProtFlags::WRITE,
            None,
        )?;
        Ok::<_, Error>(Half { start: mapping.at(0), mapping: Arc::new(mapping) })
    };
    Ok([half(0)?, half(HALF)?])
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
        debug_assert!(offset < self.mapping.len() && offset.is_multiple_of(LINE));
        // SAFETY: both ends of a ring keep their offsets to lines within the tier that they have entered, whatever the peer
        // writes.
        unsafe { self.start.add(offset).cast().as_ref() }
    }

    fn enter(&mut self, tier: usize) -> Result<(), Error> {
        let len = TIERS[tier].end.max(FIRST_PART);
        if len != self.mapping.len()
            && let Some(mapping) = Arc::get_mut(&mut self.mapping)
        {
            // SAFETY: the file has both halves. Only `start` points into the mapping, and borrows of it have ended.
            unsafe { mapping.resize(len)? };
            self.start = mapping.at(0);
        }
        Ok(())
    }

    #[inline]
    fn hint(&self, offset: usize) -> CacheLine {
        CacheLine::at(self.start.as_ptr().wrapping_add(offset))
    }
}

impl Half {
    /// Maps a tier that is no smaller than the present one, and allocates its pages.
    pub(crate) fn commit(&mut self, tier: usize) -> Result<(), Error> {
        self.enter(tier)?;
        self.mapping.commit(TIERS[tier].start, TIERS[tier].len())
    }

    /// Maps all tiers. They stay where they are for as long as the result is kept.
    pub(crate) fn share(&mut self) -> Result<Arc<Mapping>, Error> {
        self.enter(SPARE_TIER)?;
        Ok(self.mapping.clone())
    }

    /// Unmaps all tiers but the first, and frees their pages but for that of the line at `kept`.
    pub(crate) fn discard_except(&mut self, kept: usize) {
        self.mapping.discard(TIERS[1].start, kept);
        self.mapping.discard(kept + LINE, self.mapping.len());
        // If it fails they stay mapped, which is harmless.
        _ = self.enter(0);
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
        // SAFETY: the slot is one of the aligned words of the first part.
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
    /// Passes the next message to the sink, if there is one. With `evicts`, it then moves the lines of a middle-sized
    /// one to memory, unless the program is in a hurry to answer or has yet to read them.
    #[inline(always)]
    pub(crate) fn read(
        &mut self,
        link: LinkId,
        evicts: &Option<Eviction>,
        leases: &mut Leases,
        sink: &mut dyn Sink,
    ) -> Result<Option<Flow>, Error> {
        let Some(record) = self.peek()? else { return Ok(None) };
        let start = self.memory.start.as_ptr();
        // The producer learns of this only from `release`, so the bytes stay. Doing it first keeps
        // a message from coming twice if the sink panics.
        self.advance(record);
        // SAFETY: `peek` checked that the record lies within a tier, and the mapping outlives the
        // call. The word is read once, and the payload is only copied.
        let (word, payload) = unsafe {
            let payload = Payload::from_raw(start.add(record.payload), record.len);
            (start.add(record.offset).cast::<u64>().add(1).read_volatile(), payload)
        };
        let header = Header::new(record.kind, word);
        if record.len <= ONE_LINE {
            return Ok(Some(sink.message(link, header, payload)));
        }
        rare();
        if record.len < FRAGMENT {
            self.note_long();
            if record.len >= STARTS_SLOWLY {
                self.memory.hint(record.payload).prefetch_to_read(HEAD_START);
            }
        }
        let flow = if let Some(lessor) = leases.lessor(link, record)
            && self.can_pin()
        {
            // SAFETY: there is a lessor only for rings whose mapping it owns, and a pin lasts until no lease is out.
            let flow = sink.leasable(link, header, unsafe { lessor.offer(payload) });
            if leases.note_offer() {
                self.pin(record);
                return Ok(Some(flow));
            }
            flow
        } else {
            sink.message(link, header, payload)
        };
        if EVICTED.contains(&record.len)
            && let Some(eviction) = evicts
            && flow == Flow::Continue
        {
            // SAFETY: as above.
            unsafe { eviction.evict(start.add(record.payload), record.len) };
        }
        Ok(Some(flow))
    }
}
