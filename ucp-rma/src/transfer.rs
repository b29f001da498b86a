//! Puts and gets that take several steps: lists of blocks, buffers that are not contiguous, and long copies.
//!
//! A transfer leaves its endpoint's queue at once, and goes on as a task. Accesses have no order, so only fences and
//! flushes wait for it.

mod ping;
#[allow(unsafe_code)]
mod ways;

use std::collections::VecDeque;
use std::fmt;
use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::{Ordering, fence};

use ucp_core::{
    Completion, Core, Direction, Id, Lane, Op, OpState, ProtocolId, SHORTEST_IN_PLACE, Started,
    Step, Task,
};
use uct_api::{EndpointId, Error, ErrorKind, Flow, Payload};

use self::ping::Ping;
use crate::places::Places;
use crate::{Accesses, Action, Rma, UnpackedKey, task};

/// How many transfers an endpoint has at once. Further ones queue.
const MAX_TRANSFERS: usize = 256;
/// Marks a transfer's id on the wire, among those of other accesses.
const MARK: u64 = 1 << 62;

/// The transfer that an id from the peer names, if it is one's.
pub(crate) fn named_by(id: u64) -> Option<Id> {
    (id >> 62 == 1).then(|| Id::from_wire(id & !MARK))
}

/// A put or a get of any buffer and any ranges of a window: the state with which it is [submitted](Core::submit).
#[derive(Debug)]
pub struct Transfer(Box<Plan>);

impl OpState for Transfer {
    const PROTOCOL: ProtocolId = Rma::ID;
}

#[derive(Debug)]
struct Plan {
    remote: Arc<UnpackedKey>,
    places: Places,
    notification: Option<Notification>,
}

/// Gives an op the state of the send that follows a transfer.
struct Notification(Box<dyn FnOnce(&mut Op) + Send>);

impl fmt::Debug for Notification {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Notification")
    }
}

impl Transfer {
    /// Checks the ranges against what the window's key claims. They must be as long as the op's buffer, which has `len`
    /// bytes.
    ///
    /// # Errors
    /// [`Access`](ErrorKind::Access), or [`InvalidInput`](ErrorKind::InvalidInput) if the lengths differ.
    pub fn new(
        remote: &Arc<UnpackedKey>,
        ranges: Vec<Range<u64>>,
        len: usize,
        action: Action,
    ) -> Result<Self, Error> {
        let mut left = Some(len as u64);
        for range in &ranges {
            let len = range
                .end
                .checked_sub(range.start)
                .ok_or(Error::new(ErrorKind::InvalidInput, "a range ends before it starts"))?;
            remote.check(range.start, len.try_into().unwrap_or(usize::MAX), action)?;
            left = left.and_then(|left| left.checked_sub(len));
        }
        if left != Some(0) {
            return Err(Error::new(
                ErrorKind::InvalidInput,
                "the ranges of the window are not as long as the buffer",
            ));
        }
        Ok(Self(Box::new(Plan {
            remote: remote.clone(),
            places: Places::new(ranges),
            notification: None,
        })))
    }

    /// Has a send of no bytes submitted with this state, once all bytes of the transfer are there.
    pub fn notify(&mut self, send: impl OpState) {
        self.0.notification = Some(Notification(Box::new(|op| op.set_state(send))));
    }
}

/// The state of a transfer that has left the queue under this id.
#[derive(Clone, Copy)]
pub(crate) struct Transferring(pub(crate) Id);

