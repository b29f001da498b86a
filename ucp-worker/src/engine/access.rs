//! Starting accesses to windows.

use std::mem::MaybeUninit;
use std::ptr::NonNull;
use std::sync::Arc;

use ucp_core::{Handle, Watcher, Work};
use ucp_rma::{Access, Action, Key, Remote, Rma, Update};
use uct_api::{Error, LinkId, Reach};

use super::{Engine, Plane};

impl Engine {
    /// Finds out how a link reaches a window. One that may yet change its transport uses messages.
    pub(crate) fn reach(&mut self, link: LinkId, key: &Key<'_>) -> Result<Remote, Error> {
        let settled = self.describe(link).1.is_some();
        let Plane { ports, router, .. } = &mut self.plane;
        let Some(lane) = router.core.lanes.get(link).filter(|lane| !lane.is_sealed()) else {
            return Err(router.core.lanes.refusal(link));
        };
        let index = lane.transport.index();
        let entry = self.usage[index].domain.and_then(|name| key.entry(name)).filter(|_| settled);
        let reach = entry.map_or(Reach::Messages, |key| ports[index].transport.reach(link, key));
        Ok(Remote::new(key, reach))
    }

    #[inline(always)]
    pub(crate) fn try_put(
        &mut self,
        link: LinkId,
        remote: &Remote,
        offset: u64,
        data: &[u8],
    ) -> bool {
        let Plane { ports, router, .. } = &mut self.plane;
        router.core.lanes.get(link).filter(|lane| lane.is_direct()).is_some_and(
            #[inline(always)]
            |lane| {
                let port = &mut ports[lane.transport.index()];
                router.rma.try_put(lane, port, remote, offset, data)
            },
        )
    }

    #[inline(always)]
    pub(crate) fn try_get(
        &mut self,
        link: LinkId,
        remote: &Remote,
        offset: u64,
        room: &mut [MaybeUninit<u8>],
    ) -> bool {
        self.unqueued(link).is_some_and(|rma| rma.try_get(link, remote, offset, room))
    }

    #[inline(always)]
    pub(crate) fn try_update(
        &mut self,
        link: LinkId,
        remote: &Remote,
        offset: u64,
        update: Update,
    ) -> Option<u64> {
        self.unqueued(link)?.try_update(link, remote, offset, update)
    }

    #[inline(always)]
    fn unqueued(&mut self, link: LinkId) -> Option<&Rma> {
        let router = &mut self.plane.router;
        router.core.lanes.get(link)?.is_direct().then_some(&router.rma)
    }

    /// Starts an access behind whatever the lane has queued.
    ///
    /// # Safety
    /// As [`Requests::start`](ucp_core::Requests::start): a put is a send, and a get a receive.
    #[inline(never)]
    pub(crate) unsafe fn access(
        &mut self,
        link: LinkId,
        remote: &Arc<Remote>,
        offset: u64,
        action: Action,
        buffer: NonNull<[u8]>,
    ) -> Handle {
        let access = match Access::new(remote, offset, buffer.len(), action) {
            Ok(access) => access,
            Err(error) => return self.finished(Err(error)),
        };
        let work = match action {
            Action::Put => Work::Put,
            Action::Get => Work::Get,
            Action::Post(_) | Action::Fetch(_) => Work::Atomic,
            _ => unreachable!("this worker asks for no other access"),
        };
        // SAFETY: the caller's promise.
        let (handle, op) = unsafe { self.requests().start(work, buffer, None) };
        self.submit(link, op, |router, op| router.rma.attach(link, op, access));
        handle
    }

    pub(crate) fn fence(&mut self, link: LinkId) {
        let (handle, op) = self.start_bare(Work::Fence);
        self.submit(link, op, |_, _| {});
        drop(self.requests().disown(handle, Watcher::Orphan(None)));
    }

    pub(crate) fn fence_all(&mut self) {
        self.sending_links().into_iter().for_each(|link| self.fence(link));
    }
}
