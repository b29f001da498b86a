//! Hosts with several ports: choice, fallback, rails, failover and the budget of QPs.

use std::time::{Duration, Instant};

use uct_ib::Device;
use uct_ib::verbs::{LinkLayer, Port};
use uct_ib_rc::IbRc;
use uct_ib_sim::{Fabric, Host, QueueKind};
use uct_ib_ud::IbUd;
use ucx_facade::{Builder, Context, ErrorKind, Worker, raw};

use crate::common::rdma::fabric;
use crate::common::traffic::Traffic;
use crate::common::{pattern, progress_until, seeded, stepped};

const KEEPALIVE: Duration = Duration::from_secs(2);

fn ports<const N: usize>(fabric: &Fabric, change: impl Fn(usize, &mut Port)) -> [Host; N] {
    std::array::from_fn(|index| {
        fabric.add_host_with(|port| {
            port.name = format!("p{index}");
            change(index, port);
        })
    })
}

fn builder(ports: &[Host], transports: &str) -> Builder {
    let mut builder =
        stepped(Context::builder().transports(transports).net_devices("lo").keepalive(KEEPALIVE));
    for device in ports.iter().map(|port| Device::new(port.clone()).unwrap()) {
        builder = builder.component(IbRc::new(device.clone())).component(IbUd::new(device));
    }
    builder
}

fn traffic(a: &[Host], b: &[Host], transports: &str) -> Traffic {
    Traffic::new([a, b].map(|ports| builder(ports, transports).build().unwrap()))
}

#[test]
fn the_fastest_near_port_that_reaches_the_peer_is_chosen_and_the_others_say_why_not() {
    let fabric = fabric();
    let host = |side: u8| {
        ports::<5>(&fabric, move |index, port| match index {
            0 => port.bandwidth /= 10,
            1 => (port.bandwidth, port.pkey) = (4 * port.bandwidth, 0x8001 + u16::from(side)),
            2 => {
                (port.bandwidth, port.link_layer, port.location.gid.0[0]) =
                    (4 * port.bandwidth, LinkLayer::InfiniBand, side)
            }
            3 => port.is_far = true,
            _ => {}
        })
    };
    let mut traffic = traffic(&host(0), &host(1), "rc");
    traffic.settle_on(&["rc/p4", "rc/p3"]);
    let text = traffic.endpoint.explain().to_string();
    for words in [
        "lane rc on p4: messages and",
        "lane rc on p3: ",
        "not rc on p0: it is no faster",
        "another partition",
        "another InfiniBand subnet",
    ] {
        assert!(text.contains(words), "{words}: {text}");
    }
}

#[test]
fn an_endpoint_names_the_lane_that_it_tries_before_the_peer_has_answered() {
    let fabric = fabric();
    let [a, b] = ports(&fabric, |_, _| {})
        .map(|port| builder(&[port], "rc,ud").build().unwrap().worker().unwrap());
    let lanes = a.connect(b.address()).unwrap().lanes();
    assert_eq!(lanes.iter().map(|lane| lane.transport).collect::<Vec<_>>(), ["rc"]);
}

#[test]
fn a_path_that_never_answers_is_left_for_tcp_though_nothing_times_out() {
    let fabric = fabric();
    let [a, b] = ports(&fabric, |_, _| {});
    fabric.set_cut(&a, &b, true);
    let mut traffic = Traffic::new(
        [a, b].map(|port| builder(&[port], "rc,ud,tcp").keepalive(None).build().unwrap()),
    );
    traffic.round(|| {});
    assert_eq!(traffic.lanes(), ["tcp/"]);
}

#[test]
fn one_rail_is_all_that_is_used_if_the_settings_say_so() {
    let fabric = fabric();
    let hosts = [(); 2].map(|()| ports::<2>(&fabric, |_, _| {}));
    let mut traffic =
        Traffic::new(hosts.map(|ports| builder(&ports, "rc").max_rails(1).build().unwrap()));
    (0..5).for_each(|_| traffic.round(|| {}));
    assert_eq!(traffic.lanes(), ["rc/p0"]);
}

#[test]
fn nothing_is_lost_or_doubled_when_ports_fail_in_turn_and_each_is_used_again() {
    let (fabric, mut rng) = (fabric(), seeded());
    for transport in ["rc", "ud"] {
        let hosts = [(); 2].map(|()| ports::<2>(&fabric, |index, port| port.pkey -= index as u16));
        let mut traffic = traffic(&hosts[0], &hosts[1], transport);
        let names = [0, 1].map(|index| format!("{transport}/p{index}"));
        for turn in 0..4 {
            traffic.settle_on(&[&names[0], &names[1]]);
            let (victim, mut polls) = (&hosts[turn / 2][turn % 2], rng.i32(1..20));
            while polls > 0 {
                traffic.round(|| {
                    polls -= 1;
                    if polls == 0 {
                        victim.set_port_down(true);
                    }
                });
            }
            traffic.settle_on(&[&names[1 - turn % 2]]);
            victim.set_port_down(false);
        }
    }
}

