//! Starting accesses to windows.

use std::mem::MaybeUninit;
use std::ptr::NonNull;
use std::sync::Arc;

use ucp_core::Handle;
use ucp_rma::{Access, Action, Fence, Key, Rma, UnpackedKey, Update};
use uct_api::{EndpointId, Error};

use super::Engine;

impl Engine {
    /// Finds out how an endpoint reaches a window. One that may yet change its transport uses messages.
    pub(crate) fn unpack_key(
        &mut self,
        ep: EndpointId,
        key: &Key<'_>,
    ) -> Result<UnpackedKey, Error> {
        let is_settled = self.transport(ep).is_some();
        let endpoints = &mut self.router.core.endpoints;
        let endpoint = endpoints.get(ep).filter(|endpoint| !endpoint.is_sealed());
        let Some(mut lane) = endpoint.and_then(|endpoint| endpoint.lane(&mut self.interfaces.all))
        else {
            return Err(endpoints.refusal(ep));
        };
        Ok(UnpackedKey::new(key, (is_settled || lane.is_multipath()).then_some(&mut lane)))
    }

    #[inline(always)]
    pub(crate) fn try_put(
        &mut self,
        ep: EndpointId,
        key: &UnpackedKey,
        offset: u64,
        data: &[u8],
    ) -> bool {
        let Some(endpoint) = self.router.core.endpoints.direct(ep) else { return false };
        let Some(mut lane) = endpoint.lane(&mut self.interfaces.all) else { return false };
        let protocols = &mut self.router.protocols;
        protocols.rma.try_put(endpoint, &mut lane, key, offset, data)
    }

    #[inline(always)]
    pub(crate) fn try_get(
        &mut self,
        ep: EndpointId,
        key: &UnpackedKey,
        offset: u64,
        room: &mut [MaybeUninit<u8>],
    ) -> bool {
        self.unqueued(ep).is_some_and(|rma| rma.try_get(ep, key, offset, room))
    }

    #[inline(always)]
    pub(crate) fn try_update(
        &mut self,
        ep: EndpointId,
        key: &UnpackedKey,
        offset: u64,
        update: Update,
    ) -> Option<u64> {
        self.unqueued(ep)?.try_update(ep, key, offset, update)
    }

    #[inline(always)]
    fn unqueued(&mut self, ep: EndpointId) -> Option<&Rma> {
        self.router.core.endpoints.get(ep)?.is_direct().then_some(&self.router.protocols.rma)
    }

    /// Starts an access behind whatever the endpoint has queued.
    ///
    /// # Safety
    /// As [`Requests::start`](ucp_core::Requests::start): a put is a send, and a get a receive.
    #[inline(never)]
    pub(crate) unsafe fn access(
        &mut self,
        ep: EndpointId,
        key: &Arc<UnpackedKey>,
        offset: u64,
        action: Action,
        buffer: NonNull<[u8]>,
    ) -> Handle {
        let access = match Access::new(key, offset, buffer.len(), action) {
            Ok(access) => access,
            Err(error) => return self.finished(Err(error)),
        };
        // SAFETY: the caller's promise.
        let (handle, mut op) = unsafe { self.requests().start(action.direction(), buffer) };
        op.set_state(access);
        self.submit(ep, op);
        handle
    }

    pub(crate) fn fence(&mut self, ep: EndpointId) {
        let (handle, mut op) = self.start_wait();
        op.set_state(Fence);
        self.submit(ep, op);
        self.requests().orphan(handle, None);
    }

    pub(crate) fn fence_all(&mut self) {
        for ep in self.senders(true) {
            self.fence(ep);
        }
    }
}
