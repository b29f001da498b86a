//! A static that a forked child makes anew.
//!
//! Taking its lock in a `pthread_atfork` handler would deadlock with another handler that waits for a
//! thread which is about to log. So the child leaks its parent's value, in whatever state that is.

use std::marker::PhantomData;
use std::sync::atomic::{AtomicPtr, Ordering};
use std::{process, ptr};

pub(crate) struct PerProcess<T> {
    /// Null, or a leaked box with the id of the process that made it.
    current: AtomicPtr<(u32, T)>,
    shares: PhantomData<T>,
}

impl<T: Default> PerProcess<T> {
    pub(crate) const fn new() -> Self {
        Self { current: AtomicPtr::new(ptr::null_mut()), shares: PhantomData }
    }

    pub(crate) fn get(&self) -> &T {
        let process = process::id();
        loop {
            let current = self.current.load(Ordering::Acquire);
            // SAFETY: a box that was published below is never freed or written again.
            if let Some((owner, value)) = unsafe { current.as_ref() }
                && *owner == process
            {
                return value;
            }
            let new = Box::into_raw(Box::new((process, T::default())));
            // Released to the load above.
            let swap =
                self.current.compare_exchange(current, new, Ordering::Release, Ordering::Relaxed);
            if swap.is_err() {
                // SAFETY: it is the box from above, which no other thread has seen.
                drop(unsafe { Box::from_raw(new) });
            }
        }
    }
}
