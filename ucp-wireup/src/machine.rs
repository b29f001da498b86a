//! The life of one endpoint.
//!
//! ```text
//! Connecting ──► Open ──► Flushing ──► Draining ──► Closed
//!      └──────────┴──────────┴─── force, failure or deadline ───► Draining
//! ```
//!
//! No state waits for the peer to *close*. Flushing waits for it to take our data, and is probed and
//! has the caller's deadline; draining waits only for the local transport. A peer's goodbye is a
//! hint that changes how its end is reported, and nothing else.

use std::time::{Duration, Instant};

use uct_api::{Error, ErrorKind};

const CLOSED: Error = Error::new(ErrorKind::Closed, "the endpoint was closed");
const FORCED: Error = Error::new(ErrorKind::Cancelled, "the endpoint was closed by force");
const PEER_CLOSED: Error = Error::new(ErrorKind::PeerClosed, "the other end is no longer open");
const CONNECT_LATE: Error = Error::new(ErrorKind::TimedOut, "connecting took past its deadline");
const CLOSE_LATE: Error = Error::new(ErrorKind::TimedOut, "closing took past its deadline");

/// Where an endpoint is in its life.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum State {
    /// Its transport is not settled. Sends are queued.
    Connecting,
    /// It carries messages.
    Open,
    /// It takes no new operations, and delivers those that it has.
    Flushing,
    /// Its link was aborted, and the transport is giving back the buffers.
    Draining,
    /// Nothing is left.
    Closed,
}

/// What happens to an endpoint.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Event {
    /// The handshake is over.
    Connected,
    /// The application closes it gracefully, by this deadline.
    Close(Option<Instant>),
    /// The application closes it by force.
    Force,
    /// Everything, our goodbye last, has reached the peer.
    Flushed,
    /// The link broke, or the peer broke the protocol.
    Failed(Error),
    /// [`Machine::deadline`] has passed.
    Timer,
    /// The transport is done with the link.
    Drained {
        /// Whether any send had not been delivered.
        lost_sends: bool,
    },
}

/// What the endpoint's worker must do.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Action {
    /// Start to send. If the state is now `Flushing`, also do as for [`Flush`](Self::Flush).
    Release,
    /// Once all operations are over, say goodbye and flush the link.
    Flush,
    /// Have the transport check that the peer is alive.
    Probe,
    /// Abort the link. This is the error for whatever is left.
    Abort(Error),
    /// Tell whoever waits for the end: [`Machine::outcome`] is final.
    Finish,
}

/// The state machine of one endpoint.
#[derive(Clone, Debug)]
pub struct Machine {
    state: State,
    /// Whether a graceful close was asked for.
    closing: bool,
    heard_goodbye: bool,
    connect_by: Option<Instant>,
    close_by: Option<Instant>,
    /// When the next probe is due, and the time between probes.
    probes: Option<(Instant, Duration)>,
    /// Boxed, since most endpoints never fail, and there may be millions.
    outcome: Result<(), Box<Error>>,
}

impl Machine {
    /// An endpoint that can send at once.
    pub fn open() -> Self {
        Self {
            state: State::Open,
            closing: false,
            heard_goodbye: false,
            connect_by: None,
            close_by: None,
            probes: None,
            outcome: Ok(()),
        }
    }

    /// An endpoint that fails unless it is [`Connected`](Event::Connected) by `deadline`.
    pub fn connecting(deadline: Option<Instant>) -> Self {
        Self { state: State::Connecting, connect_by: deadline, ..Self::open() }
    }

    /// Probes at the first time and then at this interval, which is not zero; or not at all.
    pub fn set_probes(&mut self, probes: Option<(Instant, Duration)>) {
        self.probes = probes;
    }

    /// Where the endpoint is in its life.
    pub fn state(&self) -> State {
        self.state
    }

    /// How it ended: well if either side closed it and nothing was lost, or if we used force.
    pub fn outcome(&self) -> Result<(), Error> {
        self.outcome.as_ref().copied().map_err(|error| **error)
    }

    /// The peer says that it is closing.
    pub fn hear_goodbye(&mut self) {
        self.heard_goodbye = true;
    }

    /// What a broken link means. After a goodbye, a reset is the end of an orderly close. So is
    /// silence: a peer that has gone cannot repeat a reset that was lost.
    pub fn explain(&self, error: Error) -> Error {
        let gone = matches!(error.kind(), ErrorKind::Reset | ErrorKind::TimedOut);
        if self.heard_goodbye && gone { PEER_CLOSED } else { error }
    }

    /// When [`Event::Timer`] is due.
    pub fn deadline(&self) -> Option<Instant> {
        if matches!(self.state, State::Draining | State::Closed) {
            return None;
        }
        [self.connect_by, self.close_by, self.probes.map(|probes| probes.0)]
            .into_iter()
            .flatten()
            .min()
    }

    /// Takes an event. Any event is allowed in any state.
    pub fn handle(&mut self, event: Event, now: Instant) -> Option<Action> {
        match (self.state, event) {
            (State::Draining, Event::Drained { lost_sends }) => self.finish(lost_sends),
            (State::Draining | State::Closed, _) | (_, Event::Drained { .. }) => None,

            (_, Event::Force) => self.abort(FORCED, Ok(())),
            (_, Event::Failed(error)) => self.fail(self.explain(error)),
            (_, Event::Timer) => self.on_timer(now),
            (_, Event::Close(deadline)) => self.on_close(deadline),

            (State::Connecting, Event::Connected) => {
                self.connect_by = None;
                self.state = if self.closing { State::Flushing } else { State::Open };
                Some(Action::Release)
            }
            (State::Flushing, Event::Flushed) => self.abort(CLOSED, Ok(())),
            (_, Event::Connected | Event::Flushed) => None,
        }
    }

    fn on_close(&mut self, deadline: Option<Instant>) -> Option<Action> {
        self.closing = true;
        self.close_by = self.close_by.into_iter().chain(deadline).min();
        (self.state == State::Open).then(|| {
            self.state = State::Flushing;
            Action::Flush
        })
    }

    fn on_timer(&mut self, now: Instant) -> Option<Action> {
        if self.connect_by.is_some_and(|deadline| deadline <= now) {
            return self.fail(CONNECT_LATE);
        }
        if self.close_by.is_some_and(|deadline| deadline <= now) {
            return self.fail(CLOSE_LATE);
        }
        let (due, interval) = self.probes.as_mut().filter(|probes| probes.0 <= now)?;
        // Whole intervals, so that endpoints which started in step stay so and share their wakeups.
        let late = (now - *due).as_nanos() % interval.as_nanos().max(1);
        *due = now + *interval - Duration::from_nanos(late as u64);
        Some(Action::Probe)
    }

    fn fail(&mut self, error: Error) -> Option<Action> {
        self.abort(error, Err(error))
    }

    fn abort(&mut self, error: Error, outcome: Result<(), Error>) -> Option<Action> {
        (self.state, self.outcome) = (State::Draining, outcome.map_err(Box::new));
        Some(Action::Abort(error))
    }

    fn finish(&mut self, lost_sends: bool) -> Option<Action> {
        self.state = State::Closed;
        if !lost_sends && self.outcome().is_err_and(|error| error.kind() == ErrorKind::PeerClosed) {
            self.outcome = Ok(());
        }
        Some(Action::Finish)
    }
}

#[cfg(test)]
mod tests;
