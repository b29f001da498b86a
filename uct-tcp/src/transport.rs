//! The engine, as `uct-api` sees it.

use std::net::SocketAddr;
use std::os::fd::{AsFd, BorrowedFd};
use std::time::{Duration, Instant};

use uct_api::BufferDesc;
use uct_api::{
    Attributes, Busy, CallId, ConnectionManager, DetachedRequest, Error, ErrorKind, Header, LinkId,
    ListenerId, MAX_PRIVATE_DATA, Path, Refusal, Remote, Sink, Slot, Ticket, Token, Transport,
};

use crate::engine::Engine;
use crate::limits::MAX_MESSAGE;
use crate::mux::{Borrowed, ConnectArgs};
use crate::net::source_for;
use crate::setup::{Handover, NO_REQUEST, Target};
use crate::wire::address::Address;
use crate::wire::handshake::Reason;

/// From this length, reading straight into the destination saves more than its extra call costs.
const ZCOPY_FROM: usize = 64 << 10;

const TOO_LONG: Error = Error::new(ErrorKind::InvalidInput, "the private data is over 16 KiB");
const NOT_LOOPBACK: Error =
    Error::new(ErrorKind::Unreachable, "the TCP devices allow only loopback addresses");
const NOT_TCP: Error = Error::new(ErrorKind::InvalidInput, "the request is not from TCP");

// SAFETY: the only memory that the transport holds is the source of a zero-copy send. The link and
// its connection's outbox both drop it before its token completes. `received_in_place` reports what
// `recv` returned, and nothing is exposed.
unsafe impl Transport for Engine {
    fn attributes(&self) -> Attributes {
        let mut attributes = Attributes::new(MAX_MESSAGE, Duration::from_micros(10), 3 << 30);
        attributes.zcopy_from = Some(ZCOPY_FROM);
        attributes.needs_keepalive = self.reactor.keepalive.is_some();
        attributes
    }

    fn address(&self) -> Vec<u8> {
        self.address.encode()
    }

    fn publish(&mut self) {
        if !self.unpublished.is_empty()
            && !self.reactor.is_inherited()
            && let Err(error) = self.open_ports()
        {
            ucs_log::error!("peers cannot connect to this worker over TCP: {error}");
        }
    }

    fn is_listening(&self) -> bool {
        self.unpublished.is_empty()
    }

    /// A worker that has connected to us from none of its own addresses is behind NAT, and has just that path.
    fn paths(&mut self, remote: Remote<'_>) -> Result<Vec<Path>, Error> {
        let to =
            Address::decode(remote.address).map_err(|error| error.with_peer(remote.identity.id))?;
        let is_hidden = self.mux.connection_to(remote.identity, |ip| !to.has(ip)).is_some();
        let several = if is_hidden { None } else { self.host.split(&to, source_for) };
        Ok(several.unwrap_or_else(|| {
            vec![Path::new(remote.address.to_vec(), self.attributes().bandwidth)]
        }))
    }

    fn connect(&mut self, link: LinkId, remote: Remote<'_>, ticket: Ticket) -> Result<(), Error> {
        let worker = remote.identity;
        let address =
            Address::decode(remote.address).map_err(|error| error.with_peer(worker.id))?;
        self.open_link(link, ConnectArgs { worker, address, ticket, retries: 0 })
    }

    fn send(&mut self, link: LinkId, header: Header, payload: &[u8]) -> Result<(), Busy> {
        self.mux.send(link, header, payload)
    }

