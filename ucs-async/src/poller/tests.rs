//! The poller, with the notifier and the alarm that exist to be polled.

use std::net::Shutdown;
use std::os::unix::net::UnixStream;
use std::time::Instant;

use rustix::io::{FdFlags, fcntl_getfd};

use super::*;
use crate::{Alarm, Notifier};

fn wait(poller: &Poller, timeout: Duration) -> Vec<Event> {
    let mut events = Events::with_capacity(8);
    poller.wait(&mut events, Some(timeout)).unwrap();
    events.iter().collect()
}

fn ready(poller: &Poller) -> Vec<u64> {
    wait(poller, Duration::ZERO).iter().map(|event| event.key).collect()
}

fn watching(fd: impl AsFd, interest: Interest) -> Poller {
    let poller = Poller::new().unwrap();
    poller.add(fd, 7, interest).unwrap();
    poller
}

#[test]
fn a_notifier_is_ready_until_it_is_cleared() {
    let notifier = Notifier::new().unwrap();
    let poller = watching(&notifier, Interest::READ);
    assert!(!notifier.clear());
    notifier.notify();
    notifier.notify();
    assert_eq!([ready(&poller), ready(&poller)], [[7], [7]]);
    assert!(notifier.clear());
    assert_eq!(ready(&poller), []);
}

#[test]
fn a_one_shot_interest_fires_once_for_each_modify() {
    let notifier = Notifier::new().unwrap();
    let poller = watching(&notifier, Interest::READ.once());
    notifier.notify();
    assert_eq!(ready(&poller), [7]);
    assert_eq!(ready(&poller), []);
    poller.modify(&notifier, u64::MAX, Interest::READ.once()).unwrap();
    assert_eq!(ready(&poller), [u64::MAX]);
}

#[test]
fn events_follow_the_interest() {
    let (ours, theirs) = UnixStream::pair().unwrap();
    let poller = watching(&ours, Interest::NONE);
    let watch = |interest| {
        poller.modify(&ours, 7, interest).unwrap();
        wait(&poller, Duration::ZERO).first().map(|e| (e.readable, e.writable, e.closed))
    };
    assert_eq!(watch(Interest::READ), None);
    assert_eq!(watch(Interest::WRITE), Some((false, true, false)));
    theirs.shutdown(Shutdown::Write).unwrap();
    assert_eq!(watch(Interest::NONE), None);
    assert_eq!(watch(Interest::READ_WRITE), Some((true, true, true)));
    theirs.shutdown(Shutdown::Both).unwrap();
    assert_eq!(watch(Interest::NONE), Some((false, false, true)));
    poller.remove(&ours).unwrap();
    assert_eq!(ready(&poller), []);
    assert!(poller.remove(&ours).is_err());
}

#[test]
fn pollers_nest_and_a_wait_replaces_old_events() {
    let notifier = Notifier::new().unwrap();
    let inner = watching(&notifier, Interest::READ);
    let outer = watching(&inner, Interest::READ);
    let mut events = Events::with_capacity(0);
    notifier.notify();
    outer.wait(&mut events, Some(Duration::MAX)).unwrap();
    assert_eq!(events.len(), 1);
    notifier.clear();
    outer.wait(&mut events, Some(Duration::ZERO)).unwrap();
    assert!(events.is_empty());
}

#[test]
fn timeouts_round_up_and_are_clamped() {
    let millis = |timeout| {
        let rounded = whole_milliseconds(timeout);
        rounded.tv_sec * 1000 + rounded.tv_nsec / 1_000_000
    };
    assert_eq!(millis(Duration::ZERO), 0);
    assert_eq!(millis(Duration::from_nanos(1)), 1);
    assert_eq!(millis(Duration::from_millis(1)), 1);
    assert_eq!(millis(Duration::from_nanos(1_999_999_999)), 2000);
    assert_eq!(millis(Duration::MAX), i32::MAX.into());

    let start = Instant::now();
    wait(&Poller::new().unwrap(), Duration::from_micros(1500));
    assert!(start.elapsed() >= Duration::from_micros(1500));
}

#[test]
fn an_alarm_fires_at_zero_and_is_cleared_by_setting_it() {
    let alarm = Alarm::new().unwrap();
    let poller = watching(&alarm, Interest::READ);
    for next in [None, Some(Duration::MAX)] {
        alarm.set(Some(Duration::ZERO));
        assert_eq!(wait(&poller, Duration::from_secs(60)).len(), 1);
        alarm.set(next);
        assert_eq!(ready(&poller), []);
    }
}

#[test]
fn every_fd_closes_on_exec() {
    let (poller, notifier, alarm) =
        (Poller::new().unwrap(), Notifier::new().unwrap(), Alarm::new().unwrap());
    for fd in [poller.as_fd(), notifier.as_fd(), alarm.as_fd()] {
        assert!(fcntl_getfd(fd).unwrap().contains(FdFlags::CLOEXEC));
    }
}
