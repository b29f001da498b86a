//! A registrar that keeps books, and can be made to fail.

#![allow(dead_code, reason = "each test program uses a part")]

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, MutexGuard};

use ucs_rcache::{Access, Builder, Cache, Invalidation, Registrar, Span};

pub(crate) const PAGE: usize = 4096;
pub(crate) const READ: Access = Access::empty();

#[derive(Clone, Copy, Debug, PartialEq, thiserror::Error)]
pub(crate) enum Refusal {
    #[error("no pinned memory is left")]
    Full,
    #[error("bad address")]
    BadAddress,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Call {
    Register(u64),
    Deregister(u64),
    Dropped,
}

#[derive(Default)]
pub(crate) struct Books {
    pub(crate) live: BTreeMap<u64, (Span, Access)>,
    pub(crate) calls: Vec<Call>,
    /// The key of the next registration. They count up from zero.
    pub(crate) next: u64,
    pub(crate) capacity: Option<usize>,
    pub(crate) unmapped: Option<Span>,
    /// Runs at the start of the next call, outside the books' lock.
    pub(crate) on_next_call: Option<Box<dyn FnOnce() + Send>>,
}

/// The test's view of a [`Mock`].
#[derive(Clone, Default)]
pub(crate) struct Device(Arc<Mutex<Books>>);

impl Device {
    pub(crate) fn books(&self) -> MutexGuard<'_, Books> {
        self.0.lock().unwrap()
    }

    pub(crate) fn live(&self) -> Vec<u64> {
        self.books().live.keys().copied().collect()
    }

    fn begin_call(&self) -> MutexGuard<'_, Books> {
        let hook = self.books().on_next_call.take();
        if let Some(hook) = hook {
            hook();
        }
        self.books()
    }
}

pub(crate) struct Mock(Device);

impl Registrar for Mock {
    type Handle = u64;
    type Error = Refusal;

    fn register(&self, span: Span, access: Access) -> Result<u64, Refusal> {
        let mut books = self.0.begin_call();
        if books.unmapped.is_some_and(|unmapped| unmapped.overlaps(span)) {
            return Err(Refusal::BadAddress);
        }
        let pinned = || books.live.values().map(|(span, _)| span.size()).sum::<usize>();
        if books.capacity.is_some_and(|capacity| pinned() + span.size() > capacity) {
            return Err(Refusal::Full);
        }
        let key = books.next;
        books.next += 1;
        books.live.insert(key, (span, access));
        books.calls.push(Call::Register(key));
        Ok(key)
    }

    fn deregister(&self, key: u64, span: Span) {
        let mut books = self.0.begin_call();
        assert_eq!(books.live.remove(&key).map(|(span, _)| span), Some(span), "key {key}");
        books.calls.push(Call::Deregister(key));
    }

    fn is_out_of_memory(&self, error: &Refusal) -> bool {
        *error == Refusal::Full
    }
}

impl Drop for Mock {
    fn drop(&mut self) {
        if let Ok(mut books) = self.0.0.lock() {
            books.calls.push(Call::Dropped);
        }
    }
}

pub(crate) fn explicit() -> Builder {
    Builder::new(Invalidation::Explicit)
}

pub(crate) fn build(builder: Builder) -> (Cache<Mock>, Device) {
    let device = Device::default();
    (builder.build(Mock(device.clone())).unwrap(), device)
}

pub(crate) fn bytes(start: usize, end: usize) -> Span {
    Span::new(start, end - start).unwrap()
}

pub(crate) fn pages(start: usize, end: usize) -> Span {
    bytes(start * PAGE, end * PAGE)
}

pub(crate) fn page(number: usize) -> Span {
    pages(number, number + 1)
}

/// Looks `span` up for reading, and drops the guard.
pub(crate) fn key(cache: &Cache<Mock>, span: Span) -> u64 {
    *cache.get(span, READ).unwrap().handle()
}
