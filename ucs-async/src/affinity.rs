//! How near a device is to the processors that this thread may run on.

use std::fs;
use std::path::Path;

use rustix::thread::{CpuSet, sched_getaffinity};

/// Whether none of this thread's processors is on the NUMA node of the device that has this folder in sysfs. One
/// that does not tell counts as near.
pub fn is_far(device: &Path) -> bool {
    let list = fs::read_to_string(device.join("local_cpulist")).unwrap_or_default();
    sched_getaffinity(None).is_ok_and(|ours| has_any(&list, &ours) == Some(false))
}

/// `list` is like `0-15,32`.
fn has_any(list: &str, ours: &CpuSet) -> Option<bool> {
    list.trim().split(',').try_fold(false, |found, range| {
        let (first, last) = range.split_once('-').unwrap_or((range, range));
        let cpus = first.parse().ok()?..=last.parse::<usize>().ok()?.min(CpuSet::MAX_CPU - 1);
        Some(found || cpus.into_iter().any(|cpu| ours.is_set(cpu)))
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_list_of_ranges_is_compared_with_our_processors() {
        let mut ours = CpuSet::new();
        ours.set(33);
        let found =
            ["0-15,32-47\n", "33", "0-15,34-99999", "", "x"].map(|list| has_any(list, &ours));
        assert_eq!(found, [Some(true), Some(true), Some(false), None, None]);
    }
}
