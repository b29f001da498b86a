//! Starting accesses.

#[allow(unsafe_code)]
mod answers;
#[allow(unsafe_code)]
mod issue;

use std::mem::MaybeUninit;

use ucp_core::{Core, Endpoint, Id, Lane, Op, OpState, ProtocolId, Started};
use uct_api::{Busy, EndpointId, Error};

use self::issue::Outcome;
use crate::key::Name;
use crate::remote::Direct;
use crate::{Access, Accesses, Action, Rma, UnpackedKey, Update};

/// How many of a endpoint's accesses may wait for an answer. Further ones queue.
const MAX_OPEN: usize = 1 << 16;

impl OpState for Access {
    const PROTOCOL: ProtocolId = Rma::ID;
}

/// The state of an access that is [open](Open) under this id.
#[derive(Clone, Copy)]
pub(crate) struct Opened(pub(crate) Id);

impl OpState for Opened {
    const PROTOCOL: ProtocolId = Rma::ID;
}

/// An access that waits for the peer or for a device.
#[derive(Debug)]
pub(crate) struct Open {
    pub(crate) op: Op,
    on_device: bool,
    /// What it is, in case it has to be repeated.
    access: Option<Access>,
}

/// Accesses that are over within the call. Each does nothing unless it succeeds; the caller then
/// [submits](Core::submit) the access, which finds out why. The endpoint must be direct.
impl Rma {
    /// Puts `data`.
    #[inline(always)]
    pub fn try_put(
        &mut self,
        endpoint: &mut Endpoint,
        lane: &mut Lane<'_>,
        remote: &UnpackedKey,
        offset: u64,
        data: &[u8],
    ) -> bool {
        match self.direct(endpoint.id(), remote) {
            Some(window) => window.put(offset, data).is_ok(),
            None => self.try_send_put(endpoint, lane, remote, offset, data),
        }
    }

    /// Fills `room`.
    #[inline(always)]
    pub fn try_get(
        &self,
        ep: EndpointId,
        remote: &UnpackedKey,
        offset: u64,
        room: &mut [MaybeUninit<u8>],
    ) -> bool {
        self.direct(ep, remote).is_some_and(|window| window.get(offset, room).is_ok())
    }

    /// Changes a word, and returns its old value.
    #[inline(always)]
    pub fn try_update(
        &self,
        ep: EndpointId,
        remote: &UnpackedKey,
        offset: u64,
        update: Update,
    ) -> Option<u64> {
        self.direct(ep, remote)?.update(offset, update).ok()
    }

    #[inline(always)]
    fn direct<'r>(&self, ep: EndpointId, remote: &'r UnpackedKey) -> Option<Direct<'r>> {
        remote.mapped().filter(|_| self.endpoints.get(ep).is_none_or(Accesses::is_unfenced))
    }

    #[inline(never)]
    fn try_send_put(
        &mut self,
        endpoint: &mut Endpoint,
        lane: &mut Lane<'_>,
        remote: &UnpackedKey,
        offset: u64,
        data: &[u8],
    ) -> bool {
        if remote.is_direct_on(lane) || !(1..=lane.max_message() - Name::SIZE).contains(&data.len())
        {
            return false;
        }
        let state = self.endpoints.get_or_default(endpoint.id());
        let sent = remote.check(offset, data.len(), Action::Put).is_ok()
            && state.passes_fence(lane, true) == Ok(true)
            && state.send_put(lane, remote.name, offset, data).is_ok();
        endpoint.operations += u64::from(sent);
        sent
    }
}

impl Accesses {
    /// Starts the access at the front of an endpoint's queue.
    pub(crate) fn start(
        &mut self,
        core: &mut Core,
        lane: &mut Lane<'_>,
        mut op: Op,
        access: Access,
    ) -> Started {
        let outcome =
            match self.passes_fence(lane, self.repeats > 0 || !access.remote.is_direct_on(lane)) {
                Ok(true) if self.open.len() < MAX_OPEN => self.carry_out(lane, &access, &mut op),
                Ok(_) => Ok(Outcome::Held),
                Err(Busy) => Err(Busy),
            };
        let endpoint = core.endpoints.get(lane.ep).expect("the op came from there");
        endpoint.operations += 1;
        match outcome {
            Ok(Outcome::Over(result)) => {
                let result =
                    result.map_err(|violation| Error::from(violation).with_peer(endpoint.name()));
                core.requests.finish(op, result);
            }
            Ok(Outcome::Open { on_device }) => {
                op.set_state(Opened(self.open.next_id()));
                self.on_device += usize::from(on_device);
                self.open.insert(Open {
                    op,
                    on_device,
                    access: lane.is_multipath().then_some(access),
                });
            }
            Ok(Outcome::Held) | Err(Busy) => {
                op.set_state(access);
                return if outcome.is_ok() { Started::Waiting(op) } else { Started::NoRoom(op) };
            }
        }
        if let Some(repeats) = self.repeats.checked_sub(1) {
            // It may have lain before a fence.
            self.repeats = repeats;
            self.fence();
        }
        Started::Yes
    }
}
