//! Starting accesses.

#[allow(unsafe_code)]
mod answers;
#[allow(unsafe_code)]
mod issue;

use std::mem::MaybeUninit;

use ucp_core::{Core, Id, Lane, Op, Place, Port, Started, Work};
use uct_api::{Busy, Error, LinkId};

use self::issue::Outcome;
use crate::key::Name;
use crate::remote::Direct;
use crate::{Access, Action, Link, Remote, Rma, Update};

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
                let result = result.map_err(|denial| Error::from(denial).with_peer(lane.name()));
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
}