impl OpState for Transferring {
    const PROTOCOL: ProtocolId = Rma::ID;
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Way {
    /// By our own copies, or the kernel's.
    Copy,
    Device,
    /// The device has refused a piece or lost its lane. Once it has none left, all goes again as messages.
    LeavingDevice,
    Messages,
    /// It is a put that goes past its window's end. The target is asked first whether all its bytes have a place.
    Unchecked,
    Checking,
    /// All messages of a put have gone, and the target has been asked whether it took them.
    Confirming,
    Confirmed,
}

#[derive(Debug)]
pub(crate) struct Running {
    pub(crate) op: Op,
    plan: Box<Plan>,
    way: Way,
    ping: Ping,
    /// How many pieces a device has.
    on_device: usize,
    /// Where each get ends that the target has yet to answer.
    asked: VecDeque<usize>,
    result: Result<(), Error>,
    is_scheduled: bool,
}

impl Running {
    fn schedule(&mut self, core: &mut Core, ep: EndpointId, id: Id) {
        if !std::mem::replace(&mut self.is_scheduled, true) {
            core.endpoints.queue_task(ep, Task { kind: task::TRANSFER, id });
        }
    }

    /// Whether its buffer can be given back or replaced now.
    pub(crate) fn is_detachable(&self) -> bool {
        self.on_device == 0
    }

    fn is_over(&self) -> bool {
        let len = self.op.capacity();
        let is_whole = match (self.way, self.op.direction()) {
            (Way::Messages, Direction::In) => self.op.filled() == len,
            (Way::Messages, _) => self.plan.places.done == len && self.plan.notification.is_none(),
            (Way::Copy | Way::Device, _) => self.plan.places.done == len,
            (Way::LeavingDevice | Way::Unchecked | Way::Checking | Way::Confirming, _) => false,
            (Way::Confirmed, _) => true,
        };
        self.on_device == 0 && (is_whole || self.result.is_err() || self.op.failure().is_some())
    }
}

impl Accesses {
    pub(crate) fn start_transfer(
        &mut self,
        core: &mut Core,
        lane: &mut Lane<'_>,
        mut op: Op,
        Transfer(plan): Transfer,
    ) -> Started {
        // Each piece takes a work request of its own, which pays only for as many as the caller has listed.
        let suits_device = !op.is_pipelined()
            && op.mean_piece_len()
                >= SHORTEST_IN_PLACE.min(op.capacity() / plan.places.count().max(1));
        let way = match plan.remote.copier() {
            Some(_) => Way::Copy,
            None if suits_device && plan.remote.is_direct_on(lane) => Way::Device,
            None if plan.remote.is_widened && op.direction() == Direction::Out => Way::Unchecked,
            None => Way::Messages,
        };
        let passes = self.passes_fence(lane, way == Way::Messages);
        if passes != Ok(true) || self.transfers.len() == MAX_TRANSFERS {
            op.set_state(Transfer(plan));
            return if passes.is_ok() { Started::Waiting(op) } else { Started::NoRoom(op) };
        }
        if let Some(endpoint) = core.endpoints.get(lane.ep) {
            endpoint.operations += 1;
        }
        let id = self.transfers.next_id();
        op.set_state(Transferring(id));
        let ping = Ping::send(lane, id, &plan, op.capacity());
        let running = Running {
            op,
            plan,
            way,
            ping,
            on_device: 0,
            asked: VecDeque::new(),
            result: Ok(()),
            is_scheduled: false,
        };
        self.transfers.insert_with(|_| running).schedule(core, lane.ep, id);
        Started::Yes
    }

    /// Ends a transfer that is over, and gives any other a turn.
    fn go_on(&mut self, core: &mut Core, ep: EndpointId, id: Id) {
        match self.transfers.get_mut(id) {
            Some(transfer) if transfer.is_over() => self.finish_transfer(core, ep, id),
            Some(transfer) => transfer.schedule(core, ep, id),
            None => {}
        }
    }

