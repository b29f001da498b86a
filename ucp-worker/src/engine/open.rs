//! Opening links.

use std::time::Duration;

use ucp_core::{TransportId, WIRE_VERSION};
use ucp_wireup::{Address, Machine, State};
use uct_api::{Error, LinkId, Ticket, WorkerId};

use super::ends::Role;
use super::{Engine, Plane};

impl Engine {
    /// Opens a link to a worker on the best transport that reaches it.
    pub(crate) fn connect(&mut self, address: &Address) -> Result<LinkId, Error> {
        let peer = address.worker();
        ucp_wireup::check_answer(&[address.wire_version()], WIRE_VERSION)
            .map_err(|e| e.with_peer(peer))?;
        let link = self.new_lane(TransportId(0), peer)?;
        match self.connect_lane(link, address, Ticket::NONE, Duration::MAX) {
            Ok(()) => self.adopt(link, Role::Active, Machine::open()),
            Err(error) => {
                self.report_explanation(link);
                return Err(self.discard_lane(link, error));
            }
        }
        Ok(link)
    }

    pub(super) fn new_lane(
        &mut self,
        transport: TransportId,
        peer: WorkerId,
    ) -> Result<LinkId, Error> {
        let router = &mut self.plane.router;
        if router.closing {
            Err(router.why_closed)
        } else {
            Ok(router.core.lanes.open(transport, peer).id())
        }
    }

    /// Frees a lane that no transport has taken, and returns the error with the peer's name.
    pub(super) fn discard_lane(&mut self, link: LinkId, error: Error) -> Error {
        let lanes = &mut self.plane.router.core.lanes;
        let error = lanes.get(link).map_or(error, |lane| error.with_peer(lane.name()));
        lanes.unpin(link);
        self.pass_log_on();
        error
    }

    /// Connects a lane by the cheapest route that works, among those that cost less than `ceiling`.
    pub(super) fn connect_lane(
        &mut self,
        link: LinkId,
        address: &Address,
        ticket: Ticket,
        ceiling: Duration,
    ) -> Result<(), Error> {
        let ours = self.carriers().map(|(index, port)| (index, port.name, &port.attributes));
        let mut errors = Vec::new();
        for route in ucp_wireup::routes(ours, address).into_iter().filter(|r| r.cost < ceiling) {
            let Plane { ports, router, .. } = &mut self.plane;
            let port = &mut ports[route.transport];
            match (port.transport.connect(link, route.remote, ticket), router.core.lanes.get(link))
            {
                (Ok(()), Some(lane)) => {
                    lane.transport = TransportId(route.transport as u8);
                    ucs_log::debug!("connecting to {} over {}", lane.name(), port.name);
                    self.note_choice(link, address, &errors);
                    return Ok(());
                }
                (result, _) => errors.extend(result.err().map(|error| (route.transport, error))),
            }
        }
        self.note_choice(link, address, &errors);
        Err(ucp_wireup::no_route(&errors.iter().map(|failed| failed.1).collect::<Vec<_>>()))
    }

    /// Starts the life of a lane that its transport has taken, and that an `Endpoint` will name.
    pub(super) fn adopt(&mut self, link: LinkId, role: Role, machine: Machine) {
        let router = &mut self.plane.router;
        router.core.lanes.pin(link);
        let Some(lane) = router.core.lanes.get(link) else { return };
        if machine.state() == State::Connecting {
            lane.hold_back();
        }
        let transport = lane.transport;
        router.ends.insert(link, lane.peer, role, machine).has_handle = true;
        self.carry(link, transport);
        self.report_choice(link);
        self.pass_log_on();
    }

    /// The link is on this transport from now on.
    pub(super) fn carry(&mut self, link: LinkId, transport: TransportId) {
        self.link_added(transport);
        self.trim_behind(link);
        self.plan_probes(transport);
        self.set_timer(link);
    }
}
