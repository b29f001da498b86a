//! The end that opens lanes: which paths it tries, and when.

use std::time::{Duration, Instant};

use uct_api::{Error, ErrorKind, Identity, LaneId, LaneUse, TransportId};

use super::{Lane, PathCommand, Paths, Policy, SILENT, Site, Stage};
use crate::choice::no_route;
use crate::ranking::Candidate;
use crate::ticket::{LaneTicket, Membership, Name};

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
        for route in &mut self.routes {
            route.failures = 0;
            if let Some(failure) = &mut route.failure {
                failure.1 = None;
            }
        }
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

impl Paths {
    /// Takes the link of a connection request as the first lane.
    pub(crate) fn adopt(&mut self, transport: TransportId, site: &mut Site<'_>) {
        site.command(PathCommand::Adopt { answers: self.leader.is_none() });
        let Some(leader) = &mut self.leader else {
            self.accept(LaneId(0), transport, site);
            return self.on_chosen(LaneId(0), LaneUse::Ordered, site);
        };
        let rank = leader.routes.iter().position(|route| !route.can_reopen()).unwrap_or(0);
        leader.next_lane = LaneId(1);
        leader.followed_on = Some(LaneId(0));
        self.add((LaneId(0), transport), rank as u8, Stage::Connecting, site);
    }

    fn has_lane_on(&self, rank: u8) -> bool {
        self.open_lanes().any(|lane| lane.rank == rank)
    }

    /// The best path among the first `count` that has no lane, and may get one.
    fn next_path(&self, count: usize, site: &Site<'_>) -> Option<u8> {
        let leader = self.leader.as_ref()?;
        (0..count.min(leader.routes.len()) as u8)
            .find(|&rank| !self.has_lane_on(rank) && leader.may_open(rank, site))
    }

    fn open(&mut self, rank: u8, site: &mut Site<'_>) {
        let Some(leader) = &mut self.leader else { return };
        let mut lane = leader.next_lane;
        while self.lanes.iter().any(|other| other.id == lane) {
            lane = Membership::next(lane);
        }
        leader.next_lane = Membership::next(lane);
        let path = &leader.route(rank).candidate;
        let membership = Membership {
            lane,
            must_exist: leader.was_heard,
            is_optional: leader.is_optional(path.transport, site),
        };
        let ticket = LaneTicket {
            name: leader.name,
            is_patient: site.is_patient,
            multipath: Some(membership),
        };
        let (transport, target, bandwidth) =
            (path.transport, path.target(leader.peer, ticket), path.bandwidth);
        self.add((lane, transport), rank, Stage::Connecting, site);
        site.command(PathCommand::Open(lane, transport, target, bandwidth));
    }

    /// Tries further paths while the ordered lane is missing or silent: more at each tick, and all after a loss.
    pub(super) fn search(&mut self, is_tick: bool, site: &mut Site<'_>) -> Result<(), Error> {
        let Some(leader) = &self.leader else { return Ok(()) };
        // A client knows that it is multipath only once it has answered.
        if matches!(leader.name, Name::Client(_)) && !leader.was_heard {
            return Ok(());
        }
        let (ordered, has_started) = (self.ordered(), self.has_started);
        let best_up =
            self.open_lanes().filter(|lane| lane.stage == Stage::Up).map(|lane| lane.rank).min();
        let connecting = self.open_lanes().filter(|lane| lane.stage == Stage::Connecting);
        let silence =
            ordered.map(|lane| lane.silence).or(connecting.clone().map(|lane| lane.silence).max());
        let is_trying = connecting.count() > 0;
        let count = match (ordered, silence) {
            _ if self.loss.is_some() => usize::MAX,
            (_, Some(silence @ SILENT..)) if is_tick => usize::from(silence - SILENT) + 1,
            (Some(ordered), _) => usize::from(
                !is_trying
                    && leader.yields(ordered.transport, site)
                    && self.open_lanes().all(|lane| site.takes_qp(lane.transport)),
            ),
            (None, _) => usize::from(!is_trying),
        };
        let limit = best_up.filter(|_| !has_started).map_or(usize::MAX, usize::from);
        for _ in 0..count {
            let Some(rank) = self.next_path(limit, site) else { break };
            self.open(rank, site);
        }
        let Some(leader) = &self.leader else { return Ok(()) };
        // A path that is being tried again does not count, or the tries of several could overlap for ever.
        let is_hopeful =
            |lane: &Lane| lane.stage == Stage::Up || leader.route(lane.rank).failures == 0;
        let is_untried = |rank| leader.route(rank).failures == 0 && leader.may_open(rank, site);
        if self.open_lanes().any(is_hopeful) || (0..leader.routes.len() as u8).any(is_untried) {
            return Ok(());
        }
        match &self.loss {
            Some(_) if site.is_patient || site.keepalive.is_none() => Ok(()),
            Some(loss) => Err(loss.error),
            None => {
                let errors =
                    leader.routes.iter().filter_map(|route| Some(route.failure.as_ref()?.0));
                Err(no_route(&errors.collect::<Vec<_>>()))
            }
        }
    }

