//! Starting accesses, and hearing how they went.

use std::mem::MaybeUninit;

use ucp_core::{Core, Id, Kind, Lane, Op, Place, Port, Purpose, Started, Work};
use uct_api::{Busy, Error, LinkId, Payload, Reach, Refusal};

use crate::denial::Denial;
use crate::key::Name;
use crate::remote::Direct;
use crate::{Access, Action, Cursor, Link, NO_ID, Remote, Rma, Update};

/// How many of a link's accesses may wait for an answer. Further ones queue.
const MAX_OPEN: usize = 1 << 16;

/// An access that waits for the peer or for a device.
#[derive(Debug)]
pub(crate) struct Open {
    pub(crate) op: Op,
    on_device: bool,
}

/// Accesses that are over within the call. Each does nothing unless it succeeds; the caller then
/// queues the access, which finds out why. The lane must be direct.
impl Rma {
    /// Puts `data`.
    #[inline(always)]
    pub fn try_put(
        &mut self,
        lane: &mut Lane,
        port: &mut Port,
        remote: &Remote,
        offset: u64,
        data: &[u8],
    ) -> bool {
        match self.direct(lane.id(), remote) {
            Some(window) => window.put(offset, data).is_ok(),
            None => self.try_send_put(lane, port, remote, offset, data),
        }
    }

    /// Fills `room`.
    #[inline(always)]
    pub fn try_get(
        &self,
        link: LinkId,
        remote: &Remote,
        offset: u64,
        room: &mut [MaybeUninit<u8>],
    ) -> bool {
        self.direct(link, remote).is_some_and(|window| window.get(offset, room).is_ok())
    }

    /// Changes a word, and returns its old value.
    #[inline(always)]
    pub fn try_update(
        &self,
        link: LinkId,
        remote: &Remote,
        offset: u64,
        update: Update,
    ) -> Option<u64> {
        self.direct(link, remote)?.update(offset, update).ok()
    }

    #[inline(always)]
    fn direct<'r>(&self, link: LinkId, remote: &'r Remote) -> Option<Direct<'r>> {
        remote.mapped().filter(|_| self.links.get(link).is_none_or(Link::is_unfenced))
    }

    #[inline(never)]
    fn try_send_put(
        &mut self,
        lane: &mut Lane,
        port: &mut Port,
        remote: &Remote,
        offset: u64,
        data: &[u8],
    ) -> bool {
        if remote.is_direct()
            || !(1..=port.attributes.max_message - Name::SIZE).contains(&data.len())
        {
            return false;
        }
        let state = self.links.get_or_default(lane.id());
        let sent = remote.check(offset, data.len(), Action::Put).is_ok()
            && state.passes_fence(port, lane.id(), true) == Ok(true)
            && state.send_put(port, lane.id(), remote.name, offset, data).is_ok();
        lane.sent += u64::from(sent);
        sent
    }
}

/// Accesses that queue.
impl Rma {
    /// Keeps what `op` is to do until it [starts](Self::start) or is [forgotten](Self::forget).
    pub fn attach(&mut self, link: LinkId, op: &mut Op, access: Access) {
        op.set_tag(self.links.get_or_default(link).queued.insert(access).to_wire());
    }

    /// Undoes [`attach`](Self::attach), for an op that was withdrawn from its lane's queue.
    pub fn forget(&mut self, link: LinkId, op: &Op) {
        self.links.get_mut(link).and_then(|state| state.queued.remove(Id::from_wire(op.tag())));
    }

    /// Starts the access at the front of a lane.
    pub fn start(&mut self, core: &mut Core, port: &mut Port, link: LinkId, mut op: Op) -> Started {
        let Some(lane) = core.lanes.live(link) else { return Started::NoRoom(op) };
        let (state, queued) = (self.links.get_or_default(link), Id::from_wire(op.tag()));
        let access = state.queued.remove(queued).expect("the op was attached to this link");
        let outcome = match state.passes_fence(port, link, !access.remote.is_direct()) {
            Ok(true) if state.open.len() < MAX_OPEN => {
                state.carry_out(port, link, &access, &mut op)
            }
            Ok(_) => Ok(Outcome::Held),
            Err(Busy) => Err(Busy),
        };
        lane.sent += 1;
        match outcome {
            Ok(Outcome::Over(result)) => {
                let result = result.map_err(|denial| Error::from(denial).with_peer(lane.name));
                core.requests.finish(op, result);
            }
            Ok(Outcome::Open { on_device }) => {
                op.set_place(Place::Accessing(link, state.open.next_id()));
                state.on_device += usize::from(on_device);
                state.open.insert(Open { op, on_device });
            }
            Ok(Outcome::Held) | Err(Busy) => {
                let sent = op.sent();
                op.set_tag(state.queued.insert(access).to_wire());
                if op.work() == Work::Put {
                    op.advance(sent);
                }
                return if outcome.is_ok() { Started::Waiting(op) } else { Started::NoRoom(op) };
            }
        }
        Started::Yes
    }

