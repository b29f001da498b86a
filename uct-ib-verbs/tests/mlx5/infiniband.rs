//! Ports with LIDs, and queues with a thread domain.

use std::mem::MaybeUninit;

use uct_ib::verbs::*;
use uct_ib_verbs::{Addressing, Card};

use crate::harness::lone_cq;
use crate::harness::{PORT, RETRIES, is_readable, location, request, with_stand_in};

#[test]
#[ignore = "needs a C compiler and the headers of libibverbs-dev"]
fn each_port_is_listed_with_why_it_cannot_be_used() {
    with_stand_in(|device| {
        let ports = uct_ib_verbs::ports().unwrap();
        assert!(ports.iter().map(|port| &port.name).eq(["mlx5_0:1", PORT]));
        assert!(ports[0].usable.unwrap_err().to_string().contains("is down"));
        assert_eq!(ports[1].usable, Ok(()));
        device.expect(&["close_device"]);

        let mut expected = Port::new(PORT, location("fe80::a", 17), LinkLayer::InfiniBand);
        (expected.max_reads, expected.bandwidth) = (8, 25_000_000_000);
        (expected.atomicity, expected.has_dc) = (Atomicity::Device, true);
        assert_eq!(device.open().0.port(), &expected);

        let last_reason =
            || uct_ib_verbs::ports().unwrap().pop().unwrap().usable.unwrap_err().to_string();
        device.set("iwarp", 1);
        assert!(last_reason().contains("iWARP"));
        device.set("ibv_open_device", libc::EACCES);
        assert!(last_reason().contains("/dev/infiniband"));
        device.set("no provider", 1);
        assert!(uct_ib_verbs::ports().unwrap_err().to_string().contains("ibverbs-providers"));
    });
}

#[test]
#[ignore = "needs a C compiler and the headers of libibverbs-dev"]
fn a_path_is_global_only_across_subnets_or_by_the_ports_demand() {
    with_stand_in(|device| {
        let (card, _cq) = device.open();
        let _handles = ["fe80::1", "fec0::1"].map(|gid| card.create_ah(location(gid, 9)).unwrap());
        device.expect(&[
            "create_ah port=2 lid=9 sl=3",
            "create_ah port=2 lid=9 sl=3 gid=fec0::1 from=0 hops=255 class=96",
        ]);

        device.set("grh required", 1);
        let mut addressing = Addressing::default();
        addressing.gid_index = Some(1);
        let card = Card::open(PORT, &addressing).unwrap();
        assert_eq!(card.port().location, location("fe80::b", 17));
        device.calls();
        let _handle = card.create_ah(location("fe80::1", 9)).unwrap();
        device.expect(&["create_ah port=2 lid=9 sl=0 gid=fe80::1 from=1 hops=255 class=0"]);
    });
}

#[test]
#[ignore = "needs a C compiler and the headers of libibverbs-dev"]
fn a_connection_goes_to_a_lid_in_the_chosen_partition() {
    with_stand_in(|device| {
        let mut addressing = Addressing::default();
        addressing.pkey = Some(2);
        let card = Card::open(PORT, &addressing).unwrap();
        let cq = lone_cq(&card, 64).unwrap();
        let srq = card.create_srq(&cq, 8).unwrap();
        device.calls();
        let mut qp = card.create_qp(&cq, QpSpec::Connected { sends: 32, srq: &srq }).unwrap();
        let (location, psn) = (location("fe80::1", 9), Psn(0xff00_0007));
        let peer = Connection { location, qp: QpNumber(300), psn, mtu: 2048 };
        card.modify(&mut qp, Transition::Init).unwrap();
        // A peer chooses these, and none of them may reach the device.
        let bad_peers = [
            Connection { mtu: 1500, ..peer },
            Connection { qp: QpNumber(1 << 24), ..peer },
            Connection { location: Location::default(), ..peer },
        ];
        for bad in bad_peers.map(Some).into_iter().chain([None]) {
            card.modify(&mut qp, Transition::ReadyToReceive(bad)).unwrap_err();
        }
        card.modify(&mut qp, Transition::ReadyToReceive(Some(peer))).unwrap();
        let endless = Retries { timeout: 0, ..RETRIES };
        card.modify(&mut qp, Transition::ReadyToSend(psn, Some(endless))).unwrap_err();
        card.modify(&mut qp, Transition::ReadyToSend(psn, Some(RETRIES))).unwrap();
        device.expect(&[
            "create_qp RC pd=1 sends=32x2 receives=0x0 inline=128 srq=1",
            "modify_qp INIT ACCESS_FLAGS=WRITE|READ|ATOMIC PKEY_INDEX=2 PORT=2",
            "modify_qp RTR AV=( port=2 lid=9 sl=0 ) PATH_MTU=2048 DEST_QPN=300 RQ_PSN=7 \
             MAX_DEST_RD_ATOMIC=8 MIN_RNR_TIMER=8",
            "modify_qp RTS SQ_PSN=7 TIMEOUT=18 RETRY_CNT=6 RNR_RETRY=7 MAX_QP_RD_ATOMIC=4",
        ]);
    });
}

