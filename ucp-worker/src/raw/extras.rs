//! What libucp offers and the safe API has no use for.

use crate::endpoint::Origin;
use crate::worker::event;
use std::net::SocketAddr;
use std::num::NonZeroI32;
use std::ptr::NonNull;

pub use ucp_am::AmFlags;
use ucp_rma::Key;
pub use ucp_wireup::{Options, Pairing};
use uct_api::Allocation;
pub use uct_api::PairId;

pub use crate::engine::Network;
use crate::engine::{Engine, Way};
use crate::{
    ActiveMessage, Address, Context, Endpoint, Error, RemoteWindow, Rights, SendBuffer,
    SendRequest, Threading, Window, Worker,
};
use crate::{Deadline, Request};

/// Like [`Worker::connect`]. What the endpoint sends stays behind the replies that have gone to the peer's
/// endpoint of its pair, so that the two can pass for one.
///
/// # Errors
/// As there.
pub fn connect<M: Threading>(
    worker: &Worker<M>,
    address: &Address,
    options: Options,
) -> Result<Endpoint<M>, Error> {
    let connect = |engine: &mut Engine| {
        engine.connect(address, options).inspect(|&new| engine.follow_replies(new))
    };
    Ok(Endpoint::new(&worker.inner, worker.inner.with(connect)?, Origin::Address))
}

/// Makes our end of a client's or a server's endpoint [patient](Options::is_patient).
pub fn be_patient<M: Threading>(endpoint: &Endpoint<M>) {
    endpoint.inner.with(|engine| engine.be_patient(endpoint.ep));
}

/// The worker's transports that lead to other hosts, best first.
pub fn networks<M: Threading>(worker: &Worker<M>) -> Vec<Network> {
    worker.inner.with(|engine| engine.networks())
}

/// The pair that an endpoint belongs to.
pub fn pair<M: Threading>(endpoint: &Endpoint<M>) -> PairId {
    endpoint.pair
}

/// The pair of the endpoint that a message was sent on.
#[inline]
pub fn pair_of<M: Threading>(message: &ActiveMessage<M>) -> PairId {
    message.delivery().pair()
}

/// Like [`Endpoint::send_active`], with these flags.
#[inline(always)]
pub fn send_active<B: SendBuffer, M: Threading>(
    endpoint: &Endpoint<M>,
    id: u16,
    flags: AmFlags,
    header: &[u8],
    data: B,
) -> SendRequest<B, M> {
    endpoint.send_flagged((id, flags, header), data)
}

/// The flags with which a message was sent. It is `rndv` whenever its data is still with the sender.
#[inline]
pub fn am_flags<M: Threading>(message: &ActiveMessage<M>) -> AmFlags {
    message.delivery().flags()
}

/// Like [`ActiveMessage::reject`]. The sender's error has `code`.
pub fn reject<M: Threading>(message: ActiveMessage<M>, code: NonZeroI32) {
    message.refuse(Some(code));
}

/// Has data of up to `limit` bytes fetched before its handler runs, if it was sent as `eager`. With `always`,
/// that goes for all messages to `id`.
pub fn expect_eager<M: Threading>(worker: &Worker<M>, limit: usize, id: u16, always: bool) {
    worker.inner.quietly(|engine| {
        engine.am().raise_fetch_limit(limit);
        engine.am().expect_eager(id, always);
    });
}

/// For a worker that threads share under the caller's own lock: this one has taken events or run callbacks,
/// which others may wait for.
pub fn announce<M: Threading>(worker: &Worker<M>) {
    worker.inner.quietly(Engine::announce);
}

/// Like [`Worker::arm`], for a thread that calls [`end_wait`] if this gives `true`, once it has slept on the
/// descriptor.
pub fn begin_wait<M: Threading>(worker: &Worker<M>) -> bool {
    worker.arm_to(Way::Wait)
}

/// See [`begin_wait`].
pub fn end_wait<M: Threading>(worker: &Worker<M>) {
    worker.inner.quietly(|engine| engine.woke(Way::Wait));
}

/// The pairs whose streams have bytes that no read has taken.
pub fn readable<M: Threading>(worker: &Worker<M>) -> Vec<PairId> {
    worker.inner.with(|engine| engine.streams().readable().collect())
}

/// How many bytes a read of the endpoint's stream would get without waiting, up to `most`.
pub fn unread<M: Threading>(endpoint: &Endpoint<M>, most: usize) -> usize {
    endpoint.inner.with(|engine| engine.streams().unread(endpoint.pair, most))
}