    /// Gives up waiting for the peer's answer to an access of this kind. A device cannot be made to.
    pub fn withdraw(&mut self, core: &mut Core, link: LinkId, id: Id, work: Work) -> Option<Op> {
        let state = self.links.get_mut(link)?;
        state.open.get(id).filter(|open| !open.on_device && open.op.work() == work)?;
        state.close(core, link, id)
    }

    /// Handles [`Kind::Got`]. The get may have been withdrawn, so a stale id is no error.
    pub fn on_got(
        &mut self,
        core: &mut Core,
        link: LinkId,
        id: u64,
        bytes: Payload<'_>,
    ) -> Result<(), Error> {
        let id = Id::from_wire(id);
        let Some(state) = self.links.get_mut(link) else { return Ok(()) };
        let Some(Open { op, on_device }) = state.open.get_mut(id) else { return Ok(()) };
        if *on_device || op.work() != Work::Get || op.fill(bytes) < bytes.len() {
            return Err(Error::protocol("the peer sent bytes that no get asked for"));
        }
        state.moved += bytes.len() as u64;
        if op.filled().len() == op.capacity()
            && let Some(op) = state.close(core, link, id)
        {
            core.requests.succeed(op);
        }
        Ok(())
    }

    /// Handles [`Kind::Fetched`].
    pub fn on_fetched(
        &mut self,
        core: &mut Core,
        link: LinkId,
        id: u64,
        mut payload: Payload<'_>,
    ) -> Result<(), Error> {
        let old = payload.take_word().ok_or(Error::protocol("an atomic's answer has no value"))?;
        if let Some(mut op) = self.withdraw(core, link, Id::from_wire(id), Work::Atomic) {
            op.set_tag(old);
            core.requests.succeed(op);
        }
        Ok(())
    }

    /// Handles [`Kind::Denied`].
    pub fn on_denied(
        &mut self,
        core: &mut Core,
        link: LinkId,
        id: u64,
        mut payload: Payload<'_>,
    ) -> Result<(), Error> {
        let denial = payload.take_word().and_then(Denial::from_wire);
        let error = Error::from(denial.ok_or(Error::protocol("a denial has no reason"))?);
        let error = core.lanes.get(link).map_or(error, |lane| error.with_peer(lane.name));
        for work in [Work::Get, Work::Atomic] {
            if let Some(op) = self.withdraw(core, link, Id::from_wire(id), work) {
                core.requests.fail(op, error);
            }
        }
        Ok(())
    }

    /// The token of a [`Purpose::Access`] has completed.
    pub fn on_completed(
        &mut self,
        core: &mut Core,
        link: LinkId,
        id: Id,
        result: Result<(), Error>,
    ) {
        let Some(state) = self.links.get_mut(link) else { return };
        let Some(op) = state.close(core, link, id) else { return };
        state.moved += op.capacity() as u64;
        // The cause of a lane's end says more than the transport's word for an aborted operation.
        let lane = core.lanes.get(link).map(|lane| (lane.error(), lane.name));
        let explain =
            |error: Error| lane.map_or(error, |(end, name)| end.unwrap_or(error.of_link_to(name)));
        core.requests.finish(op, result.map_err(explain));
    }
}

#[derive(Clone, Copy)]
enum Outcome {
    Over(Result<(), Denial>),
    Open {
        on_device: bool,
    },
    /// A fence or the limit on open accesses keeps it in the queue.
    Held,
}

impl Link {
    fn carry_out(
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
                Action::Get => window.get(offset, op.room()),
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
        let from = port.attributes.stream_from.ok_or(Refusal::Unsupported)?;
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
        unsafe { port.transport.stream(link, Kind::PutMore.header(0), op.buffer(), token) }?;
        self.aimed = None;
        self.order.sent += 1;
        self.order.note_unanswered();
        Ok(())
    }

    fn send_put(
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

    fn close(&mut self, core: &mut Core, link: LinkId, id: Id) -> Option<Op> {
        let Open { op, on_device } = self.open.remove(id)?;
        self.on_device -= usize::from(on_device);
        core.lanes.nudge(link);
        Some(op)
    }
}
