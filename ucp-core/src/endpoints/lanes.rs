//! Adding lanes to endpoints, and dropping them.

use uct_api::{EndpointId, LinkId, TransportId};

use crate::endpoint::Turn;
use crate::{Endpoint, Endpoints};

/// Whose each link is, by its index.
#[derive(Debug, Default)]
pub(crate) struct Lanes {
    owners: Vec<EndpointId>,
    /// The ids that the next links get.
    free: Vec<LinkId>,
}

impl Lanes {
    /// A transport reports nothing of a link that has drained, so the index is enough.
    #[inline(always)]
    pub(crate) fn owner(&self, link: LinkId) -> Option<EndpointId> {
        self.owners.get(link.index()).copied()
    }
}

impl Endpoints {
    /// The endpoint that a link belongs to, even if that has ended.
    #[inline(always)]
    pub fn owner(&mut self, link: LinkId) -> Option<&mut Endpoint> {
        self.all.get_mut(self.lanes.owner(link)?.index())
    }

    /// The same, unless it has ended.
    #[inline(always)]
    pub fn live_owner(&mut self, link: LinkId) -> Option<&mut Endpoint> {
        self.owner(link).filter(|endpoint| !endpoint.has_ended)
    }

    /// Names the link of a multipath endpoint's next lane. The first stands for them all.
    pub fn add_path(&mut self, ep: EndpointId, transport: TransportId) -> Option<LinkId> {
        if self.get(ep)?.has_lane { self.add_link(ep) } else { self.add_lane(ep, transport) }
    }

    fn add_link(&mut self, ep: EndpointId) -> Option<LinkId> {
        self.get(ep)?;
        let Lanes { owners, free } = &mut self.lanes;
        let link = free.pop().unwrap_or(LinkId::new(owners.len() as u32, 0));
        owners.resize(owners.len().max(link.index() + 1), ep);
        owners[link.index()] = ep;
        Some(link)
    }

    /// Gives an endpoint a lane on a transport where it has none, and returns the name of its link. The first
    /// is the ordered lane.
    pub fn add_lane(&mut self, ep: EndpointId, transport: TransportId) -> Option<LinkId> {
        let link = self.add_link(ep)?;
        let endpoint = &mut self.all[ep.index()];
        if endpoint.has_lane {
            endpoint.extras().lanes.push((link, transport));
        } else {
            endpoint.link = link;
            endpoint.transport = transport;
            endpoint.has_lane = true;
        }
        Some(link)
    }

    /// Makes the endpoint's lane on this transport its ordered lane.
    pub fn promote_lane(&mut self, ep: EndpointId, transport: TransportId) {
        let Some(endpoint) = self.get(ep) else { return };
        let Some(lanes) = endpoint.extras.as_mut().map(|extras| &mut extras.lanes) else { return };
        let Some(position) = lanes.iter().position(|lane| lane.1 == transport) else { return };
        let (link, _) = lanes.remove(position);
        lanes.extend(endpoint.has_lane.then_some((endpoint.link, endpoint.transport)));
        endpoint.link = link;
        endpoint.transport = transport;
        endpoint.has_lane = true;
        endpoint.writer = None;
    }

    /// Forgets the writer of the endpoint's lane on this transport, if it has [taken](Endpoint::take_writer) that.
    pub fn drop_writer(&mut self, ep: EndpointId, transport: TransportId) {
        if let Some(endpoint) = self.get(ep).filter(|endpoint| endpoint.transport == transport) {
            endpoint.writer = None;
        }
    }

    /// The same for all lanes.
    pub fn drop_writers(&mut self) {
        for endpoint in &mut self.all {
            endpoint.writer = None;
        }
    }

    /// Drops a lane that has drained, or that its transport never took.
    pub fn drop_lane(&mut self, link: LinkId) {
        let Some(endpoint) = self.owner(link) else { return };
        if endpoint.link == link {
            endpoint.has_lane = false;
            endpoint.turn = Turn::Paused;
            endpoint.is_direct = false;
        } else if let Some(extras) = &mut endpoint.extras {
            extras.lanes.retain(|lane| lane.0 != link);
        }
        self.lanes.owners[link.index()] = EndpointId::NONE;
        self.lanes.free.push(LinkId::new(link.index() as u32, link.generation().wrapping_add(1)));
    }
}