/// The same, but only as many as come from one write. That holds unless over 2,048 changes of length
/// lie among the unread writes.
pub fn first_piece<M: Threading>(endpoint: &Endpoint<M>) -> usize {
    endpoint.inner.with(|engine| engine.streams().first_piece(endpoint.pair))
}

/// Cancels the reads of the endpoint's stream that wait. The bytes that they hold go back to it.
pub fn cancel_reads<M: Threading>(endpoint: &Endpoint<M>) {
    endpoint.inner.with(|engine| engine.cancel_reads(endpoint.pair));
}

/// Like [`Context::allocate_window`], at a page-aligned address where nothing is mapped.
///
/// # Errors
/// [`Unsupported`](crate::ErrorKind::Unsupported) if the context has no shared memory.
pub fn allocate_window_at(
    context: impl AsRef<Context>,
    address: usize,
    len: usize,
    rights: Rights,
) -> Result<Window, Error> {
    let mut allocation = Allocation::new(len, rights);
    allocation.address = Some(address);
    context.as_ref().allocate(allocation)
}

/// The length of the worker's [address](Worker::address). Asking for this opens no port.
pub fn address_len<M: Threading>(worker: &Worker<M>) -> usize {
    worker.inner.address.as_bytes().len()
}

/// The length of the [key](Window::key) that starts with these bytes, unless none does.
pub fn key_len(prefix: [u8; 4]) -> Option<usize> {
    Key::plausible_len(prefix)
}

/// The bytes of a peer's window, if they are mapped into this process. They stay mapped while `window`
/// lives, may be used as its rights say, and change at any time.
pub fn mapped<M: Threading>(window: &RemoteWindow<M>) -> Option<NonNull<[u8]>> {
    window.remote.memory()
}

/// The same window with no end. The peer allows a put or a get past the end if it has [mapped](super::map_window) all
/// those bytes with the same rights.
pub fn widened<M: Threading>(window: &RemoteWindow<M>) -> RemoteWindow<M> {
    let mut wide = window.clone();
    wide.remote = window.remote.widened().into();
    wide
}

/// Like [`Worker::dial`], from the first address if there is one. It also gives the local address, if that is known.
///
/// # Errors
/// As there, or if the local address cannot be bound.
pub fn dial_from<M: Threading>(
    worker: &Worker<M>,
    sockets: (Option<SocketAddr>, SocketAddr),
    private_data: &[u8],
    deadline: Deadline,
) -> Result<(Endpoint<M>, Option<SocketAddr>), Error> {
    let (opened, local) =
        worker.inner.with(|engine| engine.dial_from(sockets, private_data, deadline))?;
    Ok((Endpoint::new(&worker.inner, opened, Origin::Dialled(sockets.1)), local))
}

/// Asks the peer to end a client's or a server's endpoint in good order. What has not been flushed fails.
pub fn hang_up<M: Threading>(endpoint: &Endpoint<M>) {
    endpoint.inner.with(|engine| engine.hang_up(endpoint.ep));
}

/// Like [`Endpoint::closed`], and it succeeds however the endpoint ends.
pub fn ended<M: Threading>(endpoint: &Endpoint<M>) -> Request<(), M> {
    event::<M>(&endpoint.inner, |engine| engine.ended(endpoint.ep))
}

/// Whether the peer was on this host, and no longer exists.
pub fn has_peer_gone<M: Threading>(endpoint: &Endpoint<M>) -> bool {
    endpoint.inner.with(|engine| engine.has_peer_gone(endpoint.ep))
}

/// Whether an endpoint is open, and has never sent anything.
pub fn is_unused<M: Threading>(endpoint: &Endpoint<M>) -> bool {
    endpoint.inner.with(|engine| engine.is_unused(endpoint.ep))
}

/// Like [`Worker::flush`], without a wait for the peers of endpoints that have never sent anything.
pub fn flush_used<M: Threading>(worker: &Worker<M>) -> Request<(), M> {
    event::<M>(&worker.inner, |engine| engine.flush_all(false))
}

/// Has the endpoints that are made from now on behave as C's do. They do not keep the worker open, and a departed
/// client's messages outlive them.
pub fn loosen_endpoints<M: Threading>(worker: &Worker<M>) {
    worker.inner.lifetime.is_loose.store(true, std::sync::atomic::Ordering::Relaxed);
}

/// Like [`Worker::handle_next`], but it leaves the handlers' errors to the program.
///
/// # Errors
/// If the worker has closed.
pub async fn run_next_handlers<M: Threading>(worker: &Worker<M>) -> Result<(), Error> {
    crate::worker::event::<M>(&worker.inner, crate::engine::Engine::await_delivery).await?;
    worker.inner.run_handlers();
    Ok(())
}
