//! Carrying an access out: on a mapping, by a device, or with messages.

use ucp_core::{Direction, Lane, Op, Task};
use uct_api::{Busy, Header, Reach, Refusal, Token};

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
        let (Reach::Device { mut start, atomics }, 0) = (access.remote.reach.clone(), op.sent())
        else {
            return Err(Refusal::Unsupported);
        };
        start.address = start.address.wrapping_add(access.offset);
        let (transport, link, token) =
            (&mut lane.interface.transport, lane.link, self.next_token());
        // SAFETY: an op that a device has is completed only by its token, or after its lane has
        // drained. Its direction is that of its action.
        unsafe {
            match (access.action, op.direction()) {
                (Action::Put, Direction::Out) => transport.put(link, op.buffer(), start, token),
                (Action::Get, Direction::In) => transport.get(link, start, op.buffer(), token),
                (Action::Post(update) | Action::Fetch(update), _) if atomics => {
                    let operation = update.for_device().ok_or(Refusal::Unsupported)?;
                    transport.atomic(link, start, operation, op.fetched().into(), token)
                }
                _ => Err(Refusal::Unsupported),
            }
        }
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
        let from = lane.interface.attributes.zcopy_from.ok_or(Refusal::Unsupported)?;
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
        unsafe { lane.interface.transport.send_zcopy(lane.link, header, op.buffer(), token) }?;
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
