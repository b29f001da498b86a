use super::*;

#[test]
fn the_least_limit_of_a_cgroup_and_its_ancestors_counts_in_both_versions() {
    let mount = std::env::temp_dir().join(format!("ucp-worker-cgroups-{}", std::process::id()));
    let files = [
        ("job/memory.max", "3000\n"),
        ("job/step/memory.max", "max\n"),
        ("memory/memory.limit_in_bytes", "9000\n"),
        ("memory/pod/memory.limit_in_bytes", "2000\n"),
    ];
    for (file, text) in files {
        let path = mount.join(file);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, text).unwrap();
    }
    let limits = ["0::/job/step\n", "5:cpu:/job\n4:memory:/pod\n", "0::/other\n"]
        .map(|list| cgroup_limit(list, &mount));
    fs::remove_dir_all(&mount).unwrap();
    assert_eq!(limits, [Some(3000), Some(2000), None]);
}
