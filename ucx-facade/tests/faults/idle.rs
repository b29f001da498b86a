//! An idle process costs its host nothing, and a dead one leaves nothing behind.

use std::time::Duration;
use std::{fs, thread};

use ucx_facade::Worker;

use crate::cast::{as_peer, await_death, meet, with_peer};
use crate::common::{self, Parent, Peer, TIMEOUT, builder, on_transports};
use crate::procfs::{Usage, descriptors};
use crate::traffic::exchange;

on_transports!([shm, tcp, cards]:
    a_process_in_a_blocking_call_is_quiet,
    a_process_in_worker_wait_is_quiet,
    a_process_that_makes_no_call_is_quiet,
);
on_transports!([shm, tcp]: no_file_is_used_or_left_behind);

fn a_process_in_a_blocking_call_is_quiet(transport: &str) {
    stay_quiet(transport, |_, worker| _ = worker.probe(u64::MAX).wait());
}

fn a_process_in_worker_wait_is_quiet(transport: &str) {
    stay_quiet(transport, |_, worker| {
        loop {
            worker.wait(TIMEOUT);
            worker.progress();
        }
    });
}

fn a_process_that_makes_no_call_is_quiet(transport: &str) {
    stay_quiet(transport, |parent, _| await_death(parent));
}

/// Watches a peer that has had traffic: with its endpoint open, and after the far end has left.
fn stay_quiet(transport: &str, idle: impl FnOnce(Parent, &Worker)) {
    if let Some((mut parent, worker, endpoint)) = as_peer(builder(transport)) {
        exchange(&worker, &endpoint);
        parent.lines.say("idle");
        return idle(parent, &worker);
    }
    let (mut peer, worker, endpoint) = with_peer(builder(transport), "idle");
    exchange(&worker, &endpoint);
    peer.lines.expect("idle");

    assert_quiet(&peer, &format!("{transport}, connected"));
    drop((worker, endpoint));
    assert_quiet(&peer, &format!("{transport}, left alone"));
}

#[track_caller]
fn assert_quiet(peer: &Peer, when: &str) {
    thread::sleep(Duration::from_millis(100));
    let usage = Usage::during(Duration::from_secs(1), peer);
    println!("{when}: {usage:?} in a second");
    // There is room for giving back memory after the traffic, but not for a timer of 20 ms.
    // A machine with Soft-RoCE may be emulated, and so many times slower.
    let cpu = Duration::from_millis(if when.starts_with("card_") { 300 } else { 50 });
    assert!(usage.cpu <= cpu && usage.wakeups <= 30, "{when}: {usage:?}");
}

fn no_file_is_used_or_left_behind(transport: &str) {
    if let Some(mut parent) = Parent::of_this_process() {
        let before = files_in_use();
        let worker = common::worker(transport);
        let endpoint = meet(&mut parent, &worker);
        exchange(&worker, &endpoint);
        assert_eq!(files_in_use(), before);
        parent.lines.say("checked");
        return await_death(parent);
    }
    let (mut peer, worker, endpoint) = with_peer(builder(transport), "victim");
    exchange(&worker, &endpoint);
    peer.lines.expect("checked");
    peer.kill();

    // Other programs use these folders too, so only names that could be this worker's count.
    let id = endpoint.peer().to_string();
    for entry in ["/dev/shm", "/tmp"].into_iter().flat_map(fs::read_dir).flatten().flatten() {
        assert!(!entry.file_name().to_string_lossy().contains(&id), "{entry:?} was left");
    }
}

/// The paths that this process has open, or mapped for sharing.
fn files_in_use() -> Vec<String> {
    let maps = fs::read_to_string("/proc/self/maps").unwrap();
    let shared = maps.lines().filter(|line| line.contains("-s "));
    let mapped = shared.filter_map(|line| Some(line[line.find('/')?..].to_owned()));
    let paths = descriptors().into_iter().chain(mapped);
    paths.filter(|path| path.starts_with('/') && !path.starts_with("/memfd:")).collect()
}
