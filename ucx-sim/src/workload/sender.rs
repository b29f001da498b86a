//! The sending end of a flow.

use std::collections::VecDeque;

use ucx_facade::{Deadline, Endpoint, Error, ErrorKind, Request, SendRequest};

use super::flow::{Fate, Finish, Flow, Protocol};
use super::turn::Turn;
use crate::Oracle;
use crate::buffer::Buffer;
use crate::failure::Verdict;

/// An id that never has a handler.
const NO_HANDLER: u16 = 1000;

/// How far the flow's flush or close has come.
enum Ending {
    NotDue,
    Open(Request<()>),
    Over,
}

pub(super) struct Sender {
    /// The flow's position in the script.
    pub(super) flow: usize,
    /// With their items' indices, oldest first.
    sends: VecDeque<(usize, SendRequest<Buffer>)>,
    ending: Ending,
    /// Whether it has given up, because of a fault.
    failed: bool,
}

impl Sender {
    pub(super) fn new(flow: usize) -> Self {
        Self { flow, sends: VecDeque::new(), ending: Ending::NotDue, failed: false }
    }

    /// Starts the sends that are due.
    pub(super) fn send(&mut self, endpoint: Option<&Endpoint>, turn: &mut Turn<'_>) {
        let flow = &turn.script.flows[self.flow];
        let Some(endpoint) = endpoint else {
            self.failed |= !turn.job.blame.is_link_sound(flow.link);
            return;
        };
        if turn.job.blame.is_damaged(flow.link) {
            // The receiver has stopped, so nothing else would end the sends.
            if endpoint.error().is_none() {
                drop(endpoint.force_close());
            }
            self.failed = true;
        }
        if self.failed || !turn.has_passed(flow.start) {
            return;
        }
        for index in flow.record.started.get()..flow.items.len() {
            if flow.blocking && !self.sends.is_empty() {
                return;
            }
            let data = turn.lender.lend(flow.data(index).to_vec());
            let id = if flow.items[index].fate == Fate::NoHandler { NO_HANDLER } else { flow.id };
            let request = match flow.protocol {
                Protocol::Tag => endpoint.send(flow.tag(index), data),
                Protocol::Active => endpoint.send_active(id, &index.to_le_bytes(), data),
                Protocol::Stream => endpoint.stream_send(data),
            };
            self.sends.push_back((index, request));
            flow.record.started.set(index + 1);
            turn.moved = true;
        }
    }

    /// Flushes or closes behind the last send, and takes what is complete.
    pub(super) fn advance(&mut self, endpoint: Option<&Endpoint>, turn: &mut Turn<'_>) -> Verdict {
        let flow = &turn.script.flows[self.flow];
        if let Some(endpoint) = endpoint {
            self.end(flow, endpoint, turn)?;
            while self.sends.front().is_some_and(|send| send.1.is_complete())
                && let Some((index, send)) = self.sends.pop_front()
            {
                self.check(flow, index, send.wait().map(drop).map_err(|f| f.error), turn)?;
            }
            // Sends that have completed can still be lost with the link, and the receiver cannot tell.
            let error = endpoint.error().filter(|error| error.kind() != ErrorKind::Closed);
            if let Some(error) = error.filter(|_| !self.failed && !flow.is_over()) {
                self.fail(flow, "the endpoint", error, turn)?;
            }
        }
        if self.sends.is_empty() && self.has_ended() {
            turn.end_sending(flow);
        }
        Ok(())
    }

    fn end(&mut self, flow: &Flow, endpoint: &Endpoint, turn: &mut Turn<'_>) -> Verdict {
        let is_due = !self.failed && flow.record.started.get() == flow.items.len();
        match std::mem::replace(&mut self.ending, Ending::Over) {
            Ending::NotDue if is_due => {
                turn.moved = true;
                self.ending = match flow.finish {
                    Finish::Nothing => Ending::Over,
                    Finish::Flush => Ending::Open(endpoint.flush()),
                    Finish::Close => Ending::Open(endpoint.close(Deadline::NEVER)),
                };
            }
            Ending::Open(request) if request.is_complete() => match request.wait() {
                Ok(()) => {
                    turn.succeed(flow);
                    self.confirm_flush(flow.finish == Finish::Close, turn)?;
                }
                Err(error) => self.fail(flow, "the flush or close", error, turn)?,
            },
            ending => self.ending = ending,
        }
        Ok(())
    }

    /// A flush, or a close, that was started after the last send has succeeded.
    pub(super) fn confirm_flush(&self, closed: bool, turn: &mut Turn<'_>) -> Verdict {
        let flow = &turn.script.flows[self.flow];
        // A close that was forced meanwhile succeeds too.
        if self.failed || turn.job.blame.is_damaged(flow.link) {
            return Ok(());
        }
        // Only a close waits for a long message.
        let is_covered = |index: usize| {
            closed
                || flow.protocol == Protocol::Stream
                || flow.data(index).len() <= turn.script.limits.eager
        };
        for (index, send) in &self.sends {
            Oracle::Delivery.demand(send.is_complete() || !is_covered(*index), || {
                format!("send {index} of {flow} outlives a flush or a close that has succeeded")
            })?;
        }
        let mut items = flow.items.iter().enumerate();
        let covers_all =
            items.all(|(index, item)| is_covered(index) || item.fate == Fate::Unmatched);
        flow.record.flushed.set(covers_all || flow.record.flushed.get());
        turn.job.blame.tell(flow.link.way().to);
        Ok(())
    }

    fn check(
        &mut self,
        flow: &Flow,
        index: usize,
        outcome: Result<(), Error>,
        turn: &mut Turn<'_>,
    ) -> Verdict {
        let fate = flow.items[index].fate;
        let is_refused = matches!(fate, Fate::Reject | Fate::Panic | Fate::NoHandler)
            && flow.data(index).len() > turn.script.limits.eager;
        match outcome {
            Err(error) if is_refused && error.kind() == ErrorKind::Unhandled => {}
            Err(error) => return self.fail(flow, "a send", error, turn),
            Ok(()) => {
                // A receiver that gives up discards what it has.
                let is_sound = turn.job.blame.is_link_sound(flow.link);
                Oracle::Handling.demand(!(is_refused && is_sound), || {
                    format!("long message {index} of {flow} has succeeded in spite of {fate:?}")
                })?;
            }
        }
        turn.succeed(flow);
        Ok(())
    }

    fn fail(&mut self, flow: &Flow, what: &str, error: Error, turn: &mut Turn<'_>) -> Verdict {
        self.failed = true;
        turn.fail(flow, what, error)
    }

    /// Whether it will start nothing more.
    pub(super) fn has_started_all(&self) -> bool {
        self.failed || !matches!(self.ending, Ending::NotDue)
    }

    /// Whether its flush or close is over too.
    pub(super) fn has_ended(&self) -> bool {
        self.has_started_all() && !matches!(self.ending, Ending::Open(_))
    }

    pub(super) fn has_completed(&self) -> bool {
        self.sends.front().is_some_and(|send| send.1.is_complete())
            || matches!(&self.ending, Ending::Open(request) if request.is_complete())
    }

    pub(super) fn awaited(&self, flow: &Flow) -> String {
        match (self.sends.front(), &self.ending) {
            (Some((index, _)), _) => format!("send {index} of {flow}"),
            (None, Ending::Open(_)) => format!("the flush or close of {flow}"),
            (None, _) => format!("the start of {flow}"),
        }
    }
}
