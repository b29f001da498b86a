//! From an operation that has started to what its C function returns.

use std::cell::Cell;
use std::ptr::NonNull;
use std::sync::atomic::{AtomicI8, Ordering};
use std::time::Duration;

use ucx_facade::raw::{self, RawRequest, Started, Untyped, out_of_line};
use ucx_facade::{Cancel, ErrorKind, Operation, Request};

use super::area::is_used;
use super::{ASK_ENGINE, Callback, End, Epilogue, Header, Kind, Options, Owner, Slot};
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
        epilogue: Option<Epilogue>,
        request: Request<O>,
    ) -> Result<Reply> {
        match raw::untyped(request) {
            Untyped::Immediate(word) => {
                self.conclude(options, kind, epilogue, End::immediate(word))
            }
            Untyped::Started(started) => self.follow(options, kind, epilogue, started.into_raw()),
        }
    }

    /// The same for one of this worker that has a request.
    #[inline(always)]
    pub(crate) fn follow(
        &self,
        options: Options,
        kind: Kind,
        epilogue: Option<Epilogue>,
        raw: RawRequest,
    ) -> Result<Reply> {
        // SAFETY: it has just started on this worker.
        if unsafe { raw.has_succeeded() }.is_none() && !options.is_forced() {
            return Ok(self.hand_out(options, kind, epilogue, raw));
        }
        out_of_line(move || {
            // SAFETY: as above.
            self.end_now(options, kind, epilogue, unsafe { raw.into_started(&self.engine) })
        })
    }

    fn end_now(
        &self,
        options: Options,
        kind: Kind,
        epilogue: Option<Epilogue>,
        started: Started,
    ) -> Result<Reply> {
        if !started.is_complete() && !force(&started) {
            return Ok(self.hand_out(options, kind, epilogue, started.into_raw()));
        }
        if !kind.is_receive() {
            // As a failure, so that the log names the function.
            let word = started.outcome(|outcome| {
                if outcome.is_ok() {
                    Ok(outcome.outputs.fetched)
                } else {
                    outcome.error().map_or(Ok(0), Err)
                }
            });
            return match word {
                Ok(word) => self.conclude(options, kind, epilogue, End::immediate(word)),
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
            end => self.conclude(options, kind, epilogue, end),
        }
    }

    /// The same for a flush or a close, whose end must not be heard of before those that it waited for.
    pub(crate) fn launch_last(
        &self,
        options: Options,
        epilogue: Option<Epilogue>,
        request: Request<()>,
    ) -> Result<Reply> {
        let Untyped::Started(started) = raw::untyped(request) else {
            return self.conclude(options, Kind::Plain, epilogue, End::new(UCS_OK, 0));
        };
        if !started.is_complete() || raw::has_ended(&self.engine) {
            return Ok(self.track(options, Kind::Plain, epilogue, started.into_raw()));
        }
        self.conclude(options, Kind::Plain, epilogue, started.outcome(End::of))
    }

    /// Makes the reply for an operation that is over within its call.
    #[inline(always)]
    pub(crate) fn conclude(
        &self,
        options: Options,
        kind: Kind,
        epilogue: Option<Epilogue>,
        end: End,
    ) -> Result<Reply> {
        let end = self.settle(kind, epilogue, end);
        if options.fields.has(UCP_OP_ATTR_FLAG_NO_IMM_CMPL)
            || options.storage().is_some() && !matches!(kind, Kind::Send)
        {
            return out_of_line(move || self.conclude_in_request(options, kind, end));
        }
        options.tell(kind, end)?;
        Ok(Reply::failed(end.status))
    }

    fn conclude_in_request(&self, options: Options, kind: Kind, end: End) -> Result<Reply> {
        let wants_request = options.fields.has(UCP_OP_ATTR_FLAG_NO_IMM_CMPL)
            && (kind.is_receive() || end.status == UCS_OK);
        if wants_request
            && matches!(
                (kind, options.callback()),
                (Kind::Tagged, Callback { function: Some(_), is_old: false, .. })
            )
        {
            // MPICH hangs if a receive from any source calls back before it has returned.
            let tell = Epilogue::new(move |_, told| *told = end);
            return Ok(self.track(options, kind, Some(tell), raw::finished(&self.engine)));
        }
        if wants_request || options.storage().is_some() {
            let raw = options.room().is_none().then(|| raw::finished(&self.engine));
            let slot = self.open(options, kind, None, raw);
            self.announce(
                slot,
                kind,
                if wants_request { slot.callback.get() } else { Callback::NONE },
                end,
            );
            if wants_request {
                return Ok(slot.reply());
            }
        }
        options.tell(kind, end)?;
        Ok(Reply::failed(end.status))
    }

    /// Runs `epilogue` within progress, once a receive or a wait of our own is over.
    pub(crate) fn after<O: Operation>(
        &self,
        request: Request<O>,
        epilogue: impl FnOnce(&Worker, &mut End) + 'static,
    ) {
        match raw::untyped(request) {
            Untyped::Immediate(word) => epilogue(self, &mut End::immediate(word)),
            Untyped::Started(started) => {
                let raw = started.into_raw();
                // SAFETY: it has just started on this worker.
                unsafe { raw.track(&self.engine, raw.area().cast()) };
                let room = self.hooks.prepare(raw.area());
                let header = self.header(
                    Owner::Engine,
                    Kind::Plain,
                    Callback::NONE,
                    Some(Epilogue::new(epilogue)),
                    Some(raw),
                );
                // SAFETY: a user area has room for a header.
                unsafe { Slot::fill(room, header) };
            }
        }
    }

    /// Makes the request of an operation that goes on.
    #[inline(always)]
    pub(crate) fn hand_out(
        &self,
        options: Options,
        kind: Kind,
        epilogue: Option<Epilogue>,
        raw: RawRequest,
    ) -> Reply {
        let is_plain =
            epilogue.is_none() && matches!(kind, Kind::Plain | Kind::Send | Kind::Tagged);
        if is_plain && !options.needs_tracking() {
            return self.untracked(kind, raw);
        }
        self.track(options, kind, epilogue, raw)
    }

    /// The same for one whose end the program finds out by asking.
    #[inline(always)]
    pub(crate) fn untracked(&self, kind: Kind, raw: RawRequest) -> Reply {
        let area = raw.area();
        if !is_used(area) {
            self.first_use(area);
        }
        // SAFETY: a used area has a header.
        unsafe { Slot::untracked(kind, raw) }.reply()
    }

    #[cold]
    fn first_use(&self, area: NonNull<u8>) {
        let header = self.header(Owner::Engine, Kind::Plain, Callback::NONE, None, None);
        // SAFETY: a user area has room for a header.
        unsafe { Slot::fill(self.hooks.prepare(area), header) };
    }

    /// The same for one whose end the program is to hear of from progress.
    #[inline(always)]
    fn track(
        &self,
        options: Options,
        kind: Kind,
        epilogue: Option<Epilogue>,
        raw: RawRequest,
    ) -> Reply {
        // SAFETY: it has just started on this worker.
        unsafe { raw.track(&self.engine, options.cookie(&raw)) };
        self.open(options, kind, epilogue, Some(raw)).reply()
    }

    /// Writes a header, to the caller's room or else to the user area of `raw`.
    #[inline(always)]
    pub(crate) fn open(
        &self,
        options: Options,
        kind: Kind,
        epilogue: Option<Epilogue>,
        raw: Option<RawRequest>,
    ) -> Slot {
        let (room, owner) = match (options.room(), &raw) {
            (Some(room), _) => (room, Owner::Caller),
            (None, raw) => {
                let area = raw.as_ref().expect("a request without room is the engine's").area();
                (self.hooks.prepare(area), Owner::Program)
            }
        };
        // SAFETY: a user area has room for a header, and a caller leaves that before its request.
        unsafe { Slot::fill(room, self.header(owner, kind, options.callback(), epilogue, raw)) }
    }

    #[inline(always)]
    pub(super) fn header(
        &self,
        owner: Owner,
        kind: Kind,
        callback: Callback,
        epilogue: Option<Epilogue>,
        raw: Option<RawRequest>,
    ) -> Header {
        Header {
            worker: self.into(),
            status: AtomicI8::new(UCS_INPROGRESS),
            owner: Cell::new(owner),
            kind: Cell::new(kind),
            callback: Cell::new(callback),
            raw: Cell::new(raw),
            epilogue: Cell::new(epilogue),
            end: Default::default(),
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
    pub(super) unsafe fn fill(room: NonNull<Header>, header: Header) -> Self {
        // SAFETY: the caller's promise.
        unsafe { room.write(header) };
        Self(room)
    }

    /// # Safety
    /// The request's user area must [have a header](is_used).
    #[inline(always)]
    pub(super) unsafe fn untracked(kind: Kind, raw: RawRequest) -> Self {
        let slot = Self(raw.area().cast());
        slot.status.store(ASK_ENGINE, Ordering::Relaxed);
        slot.owner.set(Owner::Untracked);
        slot.kind.set(kind);
        slot
    }
}
