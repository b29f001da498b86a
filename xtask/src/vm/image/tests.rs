use super::*;

#[test]
fn the_version_is_that_of_the_package_depended_on() {
    let depends = "linux-image-amd64\n  Depends: linux-image-6.1.0-9-amd64\n";
    assert_eq!(kernel_version(depends), Some("6.1.0-9-amd64"));
    assert_eq!(kernel_version("<linux-image-amd64>\n"), None);
}

#[test]
fn each_module_is_loaded_once_and_after_what_it_needs() {
    let steps = "insmod /a b/core.ko \ninsmod /x.ko n=0 \nbuiltin y\ninsmod /a b/core.ko \n\
                 insmod /z.ko\n";
    assert_eq!(load_order(steps), ["/a b/core.ko", "/x.ko", "/z.ko"]);
}

#[test]
fn the_payload_is_found_only_if_it_is_whole_and_xz() {
    let mut image = vec![0; 1024 + 16];
    (image[0x1f1], image[0x248], image[0x24c]) = (1, 16, 12);
    image.extend(b"\xfd7zXZ\0absize and more");
    assert_eq!(xz_payload(&image), Some(&b"\xfd7zXZ\0ab"[..]));
    assert_eq!(xz_payload(&image[..1047]), None);
    assert_eq!(xz_payload(&image[..0x24d]), None);
    image[1040] = 0x1f;
    assert_eq!(xz_payload(&image), None);
}
