//! Carrying an access out: on a mapping, by a device, or with messages.

use ucp_core::{Kind, Op, Port, Purpose, Work};
use uct_api::{Busy, LinkId, Reach, Refusal};

use crate::denial::Denial;
use crate::key::Name;
use crate::{Access, Action, Cursor, Link, NO_ID, Update};

#[derive(Clone, Copy)]
pub(super) enum Outcome {
    Over(Result<(), Denial>),
    Open {
        on_device: bool,
    },
    /// A fence or the limit on open accesses keeps it in the queue.
    Held,
}

impl Link {
    pub(super) fn carry_out(
        &mut self,
        port: &mut Port,
        link: LinkId,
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
                    window.update(offset, update).map(|old| op.set_tag(old))
                }
            }));
        }
        if op.capacity() == 0 && matches!(action, Action::Put | Action::Get) {
            return Ok(Outcome::Over(Ok(())));
        }
        match self.hand_to_device(port, link, access, op) {
            Ok(()) => Ok(Outcome::Open { on_device: true }),
            Err(Refusal::Busy) => Err(Busy),
            Err(Refusal::Unsupported) => self.ask_target(port, link, access, op),
        }
    }

    fn hand_to_device(
        &self,
        port: &mut Port,
        link: LinkId,
        access: &Access,
        op: &mut Op,
    ) -> Result<(), Refusal> {
        let (Reach::Device { mut start, atomics }, 0) = (access.remote.reach.clone(), op.sent())
        else {
            return Err(Refusal::Unsupported);
        };
        start.address = start.address.wrapping_add(access.offset);
        let (transport, token) = (&mut port.transport, Purpose::Access(self.open.next_id()).into());
        // SAFETY: an op that a device has is completed only by its token, or after its link has
        // drained. Its work is that of its action, so the buffer may be used in this direction.
        unsafe {
            match (access.action, op.work()) {
                (Action::Put, Work::Put) => transport.put(link, op.buffer(), start, token),
                (Action::Get, Work::Get) => transport.get(link, start, op.buffer(), token),
                (Action::Post(update) | Action::Fetch(update), _) if atomics => {
                    let operation = update.for_device().ok_or(Refusal::Unsupported)?;
                    transport.atomic(link, start, operation, op.result_word(), token)
                }
                _ => Err(Refusal::Unsupported),
            }
        }
    }

    fn ask_target(
        &mut self,
        port: &mut Port,
        link: LinkId,
        access: &Access,
        op: &mut Op,
    ) -> Result<Outcome, Busy> {
        let (name, offset, id) = (access.remote.name, access.offset, self.open.next_id().to_wire());
        let mut ask = |kind: Kind, words: &[u64]| {
            let len = Name::SIZE + size_of_val(words);
            port.transport.send_with(link, kind.header(offset), len, &mut |slot| {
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
            Action::Get => ask(Kind::Get, &[id, op.capacity() as u64]).map(|()| open),
            Action::Fetch(update) => ask(Kind::Atomic, &atomic(id, update)).map(|()| open),
            Action::Post(update) => {
                ask(Kind::Atomic, &atomic(NO_ID, update))?;
                self.order.note_unanswered();
                Ok(over)
            }
            Action::Put => {
                match self.stream_put(port, link, Cursor { name, offset }, op) {
                    Ok(()) => return Ok(Outcome::Open { on_device: true }),
                    Err(Refusal::Busy) => return Err(Busy),
                    Err(Refusal::Unsupported) => {}
                }
                while op.sent() < op.capacity() {
                    let rest = &op.data()[op.sent()..];
                    let piece = &rest[..rest.len().min(port.attributes.max_message - Name::SIZE)];
                    self.send_put(port, link, name, offset + op.sent() as u64, piece)?;
                    op.advance(piece.len());
                }
                Ok(over)
            }
        }
    }

    /// Has the transport send a long put from where it is, which saves a copy.
    fn stream_put(
        &mut self,
        port: &mut Port,
        link: LinkId,
        at: Cursor,
        op: &Op,
    ) -> Result<(), Refusal> {
        let from = port.attributes.zcopy_from.ok_or(Refusal::Unsupported)?;
        if op.sent() > 0 || op.capacity() < from.max(port.attributes.max_message) {
            return Err(Refusal::Unsupported);
        }
        // Only once, or on a link with room for one message the bytes would never get a turn.
        if self.aimed != Some(at) {
            let header = Kind::PutAt.header(at.offset);
            port.transport.send_with(link, header, Name::SIZE, &mut |slot| at.name.put(slot))?;
            self.aimed = Some(at);
        }
        let token = Purpose::Access(self.open.next_id()).into();
        // SAFETY: as in `hand_to_device`.
        unsafe { port.transport.send_zcopy(link, Kind::PutMore.header(0), op.buffer(), token) }?;
        self.aimed = None;
        self.order.sent += 1;
        self.order.note_unanswered();
        Ok(())
    }

    pub(super) fn send_put(
        &mut self,
        port: &mut Port,
        link: LinkId,
        name: Name,
        offset: u64,
        data: &[u8],
    ) -> Result<(), Busy> {
        let len = Name::SIZE + data.len();
        port.transport.send_with(link, Kind::Put.header(offset), len, &mut |slot| {
            name.put(slot);
            slot.put(data);
        })?;
        self.order.sent += 1;
        self.order.note_unanswered();
        self.moved += data.len() as u64;
        Ok(())
    }
}
