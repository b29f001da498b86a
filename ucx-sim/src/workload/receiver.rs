//! The receiving end of a flow of tagged messages, or of a stream.

use std::collections::VecDeque;
use std::time::{Duration, Instant};

use ucx_facade::{Endpoint, Envelope, Error, ErrorKind, Fill, RecvRequest, Selector};

use super::flow::{Fate, Finish, Flow, Protocol};
use super::turn::Turn;
use crate::Oracle;
use crate::buffer::Buffer;
use crate::failure::Verdict;
use crate::plan::pick;

const ENDED: Error = Error::new(ErrorKind::PeerClosed, "the stream has ended early");

pub(super) struct Receiver {
    /// The flow's position in the script.
    pub(super) flow: usize,
    /// How many messages, or bytes of a stream, have come.
    position: usize,
    /// A batch of requests, oldest first.
    posted: VecDeque<RecvRequest<Buffer>>,
    /// If set, the batch is dropped then, or when its first request completes.
    drop_at: Option<Instant>,
}

impl Receiver {
    pub(super) fn new(flow: usize) -> Self {
        Self { flow, position: 0, posted: VecDeque::new(), drop_at: None }
    }

    pub(super) fn advance(&mut self, endpoint: Option<&Endpoint>, turn: &mut Turn<'_>) -> Verdict {
        let (flow, blame) = (&turn.script.flows[self.flow], &turn.job.blame);
        // With an endpoint, the library has to find out by itself that the two are severed.
        let is_hopeless = match endpoint {
            Some(_) => blame.is_damaged(flow.link) && !flow.must_arrive(blame),
            None => !blame.is_link_sound(flow.link),
        };
        if is_hopeless {
            self.stop(flow, turn);
        }
        let Some(endpoint) = endpoint else { return Ok(()) };
        while !flow.record.received.get() && turn.may_receive(flow) {
            self.drop_if_due(turn);
            if self.posted.is_empty() {
                self.post(flow, endpoint, turn);
            } else if self.has_completed()
                && let Some(request) = self.posted.pop_front()
            {
                match request.wait() {
                    Ok((envelope, buffer)) => self.check(flow, envelope, &buffer, turn)?,
                    Err(failed) => self.fail(flow, failed.error, turn)?,
                }
            } else {
                break;
            }
        }
        Ok(())
    }

    fn drop_if_due(&mut self, turn: &mut Turn<'_>) {
        let has_completed = self.has_completed();
        if self.drop_at.take_if(|time| has_completed || *time <= turn.now).is_some() {
            turn.job.rng.shuffle(self.posted.make_contiguous());
            self.posted.drain(..).for_each(drop);
        }
    }

    /// Posts the next batch, or stops if all has come.
    fn post(&mut self, flow: &Flow, endpoint: &Endpoint, turn: &mut Turn<'_>) {
        turn.moved = true;
        let count = pick(&mut turn.job.rng, [1, 1, 3]);
        match flow.protocol {
            Protocol::Stream => self.post_reads(flow, count, endpoint, turn),
            _ => self.post_receives(flow, count, endpoint, turn),
        }
        if self.posted.is_empty() {
            self.stop(flow, turn);
        } else if flow.drops && turn.job.rng.u8(..3) == 0 {
            // At once, at the rank's next turn, or only when it is complete.
            let delay = pick(&mut turn.job.rng, [0, 1, u32::MAX.into()]);
            self.drop_at = Some(turn.now + Duration::from_nanos(delay));
        }
    }

    fn post_receives(&mut self, flow: &Flow, count: usize, from: &Endpoint, turn: &mut Turn<'_>) {
        let wanted = flow.items.iter().filter(|item| item.fate == Fate::Receive).count();
        let overtakes = flow.last_first && self.position == 0;
        let (selector, count) = match overtakes {
            true => (Selector::from(flow.tag(wanted - 1)), 1),
            false => (Selector::masked(flow.tag(0), u64::MAX << 32), count),
        };
        let selector = selector.sent_by(from);
        let batch = self.position..wanted.min(self.position + count);
        // When a request is dropped, the next gets its message.
        let room = batch.clone().map(|position| flow.data(index_at(flow, position)).len()).max();
        for _ in batch {
            let buffer = turn.lender.room(room.unwrap_or(0));
            let claims = turn.job.rng.u8(..8) == 0;
            let request = match claims.then(|| turn.worker.try_claim(selector)).flatten() {
                Some(message) => message.recv(buffer),
                None => turn.worker.recv(selector, buffer),
            };
            self.posted.push_back(request);
        }
    }

