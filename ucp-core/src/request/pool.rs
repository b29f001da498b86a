//! Where requests come from.

mod ending;
mod tracking;

use std::alloc::{self, Layout};
use std::cell::UnsafeCell;
use std::collections::VecDeque;
use std::mem::{self, MaybeUninit};
use std::num::NonZeroU64;
use std::ptr::NonNull;
use std::sync::atomic::{AtomicU8, Ordering};

use uct_api::{EndpointId, Error};

use super::state::State;
use super::{
    Body, Direction, Envelope, Handle, Kept, Notice, Op, OpState, Outputs, PENDING, Request,
    Watcher,
};
use super::{Data, Shape};
use crate::ProtocolId;

/// About how much memory the pool takes at a time.
const CHUNK: usize = 16 << 10;
/// The longest send that is copied to meet a deadline.
const MAX_ASIDE: usize = 64 << 20;

/// Where a pending operation is.
pub(crate) struct Summary {
    pub(crate) protocol: ProtocolId,
    /// It means something only if the op was bound to one.
    pub(crate) ep: EndpointId,
    pub(crate) is_queued: bool,
}

/// The ledger: a pool of requests, and the user code that their completions have called for.
///
/// It grows to the largest number of operations that were open at once, and allocates nothing after.
#[derive(Debug)]
pub struct Requests {
    free: Option<NonNull<Request>>,
    chunks: Vec<NonNull<u8>>,
    /// The size of a request with its user area.
    stride: usize,
    notices: VecDeque<Notice>,
    pub(super) kept: VecDeque<Kept>,
    /// The open requests that a task waits for.
    tasks: Vec<NonNull<Request>>,

    /// Whether an operation has ended since this was last cleared. Whoever sleeps may be waiting for it.
    pub has_news: bool,
    /// The first and the last of the tracked requests that have ended.
    ended: Option<(NonNull<Request>, NonNull<Request>)>,
}

// SAFETY: the pool owns its chunks, and watchers and states are `Send`.
unsafe impl Send for Requests {}

impl Default for Requests {
    fn default() -> Self {
        Self::new(0)
    }
}

impl Requests {
    /// An empty pool. Behind each request lies a *user area* of `area` bytes, for a language binding. That is
    /// aligned to 16, starts zeroed, and keeps its contents when the request is reused.
    pub fn new(area: u32) -> Self {
        let stride = size_of::<Request>() + (area as usize).next_multiple_of(align_of::<Request>());
        let (chunks, notices, kept, tasks) = Default::default();
        Self { free: None, chunks, stride, notices, kept, tasks, has_news: false, ended: None }
    }

    /// Starts an operation on `buffer`.
    ///
    /// # Safety
    /// - Until the op is completed, any thread must be able to read a send's buffer, which must not
    ///   change, or to write a receive's buffer, which nothing else may use. A list or a pipeline must
    ///   stay until the handle is released, and be for this direction.
    /// - The op and the handle must be used only with this pool, and not after it is dropped. The op
    ///   must be used only by whoever has the pool mutably.
    #[inline(always)]
    pub unsafe fn start(&mut self, direction: Direction, buffer: impl Into<Data>) -> (Handle, Op) {
        let Data { form, raw } = buffer.into();
        let request = self.free.unwrap_or_else(|| self.grow());
        let mut op = Op(request);
        self.free = op.body().next;
        let body = op.body_mut();
        body.shape = Shape::new(direction, form);
        body.matched_by = None;
        body.buffer = raw;
        body.outputs.filled = 0;
        if direction == Direction::Out {
            body.sent = None;
        }
        // SAFETY: `grow` has initialised the request.
        unsafe { request.as_ref() }.status.store(PENDING, Ordering::Relaxed);
        (Handle(request), op)
    }

    /// Returns a request to the pool.
    ///
    /// # Panics
    /// If its operation is not over.
    #[inline(always)]
    pub fn release(&mut self, handle: Handle) {
        self.retire(handle);
    }

    /// Like [`release`](Self::release), and gives the request's [outputs](Handle::outputs).
    #[inline(always)]
    pub fn retire(&mut self, handle: Handle) -> Outputs {
        let outputs = handle.outputs();
        Op(handle.0).body_mut().next = self.free.replace(handle.0);
        outputs
    }

    /// Whether [`set_aside`](Self::set_aside) would take this op: it is a send of at most 64 MiB, and not pipelined.
    pub fn can_set_aside(op: &Op) -> bool {
        op.direction() == Direction::Out && op.capacity() <= MAX_ASIDE && !op.is_pipelined()
    }

    /// Completes a send with `result`, and leaves in its place one that goes on from a copy of the bytes.
    pub fn set_aside(&mut self, op: &mut Op, result: Result<(), Error>) {
        if !Self::can_set_aside(op) {
            return;
        }
        let mut bytes = Vec::new();
        op.bytes_from(0).append_to(&mut bytes);
        // SAFETY: the watcher keeps the copy, whose bytes do not move with it, until the op ends. The new
        // op takes the place of one of this pool.
        let (handle, mut copy) = unsafe { self.start(Direction::Out, NonNull::from(&bytes[..])) };
        self.disown(handle, Watcher::Copy { _bytes: bytes });
        let (old, new) = (op.body_mut(), copy.body_mut());
        new.state = mem::replace(&mut old.state, State::NONE);
        new.is_queued = mem::take(&mut old.is_queued);
        new.ep = old.ep;
        new.epoch = old.epoch;
        new.sent = old.sent;
        self.finish(mem::replace(op, copy), result);
    }

