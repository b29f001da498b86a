//! A process runs out of descriptors.

use std::fs::File;
use std::thread;
use std::time::Duration;

use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use ucx_facade::{Address, Error, ErrorKind, Selector};

use crate::cast::{as_peer, connect, meet, with_peer};
use crate::common::{self, Parent, TIMEOUT, builder, on_transports, pattern};
use crate::procfs::{Usage, assert_descriptors_return_to, descriptors};
use crate::traffic::{PROTOCOLS, assert_intact, exchange, outcome};

on_transports!([shm, tcp]:
    only_the_calls_that_need_a_descriptor_fail_and_they_name_the_limit,
    making_a_worker_fails_cleanly_at_each_of_its_descriptors,
    an_incoming_link_waits_without_loss_and_without_spinning,
);

/// Takes every descriptor that this process may still open.
fn hoard() -> Vec<File> {
    let limit = Rlimit { current: Some(128), ..getrlimit(Resource::Nofile) };
    setrlimit(Resource::Nofile, limit).unwrap();
    std::iter::from_fn(|| File::open("/dev/null").ok()).collect()
}

#[track_caller]
fn assert_names_the_limit(error: Error) {
    assert_eq!(error.kind(), ErrorKind::Limit, "{error}");
    assert!(error.to_string().contains("ulimit -n"), "{error}");
}

fn only_the_calls_that_need_a_descriptor_fail_and_they_name_the_limit(transport: &str) {
    if let Some(mut parent) = Parent::of_this_process() {
        let context = builder(transport).build().unwrap();
        let worker = context.worker().unwrap();
        let endpoint = meet(&mut parent, &worker);
        let stranger: Address = parent.lines.hear();
        let hoard = hoard();

        let connected = worker.connect(&stranger).and_then(|new| outcome(new.connected()));
        assert_names_the_limit(connected.unwrap_err());
        assert_names_the_limit(context.worker().unwrap_err());
        assert_names_the_limit(worker.listen(([127, 0, 0, 1], 0).into()).unwrap_err());
        exchange(&worker, &endpoint);

        drop(hoard);
        connect(&worker, &stranger);
        context.worker().unwrap();
        worker.listen(([127, 0, 0, 1], 0).into()).unwrap();
        return;
    }
    let (mut peer, worker, endpoint) = with_peer(builder(transport), "short of descriptors");
    let stranger = common::worker(transport);
    peer.lines.say(stranger.address());
    exchange(&worker, &endpoint);
    peer.finish();
}

fn making_a_worker_fails_cleanly_at_each_of_its_descriptors(transport: &str) {
    if Parent::of_this_process().is_none() {
        return common::Peer::spawn("short of descriptors").finish();
    }
    let before = descriptors().len();
    let mut hoard = hoard();
    loop {
        let context = builder(transport).build().map_err(|error| error.to_string());
        match context.and_then(|context| context.worker().map_err(|error| error.to_string())) {
            Ok(worker) => {
                drop(hoard);
                // A worker that was made with the last descriptors is a whole one.
                connect(&common::worker(transport), worker.address());
                break;
            }
            Err(message) => assert!(message.contains("ulimit -n"), "{message}"),
        }
        hoard.pop().expect("the attempts that failed have kept descriptors");
    }
    assert_descriptors_return_to(before);
}

fn an_incoming_link_waits_without_loss_and_without_spinning(transport: &str) {
    if let Some((mut parent, worker, endpoint)) = as_peer(builder(transport)) {
        let mut hoard = hoard();
        parent.lines.say(worker.address());
        exchange(&worker, &endpoint);
        // One at a time, so that each step of the handshake is the one that has to wait.
        while worker.try_probe(Selector::ANY).is_none() {
            hoard.pop().expect("the link never came");
            worker.probe(Selector::ANY).completes_by(Duration::from_millis(100));
        }
        for (tag, len) in (0..).zip(PROTOCOLS) {
            assert_intact(&outcome(worker.recv(Selector::ANY, vec![0; len])).unwrap(), tag, len);
        }
        return;
    }
    let (mut peer, worker, endpoint) = with_peer(builder(transport), "short of descriptors");
    let newcomer = common::worker(transport);
    let waiting = newcomer.connect(&peer.lines.hear()).unwrap();
    let sends: Vec<_> =
        (0..).zip(PROTOCOLS).map(|(tag, len)| waiting.send(tag, pattern(tag, len))).collect();

    thread::sleep(Duration::from_millis(100));
    let usage = Usage::during(Duration::from_secs(1), &peer);
    println!("{transport}: {usage:?} in a second with a link waiting");
    assert!(usage.cpu <= Duration::from_millis(100) && usage.wakeups <= 500, "{usage:?}");

    exchange(&worker, &endpoint);
    sends.into_iter().for_each(|send| drop(send.wait_timeout(TIMEOUT).unwrap()));
    peer.finish();
}
