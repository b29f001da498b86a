//! The oracles of the workloads fail when they are told of other limits than the workers have.

use super::*;
use crate::plan::Plan;
use crate::workload::Limits;
use crate::{Oracle, Scenario, Transport};

/// Expects `oracle` to say `words` in one of the first seeds of `workload`, after `tamper`.
fn expect(workload: Workload, oracle: Oracle, words: &str, tamper: impl Fn(&mut Plan)) {
    for transport in Transport::ALL {
        let fails = |seed| {
            let scenario = Scenario::new(transport, 2, seed).with_workload(workload);
            let mut world = World::new(scenario, || 0).unwrap();
            tamper(&mut world.plan);
            world.run().is_err_and(|f| f.oracle == oracle && f.what.contains(words))
        };
        assert!((0..300).any(fails), "{oracle:?} never says '{words}' on {transport:?}");
    }
}

fn limits(plan: &mut Plan) -> &mut Limits {
    plan.limits.as_mut().unwrap()
}

#[test]
fn a_send_that_a_flush_leaves_open_is_seen() {
    expect(Workload::Clients, Oracle::Delivery, "outlives a flush", |plan| {
        limits(plan).eager = usize::MAX;
    });
}

#[test]
fn a_short_active_message_without_its_data_is_seen() {
    expect(Workload::Handlers, Oracle::Handling, "without its data", |plan| {
        limits(plan).eager = usize::MAX;
    });
}

#[test]
fn a_long_active_message_that_succeeds_unhandled_is_seen() {
    expect(Workload::Handlers, Oracle::Handling, "has succeeded in spite of", |plan| {
        limits(plan).eager = 256;
    });
}

#[test]
fn a_receiver_far_past_its_budget_is_seen() {
    expect(Workload::Flood, Oracle::Budget, "with a budget of 0", |plan| {
        limits(plan).budget = 0;
        limits(plan).max = 0;
    });
}

#[test]
fn a_ring_that_a_hard_limit_stops_is_seen() {
    expect(Workload::Flood, Oracle::Liveness, "awaits send", |plan| {
        plan.workloads = vec![Workload::Ring];
    });
}
