//! Requests, and how they end.
//!
//! A request is the address right behind a [`Header`], which lies in the user area of the engine's request, or in
//! the caller's memory. The engine may finish an operation on its helper thread. Where there is more to do, such
//! as a callback, the request is *tracked*: the program hears of its end only when the worker's progress has taken it
//! off the engine's list and [completed](Worker::complete) it. Otherwise the program asks the engine's request itself.

mod area;
mod entry;
mod epilogue;
mod launch;
mod options;
mod query;

use std::cell::Cell;
use std::mem::transmute;
use std::ops::Deref;
use std::ptr::NonNull;
use std::sync::atomic::{AtomicI8, Ordering};

use ucx_facade::Envelope;
use ucx_facade::raw;
use ucx_facade::raw::{Cookie, Outcome, RawRequest, out_of_line};

pub(crate) use self::area::{Hooks, UserArea};
pub(crate) use self::entry::operate;
pub(crate) use self::epilogue::{Epilogue, Finish};
pub(crate) use self::options::Options;
pub(crate) use self::query::{Request, free};
use crate::abi::*;
use crate::failure::{self, Reply};
use crate::pointers::Memory;
use crate::worker::Worker;

/// How many bytes a caller that allocates a request leaves before it. The user's area stays aligned.
pub(crate) const HEADER_SIZE: usize = size_of::<Header>().next_multiple_of(16);

/// What an operation gives, and so which type its callback has.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Kind {
    /// Only a status.
    Plain,
    /// The same, of a tagged send, which can be withdrawn.
    Send,
    Tagged,
    /// The data of an active message.
    Data,
    /// Fewer than `needed` bytes mean that the stream has ended.
    Stream {
        needed: usize,
    },
    Fetch32(Memory),
    Fetch64(Memory),
}

impl Kind {
    #[inline(always)]
    fn is_receive(self) -> bool {
        matches!(self, Self::Tagged | Self::Data | Self::Stream { .. })
    }
}

/// How an operation has ended.
#[derive(Clone, Copy, Debug)]
pub(crate) struct End {
    pub(crate) status: Status,
    tag: u64,
    /// What an atomic has fetched.
    word: u64,
    pub(crate) len: usize,
}

impl End {
    pub(crate) const fn new(status: Status, len: usize) -> Self {
        Self { status, tag: 0, word: 0, len }
    }

    /// That of an operation which has succeeded within its call, and has fetched this if it is an atomic.
    const fn immediate(word: u64) -> Self {
        Self { word, ..Self::new(UCS_OK, 0) }
    }

    /// That of a receive which has got this message.
    #[inline(always)]
    pub(crate) fn received(envelope: Envelope) -> Self {
        Self::with(UCS_OK, envelope, 0)
    }

    #[inline(always)]
    pub(crate) fn of(outcome: Outcome<'_>) -> Self {
        let (envelope, fetched) = (outcome.outputs.envelope, outcome.outputs.fetched);
        if outcome.is_ok() {
            return Self::with(UCS_OK, envelope, fetched);
        }
        let report = |error| failure::report("an operation has failed", error);
        Self::with(out_of_line(move || outcome.error().map_or(UCS_OK, report)), envelope, fetched)
    }

    #[inline(always)]
    fn with(status: Status, Envelope { tag, len, .. }: Envelope, word: u64) -> Self {
        match status {
            UCS_OK | UCS_ERR_MESSAGE_TRUNCATED => Self { status, tag, word, len },
            status => Self::new(status, 0),
        }
    }

    fn info(self) -> ucp_tag_recv_info_t {
        ucp_tag_recv_info_t { sender_tag: self.tag, length: self.len }
    }
}

#[derive(Clone, Copy)]
struct Callback {
    function: AnyCallback,
    user_data: Opaque,
    /// Whether it has the type of `ucp_compat.h`, with no user data.
    is_old: bool,
}

