//! The endpoint: sending to one peer.

use std::fmt;
use std::net::SocketAddr;

use std::time::Duration;

use ucp_core::Data;
use ucp_core::Handle;
use ucp_tag::TagSend;
use uct_api::{EndpointId, Error, PairId, WorkerId, out_of_line};

use crate::Selector;
use crate::blocking::Borrowed;
use crate::buffer::Held;
use crate::engine::{Engine, Opened};
use crate::inner::Ptr;
use crate::operation;
use crate::worker::event;
use crate::{
    Deadline, Explanation, LaneInfo, Local, Request, SendBuffer, SendRequest, Sending, Shared,
    Threading,
};

/// An endpoint of a [`SharedWorker`](crate::SharedWorker).
pub type SharedEndpoint = Endpoint<Shared>;

/// Sends to one peer. Its messages are matched in the order sent, whatever their sizes.
///
/// A send that has completed has given its buffer back, and needs no further call to arrive. It says
/// nothing about the receiver: for that there are [`flush`](Self::flush) and
/// [`send_sync`](Self::send_sync).
///
/// Endpoints pair up: our nth to a worker with its nth to us, and a client's with its server's. A pair
/// shares its [streams](Self::stream_send).
///
/// Clones are the same endpoint, and it keeps its worker open. Dropping the last one closes it gracefully, in the
/// background. If it is a server's and its client has gone, that client's unreceived tagged messages go too.
#[doc(alias = "ucp_ep")]
pub struct Endpoint<M: Threading = Local> {
    pub(crate) inner: Ptr<M>,
    pub(crate) ep: EndpointId,
    pub(crate) pair: PairId,
    /// `None` for a reply endpoint, whose connection is its peer's to close.
    owner: Option<Owner>,
}

/// How an endpoint was made.
#[derive(Clone, Copy)]
pub(crate) enum Origin {
    Address,
    Dialled(SocketAddr),
    Accepted(SocketAddr),
}

#[derive(Clone, Copy)]
struct Owner {
    origin: Origin,
    holds_worker: bool,
}

/// Sending.
impl<M: Threading> Endpoint<M> {
    /// Sends a copy of `data` if that can be done now. It takes up to 256 KiB, whatever the
    /// threshold for rendezvous is.
    ///
    /// # Errors
    /// [`Busy`](crate::ErrorKind::Busy) if nothing was sent because the receiver is behind, or
    /// earlier sends are still queued.
    #[inline]
    pub fn try_send(&self, tag: u64, data: &[u8]) -> Result<(), Error> {
        if self.send_short(tag, data) {
            return Ok(());
        }
        self.inner.with(|engine| engine.try_send(self.ep, tag, data))
    }

    /// Starts to send `buffer`, of any length. A long message waits for its receive.
    #[inline(always)]
    pub fn send<B: SendBuffer>(&self, tag: u64, buffer: B) -> SendRequest<B, M> {
        self.send_owned(TagSend { tag, is_sync: false }, buffer)
    }

    /// Like [`send`](Self::send), but it completes only once a receive has matched the message.
    #[inline(always)]
    pub fn send_sync<B: SendBuffer>(&self, tag: u64, buffer: B) -> SendRequest<B, M> {
        self.send_owned(TagSend { tag, is_sync: true }, buffer)
    }

    /// Sends `data` and waits until it is no longer needed. The deadline works as in
    /// [`Request::wait_timeout`].
    ///
    /// # Errors
    /// `TimedOut` at the deadline, or why the endpoint has ended.
    #[inline]
    pub fn send_blocking(
        &self,
        tag: u64,
        data: &[u8],
        deadline: impl Into<Deadline>,
    ) -> Result<(), Error> {
        if self.send_short(tag, data) {
            return Ok(());
        }
        self.send_borrowed(TagSend { tag, is_sync: false }, data, deadline.into())
    }

    /// Like [`send_blocking`](Self::send_blocking), but it waits until a receive has matched.
    ///
    /// # Errors
    /// `TimedOut` at the deadline, or why the endpoint has ended.
    pub fn send_sync_blocking(
        &self,
        tag: u64,
        data: &[u8],
        deadline: impl Into<Deadline>,
    ) -> Result<(), Error> {
        self.send_borrowed(TagSend { tag, is_sync: true }, data, deadline.into())
    }

