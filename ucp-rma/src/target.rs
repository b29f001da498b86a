//! Carrying out the accesses that come as messages.

use ucp_core::{Bulk, Control, Core, Kind, Port, Step};
use uct_api::{Busy, Error, ErrorKind, LinkId, Payload, SharedBytes};

use crate::denial::Denial;
use crate::key::Name;
use crate::{Cursor, Link, NO_ID, Rma, Update};

/// How many unanswered gets and syncs a peer may have. An honest one stays far below.
const MAX_DUTIES: usize = 1 << 20;
/// How many messages of answers go out before other lanes get a turn.
const TURN: usize = 64;
const CUT_SHORT: Error = Error::protocol("an access to a window is cut short");

/// An answer that may need more room on the link than there is now.
#[derive(Debug)]
pub(crate) enum Duty {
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
    /// Handles [`Kind::Put`].
    pub fn on_put(
        &mut self,
        link: LinkId,
        offset: u64,
        mut payload: Payload<'_>,
    ) -> Result<(), Error> {
        let name = Name::take(&mut payload).ok_or(CUT_SHORT)?;
        self.write(link, Cursor { name, offset }, payload);
        Ok(())
    }

    /// Handles [`Kind::PutAt`].
    pub fn on_put_at(
        &mut self,
        link: LinkId,
        offset: u64,
        mut payload: Payload<'_>,
    ) -> Result<(), Error> {
        let name = Name::take(&mut payload).ok_or(CUT_SHORT)?;
        self.links.get_or_default(link).arriving = Some(Cursor { name, offset });
        Ok(())
    }

    /// Handles [`Kind::PutMore`].
    pub fn on_put_more(&mut self, link: LinkId, payload: Payload<'_>) -> Result<(), Error> {
        let cursor = self.links.get_mut(link).and_then(|state| state.arriving.as_mut());
        let cursor = cursor.ok_or(Error::protocol("bytes came that belong to no put"))?;
        let at = *cursor;
        cursor.offset = at.offset.saturating_add(payload.len() as u64);
        self.write(link, at, payload);
        Ok(())
    }

    fn write(&mut self, link: LinkId, at: Cursor, bytes: Payload<'_>) {
        if let Err(denial) = self.windows.visit(at.name, |window| window.write(at.offset, bytes)) {
            self.links.get_or_default(link).denied.get_or_insert(denial);
        }
    }

    /// Handles [`Kind::Atomic`].
    pub fn on_atomic(
        &mut self,
        core: &mut Core,
        link: LinkId,
        offset: u64,
        mut payload: Payload<'_>,
    ) -> Result<(), Error> {
        let name = Name::take(&mut payload).ok_or(CUT_SHORT)?;
        let mut word = || payload.take_word().ok_or(CUT_SHORT);
        let (id, update) = (word()?, Update::from_wire([word()?, word()?, word()?]));
        let update = update.ok_or(Error::protocol("an atomic is of no known kind"))?;
        match (id, self.windows.visit(name, |window| window.update(offset, update))) {
            (NO_ID, Ok(_)) => {}
            (NO_ID, Err(denial)) => {
                _ = self.links.get_or_default(link).denied.get_or_insert(denial)
            }
            (_, Ok(old)) => core.lanes.reply(link, Control::new(Kind::Fetched, id).and(old)),
            (_, Err(denial)) => core.lanes.reply(link, denied(id, denial)),
        }
        Ok(())
    }

    /// Handles [`Kind::Get`].
    pub fn on_get(
        &mut self,
        core: &mut Core,
        link: LinkId,
        offset: u64,
        mut payload: Payload<'_>,
    ) -> Result<(), Error> {
        let name = Name::take(&mut payload).ok_or(CUT_SHORT)?;
        let (id, len) = payload.take_word().zip(payload.take_word()).ok_or(CUT_SHORT)?;
        let len = usize::try_from(len).unwrap_or(usize::MAX);
        self.links.get_or_default(link).owe(core, link, Duty::Get { id, name, offset, len })
    }

    /// Handles [`Kind::Sync`]. The answer goes behind those to earlier gets.
    pub fn on_sync(
        &mut self,
        core: &mut Core,
        link: LinkId,
        flush: u64,
        mut payload: Payload<'_>,
    ) -> Result<(), Error> {
        let count = payload.take_word().ok_or(CUT_SHORT)?;
        let state = self.links.get_or_default(link);
        let denial = state.denied.take().map_or(0, |denial| denial as u64);
        state.owe(core, link, Duty::Reply(Control::new(Kind::Synced, flush).and(count).and(denial)))
    }

    /// Takes a step of [`Bulk::Serve`].
    pub fn serve(&mut self, port: &mut Port, link: LinkId) -> Step {
        let Some(state) = self.links.get_mut(link) else { return Step::Finished };
        for _ in 0..TURN {
            let done = match state.duties.front_mut() {
                None => return Step::Finished,
                Some(Duty::Reply(reply)) => {
                    port.transport.send(link, reply.header, reply.payload()).map(|()| true)
                }
                Some(duty @ &mut Duty::Get { id, name, offset, len }) => {
                    let sent = self.windows.visit(name, |window| {
                        let piece = window.read(offset, len)?.prefix(port.attributes.max_message);
                        Ok(send_piece(port, link, id, piece))
                    });
                    match sent {
                        Ok(sent) => sent.map(|count| {
                            *duty = Duty::Get {
                                id,
                                name,
                                offset: offset + count as u64,
                                len: len - count,
                            };
                            count == len
                        }),
                        Err(denial) => {
                            *duty = Duty::Reply(denied(id, denial));
                            Ok(false)
                        }
                    }
                }
            };
            match done {
                Ok(true) => _ = state.duties.pop_front(),
                Ok(false) => {}
                Err(Busy) => return Step::Blocked,
            }
        }
        if state.duties.is_empty() { Step::Finished } else { Step::More }
    }
}

fn send_piece(
    port: &mut Port,
    link: LinkId,
    id: u64,
    piece: SharedBytes<'_>,
) -> Result<usize, Busy> {
    let header = Kind::Got.header(id);
    port.transport.send_with(link, header, piece.len(), &mut |slot| slot.put_shared(piece))?;
    Ok(piece.len())
}

fn denied(id: u64, denial: Denial) -> Control {
    Control::new(Kind::Denied, id).and(denial as u64)
}

impl Link {
    fn owe(&mut self, core: &mut Core, link: LinkId, duty: Duty) -> Result<(), Error> {
        if self.duties.len() >= MAX_DUTIES {
            return Err(Error::new(ErrorKind::Limit, "the peer reads no answers to its gets"));
        }
        if self.duties.is_empty() {
            core.lanes.transfer(link, Bulk::Serve);
        }
        self.duties.push_back(duty);
        Ok(())
    }
}
