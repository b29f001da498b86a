//! Which transport an endpoint gets.

use uct_ib::Device;
use uct_ib::verbs::Verbs;
use uct_ib_rc::IbRc;
use uct_ib_sim::Host;
use uct_ib_ud::IbUd;
use uct_ib_verbs::Card;
use ucx_facade::{Builder, Context, ErrorKind};

use crate::common::rdma::{fabric, on_device};
use crate::common::{TIMEOUT, pattern};

/// The transport of an endpoint between workers with these settings, once it has carried a message.
fn chosen(ours: Builder, theirs: Builder) -> &'static str {
    let [sender, receiver] = [ours, theirs].map(|side| side.build().unwrap().worker().unwrap());
    let endpoint = sender.connect(receiver.address()).unwrap();
    let send = endpoint.send(1, pattern(1, 400_000));
    let (_, bytes) = receiver.recv(1, Vec::with_capacity(400_000)).wait_timeout(TIMEOUT).unwrap();
    assert!(bytes == send.wait_timeout(TIMEOUT).unwrap());
    endpoint.transport().unwrap()
}

fn with_both(host: Host, list: &str) -> Builder {
    let device = Device::new(host).unwrap();
    let builder = Context::builder().transports(list).net_devices("lo");
    builder.component(IbUd::new(device.clone())).component(IbRc::new(device))
}

#[test]
fn the_cheapest_transport_that_both_have_is_chosen() {
    let fabric = fabric();
    for (ours, theirs, expected) in [
        ("all", "all", "shm"),
        ("rc,sm", "rc,sm", "shm"),
        ("rc,sm", "rc", "rc"),
        ("^sm", "all", "rc"),
        ("^sm", "ud_v,tcp", "ud"),
        ("ib", "all", "rc"),
        ("^ib,sm", "all", "tcp"),
    ] {
        let [a, b] = [ours, theirs].map(|list| with_both(fabric.add_host(), list));
        assert_eq!(chosen(a, b), expected, "{ours} to {theirs}");
    }
}

#[test]
fn tcp_beats_a_port_that_is_slow_enough() {
    let fabric = fabric();
    let slow = || with_both(fabric.add_host_with(|port| port.bandwidth = 100 << 20), "^sm");
    assert_eq!(chosen(slow(), slow()), "tcp");
}

#[test]
fn tcp_serves_a_peer_on_another_kind_of_network() {
    let fabric = fabric();
    let other = fabric.add_host_with(|port| port.link_layer = uct_ib::verbs::LinkLayer::RoceV1);
    assert_eq!(chosen(with_both(fabric.add_host(), "^sm"), with_both(other, "^sm")), "tcp");
}

#[test]
fn dc_is_used_only_when_it_is_named() {
    let fabric = fabric();
    let offered = |list| {
        let device = Device::new(fabric.add_host()).unwrap();
        let worker = on_device("dc", &device, false).transports(list).build().unwrap().worker();
        worker.unwrap().address().transports().any(|name| name == "dc")
    };
    assert_eq!(
        ["all", "^tcp", "ib,sm", "dc", "dc_x,sm", "all,dc", "all,tcp"].map(offered),
        [false, false, false, true, true, true, false]
    );
}

#[test]
fn a_context_without_rdma_says_why() {
    let context = Context::builder().transports("all").net_devices("lo").build().unwrap();
    let absent = context.absent_transports();
    assert!(absent.iter().map(|absence| absence.transport).eq(["rc", "ud", "dc"]));
    assert!(absent.iter().all(|absence| absence.cause.kind() == ErrorKind::Unsupported));
    let error = Context::builder().transports("rc").net_devices("lo").build().unwrap_err();
    assert!(error.to_string().contains(&absent[0].cause.to_string()), "{error}");
}

#[test]
#[ignore = "needs an RDMA device"]
fn card_lists_and_addressing_work_as_settings() {
    let port = Card::first().unwrap().port().clone();
    let on = |list: &str| Context::builder().transports(list).net_devices(&port.name);
    for (list, expected) in [("rc", "rc"), ("ud", "ud"), ("rc,sm", "shm"), ("^sm", "rc")] {
        assert_eq!(chosen(on(list), on(list)), expected, "{list}");
    }
    assert_eq!(chosen(on("rc,sm"), on("rc")), "rc");
    let addressed = on("rc").ib_service_level(1).ib_traffic_class(104).ib_pkey(0xffff);
    assert_eq!(chosen(addressed.clone(), addressed.ib_receive_buffers(64)), "rc");
    let error = |settings: Builder| settings.build().unwrap_err().to_string();
    assert!(error(on("rc").ib_gid_index(200)).contains("UCX_IB_GID_INDEX"));
    assert!(error(on("rc").ib_pkey(0x1234)).contains("UCX_IB_PKEY"));
    assert!(port.has_dc || error(on("dc,sm")).contains("has no DC"));
}
