//! Opening a card, and making and dropping its objects.

use std::any::Any;
use std::collections::BTreeSet;
use std::process::Command;
use std::{env, fs};

use uct_api::ErrorKind;
use uct_ib::verbs::*;
use uct_ib_verbs::{Addressing, Card};

use super::rig::{Rig, TIMEOUT, open, readable, request, turn};

fn open_descriptors() -> BTreeSet<i32> {
    let entries = fs::read_dir("/proc/self/fd").unwrap();
    let all: Vec<i32> = entries
        .map(|entry| entry.unwrap().file_name().to_str().unwrap().parse().unwrap())
        .collect();
    // SAFETY: it only asks. The listing's own descriptor is closed by now.
    all.into_iter().filter(|&fd| unsafe { libc::fcntl(fd, libc::F_GETFD) } >= 0).collect()
}

/// Whether this is a process for the named test alone. If not, it runs one, which must be silent.
fn is_alone(test: &str) -> bool {
    if env::var_os("UCX_TEST_ALONE").is_some() {
        return true;
    }
    let _turn = turn();
    let mut child = Command::new(env::current_exe().unwrap());
    child.args(["--ignored", "--exact", &format!("card::objects::{test}")]);
    let output = child.env("UCX_TEST_ALONE", "1").output().unwrap();
    let report = String::from_utf8_lossy(&output.stdout);
    assert!(output.status.success() && report.contains("1 passed"), "{report}");
    assert_eq!(String::from_utf8_lossy(&output.stderr), "");
    false
}

#[test]
#[ignore = "needs an RDMA device"]
fn a_port_describes_itself() {
    let (_turn, card) = (turn(), open());
    let port = card.port();
    assert!([1024, 2048, 4096].contains(&port.mtu), "{port:?}");
    assert!(port.max_reads > 0 && port.max_entries >= 1024 && port.bandwidth > 0, "{port:?}");
    assert!(port.max_transfer >= 1 << 20, "{port:?}");
    assert_eq!(port.location.lid != 0, port.link_layer == LinkLayer::InfiniBand);
    assert_ne!(port.link_layer, LinkLayer::RoceV1);

    let cq = card.create_cq(port.max_entries).unwrap();
    let dci = card.create_qp(&cq, QpSpec::Dci { sends: 1 });
    let refusal = (!port.has_dc).then_some(ErrorKind::Unsupported);
    assert_eq!(dci.err().map(|error| error.kind()), refusal);
}

#[test]
#[ignore = "needs an RDMA device"]
fn a_bad_setting_is_named() {
    let (_turn, name) = (turn(), open().port().name.clone());
    let blames = |name: &str, change: fn(&mut Addressing), setting: &str| {
        let mut addressing = Addressing::default();
        change(&mut addressing);
        let error = Card::open(name, &addressing).unwrap_err();
        assert_eq!(error.kind(), ErrorKind::InvalidInput);
        assert!(error.to_string().contains(setting), "{error}");
    };
    blames(&name, |addressing| addressing.gid_index = Some(200), "UCX_IB_GID_INDEX");
    blames(&name, |addressing| addressing.pkey = Some(0x1234), "UCX_IB_PKEY");
    blames(&name, |addressing| addressing.service_level = 16, "UCX_IB_SL");
    let (device, _) = name.split_once(':').unwrap();
    for name in [device, &format!("{device}:0"), &format!("{device}:99"), "nothing:1", ""] {
        blames(name, |_| {}, "UCX_NET_DEVICES");
    }
}

#[test]
#[ignore = "needs an RDMA device"]
fn the_error_and_reset_states_are_reached_from_any_other() {
    use Transition::{Error, Init, ReadyToReceive, ReadyToSend, Reset};
    let (_turn, rig) = (turn(), Rig::new());
    let mut qp = rig.card.create_qp(&rig.cq, QpSpec::Datagram { sends: 1, receives: 1 }).unwrap();
    let way = [Init, ReadyToReceive(None), ReadyToSend(Psn(0), None), Error];
    for steps in 0..=way.len() {
        for end in [&[Error, Reset][..], &[Reset]] {
            for &to in way[..steps].iter().chain(end) {
                assert_eq!(rig.card.modify(&mut qp, to), Ok(()), "{to:?} after {steps} steps");
            }
        }
    }
    assert!(rig.card.modify(&mut qp, ReadyToSend(Psn(0), None)).is_err());
}

