//! Starting active messages, and taking those that have come.

use std::num::NonZeroI32;

use ucp_am::{ActiveMessages, AmFlags, Delivery, MAX_HEADER, Taken};
use ucp_core::Data;
use ucp_core::{Direction, Handle};
use uct_api::{EndpointId, Error, ErrorKind};

use super::{Cause, Engine};

pub(super) fn check_header(header: &[u8]) -> Result<(), Error> {
    let too_long = Error::new(
        ErrorKind::InvalidInput,
        "the header of an active message is longer than 32 KiB",
    );
    if header.len() <= MAX_HEADER { Ok(()) } else { Err(too_long) }
}

impl Engine {
    #[inline(always)]
    pub(crate) fn send_active_short(
        &mut self,
        ep: EndpointId,
        header: (u16, AmFlags, &[u8]),
        data: &[u8],
    ) -> bool {
        let Some(endpoint) = self.router.core.endpoints.direct(ep) else { return false };
        self.router.protocols.am.send_short(endpoint, &mut self.interfaces.all, header, data)
    }

    /// Starts an active message behind whatever the endpoint has queued.
    ///
    /// # Safety
    /// As [`Requests::start`](ucp_core::Requests::start), for a send.
    pub(crate) unsafe fn send_active(
        &mut self,
        ep: EndpointId,
        header: (u16, AmFlags, &[u8]),
        data: Data,
    ) -> Handle {
        if let Err(error) = check_header(header.2) {
            return self.finished(Err(error));
        }
        // SAFETY: the caller's promise.
        let (handle, mut op) = unsafe { self.requests().start(Direction::Out, data) };
        self.am().prepare_send(&mut op, header);
        self.submit(ep, op);
        handle
    }

    /// A round of progress, and whether active messages wait for their handlers.
    #[inline]
    pub(crate) fn progress_and_look(&mut self) -> (usize, bool) {
        (self.progress(), self.has_deliveries())
    }

    /// Has the transports offer leases on active messages, or no longer.
    pub(crate) fn want_leases(&mut self, wants: bool) {
        for interface in self.interfaces.all.iter_mut() {
            interface.transport.offer_leases(wants.then_some(ActiveMessages::FIRST));
        }
    }

    /// A round of progress that takes such leases. The caller runs the handlers next.
    #[inline(always)]
    pub(crate) fn progress_with_leases(&mut self) -> usize {
        self.router.may_lease = true;
        let events = self.progress_in_line();
        self.router.may_lease = false;
        events
    }

    #[inline]
    pub(crate) fn has_deliveries(&self) -> bool {
        self.router.protocols.am.waiting() > 0
    }

    #[inline]
    pub(crate) fn take_delivery(&mut self) -> Option<Delivery> {
        let delivery = self.router.protocols.am.take(&mut self.router.core)?;
        if self.am().is_ready(&delivery) { Some(delivery) } else { self.prepare_delivery(delivery) }
    }

    /// Returns the first message from `delivery` on whose handler can run.
    #[inline(never)]
    fn prepare_delivery(&mut self, delivery: Delivery) -> Option<Delivery> {
        let mut next = Some(delivery);
        let ready = loop {
            let Some(delivery) = next else { break None };
            match self.router.protocols.am.prepare(&mut self.router.core, delivery) {
                Taken::Ready(delivery) => break Some(delivery),
                Taken::Later => self.serve_now(),
                Taken::Lost(error) => ucs_log::warn!("an active message was dropped: {error}"),
            }
            next = self.router.protocols.am.take(&mut self.router.core);
        };
        self.serve_now();
        self.pass_log_on();
        self.leave_to_sleepers(Cause::Other);
        ready
    }

    #[inline(always)]
    pub(crate) fn am(&mut self) -> &mut ActiveMessages {
        &mut self.router.protocols.am
    }

    /// Counts a message from a batch as held.
    #[cold]
    pub(crate) fn keep_delivery(&mut self, ep: EndpointId, len: usize) {
        self.router.protocols.am.keep(&mut self.router.core, ep, len);
    }

    /// Frees a message that is not wanted. If its data is still with the sender, the send fails.
    pub(crate) fn reject_delivery(&mut self, delivery: Delivery, code: Option<NonZeroI32>) {
        self.router.protocols.am.reject(&mut self.router.core, delivery, code);
        self.serve_now();
    }

    /// Makes sure that the application comes back for the messages that still wait.
    pub(crate) fn report_deliveries(&mut self) {
        self.count_events(1);
        self.ring();
    }

    /// Starts to wait until a message waits for its handler.
    pub(crate) fn await_delivery(&mut self) -> Handle {
        let (handle, op) = self.start_wait();
        match self.router.wireup.refusal() {
            Some(&refusal) => self.requests().fail(op, refusal),
            None => self.router.protocols.am.await_delivery(&mut self.router.core, op),
        }
        handle
    }

    /// Receives a message's data, and frees the rest of it.
    ///
    /// # Safety
    /// As [`Requests::start`](ucp_core::Requests::start), for a receive.
    pub(crate) unsafe fn receive_active(&mut self, delivery: Delivery, room: Data) -> Handle {
        // SAFETY: the caller's promise.
        let (handle, op) = unsafe { self.requests().start(Direction::In, room) };
        self.router.protocols.am.receive(&mut self.router.core, delivery, op);
        self.serve_now();
        handle
    }

    /// Frees a message. If its data is still with the sender, the sender is released.
    #[inline(always)]
    pub(crate) fn release_delivery(&mut self, delivery: Delivery) {
        self.router.protocols.am.release(&mut self.router.core, delivery);
        self.serve_now();
    }
}
