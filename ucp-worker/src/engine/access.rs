//! Starting accesses to windows.

use std::mem::MaybeUninit;
use std::ops::Range;
use std::sync::Arc;

use ucp_am::ActiveMessages;
use ucp_core::Data;
use ucp_core::Handle;
use ucp_rma::Transfer;
use ucp_rma::{Access, Action, Fence, Key, Rma, UnpackedKey, Update};
use uct_api::{EndpointId, Error};

use super::Engine;
use super::active::check_header;
use super::router::Router;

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
        let Router { core, protocols, .. } = &mut self.router;
        let endpoint = core
            .endpoints
            .get(ep)
            .filter(|endpoint| endpoint.is_direct() || endpoint.is_unqueued());
        let Some(mut lane) = endpoint.and_then(|endpoint| endpoint.lane(&mut self.interfaces.all))
        else {
            return false;
        };
        protocols.rma.try_put(core, &mut lane, key, offset, data)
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
        buffer: Data,
    ) -> Handle {
        if !buffer.flat().is_some_and(|bytes| key.takes_at_once(bytes.len())) {
            let range = offset..offset.saturating_add(buffer.len() as u64);
            // SAFETY: the caller's promise.
            return unsafe { self.transfer(ep, (key, vec![range]), action, buffer, None) };
        }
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

    /// The same for any ranges of the window. The `notification` is an active message's id and header.
    ///
    /// # Safety
    /// As [`access`](Self::access).
    pub(crate) unsafe fn transfer(
        &mut self,
        ep: EndpointId,
        (key, ranges): (&Arc<UnpackedKey>, Vec<Range<u64>>),
        action: Action,
        buffer: Data,
        notification: Option<(u16, &[u8])>,
    ) -> Handle {
        let checked = notification.map_or(Ok(()), |(_, header)| check_header(header));
        let mut transfer =
            match checked.and_then(|()| Transfer::new(key, ranges, buffer.len(), action)) {
                Ok(transfer) => transfer,
                Err(error) => return self.finished(Err(error)),
            };
        if let Some((id, header)) = notification {
            transfer.notify(ActiveMessages::notification(id, header));
        }
        // SAFETY: the caller's promise.
        let (handle, mut op) = unsafe { self.requests().start(action.direction(), buffer) };
        op.set_state(transfer);
        self.submit(ep, op);
        handle
    }

    pub(crate) fn fence(&mut self, ep: EndpointId) {
        let Router { core, protocols, .. } = &mut self.router;
        match core.endpoints.get(ep) {
            Some(endpoint) if endpoint.is_direct() && protocols.rma.try_fence(ep) => return,
            Some(endpoint) if !endpoint.is_sealed() => core.endpoints.raise_fence(ep),
            _ => return,
        }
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
