//! What a worker does to the lanes of its multipath endpoints.

use uct_api::{EndpointId, LaneId, LaneUse, LinkId, TransportId};

use super::member::{Check, Member};
use super::share::Share;
use super::{Multipath, News, wire};
use crate::{Endpoint, Interface, Transports};

/// A link that becomes a lane.
#[derive(Clone, Copy, Debug)]
pub struct NewLane {
    /// What both ends call it.
    pub id: LaneId,
    /// The link, which may still be connecting.
    pub link: LinkId,
    /// Its transport.
    pub transport: TransportId,
    /// About how many bytes its path carries in a second.
    pub bandwidth: u64,
    /// Whether the peer waits for a first answer on it.
    pub answers: bool,
}

/// A lane, as it is now.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct LaneState {
    /// Its name.
    pub id: LaneId,
    /// Its link.
    pub link: LinkId,
    /// Its transport.
    pub transport: TransportId,
    /// What is sent on it.
    pub usage: LaneUse,
    /// Its part of the bulk data, from 0 to 1.
    pub share: f64,
}

impl Multipath {
    /// Gives the lanes in use a share each, if there are several.
    fn update_roles(&mut self) {
        let ordered = self.members.iter().position(|member| member.usage == LaneUse::Ordered);
        self.ordered = ordered.map(|index| index as u8);
        self.was_used |= ordered.is_some();
        self.transport = ordered.map_or(self.transport, |index| self.members[index].transport);
        let stripes = self.members.iter().filter(|member| member.is_in_use()).count() > 1;
        for member in &mut self.members {
            member.share =
                (stripes && member.is_in_use()).then(|| Box::new(Share::new(member.bandwidth)));
        }
        // What it has under way holds its first chunks up, and would make it look slow.
        if let Some(share) = ordered.and_then(|index| self.members[index].share.as_mut()) {
            share.add(self.outflow.log.acked..self.outflow.log.sent.max(self.outflow.log.acked));
        }
    }

    fn set_use(&mut self, index: usize, usage: LaneUse) {
        let was_in_use = self.members[index].is_in_use();
        if usage == LaneUse::Ordered
            && let Some(old) = self.ordered
        {
            self.members[usize::from(old)].usage = LaneUse::Standby;
        }
        self.members[index].usage = usage;
        if was_in_use || usage == LaneUse::Ordered {
            self.rewind();
        }
        self.update_roles();
    }
}

/// The multipath endpoints. A call that names an endpoint or a lane which is not there does nothing.
impl Transports {
    /// Makes an endpoint multipath, before anything was sent on it. Its link stands for it in the core, until
    /// [`end_multipath`](Self::end_multipath).
    pub fn begin_multipath(&mut self, endpoint: &mut Endpoint) {
        let (ep, link, transport) = (endpoint.id, endpoint.link, endpoint.transport);
        let (outflow, reorder, members) =
            (Default::default(), Default::default(), Vec::with_capacity(1));
        let multipath = Multipath {
            ep,
            link,
            transport,
            members,
            ordered: None,
            was_used: false,
            outflow,
            reorder,
            transfers: None,
            moved: 0,
            is_waiting: false,
            is_busy: false,
            is_due: false,
        };
        endpoint.is_multipath = true;
        self.multipaths.all.insert(ep, multipath);
        self.multipaths.count += 1;
    }

    /// Forgets an endpoint whose lanes have all drained, and returns the link that stood for it.
    pub fn end_multipath(&mut self, endpoint: &mut Endpoint) -> Option<LinkId> {
        let multipath = self.multipaths.all.remove(endpoint.id)?;
        self.multipaths.count -= 1;
        endpoint.is_multipath = false;
        endpoint.transport = multipath.transport;
        Some(multipath.link)
    }

    /// Adds a lane, on standby.
    pub fn add_lane(&mut self, ep: EndpointId, lane: NewLane) {
        let Some((multipath, pending)) = self.multipaths.get_mut(ep) else { return };
        let mut member = Member::new(lane.id, lane.link, lane.transport, lane.bandwidth.max(1));
        member.owed.ack = lane.answers;
        multipath.members.reserve_exact(1);
        multipath.members.push(member);
        if !multipath.was_used && multipath.members.len() == 1 {
            multipath.transport = lane.transport;
        }
        if lane.answers {
            multipath.schedule(pending);
        }
        let owners = &mut self.multipaths.owners;
        owners.resize(owners.len().max(lane.link.index() + 1), EndpointId::NONE);
        owners[lane.link.index()] = ep;
    }

