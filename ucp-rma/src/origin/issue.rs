//! Carrying an access out: on a mapping, by a device, or with messages.

use std::ptr::NonNull;

use ucp_core::{Direction, Interface, Lane, Op, Task, Verb};
use uct_api::CopyFailure;
use uct_api::{Busy, Header, Refusal, RemoteAddress, Rights, Token};

use crate::copier::Copier;
use crate::key::Name;
use crate::task;
use crate::violation::Violation;
use crate::{Access, Accesses, Action, Cursor, NO_ID, Update, kind};

#[derive(Clone, Copy)]
pub(super) enum Outcome {
    Over(Result<(), Violation>),
    Open {
        on_device: bool,
    },
    /// A fence or the limit on open accesses keeps it in the queue.
    Held,
}

impl Accesses {
    pub(super) fn carry_out(
        &mut self,
        lane: &mut Lane<'_>,
        access: &Access,
        op: &mut Op,
    ) -> Result<Outcome, Busy> {
        let &Access { ref remote, offset, action } = access;
        match (action, remote.copier()) {
            (Action::Post(update) | Action::Fetch(update), Some(Copier::Mapped(window))) => {
                return Ok(Outcome::Over(
                    window.update(offset, update).map(|old| *op.fetched() = old),
                ));
            }
            (Action::Put | Action::Get, Some(copier)) if !op.has_begun() => {
                let (len, range) = (op.capacity(), offset..offset + op.capacity() as u64);
                let copied = match action {
                    Action::Put => copier.put(&[range], op.unsent()),
                    // SAFETY: a get that succeeds has filled its room, and that of a flat op is all its buffer.
                    _ => copier.get(&[range], op.room()).map(|()| unsafe { op.set_filled(len) }),
                };
                if copied != Err(CopyFailure::Refused) {
                    return Ok(Outcome::Over(copied.map_err(|_| Violation::NoWindow)));
                }
            }
            _ => {}
        }
        if op.capacity() == 0 && matches!(action, Action::Put | Action::Get) {
            return Ok(Outcome::Over(Ok(())));
        }
        match self.hand_to_device(lane, access, op) {
            Ok(()) => Ok(Outcome::Open { on_device: true }),
            Err(Refusal::Busy) => Err(Busy),
            Err(Refusal::Unsupported) => self.ask_target(lane, access, op),
        }
    }

    /// The token of the access that is opened next.
    fn next_token(&self) -> Token {
        Task { kind: task::ACCESS, id: self.open.next_id() }.into()
    }

    fn hand_to_device(
        &self,
        lane: &mut Lane<'_>,
        access: &Access,
        op: &mut Op,
    ) -> Result<(), Refusal> {
        let (remote, token) = (&access.remote, self.next_token());
        if op.sent() > 0
            || self.repeats > 0
            || !remote.is_direct_on(lane)
            || remote.copier().is_some()
        {
            return Err(Refusal::Unsupported);
        }
        let locate = |interface: &mut Interface, link| {
            let start = remote.locate(interface, link)?;
            Some(RemoteAddress { address: start.address.wrapping_add(access.offset), ..start })
        };
        // SAFETY: it goes to the transport, as below.
        let buffer = unsafe { op.desc() };
        let (verb, buffer) = match (access.action, op.direction()) {
            (Action::Put, Direction::Out) => (Verb::Put, buffer),
            (Action::Get, Direction::In) => (Verb::Get, buffer),
            (Action::Post(update) | Action::Fetch(update), _)
                if remote.has_device_atomics(lane) =>
            {
                let old = NonNull::<[u8]>::slice_from_raw_parts(
                    NonNull::from(op.fetched()).cast(),
                    size_of::<u64>(),
                );
                (Verb::Atomic(update.for_device().ok_or(Refusal::Unsupported)?), old.into())
            }
            _ => return Err(Refusal::Unsupported),
        };
        // SAFETY: an op that a device has is completed only by its token, or after its lane has drained. Its direction is
        // that of the verb.
        unsafe { lane.access((verb, buffer), remote.claims().2.allow(Rights::Read), locate, token) }
    }

    fn ask_target(
        &mut self,
        lane: &mut Lane<'_>,
        access: &Access,
        op: &mut Op,
    ) -> Result<Outcome, Busy> {
        let (name, offset, id) = (access.remote.name, access.offset, self.open.next_id().to_wire());
        let mut ask =
            |kind: u8, words: &[u64]| self.order.request(lane, (kind, offset), name, words);
        let atomic = |id, update: Update| {
            let [opcode, operand, expected] = update.to_wire();
            [id, opcode, operand, expected]
        };
        let (over, open) = (Outcome::Over(Ok(())), Outcome::Open { on_device: false });
        match access.action {
            Action::Get => ask(kind::GET, &[id, op.capacity() as u64]).map(|()| open),
            Action::Fetch(update) => ask(kind::ATOMIC, &atomic(id, update)).map(|()| open),
            Action::Post(update) => {
                ask(kind::ATOMIC, &atomic(NO_ID, update))?;
                self.order.note_unanswered();
                Ok(over)
            }
            Action::Put => {
                match self.put_zcopy(lane, Cursor { name, offset }, op) {
                    Ok(()) => return Ok(Outcome::Open { on_device: true }),
                    Err(Refusal::Busy) => return Err(Busy),
                    Err(Refusal::Unsupported) => {}
                }
                while op.sent() < op.capacity() {
                    let piece = op.unsent().take_up_to(lane.max_fragment() - Name::SIZE);
                    self.order.put(lane, name, offset + op.sent() as u64, piece)?;
                    self.moved += piece.len() as u64;
                    op.advance(piece.len());
                }
                Ok(over)
            }
        }
    }

    /// Has the transport send a long put from where it is, which saves a copy.
    fn put_zcopy(&mut self, lane: &mut Lane<'_>, at: Cursor, op: &Op) -> Result<(), Refusal> {
        let from = lane.interface().attributes.zcopy_from.ok_or(Refusal::Unsupported)?;
        if op.sent() > 0 || op.capacity() < from.max(lane.max_fragment()) {
            return Err(Refusal::Unsupported);
        }
        // Only once, or on a lane with room for one message the bytes would never get a turn.
        if self.aimed != Some(at) {
            lane.send_with(kind::PUT_AT, at.offset, Name::SIZE, |slot| at.name.put(slot))?;
            self.aimed = Some(at);
        }
        let (header, token) = (Header::new(kind::PUT_MORE, 0), self.next_token());
        // SAFETY: as in `hand_to_device`.
        unsafe { lane.send_zcopy(header, op.desc(), token) }?;
        self.aimed = None;
        self.order.sent += 1;
        self.order.note_unanswered();
        Ok(())
    }
}
