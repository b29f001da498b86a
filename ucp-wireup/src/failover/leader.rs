//! The end that opens lanes: which paths it tries, and when.

mod lanes;

use std::time::{Duration, Instant};

use uct_api::{Error, ErrorKind, Identity, LaneId, TransportId};

use super::{Lane, Policy, Site, Stage};
use crate::ranking::Candidate;
use crate::ticket::Name;

/// The wait before a path that has failed is tried again. It doubles with each failure, up to 4 s for a path that
/// has worked, and up to 256 s for one that never has.
const FIRST_RETRY: Duration = Duration::from_secs(1);
const DOUBLINGS_IF_WORKED: u8 = 2;
const DOUBLINGS: u8 = 8;

#[derive(Debug)]
struct Route {
    candidate: Candidate,
    has_worked: bool,
    /// How often it has failed since, why it last did, and when to try again.
    failures: u8,
    failure: Option<Box<(Error, Option<Instant>)>>,
}

impl Route {
    /// That of a connection request has no address.
    fn can_reopen(&self) -> bool {
        !self.candidate.address.is_empty()
    }

    fn retry(&mut self) {
        self.failures = 0;
        if let Some(failure) = &mut self.failure {
            failure.1 = None;
        }
    }

    fn is_due(&self, now: Instant) -> bool {
        self.can_reopen()
            && self.failure.as_ref().is_none_or(|failure| failure.1.is_none_or(|due| due <= now))
    }
}

/// One of an endpoint's paths, for diagnostics.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct PathState {
    /// The transport.
    pub transport: TransportId,
    /// The local device, if that transport has several.
    pub device: Option<String>,
    /// The lane that works over it, or else why there is none.
    pub lane: Result<LaneId, String>,
}

#[derive(Debug)]
pub(crate) struct Leader {
    peer: Identity,
    name: Name,
    /// Best first.
    routes: Box<[Route]>,
    next_lane: LaneId,
    /// The other end's ordered lane. It counts a flush there as done once our device has the bytes, so we must go on
    /// reading that.
    pub(super) followed_on: Option<LaneId>,
    /// Whether the peer has answered on any lane, and so has the endpoint.
    was_heard: bool,
    is_busy: bool,
    /// Whether it has sent anything since the last keepalive.
    was_active: bool,
    /// Whether it is giving its QPs up.
    is_yielding: bool,
    /// Why wanted paths were given up. That is told once another is known to work.
    causes: Vec<(u8, Error)>,
}

impl Leader {
    pub(crate) fn new(peer: Identity, name: Name, candidates: Vec<Candidate>) -> Self {
        let routes = candidates
            .into_iter()
            .map(|candidate| Route { candidate, has_worked: false, failures: 0, failure: None })
            .collect();
        Self {
            peer,
            name,
            routes,
            next_lane: LaneId(0),
            followed_on: None,
            was_heard: false,
            is_busy: false,
            was_active: false,
            is_yielding: false,
            causes: Vec::new(),
        }
    }

    fn route(&self, rank: u8) -> &Route {
        &self.routes[usize::from(rank)]
    }

    pub(super) fn note_traffic(&mut self, is_busy: bool) {
        self.was_active = true;
        self.is_busy |= is_busy;
        self.is_yielding &= !is_busy;
    }

    pub(super) fn review_idleness(&mut self, ordered: Option<TransportId>, site: &Site<'_>) {
        let holds_qp = ordered.is_some_and(|transport| self.is_optional(transport, site));
        self.is_yielding =
            !std::mem::take(&mut self.was_active) && holds_qp && site.is_short_of_qps();
        self.is_busy &= !self.is_yielding;
    }

    /// Whether a lane on this transport is to be left, for the budget's sake.
    pub(super) fn yields(&self, transport: TransportId, site: &Site<'_>) -> bool {
        self.is_yielding && site.takes_qp(transport)
    }

    /// Whether such a lane takes a QP that the endpoint can do without.
    fn is_optional(&self, transport: TransportId, site: &Site<'_>) -> bool {
        site.takes_qp(transport)
            && self.routes.iter().any(|route| !site.takes_qp(route.candidate.transport))
    }

