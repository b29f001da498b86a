//! What all of a transport's sockets share.

use std::process;
use std::sync::Arc;
use std::time::Duration;

use ucs_async::Poller;
use uct_api::Error;

/// Whose socket an event is about. Events may be stale, so each owner tolerates a spurious one.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Source {
    Port(PortId),
    Incoming(IncomingId),
    Dial(DialId),
    Connection(ConnectionId),
}

impl Source {
    pub(super) fn to_key(self) -> u64 {
        match self {
            Self::Port(id) => id.0 << 2,
            Self::Incoming(id) => id.0 << 2 | 1,
            Self::Dial(id) => id.0 << 2 | 2,
            Self::Connection(id) => (id.0 as u64) << 2 | 3,
        }
    }

    pub(crate) fn from_key(key: u64) -> Self {
        match key & 3 {
            0 => Self::Port(PortId(key >> 2)),
            1 => Self::Incoming(IncomingId(key >> 2)),
            2 => Self::Dial(DialId(key >> 2)),
            _ => Self::Connection(ConnectionId((key >> 2) as usize)),
        }
    }
}

/// Names a listening socket. It is never reused.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct PortId(pub(crate) u64);

/// Names an accepted socket until its handshake is over. It is never reused, and rises with time.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct IncomingId(pub(crate) u64);

/// Names the attempts to reach one worker or listener. It is never reused.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct DialId(pub(crate) u64);

/// Names an established connection. It is reused, so a stale one may name another.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct ConnectionId(pub(crate) usize);

/// The epoll set, and the settings of new sockets.
#[derive(Debug)]
pub(crate) struct Reactor {
    pub(crate) poller: Poller,
    pub(crate) keepalive: Option<Duration>,
    process: u32,
}

impl Reactor {
    pub(crate) fn new(keepalive: Option<Duration>) -> Result<Arc<Self>, Error> {
        let poller = Poller::new().map_err(|error| Error::os("creating an epoll set", error))?;
        Ok(Arc::new(Self { poller, keepalive, process: process::id() }))
    }

    /// Whether this is a copy in a forked child. The sockets are still the parent's, so dropping
    /// them here must do nothing but close our descriptors.
    pub(crate) fn is_inherited(&self) -> bool {
        self.process != process::id()
    }
}
