//! Operations that own their buffers.
//!
//! The slow paths here take a request's fields by value, never its address. That lets the compiler
//! keep it in registers. In memory it is written in words and moved in pairs of words, and each such
//! move stalls the processor for longer than a whole send takes.

use std::mem::{self, ManuallyDrop, MaybeUninit};
use std::pin::Pin;
use std::sync::atomic::Ordering;
use std::task::{Context, Poll, ready};
use std::{fmt, ptr};

use ucp_core::{Handle, Lent};
use uct_api::Error;

use crate::blocking::result_of;
use crate::engine::Engine;
use crate::inner::{Inner, Ptr};
use crate::{Cancel, Deadline, Local, Operation, Receiving, Sending, Threading, coop};

/// A send in progress. It gives back its buffer.
pub type SendRequest<B, M = Local> = Request<Sending<B>, M>;
/// A receive in progress. It gives back the message's envelope and its buffer.
pub type RecvRequest<B, M = Local> = Request<Receiving<B>, M>;

/// An operation that has started. [`wait`](Self::wait) for it, or `.await` it on any executor.
///
/// Dropping a request does not stop a send, a flush or a close: the worker keeps the buffer until it
/// is over. Dropping a receive or a read loses nothing, so it is safe in `select!`: the next one that matches
/// gets its message or its bytes, in order, at the cost of a copy.
#[must_use = "a receive is withdrawn when its request is dropped, and errors go unnoticed"]
pub struct Request<O: Operation, M: Threading = Local> {
    pub(crate) state: State<M>,
    /// Initialised unless the state is `Taken`. It is wrapped so that moving the request asserts
    /// nothing about memory that the engine is using, and so that unwinding leaks it.
    pub(crate) operation: MaybeUninit<O>,
}

pub(crate) enum State<M: Threading> {
    /// It succeeded within the call that started it, and never needed a slot.
    Immediate,
    Started(Ptr<M>, Handle),
    Taken,
}

impl<O: Operation, M: Threading> Request<O, M> {
    /// `handle` must be of this operation, on this worker.
    #[inline(always)]
    pub(crate) fn new(inner: &Ptr<M>, handle: Option<Handle>, operation: MaybeUninit<O>) -> Self {
        let state = handle.map_or(State::Immediate, |handle| State::Started(inner.clone(), handle));
        Self { state, operation }
    }

    /// Whether the operation is over, so that [`wait`](Self::wait) returns at once. This only looks:
    /// it is [`Worker::progress`](crate::Worker::progress) that moves things on.
    #[inline]
    pub fn is_complete(&self) -> bool {
        match &self.state {
            State::Started(_, handle) => handle.is_complete(),
            State::Immediate | State::Taken => true,
        }
    }

    /// Makes progress until the operation is over, and returns its result.
    ///
    /// # Errors
    /// The operation's, with its buffer.
    #[inline(always)]
    pub fn wait(self) -> Result<O::Output, O::Error> {
        self.wait_timeout(Deadline::NEVER)
    }

    /// Like [`wait`](Self::wait), but at the deadline it cancels the operation, which then fails as
    /// [`TimedOut`](crate::ErrorKind::TimedOut).
    ///
    /// A transfer that has begun cannot be cancelled. A send of up to 64 MiB then goes on from a copy, and its
    /// error says that it [may yet happen](crate::Error::may_yet_happen). One that an RDMA peer is reading may wait
    /// a second for that. Anything else, such as a long message that TCP reads directly, may take longer for as long
    /// as it moves; if it stalls for a second, its endpoint fails. A put or get that a device or TCP carries out
    /// whole moves only when it ends.
    ///
    /// # Errors
    /// `TimedOut`, or the operation's own. Either comes with the buffer.
    #[inline(always)]
    pub fn wait_timeout(self, deadline: impl Into<Deadline>) -> Result<O::Output, O::Error> {
        // To be dropped while unwinding, it would need an address. So only a twin has one, on the slow path.
        let mut this = ManuallyDrop::new(self);
        if let State::Started(inner, handle) = &this.state
            && !handle.has_succeeded()
        {
            // SAFETY: the twin is dropped only by unwinding, and then the original is not used again.
            let twin = unsafe { ptr::read(&*this) };
            let result = conclude(inner, handle.lend(), deadline.into());
            mem::forget(twin);
            if let Err(error) = result {
                return this.take(|_| Err(error));
            }
        }
        this.take(|_| Ok(()))
    }

    /// Makes progress until the operation is over or the deadline has passed, and says whether it is
    /// over. It cancels nothing.
    pub fn completes_by(&self, deadline: impl Into<Deadline>) -> bool {
        match &self.state {
            State::Started(inner, handle) => inner.wait_for(handle, deadline.into()),
            State::Immediate | State::Taken => true,
        }
    }

    /// Tries to withdraw the operation. Either way, [`wait`](Self::wait) gives the buffer back.
    ///
    /// Cancelling a flush or a close only stops the waiting.
    pub fn cancel(&self) -> Cancel {
        match &self.state {
            State::Started(inner, handle) => inner.with(|engine| engine.cancel(handle)),
            State::Immediate | State::Taken => Cancel::TooLate,
        }
    }

