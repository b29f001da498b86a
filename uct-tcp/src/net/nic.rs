//! What the system says about a network interface, and the order of preference that follows.

use std::cmp::Reverse;
use std::fs;
use std::path::Path;

use super::host::{Interface, is_link_local};

/// What is assumed of an interface that states no speed: 10 Gb/s.
const USUAL_SPEED: u16 = 100;
/// An interface's further addresses of one IP version come after those of all others.
const ADDRESSES_EACH: usize = 4;

/// How likely an interface is to lead to other hosts, best first.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Class {
    /// It is hardware, or has the default route.
    Main,
    #[default]
    Virtual,
    /// It is a bridge, as for containers, or has no carrier.
    Minor,
}

#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Nic {
    pub(super) class: Class,
    /// In units of 100 Mb/s.
    pub(super) speed: Option<u16>,
    pub(super) is_far: bool,
}

impl Nic {
    fn read(name: &str, routes: &str) -> Self {
        let folder = Path::new("/sys/class/net").join(name);
        let number = |file| fs::read_to_string(folder.join(file)).ok()?.trim().parse::<u32>().ok();
        let is_default = |route: &str| route.split_whitespace().take(2).eq([name, "00000000"]);
        let class = match routes.lines().any(is_default) {
            _ if number("carrier") == Some(0) => Class::Minor,
            true => Class::Main,
            false if folder.join("bridge").exists() => Class::Minor,
            false if folder.join("device").exists() => Class::Main,
            false => Class::Virtual,
        };
        let speed =
            number("speed").map(|megabits| (megabits / 100).clamp(1, u16::MAX.into()) as u16);
        Self { class, speed, is_far: ucs_async::is_far(&folder.join("device")) }
    }

    pub(super) fn speed(self) -> u16 {
        self.speed.unwrap_or(USUAL_SPEED)
    }
}

/// Bytes a second.
pub(super) fn bandwidth(speed: u16) -> u64 {
    u64::from(speed) * 12_500_000
}

pub(super) fn describe(interfaces: &mut [Interface]) {
    let routes = std::cell::LazyCell::new(|| {
        fs::read_to_string("/proc/thread-self/net/route").unwrap_or_default()
    });
    for alike in interfaces
        .chunk_by_mut(|a, b| a.device() == b.device())
        .filter(|alike| !alike[0].is_loopback)
    {
        let nic = Nic::read(alike[0].device(), &routes);
        alike.iter_mut().for_each(|interface| interface.nic = nic);
    }
}

/// A host of containers has hundreds of addresses, which must not crowd the useful ones out of a worker's.
pub(super) fn sort(interfaces: &mut Vec<Interface>) {
    let mut seen = std::collections::BTreeMap::<_, usize>::new();
    let mut ranked: Vec<_> = interfaces
        .drain(..)
        .map(|it| {
            let count = seen.entry((it.device().to_owned(), it.ip.is_ipv4())).or_default();
            *count += 1;
            (
                (
                    is_link_local(it.ip),
                    *count > ADDRESSES_EACH,
                    !it.is_loopback,
                    it.nic.class,
                    Reverse(it.nic.speed()),
                    it.nic.is_far,
                ),
                it,
            )
        })
        .collect();
    ranked.sort_by_key(|entry| entry.0);
    interfaces.extend(ranked.into_iter().map(|entry| entry.1));
}
