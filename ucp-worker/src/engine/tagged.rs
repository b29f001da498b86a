//! Starting tagged sends, receives and probes.

use std::ptr::NonNull;

use ucp_core::Data;
use ucp_core::{Core, Direction, Envelope, Handle, MAX_EAGER, Op};
use ucp_tag::{Claim, Early, TagSend, Tags, matching};
use uct_api::{EndpointId, Error, ErrorKind, Header, WorkerId};

use super::{Engine, Router};
use crate::Selector;

impl Engine {
    /// The fast path of every send: copies a short message straight into the transport, if the endpoint
    /// has nothing queued, credit and room.
    #[inline(always)]
    pub(crate) fn send_short(&mut self, ep: EndpointId, tag: u64, data: &[u8]) -> bool {
        let Some(endpoint) = self.router.core.endpoints.direct(ep) else { return false };
        Tags::send_short(endpoint, &mut self.interfaces.all, tag, data)
    }

    /// The same for a synchronous send, which then waits for its match.
    ///
    /// # Safety
    /// As [`Requests::start`](ucp_core::Requests::start).
    #[inline(always)]
    pub(crate) unsafe fn send_short_sync(
        &mut self,
        ep: EndpointId,
        tag: u64,
        data: NonNull<[u8]>,
    ) -> Option<Handle> {
        self.interfaces.likely_reply.prefetch();
        let Router { core: Core { requests, endpoints }, protocols, .. } = &mut self.router;
        // SAFETY: the caller's promise.
        let (bytes, start) = unsafe { (data.as_ref(), || requests.start(Direction::Out, data)) };
        let message = (Header::new(Tags::SYNC, tag), bytes);
        protocols.rndv.send_inline(endpoints.direct(ep)?, &mut self.interfaces.all, message, start)
    }

    /// Sends a copy of `data` or nothing at all, after [`send_short`](Self::send_short) did not.
    #[inline(never)]
    pub(crate) fn try_send(&mut self, ep: EndpointId, tag: u64, data: &[u8]) -> Result<(), Error> {
        if data.len() > MAX_EAGER {
            let cause =
                "the message is longer than `try_send` takes; use `send` or `send_blocking`";
            return Err(Error::new(ErrorKind::InvalidInput, cause));
        }
        if self.send_copy(ep, tag, data) {
            return Ok(());
        }
        // Room or credit may have come. Looking here lets a loop of `try_send` alone make progress.
        self.step_for_owner();
        if self.send_copy(ep, tag, data) {
            return Ok(());
        }
        self.stall.has_polled = true;
        self.stall.was_refused = true;
        let endpoints = &mut self.router.core.endpoints;
        match endpoints.get(ep) {
            Some(endpoint) if !endpoint.is_sealed() => {
                Err(Error::new(ErrorKind::Busy, "the endpoint has no room or no credit now"))
            }
            _ => Err(endpoints.refusal(ep)),
        }
    }

    /// Sends all fragments if the transport has room for them. If it runs out nevertheless, the rest goes
    /// from a copy.
    fn send_copy(&mut self, ep: EndpointId, tag: u64, data: &[u8]) -> bool {
        let (requests, endpoints) =
            (&mut self.router.core.requests, &mut self.router.core.endpoints);
        let Some(endpoint) = endpoints.direct(ep) else {
            return false;
        };
        let Some(mut lane) = endpoint.lane(&mut self.interfaces.all) else { return false };
        if !Tags::has_room(endpoint, &mut lane, data.len()) {
            return false;
        }
        // SAFETY: the op is completed below, and until then is kept nowhere but in this frame.
        let (handle, mut op) = unsafe { requests.start(Direction::Out, data) };
        let is_whole = Tags::send_eager(endpoint, &mut lane, tag, &mut op).is_ok();
        let is_accepted = op.has_begun();
        if is_accepted && !is_whole {
            op.set_state(TagSend { tag, is_sync: false });
            op.bind(endpoint);
            requests.set_aside(&mut op, Ok(()));
            endpoint.requeue(op);
            endpoints.block(ep);
        } else {
            requests.succeed(op);
        }
        requests.release(handle);
        is_accepted
    }

    /// Starts a send behind whatever the endpoint has queued.
    ///
    /// # Safety
    /// As [`Requests::start`](ucp_core::Requests::start).
    #[inline(never)]
    pub(crate) unsafe fn send(&mut self, ep: EndpointId, send: TagSend, data: Data) -> Handle {
        // SAFETY: the caller's promise.
        let (handle, mut op) = unsafe { self.requests().start(Direction::Out, data) };
        op.set_state(send);
        self.submit(ep, op);
        handle
    }

    /// Starts a receive.
    ///
    /// # Safety
    /// As [`Requests::start`](ucp_core::Requests::start).
    #[inline(always)]
    pub(crate) unsafe fn receive(&mut self, selector: Selector, room: Data) -> Handle {
        let router = &mut self.router;
        // SAFETY: the caller's promise.
        let (handle, op) = unsafe { router.core.requests.start(Direction::In, room) };
        if router.protocols.tags.has_unexpected()
            | router.wireup.refusal().is_some()
            | selector.endpoint.is_some()
        {
            // In parts, so that the fast path has no selector in memory to copy from.
            let (tag, mask, source) = selector.tags.parts();
            self.match_or_post(tag, mask, source, selector.endpoint, op);
        } else {
            router.protocols.tags.post(selector.tags, op);
        }
        handle
    }

