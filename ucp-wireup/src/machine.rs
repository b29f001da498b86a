//! The life of one endpoint.
//!
//! ```text
//! Connecting ──► Open ──► Flushing ──► Draining ──► Closed
//!      └──────────┴──────────┴─── force, failure or deadline ───► Draining
//! ```
//!
//! No state waits for the peer to *close*. Flushing waits for it to take our data, and has keepalives and
//! the caller's deadline; draining waits only for the local transport. A peer's FIN is a
//! hint that changes how its end is reported, and nothing else.

use std::time::Instant;

use uct_api::{Error, ErrorKind};

const CLOSED: Error = Error::new(ErrorKind::Closed, "the endpoint was closed");
const FORCED: Error = Error::new(ErrorKind::Cancelled, "the endpoint was closed by force");
const PEER_CLOSED: Error = Error::new(ErrorKind::PeerClosed, "the other end is no longer open");
const CONNECT_LATE: Error = Error::new(ErrorKind::TimedOut, "connecting took past its deadline");
const CLOSE_LATE: Error = Error::new(ErrorKind::TimedOut, "closing took past its deadline");

/// Where an endpoint is in its life.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum State {
    /// Its transport is not settled. Sends are queued.
    Connecting,
    /// It carries messages.
    Open,
    /// It takes no new operations, and delivers those that it has.
    Flushing,
    /// Its lanes were aborted, and the transport is giving back the buffers.
    Draining,
    /// Nothing is left.
    Closed,
}

/// What happens to an endpoint.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Event {
    /// The handshake is over.
    Connected,
    /// The application closes it gracefully, by this deadline.
    Close(Option<Instant>),
    /// The application closes it by force.
    Force,
    /// Everything, our FIN last, has reached the peer.
    Flushed,
    /// Its lane broke, or the peer broke the protocol.
    Failed(Error),
    /// [`Machine::deadline`] has passed.
    Timer,
    /// It is time to check that the peer is alive.
    #[doc(alias = "keepalive")]
    ProbeDue,
    /// The transports are done with its lanes.
    Drained {
        /// Whether any send had not been delivered.
        lost_sends: bool,
    },
}

/// What a [`Machine`] asks for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Action {
    /// Start to send. If the state is now `Flushing`, also do as for [`Flush`](Self::Flush).
    Release,
    /// Once all operations are over, send a FIN and flush the lane.
    Flush,
    /// Have the transport check that the peer is alive.
    Keepalive,
    /// Abort the lanes. This is the error for whatever is left.
    Abort(Error),
    /// Tell whoever waits for the end: [`Machine::outcome`] is final.
    Finish,
}

#[derive(Clone, Copy, Debug, Default)]
struct Deadlines {
    connect: Option<Instant>,
    close: Option<Instant>,
}

/// The state machine of one endpoint.
#[derive(Clone, Debug)]
pub struct Machine {
    state: State,
    /// Whether a graceful close was asked for.
    closing: bool,
    has_heard_fin: bool,
    /// These are boxed, since most endpoints have neither, and there may be millions.
    deadlines: Option<Box<Deadlines>>,
    outcome: Result<(), Box<Error>>,
}

impl Machine {
    /// An endpoint that can send at once.
    pub fn open() -> Self {
        Self {
            state: State::Open,
            closing: false,
            has_heard_fin: false,
            deadlines: None,
            outcome: Ok(()),
        }
    }

    /// An endpoint that fails unless it is [`Connected`](Event::Connected) by `deadline`.
    pub fn connecting(deadline: Option<Instant>) -> Self {
        let deadlines = deadline.map(|by| Box::new(Deadlines { connect: Some(by), close: None }));
        Self { state: State::Connecting, deadlines, ..Self::open() }
    }

    /// Where the endpoint is in its life.
    pub fn state(&self) -> State {
        self.state
    }

    /// How it ended: well if either side closed it and nothing was lost, or if we used force.
    ///
    /// # Errors
    /// Why it has failed.
    pub fn outcome(&self) -> Result<(), Error> {
        self.outcome.as_ref().copied().map_err(|error| **error)
    }

    /// The peer says that it is closing.
    pub fn hear_fin(&mut self) {
        self.has_heard_fin = true;
    }

    pub(crate) fn has_heard_fin(&self) -> bool {
        self.has_heard_fin
    }

    /// What a broken lane means. After a FIN, a reset is the end of an orderly close. So is
    /// silence: a peer that has gone cannot repeat a reset that was lost.
    pub fn explain(&self, error: Error) -> Error {
        let gone = matches!(error.kind(), ErrorKind::Reset | ErrorKind::TimedOut);
        if self.has_heard_fin && gone { PEER_CLOSED } else { error }
    }

    /// When [`Event::Timer`] is due.
    pub fn deadline(&self) -> Option<Instant> {
        if matches!(self.state, State::Draining | State::Closed) {
            return None;
        }
        let Deadlines { connect, close } = *self.deadlines.as_deref()?;
        connect.into_iter().chain(close).min()
    }

    /// Takes an event. Any event is allowed in any state.
    pub fn handle(&mut self, event: Event, now: Instant) -> Option<Action> {
        match (self.state, event) {
            (State::Draining, Event::Drained { lost_sends }) => self.finish(lost_sends),
            (State::Draining | State::Closed, _) | (_, Event::Drained { .. }) => None,

            (_, Event::Force) => self.abort(FORCED, Ok(())),
            (_, Event::Failed(error)) => self.fail(self.explain(error)),
            (_, Event::Timer) => self.on_timer(now),
            (_, Event::ProbeDue) => Some(Action::Keepalive),
            (_, Event::Close(deadline)) => self.on_close(deadline),

            (State::Connecting, Event::Connected) => {
                self.deadlines.take_if(|deadlines| {
                    deadlines.connect = None;
                    deadlines.close.is_none()
                });
                self.state = if self.closing { State::Flushing } else { State::Open };
                Some(Action::Release)
            }
            (State::Flushing, Event::Flushed) => self.abort(CLOSED, Ok(())),
            (_, Event::Connected | Event::Flushed) => None,
        }
    }

    fn on_close(&mut self, deadline: Option<Instant>) -> Option<Action> {
        self.closing = true;
        if let Some(by) = deadline {
            let close = &mut self.deadlines.get_or_insert_default().close;
            *close = Some(close.map_or(by, |earlier| earlier.min(by)));
        }
        (self.state == State::Open).then(|| {
            self.state = State::Flushing;
            Action::Flush
        })
    }

    fn on_timer(&mut self, now: Instant) -> Option<Action> {
        let Deadlines { connect, close } = *self.deadlines.as_deref()?;
        let late = [(connect, CONNECT_LATE), (close, CLOSE_LATE)];
        let (_, error) = late.into_iter().find(|(by, _)| by.is_some_and(|by| by <= now))?;
        self.fail(error)
    }

    fn fail(&mut self, error: Error) -> Option<Action> {
        self.abort(error, Err(error))
    }

    fn abort(&mut self, error: Error, outcome: Result<(), Error>) -> Option<Action> {
        self.state = State::Draining;
        self.outcome = outcome.map_err(Box::new);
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
