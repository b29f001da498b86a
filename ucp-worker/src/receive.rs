//! Receiving, probing and claiming.

use std::collections::TryReserveError;
use std::fmt;
use std::mem::MaybeUninit;
use std::ops::ControlFlow;

use ucp_core::Data;
use ucp_core::{Envelope, Handle};
use ucp_rma::Plain;
use ucp_tag::Claim;
use uct_api::{Error, ErrorKind};

use crate::Typed;
use crate::blocking::Borrowed;
use crate::buffer::Held;
use crate::engine::{Engine, Receipt};
use crate::inner::Ptr;
use crate::operation;
use crate::{Deadline, Endpoint, Local, Probing, Receiving, RecvBuffer, RecvRequest, Request};
use crate::{Selector, Threading, Worker};

/// Receiving. A message goes to the oldest receive that selects it, and a receive takes the oldest
/// message that it selects. One that is longer than the buffer fills it, and the receive fails as
/// [`Truncated`](ErrorKind::Truncated).
impl<M: Threading> Worker<M> {
    /// Starts to receive into `buffer`. A `Vec` offers its capacity, and comes back with the
    /// message's length.
    #[inline(always)]
    pub fn recv<B: RecvBuffer>(
        &self,
        selector: impl Into<Selector>,
        buffer: B,
    ) -> RecvRequest<B, M> {
        let selector = selector.into();
        // SAFETY: `receive_into` keeps the room valid.
        receive_into::<B, M>(
            &self.inner,
            buffer,
            #[inline(always)]
            |engine, room| unsafe { engine.receive(selector, room) },
        )
    }

    /// Like [`recv`](Self::recv), from one peer only: see [`Selector::sent_by`].
    #[inline]
    pub fn recv_from<B: RecvBuffer>(
        &self,
        endpoint: &Endpoint<M>,
        selector: impl Into<Selector>,
        buffer: B,
    ) -> RecvRequest<B, M> {
        self.recv(selector.into().sent_by(endpoint), buffer)
    }

    /// Waits for a message and receives it into the front of `buffer`. The deadline works as in
    /// [`Request::wait_timeout`].
    ///
    /// # Errors
    /// `Truncated` if it does not fit, `TimedOut` at the deadline, or why nothing more can come.
    #[inline]
    pub fn recv_blocking(
        &self,
        selector: impl Into<Selector>,
        buffer: &mut [u8],
        deadline: impl Into<Deadline>,
    ) -> Result<Envelope, Error> {
        let (selector, deadline) = (selector.into(), deadline.into());
        let receipt = self.inner.with(|engine| {
            // SAFETY: `Borrowed` ends the operation before this frame, and with it the borrow, ends.
            match unsafe { engine.receive_now(selector, buffer.into()) } {
                Receipt::Now(envelope) => ControlFlow::Break(envelope),
                Receipt::Started(handle) | Receipt::Posted(handle) => {
                    ControlFlow::Continue(Borrowed::new(&*self.inner, handle))
                }
            }
        });
        match receipt {
            ControlFlow::Break(envelope) => Ok(envelope),
            ControlFlow::Continue(receive) => receive.conclude(deadline),
        }
    }
}

/// Receiving a message of unknown length, of up to `limit` bytes. A longer one gives [`Limit`](ErrorKind::Limit), and
/// stays for another receive or a [`claim`](Self::claim). Receives that are posted take their messages first.
impl<M: Threading> Worker<M> {
    /// Waits for a message, and receives it into a new vector. Dropping the future loses nothing.
    ///
    /// # Errors
    /// If the message is too long, or as [`recv`](Self::recv).
    pub async fn recv_vec(
        &self,
        selector: impl Into<Selector>,
        limit: usize,
    ) -> Result<(Envelope, Vec<u8>), Error> {
        self.recv_typed_vec(selector, limit).await
    }

