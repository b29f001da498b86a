//! Carrying out the accesses that come as messages.

use ucp_core::{Control, Core, Lane, Step, Task};
use uct_api::{Busy, EndpointId, Error, ErrorKind, Payload, SharedBytes};

use crate::key::Name;
use crate::task;
use crate::violation::Violation;
use crate::{Accesses, Cursor, NO_ID, Rma, Update, kind};

/// How many unanswered gets and syncs a peer may have. An honest one stays far below.
const MAX_PENDING: usize = 1 << 20;
/// How many messages of answers go out before other endpoints get a turn.
const TURN: usize = 64;
const CUT_SHORT: Error = Error::protocol("an access to a window is cut short");

/// An answer that may need more room on the lane than there is now.
#[derive(Debug)]
pub(crate) enum PendingReply {
    /// The bytes that are still to be sent. They are read as they go out.
    Get {
        id: u64,
        name: Name,
        offset: u64,
        len: usize,
    },
    Reply(Control),
}

impl Rma {
    pub(crate) fn on_put(
        &mut self,
        ep: EndpointId,
        offset: u64,
        mut payload: Payload<'_>,
    ) -> Result<(), Error> {
        let name = Name::take(&mut payload).ok_or(CUT_SHORT)?;
        self.write(ep, Cursor { name, offset }, payload);
        Ok(())
    }

    pub(crate) fn on_put_at(
        &mut self,
        ep: EndpointId,
        offset: u64,
        mut payload: Payload<'_>,
    ) -> Result<(), Error> {
        let name = Name::take(&mut payload).ok_or(CUT_SHORT)?;
        self.endpoints.get_or_default(ep).arriving = Some(Cursor { name, offset });
        Ok(())
    }

    pub(crate) fn on_put_more(
        &mut self,
        ep: EndpointId,
        payload: Payload<'_>,
    ) -> Result<(), Error> {
        let cursor = self.endpoints.get_mut(ep).and_then(|state| state.arriving.as_mut());
        let cursor = cursor.ok_or(Error::protocol("bytes came that belong to no put"))?;
        let at = *cursor;
        cursor.offset = at.offset.saturating_add(payload.len() as u64);
        self.write(ep, at, payload);
        Ok(())
    }

    fn write(&mut self, ep: EndpointId, at: Cursor, bytes: Payload<'_>) {
        if let Err(violation) = self.windows.visit(at.name, |window| window.write(at.offset, bytes))
        {
            self.endpoints.get_or_default(ep).denied.get_or_insert(violation);
        }
    }

    pub(crate) fn on_atomic(
        &mut self,
        core: &mut Core,
        ep: EndpointId,
        offset: u64,
        mut payload: Payload<'_>,
    ) -> Result<(), Error> {
        let name = Name::take(&mut payload).ok_or(CUT_SHORT)?;
        let mut word = || payload.take_word().ok_or(CUT_SHORT);
        let (id, update) = (word()?, Update::from_wire([word()?, word()?, word()?]));
        let update = update.ok_or(Error::protocol("an atomic is of no known kind"))?;
        match (id, self.windows.update(name, offset, update)) {
            (NO_ID, Ok(_)) => {}
            (NO_ID, Err(violation)) => {
                _ = self.endpoints.get_or_default(ep).denied.get_or_insert(violation)
            }
            (_, Ok(old)) => core.endpoints.reply(ep, Control::new(kind::FETCHED, id).and(old)),
            (_, Err(violation)) => core.endpoints.reply(ep, denied(id, violation)),
        }
        Ok(())
    }

    pub(crate) fn on_get(
        &mut self,
        core: &mut Core,
        ep: EndpointId,
        offset: u64,
        mut payload: Payload<'_>,
    ) -> Result<(), Error> {
        let name = Name::take(&mut payload).ok_or(CUT_SHORT)?;
        let (id, len) = payload.take_word().zip(payload.take_word()).ok_or(CUT_SHORT)?;
        let len = usize::try_from(len).unwrap_or(usize::MAX);
        self.endpoints.get_or_default(ep).queue_reply(
            core,
            ep,
            PendingReply::Get { id, name, offset, len },
        )
    }