impl Callback {
    const NONE: Self = Self { function: None, user_data: std::ptr::null_mut(), is_old: false };

    #[inline(always)]
    fn call(self, kind: Kind, request: Opaque, end: End) {
        type Any = unsafe extern "C" fn();
        type Info<'a> = &'a mut ucp_tag_recv_info_t;
        type Plain = extern "C" fn(Opaque, Status, Opaque);
        type Told<T> = extern "C" fn(Opaque, Status, T, Opaque);
        type OldPlain = extern "C" fn(Opaque, Status);
        type OldTold<T> = extern "C" fn(Opaque, Status, T);
        let Self { function: Some(f), user_data, is_old } = self else { return };
        let End { status, len, .. } = end;
        // SAFETY: the program has passed a function of the type that goes with the operation.
        unsafe {
            match (kind, is_old) {
                (Kind::Tagged, false) => {
                    transmute::<Any, Told<Info<'_>>>(f)(
                        request,
                        status,
                        &mut end.info(),
                        user_data,
                    );
                }
                (Kind::Tagged, true) => {
                    transmute::<Any, OldTold<Info<'_>>>(f)(request, status, &mut end.info());
                }
                (Kind::Data | Kind::Stream { .. }, false) => {
                    transmute::<Any, Told<usize>>(f)(request, status, len, user_data);
                }
                (Kind::Data | Kind::Stream { .. }, true) => {
                    transmute::<Any, OldTold<usize>>(f)(request, status, len);
                }
                (_, false) => transmute::<Any, Plain>(f)(request, status, user_data),
                (_, true) => transmute::<Any, OldPlain>(f)(request, status),
            }
        }
    }
}

/// Who gives a request's memory back.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Owner {
    /// The caller allocated it.
    Caller,
    /// It is the engine's, and the program has yet to free it.
    Program,
    /// The same, but it is not tracked, and has nothing else in its header but its kind.
    Untracked,
    /// The program has let go of it, or never had it.
    Engine,
}

/// The status in the header of an untracked request, until that has failed. It is none of UCX's.
const ASK_ENGINE: Status = 2;

/// [`Hooks`] reads its first field.
#[repr(C)]
pub(crate) struct Header {
    worker: NonNull<Worker>,
    /// `UCS_INPROGRESS` until the program may know the end. Only this is read without the lock.
    status: AtomicI8,
    owner: Cell<Owner>,
    kind: Cell<Kind>,
    callback: Cell<Callback>,
    /// The engine's request while that is tracked, and until it is released.
    raw: Cell<Option<RawRequest>>,
    epilogue: Cell<Option<Epilogue>>,
    /// The parts of an [`End`]. Written as a byte and then copied as words, one would stall the processor.
    end: (Cell<Status>, Cell<u64>, Cell<usize>),
}

impl Header {
    /// The engine's request.
    #[inline(always)]
    fn engines(&self) -> Option<&RawRequest> {
        // SAFETY: it is taken out only when the request is released, which ends every use of the result.
        unsafe { (*self.raw.as_ptr()).as_ref() }
    }

    /// Whether it is a tagged receive with no epilogue.
    #[inline(always)]
    fn is_plain_receive(&self) -> bool {
        // SAFETY: the borrow ends here, and nothing else runs meanwhile.
        matches!(self.kind.get(), Kind::Tagged) && unsafe { (*self.epilogue.as_ptr()).is_none() }
    }

    #[inline(always)]
    fn end(&self) -> End {
        End { status: self.end.0.get(), tag: self.end.1.get(), word: 0, len: self.end.2.get() }
    }

    #[inline(always)]
    fn set_end(&self, End { status, tag, len, .. }: End) {
        self.end.0.set(status);
        self.end.1.set(tag);
        self.end.2.set(len);
    }
}

/// Leads to an initialised header.
#[derive(Clone, Copy, PartialEq, Eq)]
#[repr(transparent)]
pub(crate) struct Slot(NonNull<Header>);

