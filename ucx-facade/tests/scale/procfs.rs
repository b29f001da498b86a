//! What a process holds, and may hold.

use std::collections::BTreeMap;
use std::fs;

use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};

/// A field of `smaps_rollup`, in KiB. `process` is a process id or `self`.
pub(crate) fn memory_kib(process: &str, field: &str) -> usize {
    let text = fs::read_to_string(format!("/proc/{process}/smaps_rollup")).unwrap();
    text.lines().find_map(|line| kib(line, field)).unwrap()
}

/// The proportional set size in KiB, by what is mapped.
pub(crate) fn pss_by_mapping(process: &str) -> BTreeMap<String, usize> {
    let text = fs::read_to_string(format!("/proc/{process}/smaps")).unwrap();
    let (mut sizes, mut name) = (BTreeMap::new(), "");
    for line in text.lines() {
        if !line.split(' ').next().unwrap().ends_with(':') {
            name = line.split_whitespace().nth(5).unwrap_or("anonymous");
        } else if let Some(size) = kib(line, "Pss").filter(|&size| size > 0) {
            *sizes.entry(name.to_owned()).or_default() += size;
        }
    }
    sizes
}

fn kib(line: &str, field: &str) -> Option<usize> {
    line.strip_prefix(field)?.strip_prefix(':')?.strip_suffix("kB")?.trim().parse().ok()
}

/// Raises this process's soft limit on descriptors.
pub(crate) fn allow_descriptors(count: usize) {
    let limit = Rlimit { current: Some(count as u64), ..getrlimit(Resource::Nofile) };
    setrlimit(Resource::Nofile, limit)
        .unwrap_or_else(|error| panic!("this test needs `ulimit -Hn {count}`: {error}"));
}

/// What this process has of the things that can leak.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Holdings {
    descriptors: usize,
    threads: usize,
    shared_mappings: usize,
}

impl Holdings {
    pub(crate) fn now() -> Self {
        let entries = |folder| fs::read_dir(folder).unwrap().count();
        Self {
            descriptors: entries("/proc/self/fd"),
            threads: entries("/proc/self/task"),
            shared_mappings: mappings().iter().filter(|line| line.contains("-s ")).count(),
        }
    }

    pub(crate) fn exceed(self, other: Self) -> bool {
        self.descriptors > other.descriptors
            || self.threads > other.threads
            || self.shared_mappings > other.shared_mappings
    }
}

pub(crate) fn mappings() -> Vec<String> {
    fs::read_to_string("/proc/self/maps").unwrap().lines().map(str::to_owned).collect()
}
