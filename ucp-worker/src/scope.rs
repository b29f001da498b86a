//! Many operations on borrowed memory at once.

use std::cell::RefCell;
use std::fmt;
use std::marker::PhantomData;
use std::ptr::{self, NonNull};

use slab::Slab;
use ucp_core::{Envelope, Handle};
use ucp_tag::TagSend;
use uct_api::{Error, ErrorKind};

use crate::blocking::late_result_of;
use crate::engine::Engine;
use crate::inner::Inner;
use crate::{Cancel, Deadline, Endpoint, Local, Selector, Threading, Worker};

impl<M: Threading> Worker<M> {
    /// Runs `body`, which may start sends and receives on borrowed memory, and then waits for those
    /// that it has not waited for itself. The deadline covers them all, and works as in
    /// [`Request::wait_timeout`](crate::Request::wait_timeout). If `body` panics, they are cancelled.
    ///
    /// # Errors
    /// The first error among the operations that `body` did not wait for.
    ///
    /// # Example
    /// ```
    /// # let mut config = ucp_worker::Config::default();
    /// # config.transports.push(std::sync::Arc::new(uct_shm::Loopback::new()));
    /// # let worker = ucp_worker::Context::new(config)?.worker()?;
    /// # let neighbour = worker.connect(worker.address())?;
    /// let mut grid = *b"edge....";
    /// let (edge, halo) = grid.split_at_mut(4);
    /// worker.scope(std::time::Duration::from_secs(5), |scope| {
    ///     scope.recv(7, halo);
    ///     scope.send(&neighbour, 7, edge);
    /// })?;
    /// assert_eq!(&grid, b"edgeedge");
    /// # Ok::<(), ucp_worker::Error>(())
    /// ```
    pub fn scope<'env, R>(
        &'env self,
        deadline: impl Into<Deadline>,
        body: impl for<'scope> FnOnce(&'scope Scope<'scope, 'env, M>) -> R,
    ) -> Result<R, Error> {
        let deadline = deadline.into().resolve(self.inner.context.config().clock.now()).into();
        let frame = Frame { inner: &*self.inner, open: RefCell::default(), deadline };
        let output = body(&Scope { frame: &frame, scope: PhantomData, env: PhantomData });
        frame.conclude().map(|()| output)
    }
}

/// Owns the handles, so that forgetting a [`ScopedSend`] or a [`ScopedRecv`] changes nothing.
struct Frame<'w, M: Threading> {
    inner: &'w Inner<M>,
    open: RefCell<Slab<Handle>>,
    deadline: Deadline,
}

impl<M: Threading> Frame<'_, M> {
    fn conclude(&self) -> Result<(), Error> {
        let open = self.open.borrow();
        let on_time = open.iter().all(|(_, handle)| self.inner.wait_for(handle, self.deadline));
        // What was cancelled in time was cancelled on purpose.
        let wanted = |error: &Error| error.kind() != ErrorKind::Cancelled || error.peer().is_some();
        let error = open.iter().find_map(|(_, handle)| handle.result()?.err().filter(wanted));
        let late: Vec<usize> =
            open.iter().filter(|(_, h)| !on_time && !h.is_complete()).map(|e| e.0).collect();
        self.inner.end_now(late.iter().map(|&key| &open[key]));
        error.map_or_else(|| late.iter().try_for_each(|&key| late_result_of(&open[key])), Err)
    }

    fn wait(&self, key: usize) -> Result<Envelope, Error> {
        let result = {
            let handle = &self.open.borrow()[key];
            self.inner.conclude(handle, self.deadline).map(|()| handle.outputs().envelope)
        };
        let handle = self.open.borrow_mut().remove(key);
        self.inner.with(|engine| engine.requests().release(handle));
        result
    }
}

impl<M: Threading> Drop for Frame<'_, M> {
    fn drop(&mut self) {
        let open = self.open.get_mut();
        self.inner
            .end_now(open.iter().map(|(_, handle)| handle).filter(|handle| !handle.is_complete()));
        self.inner.with(|engine| open.drain().for_each(|handle| engine.requests().release(handle)));
    }
}

/// Starts operations on memory that is borrowed until the end of a [`Worker::scope`].
pub struct Scope<'scope, 'env: 'scope, M: Threading = Local> {
    frame: &'scope Frame<'env, M>,
    /// Both invariant, as in `std::thread::Scope`, so that a borrow cannot be shortened.
    scope: PhantomData<&'scope mut &'scope ()>,
    env: PhantomData<&'env mut &'env ()>,
}

