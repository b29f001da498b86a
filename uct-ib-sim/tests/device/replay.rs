//! Random work under every fault: it repeats exactly, and each request ends at most once.

use std::collections::BTreeSet;
use std::time::Duration;

use fastrand::Rng;
use uct_api::DeviceAtomic::FetchAdd;
use uct_ib::verbs::*;
use uct_ib_sim::{Ah, Call, Faults, Qp, QueueKind};

use crate::rig::{DC_KEY, DEPTH, Post, RETRIES};
use crate::{Node, Sim};

const KINDS: [QueueKind; 3] = [QueueKind::Datagram, QueueKind::Connected, QueueKind::Dci];

/// One of two ends, with a QP of each of `KINDS`.
struct End {
    qps: [Qp; 3],
    /// For each, the requests that still owe a completion or may give one.
    open: [Vec<u64>; 3],
    target: Qp,
    ah: Ah,
    node: Node,
}

impl End {
    fn new(node: Node, connected: Qp, ah: Ah) -> Self {
        let mut qps = [node.datagram_qp(), connected, node.dci()];
        (0..DEPTH).for_each(|_| node.receive(&mut qps[0], 0, node.segment(0, 256)).unwrap());
        let mut end = Self { qps, open: Default::default(), target: node.dct(), ah, node };
        (0..DEPTH).for_each(|_| end.node.share(0, 256, 256).unwrap());
        end
    }

    fn post(&mut self, peer: &Self, id: u64, rng: &mut Rng) {
        let kind = rng.usize(..3);
        let (bytes, place) = (self.node.put(512, id.to_ne_bytes()), peer.node.place(1024));
        let post = match if kind == 0 { 0 } else { rng.u8(..4) } {
            0 => Post::send(id, bytes),
            1 => Post::write(id, bytes, place).inline(),
            2 => Post::read(id, self.node.segment(520, 8), place),
            _ => Post::atomic(id, self.node.segment(528, 8), place, FetchAdd(id)).fenced(),
        };
        let post = match kind {
            0 => post.to(&self.ah, peer.node.number(&peer.qps[0])),
            1 => post,
            _ => post.via_dc(&self.ah, peer.node.number(&peer.target), DC_KEY),
        };
        let room = DEPTH as usize - self.open[kind].len();
        let post = if room > 1 && rng.bool() { post.unsignalled() } else { post };
        if room > 0 && self.node.try_post(&mut self.qps[kind], &[post]).is_ok() {
            self.open[kind].push(id);
        }
    }

    fn poll(&mut self, log: &mut Vec<String>) {
        for completion in self.node.drain() {
            log.push(format!("{completion:?}"));
            let kind = self.qps.iter().position(|qp| self.node.number(qp) == completion.qp);
            match (completion.id, kind) {
                (0, Some(0)) if completion.status == Status::FLUSHED => {}
                (0, Some(0)) => {
                    self.node.receive(&mut self.qps[0], 0, self.node.segment(0, 256)).unwrap();
                }
                (0, _) => self.node.share(0, 256, 256).unwrap(),
                (id, kind) => {
                    let open = &mut self.open[kind.unwrap()];
                    open.drain(..=open.iter().position(|&it| it == id).expect("it ends twice"));
                }
            }
        }
    }
}

fn run(seed: u64) -> Vec<String> {
    let (sim, mut rng, mut log) = (Sim::new(seed), Rng::with_seed(seed), Vec::new());
    let (a, b) = (sim.node(), sim.node_with(|port| port.atomicity = Atomicity::Device));
    let ((ours, theirs), to_b, to_a) = (a.pair(&b, RETRIES), a.ah_to(&b), b.ah_to(&a));
    let (mut a, mut b) = (End::new(a, ours, to_b), End::new(b, theirs, to_a));
    let (start, longest) = (sim.pace.now(), Duration::from_micros(50));
    let faults = Faults::new().loss(0.1).duplication(0.1).reordering(0.1, longest);
    let faults = faults.reliable_delay(0.1, longest).failing_call(Call::PostSend, 0.05);
    sim.fabric.set_faults(KINDS.iter().fold(faults, |all, &kind| all.send_errors(kind, 0.01)));

    for id in 1..600 {
        let (end, peer) = if rng.bool() { (&mut a, &b) } else { (&mut b, &a) };
        match rng.u8(..100) {
            0 => sim.fabric.set_cut(&end.node.verbs, &peer.node.verbs, rng.u8(..4) == 0),
            1..3 => end.node.verbs.hold_sends(rng.u8(..4) == 0),
            3..5 => sim.pace.pass(RETRIES.wait()),
            5..35 => end.poll(&mut log),
            _ => end.post(peer, id, &mut rng),
        }
        sim.pace.pass(Duration::from_nanos(rng.u64(..2_000)));
        let due = sim.fabric.next_due().map(|due| due - start);
        log.push(format!("{due:?} {:?}", sim.fabric.take_woken()));
    }
    for end in [&mut a, &mut b] {
        end.qps.iter_mut().for_each(|qp| end.node.verbs.modify(qp, Transition::Error).unwrap());
        sim.pace.pause();
        end.poll(&mut log);
        assert!(!end.node.verbs.is_using(end.node.span(0, 2048)));
        log.push(format!("{:?}", end.node.bytes(0, 2048)));
    }
    drop((a, b));
    let stats = sim.fabric.stats();
    assert_eq!((sim.fabric.violations(), stats.live_objects()), (Vec::new(), 0));
    log.push(format!("{stats:?}"));
    log
}

#[test]
fn a_seed_repeats_exactly_and_seeds_differ() {
    let mut distinct = BTreeSet::new();
    for seed in 0..100 {
        let first = run(seed);
        // Another thread has another heap, and so other addresses.
        assert!(first == std::thread::spawn(move || run(seed)).join().unwrap(), "seed {seed}");
        distinct.insert(first);
    }
    assert_eq!(distinct.len(), 100);
}
