//! Starting sends, receives and probes.

use std::ptr::NonNull;

use ucp_core::{Admission, Class, Cookie, Envelope, Handle, MAX_EAGER, Op, Place, Request, Work};
use ucp_tag::{Claim, Early, matching, send};
use uct_api::{Error, ErrorKind, LinkId, WorkerId};

use super::router::Router;
use super::{Engine, Plane};
use crate::Selector;

/// Where a request is to stand: in the caller's memory, or else in the pool.
pub(crate) type Storage = Option<NonNull<Request>>;

impl Engine {
    /// The fast path of every send: copies a short message straight into the transport, if the lane
    /// has nothing queued, credit and room.
    #[inline(always)]
    pub(crate) fn send_short(&mut self, link: LinkId, tag: u64, data: &[u8]) -> bool {
        let Plane { ports, router, .. } = &mut self.plane;
        let Some(lane) = router.core.lanes.get(link) else { return false };
        if !lane.is_direct() || lane.admission(Class::Tagged) != Admission::Eager {
            return false;
        }
        let port = &mut ports[lane.transport.index()];
        data.len() <= port.short_limit() && send::short(lane, port, tag, data).is_ok()
    }

    /// Sends a copy of `data` or nothing at all, after [`send_short`](Self::send_short) did not.
    #[inline(never)]
    pub(crate) fn try_send(&mut self, link: LinkId, tag: u64, data: &[u8]) -> Result<(), Error> {
        if data.len() > MAX_EAGER {
            let cause =
                "the message is longer than `try_send` takes; use `send` or `send_blocking`";
            return Err(Error::new(ErrorKind::InvalidInput, cause));
        }
        if self.send_copy(link, tag, data) {
            return Ok(());
        }
        // Room or credit may have come. Looking here lets a loop of `try_send` alone make progress.
        self.step_for_owner();
        if self.send_copy(link, tag, data) {
            return Ok(());
        }
        self.stall.has_polled = true;
        self.stall.was_refused = true;
        let lanes = &mut self.plane.router.core.lanes;
        match lanes.get(link) {
            Some(lane) if !lane.is_sealed() => {
                Err(Error::new(ErrorKind::Busy, "the endpoint has no room or no credit now"))
            }
            _ => Err(lanes.refusal(link)),
        }
    }

    /// Sends all fragments if the transport has room for them. If it runs out nevertheless, the rest goes
    /// from a copy.
    fn send_copy(&mut self, link: LinkId, tag: u64, data: &[u8]) -> bool {
        let Plane { ports, router, .. } = &mut self.plane;
        let (requests, lanes) = (&mut router.core.requests, &mut router.core.lanes);
        let Some(lane) = lanes.get(link).filter(|lane| lane.is_direct()) else { return false };
        let port = &mut ports[lane.transport.index()];
        if lane.admission(Class::Tagged) != Admission::Eager
            || data.len() > port.attributes.max_message
                && port.transport.reserve(link, send::fragmented_len(data.len())).is_err()
        {
            return false;
        }
        // SAFETY: the op is completed below, and until then is kept nowhere but in this frame.
        let (handle, mut op) = unsafe { requests.start(Work::Send, data.into(), None) };
        op.set_tag(tag);
        let whole = send::eager(lane, port, &mut op).is_ok();
        let accepted = whole || op.sent() > 0;
        if accepted && !whole {
            let original = requests.set_aside(&mut op);
            op.set_place(Place::Queued(link));
            lane.requeue(std::mem::replace(&mut op, original));
            lanes.block(link);
        }
        requests.succeed(op);
        requests.release(handle);
        accepted
    }

    /// Starts a send behind whatever the lane has queued.
    ///
    /// # Safety
    /// As [`Requests::start`](ucp_core::Requests::start).
    #[inline(never)]
    pub(crate) unsafe fn enqueue(
        &mut self,
        link: LinkId,
        work: Work,
        tag: u64,
        data: NonNull<[u8]>,
        storage: Storage,
    ) -> Handle {
        // SAFETY: the caller's promise.
        let (handle, op) = unsafe { self.requests().start(work, data, storage) };
        self.submit(link, op, |_, op| op.set_tag(tag));
        handle
    }

