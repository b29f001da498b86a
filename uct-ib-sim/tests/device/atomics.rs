//! What atomics are atomic against.

use std::sync::atomic::Ordering::SeqCst;

use uct_api::DeviceAtomic::FetchAdd;
use uct_ib::verbs::*;

use crate::rig::{Post, RETRIES};
use crate::{OK, each_seed};

/// Has four connections add 32 in all to a word, and returns how much of everyone's sum was lost.
fn lost_updates(atomicity: Atomicity, processor_adds: u64) -> Vec<u64> {
    each_seed(|sim, a, _| {
        let b = sim.node_with(|port| port.atomicity = atomicity);
        let mut pairs: Vec<_> = (0..4).map(|_| a.pair(&b, RETRIES)).collect();
        for id in 0..32 {
            let post = Post::atomic(id as u64, a.segment(id * 8, 8), b.place(0), FetchAdd(1));
            a.post(&mut pairs[id % 4].0, post);
        }
        let (mut done, mut sum) = (0, 32);
        sim.pace.until(|| {
            b.word(0).fetch_add(processor_adds, SeqCst);
            sum += processor_adds;
            done += a.drain().iter().filter(|completion| completion.status == OK).count();
            (done == 32).then_some(())
        });
        let mut found: Vec<u64> = (0..32).map(|id| a.word(id * 8).load(SeqCst)).collect();
        found.sort_unstable();
        found.dedup();
        assert_eq!((done, found.len()), (32, 32));
        sum - b.word(0).load(SeqCst)
    })
}

#[test]
fn global_atomics_lose_nothing_to_the_processor() {
    assert_eq!(lost_updates(Atomicity::Global, 100), [0]);
}

#[test]
fn device_atomics_are_atomic_only_against_each_other() {
    assert_eq!(lost_updates(Atomicity::Device, 0), [0]);
    assert!(lost_updates(Atomicity::Device, 100).last() > Some(&0));
}

#[test]
fn a_target_without_atomics_rejects_them() {
    each_seed(|sim, a, _| {
        let b = sim.node_with(|port| port.atomicity = Atomicity::None);
        let (mut ours, _theirs) = a.pair(&b, RETRIES);
        a.post(&mut ours, Post::atomic(1, a.segment(0, 8), b.place(0), FetchAdd(1)));
        assert_eq!((a.outcomes(1), b.word(0).load(SeqCst)), (vec![(1, Status::REMOTE_INVALID)], 0));
    });
}
