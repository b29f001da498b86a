//! Contexts with their default choices, on the real libmlx5 above a mock kernel and card.

#[path = "common/mod.rs"]
mod common;
#[path = "../../uct-ib-verbs/tests/mlx5/harness.rs"]
mod harness;

use std::time::Duration;

use common::traffic::Traffic;
use common::{pattern, progress_until, stepped};
use harness::{Event, on_rig};
use ucx_facade::{Atomic, Builder, Context, Deadline, LaneUse, Rights};

/// The workers of a test are in one process, which must not look like a host.
fn remote() -> Builder {
    stepped(Context::builder().transports("^shm,self").net_devices("lo,mlx5_[0-9]"))
}

fn traffic(builder: impl Fn() -> Builder) -> Traffic {
    Traffic::new([(); 2].map(|()| builder().build().unwrap()))
}

#[test]
#[ignore = "needs a C compiler, libibverbs-dev and ibverbs-providers"]
fn the_ports_are_ranked_by_speed_and_distance() {
    on_rig("bare,slow,down,far,ib", |_| {
        let context = remote().build().unwrap();
        let lanes = context.lanes().unwrap();
        let rc = lanes.iter().filter(|lane| lane.transport == "rc");
        let rc: Vec<_> =
            rc.map(|lane| (lane.device.as_deref().unwrap(), lane.usage, lane.share)).collect();
        assert_eq!(
            rc,
            [
                ("mlx5_4:1", LaneUse::Ordered, 0.5),
                ("mlx5_3:1", LaneUse::Rail, 0.5),
                ("mlx5_1:1", LaneUse::Standby, 0.0)
            ]
        );
        traffic(remote).settle_on(&["rc/mlx5_4:1", "rc/mlx5_3:1"]);
    });
}

#[test]
#[ignore = "needs a C compiler, libibverbs-dev and ibverbs-providers"]
fn a_port_in_another_subnet_partition_or_kind_of_network_is_not_tried() {
    on_rig("ib,subnet,partition,roce", |rig| {
        for (theirs, words) in [(1, "subnet"), (2, "partition"), (3, "kind of RDMA network")] {
            let mut traffic = Traffic::new(
                [0, theirs]
                    .map(|port| remote().net_devices(format!("lo,mlx5_{port}")).build().unwrap()),
            );
            traffic.round(|| {});
            assert!(
                traffic.lanes() == ["tcp/"]
                    && traffic.endpoint.explain().to_string().contains(words)
            );
            assert_eq!(rig.take("sends"), 0);
        }
    });
}

#[test]
#[ignore = "needs a C compiler, libibverbs-dev and ibverbs-providers"]
fn two_ports_share_the_bytes_and_each_takes_over_from_the_other() {
    on_rig("ib,ib", |rig| {
        let mut traffic = traffic(|| remote().keepalive(Duration::from_secs(2)));
        for (victim, other) in [(0, "rc/mlx5_1:1"), (1, "rc/mlx5_0:1")] {
            traffic.settle_on(&["rc/mlx5_0:1", "rc/mlx5_1:1"]);
            let moved = || ["bytes 0", "bytes 1"].map(|name| rig.take(name));
            moved();
            traffic.round(|| {});
            let [first, second] = moved();
            assert!(first < 2 * second && second < 2 * first, "{first}, {second}");
            let mut cut = Some(Event::PortError);
            traffic.round(|| cut.take().into_iter().for_each(|event| rig.raise(victim, event)));
            traffic.settle_on(&[other]);
            rig.raise(victim, Event::PortActive);
        }
        rig.raise(0, Event::DeviceFatal);
        rig.raise(1, Event::DeviceFatal);
        traffic.settle_on(&["tcp/"]);
    });
}

