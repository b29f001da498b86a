//! What containers do to a process: a small `/dev/shm`, PID namespaces, and filters on system calls.

use std::env;
use std::process::Command;

use uct_ib::Device;
use uct_ib::verbs::Verbs;
use uct_ib_verbs::Card;
use ucx_facade::{Address, Context, Endpoint, ErrorKind, Rights, Window, Worker};

use crate::cast::{add_peer, await_death, meet, pair};
use crate::common::rdma::{Rank, fabric, finish};
use crate::common::{self, Parent, Peer, TIMEOUT, builder, on_transports, pattern};
use crate::seccomp::deny_userfaultfd;
use crate::traffic::{RENDEZVOUS, assert_fails, exchange, outcome, receive};

on_transports!([rc, dc, card_rc]: long_messages_arrive_with_userfaultfd_denied_from_the_start);

/// A peer behind `unshare` with these arguments, which end with any command that wraps it.
fn unshared(role: &str, arguments: &[&str]) -> Peer {
    let mut command = Command::new("unshare");
    command.args(arguments).arg(env::current_exe().unwrap());
    Peer::spawn_with(role, command)
}

/// Their rings and their windows each take more than `/dev/shm` has.
#[test]
#[ignore = "needs root"]
fn sixty_four_processes_work_with_64_mib_of_dev_shm() {
    const RANKS: usize = 64;
    const LEN: usize = 30_000;
    const WINDOW: usize = 2 << 20;
    let Some(mut parent) = Parent::of_this_process() else {
        let script = r#"mount -t tmpfs -o size=64m tmpfs /dev/shm && exec "$0" "$@""#;
        return unshared("container", &["--mount", "sh", "-c", script]).finish();
    };
    let Ok(me) = parent.role.parse::<usize>() else {
        let mut ranks: Vec<_> = (0..RANKS).map(|rank| Peer::spawn(&rank.to_string())).collect();
        let addresses: Vec<Address> = ranks.iter_mut().map(|rank| rank.lines.hear()).collect();
        for rank in &mut ranks {
            addresses.iter().for_each(|address| rank.lines.say(address));
        }
        ranks.iter_mut().for_each(|rank| rank.lines.expect("done"));
        let space = rustix::fs::statvfs("/dev/shm").unwrap();
        assert_eq!([space.f_blocks, space.f_bfree].map(|n| n * space.f_frsize), [64 << 20; 2]);
        ranks.iter_mut().for_each(|rank| rank.lines.say("leave"));
        return ranks.into_iter().for_each(Peer::finish);
    };
    let context = builder("all").build().unwrap();
    let worker = context.worker().unwrap();
    let window = context.allocate_window(WINDOW, Rights::ReadWrite).unwrap();
    window.write(0, &vec![1; WINDOW]).unwrap();
    parent.lines.say(worker.address());
    let endpoints: Vec<Endpoint> =
        (0..RANKS).map(|_| worker.connect(&parent.lines.hear()).unwrap()).collect();
    let bytes = pattern(1, LEN + RANKS * RANKS);
    let message = |from: usize, to: usize| &bytes[from * RANKS + to..][..LEN];
    for (rank, endpoint) in endpoints.iter().enumerate() {
        endpoint.send_blocking(me as u64, message(me, rank), TIMEOUT).unwrap();
    }
    for (rank, endpoint) in endpoints.iter().enumerate() {
        let (_, received) = outcome(worker.recv(rank as u64, Vec::with_capacity(LEN))).unwrap();
        assert!(received == message(rank, me), "the message from {rank} is wrong");
        assert!(rank == me || endpoint.transport() == Some("shm"));
    }
    parent.lines.say("done");
    parent.lines.expect("leave");
}

/// Both peers are process 1, so each would read its own memory if it went by the other's number.
#[test]
#[ignore = "needs root"]
fn peers_in_sibling_pid_namespaces_use_shared_memory() {
    across_pid_namespaces([&["--mount-proc"], &["--mount-proc"]].map(|flags| Some(&flags[..])));
}

/// The outer one can see the inner one, but not the other way round.
#[test]
#[ignore = "needs root"]
fn peers_in_nested_pid_namespaces_use_shared_memory() {
    across_pid_namespaces([Some(&["--mount-proc"]), None]);
    across_pid_namespaces([None, Some(&[])]);
}

#[test]
#[ignore = "needs root"]
fn pods_that_differ_only_in_their_network_use_shared_memory() {
    let Some((_parent, worker, endpoint)) = crate::cast::as_peer(builder("shm").net_devices("all"))
    else {
        let mut peers = [(); 2].map(|()| unshared("pod", &["--net"]));
        pair(&mut peers);
        return peers.into_iter().for_each(Peer::finish);
    };
    exchange(&worker, &endpoint);
}

/// Each peer gets a namespace of its own if it has flags for `unshare`.
fn across_pid_namespaces(flags: [Option<&[&str]>; 2]) {
    if let Some(mut parent) = Parent::of_this_process() {
        let context = builder("all").build().unwrap();
        let worker = context.worker().unwrap();
        let endpoint = meet(&mut parent, &worker);
        assert_eq!(endpoint.transport(), Some("shm"));
        exchange(&worker, &endpoint);
        let seeds = if parent.role == "victim" { [1, 2] } else { [2, 1] };
        let _window = share_memory(&context, &worker, &endpoint, seeds);
        // The helper sends this while the process only blocks in a read.
        let asleep = endpoint.send(seeds[0], pattern(seeds[0], RENDEZVOUS));
        if parent.role == "victim" {
            return await_death(parent);
        }
        receive(&worker, &endpoint, seeds[1], RENDEZVOUS);
        parent.lines.say("done");
        assert_fails(outcome(asleep), ErrorKind::Reset);
        std::process::exit(0);
    }
    let mut peers =
        [("victim", flags[0]), ("survivor", flags[1])].map(|(role, flags)| match flags {
            Some(flags) => unshared(role, &[&["--pid", "--fork", "--kill-child"], flags].concat()),
            None => Peer::spawn(role),
        });
    pair(&mut peers);
    let [mut victim, mut survivor] = peers;
    survivor.lines.expect("done");
    victim.kill();
    survivor.finish();
}

