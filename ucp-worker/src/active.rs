//! Sending active messages, and what a handler is given.

use std::fmt;
use std::num::NonZeroI32;

use ucp_am::{AmFlags, Delivery};
use ucp_core::Data;
use ucp_core::{Envelope, Handle};
use uct_api::{Error, WorkerId, out_of_line};

use crate::blocking::Borrowed;
use crate::endpoint::send_from;
use crate::engine::Engine;
use crate::inner::{Inner, Ptr};
use crate::receive::no_memory_for;
use crate::receive::receive_into;
use crate::{Deadline, Endpoint, Local, RecvBuffer, RecvRequest, SendBuffer};
use crate::{SendRequest, Threading};

/// Active messages. Those of one endpoint reach their handlers in the order sent.
impl<M: Threading> Endpoint<M> {
    /// Starts to send `data`, of any length, to the peer's handler for `id`. `header` is copied at
    /// once, and may have up to [`MAX_HEADER`](crate::MAX_HEADER) bytes. Long data waits until the
    /// handler receives or drops it. The send then fails as [`Unhandled`](crate::ErrorKind::Unhandled) if there is
    /// no handler, or that panics or [rejects](ActiveMessage::reject) it.
    #[inline(always)]
    pub fn send_active<B: SendBuffer>(&self, id: u16, header: &[u8], data: B) -> SendRequest<B, M> {
        self.send_flagged((id, AmFlags::default(), header), data)
    }

    #[inline(always)]
    pub(crate) fn send_flagged<B: SendBuffer>(
        &self,
        header: (u16, AmFlags, &[u8]),
        data: B,
    ) -> SendRequest<B, M> {
        // SAFETY: `send_from` keeps the bytes valid.
        send_from::<B, M>(
            &self.inner,
            data,
            #[inline(always)]
            |engine, data| unsafe { self.start_active(engine, header, data) },
        )
    }

    /// Like [`send_active`](Self::send_active), and waits until `data` is no longer needed. The
    /// deadline works as in [`Request::wait_timeout`](crate::Request::wait_timeout).
    ///
    /// # Errors
    /// If the header is too long or a long message is not handled, `TimedOut` at the deadline, or why the endpoint has
    /// ended.
    #[inline]
    pub fn send_active_blocking(
        &self,
        id: u16,
        header: &[u8],
        data: &[u8],
        deadline: impl Into<Deadline>,
    ) -> Result<(), Error> {
        // SAFETY: `Borrowed` ends the operation before this frame, and with it the borrow, ends.
        let start = |engine: &mut Engine| unsafe {
            self.start_active(engine, (id, AmFlags::default(), header), data.into())
        };
        Borrowed::run(&*self.inner, start, deadline.into())
    }

    /// # Safety
    /// As [`Engine::send_active`].
    #[inline(always)]
    unsafe fn start_active(
        &self,
        engine: &mut Engine,
        header: (u16, AmFlags, &[u8]),
        data: Data,
    ) -> Option<Handle> {
        // SAFETY: the caller's promise.
        unsafe {
            if let Some(bytes) = data.flat()
                && engine.send_active_short(self.ep, header, bytes.as_ref())
            {
                return None;
            }
            Some(out_of_line(move || engine.send_active(self.ep, header, data)))
        }
    }
}

/// An active message that has come. Its handler may keep it, and receive its data later. Until it is
/// dropped it counts as an unexpected message, and its bytes do not move.
pub struct ActiveMessage<M: Threading = Local> {
    pub(crate) inner: Ptr<M>,
    /// Taken only when the value is consumed.
    delivery: Option<Delivery>,
}

impl<M: Threading> ActiveMessage<M> {
    #[inline]
    pub(crate) fn new(inner: Ptr<M>, delivery: Delivery) -> Self {
        Self { inner, delivery: Some(delivery) }
    }

    /// The id that it was sent to.
    #[inline]
    pub fn id(&self) -> u16 {
        self.delivery().id()
    }

    /// The worker that sent it.
    #[inline]
    pub fn source(&self) -> WorkerId {
        self.delivery().pair().peer
    }

    /// The header.
    #[inline]
    pub fn header(&self) -> &[u8] {
        self.delivery().parts().0
    }

    /// The data, if it came with the message. It did not if it is longer than the eager limit: then [`recv`](Self::recv) fetches it.
    #[inline]
    pub fn data(&self) -> Option<&[u8]> {
        let delivery = self.delivery();
        delivery.rts().is_none().then(|| delivery.parts().1)
    }

