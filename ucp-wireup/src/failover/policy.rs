//! The worker's settings for multipath endpoints, and its counts of lanes.

use std::collections::VecDeque;
use std::time::{Duration, Instant};

use uct_api::{EndpointId, Error, ErrorKind, PATIENCE, TransportId};

use super::{GRACE, PathCommand};
use crate::Command;
use crate::ranking::{Devices, Transport};

/// How long after an outage a leader may take to open a lane. TCP repeats a SYN after 64 s at most.
const LEADERS_RETURN: Duration = Duration::from_secs(70);

/// How a worker uses several paths.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Policy {
    /// Over how many lanes an endpoint stripes.
    pub max_rails: usize,
    /// How many lanes may [take a QP](uct_api::Attributes::takes_qp), ours and those that peers open. Endpoints that
    /// have no other kind of path go beyond it.
    pub max_qps: usize,
    /// How many endpoints the program expects to make.
    pub estimated_endpoints: Option<usize>,
}

impl Default for Policy {
    fn default() -> Self {
        Self { max_rails: 2, max_qps: 256, estimated_endpoints: None }
    }
}

impl Policy {
    /// Whether a path of this bandwidth can be a rail beside an ordered lane of that one: it has an eighth of it.
    pub fn is_worth_a_rail(bandwidth: u64, ordered: u64) -> bool {
        bandwidth.saturating_mul(8) >= ordered
    }

    /// How many QPs go to whoever comes first. The rest are for busy endpoints. Each peer takes two.
    fn first_come(&self) -> usize {
        match self.estimated_endpoints {
            None => self.max_qps - self.max_qps / 4,
            Some(peers) if peers <= self.max_qps / 2 => self.max_qps,
            Some(_) => 0,
        }
    }

    /// The time between two looks at an endpoint that waits for its peer.
    pub(crate) fn tick(keepalive: Option<Duration>) -> Duration {
        const LONGEST: Duration = Duration::from_millis(250);
        keepalive.map_or(LONGEST, |time| (time / 16).clamp(Duration::from_millis(10), LONGEST))
    }
}

/// What the lanes of one endpoint need of their worker.
pub(crate) struct Site<'a> {
    pub(crate) ep: EndpointId,
    pub(crate) now: Instant,
    pub(crate) is_patient: bool,
    pub(crate) has_heard_fin: bool,
    pub(crate) is_closing: bool,
    pub(crate) keepalive: Option<Duration>,
    pub(crate) policy: Policy,
    pub(crate) transports: &'a mut [Transport],
    pub(crate) devices: &'a Devices,
    pub(crate) commands: &'a mut VecDeque<Command>,
}

impl Site<'_> {
    pub(crate) fn command(&mut self, command: PathCommand) {
        self.commands.push_back(Command::Path(self.ep, command));
    }

    pub(super) fn count_lane(&mut self, transport: TransportId) {
        self.transports[transport.index()].add_lane(transport, self.commands);
    }

    pub(super) fn uncount_lane(&mut self, transport: TransportId) {
        self.transports[transport.index()].remove_lane(transport, self.commands);
    }

    pub(super) fn needs_keepalive(&self, transport: TransportId) -> bool {
        !self.is_patient && self.transports[transport.index()].attributes.needs_keepalive
    }

    pub(super) fn takes_qp(&self, transport: TransportId) -> bool {
        self.transports[transport.index()].attributes.takes_qp
    }

    pub(super) fn are_alike(&self, a: TransportId, b: TransportId) -> bool {
        self.transports[a.index()].name == self.transports[b.index()].name
    }

    pub(super) fn has_qp_for(&self, is_busy: bool) -> bool {
        qps(self.transports) < if is_busy { self.policy.max_qps } else { self.policy.first_come() }
    }

    /// Whether idle endpoints should give their QPs up.
    pub(super) fn is_short_of_qps(&self) -> bool {
        qps(self.transports) >= self.policy.max_qps - self.policy.max_qps / 8
    }

    /// For how many ticks an endpoint goes on after its ordered lane has failed like this.
    pub(super) fn grace(&self, error: Error, leads: bool) -> u32 {
        let ticks = |time: Duration| time.div_duration_f64(Policy::tick(self.keepalive)) as u32;
        match (error.kind(), self.keepalive) {
            // The leader may have closed the lane in an outage, which we learn only now.
            (ErrorKind::Reset, _) if self.is_patient && !leads => ticks(LEADERS_RETURN),
            // Mostly the peer has ended.
            (ErrorKind::Reset, _) => GRACE,
            (_, None) => u32::MAX,
            _ if self.is_patient => ticks(PATIENCE),
            // The leader has been looking for another path since this one fell silent.
            (ErrorKind::TimedOut, _) => GRACE,
            // It may learn of our device's trouble only by its next keepalive.
            (_, Some(keepalive)) => GRACE.saturating_add(ticks(keepalive / 4)),
        }
    }
}

/// How many lanes take a QP.
pub(crate) fn qps(transports: &[Transport]) -> usize {
    transports.iter().filter(|it| it.attributes.takes_qp).map(|it| it.lanes).sum()
}
