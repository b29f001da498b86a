//! Listeners, and the connection requests that wait for the program's verdict.
//!
//! A request may be *referred* to another worker. Its connection then moves there, so that the client needs no
//! port. Where the manager cannot hand a request over, that worker opens a lane to the client on another
//! transport instead, and the client drops its request.

use std::collections::{BTreeMap, VecDeque};
use std::net::SocketAddr;
use std::sync::{Arc, Mutex, PoisonError, Weak};

use uct_api::{CallId, DetachedRequest, Error, ErrorKind, ListenerId, TransportId, WorkerId};

use crate::{ClientData, RequestId};

/// A client that waits to be accepted.
#[derive(Clone, Debug)]
pub struct ConnRequest {
    /// `None` if it is with another worker's connection manager.
    pub(crate) id: Option<RequestId>,
    /// Where it comes from.
    pub from: SocketAddr,
    /// What it has sent.
    pub data: ClientData,
}

impl ConnRequest {
    /// Its name in our connection manager.
    pub fn id(&self) -> Option<RequestId> {
        self.id
    }
}

/// A detached request, until it is accepted or the listener's worker closes.
type Parked = Mutex<Option<DetachedRequest>>;

/// A request that any worker may accept. Dropping one that was detached rejects the client.
#[derive(Debug)]
pub struct Referred {
    /// Its id means something only to the listener's worker.
    pub request: ConnRequest,
    custody: Custody,
}

/// Where a referred request's connection is.
#[derive(Debug)]
enum Custody {
    /// Here. It came out of the transport with this name.
    Detached(&'static str, Arc<Parked>),
    /// Still with the manager of this worker.
    Listener(WorkerId),
    /// The request was over before it was referred.
    Lost(Error),
}

impl Referred {
    /// Makes it a request of this worker. `attach` hands a detached connection to the worker's own transport
    /// of that name.
    ///
    /// # Errors
    /// If this worker cannot take the connection over.
    pub fn bring_to(
        self,
        worker: WorkerId,
        attach: impl FnOnce(&'static str, DetachedRequest) -> Result<RequestId, Error>,
    ) -> Result<ConnRequest, Error> {
        let gone = Error::new(ErrorKind::Closed, "the listener's worker was closed");
        let id = match self.custody {
            Custody::Detached(transport, parked) => {
                take(&parked).ok_or(gone).and_then(|detached| attach(transport, detached)).map(Some)
            }
            Custody::Listener(listener) => Ok(self.request.id.filter(|_| listener == worker)),
            Custody::Lost(error) => Err(error),
        };
        Ok(ConnRequest {
            id: id.map_err(|error| error.with_peer(self.request.from))?,
            ..self.request
        })
    }

    /// The request, if it is still with this worker's connection manager.
    pub fn kept_by(self, worker: WorkerId) -> Option<ConnRequest> {
        matches!(self.custody, Custody::Listener(listener) if listener == worker)
            .then_some(self.request)
    }
}

fn take(parked: &Parked) -> Option<DetachedRequest> {
    parked.lock().unwrap_or_else(PoisonError::into_inner).take()
}

#[derive(Debug)]
struct Listener {
    manager: TransportId,
    requests: VecDeque<ConnRequest>,
}

/// A worker's listeners.
#[derive(Debug, Default)]
pub struct Listeners {
    all: BTreeMap<u64, Listener>,
    made: u64,
    parked: Vec<Weak<Parked>>,
}

impl Listeners {
    /// The error of a listener that is gone.
    pub const STOPPED: Error = Error::new(ErrorKind::Closed, "the listener was closed");

    /// Adds a listener on this transport.
    pub fn add(&mut self, manager: TransportId) -> ListenerId {
        self.made += 1;
        self.all.insert(self.made, Listener { manager, requests: VecDeque::new() });
        ListenerId(self.made)
    }

    /// Removes a listener, and gives its transport and the requests that must be rejected.
    pub fn remove(&mut self, listener: ListenerId) -> Option<(TransportId, VecDeque<ConnRequest>)> {
        self.all.remove(&listener.0).map(|listener| (listener.manager, listener.requests))
    }

    /// All of them.
    pub fn ids(&self) -> Vec<ListenerId> {
        self.all.keys().copied().map(ListenerId).collect()
    }

    /// Whether a request waits. `None` if the listener is gone.
    pub fn has_request(&self, listener: ListenerId) -> Option<bool> {
        self.all.get(&listener.0).map(|listener| !listener.requests.is_empty())
    }

    /// Takes the request that has waited longest.
    pub fn next_request(&mut self, listener: ListenerId) -> Option<ConnRequest> {
        self.all.get_mut(&listener.0)?.requests.pop_front()
    }

    /// A request has come. After an error, [turn it away](crate::Wireup::turn_away).
    ///
    /// # Errors
    /// If the request is malformed, or cannot be kept.
    pub fn on_request(
        &mut self,
        (listener, id): (ListenerId, CallId),
        from: SocketAddr,
        private_data: &[u8],
        wire_version: u8,
    ) -> Result<(), Error> {
        let data = ClientData::unpack(private_data, wire_version)?;
        let listener = self.all.get_mut(&listener.0).ok_or(Self::STOPPED)?;
        let id = Some(RequestId { manager: listener.manager, id });
        listener.requests.push_back(ConnRequest { id, from, data });
        Ok(())
    }

    /// A client has left before it had a verdict.
    pub fn on_disconnect(&mut self, listener: ListenerId, id: CallId) {
        if let Some(listener) = self.all.get_mut(&listener.0) {
            listener.requests.retain(|request| request.id.is_none_or(|its| its.id != id));
        }
    }

    /// Leaves a request of this worker to any. `detached` is what its manager has made of it, with that one's name.
    pub fn refer(
        &mut self,
        worker: WorkerId,
        request: ConnRequest,
        detached: Result<(&'static str, DetachedRequest), Error>,
    ) -> Referred {
        let custody = match detached {
            Ok((transport, detached)) => {
                if self.parked.len() == self.parked.capacity() {
                    self.parked.retain(|parked| parked.strong_count() > 0);
                }
                let parked = Arc::new(Mutex::new(Some(detached)));
                self.parked.push(Arc::downgrade(&parked));
                Custody::Detached(transport, parked)
            }
            Err(error) if error.kind() == ErrorKind::Unsupported => Custody::Listener(worker),
            Err(error) => Custody::Lost(error),
        };
        Referred { request, custody }
    }

    /// Rejects the detached requests that nobody has accepted, so that no client waits for a server that has closed.
    pub(crate) fn reject_referred(&mut self) {
        for parked in self.parked.drain(..).filter_map(|parked| parked.upgrade()) {
            drop(take(&parked));
        }
    }
}