    /// The length of the data, wherever it is. The sender chooses it.
    #[inline]
    pub fn data_len(&self) -> usize {
        let delivery = self.delivery();
        delivery.rts().map_or(delivery.parts().1.len(), |rts| rts.len)
    }

    /// An endpoint back to the sender. It works for as long as the endpoint that the message was sent
    /// on is open: closing either ends both, and dropping this one does nothing.
    #[inline]
    pub fn reply_endpoint(&self) -> Endpoint<M> {
        Endpoint::for_replies(&self.inner, (self.delivery().ep(), self.delivery().pair()))
    }

    /// Starts to receive the data into `buffer`, as [`Worker::recv`](crate::Worker::recv) would. The
    /// envelope's tag is the id.
    pub fn recv<B: RecvBuffer>(mut self, buffer: B) -> RecvRequest<B, M> {
        self.count();
        let delivery = &mut self.delivery;
        // SAFETY: `receive_into` keeps the room valid.
        receive_into::<B, M>(&self.inner, buffer, |engine, room| unsafe {
            engine.receive_active(delivery.take().expect("it is there until now"), room)
        })
    }

    /// Starts to receive the data into a new vector. The sender chooses its length, so look at
    /// [`data_len`](Self::data_len) first unless you trust it.
    pub fn recv_vec(self) -> RecvRequest<Vec<u8>, M> {
        let mut buffer = Vec::new();
        if buffer.try_reserve_exact(self.data_len()).is_ok() {
            return self.recv(buffer);
        }
        let failed = no_memory_for(&self.inner, buffer);
        self.reject();
        failed
    }

    /// Receives the data into the front of `buffer`. The deadline works as in
    /// [`Request::wait_timeout`](crate::Request::wait_timeout).
    ///
    /// # Errors
    /// `Truncated` if it does not fit, `TimedOut` at the deadline, or why the endpoint has ended.
    pub fn recv_blocking(
        mut self,
        buffer: &mut [u8],
        deadline: impl Into<Deadline>,
    ) -> Result<Envelope, Error> {
        let (deadline, delivery) = (deadline.into(), self.take());
        // SAFETY: `Borrowed` ends the operation before this frame, and with it the borrow, ends.
        let start = |engine: &mut Engine| unsafe { engine.receive_active(delivery, buffer.into()) };
        Borrowed::new(&*self.inner, self.inner.quietly(start)).conclude(deadline)
    }

    /// Turns the message down. If its data is still with the sender, the send fails as
    /// [`Unhandled`](crate::ErrorKind::Unhandled). Dropping the message lets the send succeed instead.
    pub fn reject(self) {
        self.refuse(NonZeroI32::new(1));
    }

    /// A handler that has said no gives a code.
    #[cold]
    pub(crate) fn refuse(mut self, code: Option<NonZeroI32>) {
        let delivery = self.take();
        self.inner.with(|engine| engine.reject_delivery(delivery, code));
    }

    /// Takes the message out, to give it to the engine.
    fn take(&mut self) -> Delivery {
        self.count();
        self.delivery.take().expect("it is there until the value is consumed")
    }

    fn count(&self) {
        self.inner.handlers(|handlers, engine| handlers.count(engine, self.delivery()));
    }

    #[inline]
    pub(crate) fn delivery(&self) -> &Delivery {
        self.delivery.as_ref().expect("it is there until the value is consumed")
    }
}

impl<M: Threading> Drop for ActiveMessage<M> {
    #[inline(always)]
    fn drop(&mut self) {
        let Some(delivery) = self.delivery.take() else { return };
        if let Some(counted) = self.inner.handlers_alone(
            #[inline(always)]
            |handlers| handlers.take_back(delivery),
        ) {
            release(&self.inner, counted);
        }
    }
}

/// A send whose data is still with it fails if it is a panic that drops its message.
#[inline(never)]
fn release<M: Threading>(inner: &Inner<M>, delivery: Delivery) {
    inner.with(|engine| match delivery.flags().rndv && std::thread::panicking() {
        true => engine.reject_delivery(delivery, None),
        false => engine.release_delivery(delivery),
    });
}

impl<M: Threading> fmt::Debug for ActiveMessage<M> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut fields = f.debug_struct("ActiveMessage");
        fields.field("id", &self.id()).field("data_len", &self.data_len()).finish_non_exhaustive()
    }
}