    fn finish_transfer(&mut self, core: &mut Core, ep: EndpointId, id: Id) {
        let Some((mut transfer, endpoint)) = self.transfers.remove(id).zip(core.endpoints.get(ep))
        else {
            return;
        };
        if transfer.result.is_ok() && transfer.op.failure().is_none() {
            transfer.note_whole();
            if let Some(Notification(prepare)) = transfer.plan.notification {
                // The stores to a mapping come before the message.
                fence(Ordering::SeqCst);
                let mut send = ways::start_send(&mut core.requests);
                prepare(&mut send);
                send.bind(endpoint);
                endpoint.queue_next(send);
            }
        }
        let result = transfer
            .result
            .map_err(|error| endpoint.error().unwrap_or(error.of_link_to(endpoint.name())));
        core.requests.finish(transfer.op, result);
        core.endpoints.nudge(ep);
    }
}

impl Rma {
    pub(crate) fn step_transfer(&mut self, core: &mut Core, lane: &mut Lane<'_>, id: Id) -> Step {
        let Some(state) = self.endpoints.get_mut(lane.ep) else { return Step::Finished };
        let Some(transfer) = state.transfers.get_mut(id) else { return Step::Finished };
        let before = transfer.plan.places.done;
        let mut step = transfer.step(core, lane, &mut state.order, id).unwrap_or(Step::Blocked);
        // While the target polls, so that no later flush needs it.
        if transfer.ping == Ping::Answered
            && step == Step::Finished
            && transfer.plan.places.done == transfer.op.capacity()
            && state.order.has_done(state.order.sent, lane).is_err()
        {
            step = Step::Blocked;
        }
        state.moved += transfer.plan.places.done.saturating_sub(before) as u64;
        core.requests.convert(&mut transfer.op);
        if transfer.is_over() {
            state.finish_transfer(core, lane.ep, id);
            step = Step::Finished;
        } else {
            transfer.is_scheduled = step != Step::Finished;
        }
        step
    }

    /// Something that the transfer may have waited for has happened. `note` records it.
    pub(crate) fn resume_transfer(
        &mut self,
        core: &mut Core,
        ep: EndpointId,
        id: Id,
        note: impl FnOnce(&mut Running),
    ) {
        if let Some(state) = self.endpoints.get_mut(ep)
            && let Some(transfer) = state.transfers.get_mut(id)
        {
            note(transfer);
            state.go_on(core, ep, id);
        }
    }

    pub(crate) fn on_piece_done(&mut self, core: &mut Core, completion: &Completion) {
        self.resume_transfer(core, completion.ep(), completion.task().id, |transfer| {
            transfer.on_device -= 1;
            match completion.must_repeat() {
                true => transfer.way = Way::LeavingDevice,
                false => transfer.result = transfer.result.and(completion.result()),
            }
        });
    }

    /// The target has confirmed a put, or denied a transfer.
    pub(crate) fn on_verdict(
        &mut self,
        core: &mut Core,
        ep: EndpointId,
        id: Id,
        verdict: Result<(), Error>,
    ) {
        self.resume_transfer(core, ep, id, |transfer| {
            transfer.result = transfer.result.and(verdict);
            match transfer.way {
                Way::Checking => transfer.way = Way::Messages,
                Way::Confirming => transfer.way = Way::Confirmed,
                _ => {}
            }
        });
    }

    /// The get may have been withdrawn, so a stale id is no error.
    pub(crate) fn on_transfer_bytes(
        &mut self,
        core: &mut Core,
        ep: EndpointId,
        id: Id,
        bytes: Payload<'_>,
    ) -> Result<Flow, Error> {
        let Some(state) = self.endpoints.get_mut(ep) else { return Ok(Flow::Continue) };
        let Some(Running { op, asked, .. }) = state.transfers.get_mut(id) else {
            return Ok(Flow::Continue);
        };
        let end = asked.front().copied().filter(|&end| bytes.len() <= end - op.filled());
        let end = end.ok_or(Error::protocol("the peer sent bytes that no get asked for"))?;
        state.moved += op.fill(bytes) as u64;
        let flow = if op.has_chunk() {
            core.requests.convert(op);
            Flow::Pause
        } else {
            Flow::Continue
        };
        if op.filled() == end {
            asked.pop_front();
            state.go_on(core, ep, id);
        }
        Ok(flow)
    }
}
