//! The [`RdmaCm`] over librdmacm.
//!
//! A lookup is a `SIDR_REQ` and its answer a `SIDR_REP`. No identifier has a QP. The kernel
//! repeats a request until it is answered, for about a minute.

mod ids;
mod wire;

use std::collections::HashMap;
use std::io;
use std::net::SocketAddr;
use std::sync::Arc;

use ids::{Channel, Event, Id, Key};
use rdma_core_sys::*;
use ucs_async::{Interest, Poller};
use uct_api::{Error, ErrorKind, LinkId, ListenerId};

use uct_ib::verbs::{CmEvent, RdmaCm, SidrReply, SidrRequest};

/// How many clients may wait for our answer. The kernel holds as many more for each listener.
const MOST_REQUESTS: usize = 1024;
/// How many events one call reads while it finds nothing to report, so that strangers cannot hold it.
const MOST_SKIPPED: usize = 256;

const IN_USE: Error =
    Error::new(ErrorKind::InvalidInput, "the id of the listener or link is in use");

#[derive(Debug)]
enum Role {
    Listener(ListenerId),
    Resolving(LinkId, SocketAddr),
}

/// The connection manager of a [`Card`](crate::Card).
#[derive(Debug)]
pub struct CardCm {
    ids: HashMap<Key, (Id, Role)>,
    listeners: HashMap<ListenerId, Key>,
    lookups: HashMap<LinkId, Key>,
    requests: HashMap<SidrRequest, Id>,
    /// The last key that was given out. Zero is nobody's.
    last_key: Key,
    last_request: SidrRequest,
    channel: Arc<Channel>,
    poller: Arc<Poller>,
}

impl CardCm {
    pub(crate) fn new(poller: Arc<Poller>) -> Result<Self, Error> {
        let library = rdmacm().map_err(|why| Error::new(ErrorKind::Unsupported, why.as_str()))?;
        let channel = Channel::new(library).map_err(|error| match error.raw_os_error() {
            Some(libc::ENODEV | libc::ENOENT | libc::ENOSYS | libc::EACCES) => {
                let doing = "opening /dev/infiniband/rdma_cm, which needs `modprobe rdma_ucm`";
                Error::os(doing, error).with_kind(ErrorKind::Unsupported)
            }
            _ => Error::os("opening the RDMA connection manager", error),
        })?;
        poller
            .add(&*channel, 0, Interest::READ)
            .map_err(|error| Error::os("watching the RDMA connection manager", error))?;
        Ok(Self {
            ids: HashMap::new(),
            listeners: HashMap::new(),
            lookups: HashMap::new(),
            requests: HashMap::new(),
            last_key: 0,
            last_request: SidrRequest(0),
            channel,
            poller,
        })
    }

    fn create_id(&mut self) -> Result<(Key, Id), Error> {
        self.last_key += 1;
        let id = self.channel.create_id(self.last_key);
        Ok((self.last_key, id.map_err(|error| Error::os("making an rdmacm identifier", error))?))
    }

    fn handle(&mut self, event: Event) -> Option<CmEvent> {
        match *self.ids.get_mut(&event.key)? {
            (_, Role::Listener(listener)) => self.handle_listener(listener, event),
            (ref mut id, Role::Resolving(link, server)) => {
                let result = advance(id, &event).transpose()?;
                self.cancel(link);
                Some(CmEvent::Reply(link, result.map_err(|error| error.with_peer(server))))
            }
        }
    }

    fn handle_listener(&mut self, listener: ListenerId, event: Event) -> Option<CmEvent> {
        if event.kind == RDMA_CM_EVENT_DEVICE_REMOVAL {
            ucs_log::warn!("the device of the RDMA listener {listener:?} is gone");
            self.stop(listener);
        }
        let client = event.client?;
        let welcome = wire::is_ours(&event.data) && self.requests.len() < MOST_REQUESTS;
        let Some(from) = client.peer_address().filter(|_| welcome) else {
            ucs_log::debug!("a stranger, or one client too many: {:?}", client.peer_address());
            reply(client, None);
            return None;
        };
        self.last_request.0 += 1;
        self.requests.insert(self.last_request, client);
        Some(CmEvent::Request { listener, from, request: self.last_request })
    }
}

