//! How much memory a worker's budget may grow to.

use std::fs;
use std::path::Path;
use std::sync::OnceLock;

use rustix::process::{Resource, getrlimit};

/// A quarter of what the host, the process's cgroups and its limit on address space allow.
pub(crate) fn share() -> usize {
    static SHARE: OnceLock<usize> = OnceLock::new();
    *SHARE.get_or_init(|| {
        let host = rustix::system::sysinfo();
        let host = u64::from(host.mem_unit).saturating_mul(host.totalram as _);
        let cgroups = fs::read_to_string("/proc/self/cgroup").unwrap_or_default();
        let limits =
            [cgroup_limit(&cgroups, Path::new("/sys/fs/cgroup")), getrlimit(Resource::As).current];
        let least = limits.into_iter().flatten().fold(host, u64::min);
        usize::try_from(least / 4).unwrap_or(usize::MAX)
    })
}

/// The least limit of the cgroups in `list`, which is as `/proc/self/cgroup`, and of their ancestors.
fn cgroup_limit(list: &str, mount: &Path) -> Option<u64> {
    let limits = list.lines().filter_map(|line| {
        let (controllers, path) = line.split_once(':')?.1.split_once(':')?;
        let (root, file) = match controllers {
            "" => (mount.to_owned(), "memory.max"),
            "memory" => (mount.join("memory"), "memory.limit_in_bytes"),
            _ => return None,
        };
        let read = |group: &Path| {
            fs::read_to_string(root.join(group).join(file)).ok()?.trim().parse().ok()
        };
        Path::new(path.trim_start_matches('/')).ancestors().filter_map(read).min()
    });
    limits.min()
}

#[cfg(test)]
mod tests;
