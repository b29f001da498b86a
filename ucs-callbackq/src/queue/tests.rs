use std::panic::{AssertUnwindSafe, catch_unwind};

use super::*;

fn say(letter: char) -> impl FnMut(&mut String, &mut Control<String>) -> usize + Send {
    move |log, _| {
        log.push(letter);
        1
    }
}

fn dispatch(queue: &mut CallbackQueue<String>) -> String {
    let mut log = String::new();
    queue.dispatch(&mut log);
    log
}

#[test]
fn callbacks_run_before_one_shots_and_results_are_summed() {
    let mut queue = CallbackQueue::default();
    queue.once(say('x'));
    let a = queue.add(say('a'));
    queue.add(say('b'));
    assert_eq!(dispatch(&mut queue), "abx");
    assert_eq!(queue.dispatch(&mut String::new()), 2);
    assert!(queue.remove(a) && !queue.remove(a));
    assert_eq!(dispatch(&mut queue), "b");
}

#[test]
fn a_one_shot_that_queues_itself_runs_once_per_dispatch_and_starves_nobody() {
    fn again(log: &mut String, control: &mut Control<String>) -> usize {
        log.push('r');
        control.once(again);
        1
    }
    let mut queue = CallbackQueue::new();
    queue.once(again);
    assert_eq!(dispatch(&mut queue), "r");
    queue.once(say('x'));
    queue.set_once_limit(1);
    assert_eq!([(); 3].map(|()| dispatch(&mut queue)), ["r", "x", "r"]);
}

#[test]
fn the_default_limit_leaves_the_rest_pending() {
    let mut queue = CallbackQueue::new();
    for _ in 0..=DEFAULT_ONCE_LIMIT {
        queue.once(say('x'));
    }
    assert_eq!(dispatch(&mut queue).len(), DEFAULT_ONCE_LIMIT);
    assert_eq!(queue.pending_once(), 1);
}

#[test]
fn a_removed_closure_is_dropped_promptly() {
    let held = Arc::new(());
    let mut queue = CallbackQueue::<()>::new();
    let (first, second) = (Arc::clone(&held), Arc::clone(&held));
    let id = queue.add(move |_, _| Arc::strong_count(&first));
    queue.add(move |_, control| {
        control.remove(control.current());
        Arc::strong_count(&second)
    });
    queue.remove(id);
    assert_eq!(queue.dispatch(&mut ()), 2);
    assert_eq!(Arc::strong_count(&held), 1);
}

#[test]
fn changes_made_before_a_panic_stand() {
    let mut queue = CallbackQueue::new();
    queue.add(|_, control| {
        control.remove(control.current());
        control.add(say('b'));
        panic!("callback");
    });
    queue.add(say('a'));
    queue.once(|_, _| panic!("one-shot"));
    queue.once(say('x'));
    for _ in 0..2 {
        assert!(catch_unwind(AssertUnwindSafe(|| dispatch(&mut queue))).is_err());
    }
    assert_eq!(dispatch(&mut queue), "abx");
    assert_eq!(queue.len(), 2);
}

#[test]
fn the_queue_is_send_whatever_its_context() {
    fn send(_: impl Send) {}
    fn share(_: impl Clone + Send + Sync) {}
    let queue = CallbackQueue::<std::rc::Rc<()>>::default();
    share(queue.remote());
    send(queue);
}