    fn post_reads(&mut self, flow: &Flow, count: usize, from: &Endpoint, turn: &mut Turn<'_>) {
        let mut left = flow.bytes.len() - self.position;
        if left == 0 && flow.finish == Finish::Close {
            // This one reads the end.
            self.posted.push_back(from.stream_recv(turn.lender.room(1), Fill::Some));
        }
        for _ in 0..count {
            let rng = &mut turn.job.rng;
            let longest = pick(rng, [100, 8 << 10, 32 << 10, 100 << 10]);
            let len = rng.usize(1..=longest).min(left);
            if len > 0 {
                let fill = pick(rng, [Fill::Some, Fill::All]);
                self.posted.push_back(from.stream_recv(turn.lender.room(len), fill));
            }
            left -= len;
        }
    }

    fn check(&mut self, flow: &Flow, envelope: Envelope, got: &Buffer, turn: &mut Turn) -> Verdict {
        let (position, bytes) = (self.position, &got.contents()[..envelope.len]);
        if flow.protocol == Protocol::Tag {
            let index = index_at(flow, position);
            Oracle::Payload.demand(envelope.tag == flow.tag(index), || {
                format!("{envelope:?} came as message {index} of {flow}")
            })?;
            Oracle::Payload.demand(bytes == flow.data(index), || {
                format!("message {index} of {flow} is damaged")
            })?;
            self.position += 1;
        } else if bytes.is_empty() {
            return self.check_end(flow, turn);
        } else {
            Oracle::Payload.demand(flow.bytes[position..].starts_with(bytes), || {
                format!("a read of {} bytes at {position} of {flow} is damaged", bytes.len())
            })?;
            self.position += bytes.len();
        }
        turn.job.report.bytes += bytes.len() as u64;
        turn.succeed(flow);
        Ok(())
    }

    /// A stream that ends with no error has all that was written to it.
    fn check_end(&mut self, flow: &Flow, turn: &mut Turn<'_>) -> Verdict {
        let started = &flow.items[..flow.record.started.get()];
        let written = started.last().map_or(0, |item| item.range.end);
        Oracle::Delivery.demand(self.position == written, || {
            format!("{flow} ends well after {} of {written} bytes", self.position)
        })?;
        if written < flow.bytes.len() {
            return self.fail(flow, ENDED, turn);
        }
        turn.succeed(flow);
        self.stop(flow, turn);
        Ok(())
    }

    fn fail(&mut self, flow: &Flow, error: Error, turn: &mut Turn<'_>) -> Verdict {
        // The end of a stream is not among the bytes that a flush covers.
        let has_all = flow.protocol == Protocol::Stream && self.position == flow.bytes.len();
        Oracle::Delivery.demand(has_all || !flow.must_arrive(&turn.job.blame), || {
            format!("{flow} was flushed, but fails at {}: {error}", self.position)
        })?;
        self.stop(flow, turn);
        turn.fail(flow, "a receive", error)
    }

    fn stop(&mut self, flow: &Flow, turn: &mut Turn<'_>) {
        self.posted.clear();
        turn.end_receiving(flow);
    }

    pub(super) fn has_completed(&self) -> bool {
        self.posted.front().is_some_and(RecvRequest::is_complete)
    }

    pub(super) fn awaited(&self, flow: &Flow) -> String {
        match self.posted.is_empty() {
            true => format!("the gate of {flow}"),
            false => format!("a receive at {} of {flow}", self.position),
        }
    }
}

/// Which message the receiver takes at this position.
fn index_at(flow: &Flow, position: usize) -> usize {
    match flow.last_first {
        true => position.checked_sub(1).unwrap_or(flow.items.len() - 1),
        false => position,
    }
}