    /// Starts `op` behind whatever the lane has queued. `prepare` runs only if the lane takes it.
    #[inline(always)]
    pub(super) fn submit(
        &mut self,
        link: LinkId,
        mut op: Op,
        prepare: impl FnOnce(&mut Router, &mut Op),
    ) {
        let router = &mut self.plane.router;
        if let Some(lane) = router.core.lanes.get(link).filter(|lane| !lane.is_sealed()) {
            op.set_sequence(lane.epoch());
            prepare(router, &mut op);
        }
        self.start_or_enqueue(link, op);
    }

    #[inline(always)]
    pub(super) fn start_or_enqueue(&mut self, link: LinkId, op: Op) {
        let Err(op) = self.start_direct(link, op) else { return };
        let core = &mut self.plane.router.core;
        match core.lanes.enqueue(link, op) {
            Ok(()) => self.serve_now(),
            Err(op) => core.requests.fail(op, core.lanes.refusal(link)),
        }
    }

    /// Starts a receive.
    ///
    /// # Safety
    /// As [`Requests::start`](ucp_core::Requests::start).
    #[inline(always)]
    pub(crate) unsafe fn receive(
        &mut self,
        selector: Selector,
        room: NonNull<[u8]>,
        storage: Storage,
    ) -> Handle {
        let router = &mut self.plane.router;
        // SAFETY: the caller's promise.
        let (handle, op) = unsafe { router.core.requests.start(Work::Receive, room, storage) };
        if router.tags.has_unexpected() | router.closing | selector.endpoint.is_some() {
            // In parts, so that the fast path has no selector in memory to copy from.
            let (tag, mask, source) = selector.tags.parts();
            self.match_or_post(tag, mask, source, selector.endpoint, op);
        } else {
            router.tags.post(selector.tags, op);
        }
        handle
    }

    #[inline(never)]
    fn match_or_post(
        &mut self,
        tag: u64,
        mask: u64,
        source: Option<WorkerId>,
        endpoint: Option<LinkId>,
        mut op: Op,
    ) {
        let selector = Selector { tags: assemble(tag, mask, source), endpoint };
        let early = self.take_short((selector.tags, op.capacity()), |bytes, sequence| {
            op.fill_anew(bytes.into());
            op.set_sequence(sequence);
        });
        if let Early::Received(envelope) = early {
            return self.requests().received(op, envelope);
        }
        if early == Early::Other
            && let Some(claim) = self.claim(selector)
        {
            return self.deliver_claim(claim, op);
        }
        match self.may_still_come(selector) {
            Ok(()) => self.plane.router.tags.post(selector.tags, op),
            Err(error) => {
                op.set_place(Place::New);
                self.requests().fail(op, error);
            }
        }
    }

    /// Receives a short message that has come already, with no request.
    #[inline(always)]
    pub(crate) fn take_short(
        &mut self,
        (selector, capacity): (matching::Selector, usize),
        receive: impl FnMut(&[u8], u64),
    ) -> Early {
        if !self.plane.router.tags.has_unexpected() {
            return Early::Nothing;
        }
        let (tag, mask, source) = selector.parts();
        self.take_early(tag, mask, source, capacity, receive)
    }

    #[inline(never)]
    fn take_early(
        &mut self,
        tag: u64,
        mask: u64,
        source: Option<WorkerId>,
        capacity: usize,
        receive: impl FnMut(&[u8], u64),
    ) -> Early {
        let (router, selector) = (&mut self.plane.router, assemble(tag, mask, source));
        let early = router.tags.take_short(&mut router.core, (selector, capacity), receive);
        if matches!(early, Early::Received(_)) {
            self.serve_now();
        }
        early
    }

    /// Posts a tracked receive for which [`take_short`](Self::take_short) has just found nothing, unless the
    /// worker is closing.
    ///
    /// # Safety
    /// As [`Requests::start`](ucp_core::Requests::start) and [`track`](ucp_core::Requests::track).
    #[inline(always)]
    pub(crate) unsafe fn post_tracked(
        &mut self,
        selector: matching::Selector,
        room: NonNull<[u8]>,
        cookie: Cookie,
    ) -> Option<Handle> {
        let router = &mut self.plane.router;
        if router.closing {
            return None;
        }
        // SAFETY: the caller's promise.
        let (handle, op) = unsafe {
            let mut started = router.core.requests.start(Work::Receive, room, None);
            started.1.track(cookie);
            started
        };
        router.tags.post(selector, op);
        Some(handle)
    }

