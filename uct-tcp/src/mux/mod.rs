//! Links, as channels of established connections.
//!
//! Operations and incoming frames only note what must be done: they put a connection on the `dirty`
//! list, or defer an event. [`Mux::serve_dirty`] then does it, at most once per poll for each
//! connection. So many messages share a write, and an idle connection costs nothing.

#[allow(unsafe_code)]
mod borrowed;
mod closing;
mod connection;
mod credit;
mod flush;
mod hot;
mod inbox;
mod link;
mod opening;
mod outbox;
mod pool;
mod receive;
mod room;
mod send;

use std::collections::{BTreeSet, VecDeque};
use std::time::Instant;

use uct_api::{Busy, Identity, LinkId, LinkMap, Sink, WorkerId};

pub(crate) use self::borrowed::Borrowed;
use self::connection::Connections;
use self::hot::Hot;
use self::inbox::ReadBuffer;
pub(crate) use self::link::ConnectArgs;
use self::link::{Deferred, Link, State};
use self::pool::Pool;
use crate::net::ConnectionId;
use crate::timeouts::Timeouts;

pub(crate) struct Mux {
    identity: Identity,
    links: LinkMap<Link>,
    connections: Connections,
    /// The connections that take new links, by the worker that their peer says it is.
    by_worker: BTreeSet<(WorkerId, ConnectionId)>,
    /// Connections with something to write or to decide.
    dirty: VecDeque<ConnectionId>,
    /// Connections that epoll found readable, in the order that they get their turn.
    ready: VecDeque<ConnectionId>,
    deferred: VecDeque<Deferred>,
    /// Links that lost their connection before they were accepted, and need another.
    pub(crate) to_reopen: Vec<(LinkId, ConnectArgs)>,
    /// For an open connection, when to poll its flushes. For a closing one, when to give up.
    pub(crate) timeouts: Timeouts<ConnectionId>,
    buffer: ReadBuffer,
    pool: Pool,
    hot: Hot,
    /// Rises with each poll that follows a send. The sends between two polls are a burst.
    burst: u64,
    /// False once the process is ending: no poll may follow a send.
    gathers: bool,
    /// The events given to the sink since [`Mux::deliver_deferred`].
    events: usize,
}

impl Mux {
    pub(crate) fn new(identity: Identity, now: Instant) -> Self {
        Self {
            identity,
            links: LinkMap::default(),
            connections: Connections::default(),
            by_worker: BTreeSet::new(),
            dirty: VecDeque::new(),
            ready: VecDeque::new(),
            deferred: VecDeque::new(),
            to_reopen: Vec::new(),
            timeouts: Timeouts::new(now),
            buffer: ReadBuffer::default(),
            pool: Pool::default(),
            hot: Hot::default(),
            burst: 1,
            gathers: true,
            events: 0,
        }
    }

    /// Ends the burst, and serves each dirty connection once.
    #[inline]
    pub(crate) fn serve_dirty(&mut self) {
        self.burst += 1;
        for _ in 0..self.dirty.len() {
            if let Some(id) = self.dirty.pop_front() {
                self.serve(id);
            }
        }
    }

    fn serve(&mut self, id: ConnectionId) {
        let Some(connection) = self.connections.get_mut(id) else { return };
        connection.is_dirty = false;
        self.close_if_unused(id);
        self.request_ack(id);
        self.write_out(id);
    }

    fn mark_dirty(&mut self, id: ConnectionId) {
        if let Some(connection) = self.connections.get_mut(id) {
            connection.mark_dirty(&mut self.dirty);
        }
    }

    /// Delivers the deferred events. Returns how many events the sink has had since the last call.
    #[inline]
    pub(crate) fn deliver_deferred(&mut self, sink: &mut dyn Sink) -> usize {
        while let Some(event) = self.deferred.pop_front() {
            let state = |link| self.links.get(link).map(|link| link.state);
            match event {
                Deferred::Writable(link) if matches!(state(link), Some(State::Open(_))) => {
                    sink.writable(link);
                }
                Deferred::Failed(link, error) if state(link).is_some() => sink.failed(link, error),
                Deferred::Completed(link, token, result) => sink.completed(link, token, result),
                Deferred::Drained(link) => sink.drained(link),
                Deferred::Writable(_) | Deferred::Failed(..) => continue,
            }
            self.events += 1;
        }
        std::mem::take(&mut self.events)
    }

    /// Returns every connection to the epoll set. `Busy` if there is work that epoll would miss.
    pub(crate) fn arm(&mut self) -> Result<(), Busy> {
        self.attach_hot();
        self.serve_dirty();
        if self.has_work() { Err(Busy) } else { Ok(()) }
    }

    /// Whether there is something to do that epoll would not report.
    #[inline]
    pub(crate) fn has_work(&self) -> bool {
        !(self.dirty.is_empty() && self.ready.is_empty() && self.deferred.is_empty())
            || self.is_paused()
    }
}