/// Sends an allocated buffer and offers a window, each with our seed, and checks the peer's.
fn share_memory(
    context: &Context,
    worker: &Worker,
    endpoint: &Endpoint,
    [ours, theirs]: [u64; 2],
) -> Window {
    let mut buffer = context.allocate_buffer(RENDEZVOUS).unwrap();
    buffer.copy_from_slice(&pattern(ours, RENDEZVOUS));
    let sent = endpoint.send(ours, buffer);
    receive(worker, endpoint, theirs, RENDEZVOUS);
    outcome(sent).unwrap();

    let window = context.allocate_window(4096, Rights::Read).unwrap();
    window.write(0, &pattern(ours, 4096)).unwrap();
    endpoint.send_blocking(0, window.key(), TIMEOUT).unwrap();
    let (_, key) = outcome(worker.recv(0, Vec::with_capacity(1024))).unwrap();
    let get = endpoint.remote_window(&key).unwrap().get(0, 4096, Vec::with_capacity(4096));
    assert!(outcome(get).unwrap() == pattern(theirs, 4096));
    window
}

/// In a namespace that has kept the outer `/proc`, a peer's number names a stranger there. Here the
/// stranger has a buffer behind the same descriptor.
#[test]
#[ignore = "needs root"]
fn a_proc_of_another_pid_namespace_is_not_trusted() {
    let Some(mut parent) = Parent::of_this_process() else {
        return unshared("stranger", &["--pid", "--fork", "--kill-child", "--mount-proc"]).finish();
    };
    if parent.role == "receiver" {
        let worker = common::worker("shm");
        let endpoint = meet(&mut parent, &worker);
        return receive(&worker, &endpoint, 2, RENDEZVOUS);
    }
    // The stranger and the sender are both process 1, and open their descriptors in the same order.
    let context = builder("shm").build().unwrap();
    let mut buffer = context.allocate_buffer(RENDEZVOUS).unwrap();
    if parent.role == "stranger" {
        return unshared("sender", &["--pid", "--fork", "--kill-child"]).finish();
    }
    buffer.copy_from_slice(&pattern(2, RENDEZVOUS));
    let worker = context.worker().unwrap();
    let (receiver, endpoint) = add_peer(&worker, "receiver");
    outcome(endpoint.send(2, buffer)).unwrap();
    receiver.finish();
}

fn long_messages_arrive_with_userfaultfd_denied_from_the_start(transport: &str) {
    without_userfaultfd(transport, false);
}

#[test]
#[ignore = "needs userfaultfd"]
fn the_cache_is_given_up_when_userfaultfd_is_denied_later() {
    without_userfaultfd("rc", true);
}

#[test]
#[ignore = "needs an RDMA device"]
fn card_cache_is_given_up_when_userfaultfd_is_denied_later() {
    without_userfaultfd("card_rc", true);
}

fn without_userfaultfd(transport: &str, works_at_first: bool) {
    if Parent::of_this_process().is_none() {
        return Peer::spawn("filtered").finish();
    }
    if !works_at_first {
        deny_userfaultfd();
    }
    if transport.starts_with("card_") {
        send_one_buffer_often(transport, || Card::first().unwrap(), works_at_first);
    } else {
        let fabric = fabric();
        send_one_buffer_often(transport, || fabric.add_host(), works_at_first);
    }
}

/// Once nothing can vouch for a registration, it must not be used again.
fn send_one_buffer_often<V: Verbs>(transport: &str, port: impl Fn() -> V, works_at_first: bool) {
    let ranks = [(); 2].map(|()| Rank::on(transport, Device::new(port()).unwrap(), |s| s));
    let ([sender, receiver], all) = (&ranks, ranks.each_ref());
    let (endpoint, mut buffer) = (sender.connect(receiver), Some(vec![0; RENDEZVOUS]));
    let mut room = vec![0; RENDEZVOUS];
    let mut hits_after = |tag: u64| {
        let mut bytes = buffer.take().unwrap();
        bytes.copy_from_slice(&pattern(tag, RENDEZVOUS));
        let send = endpoint.send(tag, bytes);
        let received = finish(&all, receiver.worker.recv(tag, std::mem::take(&mut room)));
        room = received.unwrap().1;
        assert!(room == *buffer.insert(finish(&all, send).unwrap()));
        // With no memory windows, only the receiver uses its cache.
        sender.device.cache_stats().hits + receiver.device.cache_stats().hits
    };
    hits_after(1);
    let hits = hits_after(2);
    assert_eq!(hits > 0, works_at_first);
    deny_userfaultfd();
    assert_eq!([3, 4].map(hits_after), [hits; 2]);
}

#[test]
fn a_tcp_flush_ends_where_siocoutq_is_denied() {
    if Parent::of_this_process().is_none() {
        return Peer::spawn("sandbox").finish();
    }
    crate::seccomp::deny_siocoutq();
    crate::common::traffic::Traffic::new([(); 2].map(|()| builder("tcp").build().unwrap()))
        .round(|| {});
}
