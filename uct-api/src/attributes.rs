//! What a transport can do, and at what cost.

use std::time::Duration;

/// When the receiver of a large message should fetch it with [`pull`](crate::Transport::pull).
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Pull {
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
    /// The length from which [`stream`](crate::Transport::stream) beats copying, if it is offered.
    pub stream_from: Option<usize>,
    /// When to use [`pull`](crate::Transport::pull).
    pub pull: Pull,
    /// Whether a dead peer may go unnoticed unless [`probe`](crate::Transport::probe) is called.
    pub needs_probes: bool,
    /// Whether it reaches no other host.
    pub within_host: bool,
}

impl Attributes {
    /// The least `max_message` that protocols can work with.
    pub const MIN_MESSAGE: usize = 128;

    /// A transport that only copies messages and needs no probes. Set the other fields to say more.
    pub const fn new(max_message: usize, latency: Duration, bandwidth: u64) -> Self {
        let (stream_from, pull, needs_probes) = (None, Pull::Never, false);
        Self {
            max_message,
            latency,
            bandwidth,
            stream_from,
            pull,
            needs_probes,
            within_host: false,
        }
    }
}
