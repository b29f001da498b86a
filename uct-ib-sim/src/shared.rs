//! The lock around a fabric's state, its clock, and the thread that stands in for the hardware.

use std::fmt;
use std::sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use ucs_async::Clock;

use crate::world::{Nanos, World, nanos};

/// What every handle of a fabric keeps alive. The thread holds only the core, so that the drop of the
/// last handle can end it.
pub(crate) struct Shared {
    core: Arc<Core>,
    thread: Option<JoinHandle<()>>,
}

struct Core {
    state: Mutex<State>,
    sooner: Condvar,
    clock: Clock,
    origin: Instant,
}

struct State {
    world: World,
    /// When the thread will look again. Zero while there is no need to tell it of new events.
    alarm: Nanos,
    ended: bool,
}

impl Shared {
    pub(crate) fn new(seed: u64, clock: Clock) -> Self {
        let state = Mutex::new(State { world: World::new(seed), alarm: 0, ended: false });
        let core = Arc::new(Core { state, sooner: Condvar::new(), origin: clock.now(), clock });
        let thread = (!core.clock.is_manual()).then(|| {
            let core = Arc::clone(&core);
            let builder = thread::Builder::new().name("uct-ib-sim".into());
            builder.spawn(move || core.run()).expect("cannot start the software device's thread")
        });
        Self { core, thread }
    }

    pub(crate) fn is_manual(&self) -> bool {
        self.thread.is_none()
    }

    pub(crate) fn instant(&self, time: Nanos) -> Instant {
        self.core.origin + Duration::from_nanos(time)
    }

    /// Looks at the world, with no regard to the time.
    pub(crate) fn peek<T>(&self, look: impl FnOnce(&mut World) -> T) -> T {
        look(&mut self.core.lock().world)
    }

    /// Changes the world at the present time.
    pub(crate) fn with<T>(&self, change: impl FnOnce(&mut World) -> T) -> T {
        let mut state = self.core.lock();
        state.world.set_time(self.core.now());
        let result = change(&mut state.world);
        if state.alarm > 0 && state.world.next_due().is_some_and(|due| due < state.alarm) {
            state.alarm = 0;
            drop(state);
            self.core.sooner.notify_one();
        }
        result
    }

    /// As [`with`](Self::with), once the events that are due have run.
    pub(crate) fn caught_up<T>(&self, change: impl FnOnce(&mut World) -> T) -> T {
        self.with(|world| {
            world.run_due();
            change(world)
        })
    }
}

impl Core {
    /// Objects must still be dropped while a test unwinds.
    fn lock(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn now(&self) -> Nanos {
        nanos(self.clock.now().saturating_duration_since(self.origin))
    }

    fn run(&self) {
        let mut state = self.lock();
        while !state.ended {
            let now = self.now();
            state.world.set_time(now);
            state.world.run_due();
            state.alarm = state.world.next_due().unwrap_or(Nanos::MAX);
            let wait = Duration::from_nanos(state.alarm.saturating_sub(now));
            (state, _) =
                self.sooner.wait_timeout(state, wait).unwrap_or_else(PoisonError::into_inner);
        }
    }
}

impl Drop for Shared {
    fn drop(&mut self) {
        if let Some(thread) = self.thread.take() {
            self.core.lock().ended = true;
            self.core.sooner.notify_one();
            // If it panicked, it has said so already.
            let _ = thread.join();
        }
    }
}

impl fmt::Debug for Shared {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("..")
    }
}
