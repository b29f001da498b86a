//! Ports, paths, regions, windows and DC.

use std::time::{Duration, Instant};

use rdma_core_sys as sys;
use uct_api::ErrorKind;
use uct_ib_verbs::verbs::{
    Access, Atomicity, Connection, DcKey, LinkLayer, Operation, Psn, QpNumber, QpSpec, Retries,
    SendRequest, Span, Status, Target, Transition, Verbs,
};
use uct_ib_verbs::{Addressing, Card, Qp, Tuning};

use crate::harness::on_rig;
use crate::{lone_cq, open};

const RETRIES: Retries = Retries { timeout: 18, count: 6, not_ready: 7, reads: 4 };

fn connect_to_itself(card: &Card, qp: &mut Qp) {
    let (location, mtu) = (card.port().location, card.port().mtu);
    let itself = Connection { location, qp: card.qp_number(qp), psn: Psn(0), mtu };
    for to in [
        Transition::Init,
        Transition::ReadyToReceive(Some(itself)),
        Transition::ReadyToSend(Psn(0), Some(RETRIES)),
    ] {
        card.modify(qp, to).unwrap();
    }
}

#[test]
#[ignore = "needs a C compiler, libibverbs-dev and ibverbs-providers"]
fn each_port_is_listed_with_why_it_cannot_be_used() {
    on_rig("down,bare,smi,ib,roce", |rig| {
        let mut ports = uct_ib_verbs::ports().unwrap();
        ports.sort_by_key(|port| port.name.clone());
        let reasons = ports
            .iter()
            .map(|port| port.usable.err().map_or("usable".into(), |why| why.to_string()));
        assert_eq!(ports.len(), 5);
        for (reason, words) in reasons.zip(["is down", "no usable GID", "usable", "usable", "SMI"])
        {
            assert!(reason.contains(words), "{reason}");
        }
        let port = Card::open("mlx5_3:1", &Addressing::default()).unwrap().port().clone();
        assert_eq!(
            (port.link_layer, port.location.lid, port.bandwidth),
            (LinkLayer::InfiniBand, 4, 25_000_000_000)
        );
        assert_eq!(
            (port.atomicity, port.has_dc, port.max_window),
            (Atomicity::Device, true, (1 << 31) - 1)
        );
        assert_eq!(rig.take("objects"), 0);
    });
}

#[test]
#[ignore = "needs a C compiler, libibverbs-dev and ibverbs-providers"]
fn roce_has_ucxs_traffic_class_and_the_chosen_mtu_and_asks_the_routing_table() {
    on_rig("roce", |rig| {
        let (mut addressing, mut tuning) = (Addressing::default(), Tuning::default());
        for (class, mtu, expected) in [(None, 4096, 106), (Some(0), 1024, 0)] {
            (addressing.traffic_class, tuning.max_mtu) = (class, mtu);
            let card = Card::open_tuned("mlx5_0:1", &addressing, tuning).unwrap();
            let cq = lone_cq(&card).unwrap();
            let srq = card.create_srq(&cq, 1).unwrap();
            connect_to_itself(
                &card,
                &mut card.create_qp(&cq, QpSpec::Connected { sends: 1, srq: &srq }).unwrap(),
            );
            assert_eq!([rig.take("traffic class"), rig.take("path MTU")], [expected, mtu.into()]);
            let mut to = card.port().location;
            to.gid.0[15] += 1;
            card.check_route(to).unwrap();
            to.gid.0[12..].copy_from_slice(&[192, 0, 2, 1]);
            assert!(card.check_route(to).unwrap_err().to_string().contains("no route"));
        }
    });
}

#[test]
#[ignore = "needs a C compiler, libibverbs-dev and ibverbs-providers"]
fn a_region_has_only_its_rights_and_those_they_imply_and_is_kept_from_children() {
    on_rig("ib", |rig| {
        let mut tuning = Tuning::default();
        tuning.probes_dc = false;
        let (card, bytes) = (
            Card::open_tuned("mlx5_0:1", &Addressing::default(), tuning).unwrap(),
            vec![0_u8; 1 << 20],
        );
        let is_kept = || {
            std::fs::read_to_string("/proc/self/smaps").unwrap().lines().any(|line| {
                line.starts_with("VmFlags:") && line.contains(" dc ") && line.contains(" wr ")
            })
        };
        assert!(!is_kept());
        for (access, flags) in [
            (Access::empty(), 0),
            (Access::REMOTE_READ, sys::IBV_ACCESS_REMOTE_READ),
            (Access::REMOTE_WRITE, sys::IBV_ACCESS_REMOTE_WRITE | sys::IBV_ACCESS_LOCAL_WRITE),
            (Access::REMOTE_ATOMIC, sys::IBV_ACCESS_REMOTE_ATOMIC | sys::IBV_ACCESS_LOCAL_WRITE),
        ] {
            // SAFETY: nobody gets the key.
            let _region = unsafe { card.register(Span::of(&bytes).unwrap(), access) }.unwrap();
            assert_eq!(rig.take("region access"), flags.into());
            // The rig's kernel does not say that it copies pinned pages at a fork.
            assert!(is_kept());
        }
    });
}

