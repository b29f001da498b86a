//! Telling a dead path from a busy peer.
//!
//! The kernel's keepalive covers an idle connection, but does not run while data waits to be sent
//! or acknowledged. `TCP_USER_TIMEOUT` would cover that, but also ends the connection of a live
//! peer whose rwnd stays zero. So the [`Watchdog`] asks the narrower question: has the peer's
//! kernel stopped answering what ours sends it?

use std::time::{Duration, Instant};

use socket2::TcpKeepalive;

/// The kernel's limits on the two intervals, in seconds, and on the number of keepalives.
const MAX_SECONDS: u64 = 32_767;
const MAX_KEEPALIVES: u64 = 127;

/// The timeout to give the kernel, whose timers can be an eighth late.
pub(super) fn kernel_timeout(keepalive: Duration) -> Duration {
    (keepalive / 8 * 7).clamp(Duration::from_millis(1), Duration::from_secs(MAX_SECONDS * 4))
}

/// Kernel settings that end a silent, idle connection within `keepalive`, or in two seconds if that
/// is less: the kernel counts in whole seconds.
pub(super) fn kernel_keepalive(keepalive: Duration) -> TcpKeepalive {
    let idle = (keepalive.as_secs() / 4).clamp(1, MAX_SECONDS);
    let interval = (keepalive.as_secs() / 8).clamp(1, MAX_SECONDS);
    let count = kernel_timeout(keepalive).as_secs().saturating_sub(idle) / interval;
    TcpKeepalive::new()
        .with_time(Duration::from_secs(idle))
        .with_interval(Duration::from_secs(interval))
        .with_retries(count.clamp(1, MAX_KEEPALIVES) as u32)
}

/// What `TCP_INFO` says about the peer's acknowledgements.
#[derive(Clone, Copy, Debug)]
pub(crate) struct AckState {
    /// The time since the last acknowledgement of any kind.
    pub(super) silence: Duration,
    /// Whether data has been sent, or sent again, since then.
    pub(super) data_unacked: bool,
    /// How many keepalives were sent since then (`tcpi_probes`), including those for a zero rwnd.
    pub(super) keepalives_unacked: u8,
}

/// Detects a dead peer from samples of `TCP_INFO`, taken four times per keepalive interval.
#[derive(Debug, Default)]
pub(crate) struct Watchdog {
    /// When the present wait for an answer was first seen.
    waiting_since: Option<Instant>,
}

impl Watchdog {
    /// Whether the peer is dead. Long silence is not enough, since with a zero rwnd the keepalives
    /// come minutes apart. Nor is one sample, since the ACK may be on its way.
    pub(crate) fn is_dead(&mut self, info: AckState, now: Instant, keepalive: Duration) -> bool {
        // One keepalive may simply be lost, and the next be a long time coming.
        if !info.data_unacked && info.keepalives_unacked < 2 {
            self.waiting_since = None;
            return false;
        }
        let same_wait = |since: &Instant| now.duration_since(*since) <= info.silence;
        let since = self.waiting_since.filter(same_wait).unwrap_or(now);
        self.waiting_since = Some(since);
        now.duration_since(since) >= keepalive / 8 && info.silence >= keepalive / 4 * 3
    }
}
