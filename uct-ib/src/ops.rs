//! What tells one RDMA transport from another, and the parts for writing one.

use uct_api::BufferDesc;
use uct_api::{
    Attributes, Busy, DeviceAtomic, Error, ErrorKind, Header, Payload, RemoteAddress, Rkey,
};
use uct_api::{Refusal, Sink, Slot, Token};

use crate::Mishap;
pub use crate::component::ReceiveBuffers;
pub use crate::device::Pinned;
pub use crate::iface::{Backlog, Iface};
pub use crate::link::{Link, LinkKey, Links, Peer};
pub use crate::pool::{Block, Buffer, Pool};
pub use crate::request_id::Queue;
pub use crate::time::{Backoff, Time, Timeout};
pub use crate::ud_qp::{MAX_COPIED, Posting, UdQp};
use crate::verbs::{Completion, Port, Verbs};
pub use crate::wire::{Frame, QpParams};

/// The result of an operation whose link has ended first.
pub const LINK_ENDED: Error = Error::new(ErrorKind::Cancelled, "the link has ended");

/// Why a transport whose QPs are shared cannot serve a peer.
pub const OTHER_MTU: Error =
    Error::new(ErrorKind::Incompatible, "this transport needs both ports to have the same MTU");

/// The queues that a transport needs.
#[derive(Clone, Copy, Debug)]
pub struct Needs {
    /// The longest datagram that it sends on the [UD QP](Iface::ud_qp), or zero.
    pub datagram: usize,
    /// How many receives it wants there.
    pub datagram_receives: u32,
    /// How many completions its own queues can have at once.
    pub completions: u32,
}

/// An access to a peer's memory, as [`Transport`](uct_api::Transport) describes it.
#[derive(Clone, Copy, Debug)]
pub enum Transfer {
    /// Sends so many bytes of the buffer's first piece as a packet, with a credit that was checked for. The token
    /// completes only if they are all of the buffer.
    Packet(Header, usize),
    /// From the buffer to a window.
    Put(RemoteAddress),
    /// From a window to the buffer.
    Get(RemoteAddress),
    /// From this offset of an rkey to the buffer.
    RndvGet(Rkey, usize),
    /// The buffer is for the word's old value.
    Atomic(RemoteAddress, DeviceAtomic),
}

/// How an rkey is to end: as by the method of [`Transport`](uct_api::Transport) of that name.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum RkeyEnd {
    /// At once.
    Revoke,
    /// Unless that could fail the link.
    TryRevoke,
    /// For good.
    Release,
}