#[test]
#[ignore = "needs a C compiler, libibverbs-dev and ibverbs-providers"]
fn objects_outlive_their_users_whatever_is_dropped_first() {
    on_rig("ib", |rig| {
        let (card, cq) = open();
        let srq = card.create_srq(&cq, 8).unwrap();
        let qp = card.create_qp(&cq, QpSpec::Connected { sends: 1, srq: &srq }).unwrap();
        drop((card, cq, srq));
        assert_eq!(rig.take("objects"), 4);
        drop(qp);
        assert_eq!(rig.take("objects"), -4);
    });
}

#[test]
#[ignore = "needs a C compiler, libibverbs-dev and ibverbs-providers"]
fn a_queue_pair_has_left_its_srq_only_after_its_last_wqe() {
    on_rig("ib", |rig| {
        let (card, mut cq) = open();
        let srq = card.create_srq(&cq, 8).unwrap();
        let mut qp = card.create_qp(&cq, QpSpec::Connected { sends: 1, srq: &srq }).unwrap();
        connect_to_itself(&card, &mut qp);
        rig.set("late flush ms", 100);
        let start = Instant::now();
        card.modify(&mut qp, Transition::Error).unwrap();
        while !card.has_left_srq(&qp) {
            card.take_events(&mut cq);
        }
        assert!(start.elapsed() >= Duration::from_millis(100));
    });
}

#[test]
#[ignore = "needs a C compiler, libibverbs-dev and ibverbs-providers"]
fn a_bind_that_fails_does_not_spoil_the_next() {
    on_rig("ib", |rig| {
        let ((card, _cq), bytes) = (open(), vec![0_u8; 4096]);
        let (half, whole) = (Span::of(&bytes[..2048]).unwrap(), Span::of(&bytes).unwrap());
        // SAFETY: nobody gets the keys, and the regions outlive the windows.
        unsafe {
            let (region, _) = card.register(half, Access::LOCAL_WRITE).unwrap();
            let [mut spoilt, mut window] = [(); 2].map(|()| card.create_mw().unwrap());
            assert_eq!(card.bind(&mut spoilt, &region, whole).map(drop), Status::BIND.result());
            let first = card.bind(&mut window, &region, half).unwrap();
            card.unbind(&mut window, &region).unwrap();
            assert_eq!(card.bind(&mut window, &region, half).unwrap().0, first.0 + 2);
        }
        assert_eq!(rig.take("binds"), 3);
    });
}

#[test]
#[ignore = "needs a C compiler, libibverbs-dev and ibverbs-providers"]
fn a_dct_gets_its_number_last_and_a_dci_takes_only_whole_batches_for_one() {
    on_rig("ib", |_| {
        let (card, cq) = open();
        let (srq, key) = (card.create_srq(&cq, 8).unwrap(), DcKey(9));
        let mut dct = card.create_qp(&cq, QpSpec::Dct { srq: &srq, key }).unwrap();
        let mut dci = card.create_qp(&cq, QpSpec::Dci { sends: 4 }).unwrap();
        for to in [Transition::Init, Transition::ReadyToReceive(None)] {
            assert_eq!(card.qp_number(&dct), QpNumber(0));
            [&mut dct, &mut dci].into_iter().for_each(|qp| card.modify(qp, to).unwrap());
        }
        assert_ne!(card.qp_number(&dct), QpNumber(0));
        let ready = Transition::ReadyToSend(Psn(0), Some(RETRIES));
        card.modify(&mut dci, ready).unwrap();
        for to in [ready, Transition::Error, Transition::Reset] {
            card.modify(&mut dct, to).unwrap_err();
        }

        let (ah, mut cq) = (card.create_ah(card.port().location).unwrap(), cq);
        let write = |id, target| SendRequest {
            id,
            operation: Operation::Write(Default::default()),
            target,
            segments: &[],
            signalled: true,
            inline: false,
            fenced: false,
        };
        let to = Target::Dc(&ah, card.qp_number(&dct), key);
        // SAFETY: they name no memory.
        unsafe {
            let misfit = card.post_send(&mut dci, &[write(1, to), write(2, Target::Connected)]);
            assert_eq!(misfit.unwrap_err().kind(), ErrorKind::InvalidInput);
            card.post_send(&mut dci, &[write(3, to)]).unwrap();
        }
        let poll =
            || card.poll(&mut cq, &mut [std::mem::MaybeUninit::uninit()]).unwrap().first().copied();
        let first = std::iter::repeat_with(poll).flatten().next().unwrap();
        assert_eq!((first.id, first.status), (3, Status::SUCCESS));
    });
}

#[test]
#[ignore = "needs a C compiler, libibverbs-dev and ibverbs-providers"]
fn dc_is_found_by_trying() {
    on_rig("ib", |rig| {
        let has_dc_with = |name, value: i32| {
            rig.set(name, value);
            let card = Card::first().unwrap();
            rig.take(name);
            let made = card.create_qp(&lone_cq(&card).unwrap(), QpSpec::Dci { sends: 1 });
            assert_eq!(made.is_ok(), card.port().has_dc);
            assert!(made.err().is_none_or(|error| error.to_string().contains("no DC")));
            card.port().has_dc
        };
        assert!(!has_dc_with("no DC", 1) && !has_dc_with("fail MODIFY_QP", libc::EINVAL));
        assert!(has_dc_with("fail CREATE_QP", libc::ENOMEM), "a limit says nothing about the card");
    });
}
