//! Feeding the wireup, and carrying out its commands.

use std::time::Duration;

use ucp_core::{Lane, Protocol, Remains, Report};
use ucp_wireup::{Command, Input, PathEvent, Role};
use uct_api::{EndpointId, Error, ErrorKind, LinkId, TransportId};

use super::{Engine, Interfaces, Router, Timer};

/// After so long without an answer to a flush, the peer counts as stopped, and the sends as not matched.
const ANSWER_GRACE: Duration = Duration::from_millis(250);
/// A worker with up to so many lanes trims no endpoint.
const FEW: usize = 64;

impl Engine {
    /// Passes on the core's reports, and runs what the sink has left for later. Returns how many there were.
    #[inline(never)]
    pub(super) fn run_deferred(&mut self) -> usize {
        let mut done = 0;
        loop {
            if let Some((ep, report)) = self.router.core.endpoints.next_report() {
                match report {
                    Report::Failed(error) => self.tell_wireup(ep, Input::Failed(error)),
                    Report::Fin => self.tell_wireup(ep, Input::Fin),
                    Report::HungUp => {
                        self.is_hung_up_on = true;
                        self.tell_wireup(ep, Input::Fin);
                        self.tell_wireup(
                            ep,
                            Input::Failed(Error::new(
                                ErrorKind::Reset,
                                "the peer has closed the endpoint",
                            )),
                        );
                    }
                    Report::Flushed(transport) => self.tell_wireup(ep, Input::Flushed(transport)),
                    Report::Asked(epoch) => {
                        self.timers
                            .set(Timer::FlushAnswer(ep, epoch), Some(self.now() + ANSWER_GRACE));
                    }
                }
                done += 1;
            } else if self.interfaces.all.has_news() {
                done += self.pass_news_on();
            } else if let Some(mut queue) = self.router.deferred.take() {
                queue.set_once_limit(usize::MAX);
                done += queue.dispatch(self);
            } else {
                return done;
            }
        }
    }

    pub(super) fn tell_wireup(&mut self, ep: EndpointId, input: Input) {
        let now = self.now();
        // A failure that is known already comes before whatever else happens to the endpoint.
        if let Some(error) =
            self.router.core.endpoints.get(ep).and_then(|endpoint| endpoint.error())
        {
            self.router.wireup.handle(ep, Input::Failed(error), now);
        }
        self.router.wireup.handle(ep, input, now);
        self.run_commands();
    }

    pub(super) fn run_commands(&mut self) {
        while let Some(command) = self.router.wireup.poll_action() {
            self.carry_out(command);
        }
        self.pass_log_on();
    }

    fn carry_out(&mut self, command: Command) {
        let now = self.now();
        let Router { core, protocols, .. } = &mut self.router;
        match command {
            Command::Connect(ep, transport, target) => {
                self.add_lane(ep, transport, |interfaces, link| {
                    let interface = &mut interfaces.all[transport.index()];
                    ucs_log::debug!(
                        "connecting to worker {} over {}",
                        target.identity.id,
                        interface.name
                    );
                    target.connect(&mut *interface.transport, link)
                })
            }
            Command::Dial(ep, transport, server, private_data) => {
                let mut local = self.local_socket;
                self.add_lane(ep, transport, |interfaces, link| {
                    local = interfaces.manager(transport)?.dial_from(
                        link,
                        (local, server),
                        &private_data,
                    )?;
                    Ok(())
                });
                self.local_socket = local;
            }
            Command::Accept(ep, request, private_data) => {
                self.add_lane(ep, request.manager, |interfaces, link| {
                    interfaces.manager(request.manager)?.accept(request.id, link, &[private_data])
                })
            }
            Command::Reject(request) => self.interfaces.reject(request),
            Command::Confirm(ep, transport) => self.on_lane(ep, transport, |lane| lane.confirm()),
            Command::LaneUp(ep, transport) => {
                core.endpoints.promote_lane(ep, transport);
                if let Some(endpoint) = core.endpoints.live(ep) {
                    // SAFETY: the engine has both. `LaneDown`, `disown` and `close_transports` drop the writer.
                    unsafe { endpoint.take_writer(&mut self.interfaces.all) };
                }
                core.endpoints.unpause(ep);
                self.newest.push_back(ep);
                if let Some(older) =
                    (self.newest.len() > FEW).then(|| self.newest.pop_front()).flatten()
                {
                    self.trim(older);
                }
                self.report_choice(ep);
            }
            Command::LaneDown(ep, transport) => {
                core.endpoints.drop_writer(ep, transport);
                self.on_lane(ep, transport, |lane| {
                    _ = lane.link().map(|(interface, link)| interface.transport.abort(link))
                });
            }
            Command::Keepalive(ep, transport) => {
                self.on_lane(ep, transport, |lane| {
                    if let Some((interface, link)) = lane.link() {
                        interface.transport.keepalive(link, now);
                    }
                });
                self.trim(ep);
            }
            Command::Seal(ep) => _ = core.endpoints.get(ep).map(|endpoint| endpoint.seal()),
            Command::Flush(ep) => core.endpoints.close(ep),
            Command::Fail(ep, error) => {
                core.endpoints.fail(ep, error);
                ucs_log::debug!("an endpoint ends: {}", core.endpoints.refusal(ep));
            }
            Command::End(ep) => self.end(ep),
            Command::Closed(ep) => self.tell_waiters(ep),
            Command::PairEnded(pair, error) => protocols.streams.end_pair(core, pair, error),
            Command::PeerGone(peer, error) => {
                protocols.streams.end_peer(core, peer, error);
                protocols.tags.fail_waiting(core, Some(peer), error);
            }
            Command::Abandon(ep, pair) => protocols.streams.abandon(core, ep, pair),
            Command::Forget(pair) => protocols.streams.forget(core, pair),
            Command::Poll(transport, is_polled) => self.interfaces.set_polled(transport, is_polled),
            Command::SetDeadline(ep, due) => self.timers.set(Timer::Deadline(ep), due),
            Command::Path(ep, command) => self.carry_out_on_paths(ep, command),
            Command::PlanTick(due) => self.plan_tick(due),
            Command::PlanKeepalive(due) => self.timers.set(Timer::Keepalive, Some(due)),
        }
    }