    pub(crate) fn summary(&mut self, handle: &Handle) -> Option<Summary> {
        let op = Op(handle.0);
        let Body { ep, is_queued, .. } = *op.body();
        (!handle.is_complete() && !op.is_ending()).then(|| Summary {
            protocol: op.protocol(),
            ep,
            is_queued,
        })
    }

    /// The protocol that keeps an operation, unless that is over.
    pub fn protocol(&mut self, handle: &Handle) -> Option<ProtocolId> {
        self.summary(handle).map(|summary| summary.protocol)
    }

    /// The endpoint that an operation was [bound](Op::bind) to, and its state if that is of this type.
    pub fn state<T: OpState + Copy>(&mut self, handle: &Handle) -> Option<(EndpointId, T)> {
        let op = Some(Op(handle.0)).filter(|op| handle.is_complete() || !op.is_ending())?;
        Some((op.body().ep, *op.state()?))
    }

    /// Whether an operation is pending and [passive](OpState::IS_PASSIVE).
    pub fn is_passive(&mut self, handle: &Handle) -> bool {
        !handle.is_complete() && Op(handle.0).body().state.class().is_passive
    }

    /// The user code that completions have called for, oldest first.
    #[inline]
    pub fn notices(&mut self) -> &mut VecDeque<Notice> {
        &mut self.notices
    }

    /// Has the program's thread let others have the worker, since a long copy would keep them out.
    pub fn give_way(&mut self) {
        if self.notices.is_empty() {
            self.notices.push_back(Notice::GiveWay);
        }
    }

    /// How many open operations have a task that waits for them.
    #[inline]
    pub fn waiting_tasks(&self) -> usize {
        self.tasks.len()
    }

    /// How many requests have not been released. It walks the free ones, so that starting and
    /// releasing need not count.
    pub fn in_use(&mut self) -> usize {
        let free = std::iter::successors(self.free, |&request| Op(request).body().next);
        self.areas().count() - free.count()
    }

    /// The user areas of all requests, free or not.
    pub fn areas(&self) -> impl Iterator<Item = NonNull<u8>> {
        self.chunks
            .iter()
            .flat_map(|&chunk| self.slots(chunk))
            .map(|request| Handle(request).area())
    }

    fn slots(
        &self,
        chunk: NonNull<u8>,
    ) -> impl DoubleEndedIterator<Item = NonNull<Request>> + use<> {
        let offsets = (0..self.chunk_layout().size()).step_by(self.stride);
        // SAFETY: the offsets lie within the chunk.
        offsets.map(move |offset| unsafe { chunk.add(offset).cast() })
    }

    /// Adds a chunk of requests to the free list, and returns the first.
    #[cold]
    fn grow(&mut self) -> NonNull<Request> {
        let layout = self.chunk_layout();
        // SAFETY: the layout is not empty.
        let chunk = NonNull::new(unsafe { alloc::alloc_zeroed(layout) });
        let chunk = chunk.unwrap_or_else(|| alloc::handle_alloc_error(layout));
        self.chunks.push(chunk);
        for request in self.slots(chunk).rev() {
            // SAFETY: each slot is aligned, and has room for a request.
            unsafe { request.write(Request::blank(self.free.replace(request))) };
        }
        chunk.cast()
    }

    fn chunk_layout(&self) -> Layout {
        let size = CHUNK.next_multiple_of(self.stride);
        Layout::from_size_align(size, align_of::<Request>()).expect("a user area is under 4 GiB")
    }
}

impl Request {
    fn blank(next: Option<NonNull<Self>>) -> Self {
        let envelope = Envelope::new(0, 0, NonZeroU64::MAX.into());
        let body = Body {
            shape: Shape::None,
            matched_by: None,
            is_queued: false,
            task: 0,
            buffer: NonNull::from(&[][..]),
            outputs: Outputs { envelope, filled: 0, fetched: 0 },
            sequence: 0,
            cookie: None,
            next,
            watcher: None,
            state: State::NONE,
            ep: EndpointId::NONE,
            epoch: 0,
            sent: None,
            error: MaybeUninit::uninit(),
        };
        Self { status: AtomicU8::new(PENDING), body: UnsafeCell::new(body) }
    }
}

impl Drop for Requests {
    /// The watchers of operations that never completed are leaked: a device may have their buffers.
    fn drop(&mut self) {
        for chunk in &self.chunks {
            // SAFETY: `grow` allocated it with this layout, and no op or handle outlives the pool.
            unsafe { alloc::dealloc(chunk.as_ptr(), self.chunk_layout()) };
        }
    }
}
