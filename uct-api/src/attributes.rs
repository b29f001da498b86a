//! What a transport can do, and at what cost.

use std::time::Duration;

/// When a rendezvous should use [`rndv_get`](crate::Transport::rndv_get).
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum RndvGet {
    /// The transport has no get.
    Never,
    /// A get is slower than a send, but helps when the sender has stopped making progress.
    WhenStalled,
    /// A get is the fastest protocol.
    Always,
}

/// A transport's limits and stated costs. They do not change while it is open.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
#[doc(alias = "uct_iface_attr")]
pub struct Attributes {
    /// The longest payload of one message: at least [`Attributes::MIN_MESSAGE`].
    pub max_message: usize,
    /// About how long a short message takes, one way.
    pub latency: Duration,
    /// About how many bytes a link moves in a second.
    pub bandwidth: u64,
    /// The threshold for [`send_zcopy`](crate::Transport::send_zcopy), if it is supported.
    pub zcopy_from: Option<usize>,
    /// When to use [`rndv_get`](crate::Transport::rndv_get).
    pub rndv_get: RndvGet,
    /// From this length a get beats the two copies of an eager message, if it ever does.
    pub get_from: Option<usize>,
    /// Whether a dead peer may go unnoticed unless [`keepalive`](crate::Transport::keepalive) is called.
    pub needs_keepalive: bool,
    /// Whether it reaches no other host.
    pub within_host: bool,
    /// Whether each link takes a QP of the device, and so counts against the worker's budget for those.
    pub takes_qp: bool,
    /// Whether atomics go to the device even on an endpoint with several paths, where a failure then leaves them in doubt.
    pub prefers_device_atomics: bool,
}

impl Attributes {
    /// The least `max_message` that protocols can work with.
    pub const MIN_MESSAGE: usize = 128;

    /// A transport with only copying sends and no keepalive. Set the other fields to offer more.
    pub const fn new(max_message: usize, latency: Duration, bandwidth: u64) -> Self {
        Self {
            max_message,
            latency,
            bandwidth,
            zcopy_from: None,
            rndv_get: RndvGet::Never,
            get_from: None,
            takes_qp: false,
            prefers_device_atomics: false,
            needs_keepalive: false,
            within_host: false,
        }
    }
}
