//! A lock that is released with a plain store.
//!
//! A mutex needs an atomic swap to unlock, in order to learn of sleepers. That costs as much as locking, and waits for
//! all earlier stores, such as a message's to a line in the peer's cache. Here the holder stores and then loads, with no fence.
//! So it can miss a thread that goes to sleep while its store is still on the way. Such a thread wakes by itself.

use std::marker::PhantomData;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release, SeqCst};
use std::sync::atomic::{AtomicBool, AtomicU32, AtomicUsize, compiler_fence};

use rustix::thread::{Timespec, futex};

const FREE: u32 = 0;
const HELD: u32 = 1;
/// How often a thread looks before it sleeps.
const SPINS: usize = 100;
/// The longest sleep, and so the most that a missed wakeup costs.
const NAP: Timespec = Timespec { tv_sec: 0, tv_nsec: 1_000_000 };

/// Keeps threads apart. It guards no value, is not fair or reentrant, and is never poisoned.
#[derive(Debug, Default)]
pub struct Lock {
    state: AtomicU32,
    /// Whether the next release should wake a thread.
    must_wake: AtomicBool,
    waiting: AtomicUsize,
}

/// Releases its [`Lock`] when it is dropped.
#[derive(Debug)]
#[must_use]
pub struct LockGuard<'a>(&'a Lock, PhantomData<*const ()>);

impl Lock {
    /// Takes it, and waits if another thread has it.
    #[inline(always)]
    pub fn lock(&self) -> LockGuard<'_> {
        self.try_lock().unwrap_or_else(|| self.wait())
    }

    /// Takes it if it is free.
    #[inline(always)]
    pub fn try_lock(&self) -> Option<LockGuard<'_>> {
        // Acquires the release in `drop`.
        (self.state.swap(HELD, Acquire) == FREE).then(|| LockGuard(self, PhantomData))
    }

    /// Whether any thread waits for it.
    pub fn is_wanted(&self) -> bool {
        self.waiting.load(Relaxed) > 0
    }

    #[cold]
    fn wait(&self) -> LockGuard<'_> {
        self.waiting.fetch_add(1, Relaxed);
        let guard = loop {
            for _ in (0..SPINS).take_while(|_| self.state.load(Relaxed) == HELD) {
                std::hint::spin_loop();
            }
            if let Some(guard) = self.try_lock() {
                break guard;
            }
            self.must_wake.store(true, SeqCst);
            _ = futex::wait(&self.state, futex::Flags::PRIVATE, HELD, Some(&NAP));
        };
        // The wakeup that this thread has used may have been meant for several.
        if self.waiting.fetch_sub(1, Relaxed) > 1 {
            self.must_wake.store(true, Relaxed);
        }
        guard
    }

    #[cold]
    fn wake(&self) {
        if self.must_wake.swap(false, Relaxed) {
            _ = futex::wake(&self.state, futex::Flags::PRIVATE, 1);
        }
    }
}

impl Drop for LockGuard<'_> {
    #[inline(always)]
    fn drop(&mut self) {
        self.0.state.store(FREE, Release);
        compiler_fence(SeqCst);
        if self.0.must_wake.load(Relaxed) {
            self.0.wake();
        }
    }
}

#[cfg(test)]
mod tests {
    use std::thread;

    use super::*;

    #[test]
    fn only_one_thread_has_it_although_holders_sleep() {
        let (lock, count) = (Lock::default(), AtomicUsize::new(0));
        let add = |round: usize| {
            let _guard = lock.lock();
            let before = count.load(Relaxed);
            if round.is_multiple_of(500) {
                thread::sleep(std::time::Duration::from_micros(100));
            }
            count.store(before + 1, Relaxed);
        };
        thread::scope(|scope| (0..4).for_each(|_| _ = scope.spawn(|| (0..20_000).for_each(add))));
        assert_eq!((count.into_inner(), lock.is_wanted()), (80_000, false));
    }

    #[test]
    fn a_sleeper_whose_wakeup_is_missed_still_gets_it() {
        let lock = Lock::default();
        std::mem::forget(lock.lock());
        assert!(lock.try_lock().is_none());
        thread::scope(|scope| {
            let sleeper = scope.spawn(|| drop(lock.lock()));
            while !lock.must_wake.load(SeqCst) {
                thread::yield_now();
            }
            assert!(lock.is_wanted() && !sleeper.is_finished());
            lock.state.store(FREE, Release);
        });
        assert!(lock.try_lock().is_some());
    }
}