    /// A window that is there now was there for the earlier puts too.
    pub(crate) fn on_confirm(
        &mut self,
        core: &mut Core,
        ep: EndpointId,
        end: u64,
        mut payload: Payload<'_>,
    ) -> Result<(), Error> {
        let (name, id) = Name::take(&mut payload).zip(payload.take_word()).ok_or(CUT_SHORT)?;
        let unwritten = self
            .endpoints
            .get(ep)
            .and_then(|state| state.denied)
            .filter(|&it| it == Violation::File);
        let verdict = self
            .windows
            .visit(name, |window| window.write(end, [][..].into()))
            .and(unwritten.map_or(Ok(()), Err));
        core.endpoints.reply(
            ep,
            verdict.map_or_else(
                |violation| denied(id, violation),
                |()| Control::new(kind::FETCHED, id).and(0),
            ),
        );
        Ok(())
    }

    /// The answer goes behind those to earlier gets.
    pub(crate) fn on_sync(
        &mut self,
        core: &mut Core,
        ep: EndpointId,
        flush: u64,
        mut payload: Payload<'_>,
    ) -> Result<(), Error> {
        let count = payload.take_word().ok_or(CUT_SHORT)?;
        let state = self.endpoints.get_or_default(ep);
        let violation = state.denied.take().map_or(0, |violation| violation as u64);
        state.queue_reply(
            core,
            ep,
            PendingReply::Reply(Control::new(kind::SYNCED, flush).and(count).and(violation)),
        )
    }

    /// Sends the answers that are pending.
    pub(crate) fn serve(&mut self, lane: &mut Lane<'_>) -> Step {
        let Some(state) = self.endpoints.get_mut(lane.ep) else { return Step::Finished };
        for _ in 0..TURN {
            let done = match state.pending.front_mut() {
                None => return Step::Finished,
                Some(PendingReply::Reply(reply)) => {
                    lane.send(reply.header.kind, reply.header.word, reply.payload()).map(|()| true)
                }
                Some(get @ &mut PendingReply::Get { id, name, offset, len }) => {
                    let sent = self.windows.visit(name, |window| {
                        window.read((offset, len), lane.max_fragment(), |piece| {
                            send_piece(lane, id, piece)
                        })
                    });
                    match sent {
                        Ok(sent) => sent.map(|count| {
                            *get = PendingReply::Get {
                                id,
                                name,
                                offset: offset + count as u64,
                                len: len - count,
                            };
                            count == len
                        }),
                        Err(violation) => {
                            *get = PendingReply::Reply(denied(id, violation));
                            Ok(false)
                        }
                    }
                }
            };
            match done {
                Ok(true) => _ = state.pending.pop_front(),
                Ok(false) => {}
                Err(Busy) => return Step::Blocked,
            }
        }
        if state.pending.is_empty() { Step::Finished } else { Step::More }
    }
}

fn send_piece(lane: &mut Lane<'_>, id: u64, piece: SharedBytes<'_>) -> Result<usize, Busy> {
    lane.send_fragment(kind::GOT, id, piece.len(), |slot| slot.put_shared(piece))?;
    Ok(piece.len())
}

fn denied(id: u64, violation: Violation) -> Control {
    Control::new(kind::DENIED, id).and(violation as u64)
}

impl Accesses {
    fn queue_reply(
        &mut self,
        core: &mut Core,
        ep: EndpointId,
        reply: PendingReply,
    ) -> Result<(), Error> {
        if self.pending.len() >= MAX_PENDING {
            return Err(Error::new(ErrorKind::Limit, "the peer reads no answers to its gets"));
        }
        if self.pending.is_empty() {
            core.endpoints.queue_task(ep, Task::only(task::ANSWER));
        }
        self.pending.push_back(reply);
        Ok(())
    }
}
