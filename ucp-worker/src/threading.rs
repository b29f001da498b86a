//! Which threads may use a worker.

use std::ops::Deref;
use std::rc::Rc;
use std::sync::Arc;

use ucs_async::{Lock, LockGuard};

use crate::{Endpoint, Worker};

/// How often a long copy yields to threads that wait for the lock: about as long as they take to wake.
const YIELDS: usize = 512;

/// [`Local`] or [`Shared`]. A worker and all its handles have the same.
pub trait Threading: Sealed {}

/// One thread uses the worker, and takes no lock to do so.
#[derive(Debug)]
pub enum Local {}

/// Any number of threads use the worker, behind a lock. Its handles and futures are `Send`.
#[derive(Debug)]
pub enum Shared {}

impl Threading for Local {}
impl Threading for Shared {}

pub(crate) use sealed::Sealed;

mod sealed {
    pub trait Sealed: Sized + 'static {
        const SHARED: bool;
        type Ptr<T>: Clone + super::Deref<Target = T>;
        type Lock: Default;
        type Guard<'a>;

        fn share<T>(value: T) -> Self::Ptr<T>;
        fn lock(lock: &Self::Lock) -> Self::Guard<'_>;
        fn real_lock(lock: &Self::Lock) -> Option<&super::Lock>;
        /// Waits until the threads that want the lock have had it. Otherwise this one could take it again before they wake.
        fn give_way(_: &Self::Lock) {}
        fn into_raw<T>(pointer: Self::Ptr<T>) -> *const T;

        /// # Safety
        /// `pointer` must come from `into_raw`, whose count it takes over.
        unsafe fn from_raw<T>(pointer: *const T) -> Self::Ptr<T>;
    }
}

impl Sealed for Local {
    const SHARED: bool = false;
    type Ptr<T> = Rc<T>;
    type Lock = ();
    type Guard<'a> = ();

    fn share<T>(value: T) -> Rc<T> {
        Rc::new(value)
    }

    #[inline(always)]
    fn lock(_: &()) {}

    fn real_lock(_: &()) -> Option<&Lock> {
        None
    }

    fn into_raw<T>(pointer: Rc<T>) -> *const T {
        Rc::into_raw(pointer)
    }

    unsafe fn from_raw<T>(pointer: *const T) -> Rc<T> {
        // SAFETY: the caller's promise.
        unsafe { Rc::from_raw(pointer) }
    }
}

impl Sealed for Shared {
    const SHARED: bool = true;
    type Ptr<T> = Arc<T>;
    type Lock = Lock;
    type Guard<'a> = LockGuard<'a>;

    fn share<T>(value: T) -> Arc<T> {
        Arc::new(value)
    }

    #[inline(always)]
    fn lock(lock: &Lock) -> LockGuard<'_> {
        lock.lock()
    }

    fn give_way(lock: &Lock) {
        for _ in (0..YIELDS).take_while(|_| lock.is_wanted()) {
            std::thread::yield_now();
        }
    }

    fn real_lock(lock: &Lock) -> Option<&Lock> {
        Some(lock)
    }

    fn into_raw<T>(pointer: Arc<T>) -> *const T {
        Arc::into_raw(pointer)
    }

    unsafe fn from_raw<T>(pointer: *const T) -> Arc<T> {
        // SAFETY: the caller's promise.
        unsafe { Arc::from_raw(pointer) }
    }
}

/// A [`Worker`] and its endpoints on their way to another thread.
#[derive(Debug)]
pub struct Detached(Worker, Vec<Endpoint>);

// SAFETY: `detach` has checked that these are all the references to the worker, so its count is
// never touched from two threads. What lies behind it is `Send`.
unsafe impl Send for Detached {}

impl Detached {
    /// Makes the worker this thread's.
    pub fn attach(self) -> (Worker, Vec<Endpoint>) {
        (self.0, self.1)
    }
}

impl Worker {
    /// Packs the worker up to be moved to another thread.
    ///
    /// # Errors
    /// Hands both back unless `endpoints` are this worker's, and no other clone, endpoint, request,
    /// message, listener or remote window of it exists, and it has no handlers.
    pub fn detach(self, endpoints: Vec<Endpoint>) -> Result<Detached, (Self, Vec<Endpoint>)> {
        let ours = endpoints.iter().all(|endpoint| Rc::ptr_eq(&endpoint.inner, &self.inner));
        let no_handlers = self.inner.handlers_alone(|handlers| handlers.is_empty());
        if ours && no_handlers && Rc::strong_count(&self.inner) == 1 + endpoints.len() {
            Ok(Detached(self, endpoints))
        } else {
            Err((self, endpoints))
        }
    }
}