#[test]
fn rc_falls_to_tcp_in_the_middle_of_transfers_and_comes_back() {
    let (fabric, mut rng) = (fabric(), seeded());
    let [a, b] = ports(&fabric, |_, port| port.name = "p".into());
    let mut traffic = traffic(std::slice::from_ref(&a), std::slice::from_ref(&b), "rc,ud,tcp");
    for _ in 0..3 {
        traffic.settle_on(&["rc/p"]);
        let mut polls = rng.i32(1..20);
        while polls > 0 {
            traffic.round(|| {
                polls -= 1;
                if polls == 0 {
                    fabric.set_cut(&a, &b, true);
                }
            });
        }
        traffic.settle_on(&["tcp/"]);
        fabric.set_cut(&a, &b, false);
    }
}

#[test]
fn with_no_path_left_only_a_patient_endpoint_outlasts_the_keepalive() {
    for transports in ["ud", "rc,ud"] {
        let fabric = fabric();
        let [a, b] = ports(&fabric, |_, _| {});
        let [sender, receiver] = [&a, &b].map(|port| {
            builder(std::slice::from_ref(port), transports)
                .keepalive(KEEPALIVE / 4)
                .build()
                .unwrap()
                .worker()
                .unwrap()
        });
        let endpoints = [true, false].map(|is_patient| {
            raw::connect(
                &sender,
                receiver.address(),
                raw::Options { is_patient, ..Default::default() },
            )
            .unwrap()
        });
        let workers = [&sender, &receiver];
        let connected = endpoints.each_ref().map(|endpoint| endpoint.connected());
        progress_until(&workers, || connected.iter().all(|request| request.is_complete()));

        fabric.set_cut(&a, &b, true);
        let (start, _sends) = (
            Instant::now(),
            endpoints.each_ref().map(|endpoint| endpoint.send(1, pattern(1, 500_000))),
        );
        progress_until(&workers, || endpoints[1].error().is_some() && start.elapsed() > KEEPALIVE);
        assert_eq!(
            endpoints.each_ref().map(|it| it.error().map(|error| error.kind())),
            [None, Some(ErrorKind::TimedOut)]
        );
        fabric.set_cut(&a, &b, false);
        let receive = receiver.recv(1, Vec::with_capacity(500_000));
        progress_until(&workers, || receive.is_complete());
        assert!(receive.wait().unwrap().1 == pattern(1, 500_000));
    }
}

#[test]
fn peers_beyond_the_budget_use_ud_until_they_are_busy() {
    for (estimate, first_come) in [("auto", 6), ("100", 0)] {
        let fabric = fabric();
        let hosts = ports::<13>(&fabric, |_, _| {});
        let worker = |host| {
            builder(std::slice::from_ref(host), "rc,ud")
                .keepalive(None)
                .set("UCX_RC_MAX_NUM_EPS", 8)
                .set("UCX_NUM_EPS", estimate)
                .build()
                .unwrap()
                .worker()
                .unwrap()
        };
        let workers: Vec<Worker> = hosts.iter().map(worker).collect();
        let all: Vec<&Worker> = workers.iter().collect();
        let endpoints: Vec<_> =
            workers[1..].iter().map(|peer| workers[0].connect(peer.address()).unwrap()).collect();
        let transfer = |peer: usize, len: usize| {
            let (send, receive) =
                (endpoints[peer].send(0, vec![7; len]), workers[peer + 1].recv(0, vec![0; len]));
            progress_until(&all, || send.is_complete() && receive.is_complete());
            assert!(receive.wait().unwrap().1 == send.wait().unwrap());
        };
        (0..12).for_each(|peer| transfer(peer, 8));
        assert_eq!(
            endpoints.iter().filter(|endpoint| endpoint.transport() == Some("rc")).count(),
            first_come
        );
        assert!(endpoints[11].explain().to_string().contains("UCX_RC_MAX_NUM_EPS"));
        progress_until(&all, || {
            transfer(11, 1 << 20);
            endpoints[11].transport() == Some("rc")
        });
        (0..12).for_each(|peer| transfer(peer, 1 << 20));
        assert!(hosts[0].stats().qps_of(QueueKind::Connected).peak <= 8);
    }
}

#[test]
fn a_connect_that_fails_at_once_on_every_path_shifts_no_pair() {
    let fabric = fabric();
    let hosts = ports::<2>(&fabric, |_, _| {});
    let [a, b] = hosts.each_ref().map(|host| {
        builder(std::slice::from_ref(host), "rc,ud").build().unwrap().worker().unwrap()
    });
    hosts[0].fail_next_calls(uct_ib_sim::Call::CreateAh, 2);
    a.connect(b.address()).unwrap_err();
    let (to_b, to_a) = (a.connect(b.address()).unwrap(), b.connect(a.address()).unwrap());
    let (_write, read) =
        (to_b.stream_send(vec![7]), to_a.stream_recv(vec![0], ucx_facade::Fill::All));
    progress_until(&[&a, &b], || read.is_complete());
}
