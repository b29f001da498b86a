use super::*;

#[test]
fn a_port_must_be_active_and_carry_a_kilobyte() {
    let port =
        |state, active_mtu| usable(&ibv_port_attr { state, active_mtu, ..Default::default() });
    assert_eq!(port(IBV_PORT_ACTIVE, IBV_MTU_1024), Ok(()));
    assert_eq!(port(IBV_PORT_ACTIVE, IBV_MTU_512), Err(SMALL_MTU));
    assert_eq!(port(IBV_PORT_INIT, IBV_MTU_4096), Err(UNMANAGED));
    assert_eq!(port(IBV_PORT_DOWN, IBV_MTU_256), Err(DOWN));
}

#[test]
fn only_the_five_sizes_are_mtus() {
    let codes = [0, 128, 256, 1024, 1500, 4096, 8192].map(mtu_code);
    let (small, medium, large) = (Some(IBV_MTU_256), Some(IBV_MTU_1024), Some(IBV_MTU_4096));
    assert_eq!(codes, [None, None, small, medium, None, large, None]);
}

#[test]
fn well_known_links_have_their_rates() {
    let gigabits = |width, speed, layer| bandwidth(width, speed, layer) / 125_000_000;
    assert_eq!(gigabits(2, 4, LinkLayer::InfiniBand), 32);
    assert_eq!(gigabits(2, 4, LinkLayer::RoceV2), 40);
    assert_eq!(gigabits(16, 64, LinkLayer::InfiniBand), 100);
    assert_eq!(gigabits(2, 128, LinkLayer::InfiniBand), 400);
    assert_eq!(gigabits(0, 0, LinkLayer::InfiniBand), 2);
}
