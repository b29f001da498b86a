//! More local peers, endpoints and allocations than there are descriptors.

use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use ucx_facade::{Address, ErrorKind, Rights, Worker};

use crate::cast::{await_death, connect, meet, two_peers, with_peer};
use crate::common::{self, Parent, Peer, TIMEOUT, builder};
use crate::procfs::{assert_descriptors_return_to, descriptors};
use crate::traffic::{assert_fails, exchange, outcome};

const LIMIT: usize = 1024;

fn limit_descriptors(count: usize) {
    setrlimit(
        Resource::Nofile,
        Rlimit { current: Some(count as u64), ..getrlimit(Resource::Nofile) },
    )
    .unwrap();
}

#[track_caller]
fn assert_half_is_free() {
    assert!(descriptors().len() <= LIMIT / 2, "{} are open", descriptors().len());
}

fn address_space_kib() -> usize {
    let pages = std::fs::read_to_string("/proc/self/statm").unwrap();
    pages.split(' ').next().unwrap().parse::<usize>().unwrap() * rustix::param::page_size() / 1024
}

#[test]
fn ten_thousand_endpoints_to_one_peer_leave_half_of_the_descriptors() {
    const COUNT: u64 = 10_000;
    let Some(mut parent) = Parent::of_this_process() else {
        let mut peers = ["sender", "receiver"].map(Peer::spawn);
        let address: Address = peers[1].lines.hear();
        peers[0].lines.say(address);
        peers.iter_mut().for_each(|peer| peer.lines.expect("done"));
        peers.iter_mut().for_each(|peer| peer.lines.say("leave"));
        return peers.into_iter().for_each(Peer::finish);
    };
    limit_descriptors(LIMIT);
    let worker = common::worker("shm");
    let (before, mut endpoints) = (address_space_kib(), Vec::new());
    if parent.role == "sender" {
        let address: Address = parent.lines.hear();
        for tag in 0..COUNT {
            endpoints.push(connect(&worker, &address));
            endpoints[tag as usize].send_blocking(tag, &tag.to_le_bytes(), TIMEOUT).unwrap();
        }
    } else {
        parent.lines.say(worker.address());
        for tag in 0..COUNT {
            assert_eq!(outcome(worker.recv(tag, vec![0; 8])).unwrap().1, tag.to_le_bytes());
        }
    }
    assert_half_is_free();
    assert!(address_space_kib() - before < 256 * COUNT as usize);
    parent.lines.say("done");
    parent.lines.expect("leave");
}

/// Each process of peers has many workers.
#[test]
fn a_thousand_peers_leave_half_of_the_descriptors_and_each_death_is_seen() {
    const PROCESSES: usize = 20;
    const WORKERS: usize = 50;
    let Some(mut parent) = Parent::of_this_process() else { return Peer::spawn("hub").finish() };
    let context = builder("shm").build().unwrap();
    if parent.role == "peers" {
        let workers: Vec<Worker> = (0..WORKERS).map(|_| context.worker().unwrap()).collect();
        workers.iter().for_each(|worker| parent.lines.say(worker.address()));
        return await_death(parent);
    }
    let mut peers: Vec<_> = (0..PROCESSES).map(|_| Peer::spawn("peers")).collect();
    limit_descriptors(LIMIT);
    let worker = context.worker().unwrap();
    let to_all =
        |peer: &mut Peer| [(); WORKERS].map(|()| worker.connect(&peer.lines.hear()).unwrap());
    let endpoints: Vec<_> = peers.iter_mut().map(to_all).collect();
    assert_half_is_free();
    let unmatched: Vec<_> =
        endpoints.iter().map(|its| its.each_ref().map(|it| it.send_sync(1, "x"))).collect();
    outcome(worker.flush()).unwrap();
    for (mut peer, sends) in peers.into_iter().zip(unmatched) {
        assert!(sends.iter().all(|send| !send.is_complete()));
        peer.kill();
        sends.into_iter().for_each(|send| assert_fails(outcome(send), ErrorKind::Reset));
    }
}

/// Either side, or both, may be the one that is short.
#[test]
fn links_with_no_socket_move_every_size_and_end() {
    let Some(mut parent) = Parent::of_this_process() else {
        for roles in [["short", "short"], ["short", "rich"]] {
            two_peers(roles).into_iter().for_each(Peer::finish);
        }
        return;
    };
    let (worker, other) = (common::worker("shm"), common::worker("shm"));
    let mut ballast = Vec::new();
    if parent.role == "short" {
        limit_descriptors(128);
        ballast.extend((0..32).map(|_| connect(&worker, other.address())));
    }
    let before = descriptors().len();
    let endpoint = meet(&mut parent, &worker);
    exchange(&worker, &endpoint);
    // A pidfd is all that a side with descriptors to spare keeps.
    assert_descriptors_return_to(before + usize::from(ballast.is_empty()));
    if let Some(last) = ballast.pop() {
        outcome(last.send(1, "x")).unwrap();
        outcome(last.flush()).unwrap();
        let unmatched = last.send_sync(2, "x");
        drop(other);
        assert!(outcome(unmatched).is_err());
    }
}

#[test]
fn a_hundred_thousand_allocations_leave_half_of_the_descriptors() {
    let Some(mut parent) = Parent::of_this_process() else {
        let (mut owner, worker, endpoint) = with_peer(builder("shm"), "owner");
        let key: Vec<u8> = outcome(worker.recv(0, Vec::with_capacity(1024))).unwrap().1;
        assert_eq!(
            outcome(endpoint.remote_window(&key).unwrap().get(0, 4, vec![0; 4])).unwrap(),
            b"last"
        );
        owner.lines.say("leave");
        return owner.finish();
    };
    limit_descriptors(LIMIT);
    let context = builder("shm").build().unwrap();
    let worker = context.worker().unwrap();
    let endpoint = meet(&mut parent, &worker);
    let windows: Vec<_> =
        (0..100_000).map(|_| context.allocate_window(4096, Rights::ReadWrite).unwrap()).collect();
    assert_half_is_free();
    let last = windows.last().unwrap();
    last.write(0, b"last").unwrap();
    endpoint.send_blocking(0, last.key(), TIMEOUT).unwrap();
    parent.lines.expect("leave");
}
