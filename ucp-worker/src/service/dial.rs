//! Dialling a host by its name.

use std::net::{SocketAddr, ToSocketAddrs};
use std::sync::Arc;
use std::task::{Poll, Waker};
use std::time::{Duration, Instant};

use parking_lot::Mutex;

use super::before;
use crate::{Deadline, Endpoint, Error, ErrorKind, Threading, Worker};

/// The wait before the first retry. It doubles up to the second.
const FIRST_PAUSE: Duration = Duration::from_millis(10);
const LONGEST_PAUSE: Duration = Duration::from_secs(1);
/// How long an address gets if others are yet to be tried.
const TURN: Duration = Duration::from_secs(2);

/// A dial by name. [`Worker::dial_host`] makes it, and [`until`](Self::until) carries it out.
#[derive(Debug)]
#[must_use = "it does nothing before `until`"]
pub struct Dial<'a, M: Threading> {
    worker: &'a Worker<M>,
    server: &'a str,
    private_data: &'a [u8],
    retries: bool,
}

impl<M: Threading> Worker<M> {
    /// Prepares to dial a server such as `store.example:7000`. Each of its addresses is tried, and the endpoint comes
    /// once the server has accepted it.
    ///
    /// # Example
    /// ```no_run
    /// # async fn run(worker: ucp_worker::SharedWorker) -> Result<(), ucp_worker::Error> {
    /// let store = worker.dial_host("localhost:7000").retrying().until(std::time::Duration::from_secs(30)).await?;
    /// # Ok(()) }
    /// ```
    pub fn dial_host<'a>(&'a self, server: &'a str) -> Dial<'a, M> {
        Dial { worker: self, server, private_data: &[], retries: false }
    }
}

impl<'a, M: Threading> Dial<'a, M> {
    /// Shows the server these bytes, as [`Worker::dial`] does.
    pub fn private_data(self, private_data: &'a [u8]) -> Self {
        Self { private_data, ..self }
    }

    /// Tries again, and looks the name up again, while there is no server. A server's rejection is final.
    pub fn retrying(self) -> Self {
        Self { retries: true, ..self }
    }

    /// Dials.
    ///
    /// # Errors
    /// That of the last address tried, or [`Unreachable`](ErrorKind::Unreachable) if the name has none.
    pub async fn until(self, deadline: impl Into<Deadline>) -> Result<Endpoint<M>, Error> {
        let inner = &self.worker.inner;
        let (deadline, mut pause) = (inner.resolve(deadline.into()), FIRST_PAUSE);
        loop {
            let error = match self.try_each(deadline).await {
                Ok(endpoint) => return Ok(endpoint),
                Err(error) => error,
            };
            let next = inner
                .resolve(pause.into())
                .filter(|&next| deadline.is_none_or(|deadline| next < deadline));
            if !self.retries || next.is_none() || !may_pass(error) {
                return Err(error);
            }
            before::<M, ()>(inner, next, |_| Poll::Pending).await;
            pause = LONGEST_PAUSE.min(2 * pause);
        }
    }

    async fn try_each(&self, deadline: Option<Instant>) -> Result<Endpoint<M>, Error> {
        let mut last = Error::new(ErrorKind::Unreachable, "the server's name has no address");
        let mut addresses = self.look_up(deadline).await?.into_iter().peekable();
        while let Some(address) = addresses.next() {
            let turn = addresses.peek().and_then(|_| self.worker.inner.resolve(TURN.into()));
            let attempt = async {
                let endpoint = self.worker.dial(
                    address,
                    self.private_data,
                    turn.into_iter().chain(deadline).min(),
                )?;
                endpoint.connected().await.map(|()| endpoint)
            };
            match attempt.await {
                // Another address may be of a family that this host lacks.
                Err(error)
                    if may_pass(error)
                        && error.kind() == ErrorKind::Unreachable
                        && last.peer().is_some() => {}
                Err(error) if may_pass(error) => last = error,
                done => return done,
            }
        }
        Err(last)
    }

    /// The system's resolver blocks, so it gets a thread.
    async fn look_up(&self, deadline: Option<Instant>) -> Result<Vec<SocketAddr>, Error> {
        if let Ok(address) = self.server.parse() {
            return Ok(vec![address]);
        } else if self.server.rsplit_once(':').is_none_or(|(_, port)| port.parse::<u16>().is_err())
        {
            return Err(Error::new(
                ErrorKind::InvalidInput,
                "a server's name must end with a colon and its port",
            ));
        }
        let shared = Arc::new(Mutex::new((None, Waker::noop().clone())));
        let (name, theirs) = (self.server.to_owned(), shared.clone());
        let look_up = move || {
            let found = name.to_socket_addrs().into_iter().flatten().collect();
            std::mem::replace(&mut *theirs.lock(), (Some(found), Waker::noop().clone())).1.wake();
        };
        std::thread::Builder::new()
            .spawn(look_up)
            .map_err(|error| Error::os("starting a thread to look a name up", error))?;
        let found = before::<M, _>(&self.worker.inner, deadline, |context| {
            let (found, waker) = &mut *shared.lock();
            waker.clone_from(context.waker());
            found.take().map_or(Poll::Pending, Poll::Ready)
        });
        found.await.ok_or(Error::new(
            ErrorKind::TimedOut,
            "looking the server's name up took past the deadline",
        ))
    }
}

fn may_pass(error: Error) -> bool {
    use ErrorKind::{Incompatible, Refused, Reset, TimedOut, Unreachable};
    // A server that exits during the handshake looks like one of another protocol.
    matches!(error.kind(), Refused | Reset | TimedOut | Unreachable | Incompatible)
}
