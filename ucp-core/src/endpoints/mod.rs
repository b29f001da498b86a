//! A worker's endpoints: their ids, their lanes, their turns, and the budget that they share.

mod lanes;
mod turns;

use std::collections::VecDeque;

use uct_api::{EndpointId, Error, ErrorKind, PairId, TransportId};

use self::lanes::Lanes;
use crate::credit::Budget;
use crate::{Endpoint, Order, Task};

/// What a worker lets its peers make it hold.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Limits {
    /// Bytes of messages and streams that the program has not taken, over all peers.
    pub unexpected_bytes: usize,
    /// Unmatched RTSs of tagged messages from one endpoint. At that many, its sends wait.
    pub rts: usize,
}

impl Default for Limits {
    fn default() -> Self {
        Self { unexpected_bytes: 64 << 20, rts: 1 << 22 }
    }
}

/// What the core tells the worker, which has the clock and the wireup.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Report {
    /// The endpoint has [failed](Endpoints::fail) with this error.
    Failed(Error),
    /// The peer's FIN has come: it is closing in good order.
    Fin,
    /// The same, and it [waits](Endpoints::hang_up) for us to end the endpoint.
    HungUp,
    /// The peer has all that was sent on this lane before our FIN, or before [`Lane::confirm`](crate::Lane::confirm).
    Flushed(TransportId),
    /// The flush of this epoch waits for the peer's answer. Unless that comes soon, call
    /// [`Endpoints::note_answer`].
    Asked(u64),
}

/// Work for the protocols that waits only for the transports' poll to end.
#[derive(Debug)]
pub(crate) enum Event {
    Task(EndpointId, Task),
    Order(Order),
    Room(EndpointId),
    PeerFlush(EndpointId, u64),
}

/// All endpoints of one worker.
///
/// One that has ended stays here, with its error, for as long as anything refers to it.
#[derive(Debug)]
pub struct Endpoints {
    /// A free one has the id that its next user will get, which nobody knows yet.
    pub(crate) all: Vec<Endpoint>,
    free: Vec<usize>,
    pub(crate) lanes: Lanes,
    pub(crate) due: VecDeque<EndpointId>,
    pub(crate) events: VecDeque<Event>,
    reports: VecDeque<(EndpointId, Report)>,
    /// False only if those three are empty.
    pub(crate) has_work: bool,
    /// Those whose peers wait for room.
    pub(crate) held_back: Vec<EndpointId>,
    pub(crate) budget: Budget,
    pub(crate) max_rts: usize,
}

impl Default for Endpoints {
    fn default() -> Self {
        Self::new(Limits::default())
    }
}

impl Endpoints {
    /// No endpoints.
    pub fn new(limits: Limits) -> Self {
        Self {
            all: Vec::new(),
            free: Vec::new(),
            lanes: Lanes::default(),
            due: VecDeque::new(),
            events: VecDeque::new(),
            reports: VecDeque::new(),
            has_work: false,
            held_back: Vec::new(),
            budget: Budget::new(limits.unexpected_bytes),
            max_rts: limits.rts,
        }
    }

    /// Makes an endpoint that has no lane yet.
    pub fn open(&mut self, pair: PairId) -> &mut Endpoint {
        let index = self.free.pop().unwrap_or(self.all.len());
        match self.all.get_mut(index) {
            Some(endpoint) => *endpoint = Endpoint::new(endpoint.id, pair),
            None => self.all.push(Endpoint::new(EndpointId::new(index as u32, 0), pair)),
        }
        &mut self.all[index]
    }

    /// The endpoint, whether or not it has ended.
    #[inline(always)]
    pub fn get(&mut self, ep: EndpointId) -> Option<&mut Endpoint> {
        self.get_if(ep, |_| true)
    }

    /// The endpoint, unless it has ended.
    #[inline(always)]
    pub fn live(&mut self, ep: EndpointId) -> Option<&mut Endpoint> {
        self.get_if(ep, |endpoint| !endpoint.has_ended)
    }

    /// The endpoint, if it is [direct](Endpoint::is_direct): the start of every send that needs no queue.
    #[inline(always)]
    pub fn direct(&mut self, ep: EndpointId) -> Option<&mut Endpoint> {
        self.get_if(ep, |endpoint| endpoint.is_direct)
    }

    #[inline(always)]
    fn get_if(&mut self, ep: EndpointId, suits: fn(&Endpoint) -> bool) -> Option<&mut Endpoint> {
        match self.all.get_mut(ep.index()) {
            Some(endpoint) if endpoint.id == ep && suits(endpoint) => Some(endpoint),
            _ => None,
        }
    }

    /// All that have not been discarded, by rising index.
    pub fn iter(&self) -> impl Iterator<Item = &Endpoint> {
        self.all.iter().filter(|endpoint| endpoint.is_in_use)
    }

    /// Why an endpoint takes no more operations.
    #[cold]
    pub fn refusal(&mut self, ep: EndpointId) -> Error {
        let closed = Error::new(ErrorKind::Closed, "the endpoint was closed");
        self.get(ep).map_or(closed, |it| it.error().unwrap_or(closed.with_peer(it.name())))
    }

    /// Frees an endpoint that has no lane, as soon as it holds no message.
    pub fn discard(&mut self, ep: EndpointId) {
        if let Some(endpoint) = self.get(ep) {
            endpoint.is_in_use = false;
            self.free_if_unused(ep);
        }
    }

    pub(crate) fn free_if_unused(&mut self, ep: EndpointId) {
        if let Some(endpoint) = self.get(ep).filter(|it| !it.is_in_use && it.holds_nothing()) {
            *endpoint = Endpoint::new(ep.successor(), endpoint.pair());
            endpoint.is_in_use = false;
            self.free.push(ep.index());
        }
    }

    /// Ends an endpoint. The first cause stands, and is [reported](Report::Failed) once.
    #[cold]
    pub fn fail(&mut self, ep: EndpointId, error: Error) {
        let Some(endpoint) = self.live(ep) else { return };
        let error = error.of_link_to(endpoint.name());
        endpoint.extras().error = Some(error);
        endpoint.has_ended = true;
        endpoint.seal();
        self.all[ep.index()].accounts.close(&mut self.budget);
        self.report(ep, Report::Failed(error));
    }

    pub(crate) fn report(&mut self, ep: EndpointId, report: Report) {
        self.reports.push_back((ep, report));
        self.has_work = true;
    }

    /// Whether there is a report.
    #[inline]
    pub fn has_report(&self) -> bool {
        !self.reports.is_empty()
    }

    /// The oldest report.
    #[inline]
    pub fn next_report(&mut self) -> Option<(EndpointId, Report)> {
        self.reports.pop_front()
    }

    pub(crate) fn post(&mut self, event: Event) {
        self.events.push_back(event);
        self.has_work = true;
    }

    #[inline]
    pub(crate) fn update_has_work(&mut self) {
        self.has_work = self.due.len() | self.events.len() | self.reports.len() != 0;
    }
}

#[cfg(test)]
mod tests;
