//! Carrying an access out: on a mapping, by a device, or with messages.

use std::ptr::NonNull;

use ucp_core::{Direction, Interface, Lane, Op, Task, Verb};
use uct_api::{Busy, Header, Refusal, RemoteAddress, Rights, Token};

use crate::key::Name;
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
        if let Some(window) = remote.mapped() {
            return Ok(Outcome::Over(match action {
                Action::Put => window.put(offset, op.data()),
                // SAFETY: a get copies initialised bytes, and one that succeeds fills all its room.
                Action::Get => unsafe {
                    let len = op.room().len();
                    window.get(offset, op.room()).map(|()| op.set_filled(len))
                },
                Action::Post(update) | Action::Fetch(update) => {
                    window.update(offset, update).map(|old| *op.fetched() = old)
                }
            }));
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
        Task { kind: kind::PUT, id: self.open.next_id() }.into()
    }

    fn hand_to_device(
        &self,
        lane: &mut Lane<'_>,
        access: &Access,
        op: &mut Op,
    ) -> Result<(), Refusal> {
        let (remote, token) = (&access.remote, self.next_token());
        if op.sent() > 0 || self.repeats > 0 || !remote.is_direct_on(lane) {
            return Err(Refusal::Unsupported);
        }
        let locate = |interface: &mut Interface, link| {
            let start = remote.locate(interface, link)?;
            Some(RemoteAddress { address: start.address.wrapping_add(access.offset), ..start })
        };
        let (verb, buffer) = match (access.action, op.direction()) {
            (Action::Put, Direction::Out) => (Verb::Put, op.buffer()),
            (Action::Get, Direction::In) => (Verb::Get, op.buffer()),
            (Action::Post(update) | Action::Fetch(update), _)
                if remote.has_device_atomics(lane) =>
            {
                let old = NonNull::slice_from_raw_parts(
                    NonNull::from(op.fetched()).cast(),
                    size_of::<u64>(),
                );
                (Verb::Atomic(update.for_device().ok_or(Refusal::Unsupported)?), old)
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
        let mut ask = |kind: u8, words: &[u64]| {
            let len = Name::SIZE + size_of_val(words);
            lane.send_with(kind, offset, len, |slot| {
                name.put(slot);
                words.iter().for_each(|&word| slot.put_word(word));
            })?;
            self.order.sent += 1;
            Ok(())
        };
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
                    let rest = &op.data()[op.sent()..];
                    let piece = &rest[..rest.len().min(lane.max_message() - Name::SIZE)];
                    self.send_put(lane, name, offset + op.sent() as u64, piece)?;
                    op.advance(piece.len());
                }
                Ok(over)
            }
        }
    }

    /// Has the transport send a long put from where it is, which saves a copy.
    fn put_zcopy(&mut self, lane: &mut Lane<'_>, at: Cursor, op: &Op) -> Result<(), Refusal> {
        let from = lane.interface().attributes.zcopy_from.ok_or(Refusal::Unsupported)?;
        if op.sent() > 0 || op.capacity() < from.max(lane.max_message()) {
            return Err(Refusal::Unsupported);
        }
        // Only once, or on a lane with room for one message the bytes would never get a turn.
        if self.aimed != Some(at) {
            lane.send_with(kind::PUT_AT, at.offset, Name::SIZE, |slot| at.name.put(slot))?;
            self.aimed = Some(at);
        }
        let (header, token) = (Header::new(kind::PUT_MORE, 0), self.next_token());
        // SAFETY: as in `hand_to_device`.
        unsafe { lane.send_zcopy(header, op.buffer(), token) }?;
        self.aimed = None;
        self.order.sent += 1;
        self.order.note_unanswered();
        Ok(())
    }

    pub(super) fn send_put(
        &mut self,
        lane: &mut Lane<'_>,
        name: Name,
        offset: u64,
        data: &[u8],
    ) -> Result<(), Busy> {
        let len = Name::SIZE + data.len();
        lane.send_with(kind::PUT, offset, len, |slot| {
            name.put(slot);
            slot.put(data);
        })?;
        self.order.sent += 1;
        self.order.note_unanswered();
        self.moved += data.len() as u64;
        Ok(())
    }
}