    fn send_with(
        &mut self,
        link: LinkId,
        header: Header,
        capacity: usize,
        fill: &mut dyn FnMut(&mut Slot<'_>),
    ) -> Result<(), Busy> {
        self.mux.send_with(link, header, capacity, fill)
    }

    fn reserve(&mut self, link: LinkId, len: usize) -> Result<(), Busy> {
        self.mux.reserve(link, len)
    }

    fn before_exit(&mut self) {
        if !self.reactor.is_inherited() {
            self.mux.write_last();
        }
    }

    fn flush(&mut self, link: LinkId, token: Token) {
        self.mux.flush(link, token);
    }

    fn abort(&mut self, link: LinkId) {
        if let Some(dial) = self.mux.abort(link) {
            self.dialler.leave(dial, link);
        }
    }

    fn poll(&mut self, sink: &mut dyn Sink) -> usize {
        self.run(sink)
    }

    fn tick(&mut self, now: Instant, sink: &mut dyn Sink) -> usize {
        self.run_timers(now, sink)
    }

    fn deadline(&self) -> Option<Instant> {
        let setup = [self.acceptor.timeouts.deadline(), self.dialler.timeouts.deadline()];
        setup.into_iter().chain([self.mux.timeouts.deadline()]).flatten().min()
    }

    fn arm(&mut self) -> Result<(), Busy> {
        self.mux.arm()
    }

    fn event_fd(&self) -> Option<BorrowedFd<'_>> {
        Some(self.reactor.poller.as_fd())
    }

    fn be_patient(&mut self, link: LinkId) {
        self.mux.be_patient(link);
    }

    fn keepalive(&mut self, link: LinkId, now: Instant) {
        if let Some(keepalive) = self.reactor.keepalive {
            self.mux.keepalive(link, now, keepalive);
        }
    }

    unsafe fn send_zcopy(
        &mut self,
        link: LinkId,
        header: Header,
        source: BufferDesc,
        token: Token,
    ) -> Result<(), Refusal> {
        // SAFETY: the caller keeps `source` until `token` completes, and it is not used after that.
        let source = unsafe { Borrowed::new(source) };
        Ok(self.mux.send_zcopy(link, header, source, token)?)
    }

    fn manager(&mut self) -> Option<&mut dyn ConnectionManager> {
        Some(self)
    }
}

impl ConnectionManager for Engine {
    fn listen(&mut self, listener: ListenerId, address: SocketAddr) -> Result<SocketAddr, Error> {
        let outside = NOT_LOOPBACK.with_kind(ErrorKind::InvalidInput);
        self.acceptor.listen(listener, self.host.confine(address).ok_or(outside)?)
    }

    fn stop(&mut self, listener: ListenerId) {
        self.acceptor.stop(listener);
    }

    fn dial(&mut self, link: LinkId, server: SocketAddr, data: &[u8]) -> Result<(), Error> {
        self.dial_from(link, (None, server), data).map(drop)
    }

    fn dial_from(
        &mut self,
        link: LinkId,
        (local, server): (Option<SocketAddr>, SocketAddr),
        data: &[u8],
    ) -> Result<Option<SocketAddr>, Error> {
        if data.len() > MAX_PRIVATE_DATA {
            return Err(TOO_LONG);
        }
        let path = self.host.confine(server).ok_or(NOT_LOOPBACK.with_peer(server))?;
        let dial = self.dialler.start(
            Target::Listener(data.to_vec(), local),
            (vec![path], false),
            link,
        )?;
        self.mux.await_dial(link, dial, None);
        Ok(self.dialler.local_address(dial))
    }

    /// If the private data is too long, the request stays pending.
    fn accept(&mut self, request: CallId, link: LinkId, data: &[u8]) -> Result<(), Error> {
        if data.len() > MAX_PRIVATE_DATA {
            return Err(TOO_LONG);
        }
        let id = self.acceptor.pending(request).ok_or(NO_REQUEST)?;
        let established = self.acceptor.accept(id, data).ok_or(NO_REQUEST)?;
        let connection = self.adopt(established);
        self.mux.open_cm_link(link, connection);
        Ok(())
    }

    fn reject(&mut self, request: CallId) {
        if let Some(id) = self.acceptor.pending(request) {
            self.acceptor.refuse(id, Reason::Rejected);
        }
    }

    fn detach(&mut self, request: CallId) -> Result<DetachedRequest, Error> {
        Ok(Box::new(self.acceptor.detach(request).ok_or(NO_REQUEST)?))
    }

    fn attach(&mut self, request: DetachedRequest) -> Result<CallId, Error> {
        self.acceptor.attach(*request.downcast::<Handover>().map_err(|_| NOT_TCP)?)
    }
}
