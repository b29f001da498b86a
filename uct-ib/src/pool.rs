//! Registered memory of our own.

use std::alloc::{self, Layout};
use std::ptr::{self, NonNull};

use uct_api::{Error, ErrorKind, Payload, Slot};

use crate::Device;
use crate::ops::Pinned;
use crate::verbs::{Access, LocalKey, Segment, Verbs};

/// How many buffers a pool grows by.
const GROWTH: usize = 32;
/// The most buffers of one pool.
const MAX_BUFFERS: usize = 4096;

/// Bytes on the heap that start at a page.
#[derive(Debug)]
struct Pages(NonNull<u8>, Layout);

// SAFETY: it owns plain bytes.
unsafe impl Send for Pages {}

impl Drop for Pages {
    fn drop(&mut self) {
        // SAFETY: it was allocated with this layout.
        unsafe { alloc::dealloc(self.0.as_ptr(), self.1) };
    }
}

/// Registered bytes, not initialised, to which peers have no right.
#[derive(Debug)]
pub struct Block<V: Verbs> {
    // In this order, so that the region goes before its memory.
    pinned: Pinned<V>,
    pages: Pages,
}

impl<V: Verbs> Block<V> {
    /// Allocates and registers `len` bytes, which the device writes only with
    /// [`LOCAL_WRITE`](Access::LOCAL_WRITE).
    ///
    /// # Errors
    /// If the memory cannot be registered, as beyond the limit on locked memory.
    ///
    /// # Safety
    /// It must outlive its pieces, and the WRs that name them. No two pieces that are in use may overlap.
    pub unsafe fn new(device: &Device<V>, len: usize, access: Access) -> Result<Self, Error> {
        let no_memory = Error::new(ErrorKind::Limit, "there is no memory for RDMA buffers");
        let layout = Layout::from_size_align(len.max(1), 4096).map_err(|_| no_memory)?;
        // SAFETY: the layout is not empty.
        let pages = Pages(NonNull::new(unsafe { alloc::alloc(layout) }).ok_or(no_memory)?, layout);
        let memory = NonNull::slice_from_raw_parts(pages.0, layout.size());
        // SAFETY: the region has no remote rights.
        let pinned = unsafe { device.pin_exactly(memory, access & Access::LOCAL_WRITE) }?;
        Ok(Self { pinned, pages })
    }

    /// The `index`th piece of `len` bytes.
    #[inline]
    pub fn piece(&self, index: usize, len: usize) -> Buffer {
        assert!((index + 1) * len <= self.pages.1.size(), "the piece is beyond its block");
        let address = (self.pages.0.as_ptr().expose_provenance() + index * len) as u64;
        Buffer { address, len: len as u32, key: self.pinned.keys().local }
    }
}

/// A piece of registered memory. It is good for as long as the worker's transport.
#[derive(Debug)]
pub struct Buffer {
    address: u64,
    len: u32,
    key: LocalKey,
}

impl Buffer {
    /// Its first `len` bytes, or all if it has fewer.
    #[inline]
    pub fn segment(&self, len: usize) -> Segment {
        Segment { address: self.address, len: self.len.min(len as u32), key: self.key }
    }

    /// Has `fill` write up to `capacity` bytes from `offset` on, and says how many it wrote.
    #[inline(always)]
    pub fn fill(
        &mut self,
        offset: usize,
        capacity: usize,
        fill: impl FnOnce(&mut Slot<'_>),
    ) -> usize {
        assert!(offset + capacity <= self.len as usize, "the message overflows its buffer");
        let start = ptr::with_exposed_provenance_mut(self.address as usize + offset);
        // SAFETY: the bytes are within the buffer, and no reference to a block is ever made.
        let mut slot = unsafe { Slot::from_raw(start, capacity) };
        fill(&mut slot);
        slot.filled().min(capacity)
    }

    /// The bytes `from..to`, as far as the buffer has them.
    ///
    /// # Safety
    /// They must have been written, and the buffer must not be posted during `'a`.
    #[inline]
    pub unsafe fn payload<'a>(&self, from: usize, to: usize) -> Payload<'a> {
        let to = to.min(self.len as usize);
        let start = ptr::with_exposed_provenance(self.address as usize + from.min(to));
        // SAFETY: the caller's promise.
        unsafe { Payload::from_raw(start, to - from.min(to)) }
    }
}

/// Buffers of one size, as many as are needed, up to a limit.
#[derive(Debug)]
pub struct Pool<V: Verbs> {
    blocks: Vec<Block<V>>,
    free: Vec<Buffer>,
    size: usize,
    /// Whether registering has failed. It is tried again after the next tick.
    cannot_grow: bool,
}

impl<V: Verbs> Pool<V> {
    /// A pool with its first buffers of `size` bytes.
    ///
    /// # Errors
    /// If the memory cannot be registered, as beyond the limit on locked memory.
    ///
    /// # Safety
    /// It must outlive its buffers, and the WRs that name them. It gets back only its own.
    pub unsafe fn new(device: &Device<V>, size: usize) -> Result<Self, Error> {
        let mut pool = Self { blocks: Vec::new(), free: Vec::new(), size, cannot_grow: false };
        pool.grow(device).map(|()| pool)
    }

    /// Makes sure that `count` buffers are free, if that is possible.
    #[inline]
    pub fn has_room(&mut self, device: &Device<V>, count: usize) -> bool {
        while self.free.len() < count {
            if !self.can_grow() || self.grow(device).is_err() {
                return false;
            }
        }
        true
    }

    /// How many buffers are taken.
    #[inline]
    pub fn in_use(&self) -> usize {
        self.blocks.len() * GROWTH - self.free.len()
    }

    #[inline]
    pub(crate) fn free(&self) -> usize {
        self.free.len()
    }

    /// Whether so many are in use that the rest should go to links which have few.
    #[inline]
    pub fn is_crowded(&self) -> bool {
        self.in_use() >= MAX_BUFFERS / 4 * 3
    }

    fn can_grow(&self) -> bool {
        !self.cannot_grow && self.blocks.len() * GROWTH < MAX_BUFFERS
    }

    #[cold]
    fn grow(&mut self, device: &Device<V>) -> Result<(), Error> {
        // SAFETY: the pool keeps the block, and makes each piece once.
        let block = unsafe { Block::new(device, GROWTH * self.size, Access::LOCAL_WRITE) };
        self.cannot_grow = block.is_err();
        let block = block?;
        self.free.extend((0..GROWTH).rev().map(|index| block.piece(index, self.size)));
        self.blocks.push(block);
        Ok(())
    }

    /// Lets it try to grow again, after a registration has failed.
    pub fn tick(&mut self) {
        self.cannot_grow = false;
    }

    /// Takes a free buffer.
    #[inline]
    pub fn take(&mut self) -> Option<Buffer> {
        self.free.pop()
    }

    /// Gives back a buffer that no WR names any more.
    #[inline]
    pub fn give(&mut self, buffer: Buffer) {
        self.free.push(buffer);
    }
}
