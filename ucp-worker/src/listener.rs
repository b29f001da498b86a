//! Accepting clients by socket address.

use std::fmt;
use std::net::SocketAddr;

use ucp_wireup::{ConnRequest, Referred};
use uct_api::{Error, ListenerId};

use crate::endpoint::Origin;
use crate::inner::Ptr;
use crate::worker::event;
use crate::{Deadline, Endpoint, Local, Request, Threading, Worker};

impl<M: Threading> Worker<M> {
    /// Listens for clients that [`dial`](Self::dial) `address`. Port 0 picks a free one.
    ///
    /// # Errors
    /// If the address is in use or not this host's, or no transport can listen.
    pub fn listen(&self, address: SocketAddr) -> Result<Listener<M>, Error> {
        let (id, address) = self.inner.with(|engine| engine.listen(address))?;
        Ok(Listener { inner: self.inner.clone(), id, address })
    }

    /// Makes the endpoint to a client that was [referred](ConnectionRequest::refer).
    ///
    /// A client that came over TCP brings its connection along. One that came through rdmacm cannot, so a
    /// worker other than the listener's must reach it by a second transport. Either way, the listener's
    /// worker must stay until then.
    ///
    /// # Errors
    /// If the client or the listener's worker has gone, or no transport reaches the client.
    pub fn accept(&self, referral: Referral) -> Result<Endpoint<M>, Error> {
        let origin = Origin::Accepted(referral.0.request.from);
        let opened = self.inner.with(|engine| engine.accept_referred(referral.0))?;
        Ok(Endpoint::new(&self.inner, opened, origin))
    }
}

/// Waits for clients. Dropping it rejects those that it has not handed out.
pub struct Listener<M: Threading = Local> {
    inner: Ptr<M>,
    id: ListenerId,
    address: SocketAddr,
}

impl<M: Threading> Listener<M> {
    /// The address that clients dial, with its port filled in.
    pub fn address(&self) -> SocketAddr {
        self.address
    }

    /// The client that has waited longest, if there is one after a round of progress.
    pub fn try_next(&self) -> Option<ConnectionRequest<M>> {
        let request =
            self.inner.drive(|engine| engine.look(|engine| engine.next_client(self.id)))?;
        Some(ConnectionRequest { inner: self.inner.clone(), request, is_settled: false })
    }

    /// Completes when a client waits, and leaves it to [`try_next`](Self::try_next).
    pub fn ready(&self) -> Request<(), M> {
        event::<M>(&self.inner, |engine| engine.await_client(self.id))
    }

    /// Waits for a client. Dropping the future loses nothing, so it is safe in `select!`.
    ///
    /// # Errors
    /// `Closed` if the worker has closed.
    pub async fn next(&self) -> Result<ConnectionRequest<M>, Error> {
        crate::coop::turn().await;
        loop {
            if let Some(request) = self.try_next() {
                return Ok(request);
            }
            self.ready().await?;
        }
    }

    /// Turns down a client that was [referred](ConnectionRequest::refer), if it came to this worker.
    pub fn reject(&self, referral: Referral) {
        self.inner.with(|engine| engine.reject_referred(referral.0));
    }

    /// Waits for a client.
    ///
    /// # Errors
    /// `TimedOut` at the deadline, or `Closed` if the worker has closed.
    pub fn next_blocking(
        &self,
        deadline: impl Into<Deadline>,
    ) -> Result<ConnectionRequest<M>, Error> {
        self.inner.retry(deadline.into(), || self.try_next(), |engine| engine.await_client(self.id))
    }
}

impl<M: Threading> Drop for Listener<M> {
    fn drop(&mut self) {
        self.inner.with(|engine| engine.stop_listener(self.id));
    }
}

impl<M: Threading> fmt::Debug for Listener<M> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Listener").field(&self.address).finish()
    }
}

/// A client that waits to be accepted. Until then it can deliver nothing. Dropping this rejects it.
#[must_use = "dropping a connection request rejects the client"]
#[doc(alias = "ucp_conn_request")]
pub struct ConnectionRequest<M: Threading = Local> {
    inner: Ptr<M>,
    request: ConnRequest,
    /// Whether it was accepted or referred.
    is_settled: bool,
}

impl<M: Threading> ConnectionRequest<M> {
    /// Where the client connects from.
    pub fn client_address(&self) -> SocketAddr {
        self.request.from
    }

    /// What the client passed to [`Worker::dial`].
    pub fn private_data(&self) -> &[u8] {
        &self.request.data.private_data
    }

    /// Makes the endpoint to the client, which can be used at once.
    ///
    /// # Errors
    /// If the client has gone, or no transport reaches it.
    pub fn accept(mut self) -> Result<Endpoint<M>, Error> {
        self.is_settled = true;
        let opened = self.inner.with(|engine| engine.accept(self.request.clone()))?;
        Ok(Endpoint::new(&self.inner, opened, Origin::Accepted(self.request.from)))
    }

    /// Turns the client down. Its endpoint fails as [`Rejected`](crate::ErrorKind::Rejected).
    pub fn reject(self) {}

    /// Leaves the client to any worker, on any thread.
    pub fn refer(mut self) -> Referral {
        self.is_settled = true;
        Referral(self.inner.with(|engine| engine.refer(self.request.clone())))
    }
}

impl<M: Threading> Drop for ConnectionRequest<M> {
    fn drop(&mut self) {
        if !self.is_settled {
            self.inner.with(|engine| engine.reject(&self.request));
        }
    }
}

impl<M: Threading> fmt::Debug for ConnectionRequest<M> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("ConnectionRequest").field(&self.request.from).finish()
    }
}

/// A client that waits for [`Worker::accept`] or [`Listener::reject`]. Dropping this rejects a client that
/// came over TCP. One that came through rdmacm then waits until its deadline, or for as long as the
/// listener's worker keeps connection requests.
#[must_use = "the client waits for a verdict"]
pub struct Referral(Referred);

impl fmt::Debug for Referral {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Referral").field(&self.0.request.from).finish()
    }
}
