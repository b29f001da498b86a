//! What each kind of request holds, and what it gives back.

use std::mem::MaybeUninit;
use std::{fmt, io};

use ucp_core::Data;
use ucp_core::{Envelope, Outputs};
use ucp_rma::AtomicWord;
use uct_api::Error;

use crate::buffer::Held;
use crate::{RecvBuffer, SendBuffer};

/// The kind of a [`Request`](crate::Request): [`Sending`], [`Receiving`], [`Probing`],
/// [`Getting`], [`Fetching`], or `()` for one that only ends, such as a flush.
pub trait Operation: Send + Sized + 'static + sealed::Sealed {
    /// What success gives.
    type Output;
    /// What failure gives.
    type Error;

    /// Makes the output. An operation that succeeded within its call has no `outputs`.
    ///
    /// # Safety
    /// The arguments must be how this operation has really ended.
    #[doc(hidden)]
    unsafe fn finish(
        self,
        result: Result<(), Error>,
        outputs: Option<Outputs>,
    ) -> Result<Self::Output, Self::Error>;

    /// Whether it may have taken a message into a buffer that is valid for as long as this value.
    #[doc(hidden)]
    const CAN_GIVE_BACK: bool = false;

    /// The word that an atomic has fetched within the call that started it.
    #[doc(hidden)]
    fn fetched(&self) -> Option<u64> {
        None
    }
}

mod sealed {
    pub trait Sealed {}

    impl<B> Sealed for super::Sending<B> {}
    impl<B> Sealed for super::Receiving<B> {}
    impl Sealed for super::Probing {}
    impl<B> Sealed for super::Getting<B> {}
    impl<W> Sealed for super::Fetching<W> {}
    impl Sealed for () {}
}

/// A send from a buffer of type `B`, which it gives back.
#[derive(Debug)]
pub struct Sending<B>(pub(crate) Held<B>);

/// A receive into a buffer of type `B`, which it gives back with the message's envelope.
#[derive(Debug)]
pub struct Receiving<B>(pub(crate) Held<B>);

/// A wait for a message, which gives its envelope and leaves it to be received.
#[derive(Debug)]
pub struct Probing(pub(crate) ());

/// A get into a buffer of type `B`, which it gives back.
#[derive(Debug)]
pub struct Getting<B> {
    pub(crate) buffer: Held<B>,
    pub(crate) len: usize,
}

/// An atomic that gives the old value of its word.
#[derive(Debug)]
pub struct Fetching<W>(pub(crate) Option<W>);

/// Has `describe` find an operation's buffer, and wraps the operation as a request keeps it. A flat buffer is wrapped
/// first, so that no later move asserts anything about its bytes. Any other is wrapped last, since that may unwind.
#[inline(always)]
pub(crate) fn prepare<O>(
    mut operation: O,
    is_flat: bool,
    describe: impl FnOnce(&mut O) -> Result<Data, Error>,
) -> (MaybeUninit<O>, Result<Data, Error>) {
    if !is_flat {
        let data = describe(&mut operation);
        return (MaybeUninit::new(operation), data);
    }
    let mut operation = MaybeUninit::new(operation);
    // SAFETY: it was just initialised.
    let data = describe(unsafe { operation.assume_init_mut() });
    (operation, data)
}

#[inline(always)]
fn with_buffer<B>(result: Result<(), Error>, buffer: B) -> Result<B, Failed<B>> {
    match result {
        Ok(()) => Ok(buffer),
        Err(error) => Err(Failed { error, buffer }),
    }
}

impl<B: SendBuffer> Operation for Sending<B> {
    type Output = B;
    type Error = Failed<B>;

    #[inline]
    unsafe fn finish(self, result: Result<(), Error>, _: Option<Outputs>) -> Result<B, Failed<B>> {
        with_buffer(result, self.0.into_buffer())
    }
}

impl<B: RecvBuffer> Operation for Receiving<B> {
    type Output = (Envelope, B);
    type Error = Failed<B>;

    const CAN_GIVE_BACK: bool = B::OWNS_ROOM;

    #[inline(always)]
    unsafe fn finish(
        self,
        result: Result<(), Error>,
        outputs: Option<Outputs>,
    ) -> Result<(Envelope, B), Failed<B>> {
        let Outputs { envelope, filled, .. } =
            outputs.expect("a receive is never over without a request");
        if let Err(error) = result
            && error.message_len().is_none()
        {
            return Err(Failed { error, buffer: self.0.into_buffer() });
        }
        // SAFETY: the ledger has counted that many bytes as written.
        let (buffer, taken) = unsafe { self.0.received(filled) };
        with_buffer(taken.and(result), buffer).map(|buffer| (envelope, buffer))
    }
}

impl<B: RecvBuffer> Operation for Getting<B> {
    type Output = B;
    type Error = Failed<B>;

    #[inline]
    unsafe fn finish(
        self,
        result: Result<(), Error>,
        outputs: Option<Outputs>,
    ) -> Result<B, Failed<B>> {
        if result.is_err() {
            return with_buffer(result, self.buffer.into_buffer());
        }
        // SAFETY: the ledger has counted that many bytes as written, or the get has copied them all at once.
        let (buffer, taken) =
            unsafe { self.buffer.received(outputs.map_or(self.len, |outputs| outputs.filled)) };
        with_buffer(taken, buffer)
    }
}

impl<W: AtomicWord> Operation for Fetching<W> {
    type Output = W;
    type Error = Error;

    #[inline]
    unsafe fn finish(
        self,
        result: Result<(), Error>,
        outputs: Option<Outputs>,
    ) -> Result<W, Error> {
        result.map(|()| self.0.unwrap_or_else(|| W::truncate(outputs.map_or(0, |it| it.fetched))))
    }

    #[inline]
    fn fetched(&self) -> Option<u64> {
        self.0.map(W::into)
    }
}

impl Operation for Probing {
    type Output = Envelope;
    type Error = Error;

    unsafe fn finish(
        self,
        result: Result<(), Error>,
        outputs: Option<Outputs>,
    ) -> Result<Envelope, Error> {
        result.map(|()| outputs.expect("a probe is never over without a request").envelope)
    }
}

impl Operation for () {
    type Output = ();
    type Error = Error;

    unsafe fn finish(self, result: Result<(), Error>, _: Option<Outputs>) -> Result<(), Error> {
        result
    }
}

/// An error, and the buffer that comes back with it. `?` turns it into an [`Error`].
#[non_exhaustive]
pub struct Failed<B> {
    /// What went wrong.
    pub error: Error,
    /// The buffer. After a truncation it holds the first part of the message.
    pub buffer: B,
}

impl<B> fmt::Debug for Failed<B> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Debug::fmt(&self.error, f)
    }
}

impl<B> fmt::Display for Failed<B> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(&self.error, f)
    }
}

impl<B> std::error::Error for Failed<B> {}

impl<B> From<Failed<B>> for Error {
    fn from(failed: Failed<B>) -> Self {
        failed.error
    }
}

impl<B> From<Failed<B>> for io::Error {
    fn from(failed: Failed<B>) -> Self {
        failed.error.into()
    }
}
