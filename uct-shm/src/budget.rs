//! How many of the process's descriptors the transport keeps. Most stay the program's own.

use std::os::fd::OwnedFd;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Mutex, Weak};

use rustix::process::{Resource, getrlimit};

/// Each allocation also takes two of the process's 65,530 mappings.
const MAX_ALLOCATIONS: u64 = 8192;
/// Accepting a link takes a socket, its memory and a doorbell, for a moment.
const SPARES: usize = 3;

/// The right to keep one descriptor.
#[derive(Debug)]
pub(crate) struct Claim(&'static AtomicU64);

impl Claim {
    /// The sockets and pidfds of peers get a quarter of `ulimit -n`.
    pub(crate) fn for_peer() -> Option<Self> {
        static HELD: AtomicU64 = AtomicU64::new(0);
        Self::new(&HELD, limit() / 4)
    }

    /// Memory that peers can map gets an eighth.
    pub(crate) fn for_allocation() -> Option<Self> {
        static HELD: AtomicU64 = AtomicU64::new(0);
        Self::new(&HELD, MAX_ALLOCATIONS.min(limit() / 8))
    }

    fn new(held: &'static AtomicU64, most: u64) -> Option<Self> {
        let claim = Self(held);
        (held.fetch_add(1, Relaxed) < most).then_some(claim)
    }
}

impl Drop for Claim {
    fn drop(&mut self) {
        self.0.fetch_sub(1, Relaxed);
    }
}

fn limit() -> u64 {
    getrlimit(Resource::Nofile).current.unwrap_or(u64::MAX)
}

/// Descriptors that are held only to be freed when the program has taken all others. Nothing here waits for a lock,
/// which a fork could leave held.
#[derive(Debug, Default)]
pub(crate) struct Spares(Mutex<Vec<OwnedFd>>);

impl Spares {
    /// Those that the process's workers have in common.
    pub(crate) fn shared() -> Arc<Self> {
        static CURRENT: Mutex<Weak<Spares>> = Mutex::new(Weak::new());
        let Ok(mut current) = CURRENT.try_lock() else { return Arc::default() };
        let spares = current.upgrade().unwrap_or_default();
        *current = Arc::downgrade(&spares);
        spares
    }

    /// Takes as many as are missing and to be had.
    pub(crate) fn fill(&self) {
        let Ok(mut spares) = self.0.try_lock() else { return };
        let missing = SPARES - spares.len();
        spares.extend(
            (0..missing).map_while(|_| {
                rustix::event::eventfd(0, rustix::event::EventfdFlags::CLOEXEC).ok()
            }),
        );
    }

    pub(crate) fn free(&self) {
        drop(self.0.try_lock().map(|mut spares| spares.clear()));
    }
}
