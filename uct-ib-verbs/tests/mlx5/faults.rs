//! Events, and calls that fail.

use std::mem::MaybeUninit;

use rdma_core_sys as sys;
use uct_api::ErrorKind;
use uct_ib::verbs::*;

use crate::harness::lone_cq;
use crate::harness::{is_readable, request, with_stand_in};

#[track_caller]
fn assert_fatal(health: Health, words: &str) {
    assert!(
        matches!(health, Health::Fatal(error) if error.to_string().contains(words)),
        "{health:?}"
    );
}

#[test]
#[ignore = "needs a C compiler and the headers of libibverbs-dev"]
fn a_fatal_event_reaches_every_queue_once_and_lasts() {
    with_stand_in(|device| {
        let (card, mut reader) = device.open();
        let mut other = lone_cq(&card, 1).unwrap();
        device.raise(sys::IBV_EVENT_DEVICE_FATAL, 0);
        device.raise(sys::IBV_EVENT_PORT_ACTIVE, 2);
        assert_fatal(card.take_events(&mut reader), "device has failed");
        let mut late = lone_cq(&card, 1).unwrap();
        for cq in [&mut other, &mut late] {
            assert!(is_readable(&card, cq));
            assert_fatal(card.take_events(cq), "device has failed");
        }
        assert!(![&reader, &other, &late].iter().any(|cq| is_readable(&card, cq)));
    });
}

#[test]
#[ignore = "needs a C compiler and the headers of libibverbs-dev"]
fn an_unplugged_device_is_fatal_and_lets_its_threads_sleep() {
    with_stand_in(|device| {
        let (card, mut cq) = device.open();
        // The descriptor stays readable, and each read of it fails.
        device.raise(sys::IBV_EVENT_DEVICE_FATAL, 0);
        device.set("unplugged", 1);
        for _ in 0..2 {
            assert_fatal(card.take_events(&mut cq), "is gone");
            assert!(!is_readable(&card, &cq));
        }
    });
}

#[test]
#[ignore = "needs a C compiler and the headers of libibverbs-dev"]
fn other_ports_and_queue_pairs_do_not_change_the_health() {
    with_stand_in(|device| {
        let (card, mut cq) = device.open();
        let other = lone_cq(&card, 1).unwrap();
        let qp = card.create_qp(&cq, QpSpec::Dci { sends: 1 }).unwrap();
        device.raise(sys::IBV_EVENT_PORT_ERR, 1);
        device.raise(sys::IBV_EVENT_QP_FATAL, 0);
        device.raise(sys::IBV_EVENT_LID_CHANGE, 2);
        device.raise(1000, 2);
        assert_eq!(card.take_events(&mut cq), Health::Up);
        assert!(!is_readable(&card, &cq) && !is_readable(&card, &other));
        device.calls();
        drop(qp);
        device.expect(&["destroy_qp"]);

        device.raise(sys::IBV_EVENT_PORT_ERR, 2);
        assert_eq!(card.take_events(&mut cq), Health::PortDown);
    });
}

#[test]
#[ignore = "needs a C compiler and the headers of libibverbs-dev"]
fn a_failed_queue_is_fatal_to_its_owner_alone() {
    with_stand_in(|device| {
        let (card, mut bystander) = device.open();
        let events =
            [(sys::IBV_EVENT_CQ_ERR, "completion"), (sys::IBV_EVENT_SRQ_ERR, "shared receive")];
        for (event, words) in events {
            let mut owner = lone_cq(&card, 1).unwrap();
            let _srq = card.create_srq(&owner, 1).unwrap();
            device.raise(event, 0);
            assert_eq!(card.take_events(&mut bystander), Health::Up);
            assert!(is_readable(&card, &owner));
            assert_fatal(card.take_events(&mut owner), words);
        }

        device.set("broken queue", 1);
        for extended in [0, libc::EOPNOTSUPP] {
            device.set("create_cq_ex", extended);
            let mut owner = lone_cq(&card, 1).unwrap();
            let error = card.poll(&mut owner, &mut [MaybeUninit::uninit()]).unwrap_err();
            assert_eq!(card.take_events(&mut owner), Health::Fatal(error));
        }
        assert_eq!(card.take_events(&mut bystander), Health::Up);
    });
}

