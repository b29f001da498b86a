//! Starting accesses.

#[allow(unsafe_code)]
mod answers;
#[allow(unsafe_code)]
mod issue;

use std::mem::MaybeUninit;

use ucp_core::{Core, Id, Lane, Op, OpState, ProtocolId, Started};
use uct_api::ErrorKind;
use uct_api::Reach;
use uct_api::{Busy, EndpointId, Error};

use self::issue::Outcome;
use crate::copier::COPY_STEP;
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
/// [submits](Core::submit) the access, which finds out why. The endpoint must be direct or, for a put, [unqueued](ucp_core::Endpoint::is_unqueued).
impl Rma {
    /// Puts `data`.
    #[inline]
    pub fn try_put(
        &mut self,
        core: &mut Core,
        lane: &mut Lane<'_>,
        remote: &UnpackedKey,
        offset: u64,
        data: &[u8],
    ) -> bool {
        match self.direct(lane.ep, remote) {
            Some(window) => data.len() <= COPY_STEP && window.put(offset, data).is_ok(),
            None => !remote.is_widened && self.try_put_unmapped(core, lane, remote, offset, data),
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
        self.direct(ep, remote)
            .is_some_and(|window| room.len() <= COPY_STEP && window.get(offset, room).is_ok())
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
    fn try_put_unmapped(
        &mut self,
        core: &mut Core,
        lane: &mut Lane<'_>,
        remote: &UnpackedKey,
        offset: u64,
        data: &[u8],
    ) -> bool {
        if data.is_empty() || remote.check(offset, data.len(), Action::Put).is_err() {
            return false;
        }
        let state = self.endpoints.get_or_default(lane.ep);
        let is_done = match &remote.reach {
            Reach::Attached(window) => {
                data.len() <= COPY_STEP
                    && state.is_unfenced()
                    && state.put_attached(core, lane, (remote.name, window), offset, data)
            }
            _ => {
                !state.has_gathered()
                    && !remote.is_direct_on(lane)
                    && data.len() <= lane.max_fragment() - Name::SIZE
                    && state.order.put(lane, remote.name, offset, data.into()).is_ok()
            }
        };
        if is_done && let Some(endpoint) = core.endpoints.get(lane.ep) {
            endpoint.operations += 1;
            state.moved += data.len() as u64;
        }
        is_done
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
        if !op.is_flat() {
            core.requests.fail(
                op,
                Error::new(ErrorKind::InvalidInput, "a buffer that is not flat needs a transfer"),
            );
            return Started::Yes;
        }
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
        self.repeats = self.repeats.saturating_sub(1);
        Started::Yes
    }
}
