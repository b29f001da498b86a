//! The protocols' messages, forged between the loopback transport and its worker.

use std::time::Instant;

use uct_shm::Loopback;
use ucx_facade::transport::BufferDesc;
use ucx_facade::transport::{Attributes, Busy, Component, Flow, Header, Hello, LinkId, Rkey};
use ucx_facade::transport::{
    Params, Payload, Refusal, Remote, Sink, Slot, Ticket, Token, Transport,
};
use ucx_facade::{Builder, Context, Error};

use super::{Forger, Network};

#[derive(Clone, Debug)]
pub(super) struct Messages(pub(super) Forger);

impl Network for Messages {
    fn settings(&mut self) -> Builder {
        Context::builder().transports(self.name()).net_devices("lo").component(self.clone())
    }

    fn is_within_one_worker(&self) -> bool {
        true
    }
}

impl Component for Messages {
    fn name(&self) -> &'static str {
        "forged"
    }

    fn open(&self, params: &Params) -> Result<Box<dyn Transport>, Error> {
        Ok(Box::new(Forging(Loopback::new().open(params)?, self.0.clone())))
    }
}

/// A transport or a sink, with a forger at its messages.
struct Forging<T>(T, Forger);

// SAFETY: all memory is the inner transport's to look after.
unsafe impl Transport for Forging<Box<dyn Transport>> {
    fn attributes(&self) -> Attributes {
        self.0.attributes()
    }

    fn address(&self) -> Vec<u8> {
        self.0.address()
    }

    fn connect(&mut self, link: LinkId, remote: Remote<'_>, ticket: Ticket) -> Result<(), Error> {
        self.0.connect(link, remote, ticket)
    }

    fn send_with(
        &mut self,
        link: LinkId,
        header: Header,
        capacity: usize,
        fill: &mut dyn FnMut(&mut Slot<'_>),
    ) -> Result<(), Busy> {
        self.0.send_with(link, header, capacity, fill)
    }

    fn flush(&mut self, link: LinkId, token: Token) {
        self.0.flush(link, token);
    }

    fn abort(&mut self, link: LinkId) {
        self.0.abort(link);
    }

    fn poll(&mut self, sink: &mut dyn Sink) -> usize {
        self.0.poll(&mut Forging(sink, self.1.clone()))
    }

    fn tick(&mut self, now: Instant, sink: &mut dyn Sink) -> usize {
        self.0.tick(now, &mut Forging(sink, self.1.clone()))
    }

    fn arm(&mut self) -> Result<(), Busy> {
        self.0.arm()
    }

    unsafe fn expose(&mut self, link: LinkId, source: BufferDesc) -> Option<Rkey> {
        // SAFETY: the caller's promise.
        unsafe { self.0.expose(link, source) }
    }

    fn revoke(&mut self, link: LinkId, rkey: Rkey) {
        self.0.revoke(link, rkey);
    }

    unsafe fn rndv_get(
        &mut self,
        link: LinkId,
        rkey: Rkey,
        offset: usize,
        target: BufferDesc,
        token: Token,
    ) -> Result<(), Refusal> {
        // SAFETY: the caller's promise.
        unsafe { self.0.rndv_get(link, rkey, offset, target, token) }
    }
}

impl Sink for Forging<&mut dyn Sink> {
    fn message(&mut self, link: LinkId, header: Header, payload: Payload<'_>) -> Flow {
        let packet = [&[header.kind][..], &header.word.to_le_bytes(), &payload.to_vec()].concat();
        for packet in self.1.pass(&packet) {
            if let Some((&[kind, ref word @ ..], payload)) = packet.split_first_chunk::<9>() {
                self.0.message(link, Header::new(kind, u64::from_le_bytes(*word)), payload.into());
            }
        }
        Flow::Continue
    }

    fn incoming(&mut self, hello: Hello) -> Option<LinkId> {
        self.0.incoming(hello)
    }

    fn writable(&mut self, link: LinkId) {
        self.0.writable(link);
    }

    fn completed(&mut self, link: LinkId, token: Token, result: Result<(), Error>) {
        self.0.completed(link, token, result);
    }

    fn failed(&mut self, link: LinkId, error: Error) {
        self.0.failed(link, error);
    }

    fn drained(&mut self, link: LinkId) {
        self.0.drained(link);
    }
}
