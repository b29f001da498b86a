//! A worker with its endpoint to the peer, and the one way in which the tests wait.

use std::cell::Cell;
use std::fmt::Debug;
use std::sync::Arc;
use std::thread;
use std::time::Duration;

use anyhow::{Error, Result};
use ucx_facade::{Context, Endpoint, Local, Operation, Request, Shared, Threading, Worker};

use crate::control::Control;
use crate::inbox::{ID, Inbox};

/// Idle polls between yields, when the peer needs this very CPU in order to answer.
const CROWDED_SPINS: u32 = 32;
/// Idle polls between yields otherwise: far longer than any answer takes.
const SPINS: u32 = 1 << 14;
/// Yields between looks at whether the peer is still there.
const STALLS_PER_CHECK: u32 = 64;

/// The longest sleep between such looks.
const NAP: Duration = Duration::from_millis(10);

/// The thread mode of a worker.
pub(crate) trait Mode: Threading + Debug {
    fn worker(context: &Context) -> Result<Worker<Self>, ucx_facade::Error>;
    fn deliver_to(inbox: Arc<Inbox<Self>>, worker: &Worker<Self>);
}

impl Mode for Local {
    fn worker(context: &Context) -> Result<Worker, ucx_facade::Error> {
        context.worker()
    }

    fn deliver_to(inbox: Arc<Inbox<Self>>, worker: &Worker) {
        worker.set_handler(ID, move |message| inbox.handle(message));
    }
}

impl Mode for Shared {
    fn worker(context: &Context) -> Result<Worker<Self>, ucx_facade::Error> {
        context.shared_worker()
    }

    fn deliver_to(inbox: Arc<Inbox<Self>>, worker: &Worker<Self>) {
        worker.set_handler(ID, move |message| inbox.handle(message));
    }
}

#[derive(Debug)]
pub(crate) struct Link<'a, M: Mode = Local> {
    pub(crate) endpoint: Endpoint<M>,
    pub(crate) worker: Worker<M>,
    pub(crate) context: Context,
    pub(crate) inbox: Arc<Inbox<M>>,
    /// There is none when a process sends to itself.
    pub(crate) control: Option<&'a Control>,
    spins: u32,
    /// Whether it sleeps in place of spinning.
    pub(crate) sleeps: Cell<bool>,
    stalls: Cell<u32>,
}

impl<'a, M: Mode> Link<'a, M> {
    /// `crowded` says that both sides are confined to the same CPU.
    pub(crate) fn new(
        context: &Context,
        worker: Worker<M>,
        endpoint: Endpoint<M>,
        control: Option<&'a Control>,
        crowded: bool,
    ) -> Self {
        let spins = if crowded { CROWDED_SPINS } else { SPINS };
        let (context, inbox) = (context.clone(), Arc::new(Inbox::new()));
        M::deliver_to(inbox.clone(), &worker);
        Self {
            endpoint,
            worker,
            context,
            inbox,
            control,
            spins,
            sleeps: Cell::new(false),
            stalls: Cell::new(0),
        }
    }

    /// Waits until the operation is over, and returns its result. Unlike [`Request::wait`] it sleeps only
    /// if told to, and it ends a receive when the peer dies.
    #[inline(always)]
    pub(crate) fn finish<O: Operation>(&self, request: Request<O, M>) -> Result<O::Output>
    where
        O::Error: Into<ucx_facade::Error>,
    {
        self.spin_until(|| request.is_complete())?;
        request.wait().map_err(|error| failure(error.into()))
    }

    #[inline(always)]
    pub(crate) fn spin_until(&self, mut done: impl FnMut() -> bool) -> Result<()> {
        let mut idle = 0;
        while !done() {
            if self.worker.progress() == 0 {
                idle += 1;
                if idle == self.spins || self.sleeps.get() && !done() {
                    idle = 0;
                    self.stalled()?;
                }
            }
        }
        Ok(())
    }

    #[cold]
    #[inline(never)]
    fn stalled(&self) -> Result<()> {
        if self.sleeps.get() {
            self.worker.wait(NAP)
        } else {
            thread::yield_now()
        }
        self.stalls.set((self.stalls.get() + 1) % STALLS_PER_CHECK);
        if self.stalls.get() != 0 {
            return Ok(());
        }
        match self.endpoint.error() {
            Some(error) => Err(failure(error)),
            None => self.control.map_or(Ok(()), Control::check),
        }
    }
}

#[cold]
#[inline(never)]
fn failure(error: ucx_facade::Error) -> Error {
    Error::new(error).context("communication with the peer failed")
}
