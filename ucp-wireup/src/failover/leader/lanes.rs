//! What the leader does with an endpoint's lanes: it looks for one that answers, and then for better ones and rails.

use uct_api::{Error, LaneId, LaneUse, TransportId};

use super::Route;
use crate::PathState;
use crate::choice::no_route;
use crate::failover::{Lane, PathCommand, Paths, SILENT, Site, Stage};
use crate::ticket::{LaneTicket, Membership, Name};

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
    pub(in crate::failover) fn search(
        &mut self,
        is_tick: bool,
        site: &mut Site<'_>,
    ) -> Result<(), Error> {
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
    pub(in crate::failover) fn improve(&mut self, site: &mut Site<'_>) {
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