    #[inline(always)]
    fn send_short(&self, tag: u64, data: &[u8]) -> bool {
        self.inner.with(
            #[inline(always)]
            |engine| engine.send_short(self.ep, tag, data),
        )
    }

    #[inline(never)]
    fn send_borrowed(&self, send: TagSend, data: &[u8], deadline: Deadline) -> Result<(), Error> {
        // SAFETY: `Borrowed` ends the operation before this frame, and with it the borrow, ends.
        let start = |engine: &mut Engine| unsafe { self.start(engine, send, data.into()) };
        Borrowed::run(&*self.inner, start, deadline)
    }

    #[inline(always)]
    fn send_owned<B: SendBuffer>(&self, send: TagSend, buffer: B) -> SendRequest<B, M> {
        // SAFETY: `send_from` keeps the bytes valid.
        send_from::<B, M>(
            &self.inner,
            buffer,
            #[inline(always)]
            |engine, data| unsafe { self.start(engine, send, data) },
        )
    }

    /// Starts a send, and returns its handle unless it has succeeded already.
    ///
    /// # Safety
    /// As [`Engine::send`].
    #[inline(always)]
    pub(crate) unsafe fn start(
        &self,
        engine: &mut Engine,
        send: TagSend,
        data: Data,
    ) -> Option<Handle> {
        // SAFETY: the caller's promise.
        unsafe {
            match data.flat() {
                Some(bytes) if send.is_sync => {
                    if let Some(handle) = engine.send_short_sync(self.ep, send.tag, bytes) {
                        return Some(handle);
                    }
                }
                Some(bytes) if engine.send_short(self.ep, send.tag, bytes.as_ref()) => return None,
                _ => {}
            }
            Some(out_of_line(move || engine.send(self.ep, send, data)))
        }
    }
}

/// The life of an endpoint.
impl<M: Threading> Endpoint<M> {
    pub(crate) fn new(inner: &Ptr<M>, (ep, pair): Opened, origin: Origin) -> Self {
        let owner = Owner { origin, holds_worker: inner.lifetime.add_endpoint() };
        Self { inner: inner.clone(), ep, pair, owner: Some(owner) }
    }

    pub(crate) fn for_replies(inner: &Ptr<M>, (ep, pair): Opened) -> Self {
        Self { inner: inner.clone(), ep, pair, owner: None }
    }

    /// The socket address of the server that was dialled, or of the client that was accepted.
    pub fn peer_address(&self) -> Option<SocketAddr> {
        match self.owner.as_ref()?.origin {
            Origin::Address => None,
            Origin::Dialled(address) | Origin::Accepted(address) => Some(address),
        }
    }

    /// The [`source`](crate::Envelope::source) of the peer's messages. For a client or a server it
    /// stands for this one connection.
    #[inline]
    pub fn peer(&self) -> WorkerId {
        self.pair.peer
    }

