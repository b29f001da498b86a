//! What a host or a fabric holds and has done.

use std::collections::BTreeMap;

use uct_ib::verbs::Status;

use crate::QueueKind;

/// A count of objects.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Gauge {
    /// How many there are.
    pub live: u64,
    /// The most that there have been at once.
    pub peak: u64,
}

impl Gauge {
    pub(crate) fn raise(&mut self) {
        self.live += 1;
        self.peak = self.peak.max(self.live);
    }

    pub(crate) fn lower(&mut self) {
        self.live -= 1;
    }
}

/// The counters of a host, or of a whole fabric.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Stats {
    /// Memory regions.
    pub regions: Gauge,
    /// Memory windows.
    pub mws: Gauge,
    /// AHs.
    pub ahs: Gauge,
    /// CQs.
    pub cqs: Gauge,
    /// SRQs.
    pub srqs: Gauge,
    /// QPs of all kinds.
    pub qps: Gauge,
    /// Registrations that succeeded.
    pub registrations: u64,
    /// Binds and unbinds of memory windows that succeeded.
    pub binds: u64,
    /// Requests posted to send queues.
    pub requests: u64,
    /// Datagrams that reached no receive. Those lost on the way count at the sender, the others at
    /// the receiver.
    pub datagrams_dropped: u64,
    /// How often a send found no receive posted and had to try again, counted at the sender. Waiting
    /// for ever counts once.
    pub rnr_retries: u64,
    pub(crate) qps_by_kind: [Gauge; QueueKind::COUNT],
    pub(crate) errors: BTreeMap<u32, u64>,
}

impl Stats {
    /// QPs of one kind.
    pub fn qps_of(&self, kind: QueueKind) -> Gauge {
        self.qps_by_kind[kind as usize]
    }

    /// How many completions had this failure.
    pub fn errors_of(&self, status: Status) -> u64 {
        self.errors.get(&status.0).copied().unwrap_or(0)
    }

    /// Each failure that has occurred, with its number of completions.
    pub fn errors(&self) -> impl Iterator<Item = (Status, u64)> {
        self.errors.iter().map(|(&status, &count)| (Status(status), count))
    }

    /// How many objects of any kind there are. Once all have been dropped, any that remain are leaks.
    pub fn live_objects(&self) -> u64 {
        let gauges = [self.regions, self.mws, self.ahs, self.cqs, self.srqs, self.qps];
        gauges.iter().map(|gauge| gauge.live).sum()
    }
}
