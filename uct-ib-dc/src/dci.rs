//! The life of a DCI, as a state machine that does no I/O.
//!
//! ```text
//!           Created       Assign            Posted          SendError
//! Destroyed ───────► Free ──────► Reserved ───────► Active ──────────► Failed
//!     ▲               ▲ ▲         Expiring            │ │                │
//!     │               │ └────────────┴─── Idle ───────┘ │ LinkEnded      │ LinkEnded
//!     │               │ ResetDone                       ▼                │
//!     ├─ ResetFailed ─┴─ Resetting ◄─── Drained ─── Draining ◄───────────┘
//!     └───────────────────────────── DrainTimedOut ─────┘
//! ```
//!
//! A send error puts the DCI in the error state, and flushes every later WR. All of those are one link's,
//! so that link is blamed, by the first error alone. A link that ends with WRs outstanding takes the same
//! way, since only the error state gets them back from the device.

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum State {
    /// There is no QP. One is made when links need it.
    Destroyed,
    Free,
    /// It is assigned to a link that has posted nothing yet.
    Reserved,
    /// The same, for a period of the timer already.
    Expiring,
    /// It has WRs of its link.
    Active,
    /// One has failed, and the link is about to be stopped.
    Failed,
    /// The device is flushing them.
    Draining,
    Resetting,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Event {
    Created,
    Assign,
    Posted,
    /// Its link is healthy, and has no WR.
    Idle,
    Timer,
    /// A WR has completed with an error, which may be a flush.
    SendError,
    LinkEnded,
    /// The last WR of the ended link has completed.
    Drained,
    DrainTimedOut,
    ResetDone,
    ResetFailed,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Action {
    /// Take it from its link, for the next.
    Reclaim,
    /// Fail its link with the completion's error.
    Blame,
    /// Move it to the error state, and post a marker.
    Drain,
    /// Take it through the reset state to RTS, and report how that went.
    Reset,
    /// Take it from its link, and destroy it.
    Destroy,
}

impl State {
    /// Takes an event. One that means nothing in this state is ignored.
    #[inline(always)]
    pub(crate) fn handle(&mut self, event: Event) -> Option<Action> {
        use {Event::*, State::*};
        let (next, action) = match (*self, event) {
            (Destroyed, Created) => (Free, None),
            (Free, Assign) => (Reserved, None),
            (Reserved, Timer) => (Expiring, None),
            (Reserved | Expiring, Posted) => (Active, None),
            (Reserved | Expiring, Idle | LinkEnded) | (Expiring, Timer) => {
                (Free, Some(Action::Reclaim))
            }
            (Active, Idle) | (Resetting, ResetDone) => (Free, Some(Action::Reclaim)),
            (Active, SendError) => (Failed, Some(Action::Blame)),
            (Active | Failed, LinkEnded) => (Draining, Some(Action::Drain)),
            (Draining, Drained) => (Resetting, Some(Action::Reset)),
            (Draining, DrainTimedOut) | (Resetting, ResetFailed) => {
                (Destroyed, Some(Action::Destroy))
            }
            _ => return None,
        };
        *self = next;
        action
    }
}

#[cfg(test)]
mod tests;
