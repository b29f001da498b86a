//! From an operation that has started to what its C function returns.

use std::cell::Cell;
use std::ptr::NonNull;
use std::sync::atomic::AtomicI8;
use std::time::Duration;

use ucx_facade::raw::{self, Bare, Started};
use ucx_facade::{Cancel, ErrorKind, Operation, Request};

use super::{Callback, Chore, End, Header, Keeper, Kind, Options, Slot};
use crate::abi::*;
use crate::failure::{Reply, Result, Verdict};
use crate::worker::Worker;

/// How long a call that must complete at once waits for an operation that it cannot take back.
const FORCED_WAIT: Duration = Duration::from_secs(1);

impl Worker {
    /// Makes the reply for an operation that has started.
    #[inline(always)]
    pub(crate) fn launch<O: Operation>(
        &self,
        options: Options,
        kind: Kind,
        chore: Option<Chore>,
        request: Request<O>,
    ) -> Result<Reply> {
        match raw::bare(request) {
            Bare::Immediate(word) => {
                self.conclude(options, kind, chore, End { status: UCS_OK, word, len: 0 })
            }
            Bare::Started(started) => self.follow(options, kind, chore, started),
        }
    }

    #[inline(never)]
    pub(crate) fn follow(
        &self,
        options: Options,
        kind: Kind,
        chore: Option<Chore>,
        started: Started,
    ) -> Result<Reply> {
        let is_over = started.is_complete() || options.is_forced() && force(&started);
        if !is_over {
            return Ok(self.open(options, kind, chore).track(started));
        }
        if !kind.is_receive() {
            // As a failure, so that the log names the function.
            let word = started.outcome(|outcome| {
                if outcome.is_ok() {
                    Ok(outcome.word())
                } else {
                    outcome.error().map_or(Ok(0), Err)
                }
            });
            return match word {
                Ok(word) => {
                    self.conclude(options, kind, chore, End { status: UCS_OK, word, len: 0 })
                }
                Err(error) if options.is_forced() && error.kind() == ErrorKind::Cancelled => {
                    Ok(Reply::failed(UCS_ERR_NO_RESOURCE))
                }
                Err(error) => Err(error.into()),
            };
        }
        match started.outcome(End::of) {
            End { status: UCS_ERR_CANCELED, .. } if options.is_forced() => {
                Ok(Reply::failed(UCS_ERR_NO_RESOURCE))
            }
            end => self.conclude(options, kind, chore, end),
        }
    }

    /// The same for a flush or a close, whose end must not be heard of before those that it waited for.
    pub(crate) fn launch_last(
        &self,
        options: Options,
        chore: Option<Chore>,
        request: Request<()>,
    ) -> Result<Reply> {
        let Bare::Started(started) = raw::bare(request) else {
            return self.conclude(options, Kind::Plain, chore, End::new(UCS_OK, 0));
        };
        let is_over = started.is_complete();
        self.collect();
        if !is_over || self.requests.has_ended() {
            return Ok(self.open(options, Kind::Plain, chore).track(started));
        }
        self.conclude(options, Kind::Plain, chore, started.outcome(End::of))
    }

    /// Makes the reply for an operation that is over within its call.
    #[inline(always)]
    pub(crate) fn conclude(
        &self,
        options: Options,
        kind: Kind,
        chore: Option<Chore>,
        end: End,
    ) -> Result<Reply> {
        let end = self.settle(kind, chore, end);
        let wants_request = options.fields.has(UCP_OP_ATTR_FLAG_NO_IMM_CMPL)
            && (kind.is_receive() || end.status == UCS_OK);
        if wants_request || options.storage().is_some() {
            let slot = self.open(options, kind, None);
            slot.set_end(end);
            self.announce(
                slot,
                kind,
                if wants_request { slot.callback.get() } else { Callback::NONE },
            );
            if wants_request {
                return Ok(slot.reply());
            }
        }
        options.tell(kind, end)?;
        Ok(Reply::failed(end.status))
    }

    /// Runs `chore` within progress, once a receive or a wait of our own is over.
    pub(crate) fn after<O: Operation>(
        &self,
        request: Request<O>,
        chore: impl FnOnce(&Worker, &mut End) + 'static,
    ) {
        let Bare::Started(started) = raw::bare(request) else {
            unreachable!("only a send can be immediate")
        };
        let header = self.header(Keeper::Pool, Kind::Plain, Callback::NONE, Some(Box::new(chore)));
        // SAFETY: the pool gives room for a header.
        unsafe { Slot::fill(self.requests.take(), header) }.track(started);
    }

    #[inline(always)]
    pub(crate) fn open(&self, options: Options, kind: Kind, chore: Option<Chore>) -> Slot {
        let (room, keeper) = match options.room() {
            Some(room) => (room, Keeper::Caller),
            None => (self.requests.take(), Keeper::Program),
        };
        // SAFETY: the pool gives room for a header, and so does a caller, before its request.
        unsafe { Slot::fill(room, self.header(keeper, kind, options.callback(), chore)) }
    }

    #[inline(always)]
    fn header(
        &self,
        keeper: Keeper,
        kind: Kind,
        callback: Callback,
        chore: Option<Chore>,
    ) -> Header {
        Header {
            worker: self.into(),
            status: AtomicI8::new(UCS_INPROGRESS),
            keeper: Cell::new(keeper),
            kind,
            is_plain_receive: matches!(
                (kind, callback.function, &chore),
                (Kind::Tagged, None, None)
            ),
            callback: Cell::new(callback),
            ticket: Cell::new(None),
            chore: Cell::new(chore),
            end: Default::default(),
            next: Cell::new(None),
        }
    }
}

/// Takes an operation back or else waits for it, and says whether it is over. If not, the program gets
/// a request after all.
#[cold]
fn force(started: &Started) -> bool {
    started.cancel() == Cancel::Cancelled || started.completes_by(FORCED_WAIT)
}

impl Slot {
    /// # Safety
    /// `room` must be aligned and writable, and stay so for as long as the request is used.
    #[inline(always)]
    unsafe fn fill(room: NonNull<Header>, header: Header) -> Self {
        // SAFETY: the caller's promise.
        unsafe { room.write(header) };
        Self(room)
    }

    #[inline(always)]
    pub(crate) fn track(self, started: Started) -> Reply {
        self.ticket.set(Some(started.track(self.0.cast())));
        self.reply()
    }
}
