use super::missing;

#[test]
fn a_package_that_is_unknown_or_removed_is_missing() {
    let list = "busybox-static not-installed\niproute2 installed\nkmod config-files\n";
    let wanted = ["qemu-system-x86", "busybox-static", "iproute2", "kmod"];
    assert_eq!(missing(&wanted, list), ["qemu-system-x86", "busybox-static", "kmod"]);
}
