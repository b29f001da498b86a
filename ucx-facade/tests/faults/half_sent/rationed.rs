//! A real transport that takes only so many bytes, and is then busy for good.

use std::os::fd::BorrowedFd;
use std::time::Instant;

use uct_api::{
    Attributes, Busy, Component, Error, Header, LinkId, Params, Remote, Sink, Slot, Ticket, Token,
    Transport,
};

/// Its longest message, so that an eager one comes in fragments on TCP too.
const LONGEST: usize = 64 << 10;

#[derive(Debug)]
pub(super) struct Rationed<T> {
    inner: T,
    bytes: usize,
}

impl Rationed<Box<dyn Component>> {
    pub(super) fn component(transport: &str, bytes: usize) -> Self {
        let inner: Box<dyn Component> = match transport {
            "shm" => Box::new(uct_shm::Shm::new()),
            _ => Box::new(uct_tcp::Tcp::new().devices(["lo"])),
        };
        Self { inner, bytes }
    }
}

impl Component for Rationed<Box<dyn Component>> {
    fn name(&self) -> &'static str {
        self.inner.name()
    }

    fn open(&self, params: &Params) -> Result<Box<dyn Transport>, Error> {
        Ok(Box::new(Rationed { inner: self.inner.open(params)?, bytes: self.bytes }))
    }
}

// SAFETY: it has no operation that holds on to memory.
unsafe impl Transport for Rationed<Box<dyn Transport>> {
    fn attributes(&self) -> Attributes {
        let Attributes { max_message, latency, bandwidth, .. } = self.inner.attributes();
        Attributes::new(max_message.min(LONGEST), latency, bandwidth)
    }

    fn address(&self) -> Vec<u8> {
        self.inner.address()
    }

    fn publish(&mut self) {
        self.inner.publish();
    }

    fn connect(&mut self, link: LinkId, remote: Remote<'_>, ticket: Ticket) -> Result<(), Error> {
        self.inner.connect(link, remote, ticket)
    }

    fn send_with(
        &mut self,
        link: LinkId,
        header: Header,
        capacity: usize,
        fill: &mut dyn FnMut(&mut Slot<'_>),
    ) -> Result<(), Busy> {
        let left = self.bytes.checked_sub(capacity).ok_or(Busy)?;
        self.inner.send_with(link, header, capacity, fill)?;
        self.bytes = left;
        // The process will be killed, so nothing may be held back.
        self.inner.before_exit();
        Ok(())
    }

    fn flush(&mut self, link: LinkId, token: Token) {
        self.inner.flush(link, token);
    }

    fn abort(&mut self, link: LinkId) {
        self.inner.abort(link);
    }

    fn poll(&mut self, sink: &mut dyn Sink) -> usize {
        self.inner.poll(sink)
    }

    fn tick(&mut self, now: Instant, sink: &mut dyn Sink) -> usize {
        self.inner.tick(now, sink)
    }

    fn deadline(&self) -> Option<Instant> {
        self.inner.deadline()
    }

    fn arm(&mut self) -> Result<(), Busy> {
        self.inner.arm()
    }

    fn event_fd(&self) -> Option<BorrowedFd<'_>> {
        self.inner.event_fd()
    }
}