    /// The same for elements of any type. The limit is still in bytes.
    ///
    /// # Errors
    /// Also if the length is no multiple of the size of `T`.
    pub async fn recv_typed_vec<T: Plain>(
        &self,
        selector: impl Into<Selector>,
        limit: usize,
    ) -> Result<(Envelope, Vec<T>), Error> {
        let selector = selector.into();
        crate::coop::turn().await;
        loop {
            if let Some(message) = self.claim_up_to(selector, limit) {
                let (envelope, Typed(elements)) = message?.recv_typed_vec().await?;
                return Ok((envelope, elements));
            }
            self.probe(selector).await?;
        }
    }

    /// Like [`recv_vec`](Self::recv_vec), and blocks. The deadline works as in [`Request::wait_timeout`].
    ///
    /// # Errors
    /// As there.
    pub fn recv_vec_blocking(
        &self,
        selector: impl Into<Selector>,
        limit: usize,
        deadline: impl Into<Deadline>,
    ) -> Result<(Envelope, Vec<u8>), Error> {
        let (selector, deadline): (_, Deadline) =
            (selector.into(), self.inner.resolve(deadline.into()).into());
        let message = self.inner.retry(
            deadline,
            || self.claim_up_to(selector, limit),
            |engine| engine.await_message(selector),
        )??;
        Ok(message.recv_vec().wait_timeout(deadline)?)
    }

    fn claim_up_to(&self, selector: Selector, limit: usize) -> Option<Result<Message<M>, Error>> {
        let claim = self.inner.drive(|engine| {
            engine.look(|engine| match engine.probe(selector)? {
                Envelope { len, source, .. } if len > limit => Some(Err(Error::new(
                    ErrorKind::Limit,
                    "the next message is longer than the receive's limit",
                )
                .with_peer(source))),
                _ => engine.claim(selector).map(Ok),
            })
        })?;
        Some(claim.map(|claim| Message {
            inner: self.inner.clone(),
            envelope: claim.envelope(),
            claim: Some(claim),
        }))
    }
}

/// Looking before receiving.
impl<M: Threading> Worker<M> {
    /// The envelope of the message that a receive would take now, after one round of progress.
    pub fn try_probe(&self, selector: impl Into<Selector>) -> Option<Envelope> {
        let selector = selector.into();
        self.inner.drive(|engine| engine.look(|engine| engine.probe(selector)))
    }

    /// Completes when there is a message that a receive would take, and leaves it there.
    pub fn probe(&self, selector: impl Into<Selector>) -> Request<Probing, M> {
        let selector = selector.into();
        let handle = self.inner.with(|engine| engine.await_message(selector));
        Request::new(&self.inner, Some(handle), MaybeUninit::new(Probing(())))
    }

    /// Like [`try_probe`](Self::try_probe), but takes the message, so that no other receive can.
    pub fn try_claim(&self, selector: impl Into<Selector>) -> Option<Message<M>> {
        let selector = selector.into();
        let claim = self.inner.drive(|engine| engine.look(|engine| engine.claim(selector)))?;
        Some(Message { inner: self.inner.clone(), envelope: claim.envelope(), claim: Some(claim) })
    }

    /// Waits for a message and takes it. Dropping the future loses nothing, so it is safe in
    /// `select!`.
    ///
    /// # Errors
    /// Why nothing more can come.
    pub async fn claim(&self, selector: impl Into<Selector>) -> Result<Message<M>, Error> {
        let selector = selector.into();
        crate::coop::turn().await;
        loop {
            if let Some(message) = self.try_claim(selector) {
                return Ok(message);
            }
            self.probe(selector).await?;
        }
    }

    /// Waits for a message and takes it.
    ///
    /// # Errors
    /// `TimedOut` at the deadline, or why nothing more can come.
    pub fn claim_blocking(
        &self,
        selector: impl Into<Selector>,
        deadline: impl Into<Deadline>,
    ) -> Result<Message<M>, Error> {
        let selector = selector.into();
        self.inner.retry(
            deadline.into(),
            || self.try_claim(selector),
            |e| e.await_message(selector),
        )
    }
}

/// A message that was claimed, and waits to be received. Dropping it discards the message.
#[must_use = "dropping a message discards it"]
pub struct Message<M: Threading = Local> {
    inner: Ptr<M>,
    envelope: Envelope,
    /// Taken when the message is received.
    claim: Option<Claim>,
}

