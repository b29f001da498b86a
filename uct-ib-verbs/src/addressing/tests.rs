use LinkLayer::{InfiniBand, RoceV1, RoceV2};

use super::*;

fn gid(text: &str) -> Gid {
    Gid(text.parse::<Ipv6Addr>().unwrap().octets())
}

fn chosen(table: &[(&str, LinkLayer)], wanted: Option<u8>) -> Result<u8, Error> {
    let entries = table.iter().zip(0..);
    let entries = entries.map(|(&(text, link_layer), index)| GidEntry {
        interface: 0,
        index,
        gid: gid(text),
        link_layer,
    });
    choose_gid(entries, wanted).map(|entry| entry.index)
}

fn source(text: &str, lid: u16, link_layer: LinkLayer) -> Source {
    Source {
        interface: 0,
        pkey: 0xffff,
        port: 2,
        location: Location { gid: gid(text), lid },
        link_layer,
        gid_index: 3,
        pkey_index: 0,
        always_global: link_layer != InfiniBand,
        service_level: 5,
        traffic_class: 106,
    }
}

fn path(from: Source, text: &str, lid: u16) -> Result<ibv_ah_attr, Error> {
    from.path_to(Location { gid: gid(text), lid })
}

#[test]
fn roce_prefers_version_2_then_ipv4_then_routable_ipv6() {
    let worst_first = [
        ("2001:db8::1", RoceV1),
        ("::ffff:192.0.2.1", RoceV1),
        ("::ffff:169.254.0.1", RoceV2),
        ("2001:db8::1", RoceV2),
        ("::ffff:192.0.2.1", RoceV2),
    ];
    for last in 0..worst_first.len() {
        assert_eq!(chosen(&worst_first[..=last], None), Ok(last as u8));
    }
    assert_eq!(chosen(&[("fe80::1", RoceV2), ("2001:db8::1", RoceV2)], None), Ok(1));
    assert_eq!(chosen(&[("2001:db8::2", RoceV2), ("2001:db8::1", RoceV2)], None), Ok(0));
}

#[test]
fn empty_and_link_local_gids_are_never_chosen() {
    assert_eq!(chosen(&[("fe80::1", RoceV1), ("fe80::1", RoceV2)], None), Err(NO_GID));
    assert_eq!(chosen(&[("::", RoceV2)], None), Err(NO_GID));
    assert_eq!(chosen(&[("fe80::", InfiniBand), ("fe80::7", InfiniBand)], None), Ok(1));
}

#[test]
fn a_gid_index_is_obeyed_or_blamed() {
    let table = [("fe80::1", RoceV1), ("::", RoceV2), ("::ffff:192.0.2.1", RoceV2)];
    assert_eq!(chosen(&table, Some(0)), Ok(0));
    assert_eq!(chosen(&table, Some(1)), Err(BAD_GID_INDEX));
    assert_eq!(chosen(&table, Some(3)), Err(BAD_GID_INDEX));
}

#[test]
fn full_membership_is_preferred_and_not_part_of_a_partitions_name() {
    let choose = |keys: &[u16], wanted| {
        choose_pkey((0..).zip(keys.iter().copied()), wanted).map(|found| found.0)
    };
    let table = [0x7fff, 0x8000, 0x0012, 0x8034, 0x8012];
    assert_eq!(choose(&table, None), Ok(3));
    assert_eq!(choose(&table[..3], None), Ok(0));
    assert_eq!(choose(&table, Some(0x12)), Ok(4));
    assert_eq!(choose(&table, Some(0xffff)), Ok(0));
    assert_eq!(choose(&table, Some(0x56)), Err(BAD_PKEY));
    assert_eq!(choose(&table, Some(0)), Err(BAD_PKEY));
    assert_eq!(choose(&[0, 0x8000], None), Err(NO_PKEY));
}

#[test]
fn infiniband_routes_globally_only_where_it_must() {
    let from = source("fe80::1", 1, InfiniBand);
    let near = path(from, "fe80::2", 9).unwrap();
    assert_eq!((near.is_global, near.dlid, near.sl, near.port_num), (0, 9, 5, 2));
    assert_eq!(path(from, "fec0::2", 9).err(), Some(super::OTHER_SUBNET));
    assert_eq!(path(Source { always_global: true, ..from }, "fe80::2", 9).unwrap().is_global, 1);
}

#[test]
fn roce_always_routes_globally_and_has_no_lids() {
    let path = path(source("::ffff:192.0.2.1", 0, RoceV2), "::ffff:192.0.2.2", 9).unwrap();
    assert_eq!((path.is_global, path.dlid, path.grh.traffic_class), (1, 0, 106));
    // SAFETY: both views of a GID are plain bytes.
    assert_eq!(Gid(unsafe { path.grh.dgid.raw }), gid("::ffff:192.0.2.2"));
}

#[test]
fn a_peer_cannot_name_a_group_or_nobody() {
    let infiniband = source("fe80::1", 1, InfiniBand);
    for (to, lid) in [("fe80::2", 0), ("fe80::2", 0xc000), ("ff12::2", 9)] {
        assert_eq!(path(infiniband, to, lid).err(), Some(NOT_A_PORT));
    }
    let roce = source("::ffff:192.0.2.1", 0, RoceV2);
    for to in ["::", "ff02::1", "::ffff:0.0.0.0", "::ffff:224.0.0.1", "::ffff:255.255.255.255"] {
        assert_eq!(path(roce, to, 0).err(), Some(NOT_A_PORT));
    }
    assert_eq!(path(roce, "2001:db8::1", 0).err(), Some(OTHER_FAMILY));
}

#[test]
fn the_traffic_class_of_roce_v2_is_the_ports_own_or_106() {
    let class = super::traffic_class;
    assert_eq!(
        [class(RoceV2, "Global tclass=96\n"), class(RoceV2, ""), class(InfiniBand, "")],
        [96, 106, 0]
    );
}
