//! Starting the reads and writes of streams.

use ucp_am::{Fill, Streams};
use ucp_core::Data;
use ucp_core::{Direction, Handle, Op};
use uct_api::{EndpointId, Error, PairId};

use super::endpoints::Opened;
use super::requests::CANCELLED;
use super::{Engine, Router};

impl Engine {
    /// Sends as much of `data` as can go at once, and says how much.
    #[inline]
    pub(crate) fn try_write(&mut self, ep: EndpointId, data: &[u8]) -> usize {
        let Some(endpoint) = self.router.core.endpoints.direct(ep) else { return 0 };
        let Some(mut lane) = endpoint.lane(&mut self.interfaces.all) else { return 0 };
        self.router.protocols.streams.try_write(endpoint, &mut lane, data)
    }

    /// Starts a write, and returns its handle unless it has succeeded already.
    ///
    /// # Safety
    /// As [`Requests::start`](ucp_core::Requests::start), for a send.
    #[inline(always)]
    pub(crate) unsafe fn write(&mut self, ep: EndpointId, data: Data) -> Option<Handle> {
        // SAFETY: the caller's promise.
        unsafe {
            let sent = data.flat().map_or(0, |bytes| self.try_write(ep, bytes.as_ref()));
            (sent == 0 || sent < data.len()).then(|| self.queue_write(ep, data, sent))
        }
    }

    /// # Safety
    /// As for [`write`](Self::write).
    #[inline(never)]
    unsafe fn queue_write(&mut self, ep: EndpointId, data: Data, sent: usize) -> Handle {
        // SAFETY: the promise made to `write`.
        let (handle, op) = unsafe { self.requests().start(Direction::Out, data) };
        self.router.protocols.streams.write(&mut self.router.core, ep, op, sent);
        self.serve_now();
        handle
    }

    pub(crate) fn streams(&self) -> &Streams {
        &self.router.protocols.streams
    }

    pub(crate) fn shut_down_stream(&mut self, ep: EndpointId) {
        self.router.protocols.streams.shut_down(&mut self.router.core, ep);
        self.serve_now();
    }

    pub(crate) fn cancel_reads(&mut self, pair: PairId) {
        self.router.protocols.streams.fail_reads(&mut self.router.core, pair, CANCELLED);
    }

    /// Starts a read of the stream from the other endpoint of the pair.
    ///
    /// # Safety
    /// As [`Requests::start`](ucp_core::Requests::start), for a receive.
    #[inline(always)]
    pub(crate) unsafe fn read(&mut self, reader: Opened, room: Data, fill: Fill) -> Handle {
        // SAFETY: the caller's promise.
        let (handle, op) = unsafe { self.requests().start(Direction::In, room) };
        match self.router.protocols.streams.read_at_once(&mut self.router.core, reader.1, op) {
            Ok(()) => self.serve_now(),
            Err(op) => self.start_read(reader, op, fill),
        }
        handle
    }

    /// Starts to wait until a read would not have to.
    pub(crate) fn await_bytes(&mut self, reader: Opened) -> Handle {
        let (handle, op) = self.start_wait();
        self.start_read(reader, op, Fill::Some);
        handle
    }

    /// Reads what has come into `target`, which is not empty. `None` means that it would have to wait.
    pub(crate) fn try_read(
        &mut self,
        reader: Opened,
        target: &mut [u8],
    ) -> Option<Result<usize, Error>> {
        let read = self.router.protocols.streams.try_read(&mut self.router.core, reader.1, target);
        self.serve_now();
        read.or_else(|| self.gone(reader).map(|error| ucp_am::end_by(error).map(|()| 0)))
    }

    #[inline(never)]
    fn start_read(&mut self, reader: Opened, op: Op, fill: Fill) {
        let gone = self.gone(reader);
        self.router.protocols.streams.read(&mut self.router.core, reader.1, op, fill, gone);
        self.serve_now();
    }

    /// Why no more bytes can come, if none can.
    #[inline]
    fn gone(&mut self, (ep, pair): Opened) -> Option<Error> {
        let Router { core, wireup, .. } = &mut self.router;
        wireup.refusal().copied().or_else(|| wireup.pairs.silence(pair)).or_else(|| {
            let may_come = core.endpoints.live(ep).is_some()
                || wireup.pairs.exists(pair) && wireup.pairs.is_connected(pair.peer);
            (!may_come).then(|| core.endpoints.refusal(ep))
        })
    }
}
