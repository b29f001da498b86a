//! What other threads do for a worker whose owner is away.

use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::{Duration, Instant};

use ucs_async::{Next, Task, Visitor};

use crate::drivers::Drivers;
use crate::engine::{Bell, Engine};
use crate::fork::Visit;
use crate::pace::{self, Pace, SHORTEST as PERIOD};

const UNTIL_WOKEN: Duration = Duration::from_secs(24 * 3600);
/// How many rounds one worker gets before the thread serves its others.
const ROUNDS: usize = 64;

/// The helper thread's task: it accepts, acknowledges and sends for an idle worker.
pub(crate) struct StandIn {
    pub(crate) visitor: Arc<Visitor<Engine>>,
    pub(crate) drivers: Arc<Drivers>,
    pub(crate) bell: Arc<Bell>,
    pub(crate) pace: Pace,
}

impl Task for StandIn {
    fn run(&self, _: Instant, woken_by_event: bool) -> Next {
        let shortest = if self.drivers.is_quiet() { pace::BEHIND_A_DRIVER } else { PERIOD };
        // The same event wakes an owner that sleeps, who should not find the engine taken.
        if self.bell.attended.swap(false, Ordering::Relaxed) && woken_by_event {
            return Next::After(shortest);
        }
        let visit = Visit::begin();
        let Some(mut engine) = self.visitor.visit() else {
            let crowded = pace::among(self.bell.workers_per_cpu.load(Ordering::Relaxed));
            return Next::After(self.pace.after_look().max(crowded).max(shortest));
        };
        self.drivers.note_gap(true);
        engine.set_with_helper(true);
        engine.catch_up();
        let mut next = Next::After(Duration::ZERO);
        for _ in 0..ROUNDS {
            if engine.owner_is_waiting() || visit.delays_a_fork() {
                next = Next::After(PERIOD);
                break;
            }
            if !engine.step_for_owner() && engine.arm_transports().is_ok() {
                next = Next::OnEvent;
                break;
            }
        }
        engine.set_with_helper(false);
        engine.ring_if_news();
        if engine.keeps_a_task_waiting() {
            self.drivers.replace_tasks();
        }
        drop((engine, visit));
        if ucs_log::is_pending() {
            ucs_log::deliver_in_background();
        }
        next
    }
}

/// The reactor thread's task: it sleeps for a worker's futures, and wakes them.
///
/// It is apart from the helper because wakers are user code, and one that blocks must not keep other
/// workers' sends from going out.
pub(crate) struct Reactor {
    pub(crate) visitor: Arc<Visitor<Engine>>,
    pub(crate) drivers: Arc<Drivers>,
    pub(crate) bell: Arc<Bell>,
}

impl Task for Reactor {
    fn run(&self, _: Instant, _: bool) -> Next {
        let mut wakers = Vec::new();
        let next = self.serve(&mut wakers);
        wakers.into_iter().for_each(ucp_core::Notice::deliver);
        ucs_log::deliver();
        next
    }
}

impl Reactor {
    fn serve(&self, wakers: &mut Vec<ucp_core::Notice>) -> Next {
        let _no_fork = Visit::begin();
        // The owner has usually just left, so there is no point in waiting out a period.
        let visit = (0..ROUNDS).find_map(|_| {
            self.visitor.nudge();
            self.visitor.visit().or_else(|| {
                std::thread::yield_now();
                None
            })
        });
        let Some((mut engine, waker)) = visit.zip(self.drivers.reactor.get()) else {
            return Next::After(PERIOD);
        };
        engine.driver_woke(waker);
        engine.catch_up();
        let armed =
            (0..ROUNDS).any(|_| !engine.step_for_owner() && engine.arm_transports().is_ok());
        engine.ring_if_news();
        // Handlers and pack functions belong to the program's threads, so a task has to run them.
        let has_deliveries = engine.has_deliveries() || engine.has_conversions();
        self.bell.has_deliveries.store(has_deliveries, Ordering::Relaxed);
        wakers.extend(std::iter::from_fn(|| engine.next_waker()));
        if has_deliveries && wakers.is_empty() && engine.requests().wake_a_task() {
            wakers.extend(engine.next_waker());
        }
        // Taking the engine at every event would slow down a program that has gone back to polling.
        if engine.requests().waiting_tasks() == 0 || self.drivers.has_task() {
            self.drivers.dismiss_reactor();
            return Next::After(UNTIL_WOKEN);
        }
        if !armed {
            return Next::After(Duration::ZERO);
        }
        engine.admit_driver(waker);
        self.bell.attended.store(true, Ordering::Relaxed);
        // The task that was woken may never poll its request again.
        if has_deliveries { Next::After(PERIOD) } else { Next::OnEvent }
    }
}
