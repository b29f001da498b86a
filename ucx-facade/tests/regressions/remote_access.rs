//! A denied access on one of many endpoints that share a few DC initiators.

use uct_ib::Mishap;
use uct_ib::verbs::{Status, Verbs};
use uct_ib_sim::QueueKind;
use ucx_facade::{Atomic, Endpoint, ErrorKind, RemoteWindow, Rights, Window, Worker};

use crate::common::rdma::{Rank, fabric, finish};
use crate::common::{pattern, progress_until};

const RANKS: usize = 64;
const ROUNDS: u64 = 4;
/// Each origin has a counter and some bytes in each window.
const SLOT: usize = 64;

/// What an OpenSHMEM rank has for each of the others.
struct Peer {
    origin: usize,
    target: usize,
    endpoint: Endpoint,
    heap: RemoteWindow,
}

pub(crate) fn on_the_software_device() {
    let fabric = fabric();
    let ranks = check(|| fabric.add_host());
    assert_eq!(fabric.stats().errors_of(Status::REMOTE_ACCESS), 1);
    assert!(ranks[0].device.verbs().stats().qps_of(QueueKind::Dci).peak < RANKS as u64);
}

pub(crate) fn check<V: Verbs>(port: impl Fn() -> V) -> Vec<Rank<V>> {
    let ranks: Vec<Rank<V>> = (0..RANKS).map(|_| Rank::new("dc", port(), |s| s)).collect();
    let workers: Vec<&Worker> = ranks.iter().map(|rank| &rank.worker).collect();
    let allocate =
        |rank: &Rank<V>| rank.context.map_window(vec![0; RANKS * SLOT], Rights::ReadWrite).unwrap();
    let heaps: Vec<Window> = ranks.iter().map(allocate).collect();
    let pairs =
        (0..RANKS).flat_map(|origin| (1..RANKS).map(move |n| (origin, (origin + n) % RANKS)));
    let peers = pairs.map(|(origin, target)| {
        let endpoint = ranks[origin].connect(&ranks[target]);
        Peer {
            origin,
            target,
            heap: endpoint.remote_window(heaps[target].key()).unwrap(),
            endpoint,
        }
    });
    let peers: Vec<Peer> = peers.collect();
    let (culprit, bystanders) = (&peers[0], &peers[1..]);
    let freed = culprit.endpoint.remote_window(allocate(&ranks[culprit.target]).key()).unwrap();

    let (mut fetches, mut denied) = (Vec::new(), None);
    for round in 0..ROUNDS {
        for peer in &peers {
            let slot = (peer.origin * SLOT) as u64;
            if round == 1 && std::ptr::eq(peer, culprit) {
                denied = Some(freed.put(0, vec![1; 8]));
            }
            drop(peer.heap.put(slot + 8 + 8 * round, pattern(slot + round, 8)));
            drop(peer.endpoint.send(round, pattern(slot + round, 100)));
            fetches.push(peer.heap.fetch(slot, Atomic::Add(1_u64)));
        }
        workers.iter().for_each(|worker| _ = worker.progress());
    }
    let mut waiting = fetches.iter().peekable();
    progress_until(&workers, || {
        while waiting.next_if(|fetch| fetch.is_complete()).is_some() {}
        waiting.peek().is_none()
    });

    let error = finish(&[&ranks[0]], denied.unwrap()).unwrap_err().error;
    assert!(
        error.kind() == ErrorKind::Access && error.to_string().contains("remote access error"),
        "{error}"
    );
    assert_eq!(culprit.endpoint.error(), Some(error));
    assert_eq!(ranks[0].device.count_of(Mishap::Recovered), 1);
    for Peer { origin, target, endpoint, .. } in bystanders {
        let (pair, slot) = ([&ranks[*origin], &ranks[*target]], origin * SLOT);
        assert_eq!(finish(&pair, endpoint.flush()), Ok(()), "from {origin} to {target}");
        let mut bytes = [0; 8 + 8 * ROUNDS as usize];
        heaps[*target].read(slot, &mut bytes).unwrap();
        let puts = (0..ROUNDS).flat_map(|round| pattern(slot as u64 + round, 8));
        assert!(bytes.into_iter().eq(ROUNDS.to_ne_bytes().into_iter().chain(puts)));
    }
    for peer in bystanders {
        let back =
            peers.iter().find(|back| (back.origin, back.target) == (peer.target, peer.origin));
        let (worker, back) = (workers[peer.target], &back.unwrap().endpoint);
        for round in 0..ROUNDS {
            let (envelope, bytes) =
                worker.recv_from(back, ucx_facade::Selector::ANY, vec![0; 100]).wait().unwrap();
            assert_eq!(
                (envelope.tag, bytes),
                (round, pattern((peer.origin * SLOT) as u64 + round, 100))
            );
        }
    }
    ranks
}