    /// Receives a claimed message.
    ///
    /// # Safety
    /// As [`Requests::start`](ucp_core::Requests::start).
    pub(crate) unsafe fn receive_claimed(
        &mut self,
        claim: Claim,
        room: NonNull<[u8]>,
        storage: Storage,
    ) -> Handle {
        // SAFETY: the caller's promise.
        let (handle, op) = unsafe { self.requests().start(Work::Receive, room, storage) };
        self.deliver_claim(claim, op);
        handle
    }

    fn deliver_claim(&mut self, claim: Claim, op: Op) {
        let router = &mut self.plane.router;
        let matched = router.tags.receive_claimed(&mut router.core, claim, op);
        router.start_rendezvous(matched);
        self.serve_now();
    }

    /// Looks for something and, if it is not there, again after a round of progress.
    pub(crate) fn look<T>(&mut self, find: impl Fn(&mut Self) -> Option<T>) -> Option<T> {
        find(self).or_else(|| {
            let events = self.progress();
            self.count_events(events);
            let found = find(self);
            self.stall.was_refused |= found.is_none();
            found
        })
    }

    pub(crate) fn probe(&mut self, selector: Selector) -> Option<Envelope> {
        self.plane.router.tags.probe(selector.tags)
    }

    pub(crate) fn claim(&mut self, selector: Selector) -> Option<Claim> {
        self.plane.router.tags.claim(selector.tags)
    }

    /// Starts to wait until a message is there to be claimed.
    pub(crate) fn await_message(&mut self, selector: Selector) -> Handle {
        let (handle, op) = self.watch();
        match (self.probe(selector), self.may_still_come(selector)) {
            (Some(envelope), _) => self.requests().received(op, envelope),
            (None, Ok(())) => self.plane.router.tags.post_probe(selector.tags, op),
            (None, Err(error)) => self.requests().fail(op, error),
        }
        handle
    }

    /// Why waiting for such a message would be in vain, if it would.
    fn may_still_come(&mut self, selector: Selector) -> Result<(), Error> {
        let router = &mut self.plane.router;
        match selector.endpoint.zip(selector.tags.source()) {
            _ if router.closing => Err(router.why_closed),
            Some((link, peer)) if !router.ends.is_linked_to(peer) => {
                match router.core.lanes.get(link) {
                    Some(lane) if lane.peer == peer => Err(router.core.lanes.refusal(link)),
                    _ => Err(Error::new(
                        ErrorKind::Closed,
                        "the worker has no endpoint to that peer",
                    )),
                }
            }
            _ => Ok(()),
        }
    }

    /// Starts to wait for an event.
    pub(super) fn watch(&mut self) -> (Handle, Op) {
        self.start_bare(Work::Watch)
    }

    /// Starts an operation that has no buffer.
    pub(super) fn start_bare(&mut self, work: Work) -> (Handle, Op) {
        // SAFETY: there is no buffer, and every handle keeps this engine alive.
        unsafe { self.requests().start(work, NonNull::from(&[][..]), None) }
    }

    /// An operation that is over before it began.
    pub(crate) fn finished(&mut self, result: Result<(), Error>) -> Handle {
        let (handle, op) = self.watch();
        self.requests().finish(op, result);
        handle
    }

    /// Sends what a call has queued without waiting for the next round of progress.
    #[inline]
    pub(super) fn serve_now(&mut self) {
        if self.plane.router.has_work() {
            let events = self.serve();
            self.count_events(events);
        }
    }
}

/// Undoes [`matching::Selector::parts`].
#[inline(always)]
fn assemble(tag: u64, mask: u64, source: Option<WorkerId>) -> matching::Selector {
    let tags = matching::Selector::masked(tag, mask);
    source.map_or(tags, |source| tags.sent_by(source))
}
