//! What the suite is run on.

use std::net::{IpAddr, Ipv4Addr};
use std::sync::Arc;

use crate::Component;

/// A transport under test, and what the suite must know about it.
#[derive(Clone, Debug)]
pub struct Subject {
    pub(super) component: Arc<dyn Component>,
    pub(super) one_worker: bool,
    pub(super) reserves: bool,
    pub(super) listen_ip: IpAddr,
}

impl Subject {
    /// A transport that connects any two workers of this process, in real time.
    pub fn new(component: impl Component + 'static) -> Self {
        let listen_ip = Ipv4Addr::LOCALHOST.into();
        Self { component: Arc::new(component), one_worker: false, reserves: false, listen_ip }
    }

    /// The transport only connects a worker to itself, so both ends of each link are in one
    /// [`Transport`](crate::Transport).
    #[must_use]
    pub fn within_one_worker(mut self) -> Self {
        self.one_worker = true;
        self
    }

    /// The transport can tell whether it has room, so an `Ok` from
    /// [`reserve`](crate::Transport::reserve) is a promise.
    #[must_use]
    pub fn reserving(mut self) -> Self {
        self.reserves = true;
        self
    }

    /// Where the rules for connection managers listen. The default is 127.0.0.1.
    #[must_use]
    pub fn listening_on(mut self, ip: impl Into<IpAddr>) -> Self {
        self.listen_ip = ip.into();
        self
    }
}