#[test]
#[ignore = "needs a C compiler and the headers of libibverbs-dev"]
fn a_lack_of_lockable_memory_names_the_limit() {
    with_stand_in(|device| {
        let (card, cq) = device.open();
        for number in [libc::ENOMEM, libc::EPERM, libc::EINVAL] {
            for call in [
                "create_cq_ex",
                "ibv_create_cq",
                "ibv_create_srq",
                "ibv_create_qp",
                "mlx5dv_create_qp",
            ] {
                device.set(call, number);
            }
            let errors = [
                lone_cq(&card, 1).unwrap_err(),
                card.create_srq(&cq, 1).unwrap_err(),
                card.create_qp(&cq, QpSpec::Datagram { sends: 1, receives: 1 }).unwrap_err(),
                card.create_qp(&cq, QpSpec::Dci { sends: 1 }).unwrap_err(),
            ];
            for error in errors {
                let blames =
                    (error.kind() == ErrorKind::Limit, error.to_string().contains("ulimit -l"));
                assert_eq!(blames, (number != libc::EINVAL, number != libc::EINVAL), "{error}");
                assert_eq!(error.raw_os_error(), Some(number));
            }
        }
    });
}

#[test]
#[ignore = "needs a C compiler and the headers of libibverbs-dev"]
fn a_failed_post_keeps_its_number_whatever_its_sign() {
    with_stand_in(|device| {
        let (card, cq) = device.open();
        let srq = card.create_srq(&cq, 1).unwrap();
        let mut qp = card.create_qp(&cq, QpSpec::Connected { sends: 1, srq: &srq }).unwrap();
        for code in [libc::ENOMEM, -libc::ENOMEM] {
            device.set("post_send", code);
            let requests = [request(1, Operation::Send, Target::Connected, &[])];
            // SAFETY: it names no memory.
            let error = unsafe { card.post_send(&mut qp, &requests) }.unwrap_err();
            assert_eq!(error.raw_os_error(), Some(libc::ENOMEM));
        }
    });
}

#[test]
#[ignore = "needs a C compiler and the headers of libibverbs-dev"]
fn a_queue_pair_that_cannot_be_destroyed_is_stopped_or_ends_the_card() {
    with_stand_in(|device| {
        let (card, mut cq) = device.open();
        let spec = || QpSpec::Datagram { sends: 1, receives: 1 };
        let [first, second] = [(); 2].map(|()| card.create_qp(&cq, spec()).unwrap());
        device.calls();
        device.set("ibv_destroy_qp", libc::EBUSY);
        drop(first);
        device.expect(&["ibv_destroy_qp fails", "modify_qp RESET", "ibv_destroy_qp fails"]);
        assert_eq!(card.take_events(&mut cq), Health::Up);

        device.set("ibv_modify_qp", libc::EIO);
        drop(second);
        assert!(is_readable(&card, &cq));
        assert_fatal(card.take_events(&mut cq), "destroying a queue pair");
    });
}

#[test]
#[ignore = "needs a C compiler and the headers of libibverbs-dev"]
fn a_region_that_cannot_be_deregistered_ends_the_card() {
    with_stand_in(|device| {
        let (card, mut cq) = device.open();
        device.set("ibv_dereg_mr", libc::EBUSY);
        // SAFETY: the stand-in touches no region.
        drop(unsafe { card.register(Span::new(0x1000, 1).unwrap(), Access::REMOTE_READ) }.unwrap());
        assert!(is_readable(&card, &cq));
        assert_fatal(card.take_events(&mut cq), "deregistering");
    });
}
