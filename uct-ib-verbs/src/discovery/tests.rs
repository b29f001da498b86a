use super::*;

#[test]
fn each_missing_part_of_the_kernel_has_its_own_advice() {
    let sysfs = env::temp_dir().join(format!("ucx-sysfs-{}", std::process::id()));
    let steps = [
        ("class", Err(NO_KERNEL)),
        ("class/infiniband", Err(NO_DEVICE)),
        ("class/infiniband/rxe0", Err(NO_UVERBS)),
        ("class/infiniband_verbs/abi_version", Err(NO_UVERBS)),
        ("class/infiniband_verbs/uverbs0", Ok(())),
    ];
    let found = steps.map(|(folder, _)| {
        fs::create_dir_all(sysfs.join(folder)).unwrap();
        (folder, kernel_has_device(&sysfs))
    });
    fs::remove_dir_all(&sysfs).unwrap();
    assert_eq!(found, steps);
}
