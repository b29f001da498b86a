//! Requests, and how they end.
//!
//! A request is the address right behind a [`Header`], which lies in our pool or in the caller's memory.
//! The engine may finish an operation on its helper thread. The program hears of that only when the
//! worker's progress has moved the request through the pool's queue and [completed](Worker::complete) it.

mod launch;
mod pool;
mod query;

use std::cell::Cell;
use std::mem::transmute;
use std::ops::Deref;
use std::ptr::NonNull;
use std::sync::atomic::{AtomicI8, Ordering};

use ucx_facade::raw::{Outcome, Ticket};
use ucx_facade::{Error, ErrorKind};

pub(crate) use self::launch::Options;
pub(crate) use self::pool::{Pool, UserArea};
pub(crate) use self::query::{Request, free};
use crate::abi::*;
use crate::failure::{self, Reply};
use crate::pointers::Memory;
use crate::worker::Worker;

/// How many bytes a caller that allocates a request leaves before it. The user's area stays aligned.
pub(crate) const HEADER_SIZE: usize = size_of::<Header>().next_multiple_of(16);

/// Work that is left when the engine is done, such as unpacking. Dropping it undone frees what it holds.
pub(crate) type Chore = Box<dyn FnOnce(&Worker, &mut End)>;

/// What an operation gives, and so which type its callback has.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Kind {
    /// Only a status.
    Plain,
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

/// How an operation has ended.
#[derive(Clone, Copy, Debug)]
pub(crate) struct End {
    pub(crate) status: Status,
    /// The sender's tag, or the word that was fetched.
    word: u64,
    pub(crate) len: usize,
}

impl End {
    pub(crate) const fn new(status: Status, len: usize) -> Self {
        Self { status, word: 0, len }
    }

    #[inline(always)]
    pub(crate) fn of(what: &str, outcome: Outcome<'_>) -> Self {
        let end = Self { status: UCS_OK, word: outcome.word(), len: outcome.message_len() };
        outcome.error().map_or(end, |error| end.failed(what, &error))
    }

    #[cold]
    fn failed(self, what: &str, error: &Error) -> Self {
        let status = failure::report(what, *error);
        if error.kind() == ErrorKind::Truncated {
            Self { status, ..self }
        } else {
            Self::new(status, 0)
        }
    }

    fn info(self) -> ucp_tag_recv_info_t {
        ucp_tag_recv_info_t { sender_tag: self.word, length: self.len }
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
enum Keeper {
    /// The caller allocated it.
    Caller,
    /// It is the pool's, and the program has yet to free it.
    Program,
    /// The program has let go of it, or never had it.
    Pool,
}

pub(crate) struct Header {
    worker: NonNull<Worker>,
    /// `UCS_INPROGRESS` until the program may know the end. Only this is read without the lock.
    status: AtomicI8,
    keeper: Cell<Keeper>,
    kind: Kind,
    callback: Cell<Callback>,
    /// There while the engine has the operation.
    ticket: Cell<Option<Ticket>>,
    chore: Cell<Option<Chore>>,
    end: Cell<End>,
    /// The next that is free, or that has ended.
    next: Cell<Option<Slot>>,
}

/// Leads to an initialised header.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) struct Slot(NonNull<Header>);

impl Slot {
    #[inline(always)]
    fn request(self) -> Opaque {
        self.0.as_ptr().wrapping_byte_add(HEADER_SIZE).cast()
    }

    #[inline(always)]
    fn reply(self) -> Reply {
        Reply(self.request())
    }
}

impl Deref for Slot {
    type Target = Header;

    #[inline(always)]
    fn deref(&self) -> &Header {
        // SAFETY: the pool keeps its headers, and a caller keeps one until it has seen the end.
        unsafe { self.0.as_ref() }
    }
}

impl Worker {
    /// Does what is left of an operation that the engine has finished.
    #[inline(always)]
    fn settle(&self, kind: Kind, chore: Option<Chore>, mut end: End) -> End {
        let fetched = match kind {
            _ if end.status != UCS_OK => Ok(()),
            Kind::Plain => Ok(()),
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
        chore.map_or(end, |chore| self.run_chore(chore, end))
    }

    #[inline(never)]
    fn run_chore(&self, chore: Chore, mut end: End) -> End {
        chore(self, &mut end);
        end
    }

    /// Ends a request that has left the pool's queue.
    #[inline(always)]
    pub(crate) fn complete(&self, slot: Slot) {
        self.announce(slot, self.settle(slot.kind, slot.chore.take(), slot.end.get()));
    }

    #[inline(always)]
    fn announce(&self, slot: Slot, end: End) {
        let (callback, kind, keeper) = (slot.callback.get(), slot.kind, slot.keeper.get());
        slot.end.set(end);
        // From here on the program may free the request. Pairs with the acquire in `Request::end`.
        slot.status.store(end.status, Ordering::Release);
        callback.call(kind, slot.request(), end);
        if keeper == Keeper::Pool {
            self.requests.give_back(slot);
        }
    }
}