    /// The name of the transport in use, unless that is still to be settled.
    pub fn transport(&self) -> Option<&'static str> {
        self.inner.with(|engine| Some(engine.transport(self.ep)?.name))
    }

    /// The lanes that it has now, best first. There are several only if it has several paths.
    pub fn lanes(&self) -> Vec<LaneInfo> {
        self.inner.with(|engine| engine.lanes(self.ep))
    }

    /// Why it has that transport and no other, and which protocol a message of each length gets.
    pub fn explain(&self) -> Explanation {
        self.inner.with(|engine| engine.explain(self.ep, self.peer().into()))
    }

    /// About how long a message of `len` bytes takes, by what the transport states of itself.
    pub fn estimate(&self, len: usize) -> Option<Duration> {
        let attributes = self.inner.with(|engine| engine.likely_attributes(self.ep))?;
        let copying = Duration::try_from_secs_f64(len as f64 / attributes.bandwidth as f64);
        attributes.latency.checked_add(copying.ok()?)
    }

    /// Why the endpoint has ended, if it has.
    pub fn error(&self) -> Option<Error> {
        self.inner.with(|engine| engine.error(self.ep))
    }

    /// Completes once the peer has accepted the endpoint, or fails with the reason why not.
    pub fn connected(&self) -> Request<(), M> {
        self.flush()
    }

    /// Completes once all earlier sends have reached the peer's worker, so that they arrive even if
    /// this process dies. Later sends do not delay it.
    ///
    /// That covers tagged and active messages and stream writes, so it waits while the peer has no room for
    /// them. Only a long message that no receive has matched does not hold it up: its own request tells when
    /// the bytes have gone.
    ///
    /// Earlier accesses to windows are done when it completes. It fails as
    /// [`Access`](crate::ErrorKind::Access) if the peer has denied one that had completed already.
    pub fn flush(&self) -> Request<(), M> {
        event::<M>(&self.inner, |engine| engine.flush(self.ep))
    }

    /// Takes no more sends, delivers those that it has, and ends. If that is not done by the
    /// deadline, the rest fail as [`TimedOut`](crate::ErrorKind::TimedOut), and so does the close.
    ///
    /// If the endpoint was made from an address, the peer's endpoint to us is not affected.
    pub fn close(&self, deadline: impl Into<Deadline>) -> Request<(), M> {
        let deadline = deadline.into();
        event::<M>(&self.inner, |engine| engine.close(self.ep, deadline))
    }

    /// Ends the endpoint without waiting for the peer. Its open operations fail as
    /// [`Cancelled`](crate::ErrorKind::Cancelled), all before this request completes.
    pub fn force_close(&self) -> Request<(), M> {
        event::<M>(&self.inner, |engine| engine.force_close(self.ep))
    }

    /// Completes when the endpoint has ended: with `Ok` if we closed it, or the peer did so
    /// gracefully and no send was lost; otherwise with the cause, such as the peer's death.
    pub fn closed(&self) -> Request<(), M> {
        event::<M>(&self.inner, |engine| engine.closed(self.ep))
    }
}

impl<M: Threading> Drop for Endpoint<M> {
    fn drop(&mut self) {
        let Some(Owner { origin, holds_worker }) = self.owner else {
            return;
        };
        if self.inner.quietly(|engine| engine.clones.remove(self.ep)) {
            return;
        }
        let its_messages = Selector::ANY.sent_by(self);
        self.inner.with(|engine| {
            if holds_worker
                && matches!(origin, Origin::Accepted(_))
                && engine.has_client_left(self.ep)
            {
                while let Some(claim) = engine.claim(its_messages) {
                    engine.discard(claim);
                }
            }
            engine.drop_handle(self.ep);
        });
        if holds_worker {
            self.inner.release();
        }
    }
}

impl<M: Threading> Clone for Endpoint<M> {
    fn clone(&self) -> Self {
        if self.owner.is_some() {
            self.inner.quietly(|engine| engine.clones.add(self.ep));
        }
        Self { inner: self.inner.clone(), ..*self }
    }
}

impl<M: Threading> fmt::Debug for Endpoint<M> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Endpoint").field("peer", &self.peer()).finish_non_exhaustive()
    }
}

/// Starts an operation on a buffer's bytes, which stay valid until it is over: the request keeps the
/// buffer, or the worker after it, and `SendBuffer` keeps the bytes in place.
#[inline(always)]
pub(crate) fn send_from<B: SendBuffer, M: Threading>(
    inner: &Ptr<M>,
    buffer: B,
    start: impl FnOnce(&mut Engine, Data) -> Option<Handle>,
) -> SendRequest<B, M> {
    let (operation, data) =
        operation::prepare(Sending(Held::new(buffer, B::IS_FLAT)), B::IS_FLAT, |it| it.0.source());
    let handle = match data {
        Ok(data) => inner.with(
            #[inline(always)]
            |engine| start(engine, data),
        ),
        Err(error) => Some(inner.with(|engine| engine.finished(Err(error)))),
    };
    Request::new(inner, handle, operation)
}