#[test]
#[ignore = "needs a C compiler, libibverbs-dev and ibverbs-providers"]
fn a_message_of_64_kib_is_read_in_place_whether_or_not_its_receive_is_there() {
    on_rig("slow", |rig| {
        let mut traffic = traffic(remote);
        traffic.round(|| {});
        for is_expected in [true, false] {
            rig.take("sends");
            let receive = || traffic.workers[1].recv(1, Vec::with_capacity(64 << 10));
            let early = is_expected.then(receive);
            let send = traffic.endpoint.send(1, pattern(1, 64 << 10));
            traffic.until(|| send.is_complete());
            let receive = early.unwrap_or_else(receive);
            traffic.until(|| receive.is_complete());
            assert!(receive.wait().unwrap().1 == send.wait().unwrap());
            assert!(rig.take("sends") < 8, "packets have carried it");
        }
    });
}

#[test]
#[ignore = "needs a C compiler, libibverbs-dev and ibverbs-providers"]
fn late_flushes_lose_no_shared_receive() {
    on_rig("ib", |rig| {
        rig.set("late flush ms", 50);
        let [a, b] = [(); 2].map(|()| remote().transports("rc").build().unwrap().worker().unwrap());
        for round in 0..400 {
            let endpoint = a.connect(b.address()).unwrap();
            let (_send, receive) =
                (endpoint.send(round, vec![1; 100]), b.recv(round, vec![0; 100]));
            let close = endpoint.close(Deadline::NEVER);
            progress_until(&[&a, &b], || receive.is_complete() && close.is_complete());
        }
        assert_eq!(rig.take("lost receives"), 0);
    });
}

#[test]
#[ignore = "needs a C compiler, libibverbs-dev and ibverbs-providers"]
fn in_device_mode_the_card_does_the_atomics_of_every_transport_and_width() {
    on_rig("ib", |rig| {
        let context = |transports| {
            remote().transports(transports).set("UCX_ATOMIC_MODE", "device").build().unwrap()
        };
        let owner = context("all");
        let (target, window) =
            (owner.worker().unwrap(), owner.allocate_window(20, Rights::ReadWrite).unwrap());
        for (round, transports) in (0..).zip(["rc", "rc,ud,tcp", "ud", "tcp", "shm"]) {
            let origin = context(transports).worker().unwrap();
            let endpoint = origin.connect(target.address()).unwrap();
            let remote = endpoint.remote_window(window.key()).unwrap();
            let narrow = [12, 16].map(|offset| remote.fetch(offset, Atomic::Add(u32::MAX)));
            progress_until(&[&origin, &target], || narrow.iter().all(|fetch| fetch.is_complete()));
            assert_eq!(narrow.map(|fetch| fetch.wait().unwrap()), [0_u32.wrapping_sub(round); 2]);
            // The last four bytes are in no word that the card can reach.
            assert_eq!(rig.take("atomics"), 1);

            let wide = remote.fetch(0, Atomic::Add(1_u64));
            let workers = [&origin, &target];
            progress_until(&workers[..if transports.starts_with("rc") { 1 } else { 2 }], || {
                wide.is_complete()
            });
            assert_eq!((wide.wait().unwrap(), rig.take("atomics")), (round.into(), 1));
        }
    });
}

#[test]
#[ignore = "needs a C compiler, libibverbs-dev and ibverbs-providers"]
fn by_default_the_card_does_no_atomics() {
    on_rig("ib", |rig| {
        let mut traffic = traffic(|| remote().transports("rc"));
        traffic.round(|| {});
        assert!(rig.take("atomics") == 0 && rig.take("writes") > 0);
    });
}

#[test]
#[ignore = "needs a C compiler, libibverbs-dev and ibverbs-providers"]
fn reads_and_writes_are_spread_over_two_rails_by_their_speed() {
    on_rig("ib,slow,slow", |rig| {
        let mut traffic = traffic(remote);
        traffic.settle_on(&["rc/mlx5_0:1", "rc/mlx5_1:1"]);
        let moved = || ["bytes 0", "bytes 1", "bytes 2"].map(|name| rig.take(name));
        moved();
        traffic.round(|| {});
        let [first, second, third] = moved();
        assert!(
            (3 * second..5 * second).contains(&(2 * first)) && third < 10_000,
            "{first}, {second}, {third}"
        );
    });
}