    /// Gives the endpoint a lane, if `open` can make its link.
    fn add_lane(
        &mut self,
        ep: EndpointId,
        transport: TransportId,
        open: impl FnOnce(&mut Interfaces, LinkId) -> Result<(), Error>,
    ) {
        let (now, endpoints) = (self.now(), &mut self.router.core.endpoints);
        let Some(link) = endpoints.add_lane(ep, transport) else { return };
        let result = open(&mut self.interfaces, link).inspect_err(|_| endpoints.drop_lane(link));
        if result.is_ok() {
            self.pass_patience_on(ep, link, transport);
        }
        self.router.wireup.handle(ep, Input::Opened(transport, result), now);
    }

    fn on_lane(
        &mut self,
        ep: EndpointId,
        transport: TransportId,
        work: impl FnOnce(&mut Lane<'_>),
    ) {
        let endpoint = self.router.core.endpoints.get(ep);
        if let Some(mut lane) =
            endpoint.and_then(|it| it.lane_on(transport, &mut self.interfaces.all))
        {
            work(&mut lane);
        }
    }

    pub(super) fn on_link_failed(&mut self, link: LinkId, transport: TransportId, error: Error) {
        if let Some((ep, lane)) = self.interfaces.all.lane_of(link) {
            self.tell_paths(ep, PathEvent::Failed(lane, error));
        } else if let Some(ep) =
            self.router.core.endpoints.owner(link).map(|endpoint| endpoint.id())
        {
            self.tell_wireup(ep, Input::LaneFailed(transport, error));
        }
    }

    /// The transport is done with this link.
    pub(super) fn drop_lane(&mut self, link: LinkId, transport: TransportId) {
        if let Some((ep, lane)) = self.interfaces.all.lane_of(link) {
            self.forget_lane(link);
            self.tell_paths(ep, PathEvent::Drained(lane));
        } else if let Some(ep) =
            self.router.core.endpoints.owner(link).map(|endpoint| endpoint.id())
        {
            self.router.core.endpoints.drop_lane(link);
            self.tell_wireup(ep, Input::LaneDrained(transport));
        }
    }

    /// Fails all that an endpoint has left. A graceful close that has succeeded covers its flushes, and one
    /// by the peer that has lost nothing is no failure of the whole worker's flush.
    fn end(&mut self, ep: EndpointId) {
        self.report_end(ep);
        let now = self.now();
        let Router { core, protocols, wireup, .. } = &mut self.router;
        let error = core.endpoints.refusal(ep);
        let cause = protocols.streams.explain(ep, error);
        // SAFETY: wireup ends an endpoint only once each of its lanes has drained.
        let Remains { lost_sends, flushes } =
            unsafe { core.end(protocols, &mut self.interfaces.all, ep) };
        if let Some(link) =
            core.endpoints.get(ep).and_then(|endpoint| self.interfaces.all.end_multipath(endpoint))
        {
            core.endpoints.drop_lane(link);
        }
        wireup.handle(ep, Input::Ended { lost_sends, cause }, now);
        let was_closing = core.endpoints.get(ep).is_some_and(|endpoint| endpoint.is_closing());
        let outcome = self.outcome(ep).filter(|_| error.kind() != ErrorKind::Cancelled);
        for op in flushes {
            let result = outcome.filter(|_| was_closing || op.has_keeper()).unwrap_or(Err(error));
            self.requests().finish(op, result);
        }
    }

    fn tell_waiters(&mut self, ep: EndpointId) {
        let outcome = self.outcome(ep).unwrap_or(Ok(()));
        let Router { core, protocols, wireup, .. } = &mut self.router;
        if let Some(connection) = wireup.connection(ep).filter(|it| it.transport().is_some()) {
            protocols.waiters.tell_of_end(core, ep, outcome, connection.role() != Role::Passive);
        }
        if wireup.forget_if_unused(ep) {
            core.endpoints.discard(ep);
        }
    }

    /// Frees the room that an endpoint does not use now, if the worker has many.
    ///
    /// Its queues and tables keep their room, so that a busy one never allocates. But a rank of a large job has
    /// thousands that were busy once. So they are trimmed when enough newer ones have come, and at each keepalive.
    pub(super) fn trim(&mut self, ep: EndpointId) {
        let Router { core, protocols, wireup, .. } = &mut self.router;
        if let Some(endpoint) = core.endpoints.live(ep).filter(|_| wireup.lanes() > FEW) {
            endpoint.trim();
            protocols.trim(ep);
        }
    }
}