    /// While the ordered lane works: tries the paths that beat it, and keeps the rails and no other lanes.
    pub(super) fn improve(&mut self, site: &mut Site<'_>) {
        let Some(ordered) = self.ordered().filter(|lane| lane.silence == 0 && self.loss.is_none())
        else {
            return;
        };
        let Some(leader) = &mut self.leader else { return };
        for (rank, error) in std::mem::take(&mut leader.causes) {
            let path = &leader.route(rank).candidate;
            site.command(PathCommand::GaveUp(
                path.transport,
                site.devices.name(path.device).map(str::to_owned),
                error,
            ));
        }
        if leader.yields(ordered.transport, site) {
            return;
        }
        let rails = leader.rails(ordered.rank, &self.lanes, site);
        for index in 0..self.lanes.len() {
            let lane = self.lanes[index];
            let is_kept = self.leader.as_ref().is_some_and(|leader| {
                !leader.route(lane.rank).can_reopen()
                    || lane.stage == Stage::Up && leader.followed_on != Some(ordered.id)
            });
            let usage = if rails.contains(&lane.rank) { LaneUse::Rail } else { LaneUse::Standby };
            match lane.stage {
                Stage::Closing => {}
                _ if lane.id == ordered.id => {}
                _ if usage == LaneUse::Standby && lane.rank > ordered.rank && !is_kept => {
                    self.close(lane.id, site)
                }
                Stage::Up if lane.usage != usage && lane.silence == 0 => {
                    self.choose(lane.id, usage, site)
                }
                _ => {}
            }
        }
        // The QPs that a closing worker frees would otherwise go to its other endpoints, for a moment each.
        if site.is_closing && !self.leader.as_ref().is_some_and(|leader| leader.is_busy)
            || site.has_heard_fin
        {
            return;
        }
        for rank in rails {
            if !self.has_lane_on(rank)
                && self.leader.as_ref().is_some_and(|leader| leader.may_open(rank, site))
            {
                self.open(rank, site);
            }
        }
        let is_trying = self.open_lanes().any(|lane| lane.rank < ordered.rank && !lane.is_silent());
        if let Some(rank) = self.next_path(ordered.rank.into(), site).filter(|_| !is_trying) {
            self.open(rank, site);
        }
    }

    /// The leader's paths, best first, or the other end's lanes.
    pub(crate) fn describe(&self, site: &Site<'_>) -> Vec<PathState> {
        let Some(leader) = &self.leader else {
            return self
                .open_lanes()
                .map(|lane| PathState {
                    transport: lane.transport,
                    device: None,
                    lane: Ok(lane.id),
                })
                .collect();
        };
        let ordered = self.ordered().map(|lane| lane.rank);
        let state = |(rank, route): (u8, &Route)| {
            let path = &route.candidate;
            let lane = self.open_lanes().find(|lane| lane.rank == rank);
            let why = match (lane, &route.failure) {
                (Some(lane), _) if lane.is_silent() => "it does not answer".to_owned(),
                (Some(_), _) => "it is connecting".to_owned(),
                (None, Some(failure)) => failure.0.to_string(),
                _ if !leader.is_within_budget(path.transport, site)
                    && ordered.is_none_or(|ordered| rank < ordered) =>
                {
                    format!(
                        "the worker keeps its {} QPs (UCX_RC_MAX_NUM_EPS) for other or busier endpoints",
                        site.policy.max_qps
                    )
                }
                _ => "it is no faster, and stands by".to_owned(),
            };
            let lane = lane.filter(|lane| lane.stage == Stage::Up).map(|lane| lane.id).ok_or(why);
            PathState {
                transport: path.transport,
                device: site.devices.name(path.device).map(str::to_owned),
                lane,
            }
        };
        (0..).zip(&leader.routes).map(state).collect()
    }
}
