//! The device on the system clock.

use std::thread;
use std::time::{Duration, Instant};

use ucs_async::Clock;
use uct_ib::verbs::*;
use uct_ib_sim::{Fabric, Qp};

use crate::rig::{Pace, Post, RETRIES};
use crate::{Node, OK};

const LONG: Duration = Duration::from_secs(20);

fn node(fabric: &Fabric) -> Node {
    let host = fabric.add_host();
    Node::new(host.clone(), host.ip(), Pace::Real)
}

/// Sleeps until the next completion, as a worker does.
fn sleep_for_completion(node: &mut Node) -> Completion {
    loop {
        node.verbs.take_events(&mut node.cq);
        node.verbs.arm(&mut node.cq).unwrap();
        if let [completion] = node.drain()[..] {
            return completion;
        }
        assert!(node.becomes_readable(LONG), "a wake-up is lost");
    }
}

fn rally(node: &mut Node, qp: &mut Qp, serves: bool) {
    for round in 0..500_u64 {
        for sends in [serves, !serves] {
            if sends {
                let post = Post::send(round, node.put(0, round.to_ne_bytes())).inline();
                // Only the first of eight is signalled, to give the places back.
                node.post(qp, if round % 8 == 0 { post } else { post.unsignalled() });
                if round % 8 == 0 {
                    assert_eq!(sleep_for_completion(node).status, OK);
                }
            } else {
                node.share(round, 8, 8).unwrap();
                assert_eq!(sleep_for_completion(node).id, round);
                assert_eq!(node.bytes(8, 8), round.to_ne_bytes());
            }
        }
    }
}

#[test]
fn sleepers_on_two_threads_wake_each_other() {
    let fabric = Fabric::new(1, Clock::system());
    let (mut a, mut b) = (node(&fabric), node(&fabric));
    let (mut ours, mut theirs) = a.pair(&b, RETRIES);
    thread::scope(|scope| {
        scope.spawn(|| rally(&mut a, &mut ours, true));
        scope.spawn(|| rally(&mut b, &mut theirs, false));
    });
    assert_eq!(fabric.violations(), [""; 0]);
}

#[test]
fn retries_run_out_with_nobody_calling_and_no_fabric_handle() {
    let fabric = Fabric::new(2, Clock::system());
    let mut a = node(&fabric);
    drop(fabric);
    let retries = Retries { timeout: 10, count: 2, ..RETRIES };
    let (mut ours, _) = a.pair(&a, retries);
    a.verbs.arm(&mut a.cq).unwrap();
    let start = Instant::now();
    a.post(&mut ours, Post::empty_write(1));
    assert!(a.becomes_readable(LONG) && start.elapsed() >= retries.wait() * 3);
    assert_eq!(a.drain()[0].status, Status::RETRIES_EXCEEDED);
}
