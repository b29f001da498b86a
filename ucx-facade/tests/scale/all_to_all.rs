//! 64 processes that all talk to each other.

use std::time::Instant;

use ucx_facade::{Address, Endpoint};

use crate::common::{self, Parent, Peer, TIMEOUT, pattern};
use crate::procfs::{memory_kib, pss_by_mapping};

const RANKS: u64 = 64;
const ROUNDS: u64 = 10;
const LEN: usize = 1024;
const MAX_PSS_KIB: usize = 2048;

#[test]
fn each_of_64_processes_needs_at_most_2_mib() {
    if let Some(parent) = Parent::of_this_process() {
        return be_a_rank(parent);
    }
    let start = Instant::now();
    let mut ranks: Vec<_> = (0..RANKS).map(|rank| Peer::spawn(&rank.to_string())).collect();
    let addresses: Vec<Address> = ranks.iter_mut().map(|rank| rank.lines.hear()).collect();
    for rank in &mut ranks {
        addresses.iter().for_each(|address| rank.lines.say(address));
    }
    ranks.iter_mut().for_each(|rank| rank.lines.expect("done"));
    println!("{ROUNDS} rounds took {:?} with start-up", start.elapsed());

    let pids = ranks.iter().map(|rank| rank.pid().as_raw_nonzero().to_string());
    let (pss, pid) = pids.map(|pid| (memory_kib(&pid, "Pss"), pid)).max().unwrap();
    println!("the largest PSS is {pss} KiB: {:#?}", pss_by_mapping(&pid));

    let start = Instant::now();
    ranks.iter_mut().for_each(|rank| rank.lines.say("leave"));
    ranks.into_iter().for_each(Peer::finish);
    println!("leaving took {:?}", start.elapsed());
    assert!(pss <= MAX_PSS_KIB, "a process has a PSS of {pss} KiB");
}

fn be_a_rank(mut parent: Parent) {
    let me: u64 = parent.role.parse().unwrap();
    let worker = common::worker("all");
    parent.lines.say(worker.address());
    let addresses = (0..RANKS).map(|rank| (rank, parent.lines.hear::<Address>()));
    let others: Vec<(u64, Endpoint)> = addresses
        .filter(|&(rank, _)| rank != me)
        .map(|(rank, address)| (rank, worker.connect(&address).unwrap()))
        .collect();

    let message = |round, from, to| pattern((round * RANKS + from) * RANKS + to, LEN);
    for round in 0..ROUNDS {
        let receives: Vec<_> =
            others.iter().map(|(_, from)| worker.recv_from(from, round, vec![0; LEN])).collect();
        for (rank, endpoint) in &others {
            endpoint.send_blocking(round, &message(round, me, *rank), TIMEOUT).unwrap();
        }
        for ((rank, _), request) in others.iter().zip(receives) {
            let (_, bytes) = request.wait_timeout(TIMEOUT).unwrap();
            assert!(bytes == message(round, *rank, me), "round {round} from {rank} is wrong");
        }
    }
    assert!(others.iter().all(|(_, endpoint)| endpoint.transport() == Some("shm")));
    parent.lines.say("done");
    parent.lines.expect("leave");
}