    fn is_within_budget(&self, transport: TransportId, site: &Site<'_>) -> bool {
        !self.is_optional(transport, site) || !self.is_yielding && site.has_qp_for(self.is_busy)
    }

    fn may_open(&self, rank: u8, site: &Site<'_>) -> bool {
        self.route(rank).is_due(site.now)
            && self.is_within_budget(self.route(rank).candidate.transport, site)
    }

    pub(super) fn on_answer(&mut self, rank: u8) {
        let route = &mut self.routes[usize::from(rank)];
        route.has_worked = true;
        route.failures = 0;
        route.failure = None;
        self.was_heard = true;
        self.causes.retain(|cause| cause.0 != rank);
    }

    pub(super) fn on_failure(&mut self, rank: u8, error: Error, is_wanted: bool, site: &Site<'_>) {
        let Route { candidate, failures, .. } = self.route(rank);
        // A peer that is out of QPs has shown that it is there, whatever the other paths have met before.
        if error.kind() == ErrorKind::Rejected
            && *failures == 0
            && self.is_optional(candidate.transport, site)
        {
            self.routes
                .iter_mut()
                .filter(|route| !site.takes_qp(route.candidate.transport))
                .for_each(Route::retry);
        }
        let route = &mut self.routes[usize::from(rank)];
        let doublings =
            route.failures.min(if route.has_worked { DOUBLINGS_IF_WORKED } else { DOUBLINGS });
        route.failures = route.failures.saturating_add(1);
        route.failure = Some(Box::new((error, Some(site.now + FIRST_RETRY * (1 << doublings)))));
        // The one is how the end of the peer shows on a rail, and the other how its QP budget does.
        if is_wanted && !matches!(error.kind(), ErrorKind::Reset | ErrorKind::Rejected) {
            self.note_cause(rank, error);
        }
    }

    pub(super) fn note_cause(&mut self, rank: u8, error: Error) {
        if self.causes.iter().all(|cause| cause.0 != rank) {
            self.causes.push((rank, error));
        }
    }

    pub(super) fn retry_all(&mut self) {
        self.routes.iter_mut().for_each(Route::retry);
    }

    /// Says whether a lane that could not be opened, while none works, shows that the endpoint is over.
    pub(super) fn judge_refusal(
        &self,
        rank: u8,
        error: Error,
        loss: Option<Error>,
        site: &Site<'_>,
    ) -> Result<(), Error> {
        let route = self.route(rank);
        match (error.kind(), loss) {
            _ if !route.can_reopen() => Err(error),
            (ErrorKind::Rejected, _) if !self.is_optional(route.candidate.transport, site) => {
                Err(loss.unwrap_or(error))
            }
            // A firewall refuses too, so it takes both signs.
            (ErrorKind::Refused, Some(loss)) if loss.kind() == ErrorKind::Reset => Err(loss),
            _ => Ok(()),
        }
    }

    /// The paths that should be rails beside `ordered`: of the same kind, and with devices of their own.
    fn rails(&self, ordered: u8, lanes: &[Lane], site: &Site<'_>) -> Vec<u8> {
        if !self.is_busy || site.policy.max_rails < 2 {
            return Vec::new();
        }
        let stage = |rank| {
            lanes
                .iter()
                .find(|lane| lane.rank == rank && lane.stage != Stage::Closing)
                .map(|lane| lane.stage)
        };
        let ranks = 0..self.routes.len() as u8;
        let working = ranks.clone().filter(|&rank| stage(rank) == Some(Stage::Up));
        let connecting = ranks.clone().filter(|&rank| stage(rank) == Some(Stage::Connecting));
        let (first, mut chosen) = (&self.route(ordered).candidate, vec![ordered]);
        for rank in working.chain(connecting).chain(ranks.filter(|&rank| self.may_open(rank, site)))
        {
            let path = &self.route(rank).candidate;
            let suits = site.are_alike(path.transport, first.transport)
                && Policy::is_worth_a_rail(path.bandwidth, first.bandwidth);
            if suits
                && chosen.len() < site.policy.max_rails
                && chosen.iter().all(|&other| !self.route(other).candidate.overlaps(path))
            {
                chosen.push(rank);
            }
        }
        chosen.split_off(1)
    }
}