impl Slot {
    /// The engine's request, if this is the header in its user area.
    ///
    /// # Safety
    /// It must be, as that of an untracked request is.
    #[inline(always)]
    unsafe fn around(self) -> RawRequest {
        // SAFETY: the caller's promise.
        unsafe { RawRequest::of_area(self.0.cast()) }
    }

    #[inline(always)]
    fn request(self) -> Opaque {
        self.0.as_ptr().wrapping_byte_add(HEADER_SIZE).cast()
    }

    #[inline(always)]
    pub(crate) fn reply(self) -> Reply {
        Reply(self.request())
    }
}

impl Deref for Slot {
    type Target = Header;

    #[inline(always)]
    fn deref(&self) -> &Header {
        // SAFETY: the engine keeps its requests, and a caller keeps one until it has seen the end.
        unsafe { self.0.as_ref() }
    }
}

impl Worker {
    /// Does what is left of an operation that the engine has finished.
    #[inline(always)]
    fn settle(&self, kind: Kind, epilogue: Option<Epilogue>, mut end: End) -> End {
        let fetched = match kind {
            _ if end.status != UCS_OK => Ok(()),
            Kind::Plain | Kind::Send => Ok(()),
            Kind::Fetch32(reply) => reply.write(end.word as u32),
            Kind::Fetch64(reply) => reply.write(end.word),
            Kind::Tagged | Kind::Data | Kind::Stream { .. } => {
                if matches!(kind, Kind::Stream { needed } if end.len < needed) {
                    end.status = UCS_ERR_CONNECTION_RESET;
                }
                self.usage.receive(end.len);
                Ok(())
            }
        };
        if let Err(failure) = fetched {
            end.status = failure.report("an atomic");
        }
        if let Some(epilogue) = epilogue {
            // On a copy, which keeps `end` in registers where there is no epilogue.
            let mut copy = end;
            epilogue.run(self, &mut copy);
            return copy;
        }
        end
    }

    /// Whether the next round of progress would tell the program of a request's end.
    pub(crate) fn has_news_for_the_program(&self) -> bool {
        raw::has_any_ended(&self.engine, |cookie| {
            let slot = Slot(cookie.cast());
            slot.owner.get() != Owner::Engine || slot.callback.get().function.is_some()
        })
    }

    /// Ends a request that has left the engine's list.
    #[inline(always)]
    pub(crate) fn complete(&self, cookie: Cookie) {
        let slot = Slot(cookie.cast());
        let Some(raw) = slot.engines() else { return };
        if slot.is_plain_receive()
            // SAFETY: it is this worker's.
            && let Some(outputs) = unsafe { raw.success() }
        {
            self.usage.receive(outputs.envelope.len);
            return self.announce(
                slot,
                Kind::Tagged,
                slot.callback.get(),
                End::received(outputs.envelope),
            );
        }
        out_of_line(move || {
            // SAFETY: as above.
            let end = End::of(unsafe { raw.outcome() });
            let end = self.settle(slot.kind.get(), slot.epilogue.take(), end);
            self.announce(slot, slot.kind.get(), slot.callback.get(), end);
        });
    }

    /// Lets the program know of a request's end.
    #[inline(always)]
    fn announce(&self, slot: Slot, kind: Kind, callback: Callback, end: End) {
        slot.set_end(end);
        let ours = if slot.owner.get() == Owner::Program { None } else { slot.raw.take() };
        // From here on the program may free the request. Pairs with the acquire in `Request::end`.
        slot.status.store(end.status, Ordering::Release);
        callback.call(kind, slot.request(), end);
        self.release(ours);
    }

    /// The request must be this worker's, and have left the engine's list.
    #[inline(always)]
    fn release(&self, raw: Option<RawRequest>) {
        if let Some(raw) = raw {
            // SAFETY: a header gives its request up only once that is so.
            unsafe { raw.release(&self.engine) };
        }
    }
}
