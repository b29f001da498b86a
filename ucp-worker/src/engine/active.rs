//! Starting active messages, and taking those that have come.

use std::num::NonZeroI32;
use std::ptr::NonNull;

use ucp_am::{Delivery, Label, MAX_HEADER, Taken};
use ucp_core::{Envelope, Handle, Rendezvous, Work};
use uct_api::{Error, ErrorKind, LinkId};

use super::kept::NO_SEQUENCE;
use super::{Cause, Engine, Plane};

impl Engine {
    #[inline(always)]
    pub(crate) fn send_active_short(
        &mut self,
        link: LinkId,
        label: Label,
        header: &[u8],
        data: &[u8],
    ) -> bool {
        let Plane { ports, router, .. } = &mut self.plane;
        let Some(lane) = router.core.lanes.get(link).filter(|lane| lane.is_direct()) else {
            return false;
        };
        let port = &mut ports[lane.transport.index()];
        header.len() <= MAX_HEADER && router.actives.try_send(lane, port, (label, header), data)
    }

    /// Starts an active message behind whatever the lane has queued.
    ///
    /// # Safety
    /// As [`Requests::start`](ucp_core::Requests::start), for a send.
    #[inline(never)]
    pub(crate) unsafe fn send_active(
        &mut self,
        link: LinkId,
        label: Label,
        header: &[u8],
        data: NonNull<[u8]>,
    ) -> Handle {
        if header.len() > MAX_HEADER {
            let cause = "the header of an active message is longer than 32 KiB";
            return self.finished(Err(Error::new(ErrorKind::InvalidInput, cause)));
        }
        // SAFETY: the caller's promise.
        let (handle, op) = unsafe { self.requests().start(Work::SendActive, data, None) };
        self.submit(link, op, |router, op| router.actives.attach(link, op, label, header));
        handle
    }

    /// A round of progress, and whether active messages wait for their handlers.
    #[inline]
    pub(crate) fn progress_and_look(&mut self) -> (usize, bool) {
        (self.progress(), self.has_deliveries())
    }

    #[inline]
    pub(crate) fn has_deliveries(&self) -> bool {
        self.plane.router.actives.waiting() > 0
    }

    #[inline]
    pub(crate) fn take_delivery(&mut self) -> Option<Delivery> {
        let actives = &mut self.plane.router.actives;
        let delivery = actives.take()?;
        if actives.is_ready(&delivery) { Some(delivery) } else { self.prepare_delivery(delivery) }
    }

    /// Returns the first message from `delivery` on whose handler can run.
    #[inline(never)]
    fn prepare_delivery(&mut self, delivery: Delivery) -> Option<Delivery> {
        let router = &mut self.plane.router;
        let mut next = Some(delivery);
        let ready = loop {
            let Some(delivery) = next else { break None };
            match router.actives.prepare(&mut router.core, delivery) {
                Taken::Ready(delivery) => break Some(delivery),
                Taken::Later(Some(fetch)) => router.start_fetch(fetch),
                Taken::Later(None) => {}
                Taken::Lost(error) => ucs_log::warn!("an active message was dropped: {error}"),
            }
            next = router.actives.take();
        };
        self.serve_now();
        self.pass_log_on();
        self.attend_to_sleepers(Cause::Other);
        ready
    }

    pub(crate) fn actives(&mut self) -> &mut ucp_am::Actives {
        &mut self.plane.router.actives
    }

    /// Frees a message that is not wanted. If its data is still with the sender, the send fails.
    pub(crate) fn reject_delivery(&mut self, delivery: Delivery, code: Option<NonZeroI32>) {
        let router = &mut self.plane.router;
        router.actives.reject(&mut router.core, delivery, code);
        self.serve_now();
    }

    /// Makes sure that the application comes back for the messages that still wait.
    pub(crate) fn report_deliveries(&mut self) {
        self.count_events(1);
        self.ring();
    }

    /// Starts to wait until a message waits for its handler.
    pub(crate) fn await_delivery(&mut self) -> Handle {
        let (handle, op) = self.watch();
        let router = &mut self.plane.router;
        if router.closing {
            router.core.requests.fail(op, router.why_closed);
        } else {
            router.actives.attend(&mut router.core, op);
        }
        handle
    }

    /// Receives a message's data, and frees the rest of it.
    ///
    /// # Safety
    /// As [`Requests::start`](ucp_core::Requests::start), for a receive.
    pub(crate) unsafe fn receive_active(
        &mut self,
        mut delivery: Delivery,
        room: NonNull<[u8]>,
    ) -> Handle {
        let router = &mut self.plane.router;
        // SAFETY: the caller's promise.
        let (handle, mut op) = unsafe { router.core.requests.start(Work::Receive, room, None) };
        op.set_sequence(NO_SEQUENCE);
        let (link, offer, data) = (delivery.link(), delivery.take_offer(), delivery.parts().1);
        let len = offer.map_or(data.len(), |offer| offer.len);
        let envelope = Envelope::new(delivery.id().into(), len, delivery.source());
        match offer {
            Some(offer) if router.core.lanes.live(link).is_some() => {
                router.start_rendezvous(Some(Rendezvous { link, offer, envelope, op }));
            }
            Some(_) => router.core.requests.fail(op, router.core.lanes.refusal(link)),
            None => {
                op.fill_anew(data.into());
                router.core.requests.received(op, envelope);
            }
        }
        self.release_delivery(delivery);
        handle
    }

    /// Frees a message. If its data is still with the sender, the sender is released.
    #[inline(always)]
    pub(crate) fn release_delivery(&mut self, delivery: Delivery) {
        let router = &mut self.plane.router;
        router.actives.release(&mut router.core, delivery);
        self.serve_now();
    }
}
