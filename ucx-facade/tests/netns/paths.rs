//! Finding the way between two hosts, with no setting.

use ucx_facade::ErrorKind;

use crate::host::{Host, cable};
use crate::process::{Process, scenario};

#[track_caller]
fn assert_works_by_address(a: &Host, b: &Host) {
    let (mut a, mut b) = (Process::on(a), Process::on(b));
    a.connect(&mut b);
    b.connect(&mut a);
    a.exchange(&mut b);
    a.must("close");
    b.must("close");
}

/// Returns the client's address as the server sees it.
#[track_caller]
fn assert_works_by_listener(client: &Host, server: &Host, listen: &str, dial: &str) -> String {
    let (mut client, mut server) = (Process::on(client), Process::on(server));
    let from = client.call(&mut server, listen, dial);
    client.exchange(&mut server);
    client.must("close");
    server.must("closed");
    from
}

#[test]
#[ignore = "needs root and iproute2"]
fn two_hosts_talk_by_worker_address() {
    scenario(|| {
        let (a, b) = Host::pair("10.0.0.1/24", "10.0.0.2/24");
        assert_works_by_address(&a, &b);
    });
}

#[test]
#[ignore = "needs root and iproute2"]
fn two_hosts_talk_as_client_and_server() {
    scenario(|| {
        let (a, b) = Host::pair("10.0.0.1/24", "10.0.0.2/24");
        for listen in ["10.0.0.2:7000", "0.0.0.0:7000", "[::]:7000"] {
            assert_eq!(assert_works_by_listener(&a, &b, listen, "10.0.0.2:7000"), "10.0.0.1");
        }
    });
}

#[test]
#[ignore = "needs root, iproute2 and nftables"]
fn a_shared_private_address_and_a_black_hole_are_passed_over() {
    scenario(|| {
        let [a, b, guest_of_a, guest_of_b] = [(); 4].map(|()| Host::new());
        cable("docker0", (&a, "172.17.0.1/16"), (&guest_of_a, "172.17.0.2/16"));
        cable("docker0", (&b, "172.17.0.1/16"), (&guest_of_b, "172.17.0.2/16"));
        cable("eth0", (&a, "10.0.0.1/24"), (&b, "10.0.0.2/24"));
        cable("eth1", (&a, "10.0.1.1/24"), (&b, "10.0.1.2/24"));
        b.filter("iifname eth0 counter drop");
        assert_works_by_address(&a, &b);
        assert!(b.has_counted(), "the black hole was never tried");
    });
}

#[test]
#[ignore = "needs root and iproute2"]
fn ipv4_alone_is_enough() {
    scenario(|| {
        let (a, b) = Host::pair("10.0.0.1/24", "10.0.0.2/24");
        a.set("ipv6/conf/all/disable_ipv6", 1);
        b.set("ipv6/conf/all/disable_ipv6", 1);
        assert_works_by_address(&a, &b);
        assert_works_by_listener(&a, &b, "0.0.0.0:7000", "10.0.0.2:7000");
    });
}

fn without_ipv4(host: &Host) {
    host.ip("address delete 127.0.0.1/8 dev lo");
}

#[test]
#[ignore = "needs root and iproute2"]
fn ipv6_loopback_alone_is_enough() {
    scenario(|| {
        let host = Host::new();
        without_ipv4(&host);
        let [mut a, mut b] = [(); 2].map(|()| Process::with_tcp_only(&host));
        a.connect(&mut b);
        b.connect(&mut a);
        a.exchange(&mut b);
        assert_eq!(a.call(&mut b, "[::]:7000", "[::1]:7000"), "::1");
        a.exchange(&mut b);
    });
}

#[test]
#[ignore = "needs root and iproute2"]
fn unique_local_ipv6_alone_is_enough() {
    scenario(|| {
        let (a, b) = Host::pair("fd00::1/64", "fd00::2/64");
        [&a, &b].into_iter().for_each(without_ipv4);
        assert_works_by_address(&a, &b);
        assert_eq!(assert_works_by_listener(&a, &b, "[::]:7000", "[fd00::2]:7000"), "fd00::1");
    });
}

#[test]
#[ignore = "needs root and iproute2"]
fn link_local_ipv6_alone_is_enough() {
    scenario(|| {
        let [a, b, bystander] = [(); 3].map(|()| Host::new());
        [&a, &b].into_iter().for_each(without_ipv4);
        // So the scopes differ between the hosts, and the first link has another host at b's address.
        cable("eth0", (&a, "fe80::1/64"), (&bystander, "fe80::2/64"));
        cable("eth1", (&a, "fe80::1/64"), (&b, "fe80::2/64"));
        assert_works_by_address(&a, &b);
        let [dial, listen] =
            [&a, &b].map(|host| format!("[fe80::2%{}]:7000", host.scope_of("eth1")));
        assert_eq!(assert_works_by_listener(&a, &b, &listen, &dial), "fe80::1");
    });
}

#[test]
#[ignore = "needs root, iproute2 and nftables"]
fn a_client_behind_nat_needs_one_open_port() {
    scenario(|| {
        let [home, router, public] = [(); 3].map(|()| Host::new());
        cable("lan", (&home, "192.168.0.2/24"), (&router, "192.168.0.1/24"));
        cable("wan", (&router, "10.0.0.1/24"), (&public, "10.0.0.2/24"));
        home.ip("route add 10.0.0.0/24 via 192.168.0.1");
        router.set("ipv4/ip_forward", 1);
        router.nft("table ip nat { chain out { type nat hook postrouting priority 100; oifname wan masquerade; }; }");
        public.filter("tcp dport 7000 accept; drop");

        let (mut client, mut server) = (Process::on(&home), Process::on(&public));
        assert_eq!(client.call(&mut server, "0.0.0.0:7000", "10.0.0.2:7000"), "10.0.0.1");
        client.exchange(&mut server);
        // Endpoints made from addresses share the connection that is there.
        server.connect(&mut client);
        client.connect(&mut server);
        client.exchange(&mut server);
    });
}

#[test]
#[ignore = "needs root and iproute2"]
fn a_host_with_no_route_to_it_is_unreachable() {
    scenario(|| {
        let (a, b) = Host::pair("10.0.0.1/24", "10.0.1.2/24");
        let (mut a, mut b) = (Process::on(&a), Process::on(&b));
        b.must("listen 0.0.0.0:7000");
        a.must_fail("dial 10.0.1.2:7000", ErrorKind::Unreachable);
        a.must_fail(&format!("connect {}", b.must("address")), ErrorKind::Unreachable);
    });
}