#[test]
#[ignore = "needs an RDMA device"]
fn memory_that_is_not_mapped_is_an_error() {
    let (_turn, card) = (turn(), open());
    // SAFETY: peers get no rights.
    let result = unsafe { card.register(Span::new(4096, 4096).unwrap(), Access::LOCAL_WRITE) };
    assert_eq!(result.unwrap_err().raw_os_error(), Some(libc::EFAULT));
}

#[test]
#[ignore = "needs an RDMA device"]
fn any_drop_order_frees_everything_even_with_events_unread() {
    if !is_alone("any_drop_order_frees_everything_even_with_events_unread") {
        return;
    }
    // librdmacm keeps descriptors of its own for the life of the process.
    let warm = Rig::new();
    drop(warm.card.create_cm(&warm.cq).unwrap());
    drop(warm);
    let before = open_descriptors();
    for seed in 0..20 {
        let mut rig = Rig::new();
        let [mut qp, peer] = rig.connected_pair();
        let (datagram, cm) = (rig.datagram_qp(), rig.card.create_cm(&rig.cq).unwrap());
        let ah = rig.card.create_ah(rig.card.port().location).unwrap();
        rig.card.arm(&mut rig.cq).unwrap();
        // This leaves a completion event, and on most devices an event of the peer's QP.
        let forbidden = Operation::Write(RemotePlace::default());
        rig.post(&mut qp, &[request(1, forbidden, &[rig.segment(0, 8)])]);
        assert!(readable(rig.card.event_fd(&rig.cq), TIMEOUT));
        if seed % 2 == 0 {
            assert_eq!(rig.card.take_events(&mut rig.cq), Health::Up);
        }
        for &fd in open_descriptors().difference(&before) {
            // SAFETY: it only asks.
            assert_eq!(unsafe { libc::fcntl(fd, libc::F_GETFD) }, libc::FD_CLOEXEC);
        }

        let mut objects: [Box<dyn Any>; 9] = [
            Box::new(rig.card),
            Box::new(rig.cq),
            Box::new(rig.srq),
            Box::new(rig.region),
            Box::new(qp),
            Box::new(peer),
            Box::new(datagram),
            Box::new(ah),
            Box::new(cm),
        ];
        fastrand::Rng::with_seed(seed).shuffle(&mut objects);
        drop(objects);
        assert_eq!(open_descriptors(), before, "seed {seed}");
    }
}

#[test]
#[ignore = "needs an RDMA device"]
fn the_limit_on_locked_memory_is_named_and_passes() {
    if !is_alone("the_limit_on_locked_memory_is_named_and_passes") {
        return;
    }
    let limit = |bytes| {
        let limit = libc::rlimit { rlim_cur: bytes, rlim_max: bytes };
        // SAFETY: it only reads the limit.
        assert_eq!(unsafe { libc::setrlimit(libc::RLIMIT_MEMLOCK, &limit) }, 0);
    };
    limit(64 << 10);
    // SAFETY: neither has preconditions. Root may lock any amount, so it becomes nobody.
    assert!(unsafe { libc::geteuid() != 0 || libc::setuid(65534) == 0 });
    let (card, memory) = (open(), vec![1u8; 1 << 20]);
    // SAFETY: peers get no rights.
    let register =
        |len| unsafe { card.register(Span::of(&memory[..len]).unwrap(), Access::empty()) };
    let too_much = register(1 << 20).unwrap_err();
    register(4096).unwrap();
    limit(0);
    for error in [too_much, register(4096).unwrap_err()] {
        assert_eq!(error.kind(), ErrorKind::Limit);
        assert!(error.to_string().contains("ulimit -l"), "{error}");
    }
}
