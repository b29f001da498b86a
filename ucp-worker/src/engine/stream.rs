//! Starting the reads and writes of streams.

use std::ptr::NonNull;

use ucp_am::{Fill, Streams};
use ucp_core::{Handle, Op, Work};
use uct_api::{Error, LinkId, WorkerId};

use super::{Engine, Plane};

impl Engine {
    /// Sends as much of `data` as can go at once, and says how much.
    #[inline]
    pub(crate) fn try_write(&mut self, link: LinkId, data: &[u8]) -> usize {
        let Plane { ports, router, .. } = &mut self.plane;
        let Some(lane) = router.core.lanes.get(link).filter(|lane| lane.is_direct()) else {
            return 0;
        };
        let port = &mut ports[lane.transport.index()];
        router.streams.try_write(lane, port, data)
    }

    /// Starts a write, and returns its handle unless it has succeeded already.
    ///
    /// # Safety
    /// As [`Requests::start`](ucp_core::Requests::start), for a send.
    #[inline(always)]
    pub(crate) unsafe fn write(&mut self, link: LinkId, data: NonNull<[u8]>) -> Option<Handle> {
        // SAFETY: the caller's promise.
        unsafe {
            let sent = self.try_write(link, data.as_ref());
            (sent == 0 || sent < data.len()).then(|| self.queue_write(link, data, sent))
        }
    }

    /// # Safety
    /// As for [`write`](Self::write).
    #[inline(never)]
    unsafe fn queue_write(&mut self, link: LinkId, data: NonNull<[u8]>, sent: usize) -> Handle {
        let router = &mut self.plane.router;
        // SAFETY: the promise made to `write`.
        let (handle, mut op) = unsafe { router.core.requests.start(Work::Write, data, None) };
        op.set_tag(0);
        op.advance(sent);
        router.streams.write(&mut router.core, link, op);
        self.serve_now();
        handle
    }

    pub(crate) fn streams(&self) -> &Streams {
        &self.plane.router.streams
    }

    pub(crate) fn shut_down_stream(&mut self, link: LinkId) {
        let router = &mut self.plane.router;
        router.streams.shut_down(&mut router.core, link);
        self.serve_now();
    }

    /// Starts a read of the stream from the peer of `link`.
    ///
    /// # Safety
    /// As [`Requests::start`](ucp_core::Requests::start), for a receive.
    #[inline(always)]
    pub(crate) unsafe fn read(
        &mut self,
        link: LinkId,
        peer: WorkerId,
        room: NonNull<[u8]>,
        fill: Fill,
    ) -> Handle {
        // SAFETY: the caller's promise.
        let (handle, op) = unsafe { self.requests().start(Work::Read, room, None) };
        let router = &mut self.plane.router;
        match router.streams.read_at_once(&mut router.core, peer, op) {
            Ok(()) => self.serve_now(),
            Err(op) => self.start_read(link, peer, op, fill),
        }
        handle
    }

    /// Starts to wait until a read would not have to.
    pub(crate) fn await_bytes(&mut self, link: LinkId, peer: WorkerId) -> Handle {
        let (handle, op) = self.watch();
        self.start_read(link, peer, op, Fill::Some);
        handle
    }

    /// Reads what has come into `target`, which is not empty. `None` means that it would have to wait.
    pub(crate) fn try_read(
        &mut self,
        link: LinkId,
        peer: WorkerId,
        target: &mut [u8],
    ) -> Option<Result<usize, Error>> {
        let router = &mut self.plane.router;
        let read = router.streams.try_read(&mut router.core, peer, target);
        self.serve_now();
        read.or_else(|| self.gone(link, peer).map(|error| ucp_am::end_by(error).map(|()| 0)))
    }

    #[inline(never)]
    fn start_read(&mut self, link: LinkId, peer: WorkerId, op: Op, fill: Fill) {
        let gone = self.gone(link, peer);
        let router = &mut self.plane.router;
        router.streams.read(&mut router.core, peer, op, fill, gone);
        self.serve_now();
    }

    /// Why no more bytes can come from the peer of `link`, if none can.
    #[inline]
    fn gone(&mut self, link: LinkId, peer: WorkerId) -> Option<Error> {
        let router = &mut self.plane.router;
        if router.closing {
            return Some(router.why_closed);
        }
        router.ends.silence(peer).or_else(|| {
            let linked = router.core.lanes.live(link).is_some() || router.ends.is_linked_to(peer);
            (!linked).then(|| router.core.lanes.refusal(link))
        })
    }
}