#[test]
#[ignore = "needs a C compiler and the headers of libibverbs-dev"]
fn datagrams_go_in_one_chain_with_the_queue_key() {
    with_stand_in(|device| {
        let (card, cq) = device.open();
        device.set("most inline", 60);
        let mut qp = card.create_qp(&cq, QpSpec::Datagram { sends: 4, receives: 5 }).unwrap();
        assert_eq!(card.max_inline(&qp), 60);
        card.modify(&mut qp, Transition::Init).unwrap();
        let ah = card.create_ah(location("fe80::1", 9)).unwrap();
        let to = Target::Datagram(&ah, QpNumber(300));
        let segments = [Segment { address: 0x1000, len: 8, key: LocalKey(11) }];
        let second = request(2, Operation::Send, to, &segments);
        let second = SendRequest { signalled: true, inline: true, fenced: true, ..second };
        // SAFETY: the stand-in reads none of these segments.
        unsafe { card.post_send(&mut qp, &[request(1, Operation::Send, to, &[]), second]) }
            .unwrap();
        device.expect(&[
            "create_qp UD pd=1 sends=4x2 receives=5x1 inline=128 srq=0",
            "create_qp UD pd=1 sends=4x2 receives=5x1 inline=64 srq=0",
            "create_qp UD pd=1 sends=4x2 receives=5x1 inline=32 srq=0",
            "modify_qp INIT PKEY_INDEX=1 PORT=2 QKEY=0x55435872",
            "create_ah port=2 lid=9 sl=3",
            "post_send",
            "send id=1 lid=9 qp=300 qkey=0x55435872",
            "send id=2 flags=FENCE|SIGNALED|INLINE lid=9 qp=300 qkey=0x55435872 [0x1000+8 key=11]",
        ]);
    });
}

#[test]
#[ignore = "needs a C compiler and the headers of libibverbs-dev"]
fn a_region_has_only_its_rights_and_those_they_imply() {
    with_stand_in(|device| {
        let (card, _cq) = device.open();
        let cases = [
            (Access::empty(), ""),
            (Access::REMOTE_READ, " access=REMOTE_READ"),
            (Access::REMOTE_WRITE, " access=LOCAL_WRITE|REMOTE_WRITE"),
            (Access::REMOTE_ATOMIC, " access=LOCAL_WRITE|REMOTE_ATOMIC"),
        ];
        for (access, flags) in cases {
            // SAFETY: the stand-in touches no region.
            let (_, keys) =
                unsafe { card.register(Span::new(0x1000, 10).unwrap(), access) }.unwrap();
            assert_eq!(keys, Keys { local: LocalKey(11), remote: RemoteKey(12) });
            device.expect(&[&format!("reg_mr pd=0 0x1000+10{flags}"), "dereg_mr"]);
        }
    });
}

