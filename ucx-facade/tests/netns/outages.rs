//! Links that lose packets, or everything, and do not say so.

use std::thread;
use std::time::{Duration, Instant};

use ucx_facade::ErrorKind;

use crate::host::Host;
use crate::process::{Process, scenario};

const KEEPALIVE: Duration = Duration::from_secs(4);
/// For a loaded machine.
const SLACK: Duration = Duration::from_secs(3);

/// A client and a server that have talked. The processes end before their hosts do.
struct Network {
    client: Process,
    server: Process,
    hosts: [Host; 2],
}

impl Network {
    fn new(keepalive: Duration) -> Self {
        let hosts: [Host; 2] = Host::pair("10.0.0.1/24", "10.0.0.2/24").into();
        let [mut client, mut server] =
            hosts.each_ref().map(|host| Process::with_keepalive(host, keepalive));
        client.call(&mut server, "0.0.0.0:7000", "10.0.0.2:7000");
        client.exchange(&mut server);
        Self { client, server, hosts }
    }

    fn filter(&self, rules: &str) {
        self.hosts.iter().for_each(|host| host.filter(rules));
    }

    /// Drops everything from now on, and checks that `test` ends within the keepalive.
    fn cut(mut self, test: impl FnOnce(&mut Process, &mut Process)) {
        self.filter("drop");
        let start = Instant::now();
        test(&mut self.client, &mut self.server);
        println!("noticed after {:?}", start.elapsed());
        assert!(start.elapsed() < KEEPALIVE + SLACK);
    }
}

#[test]
#[ignore = "needs root, iproute2 and nftables"]
fn a_silent_link_times_out_while_idle() {
    scenario(|| {
        Network::new(KEEPALIVE).cut(|client, server| {
            client.must_fail("closed", ErrorKind::TimedOut);
            server.must_fail("closed", ErrorKind::TimedOut);
        });
    });
}

#[test]
#[ignore = "needs root, iproute2 and nftables"]
fn a_silent_link_times_out_with_data_in_flight() {
    scenario(|| {
        Network::new(KEEPALIVE).cut(|client, _| {
            client.must("send");
            client.must_fail("sent", ErrorKind::TimedOut);
        });
    });
}

#[test]
#[ignore = "needs root, iproute2 and nftables"]
fn a_late_send_does_not_put_off_the_timeout() {
    scenario(|| {
        Network::new(KEEPALIVE).cut(|client, _| {
            thread::sleep(KEEPALIVE / 2);
            client.must("send");
            client.must_fail("sent", ErrorKind::TimedOut);
        });
    });
}

#[test]
#[ignore = "needs root, iproute2 and nftables"]
fn a_silent_link_times_out_while_closing() {
    scenario(|| {
        Network::new(KEEPALIVE).cut(|client, server| {
            server.must("send");
            client.must_fail("close", ErrorKind::TimedOut);
            server.must_fail("close", ErrorKind::TimedOut);
        });
    });
}

#[test]
#[ignore = "needs root, iproute2 and nftables"]
fn a_silent_link_times_out_while_dialling() {
    scenario(|| {
        Network::new(KEEPALIVE).cut(|client, _| {
            client.must("dial 10.0.0.2:7000");
            client.must_fail("connected", ErrorKind::TimedOut);
        });
    });
}

#[test]
#[ignore = "needs root, iproute2 and nftables"]
fn an_idle_link_that_works_outlives_the_keepalive() {
    scenario(|| {
        let mut network = Network::new(KEEPALIVE);
        thread::sleep(KEEPALIVE + SLACK);
        network.client.exchange(&mut network.server);
    });
}

#[test]
#[ignore = "needs root, iproute2 and nftables"]
fn two_percent_loss_loses_no_message() {
    scenario(|| {
        let mut network = Network::new(Duration::from_secs(20));
        // Otherwise one packet is up to 64 KiB, and there are few to lose.
        network.hosts.iter().for_each(|host| drop(host.ip("link set eth0 gso_max_segs 1")));
        network.filter("numgen inc mod 50 == 0 counter drop");
        network.client.exchange(&mut network.server);
        network.client.must("close");
        network.server.must("closed");
        assert!(network.hosts.iter().all(Host::has_counted));
    });
}

#[test]
#[ignore = "needs root, iproute2 and nftables"]
fn a_patient_endpoint_outlasts_an_outage_of_twice_the_keepalive() {
    scenario(|| {
        let mut network = Network::new(KEEPALIVE);
        network.client.must("patient");
        network.server.must("patient");
        network.filter("drop");
        network.client.must("send");
        thread::sleep(2 * KEEPALIVE);
        network.hosts.iter().for_each(|host| drop(host.nft("flush ruleset")));
        network.server.must("receive");
        network.client.must("sent");
    });
}
