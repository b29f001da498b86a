//! The receiving end of a flow of active messages.
//!
//! The handler keeps each message, so that it counts against the budget until the flow's gate opens.

use std::cell::RefCell;
use std::collections::VecDeque;
use std::panic::resume_unwind;
use std::rc::Rc;

use ucx_facade::{ActiveMessage, RecvRequest, Worker};

use super::flow::{Fate, Flow};
use super::turn::Turn;
use crate::Oracle;
use crate::buffer::Buffer;
use crate::failure::Verdict;

/// What the handler was called with.
struct Arrival {
    /// From the header.
    index: Option<usize>,
    /// It is gone if the handler has panicked.
    message: Option<ActiveMessage>,
}

pub(super) struct Handler {
    /// The flow's position in the script.
    pub(super) flow: usize,
    arrivals: Rc<RefCell<VecDeque<Arrival>>>,
    /// The index of the next message.
    next: usize,
    /// The receive of the one before it.
    receive: Option<RecvRequest<Buffer>>,
}

impl Handler {
    pub(super) fn set(position: usize, flow: &Flow, worker: &Worker) -> Self {
        let arrivals = Rc::new(RefCell::new(VecDeque::new()));
        let fates: Vec<Fate> = flow.items.iter().map(|item| item.fate).collect();
        let queue = arrivals.clone();
        worker.set_handler(flow.id, move |message| {
            let index = message.header().try_into().ok().map(usize::from_le_bytes);
            if index.and_then(|index| fates.get(index)) == Some(&Fate::Panic) {
                queue.borrow_mut().push_back(Arrival { index, message: None });
                // Unlike `panic!`, this prints nothing.
                resume_unwind(Box::new(()));
            }
            queue.borrow_mut().push_back(Arrival { index, message: Some(message) });
        });
        Self { flow: position, arrivals, next: 0, receive: None }
    }

    pub(super) fn advance(&mut self, turn: &mut Turn<'_>) -> Verdict {
        let flow = &turn.script.flows[self.flow];
        while !flow.record.received.get() && turn.may_receive(flow) && self.step(flow, turn)? {}

        // No request fails when messages stop coming, so the sender has to say so.
        let (blame, record) = (&turn.job.blame, &flow.record);
        let may_be_lost = record.flushed.get() || !blame.is_link_sound(flow.link);
        let is_hopeless = blame.is_damaged(flow.link) || (record.sent.get() && may_be_lost);
        if is_hopeless && !flow.must_arrive(blame) {
            self.stop(flow, turn);
        }
        Ok(())
    }

    /// Deals with one message, or with its receive. Says whether there was one.
    fn step(&mut self, flow: &Flow, turn: &mut Turn<'_>) -> Verdict<bool> {
        if let Some(receive) = self.receive.take_if(|receive| receive.is_complete()) {
            match receive.wait() {
                Ok((_, buffer)) => check_data(flow, self.next - 1, buffer.contents(), turn)?,
                Err(failed) => {
                    Oracle::Delivery.demand(!flow.must_arrive(&turn.job.blame), || {
                        format!("{flow} was flushed, but fails: {}", failed.error)
                    })?;
                    self.stop(flow, turn);
                    turn.fail(flow, "a receive", failed.error)?;
                }
            }
            return Ok(true);
        }
        if self.receive.is_some() {
            return Ok(false);
        }
        while flow.items.get(self.next).is_some_and(|item| item.fate == Fate::NoHandler) {
            self.next += 1;
        }
        if self.next == flow.items.len() {
            let extra = self.arrivals.borrow().len();
            Oracle::Completion.demand(extra == 0, || format!("{flow} has {extra} too many"))?;
            self.stop(flow, turn);
            return Ok(false);
        }
        let Some(arrival) = self.arrivals.borrow_mut().pop_front() else { return Ok(false) };
        Oracle::Payload.demand(arrival.index == Some(self.next), || {
            format!("{:?} came as message {} of {flow}", arrival.index, self.next)
        })?;
        if let Some(message) = arrival.message {
            self.handle(flow, message, turn)?;
        }
        self.next += 1;
        turn.moved = true;
        Ok(true)
    }

    fn handle(&mut self, flow: &Flow, message: ActiveMessage, turn: &mut Turn<'_>) -> Verdict {
        let (index, len) = (self.next, flow.data(self.next).len());
        let is_short = len <= turn.script.limits.eager;
        Oracle::Handling.demand(message.data().is_some() == is_short, || {
            let how = if is_short { "without" } else { "with" };
            format!("message {index} of {flow}, of {len} bytes, has come {how} its data")
        })?;
        match (flow.items[index].fate, message.data()) {
            (Fate::Reject, _) => message.reject(),
            (Fate::Discard, _) => drop(message),
            (_, Some(data)) if turn.job.rng.u8(..4) > 0 => check_data(flow, index, data, turn)?,
            _ => self.receive = Some(message.recv(turn.lender.room(len))),
        }
        Ok(())
    }

    fn stop(&mut self, flow: &Flow, turn: &mut Turn<'_>) {
        if !flow.record.received.get() {
            turn.worker.clear_handler(flow.id);
            drop((self.receive.take(), self.arrivals.take()));
            turn.end_receiving(flow);
        }
    }

    pub(super) fn has_completed(&self) -> bool {
        self.receive.as_ref().is_some_and(RecvRequest::is_complete)
    }

    pub(super) fn awaited(&self, flow: &Flow) -> String {
        match self.receive {
            Some(_) => format!("the data of message {} of {flow}", self.next - 1),
            None => {
                let kept = self.arrivals.borrow().len();
                format!("message {} of {flow}, with {kept} kept", self.next)
            }
        }
    }
}

fn check_data(flow: &Flow, index: usize, data: &[u8], turn: &mut Turn<'_>) -> Verdict {
    turn.job.report.bytes += data.len() as u64;
    turn.succeed(flow);
    Oracle::Payload
        .demand(data == flow.data(index), || format!("message {index} of {flow} is damaged"))
}