impl<M: Threading> Message<M> {
    /// The message's tag, length and source.
    pub fn envelope(&self) -> Envelope {
        self.envelope
    }

    /// Starts to receive the message into `buffer`.
    pub fn recv<B: RecvBuffer>(mut self, buffer: B) -> RecvRequest<B, M> {
        let claim = &mut self.claim; // SAFETY: `receive_into` keeps the room valid.
        receive_into::<B, M>(&self.inner, buffer, |engine, room| unsafe {
            engine.receive_claimed(claim.take().expect("a message is received once"), room)
        })
    }

    /// Starts to receive the message into a new vector of its length. The sender chooses that
    /// length, so look at the [`envelope`](Self::envelope) first unless you trust it.
    pub fn recv_vec(self) -> RecvRequest<Vec<u8>, M> {
        let len = self.envelope.len;
        self.recv_reserved(Vec::new(), |buffer| buffer.try_reserve_exact(len))
    }

    /// The same for elements of any type.
    pub fn recv_typed_vec<T: Plain>(self) -> RecvRequest<Typed<Vec<T>>, M> {
        let len = self.envelope.len.div_ceil(<Typed<Vec<T>>>::ELEMENT);
        self.recv_reserved(Typed(Vec::new()), |buffer| buffer.0.try_reserve_exact(len))
    }

    fn recv_reserved<B: RecvBuffer>(
        self,
        mut buffer: B,
        reserve: impl FnOnce(&mut B) -> Result<(), TryReserveError>,
    ) -> RecvRequest<B, M> {
        if reserve(&mut buffer).is_ok() {
            return self.recv(buffer);
        }
        no_memory_for(&self.inner, buffer)
    }

    /// Receives the message into the front of `buffer`. The deadline works as in
    /// [`Request::wait_timeout`].
    ///
    /// # Errors
    /// `Truncated` if it does not fit, `TimedOut` at the deadline, or why nothing more can come.
    pub fn recv_blocking(
        mut self,
        buffer: &mut [u8],
        deadline: impl Into<Deadline>,
    ) -> Result<Envelope, Error> {
        let (claim, deadline) = (self.take(), deadline.into());
        // SAFETY: `Borrowed` ends the operation before this frame, and with it the borrow, ends.
        let start = |engine: &mut Engine| unsafe { engine.receive_claimed(claim, buffer.into()) };
        Borrowed::new(&*self.inner, self.inner.quietly(start)).conclude(deadline)
    }

    fn take(&mut self) -> Claim {
        self.claim.take().expect("a message is received once")
    }
}

impl<M: Threading> Drop for Message<M> {
    fn drop(&mut self) {
        if let Some(claim) = self.claim.take() {
            self.inner.with(|engine| engine.discard(claim));
        }
    }
}

impl<M: Threading> fmt::Debug for Message<M> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Message").field(&self.envelope).finish()
    }
}

/// Starts a receive into a buffer's room, which stays valid until the operation is over: the request
/// keeps the buffer, or the worker after it, and `RecvBuffer` keeps the room in place.
#[inline(always)]
pub(crate) fn receive_into<B: RecvBuffer, M: Threading>(
    inner: &Ptr<M>,
    buffer: B,
    start: impl FnOnce(&mut Engine, Data) -> Handle,
) -> RecvRequest<B, M> {
    let held = Held::new(buffer, B::HAS_FLAT_ROOM);
    let (operation, room) =
        operation::prepare(Receiving(held), B::HAS_FLAT_ROOM, |it| it.0.target(usize::MAX));
    let handle = match room {
        Ok(room) => inner.post(
            #[inline(always)]
            |engine| start(engine, room),
        ),
        Err(error) => inner.post(|engine| engine.finished(Err(error))),
    };
    Request::new(inner, Some(handle), operation)
}

/// A receive that has failed for lack of room.
pub(crate) fn no_memory_for<B: RecvBuffer, M: Threading>(
    inner: &Ptr<M>,
    buffer: B,
) -> RecvRequest<B, M> {
    let error = Error::new(ErrorKind::Limit, "there is no memory for a message this long");
    receive_into::<B, M>(inner, buffer, |engine, _| engine.finished(Err(error)))
}
