//! How transports are opened.

use std::fmt;
use std::sync::Arc;
use std::time::{Duration, Instant};

use crate::{Error, MemoryDomain, Secret, Transport, WorkerId};

/// A kind of transport with its settings. A context holds one, and opens it for each worker.
#[doc(alias = "uct_component")]
pub trait Component: Send + Sync + fmt::Debug {
    /// The name in `UCX_TLS` and in packed addresses: 1 to 32 ASCII characters.
    fn name(&self) -> &'static str;

    /// The name in `UCX_NET_DEVICES` of the one device that it uses. A context may have a component of one
    /// [name](Self::name) for each device.
    fn device(&self) -> Option<&str> {
        None
    }

    /// Opens the transport for one worker.
    ///
    /// # Errors
    /// If the transport is absent here, or a resource is lacking.
    #[doc(alias = "uct_iface_open")]
    fn open(&self, params: &Params) -> Result<Box<dyn Transport>, Error>;

    /// How its transports export windows, if they can do better than messages.
    fn domain(&self) -> Option<Arc<dyn MemoryDomain>> {
        None
    }

    /// One sentence for diagnostics: what the system denies this transport, and its fallback.
    fn fallback(&self) -> Option<String> {
        None
    }
}

/// A worker's id, and the secret that peers must present to connect to it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Identity {
    /// The worker's public name.
    pub id: WorkerId,
    /// Known only to those who were given the worker's address.
    pub secret: Secret,
}

/// What a worker tells each transport that it opens.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
#[doc(alias = "uct_iface_params")]
pub struct Params {
    /// The worker. A transport accepts only links that present both the id and the secret.
    pub identity: Identity,
    /// The time on the worker's clock. Transports read no clock for their timers: later times come from
    /// [`Transport::tick`].
    pub now: Instant,
    /// The seed for the transport's hashing and other randomness, so that a simulation repeats.
    pub seed: u64,
    /// How long a peer's host may stay silent before its links fail. `None` is for ever.
    pub keepalive: Option<Duration>,
    /// Whether to keep the transport's own ports closed until [`Transport::publish`]. The address is
    /// the same either way. By default a transport listens at once.
    pub defer_listen: bool,
}

impl Params {
    /// The default of [`keepalive`](Self::keepalive).
    pub const KEEPALIVE: Duration = Duration::from_secs(20);

    /// Parameters with a seed taken from the worker's id, and the default keepalive.
    pub fn new(identity: Identity, now: Instant) -> Self {
        let keepalive = Some(Self::KEEPALIVE);
        Self { identity, now, seed: identity.id.get(), keepalive, defer_listen: false }
    }
}

/// Another worker, as one transport sees it.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Remote<'a> {
    /// The worker to connect to, and its secret.
    pub identity: Identity,
    /// What that worker's [`Transport::address`] returned. It may be damaged or forged.
    pub address: &'a [u8],
}

impl<'a> Remote<'a> {
    /// The worker with this identity, at this address.
    pub const fn new(identity: Identity, address: &'a [u8]) -> Self {
        Self { identity, address }
    }
}

/// One way to another worker, which can fail apart from the others.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Path {
    /// What to [`connect`](Transport::connect) to, in place of the worker's own address.
    pub address: Vec<u8>,
    /// The local device that it leaves by, if the transport has several.
    pub device: Option<String>,
    /// About how many bytes it carries in a second.
    pub bandwidth: u64,
}

impl Path {
    /// A path by the transport's only device.
    pub const fn new(address: Vec<u8>, bandwidth: u64) -> Self {
        Self { address, device: None, bandwidth }
    }
}
