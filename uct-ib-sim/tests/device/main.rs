//! The software device's own habits, faults and oracles. What it shares with a driver is in `agreement`.

mod atomics;
mod cm;
mod completions;
mod connections;
mod datagrams;
mod dc;
mod faults;
mod misuse;
mod replay;
#[path = "../rig/mod.rs"]
mod rig;
mod threads;
mod windows;

use std::collections::BTreeSet;

use rig::Pace;
use ucs_async::Clock;
use uct_ib::verbs::{Port, Status};
use uct_ib_sim::{Fabric, Host};

type Node = rig::Node<Host>;

const OK: Status = Status::SUCCESS;
const FLUSHED: Status = Status::FLUSHED;

/// A fabric on a manual clock.
struct Sim {
    fabric: Fabric,
    pace: Pace,
}

impl Sim {
    fn new(seed: u64) -> Self {
        println!("seed {seed}");
        let clock = Clock::manual();
        let fabric = Fabric::new(seed, clock.clone());
        Self { pace: Pace::Manual(fabric.clone(), clock), fabric }
    }

    fn node(&self) -> Node {
        self.node_with(|_| {})
    }

    fn node_with(&self, change: impl FnOnce(&mut Port)) -> Node {
        let host = self.fabric.add_host_with(change);
        Node::new(host.clone(), host.ip(), self.pace.clone())
    }
}

/// Runs a test on two nodes under many seeds, and returns its distinct results. It must leave no object
/// and no event behind, and cause one violation for each of `violations`, with those words in it.
fn with_violations<T: Ord>(
    violations: &[&str],
    test: impl Fn(&Sim, &mut Node, &mut Node) -> T,
) -> Vec<T> {
    let run = |seed| {
        let sim = Sim::new(seed);
        let result = test(&sim, &mut sim.node(), &mut sim.node());
        let found = sim.fabric.violations();
        let mut pairs = found.iter().zip(violations);
        let agree = found.len() == violations.len() && pairs.all(|(a, b)| a.contains(b));
        assert!(agree, "expected {violations:#?}, found {found:#?}");
        assert_eq!((sim.fabric.stats().live_objects(), sim.fabric.next_due()), (0, None));
        result
    };
    (0..32).map(run).collect::<BTreeSet<T>>().into_iter().collect()
}

fn each_seed<T: Ord>(test: impl Fn(&Sim, &mut Node, &mut Node) -> T) -> Vec<T> {
    with_violations(&[], test)
}
