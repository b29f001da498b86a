//! Asking peers whether they are alive, on transports that cannot tell otherwise.
//!
//! All of a worker's probes fall due together. So an idle worker seldom wakes, and a link needs no timer.

use std::time::Instant;

use ucp_core::TransportId;
use ucp_wireup::Event;
use uct_api::LinkId;

use super::Engine;

impl Engine {
    /// Makes sure that the links of this transport will be probed, if they need it.
    pub(super) fn plan_probes(&mut self, transport: TransportId) {
        if self.next_probe.is_none()
            && self.plane.ports[transport.index()].attributes.needs_keepalive
        {
            self.next_probe =
                self.config.keepalive.and_then(|time| self.now().checked_add(time / 4));
        }
    }

    pub(super) fn run_probes(&mut self, now: Instant) {
        if self.next_probe.take_if(|due| *due <= now).is_none() {
            return;
        }
        let links: Vec<LinkId> = self.plane.router.ends.table.iter_mut().map(|end| end.0).collect();
        for link in links {
            let transport = self.plane.router.core.lanes.live(link).map(|lane| lane.transport);
            let needs_keepalive =
                |id: &TransportId| self.plane.ports[id.index()].attributes.needs_keepalive;
            if let Some(transport) = transport.filter(needs_keepalive) {
                self.handle(link, Event::ProbeDue);
                self.plan_probes(transport);
            }
        }
    }
}