/// The operations that differ between RC, UD and DC. They move the packets of links that
/// [`Rdma`](crate::Rdma) has set up.
///
/// A link is [opened](Self::open), [established](Self::establish), used, and [stopped](Self::stop), and
/// may be stopped after either of the first two steps. A transport reports through the [`Iface`].
///
/// # Safety
/// It must keep the rules of [`Transport`](uct_api::Transport) about memory. The UD QP is
/// destroyed before the links are dropped, and those before the implementer. A [`Buffer`] goes back only to
/// the UD QP that it came from, with its last posting. [`Link::peer`] and [`Iface::ud_qp`] are never
/// replaced. A transport that wraps another passes on only the calls that it gets, with the same
/// interface, links and completions.
pub unsafe trait TransportOps<V: Verbs>: Send + Sized + 'static {
    /// What it keeps for each link.
    type State: Send + 'static;

    /// The name in `UCX_TLS`.
    const NAME: &'static str;
    /// Tells its addresses and wireup datagrams from those of other transports.
    const CODE: u8;
    /// Whether its QPs are reliable. It then does [`transfer`](Self::transfer)s, and has a
    /// [`keepalive`](Self::keepalive).
    const RELIABLE: bool;

    /// What it needs in order to have `receives` buffers for incoming packets.
    fn needs(port: &Port, receives: ReceiveBuffers) -> Needs;

    /// Makes its queues.
    ///
    /// # Errors
    /// If the device refuses, or is at one of its limits.
    fn new(iface: &mut Iface<V>, receives: ReceiveBuffers) -> Result<Self, Error>;

    /// Its costs. `max_message` is the longest payload of one packet, and below 64 KiB.
    fn attributes(&self, iface: &Iface<V>) -> Attributes;

    /// Makes our end of a link. It may be dropped with no further call.
    ///
    /// # Errors
    /// If the device refuses, or is at one of its limits.
    fn open(&mut self, iface: &mut Iface<V>) -> Result<Self::State, Error>;

    /// The QP parameters for the peer. It is asked once, of a link that is sure to be stopped in the end.
    fn qp_params(&mut self, iface: &mut Iface<V>, link: &mut Link<V, Self::State>) -> QpParams;

    /// Joins it to the far end, whose parameters may be forged. From now on it takes packets.
    ///
    /// # Errors
    /// If the parameters are malformed, or the device refuses them.
    fn establish(
        &mut self,
        iface: &mut Iface<V>,
        state: &mut Self::State,
        peer: &Peer<V>,
        qp_params: &QpParams,
    ) -> Result<(), Error>;

    /// Sends one packet. [`Busy`] promises [`Iface::writable`], unless the link ends.
    ///
    /// # Errors
    /// `Busy` if there is no room now. Nothing was sent.
    fn send(
        &mut self,
        iface: &mut Iface<V>,
        link: &mut Link<V, Self::State>,
        frame: Frame,
        capacity: usize,
        fill: impl FnOnce(&mut Slot<'_>),
    ) -> Result<(), Busy>;

    /// Checks that the peer has room for one more packet. [`Busy`] is as for [`send`](Self::send).
    ///
    /// # Errors
    /// `Busy` if there is not that much room now.
    fn check_credit(
        &mut self,
        _iface: &mut Iface<V>,
        _link: &mut Link<V, Self::State>,
    ) -> Result<(), Busy> {
        Ok(())
    }

    /// Handles what the peer has given to [`Iface::send_credit`].
    fn on_credit(&mut self, iface: &mut Iface<V>, _link: &mut Link<V, Self::State>, _body: &[u8]) {
        iface.note(Mishap::Malformed);
    }

    /// As [`Transport::reserve`](uct_api::Transport::reserve), for so many packets.
    ///
    /// # Errors
    /// `Busy` if there is not that much room now.
    fn reserve(
        &mut self,
        _iface: &mut Iface<V>,
        _link: &mut Link<V, Self::State>,
        _packets: usize,
    ) -> Result<(), Busy> {
        Ok(())
    }

    /// Completes `token` once the peer has all that was sent so far.
    fn flush(&mut self, iface: &mut Iface<V>, link: &mut Link<V, Self::State>, token: Token);

    /// Fails the link unless the peer's *device* answers, which it does for a stopped process too.
    fn keepalive(&mut self, _iface: &mut Iface<V>, _link: &mut Link<V, Self::State>) {}

    /// How much has been received. It goes with our disconnect request, in place of any last
    /// acknowledgement.
    fn final_ack(&self, state: &Self::State) -> u32;

    /// Takes the final acknowledgement of the peer's disconnect request.
    fn on_final_ack(
        &mut self,
        iface: &mut Iface<V>,
        link: &mut Link<V, Self::State>,
        received: u32,
    );

    /// Drains the link's WRs, completes its tokens, and then calls
    /// [`Iface::stopped`].
    fn stop(&mut self, iface: &mut Iface<V>, link: &mut Link<V, Self::State>);

    /// The link has stopped, and its QP may go.
    fn on_drained(&mut self, _iface: &mut Iface<V>, _link: &mut Link<V, Self::State>) {}

    /// Finishes a stop by force, because the device does not answer.
    fn halt(&mut self, iface: &mut Iface<V>, link: &mut Link<V, Self::State>);

    /// The device has been given up. Nothing may go on answering peers, who would wait for ever.
    fn close(&mut self) {}

    /// Handles a completion of its own queues.
    fn on_completion(
        &mut self,
        _iface: &mut Iface<V>,
        _links: &mut Links<V, Self::State>,
        _completion: &Completion,
        _sink: &mut dyn Sink,
    ) {
    }

    /// Handles a datagram whose first byte is not zero.
    fn on_datagram(
        &mut self,
        iface: &mut Iface<V>,
        _links: &mut Links<V, Self::State>,
        _datagram: Payload<'_>,
        _sink: &mut dyn Sink,
    ) {
        iface.device().note(Mishap::Malformed);
    }

    /// Does the work that a batch of completions has caused or unblocked.
    fn catch_up(&mut self, iface: &mut Iface<V>, links: &mut Links<V, Self::State>);

    /// Whether [`catch_up`](Self::catch_up) has more to do, with no further completion.
    fn is_behind(&mut self, iface: &mut Iface<V>) -> bool;

    /// Runs its timers.
    fn tick(&mut self, iface: &mut Iface<V>, links: &mut Links<V, Self::State>);

    /// When that is due.
    fn deadline(&self) -> Time;

    /// As [`Transport::send_zcopy`](uct_api::Transport::send_zcopy).
    ///
    /// # Errors
    /// `Busy` if there is no room now, or `Unsupported` if it must go another way. Nothing has started.
    ///
    /// # Safety
    /// As there.
    unsafe fn send_zcopy(
        &mut self,
        _iface: &mut Iface<V>,
        _link: &mut Link<V, Self::State>,
        _header: Header,
        _source: BufferDesc,
        _token: Token,
    ) -> Result<(), Refusal> {
        Err(Refusal::Unsupported)
    }

    /// Starts an access to the peer's memory.
    ///
    /// # Errors
    /// `Busy` if there is no room now, or `Unsupported` if it must go another way. Nothing has started.
    ///
    /// # Safety
    /// `buffer` must stay usable in the transfer's direction until `token` completes.
    unsafe fn transfer(
        &mut self,
        _iface: &mut Iface<V>,
        _link: &mut Link<V, Self::State>,
        _transfer: Transfer,
        _buffer: BufferDesc,
        _token: Token,
    ) -> Result<(), Refusal> {
        Err(Refusal::Unsupported)
    }

    /// As [`Transport::expose`](uct_api::Transport::expose). The link may still be connecting.
    ///
    /// # Safety
    /// As there.
    unsafe fn expose(
        &mut self,
        _iface: &mut Iface<V>,
        _link: &mut Link<V, Self::State>,
        _source: BufferDesc,
    ) -> Option<Rkey> {
        None
    }

    /// Ends an rkey from [`expose`](Self::expose). Returns false if it is still valid.
    fn end_rkey(
        &mut self,
        _: &mut Iface<V>,
        _: &mut Link<V, Self::State>,
        _: Rkey,
        _: RkeyEnd,
    ) -> bool {
        true
    }
}
