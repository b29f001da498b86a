//! Joining the lanes of multipath endpoints to the wireup, which decides about them.

use std::collections::BTreeSet;
use std::time::Instant;

use ucp_core::{NewLane, News, Protocol};
use ucp_wireup::{Input, PathCommand, PathEvent, Target};
use uct_api::{EndpointId, Error, LaneId, LaneUse, LinkId, TransportId};

use super::Engine;
use super::timers::Timer;

/// The devices that have been warned of. Each gets one warning, however many endpoints give it up.
pub(super) type Warned = BTreeSet<String>;

impl Engine {
    pub(super) fn tell_paths(&mut self, ep: EndpointId, event: PathEvent) {
        let now = self.now();
        self.router.wireup.handle_path(ep, event, now);
        self.run_commands();
    }

    /// Passes on what has happened to the lanes, and returns how much that was.
    #[inline(never)]
    pub(super) fn pass_news_on(&mut self) -> usize {
        let mut count = 0;
        while let Some((ep, news)) = self.interfaces.all.next_news() {
            count += 1;
            let event = match news {
                News::Heard(lane) => PathEvent::Heard(lane),
                News::Chosen(lane, usage) => PathEvent::Chosen(lane, usage),
                News::Waiting => PathEvent::Waiting,
                News::Busy => PathEvent::Busy,
                News::Bye => PathEvent::Bye,
                News::Breach(error) => {
                    self.tell_wireup(ep, Input::Failed(error));
                    continue;
                }
            };
            self.tell_paths(ep, event);
        }
        count
    }

    /// An RTS that is out counts as waiting, since its answer needs a path too.
    pub(super) fn tick_paths(&mut self) {
        for ep in self.router.wireup.take_watched() {
            let is_waiting =
                self.interfaces.all.sample(ep) || self.router.protocols.has_announced(ep);
            self.tell_paths(ep, PathEvent::Tick { is_waiting });
        }
    }

    pub(super) fn plan_tick(&mut self, due: Instant) {
        self.timers.set(Timer::Paths, Some(due));
    }

    pub(super) fn carry_out_on_paths(&mut self, ep: EndpointId, command: PathCommand) {
        let (now, transports) = (self.now(), &mut self.interfaces.all);
        match command {
            PathCommand::Open(id, transport, target, bandwidth) => {
                self.open_lane(ep, (id, transport), &target, bandwidth)
            }
            PathCommand::Join(id, transport) => {
                if let Some(link) = self.router.joining.pop_front() {
                    self.join_lane(ep, (id, transport), link, true, None);
                }
            }
            PathCommand::Adopt { answers } => {
                if let Some((link, transport)) =
                    self.router.core.endpoints.get(ep).and_then(|endpoint| endpoint.first_lane())
                {
                    self.join_lane(ep, (LaneId(0), transport), link, answers, None);
                }
            }
            PathCommand::Choose(lane, usage) => self.use_lane(ep, lane, usage, true),
            PathCommand::Follow(lane, usage) => self.use_lane(ep, lane, usage, false),
            PathCommand::Probe(lane) => transports.probe(ep, lane),
            PathCommand::Keepalive(id) => {
                for lane in transports.lanes(ep).into_iter().filter(|lane| lane.id == id) {
                    transports[lane.transport.index()].transport.keepalive(lane.link, now);
                }
                self.trim(ep);
            }
            PathCommand::Close(lane) => transports.abort_lane(ep, lane),
            PathCommand::Bye => transports.say_bye(ep),
            PathCommand::GaveUp(transport, device, cause) => {
                self.warn_of_path(ep, transport, device, cause)
            }
        }
    }

    fn use_lane(&mut self, ep: EndpointId, lane: LaneId, usage: LaneUse, tells_peer: bool) {
        ucs_log::debug!("{ep:?} uses {lane:?} as {usage:?}");
        self.interfaces.all.use_lane(ep, lane, usage, tells_peer);
    }

    fn open_lane(
        &mut self,
        ep: EndpointId,
        (id, transport): (LaneId, TransportId),
        target: &Target,
        bandwidth: u64,
    ) {
        let Some(link) = self.router.core.endpoints.add_path(ep, transport) else { return };
        let result = target.connect(&mut *self.interfaces.all[transport.index()].transport, link);
        self.join_lane(ep, (id, transport), link, false, Some(bandwidth));
        let now = self.now();
        let Err(error) = result else {
            return self.router.wireup.handle(ep, Input::Opened(transport, result), now);
        };
        self.forget_lane(link);
        for event in [PathEvent::Failed(id, error), PathEvent::Drained(id)] {
            self.router.wireup.handle_path(ep, event, now);
        }
    }

    /// Makes a link a lane of its endpoint, and that multipath if it is the first.
    fn join_lane(
        &mut self,
        ep: EndpointId,
        (id, transport): (LaneId, TransportId),
        link: LinkId,
        answers: bool,
        bandwidth: Option<u64>,
    ) {
        let Some(endpoint) = self.router.core.endpoints.get(ep) else { return };
        let transports = &mut self.interfaces.all;
        if !endpoint.is_multipath() {
            transports.begin_multipath(endpoint);
        }
        let bandwidth = bandwidth.unwrap_or(transports[transport.index()].attributes.bandwidth);
        transports.add_lane(ep, NewLane { id, link, transport, bandwidth, answers });
        self.pass_patience_on(ep, link, transport);
    }

    pub(super) fn forget_lane(&mut self, link: LinkId) {
        if self.interfaces.all.remove_lane(link) {
            self.router.core.endpoints.drop_lane(link);
        }
    }

    pub(super) fn pass_patience_on(
        &mut self,
        ep: EndpointId,
        link: LinkId,
        transport: TransportId,
    ) {
        if self.router.wireup.connection(ep).is_some_and(|connection| connection.is_patient()) {
            self.interfaces.all[transport.index()].transport.be_patient(link);
        }
    }

    /// Makes our end of a client's or a server's endpoint outlast an outage.
    pub(crate) fn be_patient(&mut self, ep: EndpointId) {
        self.router.wireup.be_patient(ep);
        for (link, transport) in self.links(ep) {
            self.pass_patience_on(ep, link, transport);
        }
    }

    /// All that an endpoint has.
    pub(super) fn links(&mut self, ep: EndpointId) -> Vec<(LinkId, TransportId)> {
        match self.router.core.endpoints.get(ep) {
            Some(endpoint) if !endpoint.is_multipath() => endpoint.links().collect(),
            _ => self
                .interfaces
                .all
                .lanes(ep)
                .iter()
                .map(|lane| (lane.link, lane.transport))
                .collect(),
        }
    }

    fn warn_of_path(
        &mut self,
        ep: EndpointId,
        transport: TransportId,
        device: Option<String>,
        cause: Error,
    ) {
        let path = self.interfaces.label(transport, device.as_deref());
        let lanes = self.lanes(ep).into_iter().filter(|lane| lane.usage != LaneUse::Standby);
        let instead = lanes.map(|lane| lane.label()).collect::<Vec<_>>().join(" and ");
        let Some(peer) = self.router.core.endpoints.get(ep).map(|endpoint| endpoint.name()) else {
            return;
        };
        let text =
            format!("the endpoint to {peer} does without {path}, and uses {instead}: {cause}");
        // All transports of one device fail together.
        let device = device.or_else(|| self.interfaces.all[transport.index()].device.clone());
        if self.warned.insert(device.unwrap_or(path)) {
            ucs_log::warn!("{text}");
        } else {
            ucs_log::info!("{text}");
        }
    }
}
