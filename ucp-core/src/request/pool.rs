//! Where requests come from.

mod ending;

use std::alloc;
use std::cell::UnsafeCell;
use std::collections::VecDeque;
use std::mem::MaybeUninit;
use std::num::NonZeroU64;
use std::ptr::{self, NonNull};
use std::sync::atomic::{AtomicU8, Ordering};

use uct_api::Error;

use super::{Body, Envelope, Handle, Kept, Notice, Op, PENDING, Place, Request, Watcher, Work};
use crate::Id;

const SLOTS_PER_CHUNK: usize = 64;
/// What `malloc` gives, so a user area can hold any C type.
const AREA_ALIGN: usize = 16;

/// Room that the application keeps in each pooled request. Its contents survive release and reuse.
#[derive(Clone, Copy, Debug, Default)]
pub struct UserArea {
    size: usize,
}

impl UserArea {
    /// An area of `size` bytes. It starts zeroed, and is aligned to 16.
    pub const fn new(size: u16) -> Self {
        Self { size: size as usize }
    }
}

/// What a pool's requests have besides their operation.
#[derive(Clone, Copy, Debug)]
pub struct Layout {
    /// The room behind each request.
    pub area: UserArea,
    /// What [`Handle::worker`] returns. It is never followed here.
    pub worker: *const (),
}

/// The ledger: a pool of requests, and the user code that their completions have called for.
///
/// It grows to the largest number of operations that were open at once, and allocates nothing after.
#[derive(Debug)]
pub struct Requests {
    free: Option<NonNull<Request>>,
    chunks: Vec<NonNull<u8>>,
    layout: Layout,
    notices: VecDeque<Notice>,
    members: Vec<(Id, Result<(), Error>)>,
    pub(super) kept: VecDeque<Kept>,
    /// The open requests that a task waits for.
    tasks: Vec<NonNull<Request>>,
    /// Whether an operation has ended since this was last cleared. Whoever sleeps may be waiting for it.
    pub has_news: bool,
    /// The first and the last of the tracked requests that have ended.
    ended: Option<(NonNull<Request>, NonNull<Request>)>,
}

// SAFETY: the pool owns its chunks, watchers are `Send`, and the worker link is never followed.
unsafe impl Send for Requests {}

impl Default for Requests {
    fn default() -> Self {
        Self::new(Layout { area: UserArea::default(), worker: ptr::null() })
    }
}

impl Requests {
    /// An empty pool.
    pub fn new(layout: Layout) -> Self {
        let (chunks, notices, members, kept, tasks) = Default::default();
        Self {
            free: None,
            chunks,
            layout,
            notices,
            members,
            kept,
            tasks,
            has_news: false,
            ended: None,
        }
    }

    /// Starts an operation on `buffer`, in a pooled request or in the caller's `storage`.
    ///
    /// # Safety
    /// - Until the op is completed, any thread must be able to read a send's buffer, which must not
    ///   change, or to write a receive's buffer, which nothing else may use.
    /// - The op and the handle must be used only with this pool, and not after it is dropped. The op
    ///   must be used only by whoever has the pool mutably.
    /// - `storage` must be writable until the op is completed and the handle is no longer used.
    #[inline(always)]
    pub unsafe fn start(
        &mut self,
        work: Work,
        buffer: NonNull<[u8]>,
        storage: Option<NonNull<Request>>,
    ) -> (Handle, Op) {
        let request = match storage {
            Some(storage) => {
                // SAFETY: the caller lends the storage.
                unsafe { storage.write(self.blank(false)) };
                storage
            }
            None => self.take_free(),
        };
        let mut op = Op(request);
        let body = op.body_mut();
        (body.work, body.buffer) = (work, buffer);
        body.filled = 0;
        // SAFETY: the request was initialised above or by `grow`.
        unsafe { request.as_ref() }.status.store(PENDING, Ordering::Relaxed);
        (Handle(request), op)
    }

    /// Returns a request to the pool.
    ///
    /// # Panics
    /// If its operation is not over.
    #[inline]
    pub fn release(&mut self, handle: Handle) {
        self.retire(handle);
    }

    /// Like [`release`](Self::release), and gives the request's [envelope](Handle::envelope).
    #[inline(always)]
    pub fn retire(&mut self, handle: Handle) -> Envelope {
        let envelope = handle.envelope();
        if handle.request().pooled {
            Op(handle.0).body_mut().next = self.free.replace(handle.0);
        }
        envelope
    }

