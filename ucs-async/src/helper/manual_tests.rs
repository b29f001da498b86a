//! Scheduling, on a manual clock.

use std::sync::Mutex;

use super::schedule::{Entry, Schedule, Wait};
use super::*;

pub(super) const MS: Duration = Duration::from_millis(1);

struct FnTask<F>(F);

impl<F: Fn(Instant, bool) -> Next + Send + Sync> Task for FnTask<F> {
    fn run(&self, now: Instant, woken_by_event: bool) -> Next {
        self.0(now, woken_by_event)
    }
}

pub(super) fn task(run: impl Fn(Instant, bool) -> Next + Send + Sync + 'static) -> Arc<dyn Task> {
    Arc::new(FnTask(run))
}

#[test]
fn tasks_run_in_order_when_due_woken_or_waiting_for_an_event() {
    let clock = Clock::manual();
    let helper = Helper::manual(clock.clone());
    let log = Arc::new(Mutex::new(Vec::new()));
    let add = |name, next| {
        let log = Arc::clone(&log);
        let run = move |_, by_event| {
            log.lock().unwrap().push((name, by_event));
            next
        };
        helper.add(task(run), None).unwrap()
    };
    let round = || {
        let ran = helper.run_due();
        let log = std::mem::take(&mut *log.lock().unwrap());
        assert_eq!(ran, log.len());
        log
    };
    let slow = add('s', Next::After(Duration::MAX));
    let event = add('e', Next::OnEvent);
    let fast = add('f', Next::After(MS));
    assert_eq!(helper.next_due(), Some(clock.now()));
    assert_eq!(round(), [('s', false), ('e', false), ('f', false)]);
    assert_eq!(helper.next_due(), Some(clock.now() + MS));
    assert_eq!(round(), [('e', true)]);

    clock.advance(MS);
    event.wake();
    slow.wake();
    assert_eq!(round(), [('s', false), ('e', false), ('f', false)]);

    drop((slow, fast));
    assert_eq!(helper.next_due(), None);
    event.wake();
    assert_eq!(helper.next_due(), Some(clock.now()));
}

#[test]
fn a_task_that_panics_runs_no_more_and_is_kept_for_its_handle_to_drop() {
    let helper = Helper::manual(Clock::manual());
    let bad = task(|_, _| panic!("task"));
    let handle = helper.add(Arc::clone(&bad), None).unwrap();
    let _good = helper.add(task(|_, _| Next::After(Duration::ZERO)), None).unwrap();
    assert_eq!(helper.run_due(), 2);
    handle.wake();
    assert_eq!(helper.run_due(), 1);
    assert_eq!(Arc::strong_count(&bad), 2);
    drop(handle);
    assert_eq!(Arc::strong_count(&bad), 1);
}

#[test]
fn a_task_may_replace_itself() {
    let helper = Arc::new(Helper::manual(Clock::manual()));
    let slot = Arc::new(Mutex::new(None));
    let (its_helper, its_slot) = (Arc::clone(&helper), Arc::clone(&slot));
    let first = task(move |_, _| {
        *its_slot.lock().unwrap() = its_helper.add(task(|_, _| Next::After(MS)), None).ok();
        Next::OnEvent
    });
    *slot.lock().unwrap() = helper.add(Arc::clone(&first), None).ok();
    assert_eq!(helper.run_due(), 1);
    assert_eq!(Arc::strong_count(&first), 1);
    assert_eq!([helper.run_due(), helper.run_due()], [1, 0]);
}

#[test]
fn a_wakeup_waits_for_tasks_of_the_same_period_only() {
    let now = Instant::now();
    let wakeup = |timers: &[(u32, u32)]| {
        let mut schedule = Schedule::default();
        for &(due, period) in timers {
            let entry = Entry::new(schedule.next_id(), task(|_, _| Next::OnEvent), None, now);
            let wait = Wait::Timer { due: now + due * MS, period: period * MS };
            schedule.push(Entry { wait, woken: false, ..entry });
        }
        schedule.next_wakeup(now).map(|at| (at - now).as_millis())
    };
    assert_eq!(wakeup(&[]), None);
    assert_eq!(wakeup(&[(2, 10), (7, 10), (50, 100)]), Some(7));
    assert_eq!(wakeup(&[(2, 10), (7, 10), (5, 100)]), Some(5));
    assert_eq!(wakeup(&[(0, 10), (7, 10)]), Some(0));
}