    #[inline(never)]
    fn match_or_post(
        &mut self,
        tag: u64,
        mask: u64,
        source: Option<WorkerId>,
        endpoint: Option<EndpointId>,
        mut op: Op,
    ) {
        let selector =
            Selector { tags: matching::Selector::from_parts(tag, mask, source), endpoint };
        let early = self.take_short((selector.tags, op.capacity()), |bytes, sequence| {
            op.fill_anew(bytes.into());
            op.set_match(Tags::ID, sequence);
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
            Ok(()) => self.router.protocols.tags.post(selector.tags, op),
            Err(error) => self.requests().fail(op, error),
        }
    }

    /// Receives a short message that has come already, with no request.
    #[inline(always)]
    pub(crate) fn take_short(
        &mut self,
        (selector, capacity): (matching::Selector, usize),
        receive: impl FnMut(&[u8], u64),
    ) -> Early {
        if !self.router.protocols.tags.has_unexpected() {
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
        let (router, selector) =
            (&mut self.router, matching::Selector::from_parts(tag, mask, source));
        let early =
            router.protocols.tags.take_short(&mut router.core, (selector, capacity), receive);
        if matches!(early, Early::Received(_)) {
            self.serve_now();
        }
        early
    }

    /// Like [`take_short`](Self::take_short), for the oldest message alone. That has a few bytes, and no function is
    /// called, unless it is `LONG`.
    #[inline(always)]
    pub(crate) fn take_oldest<const LONG: bool>(
        &mut self,
        wanted: (matching::Selector, usize),
        receive: impl FnOnce(&[u8], u64),
    ) -> Option<Envelope> {
        let Router { core, protocols, .. } = &mut self.router;
        match LONG {
            true => protocols.tags.take_oldest_long(core, wanted, receive),
            false => protocols.tags.take_oldest(core, wanted, receive),
        }
    }

    #[inline(always)]
    pub(crate) fn has_unexpected(&self) -> bool {
        self.router.protocols.tags.has_unexpected()
    }

    /// Posts a receive that no unexpected message matches, and has `prepare` see its op first. It does so only if
    /// that calls no function, and the request's user area `suits`.
    ///
    /// # Safety
    /// As [`Requests::start`](ucp_core::Requests::start).
    #[inline(always)]
    pub(crate) unsafe fn try_post(
        &mut self,
        (selector, room): (matching::Selector, NonNull<[u8]>),
        suits: impl FnOnce(NonNull<u8>) -> bool,
        prepare: impl FnOnce(&mut Op),
    ) -> Option<Handle> {
        let Router { core, protocols, wireup, .. } = &mut self.router;
        let mut posted = None;
        protocols.tags.try_post(
            selector,
            #[inline(always)]
            || {
                if wireup.refusal().is_some() || !core.requests.next_area().is_some_and(suits) {
                    return None;
                }
                // SAFETY: the caller's promise.
                let (handle, mut op) = unsafe { core.requests.start(Direction::In, room) };
                prepare(&mut op);
                posted = Some(handle);
                Some(op)
            },
        );
        posted
    }

    /// Receives a claimed message.
    ///
    /// # Safety
    /// As [`Requests::start`](ucp_core::Requests::start).
    pub(crate) unsafe fn receive_claimed(&mut self, claim: Claim, room: Data) -> Handle {
        // SAFETY: the caller's promise.
        let (handle, op) = unsafe { self.requests().start(Direction::In, room) };
        self.deliver_claim(claim, op);
        handle
    }

    /// Receives a claimed message into nothing, so that its sender is released.
    pub(crate) fn discard(&mut self, claim: Claim) {
        // SAFETY: there is no buffer.
        let handle = unsafe { self.receive_claimed(claim, Data::from(&mut [][..])) };
        self.requests().orphan(handle, None);
    }

    fn deliver_claim(&mut self, claim: Claim, op: Op) {
        self.router.protocols.tags.receive_claimed(&mut self.router.core, claim, op);
        self.serve_now();
    }

    pub(crate) fn probe(&mut self, selector: Selector) -> Option<Envelope> {
        self.router.protocols.tags.probe(selector.tags)
    }

    pub(crate) fn claim(&mut self, selector: Selector) -> Option<Claim> {
        self.router.protocols.tags.claim(selector.tags)
    }

    /// Starts to wait until a message is there to be claimed.
    pub(crate) fn await_message(&mut self, selector: Selector) -> Handle {
        let (handle, op) = self.start_wait();
        match (self.probe(selector), self.may_still_come(selector)) {
            (Some(envelope), _) => self.requests().received(op, envelope),
            (None, Ok(())) => self.router.protocols.tags.post_probe(selector.tags, op),
            (None, Err(error)) => self.requests().fail(op, error),
        }
        handle
    }

    /// Why waiting for such a message would be in vain, if it would.
    fn may_still_come(&mut self, selector: Selector) -> Result<(), Error> {
        let Router { core, wireup, .. } = &mut self.router;
        match (wireup.refusal(), selector.endpoint.zip(selector.tags.source())) {
            (Some(&refusal), _) => Err(refusal),
            (None, Some((ep, peer))) if !wireup.pairs.is_connected(peer) => match core
                .endpoints
                .get(ep)
            {
                Some(endpoint) if endpoint.peer() == peer => Err(core.endpoints.refusal(ep)),
                _ => Err(Error::new(ErrorKind::Closed, "the worker has no endpoint to that peer")),
            },
            _ => Ok(()),
        }
    }
}
