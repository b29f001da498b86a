//! Each oracle fails when a run is tampered with behind its back.

use std::mem::forget;
use std::ptr::NonNull;

use uct_ib::verbs::{
    Access, Operation, Psn, QpSpec, Segment, SendRequest, Target, Transition, Verbs,
};
use uct_ib_sim::Host;
use ucx_facade::{Endpoint, SendBuffer};

use super::*;
use crate::Transport;
use crate::blame::Way;
use crate::job::{TALLY, TICKETS};

fn world(transport: Transport) -> World {
    let mut world = World::new(Scenario::new(transport, 3, 1), || 0).unwrap();
    world.plan.workloads.clear();
    world
}

/// Runs a job on each transport, after `tamper`, and expects `oracle` to say `words`.
fn expect(oracle: Oracle, words: &str, tamper: impl Fn(&mut World)) {
    for transport in Transport::ALL {
        let mut world = world(transport);
        tamper(&mut world);
        let failure = world.run().unwrap_err();
        assert!(failure.oracle == oracle && failure.what.contains(words), "{failure}");
        let command = format!(
            "cargo xtask sim --transport {} --ranks 3 --ports 1 --seed 1",
            transport.name()
        );
        assert!(failure.to_string().ends_with(&command), "{failure}");
    }
}

fn rank(world: &World, index: usize) -> &Rank {
    world.ranks[index].as_ref().unwrap()
}

/// Has rank 0 send this to rank 1 ahead of its program, with the first message's tag.
fn send_first(world: &mut World, bytes: Vec<u8>) {
    let endpoint = rank(world, 0).worker.connect(&world.job.members[1].address).unwrap();
    drop(endpoint.send(0, bytes));
    for _ in 0..1000 {
        world.ranks.iter().flatten().for_each(|rank| _ = rank.worker.progress());
        world.job.clock.advance(Duration::from_micros(1));
    }
}

fn finish_exchange(world: &mut World) -> &Endpoint {
    while world.exchanging > 0 {
        world.step(None).unwrap();
    }
    rank(world, 0).endpoints[1].as_ref().unwrap()
}

#[test]
fn the_untouched_job_passes() {
    Transport::ALL.into_iter().for_each(|transport| _ = world(transport).run().unwrap());
}

#[test]
fn a_message_too_many_is_seen() {
    expect(Oracle::Completion, "one message too many", |world| {
        drop(finish_exchange(world).send(0, vec![1]));
        world.ranks[0].as_mut().unwrap().away_until = None;
        world.wake(0);
    });
}

#[test]
fn an_atomic_too_many_is_seen() {
    expect(Oracle::Completion, "a counter of rank 1", |world| {
        world.job.members[1].window.write(TALLY, &1_u32.to_ne_bytes()).unwrap();
    });
}

#[test]
fn an_undone_atomic_is_seen() {
    expect(Oracle::Completion, "is taken", |world| {
        world.job.draw_locally(1).unwrap();
        world.job.members[1].window.write(TICKETS, &[0; 8]).unwrap();
    });
}

#[test]
fn a_message_out_of_order_is_seen() {
    expect(Oracle::Payload, "", |world| {
        let first = world.job.traffic(Way { from: 0, to: 1 }).message(0);
        send_first(world, vec![0; first.len + 1]);
    });
}

#[test]
fn a_changed_byte_is_seen() {
    expect(Oracle::Payload, "is damaged", |world| {
        let mut bytes = world.job.traffic(Way { from: 0, to: 1 }).message(0).to_vec();
        *bytes.last_mut().unwrap() ^= 1;
        send_first(world, bytes);
    });
}

#[test]
fn a_put_that_is_not_there_after_its_flush_is_seen() {
    let breach = world(Transport::Rc).job.confirm_flush(Way { from: 0, to: 1 }).unwrap_err();
    assert_eq!(breach.of(Scenario::small(0), Vec::new()).oracle, Oracle::Payload);
}

/// Leaves a send of `memory` in a queue for good.
#[allow(unsafe_code)]
fn post_for_ever(station: &Station, memory: NonNull<[u8]>) {
    // SAFETY: the callers have the memory during this call.
    let pinned = unsafe { station.devices[0].pin(memory, Access::empty()) }.unwrap();
    let host = station.host();
    let cq = host.create_cq(4).unwrap();
    let mut qp = host.create_qp(&cq, QpSpec::Datagram { sends: 1, receives: 1 }).unwrap();
    for to in
        [Transition::Init, Transition::ReadyToReceive(None), Transition::ReadyToSend(Psn(0), None)]
    {
        host.modify(&mut qp, to).unwrap();
    }
    let ah = host.create_ah(host.port().location).unwrap();
    let address = memory.as_ptr().expose_provenance() as u64;
    let request = SendRequest {
        id: 1,
        operation: Operation::Send,
        target: Target::Datagram(&ah, host.qp_number(&qp)),
        segments: &[Segment { address, len: memory.len() as u32, key: pinned.keys().local }],
        signalled: false,
        inline: false,
        fenced: false,
    };
    // SAFETY: a buffer that the device uses is leaked by its drop, and the region is leaked below.
    unsafe { host.post_send(&mut qp, &[request]) }.unwrap();
    forget((cq, qp, ah, pinned));
}

#[test]
fn a_buffer_that_the_device_still_has_is_seen() {
    expect(Oracle::Device, "still used", |world| {
        let buffer = world.stations[0].lender.room(64);
        post_for_ever(&world.stations[0], buffer.bytes());
    });
}

fn host(world: &World) -> &Host {
    world.stations[0].host()
}

#[test]
fn a_misuse_of_the_device_is_seen() {
    expect(Oracle::Device, "host 0", |world| {
        let cq = host(world).create_cq(4).unwrap();
        let mut qp =
            host(world).create_qp(&cq, QpSpec::Datagram { sends: 1, receives: 1 }).unwrap();
        host(world).modify(&mut qp, Transition::ReadyToSend(Psn(0), None)).unwrap_err();
    });
}

#[test]
#[allow(unsafe_code)]
fn each_kind_of_leak_is_seen() {
    expect(Oracle::Leak, "1 buffers", |world| forget(world.stations[0].lender.room(1)));
    expect(Oracle::Leak, "1 requests", |world| forget(rank(world, 0).worker.flush()));
    expect(Oracle::Leak, "still has regions", |world| {
        // SAFETY: the memory is static.
        forget(unsafe { world.stations[0].devices[0].pin(b"static"[..].into(), Access::empty()) });
    });
    expect(Oracle::Leak, "qps: Gauge { live: 1", |world| {
        let cq = host(world).create_cq(4).unwrap();
        forget((host(world).create_qp(&cq, QpSpec::Datagram { sends: 1, receives: 1 }), cq));
    });
}

#[test]
fn an_error_with_no_fault_is_seen() {
    expect(Oracle::Blame, "connecting rank 0", |world| host(world).fail_fatally());
    expect(Oracle::Blame, "an idle endpoint", |world| drop(finish_exchange(world).force_close()));
}

#[test]
fn a_hang_is_seen_and_says_who_waits() {
    expect(Oracle::Liveness, "rank 0 awaits with rank 1: ", |world| {
        world.ranks[1].as_mut().unwrap().away_until = Some(world.job.start + FOR_EVER);
    });
}
