//! What a transport can do, and at what cost.

use std::time::Duration;

/// When the receiver of a large message should fetch it with [`rndv_get`](crate::Transport::rndv_get).
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum RndvGet {
    /// The transport cannot pull.
    Never,
    /// Pulling is slower than sending, but helps when the sender has stopped making progress.
    WhenStalled,
    /// Pulling is the fastest way.
    Always,
}

/// A transport's limits and stated costs. They do not change while it is open.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Attributes {
    /// The longest payload of one message: at least [`Attributes::MIN_MESSAGE`].
    pub max_message: usize,
    /// About how long a short message takes, one way.
    pub latency: Duration,
    /// About how many bytes a link moves in a second.
    pub bandwidth: u64,
    /// The length from which [`send_zcopy`](crate::Transport::send_zcopy) beats copying, if it is offered.
    pub zcopy_from: Option<usize>,
    /// When to use [`rndv_get`](crate::Transport::rndv_get).
    pub rndv_get: RndvGet,
    /// Whether a dead peer may go unnoticed unless [`keepalive`](crate::Transport::keepalive) is called.
    pub needs_keepalive: bool,
    /// Whether it reaches no other host.
    pub within_host: bool,
}

impl Attributes {
    /// The least `max_message` that protocols can work with.
    pub const MIN_MESSAGE: usize = 128;

    /// A transport that only copies messages and needs no probes. Set the other fields to say more.
    pub const fn new(max_message: usize, latency: Duration, bandwidth: u64) -> Self {
        let (zcopy_from, rndv_get, needs_keepalive) = (None, RndvGet::Never, false);
        Self {
            max_message,
            latency,
            bandwidth,
            zcopy_from,
            rndv_get,
            needs_keepalive,
            within_host: false,
        }
    }
}
