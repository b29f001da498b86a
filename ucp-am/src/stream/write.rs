//! The writing side of a stream.

use std::collections::VecDeque;

use ucp_core::{
    Admission, Bulk, Class, Core, Handle, Kind, Lane, MAX_EAGER, Op, Place, Port, Step,
};
use uct_api::{Error, ErrorKind, LinkId};

use super::Streams;

/// How many messages go out before other lanes get a turn.
const TURN: usize = 64;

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
    /// Whether it is among its lane's transfers.
    scheduled: bool,
    moved: u64,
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
    fn send(&mut self, lane: &mut Lane, port: &mut Port, data: &[u8]) -> Option<usize> {
        if data.is_empty() || lane.admission(Class::Stream) != Admission::Eager {
            return Some(0);
        }
        let len = data.len().min(port.attributes.max_message).min(MAX_EAGER);
        port.transport.send(lane.id(), Kind::Stream.header(0), &data[..len]).ok()?;
        lane.spend(Class::Stream, len);
        self.moved += len as u64;
        Some(len)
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
        while let Some(len @ 1..) = outflow.send(lane, port, &data[sent..]) {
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
            return core.requests.fail(op, error.with_peer(lane.name()));
        }
        lane.sent += 1;
        op.set_place(Place::Writing(link));
        op.set_sequence(lane.epoch());
        lane.note_unsent(&op);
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
            let Some(lane) = core.lanes.live(link) else { return Step::Finished };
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
            let sent = outflow.send(lane, port, &op.data()[op.sent()..]);
            op.advance(sent.unwrap_or(0));
            if op.sent() == op.capacity() {
                core.lanes.note_sent(link, &op);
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

    /// The link's stream has been granted credit.
    pub fn on_credit(&mut self, core: &mut Core, link: LinkId) {
        if let Some(outflow) = self.outflows.get_mut(link) {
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
        let op = outflow.writes.remove(position)?;
        core.lanes.note_sent(link, &op);
        // A shutdown or a close may have waited for nothing else.
        outflow.schedule(core, link);
        core.lanes.nudge(link);
        Some(op)
    }
}
