//! Starting tagged sends, receives and probes.

use std::mem::MaybeUninit;
use std::ptr::NonNull;

use ucp_core::Data;
use ucp_core::{Core, Direction, Envelope, Handle, MAX_EAGER};
use ucp_tag::matching::Found;
use ucp_tag::{Claim, TagSend, Tags};
use uct_api::{EndpointId, Error, ErrorKind, Header, WorkerId, out_of_line};

use super::{Engine, Router};
use crate::Selector;

/// What has come of a receive within the call that started it.
#[derive(Debug)]
pub enum Receipt<R> {
    /// It has got this message, which had come already.
    Now(Envelope),
    /// It has matched a message that takes this request, or has failed. That may be over already.
    Started(R),
    /// This request waits for its message.
    Posted(R),
}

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
        let (endpoint, header) = (endpoints.direct(ep)?, Header::new(Tags::SYNC, tag));
        // SAFETY: the caller's promise.
        unsafe {
            if !protocols.rndv.send_inline(
                endpoint,
                &mut self.interfaces.all,
                header,
                data.as_ref(),
            ) {
                return None;
            }
            let (handle, op) = requests.start(Direction::Out, data);
            protocols.rndv.keep_inline(endpoint, header, op);
            Some(handle)
        }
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
        let send = TagSend { tag, is_sync: false };
        let is_whole = Tags::send_eager(endpoint, &mut lane, send, &mut op).is_ok();
        let is_accepted = op.has_begun();
        if is_accepted && !is_whole {
            op.set_state(send);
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
        // SAFETY: the caller's promise.
        unsafe {
            match self.router.protocols.tags.find(selector.tags) {
                Some(found) => out_of_line(move || self.receive_found(found, room)),
                None => self.post(selector, room).unwrap_or_else(|failed| failed),
            }
        }
    }

    /// The same for a caller that needs no request if the message has come.
    ///
    /// # Safety
    /// As there.
    #[inline(always)]
    pub(crate) unsafe fn receive_now(&mut self, selector: Selector, room: Data) -> Receipt<Handle> {
        let Router { core, protocols, .. } = &mut self.router;
        // SAFETY: the caller's promise.
        unsafe {
            let Some(found) = protocols.tags.find(selector.tags) else {
                return self.post(selector, room).map_or_else(Receipt::Started, Receipt::Posted);
            };
            let flat = room.flat().map(|room| &mut *(room.as_ptr() as *mut [MaybeUninit<u8>]));
            let Some(envelope) = flat.and_then(
                #[inline(always)]
                |room| protocols.tags.copy_out(core, found, room),
            ) else {
                return Receipt::Started(out_of_line(move || self.receive_found(found, room)));
            };
            self.serve_now();
            Receipt::Now(envelope)
        }
    }

    /// # Safety
    /// As [`receive`](Self::receive).
    unsafe fn receive_found(&mut self, found: Found, room: Data) -> Handle {
        let claim = self.router.protocols.tags.claim_found(found);
        // SAFETY: the caller's promise.
        unsafe { self.receive_claimed(claim, room) }
    }

    /// Gives the handle as an error if the receive has failed at once.
    ///
    /// # Safety
    /// As [`receive`](Self::receive).
    #[inline(always)]
    unsafe fn post(&mut self, selector: Selector, room: Data) -> Result<Handle, Handle> {
        // SAFETY: the caller's promise.
        let (handle, op) = unsafe { self.requests().start(Direction::In, room) };
        if let Err(error) = self.may_still_come(selector) {
            self.requests().fail(op, error);
            return Err(handle);
        }
        self.router.protocols.tags.post(selector.tags, op);
        Ok(handle)
    }

    /// Receives a claimed message.
    ///
    /// # Safety
    /// As [`Requests::start`](ucp_core::Requests::start).
    #[inline]
    pub(crate) unsafe fn receive_claimed(&mut self, claim: Claim, room: Data) -> Handle {
        // SAFETY: the caller's promise.
        let (handle, op) = unsafe { self.requests().start(Direction::In, room) };
        self.router.protocols.tags.receive_claimed(&mut self.router.core, claim, op);
        self.serve_now();
        handle
    }

    /// Receives a claimed message into nothing, so that its sender is released.
    pub(crate) fn discard(&mut self, claim: Claim) {
        // SAFETY: there is no buffer.
        let handle = unsafe { self.receive_claimed(claim, Data::from(&mut [][..])) };
        self.requests().orphan(handle, None);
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
    #[inline(always)]
    fn may_still_come(&mut self, selector: Selector) -> Result<(), Error> {
        match (self.router.wireup.refusal(), selector.endpoint.zip(selector.tags.source())) {
            (Some(&refusal), _) => Err(refusal),
            (None, Some((ep, peer))) => self.check_connection(ep, peer),
            (None, None) => Ok(()),
        }
    }

    fn check_connection(&mut self, ep: EndpointId, peer: WorkerId) -> Result<(), Error> {
        let Router { core, wireup, .. } = &mut self.router;
        match core.endpoints.get(ep) {
            _ if wireup.pairs.is_connected(peer) => Ok(()),
            Some(endpoint) if endpoint.peer() == peer => Err(core.endpoints.refusal(ep)),
            _ => Err(Error::new(ErrorKind::Closed, "the worker has no endpoint to that peer")),
        }
    }
}
