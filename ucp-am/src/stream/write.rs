//! The writing side of a stream.

use std::collections::VecDeque;

use ucp_core::{Bulk, Core, Handle, Kind, Lane, Op, Place, Port, Step};
use uct_api::{Error, ErrorKind, LinkId};

use super::{BASE_WINDOW, Streams};

/// How many messages go out before other lanes get a turn.
const TURN: usize = 64;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Shutdown {
    NotAsked,
    /// To be sent behind the writes.
    Due,
    Sent,
}

#[derive(Debug)]
pub(super) struct Outflow {
    pub(super) writes: VecDeque<Op>,
    credit: u64,
    shutdown: Shutdown,
    /// Whether it is among its lane's transfers.
    scheduled: bool,
    moved: u64,
}

impl Default for Outflow {
    fn default() -> Self {
        let (writes, shutdown) = (VecDeque::new(), Shutdown::NotAsked);
        Self { writes, credit: BASE_WINDOW, shutdown, scheduled: false, moved: 0 }
    }
}

impl Outflow {
    fn is_busy(&self) -> bool {
        !self.writes.is_empty() || self.shutdown == Shutdown::Due
    }

    fn schedule(&mut self, core: &mut Core, link: LinkId) {
        if self.is_busy() && !std::mem::replace(&mut self.scheduled, true) {
            core.lanes.transfer(link, Bulk::Write);
        }
    }

    /// Sends one message from the front of `data`, and says how long it was. Zero means no credit.
    #[inline]
    fn send(&mut self, port: &mut Port, link: LinkId, data: &[u8]) -> Option<usize> {
        let len = self.credit.min(data.len().min(port.attributes.max_message) as u64);
        if len > 0 {
            port.transport.send(link, Kind::Stream.header(0), &data[..len as usize]).ok()?;
        }
        (self.credit, self.moved) = (self.credit - len, self.moved + len);
        Some(len as usize)
    }
}

impl Streams {
    /// Sends as much of `data` as there is credit and room for, and says how much. The lane must be
    /// direct.
    #[inline]
    pub fn try_write(&mut self, lane: &mut Lane, port: &mut Port, data: &[u8]) -> usize {
        let outflow = self.outflows.get_or_default(lane.id());
        if !outflow.writes.is_empty() || outflow.shutdown != Shutdown::NotAsked {
            return 0;
        }
        lane.sent += 1;
        self.has_spoken = true;
        let mut sent = 0;
        while let Some(len @ 1..) = outflow.send(port, lane.id(), &data[sent..]) {
            sent += len;
            if sent == data.len() {
                break;
            }
        }
        sent
    }

    /// Queues a write, of which the op's count of bytes has gone already.
    pub fn write(&mut self, core: &mut Core, link: LinkId, mut op: Op) {
        let Some(lane) = core.lanes.get(link).filter(|lane| !lane.is_sealed()) else {
            return core.requests.fail(op, core.lanes.refusal(link));
        };
        let outflow = self.outflows.get_or_default(link);
        if outflow.shutdown != Shutdown::NotAsked {
            let error = Error::new(ErrorKind::Closed, "the stream was shut down");
            return core.requests.fail(op, error.with_peer(lane.name));
        }
        lane.sent += 1;
        op.set_place(Place::Writing(link));
        outflow.writes.push_back(op);
        outflow.schedule(core, link);
    }

    /// Ends the stream behind the writes that are queued.
    pub fn shut_down(&mut self, core: &mut Core, link: LinkId) {
        let Some(lane) = core.lanes.get(link).filter(|lane| !lane.is_sealed()) else { return };
        lane.sent += 1;
        let outflow = self.outflows.get_or_default(link);
        if outflow.shutdown == Shutdown::NotAsked {
            outflow.shutdown = Shutdown::Due;
            outflow.schedule(core, link);
        }
    }

    /// Takes a step of [`Bulk::Write`].
    pub fn push(&mut self, core: &mut Core, port: &mut Port, link: LinkId) -> Step {
        let Some(outflow) = self.outflows.get_mut(link) else { return Step::Finished };
        for _ in 0..TURN {
            let Some(mut op) = outflow.writes.pop_front() else {
                if outflow.shutdown == Shutdown::Due {
                    if port.transport.send(link, Kind::StreamEnd.header(0), &[]).is_err() {
                        return Step::Blocked;
                    }
                    outflow.shutdown = Shutdown::Sent;
                }
                outflow.scheduled = false;
                return Step::Finished;
            };
            let sent = outflow.send(port, link, &op.data()[op.sent()..]);
            op.advance(sent.unwrap_or(0));
            if op.sent() == op.capacity() {
                core.requests.succeed(op);
                continue;
            }
            outflow.writes.push_front(op);
            match sent {
                None => return Step::Blocked,
                Some(0) => {
                    outflow.scheduled = false;
                    return Step::Finished;
                }
                Some(_) => {}
            }
        }
        Step::More
    }

    /// Handles [`Kind::StreamCredit`].
    pub fn on_credit(&mut self, core: &mut Core, link: LinkId, bytes: u64) {
        if let Some(outflow) = self.outflows.get_mut(link) {
            outflow.credit = outflow.credit.saturating_add(bytes);
            outflow.schedule(core, link);
        }
    }

    /// Whether the link's stream has something still to send.
    pub fn is_busy(&self, link: LinkId) -> bool {
        self.outflows.get(link).is_some_and(Outflow::is_busy)
    }

    /// How many bytes the link's stream has sent.
    pub fn moved(&self, link: LinkId) -> u64 {
        self.outflows.get(link).map_or(0, |outflow| outflow.moved)
    }

    /// The queued write that `handle` waits for.
    pub fn queued(&mut self, link: LinkId, handle: &Handle) -> Option<&mut Op> {
        self.outflows.get_mut(link)?.writes.iter_mut().find(|op| op.is(handle))
    }

    /// Withdraws a write of which nothing has gone.
    pub fn withdraw_write(&mut self, core: &mut Core, link: LinkId, handle: &Handle) -> Option<Op> {
        let outflow = self.outflows.get_mut(link)?;
        let position = outflow.writes.iter().position(|op| op.is(handle) && op.sent() == 0)?;
        let op = outflow.writes.remove(position);
        // A shutdown or a close may have waited for nothing else.
        outflow.schedule(core, link);
        core.lanes.nudge(link);
        op
    }
}
