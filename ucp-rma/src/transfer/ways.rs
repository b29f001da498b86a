//! One step of a transfer: by copies, by a device, or with messages.

use std::ptr::NonNull;

use ucp_core::{Core, Direction, Id, Interface, Lane, Op, Requests, Step, Task, Verb};
use uct_api::{Busy, CopyFailure, Refusal, RemoteAddress, Rights};

use super::ping::{Ping, RANGES_A_STEP};
use super::{MARK, Running, Way};
use crate::copier::COPY_STEP;
use crate::copier::{Copier, tell_of_write};
use crate::key::Name;
use crate::ordering::Order;
use crate::violation::Violation;
use crate::{kind, task};

/// How many pieces a device has at once.
const DEVICE_DEPTH: usize = 128;
/// The longest of them. A shorter one shows progress sooner.
const DEVICE_PIECE: usize = 64 << 20;
/// How many gets the target has to remember.
const MAX_ASKED: usize = 1024;
/// The most ranges in one step of copying.
const MAX_RANGES: usize = 4096;

/// Starts a send of no bytes that nobody waits for.
pub(super) fn start_send(requests: &mut Requests) -> Op {
    // SAFETY: there is no buffer, and the op stays with this pool's core.
    let (handle, op) = unsafe { requests.start(Direction::Out, NonNull::<[u8]>::from(&[][..])) };
    requests.orphan(handle, None);
    op
}

impl Running {
    pub(super) fn step(
        &mut self,
        core: &mut Core,
        lane: &mut Lane<'_>,
        order: &mut Order,
        id: Id,
    ) -> Result<Step, Busy> {
        match self.way {
            _ if self.is_over() || self.result.is_err() => Ok(Step::Finished),
            Way::Copy => Ok(self.copy(core, lane)),
            Way::Unchecked => {
                order.request(
                    lane,
                    (kind::CONFIRM, self.plan.places.end()),
                    self.plan.remote.name,
                    &[MARK | id.to_wire()],
                )?;
                self.way = Way::Checking;
                Ok(Step::Finished)
            }
            Way::Device => self.hand_to_device(lane, id),
            Way::LeavingDevice if self.on_device == 0 => {
                self.plan.places.rewind();
                self.way = Way::Messages;
                Ok(Step::More)
            }
            Way::Messages if self.op.direction() == Direction::In => self.ask(lane, order, id),
            Way::Messages => self.send(lane, order, id),
            Way::LeavingDevice | Way::Checking | Way::Confirming | Way::Confirmed => {
                Ok(Step::Finished)
            }
        }
    }

    /// Counts the bytes that a device has written, once the transfer has succeeded.
    pub(super) fn note_whole(&mut self) {
        if self.way == Way::Device && self.op.direction() == Direction::In {
            // SAFETY: each piece has succeeded, and so has written its whole target.
            unsafe { self.op.set_filled(self.op.capacity()) };
        }
    }

    fn copy(&mut self, core: &mut Core, lane: &mut Lane<'_>) -> Step {
        let (plan, op) = (&mut *self.plan, &mut self.op);
        let Some(copier) = plan.remote.copier() else { return Step::Finished };
        let is_get = op.direction() == Direction::In;
        let ready = if is_get {
            op.wanted().min(op.room().len())
        } else {
            op.bytes_from(plan.places.done).len()
        };
        let most = if self.ping == Ping::Sent { RANGES_A_STEP } else { MAX_RANGES };
        let ranges: Vec<_> = plan.places.ahead(ready.min(COPY_STEP)).take(most).collect();
        let len = ranges.iter().map(|range| (range.end - range.start) as usize).sum();
        if len == 0 {
            return Step::Finished;
        }
        let copied = match is_get {
            true => copier.get(&ranges, op.room().take_up_to(len)),
            false => copier.put(&ranges, op.bytes_from(plan.places.done).take_up_to(len)),
        };
        match copied {
            Ok(()) => {
                plan.places.advance(len);
                if is_get {
                    // SAFETY: a get that succeeds has filled its room.
                    unsafe { op.note_filled(len) }
                } else {
                    op.advance_to(plan.places.done)
                }
            }
            Err(CopyFailure::Gone) => self.result = Err(Violation::NoWindow.into()),
            Err(CopyFailure::Refused) => self.way = Way::Messages,
        }
        if !is_get && matches!(copier, Copier::Attached(_)) && plan.places.done == op.capacity() {
            tell_of_write(lane);
        }
        core.requests.give_way();
        Step::Yield
    }

    fn hand_to_device(&mut self, lane: &mut Lane<'_>, id: Id) -> Result<Step, Busy> {
        let (remote, places) = (&self.plan.remote, &mut self.plan.places);
        let verb = if self.op.direction() == Direction::In { Verb::Get } else { Verb::Put };
        while self.on_device < DEVICE_DEPTH
            && let Some((offset, len)) = places.next(DEVICE_PIECE)
        {
            let locate = |interface: &mut Interface, link| {
                let start = remote.locate(interface, link)?;
                Some(RemoteAddress { address: start.address.wrapping_add(offset), ..start })
            };
            // SAFETY: while a device has a piece, the op is completed only after its lane has drained.
            let started = unsafe {
                let mut rest = self.op.desc().part(places.done..places.done + len);
                let piece = rest.take_up_to(rest.first_piece().len());
                let token = Task { kind: task::TRANSFER, id }.into();
                lane.access((verb, piece), remote.claims().2.allow(Rights::Read), locate, token)
                    .map(|()| piece.len())
            };
            match started {
                Ok(len) => {
                    places.advance(len);
                    self.on_device += 1;
                }
                Err(Refusal::Busy) => return Err(Busy),
                Err(Refusal::Unsupported) => {
                    self.way = Way::LeavingDevice;
                    return Ok(Step::More);
                }
            }
        }
        Ok(Step::Finished)
    }

    /// Asks for the next ranges of a get. The answers come in order.
    fn ask(&mut self, lane: &mut Lane<'_>, order: &mut Order, id: Id) -> Result<Step, Busy> {
        let (name, places) = (self.plan.remote.name, &mut self.plan.places);
        while self.asked.len() < MAX_ASKED
            && let Some((offset, len)) = places.next(self.op.horizon() - places.done)
        {
            order.request(lane, (kind::GET, offset), name, &[MARK | id.to_wire(), len as u64])?;
            places.advance(len);
            self.asked.push_back(places.done);
        }
        Ok(Step::Finished)
    }

    fn send(&mut self, lane: &mut Lane<'_>, order: &mut Order, id: Id) -> Result<Step, Busy> {
        let (name, places, longest) =
            (self.plan.remote.name, &mut self.plan.places, lane.max_fragment() - Name::SIZE);
        let stop = places.done + COPY_STEP;
        while let Some((offset, len)) = places.next(longest) {
            let bytes = self.op.bytes_from(places.done).take_up_to(len);
            if bytes.is_empty() || places.done >= stop {
                return Ok(if bytes.is_empty() { Step::Finished } else { Step::Yield });
            }
            order.put(lane, name, offset, bytes)?;
            places.advance(bytes.len());
            self.op.advance_to(places.done);
        }
        if self.plan.notification.is_some() {
            order.request(lane, (kind::CONFIRM, places.end()), name, &[MARK | id.to_wire()])?;
            self.way = Way::Confirming;
        }
        Ok(Step::Finished)
    }
}
