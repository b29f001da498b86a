//! With a subscriber.

use std::sync::{Arc, Barrier, mpsc};
use std::thread;

use tracing_subscriber::filter::{Targets, filter_fn};
use tracing_subscriber::layer::SubscriberExt;
use ucs_log::{
    Level, debug, deliver, deliver_in_background, enabled, error, info, is_pending, warn,
};

use crate::{Events, alone};

#[test]
fn records_wait_for_delivery_and_keep_their_order_level_and_target() {
    let output = alone(|| {
        let events = Events::of_global(|_| ());
        error!("one");
        debug!(target: "other", "{}", 2);
        assert!(is_pending() && events.take().is_empty());
        deliver();
        assert_eq!(events.take(), ["ERROR log::deferring: one", "DEBUG other: 2"]);
        assert!(!is_pending());
    });
    assert!(output.is_none_or(|(_, errors)| errors.is_empty()));
}

#[test]
fn filters_apply_but_run_only_on_delivery() {
    alone(|| {
        let (events, (asked, questions)) = (Events::default(), mpsc::channel());
        let targets = Targets::new().with_default(Level::INFO).with_target("quiet", Level::ERROR);
        let spy = filter_fn(move |_| asked.send(()).is_ok());
        let subscriber = events.subscriber(|_| ()).with(targets).with(spy);
        tracing::subscriber::set_global_default(subscriber).unwrap();
        assert!(enabled!(Level::INFO));
        warn!(target: "quiet", "filtered");
        debug!("filtered");
        info!("kept");
        assert_eq!(questions.try_iter().count(), 0);
        deliver();
        assert!(questions.try_iter().count() > 0);
        assert_eq!(events.take_messages(), ["kept"]);
    });
}

#[test]
fn what_is_below_the_subscribers_level_is_not_even_formatted() {
    let output = alone(|| {
        let targets = Targets::new().with_default(Level::ERROR);
        let _scope = tracing::subscriber::set_default(tracing_subscriber::registry().with(targets));
        let mut evaluated = 0;
        warn!("{}", std::mem::replace(&mut evaluated, 1));
        assert!(evaluated == 0 && !is_pending());
    });
    assert!(output.is_none_or(|(_, errors)| errors.is_empty()));
}

#[test]
fn a_record_goes_to_the_subscriber_of_the_thread_that_logged_it() {
    let output = alone(|| {
        let events = Events::default();
        let _scope = tracing::subscriber::set_default(events.subscriber(|_| ()));
        warn!("scoped");
        let other = thread::spawn(|| {
            warn!("unscoped");
            debug!("too low");
            deliver();
        });
        other.join().unwrap();
        assert_eq!(events.take_messages(), ["scoped"]);
    });
    if let Some((_, errors)) = output {
        assert!(errors.ends_with(" unscoped\n") && errors.lines().count() == 1, "{errors}");
    }
}

#[test]
fn a_subscriber_may_log_and_deliver() {
    alone(|| {
        let events = Events::of_global(|message| {
            warn!("after {message}");
            deliver();
        });
        warn!("a");
        warn!("b");
        deliver();
        assert_eq!(events.take_messages(), ["a", "b"]);
        deliver();
        assert_eq!(events.take_messages(), ["after a", "after b"]);
    });
}

#[test]
fn a_panic_of_the_subscriber_loses_no_other_record() {
    alone(|| {
        let events = Events::of_global(|message| assert_ne!(message, "bad"));
        for _ in 0..2 {
            warn!("bad");
            warn!("good");
            deliver();
            assert_eq!(events.take_messages(), ["bad", "good"]);
        }
    });
}

#[test]
fn a_full_queue_keeps_room_for_warnings_and_counts_what_it_loses() {
    alone(|| {
        let (events, long) = (Events::of_global(|_| ()), "x".repeat(1 << 20));
        for _ in 0..2 {
            for _ in 0..10 {
                info!("{long}");
            }
            warn!("a warning");
            deliver();
            let messages = events.take_messages();
            assert_eq!(messages.len(), 6);
            assert_eq!(messages[4..], ["6 log records were lost: the queue was full", "a warning"]);
        }
    });
}

#[test]
fn a_blocked_subscriber_holds_up_only_the_background_thread() {
    alone(|| {
        let (gate, (seen, threads)) = (Arc::new(Barrier::new(2)), mpsc::channel());
        let theirs = gate.clone();
        let events = Events::of_global(move |message| {
            seen.send(thread::current().id()).unwrap();
            if message == "first" {
                theirs.wait();
            }
        });
        warn!("first");
        deliver_in_background();
        let background = threads.recv().unwrap();
        assert_ne!(background, thread::current().id());
        warn!("second");
        deliver();
        assert!(!is_pending());
        assert_eq!(events.take_messages(), ["first"]);
        gate.wait();
        assert_eq!(threads.recv().unwrap(), background);
        assert_eq!(events.take_messages(), ["second"]);
    });
}

#[test]
fn each_threads_records_arrive_once_and_in_order() {
    alone(|| {
        let events = Events::of_global(|_| ());
        thread::scope(|scope| {
            for name in ["a", "b", "c"] {
                scope.spawn(move || {
                    for number in 0..3000 {
                        warn!("{name}{number}");
                        deliver();
                    }
                });
            }
        });
        deliver();
        let messages = events.take_messages();
        for name in ["a", "b", "c"] {
            let numbers = messages.iter().filter_map(|message| message.strip_prefix(name));
            assert!(numbers.map(|number| number.parse::<u32>().unwrap()).eq(0..3000));
        }
    });
}
