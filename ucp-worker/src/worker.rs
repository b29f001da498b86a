//! The worker: one place where messages arrive, and the source of endpoints.

use std::fmt;
use std::mem::MaybeUninit;
use std::net::SocketAddr;

use ucp_core::Handle;
use ucp_wireup::{Address, Options};
use uct_api::{Error, WorkerId};

use crate::endpoint::Origin;
use crate::engine::Engine;
use crate::fork::FORKED;
use crate::inner::{Inner, Ptr};
use crate::{
    Absence, Context, Counters, Deadline, Dump, Endpoint, Local, Request, Shared, Threading,
};

/// A [`Worker`] that many threads can use at once. It, its handles and its futures are `Send`.
pub type SharedWorker = Worker<Shared>;

/// Receives messages, and makes the [`Endpoint`]s that send them.
///
/// Things move while the worker is called. If it is left alone for a millisecond or two, the
/// context's helper thread carries on, so a peer never waits for a rank that is computing.
///
/// Clones are the same worker. Its handlers go with the last one. It closes once its endpoints are dropped too: that waits
/// for up to the *linger* (2 s by default) to deliver what was sent, and handles that are left give errors afterwards.
/// With the feature `tokio`, a shared worker leaves that wait to the runtime's blocking pool.
#[doc(alias = "ucp_worker")]
pub struct Worker<M: Threading = Local> {
    pub(crate) inner: Ptr<M>,
}

impl<M: Threading> Worker<M> {
    pub(crate) fn new(context: Context, engine: Engine) -> Result<Self, Error> {
        Inner::<M>::new(context, engine).map(|inner| Self { inner })
    }

    /// What a peer needs to [`connect`](Self::connect) to this worker. The worker listens on
    /// the network only once this has been called.
    pub fn address(&self) -> &Address {
        self.inner.quietly(|engine| engine.interfaces.publish());
        &self.inner.address
    }

    /// What peers that know our address see as the source of our messages.
    pub fn id(&self) -> WorkerId {
        self.inner.address.worker()
    }

    /// Makes an endpoint to the worker at `address`, which may be this one, on the fastest
    /// transport that reaches it.
    ///
    /// It does not wait for the peer, and the endpoint can be used at once. Trouble that shows only
    /// later fails the endpoint.
    ///
    /// # Errors
    /// `Unreachable` if no transport reaches it, `Incompatible` if it is of another version, or `Closed` if the worker
    /// has closed.
    pub fn connect(&self, address: &Address) -> Result<Endpoint<M>, Error> {
        let opened = self.inner.with(|engine| engine.connect(address, Options::default()))?;
        Ok(Endpoint::new(&self.inner, opened, Origin::Address))
    }

    /// Makes an endpoint to the [`Listener`](crate::Listener) at `server`, and shows it up to 8 KiB of
    /// `private_data`. Both ends then move to the fastest transport between them.
    ///
    /// The endpoint can be used at once: sends wait, in order, until the server has accepted. If it
    /// has not by the deadline, the endpoint fails. [`Endpoint::connected`] waits for either.
    ///
    /// The server is shown this worker's address, so that it can connect back.
    ///
    /// # Errors
    /// If the private data is too long, no transport can dial, or the worker has closed.
    pub fn dial(
        &self,
        server: SocketAddr,
        private_data: &[u8],
        deadline: impl Into<Deadline>,
    ) -> Result<Endpoint<M>, Error> {
        crate::raw::dial_from(self, (None, server), private_data, deadline.into()).map(|it| it.0)
    }

    /// Polls the transports once, runs the handlers of active messages, and says how many events there
    /// were. It never blocks.
    #[inline]
    pub fn progress(&self) -> usize {
        self.inner.drive_round()
    }

    /// [Flushes](Endpoint::flush) every endpoint that is open or closing gracefully.
    pub fn flush(&self) -> Request<(), M> {
        event::<M>(&self.inner, |engine| engine.flush_all(true))
    }

    /// [Fences](Endpoint::fence) every open endpoint.
    pub fn fence(&self) {
        self.inner.with(Engine::fence_all);
    }

    /// Closes all endpoints gracefully and at once, fails the receives that have not matched, and
    /// takes no more connections. This is what dropping the worker and its endpoints does, but with a result.
    pub fn close(&self, deadline: impl Into<Deadline>) -> Request<(), M> {
        let deadline = deadline.into();
        event::<M>(&self.inner, |engine| match engine.is_inherited {
            true => engine.finished(Err(FORKED)),
            false => engine.close_all(deadline),
        })
    }

    /// How many bytes of messages and streams the worker holds for the program, counting 128 for each message.
    pub fn unexpected_bytes(&self) -> usize {
        self.inner.with(|engine| engine.held_bytes())
    }

    /// What the worker is waiting for and what it holds: for a job that seems to hang.
    pub fn dump(&self) -> Dump {
        self.inner.with(Engine::dump)
    }

    /// What the worker has exchanged with each peer, over our endpoints that have not been dropped and
    /// the peer's that have not ended.
    pub fn counters(&self) -> Vec<Counters> {
        self.inner.with(Engine::counters)
    }

    /// The transports that this worker goes without, each with the reason.
    pub fn absent_transports(&self) -> Vec<Absence> {
        self.inner.with(|engine| engine.interfaces.absent.clone())
    }

    /// How many requests take a slot of the worker's: those that are not over, and those whose results
    /// have not been taken. It is for finding leaks, and its cost is linear in the most there have been.
    pub fn open_requests(&self) -> usize {
        self.inner.with(|engine| engine.requests().in_use())
    }
}

/// The request for an operation that has no buffer.
pub(crate) fn event<M: Threading>(
    inner: &Ptr<M>,
    start: impl FnOnce(&mut Engine) -> Handle,
) -> Request<(), M> {
    Request::new(inner, Some(inner.with(start)), MaybeUninit::new(()))
}

impl<M: Threading> Clone for Worker<M> {
    fn clone(&self) -> Self {
        self.inner.lifetime.add_worker();
        Self { inner: self.inner.clone() }
    }
}

impl<M: Threading> Drop for Worker<M> {
    fn drop(&mut self) {
        self.inner.remove_worker();
    }
}

impl<M: Threading> fmt::Debug for Worker<M> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Worker").field("address", &self.inner.address).finish_non_exhaustive()
    }
}
