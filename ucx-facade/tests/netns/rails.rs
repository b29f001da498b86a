//! Hosts with two links between them.

use std::time::{Duration, Instant};

use crate::common::TIMEOUT;
use crate::host::{Host, cable};
use crate::process::{Process, scenario};

fn hosts() -> [Host; 2] {
    let (a, b) = Host::pair("10.0.0.1/24", "10.0.0.2/24");
    cable("eth1", (&a, "10.0.1.1/24"), (&b, "10.0.1.2/24"));
    [a, b]
}

/// Exchanges checked messages until `leader` uses just these interfaces.
#[track_caller]
fn settle_on(leader: &mut Process, other: &mut Process, devices: &str) {
    let start = Instant::now();
    while leader.must("lanes") != devices {
        assert!(start.elapsed() < TIMEOUT, "it uses {}", leader.must("lanes"));
        leader.exchange(other);
    }
}

#[test]
#[ignore = "needs root, iproute2 and nftables"]
fn long_messages_use_both_links_by_their_real_speeds() {
    scenario(|| {
        for (megabits, shares) in [([1000, 1000], 0.35..0.65), ([250, 1000], 0.1..0.33)] {
            let hosts = hosts();
            for host in &hosts {
                host.shape("eth0", megabits[0]);
                host.shape("eth1", megabits[1]);
            }
            let [mut a, mut b] = hosts.each_ref().map(Process::on);
            a.connect(&mut b);
            b.connect(&mut a);
            (0..2).for_each(|_| a.exchange(&mut b));
            let sent = || ["eth0", "eth1"].map(|device| hosts[0].sent_on(device) as f64);
            let before = sent();
            (0..4).for_each(|_| a.exchange(&mut b));
            let [first, second] = [0, 1].map(|index| sent()[index] - before[index]);
            assert!(
                shares.contains(&(first / (first + second))),
                "{first} and {second} bytes at {megabits:?}"
            );
        }
    });
}

#[test]
#[ignore = "needs root, iproute2 and nftables"]
fn links_that_are_cut_in_turn_lose_nothing_and_are_used_again() {
    scenario(|| {
        let hosts = hosts();
        let [mut a, mut b] =
            hosts.each_ref().map(|host| Process::with_keepalive(host, Duration::from_secs(4)));
        a.connect(&mut b);
        b.connect(&mut a);
        for (cut, other) in [("eth0", "eth1"), ("eth1", "eth0")] {
            settle_on(&mut a, &mut b, "eth0,eth1");
            a.must("send");
            hosts.iter().for_each(|host| host.filter(&format!("iifname {cut} drop")));
            b.must("receive");
            a.must("sent");
            settle_on(&mut a, &mut b, other);
            hosts.iter().for_each(|host| drop(host.nft("flush ruleset")));
        }
        a.must("close");
        b.must("close");
    });
}

#[test]
#[ignore = "needs root, iproute2 and nftables"]
fn a_client_goes_on_when_the_link_that_it_has_dialled_over_is_cut() {
    scenario(|| {
        let hosts = hosts();
        let [mut client, mut server] = hosts.each_ref().map(Process::on);
        // Its ports listen only from then.
        client.must("address");
        client.call(&mut server, "0.0.0.0:7000", "10.0.0.2:7000");
        client.exchange(&mut server);
        hosts[0].ip("link set eth0 down");
        client.exchange(&mut server);
        client.must("close");
        server.must("closed");
    });
}

#[test]
#[ignore = "needs root, iproute2 and nftables"]
fn a_host_with_hundreds_of_interfaces_keeps_the_useful_one() {
    scenario(|| {
        let (a, b) = (Host::new(), Host::new());
        for host in [&a, &b] {
            let script = "for n in $(seq 200); do echo link add br$n type bridge; echo address add 172.17.$n.1/24 dev br$n; echo link set br$n up; done | ip -batch -";
            assert!(host.command().args(["sh", "-c", script]).status().unwrap().success());
        }
        cable("eth0", (&a, "10.0.0.1/24"), (&b, "10.0.0.2/24"));
        let (mut a, mut b) = (Process::on(&a), Process::on(&b));
        a.connect(&mut b);
        b.connect(&mut a);
        a.exchange(&mut b);
    });
}