    /// The endpoint and the lane of a link, if it is a multipath one.
    pub fn lane_of(&mut self, link: LinkId) -> Option<(EndpointId, LaneId)> {
        self.multipaths
            .of_link(link)
            .map(|(multipath, lane, _)| (multipath.ep, multipath.members[lane].id))
    }

    fn change(
        &mut self,
        ep: EndpointId,
        lane: LaneId,
        change: impl FnOnce(&mut Multipath, usize, &mut [Interface]),
    ) {
        if let Some((multipath, pending)) = self.multipaths.get_mut(ep)
            && let Some(index) = multipath.position(lane)
        {
            change(multipath, index, &mut self.all);
            multipath.schedule(pending);
        }
    }

    /// Sends on the lane like this from now on. An ordered lane that it replaces goes on standby.
    pub fn use_lane(&mut self, ep: EndpointId, lane: LaneId, usage: LaneUse, tells_peer: bool) {
        self.change(ep, lane, |multipath, index, _| {
            multipath.members[index].owed.usage |= tells_peer;
            multipath.set_use(index, usage);
        });
    }

    /// Has [`News::Heard`] tell if the peer answers on the lane. From the second try on, its host will do.
    pub fn probe(&mut self, ep: EndpointId, lane: LaneId) {
        self.change(ep, lane, |multipath, index, _| {
            let member = &mut multipath.members[index];
            member.is_heard = false;
            member.owed.probe = true;
            member.check = match member.check {
                Check::None => Check::Probed,
                Check::Probed => Check::WantsFlush,
                later => later,
            };
        });
    }

    /// Aborts a lane. What it may have lost goes again over the others.
    pub fn abort_lane(&mut self, ep: EndpointId, lane: LaneId) {
        self.change(ep, lane, |multipath, index, all| {
            if multipath.members[index].is_in_use() {
                multipath.set_use(index, LaneUse::Standby);
            }
            let member = &mut multipath.members[index];
            member.is_aborted = true;
            member.transport(all).abort(member.link);
        });
    }

    /// Forgets a lane that has drained, and says whether the id of its link is free again.
    pub fn remove_lane(&mut self, link: LinkId) -> bool {
        let Some((multipath, index, pending)) = self.multipaths.of_link(link) else { return true };
        multipath.members.remove(index);
        multipath.ordered = multipath
            .members
            .iter()
            .position(|member| member.usage == LaneUse::Ordered)
            .map(|index| index as u8);
        multipath.schedule(pending);
        link != multipath.link
    }

    /// Tells the peer that the endpoint ends, on the lanes that have room for that.
    pub fn say_bye(&mut self, ep: EndpointId) {
        let Some(multipath) = self.multipaths.get(ep) else { return };
        for member in multipath.members.iter().filter(|member| !member.is_aborted) {
            let _ = member.send_words(
                &mut self.all,
                wire::BYE,
                multipath.outflow.log.sent,
                &[multipath.reorder.delivered],
            );
        }
    }

    /// Starts a new period for [`News`], and says whether the endpoint waits for its peer.
    pub fn sample(&mut self, ep: EndpointId) -> bool {
        let Some((multipath, _)) = self.multipaths.get_mut(ep) else { return false };
        for member in &mut multipath.members {
            member.is_heard = false;
        }
        multipath.moved = 0;
        multipath.is_busy = false;
        multipath.is_waiting = multipath.awaits_peer();
        if !multipath.is_waiting {
            multipath.outflow.trim();
        }
        multipath.is_waiting
    }

    /// The lanes of a multipath endpoint that have not drained.
    pub fn lanes(&self, ep: EndpointId) -> Vec<LaneState> {
        let members = self.multipaths.get(ep).map_or(&[][..], |multipath| &multipath.members);
        let weight = |member: &Member| {
            member.share.as_ref().map_or(member.is_in_use().into(), |share| share.weight)
        };
        let total = members.iter().map(weight).sum::<u64>().max(1) as f64;
        let state = |member: &Member| LaneState {
            id: member.id,
            link: member.link,
            transport: member.transport,
            usage: member.usage,
            share: weight(member) as f64 / total,
        };
        members.iter().map(state).collect()
    }

    /// Whether there is [news](Self::next_news).
    #[inline]
    pub fn has_news(&self) -> bool {
        !self.multipaths.pending.news.is_empty()
    }

    /// The oldest news.
    pub fn next_news(&mut self) -> Option<(EndpointId, News)> {
        self.multipaths.pending.news.pop_front()
    }

    /// Whether the worker must not sleep before the next poll.
    pub fn has_work(&self) -> bool {
        self.has_news() || !self.multipaths.pending.due.is_empty()
    }
}
