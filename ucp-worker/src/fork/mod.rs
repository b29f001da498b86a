//! Keeping a forked child out of its parent's workers, at no cost to the parent's fast path.
//!
//! Before a `fork`, other threads are kept out of the engines, so that the child's copies are whole
//! and unlocked. In the child each engine is nudged, as the helper would. The nudge is a flag that
//! every entry checks anyway, and the slow path behind it finds that the process has changed.
//!
//! A local worker of another thread may be copied half changed, but the child cannot reach it.

mod outer;

use std::cell::Cell;
use std::collections::BTreeMap;
use std::ptr::NonNull;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError, TryLockError, Weak};
use std::time::Duration;
use std::{io, thread};

use ucs_async::{Lock, LockGuard, Process, Visitor};
use uct_api::{Error, ErrorKind};

pub use self::outer::OuterLock;
use crate::engine::Engine;

pub(crate) const FORKED: Error = Error::new(
    ErrorKind::Closed,
    "the handle belongs to the process that forked this one; make a new context",
);

/// How many pauses a fork waits for another thread: a second or two. It is bounded because the one that
/// is in the engine may be the forking thread itself, in a signal handler. It is no
/// deadline, which could pass while the process is stopped.
const MAX_PAUSES: u32 = 20_000;
const PAUSE: Duration = Duration::from_micros(20);

static MEMBERS: Mutex<Members> = Mutex::new(BTreeMap::new());
static HANDLERS_INSTALLED: AtomicBool = AtomicBool::new(false);
/// How many of our threads are visiting an engine, and [`FORKING`].
static VISITS: AtomicUsize = AtomicUsize::new(0);
const FORKING: usize = 1 << (usize::BITS - 1);

thread_local! {
    /// Empty but during a fork. It has no destructor, so it works in a thread that is ending.
    static HELD: Cell<Option<NonNull<Held>>> = const { Cell::new(None) };
}

type Members = BTreeMap<usize, Member>;

struct Member {
    visitor: Weak<Visitor<Engine>>,
    process: Process,
    /// The lock of a shared worker.
    lock: Option<NonNull<Lock>>,
}

// SAFETY: the pointer stands for a shared reference to a lock.
unsafe impl Send for Member {}

/// What the forking thread holds. The workers' locks go first, while the list keeps them alive.
struct Held {
    _locks: Vec<LockGuard<'static>>,
    members: MutexGuard<'static, Members>,
    outer: outer::Held,
}

/// A worker's place among those that a fork looks after.
#[derive(Default)]
pub(crate) struct Membership(AtomicBool);

impl Membership {
    /// # Safety
    /// Neither `self` nor `lock` may move from now on, and `self` must be dropped before `lock`.
    pub(crate) unsafe fn begin(
        &self,
        visitor: &Arc<Visitor<Engine>>,
        lock: Option<&Lock>,
    ) -> Result<(), Error> {
        install_handlers()?;
        crate::exit::install();
        let (visitor, process) = (Arc::downgrade(visitor), Process::current());
        let member = Member { visitor, process, lock: lock.map(NonNull::from) };
        members().insert(self.key(), member);
        self.0.store(true, Ordering::Relaxed);
        Ok(())
    }

    fn key(&self) -> usize {
        std::ptr::from_ref(self).addr()
    }
}

impl Drop for Membership {
    fn drop(&mut self) {
        if *self.0.get_mut() {
            let mut members = members();
            members.remove(&self.key());
            if members.is_empty() {
                // An empty tree keeps its root, which would look like a leak.
                *members = Members::new();
            }
        }
    }
}

/// Puts off any fork while one of our threads is in an engine.
pub(crate) struct Visit(());

impl Visit {
    /// Waits for a fork that is under way.
    pub(crate) fn begin() -> Self {
        let enter = |visits| (visits & FORKING == 0).then_some(visits + 1);
        while VISITS.fetch_update(Ordering::Acquire, Ordering::Relaxed, enter).is_err() {
            thread::sleep(PAUSE);
        }
        Self(())
    }

    /// Whether a fork waits for the visit to end.
    pub(crate) fn delays_a_fork(&self) -> bool {
        VISITS.load(Ordering::Relaxed) & FORKING != 0
    }
}

impl Drop for Visit {
    fn drop(&mut self) {
        // Acquired in `before`. The count is zero in a child that forked during its own visit.
        let _ = VISITS.fetch_update(Ordering::Release, Ordering::Relaxed, |n| n.checked_sub(1));
    }
}

/// The engines of the workers that this process has made and not closed.
pub(crate) fn own_engines() -> Vec<Arc<Visitor<Engine>>> {
    let Some(members) = attempt_lock(&MEMBERS) else { return Vec::new() };
    let own = members.values().filter(|member| member.process.is_current());
    own.filter_map(|member| member.visitor.upgrade()).collect()
}

fn members() -> MutexGuard<'static, Members> {
    MEMBERS.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Takes no lock, which a fork could copy while held. So the handlers cope with being there twice.
fn install_handlers() -> Result<(), Error> {
    if !HANDLERS_INSTALLED.load(Ordering::Acquire) {
        // SAFETY: the handlers have no preconditions. The allocator's own were installed earlier, so
        // ours run while it is unlocked.
        let code = unsafe { libc::pthread_atfork(Some(before), Some(in_parent), Some(in_child)) };
        if code != 0 {
            return Err(Error::os("preparing for fork", io::Error::from_raw_os_error(code)));
        }
        HANDLERS_INSTALLED.store(true, Ordering::Release);
    }
    Ok(())
}

extern "C" fn before() {
    if HELD.get().is_some() {
        return;
    }
    let (outer, members) = (outer::Held::all(), members());
    VISITS.fetch_or(FORKING, Ordering::Relaxed);
    attempt(|| (VISITS.load(Ordering::Acquire) == FORKING).then_some(()));
    let locks = members.values().filter_map(|member| {
        // SAFETY: a member leaves the list before its lock goes, and we hold the list for longer.
        let lock = unsafe { member.lock?.as_ref() };
        attempt(|| lock.try_lock())
    });
    let held = Box::new(Held { _locks: locks.collect(), members, outer });
    HELD.set(Some(Box::leak(held).into()));
}

extern "C" fn in_parent() {
    if let Some(_held) = take_held() {
        VISITS.fetch_and(!FORKING, Ordering::Release);
    }
}

extern "C" fn in_child() {
    let Some(mut held) = take_held() else { return };
    held.outer.renew_in_child();
    VISITS.store(0, Ordering::Relaxed);
    let visitors = held.members.values().filter_map(|member| member.visitor.upgrade());
    visitors.for_each(|visitor| visitor.nudge());
}

fn take_held() -> Option<Box<Held>> {
    // SAFETY: `before` leaked it from a box on this thread, and it is taken once.
    HELD.take().map(|held| unsafe { Box::from_raw(held.as_ptr()) })
}

fn attempt_lock<T>(lock: &Mutex<T>) -> Option<MutexGuard<'_, T>> {
    attempt(|| match lock.try_lock() {
        Ok(guard) => Some(guard),
        Err(TryLockError::Poisoned(error)) => Some(error.into_inner()),
        Err(TryLockError::WouldBlock) => None,
    })
}

fn attempt<T>(mut once: impl FnMut() -> Option<T>) -> Option<T> {
    (0..MAX_PAUSES).find_map(|_| {
        once().or_else(|| {
            thread::sleep(PAUSE);
            None
        })
    })
}