impl<'scope, M: Threading> Scope<'scope, '_, M> {
    /// Starts to send `data`. The endpoint must be one of the scope's worker.
    pub fn send(
        &self,
        endpoint: &Endpoint<M>,
        tag: u64,
        data: &'scope [u8],
    ) -> ScopedSend<'scope, M> {
        self.start_send(endpoint, TagSend { tag, is_sync: false }, data)
    }

    /// Like [`send`](Self::send), but it completes only once a receive has matched the message.
    pub fn send_sync(
        &self,
        endpoint: &Endpoint<M>,
        tag: u64,
        data: &'scope [u8],
    ) -> ScopedSend<'scope, M> {
        self.start_send(endpoint, TagSend { tag, is_sync: true }, data)
    }

    /// Starts to receive into the front of `buffer`.
    pub fn recv(
        &self,
        selector: impl Into<Selector>,
        buffer: &'scope mut [u8],
    ) -> ScopedRecv<'scope, M> {
        let (selector, buffer) = (selector.into(), NonNull::from(buffer));
        // SAFETY: the frame ends the operation before `'scope`, and with it the borrow, ends.
        let member = self.start(|engine| Some(unsafe { engine.receive(selector, buffer.into()) }));
        ScopedRecv { member, buffer, borrow: PhantomData }
    }

    fn start_send(
        &self,
        endpoint: &Endpoint<M>,
        send: TagSend,
        data: &'scope [u8],
    ) -> ScopedSend<'scope, M> {
        let foreign = Error::new(ErrorKind::InvalidInput, "the endpoint belongs to another worker");
        ScopedSend(self.start(|engine| match ptr::eq(&*endpoint.inner, self.frame.inner) {
            // SAFETY: the frame ends the operation before `'scope`, and with it the borrow, ends.
            true => unsafe { endpoint.start(engine, send, data.into()) },
            false => Some(engine.finished(Err(foreign))),
        }))
    }

    fn start(&self, start: impl FnOnce(&mut Engine) -> Option<Handle>) -> Member<'scope, M> {
        // The handle is in the frame before any user code can run and unwind.
        let mut open = self.frame.open.borrow_mut();
        let key = self.frame.inner.with(|engine| start(engine).map(|handle| open.insert(handle)));
        Member { frame: self.frame, key }
    }
}

/// An operation of a scope. It has no key if it succeeded at once.
struct Member<'scope, M: Threading> {
    frame: &'scope Frame<'scope, M>,
    key: Option<usize>,
}

impl<M: Threading> Member<'_, M> {
    fn is_complete(&self) -> bool {
        self.key.is_none_or(|key| self.frame.open.borrow()[key].is_complete())
    }

    fn cancel(&self) -> Cancel {
        let open = self.frame.open.borrow();
        self.key.map_or(Cancel::TooLate, |key| {
            self.frame.inner.with(|engine| engine.cancel(&open[key]))
        })
    }
}

/// A send within a scope. If it is dropped, the scope waits for it.
pub struct ScopedSend<'scope, M: Threading = Local>(Member<'scope, M>);

impl<M: Threading> ScopedSend<'_, M> {
    /// See [`Request::is_complete`](crate::Request::is_complete).
    pub fn is_complete(&self) -> bool {
        self.0.is_complete()
    }

    /// See [`Request::cancel`](crate::Request::cancel).
    pub fn cancel(&self) -> Cancel {
        self.0.cancel()
    }

    /// Waits for the send, until the scope's deadline.
    ///
    /// # Errors
    /// `TimedOut` at the deadline, or why the endpoint has ended.
    pub fn wait(self) -> Result<(), Error> {
        self.0.key.map_or(Ok(()), |key| self.0.frame.wait(key).map(drop))
    }
}

/// A receive within a scope. If it is dropped, the scope waits for it.
pub struct ScopedRecv<'scope, M: Threading = Local> {
    member: Member<'scope, M>,
    buffer: NonNull<[u8]>,
    borrow: PhantomData<&'scope mut [u8]>,
}

impl<'scope, M: Threading> ScopedRecv<'scope, M> {
    /// See [`Request::is_complete`](crate::Request::is_complete).
    pub fn is_complete(&self) -> bool {
        self.member.is_complete()
    }

    /// See [`Request::cancel`](crate::Request::cancel).
    pub fn cancel(&self) -> Cancel {
        self.member.cancel()
    }

    /// Waits for the message, until the scope's deadline, and gives back the part of the buffer that
    /// holds it.
    ///
    /// # Errors
    /// `Truncated` if it does not fit, `TimedOut` at the deadline, or why nothing more can come.
    pub fn wait(mut self) -> Result<(Envelope, &'scope mut [u8]), Error> {
        let envelope =
            self.member.frame.wait(self.member.key.expect("a receive always has a key"))?;
        // SAFETY: the operation is over, so the borrow is ours again.
        Ok((envelope, &mut unsafe { self.buffer.as_mut() }[..envelope.len]))
    }
}

impl<M: Threading> fmt::Debug for Scope<'_, '_, M> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Scope").field("deadline", &self.frame.deadline).finish_non_exhaustive()
    }
}

impl<M: Threading> fmt::Debug for ScopedSend<'_, M> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ScopedSend").field("complete", &self.is_complete()).finish()
    }
}

impl<M: Threading> fmt::Debug for ScopedRecv<'_, M> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ScopedRecv").field("complete", &self.is_complete()).finish()
    }
}
