//! A rank that leaves while the others go on.
//!
//! No other rank runs within a call, so the waits that a worker's drop and a process's exit make are taken
//! out of them: a close or a flush of the worker, bounded by the linger.

use ucx_facade::{Error, Request};

use super::script::Departure;
use super::sender::Sender;
use super::turn::Turn;
use crate::Oracle;
use crate::failure::Verdict;
use crate::plan::Fault;

enum State {
    Sending,
    /// For the worker's flush or close.
    Waiting(Request<()>),
    Ready,
}

pub(super) struct Exit {
    departure: Departure,
    state: State,
}

impl Exit {
    pub(super) fn new(departure: Departure) -> Self {
        Self { departure, state: State::Sending }
    }

    /// Begins to leave, if the senders are far enough. They must have seen all failures so far, because a
    /// worker's flush or close need not report an endpoint that has failed before it.
    pub(super) fn begin(&mut self, senders: &[Sender], turn: &mut Turn<'_>) {
        if !matches!(self.state, State::Sending) || !senders.iter().all(Sender::has_started_all) {
            return;
        }
        let (request, linger) = match self.departure {
            Departure::Kill => {
                if senders.iter().all(Sender::has_ended) {
                    self.state = State::Ready;
                }
                return;
            }
            Departure::Exit(linger) => (turn.worker.flush(), linger),
            Departure::Drop(linger) => (turn.worker.close(linger), linger),
        };
        turn.script.linger_end.set(Some(turn.now + linger));
        self.state = State::Waiting(request);
        turn.moved = true;
    }

    pub(super) fn advance(&mut self, senders: &[Sender], turn: &mut Turn<'_>) -> Verdict {
        // A close has the linger as its own deadline, and must end by itself.
        let is_late = matches!(self.departure, Departure::Exit(_))
            && turn.script.linger_end.get().is_some_and(|end| turn.has_reached(end));
        match std::mem::replace(&mut self.state, State::Ready) {
            State::Waiting(request) if request.is_complete() => {
                self.check(request.wait(), senders, turn)?;
            }
            State::Waiting(_) if is_late => {}
            state => self.state = state,
        }
        Ok(())
    }

    fn check(&self, outcome: Result<(), Error>, senders: &[Sender], turn: &mut Turn) -> Verdict {
        match outcome {
            Ok(()) => {
                let closed = matches!(self.departure, Departure::Drop(_));
                senders.iter().try_for_each(|sender| sender.confirm_flush(closed, turn))
            }
            // It does not say which link has failed.
            Err(error) => Oracle::Blame.demand(!turn.job.blame.is_spotless(), || {
                format!("rank {} leaves by {:?}: {error}", turn.me, self.departure)
            }),
        }
    }

    /// What is to happen to the rank now.
    pub(super) fn fault(&self, rank: usize) -> Option<Fault> {
        matches!(self.state, State::Ready).then_some(match self.departure {
            Departure::Kill | Departure::Exit(_) => Fault::Death(rank),
            Departure::Drop(_) => Fault::DropWorker(rank),
        })
    }

    pub(super) fn has_completed(&self) -> bool {
        matches!(&self.state, State::Waiting(request) if request.is_complete())
    }

    pub(super) fn awaited(&self) -> Option<String> {
        let is_waiting = matches!(self.state, State::Waiting(_));
        is_waiting.then(|| format!("its worker's flush or close, for {:?}", self.departure))
    }
}
