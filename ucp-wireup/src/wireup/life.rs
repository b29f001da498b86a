//! Keeping an endpoint's lanes in step with its [`Machine`](crate::Machine).

use std::time::Instant;

use uct_api::{EndpointId, TransportId};

use crate::{Action, Command, Event, Input, Role, State, Wireup};

impl Wireup {
    /// Takes what has happened to an endpoint. Any input is allowed in any state.
    pub fn handle(&mut self, ep: EndpointId, input: Input, now: Instant) {
        let Some(connection) = self.connections.get_mut(ep) else { return };
        let newest = connection.transport.filter(|_| connection.has_lane);
        match input {
            Input::Close(deadline) => {
                self.commands.push_back(Command::Seal(ep));
                self.drive(ep, Event::Close(deadline), now);
            }
            Input::Dropped => {
                let is_duplex =
                    std::mem::take(&mut connection.has_handle) && connection.role == Role::Duplex;
                // No other endpoint can have the id of a client or a server, and so read its stream.
                self.commands.extend(is_duplex.then_some(Command::Abandon(ep, connection.pair)));
                self.handle(ep, Input::Close(None), now);
            }
            Input::Force => self.drive(ep, Event::Force, now),
            Input::Failed(error) => self.drive(ep, Event::Failed(error), now),
            Input::Deadline => self.drive(ep, Event::Timer, now),
            Input::Fin => connection.machine.hear_fin(),
            Input::Opened(transport, _) if connection.paths.is_some() => {
                self.join_pair(ep, transport);
                self.drive(ep, Event::Connected, now);
            }
            Input::Opened(transport, result) => self.on_opened(ep, transport, result, now),
            Input::Flushed(_) if connection.paths.is_some() => self.drive(ep, Event::Flushed, now),
            Input::Accepted(lane, _) | Input::Flushed(lane) | Input::LaneFailed(lane, _)
                if newest != Some(lane) => {}
            Input::Accepted(transport, version) => self.on_accepted(ep, transport, version, now),
            Input::Flushed(_) => self.on_flushed(ep, now),
            Input::LaneFailed(transport, error) => self.on_lane_failed(ep, transport, error, now),
            Input::LaneDrained(_) if connection.lanes == u8::from(connection.has_lane) => {}
            Input::LaneDrained(transport) => {
                connection.lanes -= 1;
                let has_ended = connection.lanes == 0 && connection.state() == State::Draining;
                self.transports[transport.index()].remove_lane(transport, &mut self.commands);
                self.commands.extend(has_ended.then_some(Command::End(ep)));
            }
            Input::Ended { .. }
                if connection.has_lanes() || connection.state() != State::Draining => {}
            Input::Ended { lost_sends, cause } => {
                if connection.transport.is_some() {
                    self.pairs.end(connection.pair, ep, cause, &mut self.commands);
                }
                self.drive(ep, Event::Drained { lost_sends }, now);
            }
        }
    }

    /// Forgets an endpoint if it has ended and has no handle, and says whether it has. Call it after
    /// [`Command::Closed`] and [`Input::Dropped`], once its outcome has been told.
    pub fn forget_if_unused(&mut self, ep: EndpointId) -> bool {
        let is_unused =
            self.connection(ep).is_some_and(|it| !it.has_handle && it.state() == State::Closed);
        let Some(connection) = is_unused.then(|| self.connections.remove(ep)).flatten() else {
            return false;
        };
        if connection.transport.is_some() {
            self.pairs.leave(connection.pair, connection.role, &mut self.commands);
        }
        true
    }

    /// Feeds the machine, and turns its action into commands.
    pub(super) fn drive(&mut self, ep: EndpointId, event: Event, now: Instant) {
        let Some(connection) = self.connections.get_mut(ep) else { return };
        let before = connection.machine.deadline();
        let action = connection.machine.handle(event, now);
        let (after, state) = (connection.machine.deadline(), connection.state());
        self.commands.extend((after != before).then_some(Command::SetDeadline(ep, after)));
        match (action, connection.transport) {
            (Some(Action::Release), Some(transport)) => {
                self.commands.push_back(Command::LaneUp(ep, transport));
                self.commands.extend((state == State::Flushing).then_some(Command::Flush(ep)));
            }
            (Some(Action::Flush), _) => self.commands.push_back(Command::Flush(ep)),
            (Some(Action::Keepalive), Some(transport)) => {
                self.commands.push_back(Command::Keepalive(ep, transport));
            }
            (Some(Action::Abort(error)), _) => {
                let has_no_lane = !connection.has_lanes();
                self.commands.push_back(Command::Fail(ep, error));
                self.drop_lane(ep);
                self.with_paths(ep, now, |paths, site| {
                    paths.close_all(site);
                    Ok(())
                });
                self.abandon_setup(ep);
                self.commands.extend(has_no_lane.then_some(Command::End(ep)));
            }
            (Some(Action::Finish), _) => self.commands.push_back(Command::Closed(ep)),
            _ => {}
        }
    }

    /// An endpoint takes its place in its pair with its first link. So a connect that fails at once shifts no later pair.
    pub(super) fn join_pair(&mut self, ep: EndpointId, transport: TransportId) {
        if let Some(connection) = self.connections.get_mut(ep).filter(|it| it.transport.is_none()) {
            connection.transport = Some(transport);
            self.pairs.join(connection.pair, connection.role, ep);
        }
    }

    /// Counts a lane that a transport has taken. It replaces the endpoint's present one.
    pub(super) fn add_lane(&mut self, ep: EndpointId, transport: TransportId, now: Instant) {
        self.drop_lane(ep);
        self.join_pair(ep, transport);
        let Some(connection) = self.connections.get_mut(ep) else { return };
        connection.transport = Some(transport);
        connection.has_lane = true;
        connection.lanes += 1;
        let used = &mut self.transports[transport.index()];
        used.add_lane(transport, &mut self.commands);
        if used.attributes.needs_keepalive {
            self.plan_keepalive(now);
        }
    }

    pub(super) fn drop_lane(&mut self, ep: EndpointId) {
        if let Some(connection) = self.connections.get_mut(ep)
            && std::mem::take(&mut connection.has_lane)
        {
            self.commands.extend(connection.transport.map(|lane| Command::LaneDown(ep, lane)));
        }
    }
}
