//! The choice of paths and the verdict on liveness. No socket is opened.

use std::net::{IpAddr, SocketAddr};
use std::time::{Duration, Instant};

use super::host::{Host, Interface};
use super::liveness::{AckState, Watchdog};
use super::nic::{self, Class, Nic};
use crate::wire::address::{Address, HostId};

const HERE: HostId = HostId(1);
const THERE: HostId = HostId(2);

/// A host with these addresses. An interface's index is its place in the list, from 1.
fn host(named: bool, ips: &[&str]) -> Host {
    let interface = |(ip, scope): (&&str, u32)| {
        let ip: IpAddr = ip.parse().unwrap();
        let mask =
            if ip.is_ipv4() { "255.255.255.0" } else { "ffff:ffff:ffff:ffff::" }.parse().ok();
        Interface {
            name: format!("if{scope}"),
            ip,
            mask,
            scope,
            is_loopback: ip.is_loopback(),
            nic: Nic::default(),
        }
    };
    Host { id: HERE, interfaces: ips.iter().zip(1..).map(interface).collect(), named }
}

fn paths(from: &Host, host: HostId, ips: &[&str]) -> Vec<String> {
    let entries = ips.iter().map(|ip| SocketAddr::new(ip.parse().unwrap(), 9).into()).collect();
    from.sockets(&Address { host, is_exclusive: false, entries })
        .iter()
        .map(ToString::to_string)
        .collect()
}

#[test]
fn loopback_is_for_the_same_host_only() {
    let us = host(false, &["127.0.0.1", "10.0.0.1"]);
    let ips = ["10.0.0.2", "127.0.0.1", "::ffff:127.0.0.2", "0.0.0.0", "224.0.0.1"];
    assert_eq!(paths(&us, HERE, &ips), ["127.0.0.1:9", "127.0.0.2:9", "10.0.0.2:9"]);
    assert_eq!(paths(&us, THERE, &ips), ["10.0.0.2:9"]);
}

#[test]
fn a_host_with_only_loopback_dials_nothing_else() {
    let us = host(true, &["127.0.0.1", "::1"]);
    assert_eq!(paths(&us, HERE, &["10.0.0.2", "fd00::2", "fe80::2", "::1"]), ["[::1]:9"]);
    let confine = |address: &str| us.confine(address.parse().unwrap()).map(|a| a.to_string());
    assert_eq!(confine("0.0.0.0:9").as_deref(), Some("127.0.0.1:9"));
    assert_eq!(confine("[::]:9").as_deref(), Some("[::1]:9"));
    assert_eq!(confine("10.0.0.2:9"), None);
    assert_eq!(confine("[::ffff:10.0.0.2]:9"), None);
}

#[test]
fn our_own_network_is_first_and_our_own_address_last() {
    let us = host(false, &["172.17.0.1", "10.0.0.1"]);
    let found = paths(&us, THERE, &["172.17.0.1", "10.9.0.2", "10.0.0.2"]);
    assert_eq!(found, ["10.0.0.2:9", "10.9.0.2:9", "172.17.0.1:9"]);
}

#[test]
fn a_link_local_address_is_tried_on_each_of_our_links() {
    let us = host(false, &["::1", "fe80::a", "fe80::b"]);
    assert_eq!(paths(&us, THERE, &["10.0.0.2", "fe80::2"]), ["[fe80::2%2]:9", "[fe80::2%3]:9"]);
}

#[test]
fn one_socket_for_each_version_serves_all_interfaces() {
    let us = host(false, &["127.0.0.1", "10.0.0.1", "fd00::1"]);
    let mut bound = us.bind_addresses();
    assert_eq!(format!("{bound:?}"), "[0.0.0.0:0, [::]:0]");
    bound[0].set_port(4);
    bound[1].set_port(6);
    let sockets: Vec<_> = us.address(&bound).entries.iter().map(|entry| entry.socket).collect();
    assert_eq!(format!("{sockets:?}"), "[127.0.0.1:4, 10.0.0.1:4, [fd00::1]:6]");
    assert_eq!(format!("{:?}", host(false, &["fd00::1"]).bind_addresses()), "[[::]:0]");
}

