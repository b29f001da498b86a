//! Requests and their completions.

use std::mem::MaybeUninit;
use std::time::Duration;

use uct_api::{DeviceAtomic, ErrorKind};
use uct_ib::verbs::*;

use super::rig::{Rig, TIMEOUT, readable, request, turn};

#[test]
#[ignore = "needs an RDMA device"]
fn a_datagram_is_gathered_and_arrives_behind_its_header() {
    let (_turn, mut rig) = (turn(), Rig::new());
    let (mut from, mut to) = (rig.datagram_qp(), rig.datagram_qp());
    let ah = rig.card.create_ah(rig.card.port().location).unwrap();
    let receive = RecvRequest { id: 2, segment: rig.segment(1000, 200) };
    // SAFETY: the segment is in the rig's memory.
    unsafe { rig.card.post_recv(&mut to, &[receive]) }.unwrap();
    let target = Target::Datagram(&ah, rig.card.qp_number(&to));
    let segments = [rig.put(0, b"head"), rig.put(100, b" and body")];
    rig.post(&mut from, &[SendRequest { target, ..request(1, Operation::Send, &segments) }]);

    let done = rig.completions(2);
    assert_eq!((done[0].id, done[0].status), (1, Status::SUCCESS));
    let (qp, len) = (rig.card.qp_number(&to), GRH as u32 + 13);
    assert_eq!(done[1], Completion { id: 2, status: Status::SUCCESS, qp, len });
    assert_eq!(rig.get(1000 + GRH, 13), b"head and body");
}

#[test]
#[ignore = "needs an RDMA device"]
fn a_long_chain_arrives_in_order_and_only_its_signalled_end_completes() {
    const COUNT: usize = 100;
    let (_turn, mut rig) = (turn(), Rig::new());
    let [mut from, _to] = rig.connected_pair();
    let receives: Vec<_> = (0..COUNT)
        .map(|n| RecvRequest { id: n as u64, segment: rig.segment(1000 + n, 1) })
        .collect();
    // SAFETY: the segments are in the rig's memory.
    assert_eq!(unsafe { rig.card.post_shared_recv(&mut rig.srq, &receives) }, receives.len());
    let segments: Vec<_> = (0..COUNT).map(|n| [rig.put(n, &[n as u8 + 1])]).collect();
    let sends = segments.iter().zip(1000..).map(|(segments, id)| SendRequest {
        signalled: id == 1099,
        ..request(id, Operation::Send, segments)
    });
    rig.post(&mut from, &sends.collect::<Vec<_>>());

    let done = rig.completions(COUNT + 1);
    assert!(done.iter().all(|done| done.status == Status::SUCCESS));
    assert!(done.iter().map(|done| done.id).eq((0..COUNT as u64).chain([1099])));
    assert_eq!(rig.get(1000, COUNT), rig.get(0, COUNT));
}

#[test]
#[ignore = "needs an RDMA device"]
fn an_inline_send_needs_no_key_and_waits_for_a_receive() {
    let (_turn, mut rig) = (turn(), Rig::new());
    let [mut from, _to] = rig.connected_pair();
    let mut bytes = vec![0x5a_u8; rig.card.max_inline(&from)];
    assert!(bytes.len() >= 32);
    let address = bytes.as_ptr().expose_provenance() as u64;
    let segments = [Segment { address, len: bytes.len() as u32, key: LocalKey(0) }];
    rig.post(&mut from, &[SendRequest { inline: true, ..request(1, Operation::Send, &segments) }]);
    bytes.fill(0);
    std::thread::sleep(Duration::from_millis(50));
    let receive = RecvRequest { id: 2, segment: rig.segment(0, 4096) };
    // SAFETY: the segment is in the rig's memory.
    assert_eq!(unsafe { rig.card.post_shared_recv(&mut rig.srq, &[receive]) }, 1);

    assert_eq!(rig.completions(2)[1].len as usize, bytes.len());
    assert_eq!(rig.get(0, bytes.len()), vec![0x5a; bytes.len()]);
}

#[test]
#[ignore = "needs an RDMA device"]
fn a_write_and_a_read_move_many_packets() {
    let (_turn, mut rig) = (turn(), Rig::new());
    let [mut qp, _peer] = rig.connected_pair();
    let bytes: Vec<u8> = (0..20_000).map(|n| (n % 251) as u8).collect();
    let (source, middle, end) =
        (rig.put(0, &bytes), rig.place(20_001), rig.segment(40_003, 20_000));
    assert_eq!(rig.run(&mut qp, Operation::Write(middle), &[source]), Status::SUCCESS);
    assert_eq!(rig.run(&mut qp, Operation::Read(middle), &[end]), Status::SUCCESS);
    assert_eq!(rig.get(40_003, 20_000), bytes);
}

#[test]
#[ignore = "needs an RDMA device"]
fn a_write_of_no_bytes_needs_no_key() {
    let (_turn, mut rig) = (turn(), Rig::new());
    let [mut qp, _peer] = rig.connected_pair();
    assert_eq!(rig.run(&mut qp, Operation::Write(RemotePlace::default()), &[]), Status::SUCCESS);
}

