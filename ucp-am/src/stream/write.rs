//! The writing side of a stream.

use std::collections::VecDeque;

use ucp_core::{Admission, Core, Endpoint, Handle, Lane, Op, OpState, ProtocolId, Step, Task};
use uct_api::Gather;
use uct_api::Header;
use uct_api::{Busy, EndpointId, Error, ErrorKind};

use super::{Streams, kind};

/// How many messages go out before other endpoints get a turn.
const TURN: usize = 64;

/// The state of a queued write.
#[derive(Clone, Copy)]
pub(super) struct Writing;

impl OpState for Writing {
    const PROTOCOL: ProtocolId = Streams::ID;
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
enum Shutdown {
    #[default]
    NotAsked,
    /// To be sent behind the writes.
    Due,
    Sent,
}

#[derive(Debug, Default)]
pub(super) struct Outflow {
    pub(super) writes: VecDeque<Op>,
    shutdown: Shutdown,
    /// Whether it is among its endpoint's tasks.
    is_scheduled: bool,
    pub(super) moved: u64,
}

impl Outflow {
    pub(super) fn is_busy(&self) -> bool {
        !self.writes.is_empty() || self.shutdown == Shutdown::Due
    }

    pub(super) fn schedule(&mut self, core: &mut Core, ep: EndpointId) {
        if self.is_busy() && !std::mem::replace(&mut self.is_scheduled, true) {
            core.endpoints.queue_task(ep, Task::only(kind::BYTES));
        }
    }

    /// Sends one message from the front of `data`, and says how long it was. Zero means that it has to wait.
    #[inline]
    fn send(
        &mut self,
        endpoint: &mut Endpoint,
        lane: &mut Lane<'_>,
        mut data: Gather<'_>,
    ) -> Result<usize, Busy> {
        if data.is_empty() || endpoint.admission(Streams::ID) != Admission::Eager {
            return Ok(0);
        }
        let len = data.len().min(lane.max_fragment());
        lane.send_gathered(Header::new(kind::BYTES, 0), &[], data.take_up_to(len))?;
        endpoint.spend(Streams::ID, len);
        self.moved += len as u64;
        Ok(len)
    }

    /// Fails a write whose pack function has. Nothing may follow a part of a write, so after one the stream ends.
    #[cold]
    fn break_off(&mut self, core: &mut Core, ep: EndpointId, op: Op, error: Error) {
        let mut later = VecDeque::new();
        if op.sent() > 0 {
            later = std::mem::take(&mut self.writes);
            self.shutdown = Shutdown::Due;
        }
        for op in [op].into_iter().chain(later) {
            core.endpoints.note_sent(ep, &op);
            core.requests.fail(op, error);
        }
    }

    pub(super) fn push(&mut self, core: &mut Core, lane: &mut Lane<'_>) -> Step {
        for _ in 0..TURN {
            let Some(endpoint) = core.endpoints.live(lane.ep) else { return Step::Finished };
            let Some(mut op) = self.writes.pop_front() else {
                if self.shutdown == Shutdown::Due {
                    if lane.send(kind::END, 0, &[]).is_err() {
                        return Step::Blocked;
                    }
                    self.shutdown = Shutdown::Sent;
                }
                self.is_scheduled = false;
                return Step::Finished;
            };
            if let Some(error) = op.failure() {
                self.break_off(core, lane.ep, op, error);
                continue;
            }
            let sent = if endpoint.is_fenced() && op.capacity() > 0 {
                Ok(0)
            } else {
                self.send(endpoint, lane, op.unsent())
            };
            if let Ok(len @ 1..) = sent {
                op.advance_to(op.sent() + len);
            }
            if op.sent() == op.capacity() {
                core.endpoints.note_sent(lane.ep, &op);
                core.requests.succeed(op);
                continue;
            }
            core.requests.convert(&mut op);
            self.writes.push_front(op);
            match sent {
                Err(Busy) => return Step::Blocked,
                Ok(0) => {
                    self.is_scheduled = false;
                    return Step::Finished;
                }
                Ok(_) => {}
            }
        }
        Step::Yield
    }
}

impl Streams {
    /// Sends as much of `data` as a [direct](Endpoint::is_direct) endpoint has credit and room for, and says how much.
    #[inline]
    pub fn try_write(
        &mut self,
        endpoint: &mut Endpoint,
        lane: &mut Lane<'_>,
        data: &[u8],
    ) -> usize {
        let outflow = self.outflows.get_or_default(lane.ep);
        if !outflow.writes.is_empty() || outflow.shutdown != Shutdown::NotAsked {
            return 0;
        }
        endpoint.operations += 1;
        self.has_sent = true;
        let mut sent = 0;
        while let Ok(len @ 1..) = outflow.send(endpoint, lane, data[sent..].into()) {
            sent += len;
            if sent == data.len() {
                break;
            }
        }
        sent
    }

    /// Queues a write, of which `sent` bytes have gone already.
    pub fn write(&mut self, core: &mut Core, ep: EndpointId, mut op: Op, sent: usize) {
        let Some(endpoint) = core.endpoints.get(ep).filter(|endpoint| !endpoint.is_sealed()) else {
            return core.requests.fail(op, core.endpoints.refusal(ep));
        };
        let outflow = self.outflows.get_or_default(ep);
        if outflow.shutdown != Shutdown::NotAsked {
            let error = Error::new(ErrorKind::Closed, "the stream was shut down");
            return core.requests.fail(op, error.with_peer(endpoint.name()));
        }
        if sent > 0 {
            op.advance(sent);
        }
        op.set_state(Writing);
        op.bind(endpoint);
        endpoint.operations += 1;
        endpoint.note_unsent(&op);
        outflow.writes.push_back(op);
        outflow.schedule(core, ep);
    }

    /// Ends the stream behind the writes that are queued.
    pub fn shut_down(&mut self, core: &mut Core, ep: EndpointId) {
        let Some(endpoint) = core.endpoints.get(ep).filter(|it| !it.is_sealed()) else { return };
        endpoint.operations += 1;
        let outflow = self.outflows.get_or_default(ep);
        if outflow.shutdown == Shutdown::NotAsked {
            outflow.shutdown = Shutdown::Due;
            outflow.schedule(core, ep);
        }
    }

    /// Withdraws a write of which nothing has gone.
    pub(super) fn withdraw_write(
        &mut self,
        core: &mut Core,
        ep: EndpointId,
        handle: &Handle,
    ) -> Option<Op> {
        let outflow = self.outflows.get_mut(ep)?;
        let position = outflow.writes.iter().position(|op| op.is(handle) && !op.has_begun())?;
        let op = outflow.writes.remove(position)?;
        core.endpoints.note_sent(ep, &op);
        // A shutdown or a close may have waited for nothing else.
        outflow.schedule(core, ep);
        core.endpoints.nudge(ep);
        Some(op)
    }
}