/// Takes a SIDR request of ours a step further, and gives the answer if that was the last.
fn advance(id: &mut Id, event: &Event) -> Result<Option<SidrReply>, Error> {
    let cause = || io::Error::from_raw_os_error(event.status.saturating_abs());
    let step = match event.kind {
        RDMA_CM_EVENT_ADDR_RESOLVED => return id.resolve_route().map(|()| None).map_err(no_path),
        RDMA_CM_EVENT_ROUTE_RESOLVED => id.connect(&wire::HEADER),
        RDMA_CM_EVENT_ESTABLISHED => return wire::read_answer(&event.data).map(Some),
        RDMA_CM_EVENT_UNREACHABLE if event.status > 0 => {
            return Err(wire::read_refusal(event.status, &event.data));
        }
        RDMA_CM_EVENT_ADDR_ERROR | RDMA_CM_EVENT_ROUTE_ERROR => return Err(no_path(cause())),
        RDMA_CM_EVENT_DEVICE_REMOVAL => Err(io::Error::from_raw_os_error(libc::ENODEV)),
        RDMA_CM_EVENT_ADDR_CHANGE => Ok(()),
        _ => Err(cause()),
    };
    step.map(|()| None).map_err(|error| Error::os("asking an RDMA listener", error))
}

fn no_path(error: io::Error) -> Error {
    let error = Error::os("finding an RDMA device and a path to the address", error);
    if error.kind() == ErrorKind::Limit { error } else { error.with_kind(ErrorKind::Unreachable) }
}

fn reply(client: Id, record: Option<&SidrReply>) {
    let result = match record {
        Some(record) => client.accept(&wire::answer(record)),
        None => client.reject(&wire::HEADER),
    };
    if let Err(error) = result {
        // The client is refused by the kernel, asks again or gives up.
        ucs_log::debug!("an RDMA client could not be answered: {error}");
    }
}

impl RdmaCm for CardCm {
    fn listen(&mut self, listener: ListenerId, address: SocketAddr) -> Result<SocketAddr, Error> {
        if self.listeners.contains_key(&listener) {
            return Err(IN_USE);
        }
        let (key, mut id) = self.create_id()?;
        id.listen(address, MOST_REQUESTS as i32).map_err(|error| match error.raw_os_error() {
            Some(libc::ENODEV) => Error::os("no RDMA device has the address to listen on", error)
                .with_kind(ErrorKind::Unreachable),
            _ => Error::os("listening on an RDMA address", error),
        })?;
        let mut bound = address;
        bound.set_port(id.local_address().map_or(address.port(), |local| local.port()));
        self.ids.insert(key, (id, Role::Listener(listener)));
        self.listeners.insert(listener, key);
        Ok(bound)
    }

    fn stop(&mut self, listener: ListenerId) {
        if let Some(key) = self.listeners.remove(&listener) {
            self.ids.remove(&key);
        }
    }

    fn lookup(&mut self, link: LinkId, server: SocketAddr) -> Result<(), Error> {
        if self.lookups.contains_key(&link) {
            return Err(IN_USE);
        }
        let (key, mut id) = self.create_id()?;
        id.resolve_address(server).map_err(|error| no_path(error).with_peer(server))?;
        self.ids.insert(key, (id, Role::Resolving(link, server)));
        self.lookups.insert(link, key);
        Ok(())
    }

    fn cancel(&mut self, link: LinkId) {
        if let Some(key) = self.lookups.remove(&link) {
            self.ids.remove(&key);
        }
    }

    fn answer(&mut self, request: SidrRequest, record: Option<&SidrReply>) {
        if let Some(client) = self.requests.remove(&request) {
            reply(client, record);
        }
    }

    fn next_event(&mut self) -> Option<CmEvent> {
        for _ in 0..MOST_SKIPPED {
            let event = self.channel.next_event().inspect_err(|error| {
                if error.kind() != io::ErrorKind::WouldBlock {
                    ucs_log::warn!("the RDMA connection manager cannot be read: {error}");
                }
            });
            if let Some(event) = self.handle(event.ok()?) {
                return Some(event);
            }
        }
        None
    }
}

impl Drop for CardCm {
    fn drop(&mut self) {
        // It fails only for a descriptor that was never added.
        let _ = self.poller.remove(&*self.channel);
    }
}
