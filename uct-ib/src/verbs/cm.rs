//! Finding a port by a socket address.
//!
//! This is all that rdmacm is used for. Its service resolution (`RDMA_PS_UDP`) is one SIDR request and one
//! reply, so there is no connection whose end could be awaited in vain.

use std::net::SocketAddr;

use uct_api::{Error, LinkId, ListenerId};

/// The private data of a listener's SIDR reply. Whoever can reach the socket address can choose one.
pub type SidrReply = [u8; 64];

/// Names a client's SIDR request, until it is answered. It is never reused.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct SidrRequest(pub u64);

/// What an [`RdmaCm`] reports.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum CmEvent {
    /// A client of this library asks a listener. It must be [answered](RdmaCm::answer). A client
    /// whose answer is lost may ask again.
    Request {
        /// Whom.
        listener: ListenerId,
        /// Its address.
        from: SocketAddr,
        /// What to answer.
        request: SidrRequest,
    },
    /// A [`lookup`](RdmaCm::lookup) is over: [`Refused`](uct_api::ErrorKind::Refused) if nothing listens,
    /// and [`Incompatible`](uct_api::ErrorKind::Incompatible) if another program does.
    Reply(LinkId, Result<SidrReply, Error>),
}

/// The RDMA connection manager (CM), as far as it is used. No method blocks.
pub trait RdmaCm: Send {
    /// Starts to listen, and returns the address with its port filled in.
    ///
    /// # Errors
    /// If the address is in use, or not one of this host's.
    fn listen(&mut self, listener: ListenerId, address: SocketAddr) -> Result<SocketAddr, Error>;

    /// Stops listening, and frees the port at once. An unknown listener is ignored.
    fn stop(&mut self, listener: ListenerId);

    /// Sends a SIDR request to `server`. Unless it fails here, the answer comes in bounded time.
    ///
    /// # Errors
    /// If it is clear at once that the server cannot be reached, or a resource is lacking.
    fn lookup(&mut self, link: LinkId, server: SocketAddr) -> Result<(), Error>;

    /// Gives up a [`lookup`](Self::lookup), of which no event comes after this.
    fn cancel(&mut self, link: LinkId);

    /// Answers a client, or with `None` refuses it.
    fn answer(&mut self, request: SidrRequest, record: Option<&SidrReply>);

    /// Takes the next event.
    fn next_event(&mut self) -> Option<CmEvent>;
}