    /// Starts a send from a copy of `data`, with no handle.
    fn start_copy(&mut self, work: Work, data: &[u8]) -> Op {
        let copy = data.to_vec();
        // SAFETY: the orphan keeps the copy, whose bytes do not move with it, until the op ends.
        let (handle, op) = unsafe { self.start(work, NonNull::from(&copy[..]), None) };
        drop(self.disown(handle, Watcher::Orphan(Some(Box::new(copy)))));
        op
    }

    /// Makes a send go on from a copy of its bytes, and returns the original op to be completed.
    pub fn set_aside(&mut self, op: &mut Op) -> Op {
        let mut copy = self.start_copy(op.work(), op.data());
        copy.set_envelope(op.body().envelope);
        copy.set_place(op.body().place);
        copy.set_sequence(op.sequence());
        std::mem::replace(op, copy)
    }

    /// The user code that completions have called for, oldest first.
    #[inline]
    pub fn notices(&mut self) -> &mut VecDeque<Notice> {
        &mut self.notices
    }

    /// The group and result of a member that has ended.
    #[inline]
    pub fn next_member(&mut self) -> Option<(Id, Result<(), Error>)> {
        self.members.pop()
    }

    /// How many open operations have a task that waits for them.
    #[inline]
    pub fn waiting_tasks(&self) -> usize {
        self.tasks.len()
    }

    /// How many pooled requests have not been released. It walks the free ones, so that starting and
    /// releasing need not count.
    pub fn in_use(&mut self) -> usize {
        let free = std::iter::successors(self.free, |&request| Op(request).body().next);
        self.chunks.len() * SLOTS_PER_CHUNK - free.count()
    }

    #[inline]
    fn take_free(&mut self) -> NonNull<Request> {
        let request = self.free.unwrap_or_else(|| self.grow());
        self.free = Op(request).body().next;
        request
    }

    /// Adds a chunk of requests to the free list, and returns the first.
    #[cold]
    fn grow(&mut self) -> NonNull<Request> {
        let (layout, stride) = self.chunk_layout();
        // SAFETY: the layout is not empty.
        let chunk = NonNull::new(unsafe { alloc::alloc_zeroed(layout) });
        let chunk = chunk.unwrap_or_else(|| alloc::handle_alloc_error(layout));
        self.chunks.push(chunk);
        let padding = size_of::<Request>().next_multiple_of(AREA_ALIGN) - size_of::<Request>();
        let mut first = NonNull::dangling();
        for slot in (0..SLOTS_PER_CHUNK).rev() {
            // SAFETY: each slot has room for the padding, a request and its user area.
            unsafe {
                first = chunk.add(slot * stride + padding).cast();
                first.write(self.blank(true));
            }
            Op(first).body_mut().next = self.free.replace(first);
        }
        first
    }

    fn chunk_layout(&self) -> (alloc::Layout, usize) {
        let stride = size_of::<Request>().next_multiple_of(AREA_ALIGN)
            + self.layout.area.size.next_multiple_of(AREA_ALIGN);
        let layout = alloc::Layout::from_size_align(stride * SLOTS_PER_CHUNK, AREA_ALIGN);
        (layout.expect("a user area is at most 64 KiB"), stride)
    }

    fn blank(&self, pooled: bool) -> Request {
        let body = Body {
            work: Work::Watch,
            buffer: NonNull::from(&[][..]),
            envelope: Envelope::new(0, 0, NonZeroU64::MAX.into()),
            filled: 0,
            sequence: 0,
            place: Place::New,
            task: 0,
            watcher: None,
            error: MaybeUninit::uninit(),
            cookie: None,
            next: None,
        };
        let (status, worker) = (AtomicU8::new(PENDING), self.layout.worker);
        Request { status, pooled, worker, body: UnsafeCell::new(body) }
    }
}

impl Drop for Requests {
    /// The watchers of operations that never completed are leaked: a device may have their buffers.
    fn drop(&mut self) {
        let (layout, _) = self.chunk_layout();
        for chunk in &self.chunks {
            // SAFETY: `grow` allocated it with this layout, and no op or handle outlives the pool.
            unsafe { alloc::dealloc(chunk.as_ptr(), layout) };
        }
    }
}
