//! A worker with its endpoint to the peer, and the one way in which the tests wait.

use std::cell::Cell;
use std::rc::Rc;
use std::thread;

use anyhow::{Error, Result};
use ucx_facade::{Context, Endpoint, Operation, Request, Worker};

use crate::control::Control;
use crate::inbox::Inbox;

/// Idle polls between yields, when the peer needs this very CPU in order to answer.
const CROWDED_SPINS: u32 = 32;
/// Idle polls between yields otherwise: far longer than any answer takes.
const SPINS: u32 = 1 << 14;
/// Yields between looks at whether the peer is still there.
const STALLS_PER_CHECK: u32 = 64;

#[derive(Debug)]
pub(crate) struct Link<'a> {
    pub(crate) endpoint: Endpoint,
    pub(crate) worker: Worker,
    pub(crate) context: Context,
    pub(crate) inbox: Rc<Inbox>,
    /// There is none when a process sends to itself.
    pub(crate) control: Option<&'a Control>,
    spins: u32,
    stalls: Cell<u32>,
}

impl<'a> Link<'a> {
    /// `crowded` says that both sides are confined to the same CPU.
    pub(crate) fn new(
        context: &Context,
        worker: Worker,
        endpoint: Endpoint,
        control: Option<&'a Control>,
        crowded: bool,
    ) -> Self {
        let spins = if crowded { CROWDED_SPINS } else { SPINS };
        let (context, inbox) = (context.clone(), Inbox::of(&worker));
        Self { endpoint, worker, context, inbox, control, spins, stalls: Cell::new(0) }
    }

    /// Spins until the operation is over, and returns its result. Unlike [`Request::wait`] it never
    /// sleeps, and it ends a receive when the peer dies.
    #[inline(always)]
    pub(crate) fn finish<O: Operation>(&self, request: Request<O>) -> Result<O::Output>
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
                if idle == self.spins {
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
        thread::yield_now();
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
