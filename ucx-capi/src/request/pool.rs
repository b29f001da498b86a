//! A worker's requests: the free ones, and the queue of those that the engine has finished.

use std::alloc::{self, Layout};
use std::cell::{Cell, RefCell};
use std::ptr::NonNull;

use ucx_facade::raw::{Cookie, Outcome};

use super::{End, HEADER_SIZE, Header, Slot};
use crate::abi::RequestHook;
use crate::failure::{Failure, Result};

const MAX_AREA: usize = 1 << 20;

/// The program's part of each pooled request.
#[derive(Clone, Copy)]
pub(crate) struct UserArea {
    /// Of the header and the area together.
    layout: Layout,
    init: RequestHook,
    cleanup: RequestHook,
}

impl UserArea {
    pub(crate) fn new(size: usize, init: RequestHook, cleanup: RequestHook) -> Result<Self> {
        let layout = Layout::from_size_align(HEADER_SIZE.saturating_add(size), 16).ok();
        let layout = layout.filter(|_| size <= MAX_AREA);
        let layout = layout.ok_or_else(|| Failure::invalid("the request size is above 1 MiB"))?;
        Ok(Self { layout, init, cleanup })
    }
}

/// It grows to the largest number of requests that were in use at once.
pub(crate) struct Pool {
    area: UserArea,
    all: RefCell<Vec<NonNull<Header>>>,
    free: Cell<Option<Slot>>,
    first_ended: Cell<Option<Slot>>,
    last_ended: Cell<Option<Slot>>,
}

impl Pool {
    pub(crate) fn new(area: UserArea) -> Self {
        let (all, free, first_ended, last_ended) = Default::default();
        Self { area, all, free, first_ended, last_ended }
    }

    /// Room for a header, which the caller writes before anything else is done with the pool.
    #[inline(always)]
    pub(super) fn take(&self) -> NonNull<Header> {
        let Some(slot) = self.free.get() else { return self.grow() };
        self.free.set(slot.next.get());
        slot.0
    }

    /// What [`take`](Self::take) will give next, unless it has to grow the pool.
    #[inline(always)]
    pub(super) fn next_free(&self) -> Option<NonNull<Header>> {
        self.free.get().map(|slot| slot.0)
    }

    /// The operation has started by now and has the program's buffer, so this cannot just fail.
    #[cold]
    fn grow(&self) -> NonNull<Header> {
        let UserArea { layout, init, .. } = self.area;
        // SAFETY: the layout is not empty.
        let header = NonNull::new(unsafe { alloc::alloc_zeroed(layout) });
        let header = header.unwrap_or_else(|| alloc::handle_alloc_error(layout)).cast();
        init.inspect(|init| init(Slot(header).request()));
        self.all.borrow_mut().push(header);
        header
    }

    #[inline(always)]
    pub(super) fn give_back(&self, slot: Slot) {
        slot.next.set(self.free.replace(Some(slot)));
    }

    /// Queues the request that has this cookie. It runs inside the engine.
    #[inline(always)]
    pub(crate) fn note_end(&self, cookie: Cookie, outcome: Outcome<'_>) {
        let slot = Slot(cookie.cast());
        slot.ticket.set(None);
        slot.set_end(End::of(outcome));
        match self.last_ended.replace(Some(slot)) {
            Some(last) => last.next.set(Some(slot)),
            None => self.first_ended.set(Some(slot)),
        }
    }

    #[inline(always)]
    pub(crate) fn has_ended(&self) -> bool {
        self.first_ended.get().is_some()
    }

    #[inline(always)]
    pub(crate) fn next_ended(&self) -> Option<Slot> {
        let slot = self.first_ended.get()?;
        self.unlink(None, slot);
        Some(slot)
    }

    /// Takes a request out of the queue, and says whether it was there.
    pub(super) fn take_ended(&self, slot: Slot) -> bool {
        let (mut before, mut next) = (None, self.first_ended.get());
        while let Some(other) = next.filter(|&other| other != slot) {
            (before, next) = (Some(other), other.next.get());
        }
        next.inspect(|_| self.unlink(before, slot)).is_some()
    }

    #[inline(always)]
    fn unlink(&self, before: Option<Slot>, slot: Slot) {
        let next = slot.next.get();
        match before {
            Some(before) => before.next.set(next),
            None => self.first_ended.set(next),
        }
        if next.is_none() {
            self.last_ended.set(before);
        }
    }
}

impl Drop for Pool {
    fn drop(&mut self) {
        for &header in &*self.all.get_mut() {
            self.area.cleanup.inspect(|cleanup| cleanup(Slot(header).request()));
            // SAFETY: `grow` has allocated it with this layout, and its taker has initialised it.
            unsafe {
                header.drop_in_place();
                alloc::dealloc(header.as_ptr().cast(), self.area.layout);
            }
        }
    }
}
