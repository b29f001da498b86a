//! Events, and commands that fail.

use uct_api::ErrorKind;
use uct_ib_verbs::verbs::{Access, Health, QpSpec, Span, Verbs};

use crate::harness::{Event, on_rig};
use crate::{is_readable, lone_cq, open};

#[track_caller]
fn assert_fatal(health: Health, words: &str) {
    assert!(
        matches!(health, Health::Fatal(error) if error.to_string().contains(words)),
        "{health:?}"
    );
}

#[test]
#[ignore = "needs a C compiler, libibverbs-dev and ibverbs-providers"]
fn a_fatal_event_reaches_every_queue_once_and_lasts() {
    on_rig("ib", |rig| {
        let (card, mut reader) = open();
        let mut other = lone_cq(&card).unwrap();
        rig.raise(0, Event::DeviceFatal);
        rig.raise(0, Event::PortActive);
        assert_fatal(card.take_events(&mut reader), "device has failed");
        let mut late = lone_cq(&card).unwrap();
        for cq in [&mut other, &mut late] {
            assert!(is_readable(&card, cq));
            assert_fatal(card.take_events(cq), "device has failed");
        }
        assert!(![&reader, &other, &late].iter().any(|cq| is_readable(&card, cq)));
    });
}

#[test]
#[ignore = "needs a C compiler, libibverbs-dev and ibverbs-providers"]
fn only_its_own_port_changes_the_health() {
    on_rig("ib,ib", |rig| {
        let (card, mut cq) = open();
        rig.raise(1, Event::PortError);
        rig.raise(0, Event::LidChange);
        assert_eq!(card.take_events(&mut cq), Health::Up);
        assert!(!is_readable(&card, &cq));
        for (event, health) in
            [(Event::PortError, Health::PortDown), (Event::PortActive, Health::Up)]
        {
            rig.raise(0, event);
            assert_eq!(card.take_events(&mut cq), health);
        }
    });
}

#[test]
#[ignore = "needs a C compiler, libibverbs-dev and ibverbs-providers"]
fn a_failed_queue_is_fatal_to_its_owner_alone() {
    on_rig("ib", |rig| {
        let (card, mut bystander) = open();
        for (event, words) in [(Event::CqError, "completion"), (Event::SrqError, "shared receive")]
        {
            let mut owner = lone_cq(&card).unwrap();
            let _srq = card.create_srq(&owner, 1).unwrap();
            rig.raise(0, event);
            assert_eq!(card.take_events(&mut bystander), Health::Up);
            assert!(is_readable(&card, &owner));
            assert_fatal(card.take_events(&mut owner), words);
        }
    });
}

#[test]
#[ignore = "needs a C compiler, libibverbs-dev and ibverbs-providers"]
fn a_lack_of_lockable_memory_names_the_limit() {
    on_rig("ib", |rig| {
        let (card, cq) = open();
        for number in [libc::ENOMEM, libc::EPERM, libc::EINVAL] {
            for command in ["CREATE_CQ", "CREATE_SRQ", "CREATE_QP"] {
                rig.set(&format!("fail {command}"), number);
            }
            let errors = [
                lone_cq(&card).unwrap_err(),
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
#[ignore = "needs a C compiler, libibverbs-dev and ibverbs-providers"]
fn a_queue_pair_that_cannot_be_destroyed_is_stopped_or_ends_the_card() {
    on_rig("ib", |rig| {
        let (card, mut cq) = open();
        let [first, second] = [(); 2]
            .map(|()| card.create_qp(&cq, QpSpec::Datagram { sends: 1, receives: 1 }).unwrap());
        rig.set("fail DESTROY_QP", libc::EBUSY);
        drop(first);
        assert_eq!(card.take_events(&mut cq), Health::Up);
        rig.set("fail MODIFY_QP", libc::EIO);
        drop(second);
        assert!(is_readable(&card, &cq));
        assert_fatal(card.take_events(&mut cq), "destroying a queue pair");
        std::mem::forget((card, cq));
    });
}

#[test]
#[ignore = "needs a C compiler, libibverbs-dev and ibverbs-providers"]
fn a_region_or_a_window_that_cannot_be_freed_ends_the_card() {
    on_rig("ib", |rig| {
        rig.set("fail DEREG_MR", libc::EBUSY);
        rig.set("fail DEALLOC_MW", libc::EBUSY);
        let [(first, mut region_cq), (second, mut window_cq)] = [open(), open()];
        // SAFETY: the bytes are static, and no secret.
        drop(unsafe { first.register(Span::of(b"bytes").unwrap(), Access::REMOTE_READ) }.unwrap());
        drop(second.create_mw().unwrap());
        assert_fatal(first.take_events(&mut region_cq), "deregistering");
        assert_fatal(second.take_events(&mut window_cq), "freeing a memory window");
        std::mem::forget((first, second));
    });
}