#[test]
#[ignore = "needs an RDMA device"]
fn atomics_change_the_word_and_return_the_old_one() {
    let (_turn, mut rig) = (turn(), Rig::new());
    let [mut qp, _peer] = rig.connected_pair();
    rig.put(0, &40u64.to_ne_bytes());
    let steps = [
        (DeviceAtomic::FetchAdd(2), 40u64, 42u64),
        (DeviceAtomic::CompareSwap { expected: 41, new: 7 }, 42, 42),
        (DeviceAtomic::CompareSwap { expected: 42, new: 7 }, 42, 7),
    ];
    for (atomic, old, new) in steps {
        let (operation, result) = (Operation::Atomic(rig.place(0), atomic), rig.segment(8, 8));
        assert_eq!(rig.run(&mut qp, operation, &[result]), Status::SUCCESS);
        assert_eq!(rig.get(0, 16), [new.to_ne_bytes(), old.to_ne_bytes()].concat());
    }
}

#[test]
#[ignore = "needs an RDMA device"]
fn a_bad_key_fails_its_request_and_flushes_later_ones() {
    let (_turn, mut rig) = (turn(), Rig::new());
    let [mut qp, _peer] = rig.connected_pair();
    let (good, segments) = (rig.place(100), [rig.put(0, b"x")]);
    let bad = RemotePlace { key: RemoteKey(good.key.0 ^ 0x55), ..good };
    assert_eq!(rig.run(&mut qp, Operation::Write(bad), &segments), Status::REMOTE_ACCESS);
    assert_eq!(rig.run(&mut qp, Operation::Write(good), &segments), Status::FLUSHED);
    assert_eq!(rig.get(100, 1), [0]);
    assert_eq!(rig.card.take_events(&mut rig.cq), Health::Up);
}

#[test]
#[ignore = "needs an RDMA device"]
fn a_datagram_queue_pair_flushes_and_starts_again_with_its_number() {
    let (_turn, mut rig) = (turn(), Rig::new());
    let mut qp = rig.datagram_qp();
    let (number, ah) =
        (rig.card.qp_number(&qp), rig.card.create_ah(rig.card.port().location).unwrap());
    let receive = [RecvRequest { id: 2, segment: rig.segment(1000, 200) }];
    // SAFETY: the segment is in the rig's memory.
    unsafe { rig.card.post_recv(&mut qp, &receive) }.unwrap();
    rig.card.modify(&mut qp, Transition::Error).unwrap();
    assert_eq!(rig.completions(1)[0].status, Status::FLUSHED);

    rig.card.modify(&mut qp, Transition::Reset).unwrap();
    rig.start_datagrams(&mut qp);
    // SAFETY: the segment is in the rig's memory.
    unsafe { rig.card.post_recv(&mut qp, &receive) }.unwrap();
    let (target, segments) = (Target::Datagram(&ah, number), [rig.put(0, b"again")]);
    rig.post(&mut qp, &[SendRequest { target, ..request(1, Operation::Send, &segments) }]);
    assert_eq!(rig.completions(2)[1].status, Status::SUCCESS);
    assert_eq!(rig.get(1000 + GRH, 5), b"again");
}

#[test]
#[ignore = "needs an RDMA device"]
fn a_request_for_another_kind_of_queue_pair_is_refused() {
    let (_turn, rig) = (turn(), Rig::new());
    let (mut datagram, [mut connected, _peer]) = (rig.datagram_qp(), rig.connected_pair());
    // SAFETY: neither names any memory.
    let errors = unsafe {
        [
            rig.card.post_send(&mut datagram, &[request(1, Operation::Send, &[])]),
            rig.card.post_recv(&mut connected, &[RecvRequest::default()]),
        ]
    };
    assert_eq!(errors.map(|error| error.unwrap_err().kind()), [ErrorKind::InvalidInput; 2]);
}

#[test]
#[ignore = "needs an RDMA device"]
fn the_descriptor_wakes_once_for_each_arming() {
    let (_turn, mut rig) = (turn(), Rig::new());
    let [mut qp, _peer] = rig.connected_pair();
    let (write, brief) = (Operation::Write(RemotePlace::default()), Duration::from_millis(50));
    for _ in 0..3 {
        rig.card.arm(&mut rig.cq).unwrap();
        assert!(!readable(rig.card.event_fd(&rig.cq), brief));
        rig.post(&mut qp, &[request(1, write, &[])]);
        assert!(readable(rig.card.event_fd(&rig.cq), TIMEOUT));
        assert_eq!(rig.card.take_events(&mut rig.cq), Health::Up);
        let mut room = [MaybeUninit::uninit(); 4];
        assert_eq!(rig.card.poll(&mut rig.cq, &mut room).unwrap().len(), 1);

        assert_eq!(rig.run(&mut qp, write, &[]), Status::SUCCESS);
        assert!(!readable(rig.card.event_fd(&rig.cq), brief));
    }
}

#[test]
#[ignore = "needs an RDMA device"]
fn an_overflow_is_fatal_to_its_own_queue_whoever_reads_the_event() {
    let (_turn, mut rig) = (turn(), Rig::new());
    let small = rig.card.create_cq(1).unwrap();
    let mut bystander = std::mem::replace(&mut rig.cq, small);
    rig.srq = rig.card.create_srq(&rig.cq, 1).unwrap();
    let [mut qp, _peer] = rig.connected_pair();
    let write = Operation::Write(RemotePlace::default());
    rig.post(&mut qp, &(0..100).map(|id| request(id, write, &[])).collect::<Vec<_>>());

    assert!(readable(rig.card.event_fd(&bystander), TIMEOUT));
    assert_eq!(rig.card.take_events(&mut bystander), Health::Up);
    assert!(readable(rig.card.event_fd(&rig.cq), Duration::ZERO));
    let Health::Fatal(error) = rig.card.take_events(&mut rig.cq) else { panic!("it is not fatal") };
    assert!(error.to_string().contains("overflowed"), "{error}");
}
