//! Receiving, probing and claiming.

use std::fmt;
use std::mem::MaybeUninit;
use std::ops::ControlFlow;
use std::ptr::NonNull;

use ucp_core::{Envelope, Handle};
use ucp_tag::Claim;
use uct_api::{Error, ErrorKind, Payload};

use crate::blocking::Borrowed;
use crate::engine::Engine;
use crate::inner::Ptr;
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
    #[inline]
    pub fn recv_blocking(
        &self,
        selector: impl Into<Selector>,
        buffer: &mut [u8],
        deadline: impl Into<Deadline>,
    ) -> Result<Envelope, Error> {
        let (selector, deadline) = (selector.into(), deadline.into());
        let start = |engine: &mut Engine| {
            let wanted = (selector.tags, buffer.len());
            let copy = |bytes: &[u8], _| _ = Payload::from(bytes).copy_to_slice(buffer);
            match engine
                .has_unexpected()
                .then(|| engine.take_oldest::<false>(wanted, copy))
                .flatten()
            {
                Some(envelope) => ControlFlow::Break(envelope),
                // SAFETY: `Borrowed` ends the operation before this frame, and with it the borrow, ends.
                None => ControlFlow::Continue(unsafe { engine.receive(selector, buffer.into()) }),
            }
        };
        match self.inner.quietly(start) {
            ControlFlow::Break(envelope) => Ok(envelope),
            ControlFlow::Continue(handle) => Borrowed::new(&*self.inner, handle).conclude(deadline),
        }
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
        let claim = self.take();
        // SAFETY: `receive_into` keeps the room valid.
        receive_into::<B, M>(&self.inner, buffer, |engine, room| unsafe {
            engine.receive_claimed(claim, room)
        })
    }

    /// Starts to receive the message into a new vector of its length. The sender chooses that
    /// length, so look at the [`envelope`](Self::envelope) first unless you trust it.
    pub fn recv_vec(self) -> RecvRequest<Vec<u8>, M> {
        let mut buffer = Vec::new();
        if buffer.try_reserve_exact(self.envelope.len).is_ok() {
            return self.recv(buffer);
        }
        let error = Error::new(ErrorKind::Limit, "there is no memory for a message this long");
        let handle = self.inner.with(|engine| engine.finished(Err(error)));
        Request::new(&self.inner, Some(handle), MaybeUninit::new(Receiving(buffer)))
    }

    /// Receives the message into the front of `buffer`. The deadline works as in
    /// [`Request::wait_timeout`].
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
    start: impl FnOnce(&mut Engine, NonNull<[u8]>) -> Handle,
) -> RecvRequest<B, M> {
    let mut operation = MaybeUninit::new(Receiving(buffer));
    // SAFETY: it was just initialised.
    let room = unsafe { operation.assume_init_mut() }.0.room();
    let handle = inner.post(
        #[inline(always)]
        |engine| start(engine, room),
    );
    Request::new(inner, Some(handle), operation)
}
