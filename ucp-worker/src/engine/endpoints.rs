//! Making, flushing and closing endpoints, one or all.

use std::net::SocketAddr;
use std::time::Instant;

use ucp_core::{Handle, Interface, Protocol};
use ucp_wireup::{Address, Input, Options, Role, State, Survey, Wireup};
use uct_api::{Attributes, EndpointId, Error, ErrorKind, PairId};

use super::waiters::{Interest, Sequel};
use super::{Engine, Router};
use crate::Deadline;
use crate::fork::FORKED;

/// What the program's handle has.
pub(crate) type Opened = (EndpointId, PairId);

impl Engine {
    pub(crate) fn connect(&mut self, address: &Address, options: Options) -> Result<Opened, Error> {
        let pair = self.router.wireup.next_pair(address.worker(), options.pairing);
        self.open_endpoint(pair, None, |wireup, new, survey, now| {
            wireup.connect(new, address, options.is_patient, survey, now)
        })
    }

    /// Makes an endpoint, and has `begin` hand it to the wireup. It is an error if that finds no lane.
    pub(super) fn open_endpoint(
        &mut self,
        pair: PairId,
        socket: Option<SocketAddr>,
        begin: impl FnOnce(&mut Wireup, Opened, Survey<'_>, Instant),
    ) -> Result<Opened, Error> {
        let (now, endpoint) = (self.now(), self.router.core.endpoints.open(pair));
        let ep = endpoint.id();
        if let Some(socket) = socket {
            endpoint.set_socket(socket);
        }
        begin(
            &mut self.router.wireup,
            (ep, pair),
            &mut |transport, remote| self.interfaces.paths(transport, remote),
            now,
        );
        self.run_commands();
        let Some(Err(error)) = self.outcome(ep) else { return Ok((ep, pair)) };
        if socket.is_none() && self.router.wireup.refusal().is_none() {
            self.report_explanation(ep);
        }
        self.drop_handle(ep);
        Err(error)
    }

    /// Keeps what a new endpoint sends behind the replies that have gone to the peer's endpoint of its pair.
    pub(crate) fn follow_replies(&mut self, (ep, pair): Opened) {
        let Router { core, wireup, .. } = &mut self.router;
        let passive = wireup
            .passive_end(pair)
            .filter(|&it| core.endpoints.live(it).is_some_and(|it| it.is_used()));
        if let Some(passive) = passive {
            core.endpoints.pause(ep);
            let flush = self.begin_flush(passive, true);
            self.router.protocols.waiters.group(
                &mut self.router.core,
                Sequel::Unpause(ep),
                vec![flush],
            );
            self.serve_now();
        }
    }

    /// Starts a graceful close.
    pub(crate) fn close(&mut self, ep: EndpointId, deadline: Deadline) -> Handle {
        self.tell_wireup(ep, Input::Close(deadline.resolve(self.now())));
        self.serve_now();
        self.closed(ep)
    }

    pub(crate) fn force_close(&mut self, ep: EndpointId) -> Handle {
        self.tell_wireup(ep, Input::Force);
        self.step_for_owner();
        self.await_end(ep, Interest::JustTheEnd)
    }

    /// Starts to wait for the endpoint's end, with no regard to how it ends.
    pub(crate) fn ended(&mut self, ep: EndpointId) -> Handle {
        self.await_end(ep, Interest::JustTheEnd)
    }

    pub(crate) fn hang_up(&mut self, ep: EndpointId) {
        self.router.core.endpoints.hang_up(ep);
        // The peer's reset is then no failure.
        self.tell_wireup(ep, Input::Fin);
        self.serve_now();
    }

    pub(crate) fn has_peer_gone(&self, ep: EndpointId) -> bool {
        self.router.wireup.has_peer_gone(ep)
    }

    pub(crate) fn has_client_left(&mut self, ep: EndpointId) -> bool {
        !self.is_inherited && self.error(ep).is_some()
    }

    /// Whether it is open, and has never sent anything.
    pub(crate) fn is_unused(&mut self, ep: EndpointId) -> bool {
        self.router.core.endpoints.live(ep).is_some_and(|it| !it.is_used())
    }

    /// Starts to wait for the endpoint's end, whoever causes it.
    pub(crate) fn closed(&mut self, ep: EndpointId) -> Handle {
        self.await_end(ep, Interest::Outcome)
    }

    fn await_end(&mut self, ep: EndpointId, interest: Interest) -> Handle {
        let (handle, op) = self.start_wait();
        match (self.outcome(ep), self.router.wireup.connection(ep)) {
            (Some(outcome), _) => self.requests().finish(op, interest.result(outcome)),
            (None, Some(_)) => self.router.protocols.waiters.await_end(ep, op, interest),
            (None, None) => self.requests().succeed(op),
        }
        handle
    }

    /// The program's handle is gone. What the endpoint has accepted is still delivered.
    pub(crate) fn drop_handle(&mut self, ep: EndpointId) {
        self.tell_wireup(ep, Input::Dropped);
        if self.router.wireup.forget_if_unused(ep) {
            self.router.core.endpoints.discard(ep);
            self.run_commands();
        }
        self.serve_now();
    }

    /// How the endpoint has ended, once it has.
    pub(super) fn outcome(&mut self, ep: EndpointId) -> Option<Result<(), Error>> {
        let outcome = self.router.wireup.connection(ep)?.outcome()?;
        let endpoint = self.router.core.endpoints.get(ep)?;
        // The core's error is the same cause, with the peer's name.
        Some(
            outcome
                .map_err(|cause| endpoint.error().unwrap_or(cause))
                .and(endpoint.late_error().map_or(Ok(()), Err)),
        )
    }

    /// Why the endpoint has ended, if it has. One for replies may be gone altogether.
    pub(crate) fn error(&mut self, ep: EndpointId) -> Option<Error> {
        let endpoints = &mut self.router.core.endpoints;
        endpoints.live(ep).is_none().then(|| endpoints.refusal(ep))
    }

    /// The endpoint's transport, unless that is still to be settled.
    pub(crate) fn transport(&self, ep: EndpointId) -> Option<&Interface> {
        self.interfaces.all.get(self.router.wireup.connection(ep)?.transport()?.index())
    }

    /// The attributes of that, or else of the one that it is trying.
    pub(crate) fn likely_attributes(&mut self, ep: EndpointId) -> Option<Attributes> {
        Some(
            self.router
                .core
                .endpoints
                .get(ep)?
                .lane(&mut self.interfaces.all)?
                .interface()
                .attributes,
        )
    }

    pub(crate) fn flush(&mut self, ep: EndpointId) -> Handle {
        let endpoints = &mut self.router.core.endpoints;
        if endpoints.get(ep).is_none_or(|endpoint| endpoint.is_sealed()) {
            let refusal = endpoints.refusal(ep);
            return self.finished(Err(refusal));
        }
        let handle = self.begin_flush(ep, false);
        self.serve_now();
        handle
    }

    /// The endpoint may be closing.
    fn begin_flush(&mut self, ep: EndpointId, round_trip: bool) -> Handle {
        let (handle, op) = self.start_wait();
        self.router.core.flush(
            &mut self.router.protocols,
            &mut self.interfaces.all,
            ep,
            op,
            round_trip,
        );
        handle
    }

    /// The live endpoints that have sent something and, with `unused_too`, the program's other open ones.
    pub(super) fn senders(&mut self, unused_too: bool) -> Vec<EndpointId> {
        let Router { core, wireup, .. } = &mut self.router;
        let wanted = wireup.connections().filter(|&(ep, connection)| {
            let is_ours = connection.role() != Role::Passive;
            core.endpoints
                .live(ep)
                .is_some_and(|it| it.is_used() || is_ours && !it.is_sealed() && unused_too)
        });
        wanted.map(|(ep, _)| ep).collect()
    }

    /// Flushes every endpoint that is open or closing. Without `unused_too`, not one that has nothing to
    /// deliver, and so would only wait for its peer.
    pub(crate) fn flush_all(&mut self, unused_too: bool) -> Handle {
        if self.is_inherited {
            return self.finished(Err(FORKED));
        }
        let flushes =
            self.senders(unused_too).into_iter().map(|ep| self.begin_flush(ep, false)).collect();
        let (handle, op) = self.start_wait();
        self.router.protocols.waiters.group(&mut self.router.core, Sequel::Complete(op), flushes);
        self.serve_now();
        handle
    }

    /// Stops taking endpoints and receives, and closes every endpoint, all at once.
    pub(crate) fn close_all(&mut self, deadline: Deadline) -> Handle {
        let (deadline, (handle, op)) = (deadline.resolve(self.now()), self.start_wait());
        let cause = if self.is_inherited {
            FORKED
        } else {
            Error::new(ErrorKind::Closed, "the worker was closed or dropped")
        };
        for listener in self.router.wireup.listeners.ids() {
            self.stop_listener(listener);
        }
        let Router { core, protocols, wireup, .. } = &mut self.router;
        wireup.refuse_all(cause);
        protocols.on_worker_close(core, cause);
        let open =
            wireup.connections().filter(|(_, connection)| connection.state() != State::Closed);
        let open: Vec<_> = open.map(|(ep, connection)| (ep, connection.is_unconfirmed())).collect();
        // An endpoint that failed earlier has told its own users.
        let failed =
            open.iter().map(|it| it.0).filter(|&ep| core.endpoints.live(ep).is_none()).collect();
        protocols.waiters.await_all_ends(core, op, open.len(), failed);
        for (ep, is_unconfirmed) in open {
            let is_used = self.router.core.endpoints.get(ep).is_some_and(|it| it.is_used());
            self.tell_wireup(ep, Input::Close(deadline));
            // It has nothing to deliver, so it does not wait for a peer that may be stopped.
            if is_unconfirmed && !is_used {
                self.serve_now();
                self.tell_wireup(ep, Input::Force);
            }
        }
        self.serve_now();
        handle
    }
}