#[test]
#[ignore = "needs a C compiler and the headers of libibverbs-dev"]
fn a_thread_domain_outlives_its_queues_whatever_is_dropped_first() {
    with_stand_in(|device| {
        let (card, _) = device.open();
        device.calls();
        let cq = lone_cq(&card, 100).unwrap();
        let srq = card.create_srq(&cq, 8).unwrap();
        let qp = card.create_qp(&cq, QpSpec::Connected { sends: 1, srq: &srq }).unwrap();
        drop((card, cq, srq));
        device.expect(&[
            "alloc_td mask=0",
            "alloc_parent_domain pd=0 td=1 mask=0",
            "create_cq_ex entries=100 flags=SINGLE_THREADED",
            "create_srq pd=1 entries=8x1",
            "create_qp RC pd=1 sends=1x2 receives=0x0 inline=128 srq=1",
        ]);
        drop(qp);
        device.expect(&[
            "destroy_qp",
            "destroy_srq",
            "destroy_cq",
            "destroy_comp_channel",
            "dealloc_pd pd=1",
            "dealloc_td",
            "dealloc_pd pd=0",
            "close_device",
        ]);
    });
}

#[test]
#[ignore = "needs a C compiler and the headers of libibverbs-dev"]
fn without_a_thread_domain_the_plain_domain_serves() {
    with_stand_in(|device| {
        let cases: [(_, &[&str]); 3] = [
            ("old library", &[]),
            ("alloc_td", &["alloc_td fails"]),
            (
                "alloc_parent_domain",
                &["alloc_td mask=0", "alloc_parent_domain fails", "dealloc_td"],
            ),
        ];
        for (setting, attempts) in cases {
            device.set(setting, libc::ENOMEM);
            let (card, _first) = device.open();
            let cq = lone_cq(&card, 100).unwrap();
            let _srq = card.create_srq(&cq, 8).unwrap();
            device.expect(
                &[attempts, &["create_cq entries=100", "create_srq pd=0 entries=8x1"]].concat(),
            );
            device.set(setting, 0);
        }
    });
}

#[test]
#[ignore = "needs a C compiler and the headers of libibverbs-dev"]
fn both_ways_to_poll_fill_the_room_and_lose_nothing() {
    with_stand_in(|device| {
        let in_place: [&[&str]; 3] =
            [&["start_poll", "end_poll"], &["start_poll", "end_poll"], &["start_poll"]];
        let copying: [&[&str]; 3] = [&["poll_cq", "poll_cq"], &["poll_cq"], &["poll_cq"]];
        for calls in [in_place, copying] {
            let (card, mut cq) = device.open();
            card.arm(&mut cq).unwrap();
            (0..50).for_each(|id| device.complete(id, Status::SUCCESS));
            device.complete(50, Status::RETRIES_EXCEEDED);
            assert!(is_readable(&card, &cq));
            assert_eq!(card.take_events(&mut cq), Health::Up);
            assert!(!is_readable(&card, &cq));

            assert_eq!(card.poll(&mut cq, &mut []).unwrap(), []);
            let mut all: Vec<Completion> = Vec::new();
            for (count, calls) in [40, 11, 0].into_iter().zip(calls) {
                let mut room = [MaybeUninit::uninit(); 40];
                let found = card.poll(&mut cq, &mut room).unwrap();
                assert_eq!(found.len(), count);
                all.extend(found);
                device.expect(calls);
            }
            for (done, id) in all[..50].iter().zip(0..) {
                let (status, qp) = (Status::SUCCESS, QpNumber(id + 1000));
                assert_eq!(*done, Completion { id: id.into(), status, qp, len: id + 2000 });
            }
            let failed = (all[50].id, all[50].status, all[50].qp);
            assert_eq!(failed, (50, Status::RETRIES_EXCEEDED, QpNumber(1050)));
            drop(cq);
            assert_eq!(device.calls()[0], "destroy_cq");
            device.set("create_cq_ex", libc::EOPNOTSUPP);
        }
    });
}