    /// Waits until the operation is over, and leaves its result.
    #[inline(always)]
    pub(crate) fn poll_end(&mut self, context: &Context<'_>) -> Poll<()> {
        if let State::Started(inner, handle) = &self.state {
            if !handle.is_complete() && !inner.poll_briefly(handle) {
                ready!(await_end(inner, handle, context));
            } else if inner.bell.has_deliveries.load(Ordering::Relaxed) {
                inner.bell.has_deliveries.store(false, Ordering::Relaxed);
                inner.run_handlers();
            }
        }
        Poll::Ready(())
    }

    /// Takes the result of an operation that is over.
    #[inline(always)]
    pub(crate) fn take(
        &mut self,
        result: impl FnOnce(&Handle) -> Result<(), Error>,
    ) -> Result<O::Output, O::Error> {
        let state = mem::replace(&mut self.state, State::Taken);
        assert!(!matches!(state, State::Taken), "the request has given its result already");
        // SAFETY: the state was not `Taken`, and now is. The engine is done with the buffer.
        let operation = unsafe { self.operation.assume_init_read() };
        let State::Started(inner, handle) = state else {
            // SAFETY: it succeeded. What is immediate has its whole result with it.
            return unsafe { operation.finish(Ok(()), None) };
        };
        let result = result(&handle);
        // The slot goes back first, because finishing may run an unpack function that panics.
        let outputs = inner.quietly(
            #[inline(always)]
            |engine| engine.requests().retire(handle),
        );
        // SAFETY: this is the operation's own result.
        unsafe { operation.finish(result, Some(outputs)) }
    }
}

impl<O: Operation, M: Threading> Future for Request<O, M> {
    type Output = Result<O::Output, O::Error>;

    fn poll(self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Self::Output> {
        let this = self.get_mut();
        ready!(this.poll_end(context));
        ready!(coop::poll_turn(context));
        Poll::Ready(this.take(result_of))
    }
}

/// The buffer's bytes do not move with the request.
impl<O: Operation, M: Threading> Unpin for Request<O, M> {}

impl<O: Operation, M: Threading> Drop for Request<O, M> {
    #[inline(always)]
    fn drop(&mut self) {
        let mut operation = || DropGuard(mem::replace(&mut self.operation, MaybeUninit::uninit()));
        match mem::replace(&mut self.state, State::Taken) {
            State::Started(inner, handle) => abandon::<O, M>(inner, handle, operation()),
            State::Immediate => drop(operation()),
            State::Taken => {}
        }
    }
}

fn await_end<M: Threading>(inner: &Inner<M>, handle: &Handle, context: &Context<'_>) -> Poll<()> {
    let waker = context.waker().clone();
    let (replaced, has_deliveries) =
        inner.drive(|engine| (engine.requests().watch(handle, waker), engine.has_deliveries()));
    drop(replaced);
    if has_deliveries {
        inner.run_handlers();
    }
    if handle.is_complete() {
        return Poll::Ready(());
    }
    if !inner.is_driven() {
        // With nobody to sleep for us, polling is the only way not to hang.
        context.waker().wake_by_ref();
    }
    coop::end_turn();
    Poll::Pending
}

#[inline(never)]
fn conclude<M: Threading>(
    inner: &Inner<M>,
    handle: Lent<'_>,
    deadline: Deadline,
) -> Result<(), Error> {
    if M::SHARED && inner.poll_briefly(&handle) {
        return result_of(&handle);
    }
    inner.conclude(&handle, deadline)
}

#[inline(never)]
fn abandon<O: Operation, M: Threading>(inner: Ptr<M>, handle: Handle, operation: DropGuard<O>) {
    if handle.is_complete() && !O::CAN_GIVE_BACK {
        return inner.with(|engine| engine.requests().release(handle));
    }
    // If the engine panicked, it might still have the buffer, so that must leak.
    let owner: ManuallyDrop<Box<dyn Send>> = ManuallyDrop::new(Box::new(operation));
    inner.with(|engine: &mut Engine| {
        if O::CAN_GIVE_BACK {
            // SAFETY: the operation owns its buffer.
            return unsafe { engine.give_back(handle, ManuallyDrop::into_inner(owner)) };
        }
        engine.withdraw_unmatched(&handle);
        engine.requests().orphan(handle, Some(ManuallyDrop::into_inner(owner)));
    });
}

/// An initialised operation that is kept only to be dropped.
struct DropGuard<O>(MaybeUninit<O>);

impl<O> Drop for DropGuard<O> {
    fn drop(&mut self) {
        // SAFETY: it is made only from the operation of a request that was not taken.
        unsafe { self.0.assume_init_drop() };
    }
}

impl<O: Operation, M: Threading> fmt::Debug for Request<O, M> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Request").field("complete", &self.is_complete()).finish_non_exhaustive()
    }
}