fn address_of(host: &Host) -> Address {
    Address { host: THERE, ..host.address(&["0.0.0.0:9".parse().unwrap()]) }
}

/// Each path as its device, its Gb/s and its addresses. What is on none of our networks goes by the first interface.
fn split(us: &Host, them: &Host) -> Option<Vec<String>> {
    let source = |to: SocketAddr| {
        us.interfaces
            .iter()
            .find(|it| it.is_on_subnet(to.ip()))
            .or(us.interfaces.first())
            .map(|it| it.ip)
    };
    let describe = |path: uct_api::Path| {
        let ips: Vec<_> = Address::decode(&path.address)
            .unwrap()
            .entries
            .iter()
            .map(|entry| entry.socket.ip())
            .collect();
        format!("{} {} {ips:?}", path.device.unwrap_or_default(), path.bandwidth / 125_000_000)
    };
    Some(us.split(&address_of(them), source)?.into_iter().map(describe).collect())
}

#[test]
fn each_interface_is_a_path_and_the_fastest_on_a_common_network_is_first() {
    let mut us = host(false, &["10.0.0.1", "10.0.1.1"]);
    let mut them = host(false, &["10.0.0.2", "10.0.1.2", "10.9.0.2", "172.17.0.1"]);
    (us.interfaces[1].nic.speed, them.interfaces[1].nic.speed) = (Some(1000), Some(250));
    them.interfaces[3].nic.class = Class::Minor;
    let paths = ["if2 25 [10.0.1.2]", "if1 10 [10.0.0.2]", "if1 10 [10.9.0.2]", " 0 [172.17.0.1]"];
    assert_eq!(split(&us, &them).unwrap(), paths);
}

#[test]
fn hosts_with_one_likely_interface_have_one_path() {
    let (us, them) = (
        host(false, &["10.0.0.1", "172.17.0.1"]),
        host(false, &["127.0.0.1", "10.0.0.2", "172.17.0.1"]),
    );
    assert_eq!(split(&us, &them), None);
}

#[test]
fn hundreds_of_interfaces_and_aliases_do_not_crowd_the_useful_one_out() {
    let ips: Vec<String> = (0..500).map(|n| format!("10.{}.{}.1", n / 256, n % 256)).collect();
    let mut us = host(false, &ips.iter().map(String::as_str).collect::<Vec<_>>());
    for (index, interface) in us.interfaces.iter_mut().enumerate() {
        match index {
            ..200 => interface.nic.class = Class::Minor,
            200..400 => {
                (interface.name, interface.nic.class) = (format!("eth0:{index}"), Class::Main)
            }
            _ => {}
        }
    }
    us.interfaces[499].nic.class = Class::Main;
    nic::sort(&mut us.interfaces);
    assert!(
        address_of(&us).has(ips[499].parse().unwrap())
            && address_of(&us).has(ips[200].parse().unwrap())
    );
}

/// The first second at which the watchdog gives up, looking every 5 s with a keepalive of 20 s.
fn verdict(info_at: impl Fn(u64) -> (u64, bool, u8)) -> Option<u64> {
    let (start, mut watchdog) = (Instant::now(), Watchdog::default());
    (4..1000).step_by(5).find(|&second| {
        let (silence, data_unacked, keepalives_unacked) = info_at(second);
        let info =
            AckState { silence: Duration::from_secs(silence), data_unacked, keepalives_unacked };
        watchdog.is_dead(info, start + Duration::from_secs(second), Duration::from_secs(20))
    })
}

#[test]
fn a_black_hole_is_dead_within_the_keepalive() {
    assert_eq!(verdict(|second| (second, true, 0)), Some(19));
    assert_eq!(verdict(|second| (second, false, (second / 2) as u8)), Some(19));
}

#[test]
fn a_zero_rwnd_is_not_dead_though_keepalives_are_rare_or_one_is_lost() {
    assert_eq!(verdict(|second| (second % 120, false, 0)), None);
    assert_eq!(verdict(|second| (second % 240, false, (second % 240 / 120) as u8)), None);
}

#[test]
fn an_answer_that_is_on_its_way_is_not_death() {
    assert_eq!(verdict(|_| (0, true, 0)), None);
    assert_eq!(verdict(|second| (second % 120, second % 120 == 119, 0)), None);
}
