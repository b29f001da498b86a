//! What all handles of one worker point to, and the ways into its engine.

use std::cell::RefCell;
use std::mem::ManuallyDrop;
use std::os::fd::AsFd;
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::sync::atomic::{AtomicPtr, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use ucp_core::Notice;
use ucp_core::{Handle, Lent};
use ucp_wireup::Address;
use ucs_async::{Owner, OwnerGuard, Resumed, TaskHandle, Visitor, handoff};
use uct_api::{Error, out_of_line};

use crate::background::{Reactor, StandIn};
use crate::drivers::Drivers;
use crate::engine::{Bell, Cause, Engine};
use crate::fork::Membership;
use crate::handlers::Handlers;
use crate::lifetime::Lifetime;
use crate::pace::Pace;
use crate::service::Awaited;
use crate::{Context, Shared, Threading};

/// How long futures wait for a driver that was made to start, before a thread takes its place.
const DRIVER_GRACE: Duration = Duration::from_millis(20);

pub(crate) type Ptr<M> = <M as crate::threading::Sealed>::Ptr<Inner<M>>;

pub(crate) struct Inner<M: Threading> {
    /// Before the lock, which it points to.
    membership: Membership,
    lock: M::Lock,
    owner: Owner<Engine>,
    /// Used only under the lock.
    pub(crate) handlers: RefCell<Handlers<M>>,
    /// The raw form of a [`Ptr`] to this.
    this: AtomicPtr<()>,
    background: Mutex<Background>,
    pub(crate) lifetime: Lifetime,
    pub(crate) calls: parking_lot::Mutex<Awaited<M>>,
    pub(crate) drivers: Arc<Drivers>,
    pub(crate) bell: Arc<Bell>,
    pub(crate) address: Address,
    pub(crate) context: Context,
}

// SAFETY: the handlers of a shared worker are `Send`, as is all the rest.
unsafe impl Send for Inner<Shared> {}
// SAFETY: only `owner` and `handlers` are not `Sync`, and they are entered only under the lock.
unsafe impl Sync for Inner<Shared> {}

/// The worker's tasks on other threads. All are gone once it has closed.
#[derive(Default)]
struct Background {
    visitor: Option<Arc<Visitor<Engine>>>,
    stand_in: Option<TaskHandle>,
    reactor: Option<TaskHandle>,
    /// When the latest driver was made.
    driver_made: Option<Instant>,
}

impl<M: Threading> Inner<M> {
    pub(crate) fn new(context: Context, engine: Engine) -> Result<Ptr<M>, Error> {
        let (address, bell) = (engine.interfaces.address(None)?, engine.bell());
        let (owner, visitor) = handoff(engine);
        let inner = M::share(Self {
            membership: Membership::default(),
            lock: M::Lock::default(),
            owner,
            handlers: RefCell::default(),
            this: AtomicPtr::default(),
            background: Mutex::default(),
            lifetime: Lifetime::new(),
            calls: parking_lot::Mutex::default(),
            drivers: Arc::default(),
            bell: bell.clone(),
            address,
            context,
        });
        let worker = M::into_raw(inner.clone());
        // SAFETY: it has just come from `into_raw`.
        drop(unsafe { M::from_raw(worker) });
        inner.this.store(worker.cast_mut().cast(), Ordering::Relaxed);

        let visitor = Arc::new(visitor);
        // SAFETY: both are behind the counted pointer, in the right order.
        unsafe { inner.membership.begin(&visitor, M::real_lock(&inner.lock)) }?;
        let pace = Pace::new(inner.context.config().helper.is_none());
        let task = Arc::new(StandIn {
            visitor: visitor.clone(),
            drivers: inner.drivers.clone(),
            bell: bell.clone(),
            pace,
        });
        let stand_in = inner.context.helper().add(task, Some(bell.sources.as_fd()));
        let stand_in = stand_in.map_err(|error| Error::os("joining the helper thread", error))?;
        *inner.background() = Background {
            visitor: Some(visitor),
            stand_in: Some(stand_in),
            ..Background::default()
        };
        Ok(inner)
    }

    /// Runs `work` in the engine, and then the user code that it has called for.
    #[inline(always)]
    pub(crate) fn with<R>(&self, work: impl FnOnce(&mut Engine) -> R) -> R {
        self.run(Cause::Other, work)
    }

    /// Like [`with`](Self::with), for work that polls or goes to sleep.
    #[inline(always)]
    pub(crate) fn drive<R>(&self, work: impl FnOnce(&mut Engine) -> R) -> R {
        self.run(Cause::Poll, work)
    }

    #[inline(always)]
    fn run<R>(&self, cause: Cause, work: impl FnOnce(&mut Engine) -> R) -> R {
        let lock = M::lock(&self.lock);
        let mut engine = self.enter();
        let result = work(&mut engine);
        self.exit((engine, lock), cause);
        result
    }

    /// Leaves the engine, and runs the user code that is due.
    #[inline(always)]
    pub(crate) fn exit<L>(&self, (mut engine, lock): (OwnerGuard<'_, Engine>, L), cause: Cause) {
        if Self::leave(&mut engine) {
            drop((engine, lock));
            return self.clean_up(cause);
        }
        drop((engine, lock));
    }

    /// Says whether [`clean_up`](Self::clean_up) is needed.
    #[inline(always)]
    fn leave(engine: &mut Engine) -> bool {
        if M::SHARED {
            engine.share_news();
        }
        engine.has_aftermath()
    }

    /// Like [`with`](Self::with), for work that starts a receive. If user code panics, nobody gets
    /// the handle, so the receive is withdrawn.
    #[inline(always)]
    pub(crate) fn post(&self, start: impl FnOnce(&mut Engine) -> Handle) -> Handle {
        let (handle, aftermath) = self.quietly(
            #[inline(always)]
            |engine| (start(engine), Self::leave(engine)),
        );
        if aftermath {
            self.deliver_or_withdraw(handle.lend());
        }
        handle
    }

    #[cold]
    fn deliver_or_withdraw(&self, handle: Lent<'_>) {
        if let Err(panic) = catch_unwind(AssertUnwindSafe(|| self.clean_up(Cause::Other))) {
            self.quietly(|engine| engine.withdraw_unmatched(&handle));
            resume_unwind(panic);
        }
    }

    /// Like [`drive`](Self::drive), for work that leaves the transports armed if it succeeds.
    pub(crate) fn arm<E>(&self, work: impl FnOnce(&mut Engine) -> Result<(), E>) -> bool {
        let armed = self.quietly(|engine| {
            let armed = work(engine).is_ok();
            Self::leave(engine);
            if !armed {
                engine.attend_to_sleepers(Cause::Poll);
            }
            armed
        });
        self.deliver_notices();
        armed
    }

    /// A round of progress and its handlers, as [`drive`](Self::drive) would run it.
    #[inline(always)]
    pub(crate) fn drive_round(&self) -> usize {
        let (events, deliveries) = self.drive(Engine::progress_and_look);
        if deliveries {
            self.run_handlers();
        }
        events
    }

    /// Runs `work` on the handlers, which it must neither call nor drop.
    #[inline(always)]
    pub(crate) fn handlers<R>(&self, work: impl FnOnce(&mut Handlers<M>, &mut Engine) -> R) -> R {
        self.quietly(|engine| work(&mut self.handlers.borrow_mut(), engine))
    }

    /// Like [`handlers`](Self::handlers), without entering the engine.
    #[inline(always)]
    pub(crate) fn handlers_alone<R>(&self, work: impl FnOnce(&mut Handlers<M>) -> R) -> R {
        let _lock = M::lock(&self.lock);
        work(&mut self.handlers.borrow_mut())
    }

    /// Another counted pointer to this.
    #[inline]
    pub(crate) fn share(&self) -> Ptr<M> {
        let this = self.this.load(Ordering::Relaxed).cast::<Self>();
        // SAFETY: it came from `into_raw`, the caller's borrow keeps it alive, and its count is left.
        Ptr::<M>::clone(&ManuallyDrop::new(unsafe { M::from_raw(this) }))
    }

    /// Runs `work` in the engine, and no user code.
    #[inline(always)]
    pub(crate) fn quietly<R>(&self, work: impl FnOnce(&mut Engine) -> R) -> R {
        let _lock = M::lock(&self.lock);
        work(&mut self.enter())
    }

    /// The same for a few instructions at the end of a call. No way through it then returns from another function,
    /// so the caller saves no registers.
    #[inline(always)]
    pub(crate) fn lastly(&self, work: impl FnOnce(&mut Engine)) {
        if !M::SHARED
            && let Some(mut engine) = self.owner.try_enter()
        {
            return work(&mut engine);
        }
        out_of_line(move || self.quietly(work));
    }

    /// The caller holds the lock for as long as the guard.
    #[inline(always)]
    pub(crate) fn enter(&self) -> OwnerGuard<'_, Engine> {
        self.owner.enter(|engine, why| self.resume(engine, why))
    }

    /// The helper's nudge is the worker's timer: the fast path needs no clock of its own.
    #[cold]
    fn resume(&self, engine: &mut Engine, why: Resumed) {
        if self.context.is_inherited() {
            return engine.disown();
        }
        if why == Resumed::AfterVisit
            && let Some(stand_in) = &self.background().stand_in
        {
            stand_in.wake();
        }
        engine.catch_up();
        // The caller may be one that attends to nobody.
        engine.leave_to_sleepers(Cause::Poll);
    }

    #[cold]
    pub(crate) fn clean_up(&self, cause: Cause) {
        self.quietly(|engine| engine.attend_to_sleepers(cause));
        self.deliver_notices();
    }

    /// Takes one notice at a time, so that a panic in one leaves the others in their queue.
    fn deliver_notices(&self) {
        let next = |engine: &mut Engine| {
            let notices = engine.requests().notices();
            notices.pop_front().map(|notice| (notice, notices.is_empty()))
        };
        while let Some((notice, is_last)) = self.quietly(next) {
            if let Notice::Convert(mut conversion) = notice {
                // SAFETY: it is our engine's.
                unsafe {
                    conversion.run();
                    self.quietly(|engine| {
                        engine.end_conversion(*conversion);
                        Self::leave(engine);
                        engine.attend_to_sleepers(Cause::Other);
                    });
                }
            } else if matches!(notice, Notice::GiveWay) {
                M::give_way(&self.lock);
                // Another entry may copy the next piece, and so on until the call has done the whole transfer.
                if is_last {
                    return;
                }
            } else if std::thread::panicking() {
                // A second panic would abort the process.
                let _ = catch_unwind(AssertUnwindSafe(|| notice.deliver()));
            } else {
                notice.deliver();
            }
        }
    }

    /// Makes sure that something sleeps on the worker's behalf while futures wait. Without
    /// `true`, they have to poll again.
    pub(crate) fn is_driven(&self) -> bool {
        #[cfg(feature = "tokio")]
        crate::tokio::spawn_driver(self);
        if !self.drivers.call_reactor() {
            return true;
        }
        let is_coming = self.background().driver_made.is_some_and(|at| at.elapsed() < DRIVER_GRACE);
        let is_driven = !is_coming && self.start_reactor().is_ok();
        if !is_driven {
            self.drivers.dismiss_reactor();
        }
        is_driven
    }

    /// Notes that a driver was made, or that it has started or is gone.
    #[cfg(feature = "tokio")]
    pub(crate) fn expect_driver(&self, expects: bool) {
        self.background().driver_made = expects.then(Instant::now);
    }

    /// Whether the program has made a driver that has yet to start.
    #[cfg(feature = "tokio")]
    pub(crate) fn expects_driver(&self) -> bool {
        self.background().driver_made.is_some()
    }

    pub(crate) fn start_reactor(&self) -> Result<(), Error> {
        let mut background = self.background();
        if let Some(reactor) = &background.reactor {
            reactor.wake();
        } else if let Some(visitor) = background.visitor.clone() {
            let (drivers, bell) = (self.drivers.clone(), self.bell.clone());
            let task = Arc::new(Reactor { visitor, drivers, bell });
            let added = self.context.reactor()?.add(task, Some(self.bell.sources.as_fd()));
            let added = added.map_err(|error| Error::os("joining the reactor thread", error))?;
            self.drivers.reactor.get_or_init(|| added.waker()).wake_by_ref();
            background.reactor = Some(added);
        }
        Ok(())
    }

    /// Delivers what was accepted, for as long as the linger allows, and frees the transports.
    pub(crate) fn shut_down(&self) {
        drop(self.handlers_alone(|handlers| handlers.close()));
        if self.context.is_inherited() {
            return self.with(|_| {});
        }
        let closed = self.quietly(|engine| engine.close_all(self.context.config().linger.into()));
        self.wait_for(&closed, crate::Deadline::NEVER);
        if let Some(Err(error)) = closed.result() {
            ucs_log::warn!("the worker was dropped before all its sends were delivered: {error}");
        }
        let tasks = std::mem::take(&mut *self.background());
        drop(tasks);
        ucs_log::deliver();
        self.with(|engine| {
            engine.requests().release(closed);
            engine.close_transports();
            // A driver that sleeps finds out that the worker is gone.
            engine.ring();
        });
    }

    fn background(&self) -> MutexGuard<'_, Background> {
        self.background.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
