//! Keeping a multipath endpoint's [`Paths`] in step with its [`Machine`](crate::Machine).

use std::time::Instant;

use uct_api::{EndpointId, Error, TransportId};

use super::Wireup;
use crate::failover::{Leader, PathEvent, PathState, Paths, Policy, Site};
use crate::{Command, Event, State};

impl Wireup {
    /// Runs `work` on an endpoint's paths, if it is multipath, and then does what follows from that.
    pub(super) fn with_paths<T>(
        &mut self,
        ep: EndpointId,
        now: Instant,
        work: impl FnOnce(&mut Paths, &mut Site<'_>) -> Result<T, Error>,
    ) -> Option<T> {
        let connection = self.connections.get_mut(ep)?;
        let mut site = Site {
            ep,
            now,
            is_patient: connection.is_patient,
            has_heard_fin: connection.machine.has_heard_fin(),
            is_closing: connection.machine.state() == State::Flushing,
            keepalive: self.keepalive,
            policy: self.policy,
            transports: &mut self.transports,
            devices: &self.devices,
            commands: &mut self.commands,
        };
        let paths = connection.paths.as_mut()?;
        let result = work(paths, &mut site);
        connection.transport = connection.transport.map(|last| paths.transport().unwrap_or(last));
        let state = connection.machine.state();
        if matches!(state, State::Draining | State::Closed) {
            return result.ok();
        }

        if paths.needs_tick() && !std::mem::replace(&mut paths.is_watched, true) {
            self.watched.push(ep);
            self.commands.extend(
                (self.watched.len() == 1)
                    .then(|| Command::PlanTick(now + Policy::tick(self.keepalive))),
            );
        }
        if let Err(error) = result {
            self.drive(ep, Event::Failed(error), now);
        }
        result.ok()
    }

    /// Makes an endpoint multipath.
    pub(super) fn begin_paths(&mut self, ep: EndpointId, leader: Option<Leader>, now: Instant) {
        let Some(connection) = self.connections.get_mut(ep) else { return };

        connection.paths = Some(Box::new(Paths::new(leader)));
        self.plan_keepalive(now);
    }

    /// The same for one whose only lane is the link of its connection request.
    pub(super) fn adopt(
        &mut self,
        ep: EndpointId,
        transport: TransportId,
        leader: Option<Leader>,
        now: Instant,
    ) {
        self.begin_paths(ep, leader, now);
        if let Some(connection) = self.connections.get_mut(ep) {
            connection.has_lane = false;
            connection.lanes -= 1;
        }
        self.with_paths(ep, now, |paths, site| {
            paths.adopt(transport, site);
            Ok(())
        });
        self.transports[transport.index()].remove_lane(transport, &mut self.commands);
        self.drive(ep, Event::Connected, now);
    }

    /// Takes what has happened to a multipath endpoint's lanes. Any event is allowed in any state.
    pub fn handle_path(&mut self, ep: EndpointId, event: PathEvent, now: Instant) {
        match (self.connection(ep).map(|connection| connection.state()), event) {
            (Some(State::Draining), PathEvent::Drained(lane)) => {
                let is_last = self.with_paths(ep, now, |paths, site| {
                    let had_lanes = paths.has_lanes();
                    paths.forget(lane, site);
                    Ok(had_lanes && !paths.has_lanes())
                });
                self.commands.extend((is_last == Some(true)).then_some(Command::End(ep)));
            }
            (None | Some(State::Draining | State::Closed), _) => {}
            _ => _ = self.with_paths(ep, now, |paths, site| paths.handle(event, site)),
        }
    }

    /// The endpoints that are due for [`PathEvent::Tick`], at the time of [`Command::PlanTick`].
    pub fn take_watched(&mut self) -> Vec<EndpointId> {
        let watched = std::mem::take(&mut self.watched);
        for &ep in &watched {
            if let Some(paths) = self.connections.get_mut(ep).and_then(|it| it.paths.as_mut()) {
                paths.is_watched = false;
            }
        }
        watched
    }

    /// The paths of a multipath endpoint.
    pub fn paths(&mut self, ep: EndpointId, now: Instant) -> Vec<PathState> {
        self.with_paths(ep, now, |paths, site| Ok(paths.describe(site))).unwrap_or_default()
    }
}
