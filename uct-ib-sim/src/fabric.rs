//! The network, and what concerns all its hosts.

use std::net::Ipv4Addr;
use std::sync::Arc;
use std::time::Instant;

use ucs_async::Clock;
use uct_ib::verbs::{Atomicity, Gid, LinkLayer, Location, Port};

use crate::shared::Shared;
use crate::{Faults, Host, HostId, Stats};

/// A network of software devices within this process. Clones are the same network.
#[derive(Clone, Debug)]
pub struct Fabric(Arc<Shared>);

impl Fabric {
    /// A fabric with no hosts and no faults, whose every choice follows from `seed`.
    ///
    /// # Panics
    /// With the system clock, if a thread cannot be started.
    pub fn new(seed: u64, clock: Clock) -> Self {
        Self(Arc::new(Shared::new(seed, clock)))
    }

    /// Adds a host whose port is `sim0:1`: RoCE v2, with DC, memory windows and
    /// [global](Atomicity::Global) atomics.
    pub fn add_host(&self) -> Host {
        self.add_host_with(|_| {})
    }

    /// Adds a host, after `change` has edited its port.
    ///
    /// # Panics
    /// If another host has that port's location.
    pub fn add_host_with(&self, change: impl FnOnce(&mut Port)) -> Host {
        // `change` may call the fabric, so it must not run under the lock.
        let ip: Ipv4Addr = self.0.peek(|world| world.next_ip());
        let location = Location { gid: Gid(ip.to_ipv6_mapped().octets()), lid: 0 };
        let mut port = Port::new("sim0:1", location, LinkLayer::RoceV2);
        port.has_dc = true;
        port.max_window = 1 << 31;
        port.atomicity = Atomicity::Global;
        change(&mut port);
        let id = self.0.peek(|world| world.add_host(port.clone(), ip.into()));
        Host::new(Arc::clone(&self.0), id, port, ip.into())
    }

    /// When the next event is due, which may be in the past. `None` if the fabric is at rest.
    pub fn next_due(&self) -> Option<Instant> {
        self.0.peek(|world| world.next_due()).map(|due| self.0.instant(due))
    }

    /// Runs the events that are due, with those that they cause in that time.
    pub fn run_due(&self) {
        self.0.caught_up(|_| {});
    }

    /// The living hosts that have got a completion or an event since the last call, armed or not, in
    /// the order of their first.
    pub fn take_woken(&self) -> Vec<HostId> {
        self.0.peek(|world| world.take_woken())
    }

    /// Replaces the random faults.
    pub fn set_faults(&self, faults: Faults) {
        self.0.caught_up(|world| world.faults = faults);
    }

    /// Silently drops everything between two hosts, in both directions, or stops doing so.
    pub fn set_cut(&self, a: impl Into<HostId>, b: impl Into<HostId>, cut: bool) {
        let (a, b) = (a.into(), b.into());
        self.0.caught_up(|world| world.set_cut(a, b, cut));
    }

    /// The counters of all hosts together.
    pub fn stats(&self) -> Stats {
        self.0.peek(|world| world.stats.clone())
    }

    /// The first thousand misuses of the device: what a card would punish, or silently suffer.
    pub fn violations(&self) -> Vec<String> {
        self.0.peek(|world| world.violations.clone())
    }
}
