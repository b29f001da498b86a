//! An endpoint's stream behind the I/O traits.

use std::pin::Pin;
use std::task::{Context, Poll, ready};
use std::{fmt, io};

use uct_api::Error;

use crate::coop;
use crate::worker::event;
use crate::{Deadline, Endpoint, Fill, Local, Request, SendRequest, Threading};

/// The most that a write takes as a copy when the peer is behind.
const MAX_COPY: usize = 64 << 10;

/// An endpoint's stream as [`io::Read`] and [`io::Write`], and as the `AsyncRead` and `AsyncWrite` of
/// the features `tokio` and `futures-io`.
///
/// Dropping a future of these loses no bytes. Shutting down ends only our direction.
pub struct Stream<M: Threading = Local> {
    // The requests are dropped before the endpoint starts to close.
    readable: Option<Request<(), M>>,
    writing: Option<SendRequest<Vec<u8>, M>>,
    flushing: Option<Request<(), M>>,
    endpoint: Endpoint<M>,
}

impl<M: Threading> From<Endpoint<M>> for Stream<M> {
    fn from(endpoint: Endpoint<M>) -> Self {
        Self { readable: None, writing: None, flushing: None, endpoint }
    }
}

impl<M: Threading> Stream<M> {
    /// The endpoint, which can still be used for everything else.
    pub fn endpoint(&self) -> &Endpoint<M> {
        &self.endpoint
    }

    /// Reads some bytes, or none at the stream's end.
    pub fn poll_recv(
        &mut self,
        context: &mut Context<'_>,
        target: &mut [u8],
    ) -> Poll<Result<usize, Error>> {
        ready!(coop::poll_turn(context));
        let (inner, reader) = (&self.endpoint.inner, (self.endpoint.ep, self.endpoint.pair));
        while !target.is_empty() {
            if let Some(read) = inner.with(|engine| engine.try_read(reader, target)) {
                self.readable = None;
                return Poll::Ready(read);
            }
            if self.readable.is_none() {
                self.readable = Some(event::<M>(inner, |engine| engine.await_bytes(reader)));
            }
            ready!(poll_slot(&mut self.readable, context)).transpose()?;
        }
        Poll::Ready(Ok(0))
    }

    /// Writes some of `data`, and says how much.
    pub fn poll_send(
        &mut self,
        context: &mut Context<'_>,
        data: &[u8],
    ) -> Poll<Result<usize, Error>> {
        ready!(coop::poll_turn(context));
        ready!(self.poll_written(context))?;
        self.flushing = None;
        let endpoint = &self.endpoint;
        let sent = endpoint.inner.with(|engine| engine.try_write(endpoint.ep, data));
        if sent > 0 || data.is_empty() {
            return Poll::Ready(Ok(sent));
        }
        let copy = &data[..data.len().min(MAX_COPY)];
        self.writing = Some(endpoint.stream_send(copy.to_vec()));
        match self.poll_written(context) {
            Poll::Ready(Err(error)) => Poll::Ready(Err(error)),
            _ => Poll::Ready(Ok(copy.len())),
        }
    }

    /// Ready once everything that was written has reached the peer's worker.
    pub fn poll_delivered(&mut self, context: &mut Context<'_>) -> Poll<Result<(), Error>> {
        ready!(self.poll_written(context))?;
        self.flushing.get_or_insert_with(|| self.endpoint.flush());
        poll_slot(&mut self.flushing, context).map(|result| result.unwrap_or(Ok(())))
    }

    fn poll_written(&mut self, context: &mut Context<'_>) -> Poll<Result<(), Error>> {
        poll_slot(&mut self.writing, context).map(|result| Ok(result.transpose().map(drop)?))
    }

    #[cfg(any(feature = "tokio", feature = "futures-io"))]
    fn poll_end(&mut self, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        ready!(self.poll_written(context))?;
        self.endpoint.stream_shutdown();
        Poll::Ready(Ok(()))
    }

    fn wait_written(&mut self) -> Result<(), Error> {
        Ok(self.writing.take().map(Request::wait).transpose().map(drop)?)
    }
}

/// Polls the future in `slot`, if there is one, and takes it out when it is ready.
fn poll_slot<F: Future + Unpin>(
    slot: &mut Option<F>,
    context: &mut Context<'_>,
) -> Poll<Option<F::Output>> {
    let Some(future) = slot else { return Poll::Ready(None) };
    let output = ready!(Pin::new(future).poll(context));
    *slot = None;
    Poll::Ready(Some(output))
}

/// Nothing in it is ever pinned.
impl<M: Threading> Unpin for Stream<M> {}

impl<M: Threading> io::Read for Stream<M> {
    fn read(&mut self, target: &mut [u8]) -> io::Result<usize> {
        self.readable = None;
        Ok(self.endpoint.stream_recv_blocking(target, Fill::Some, Deadline::NEVER)?)
    }
}

impl<M: Threading> io::Write for Stream<M> {
    fn write(&mut self, data: &[u8]) -> io::Result<usize> {
        self.wait_written()?;
        self.flushing = None;
        self.endpoint.stream_send_blocking(data, Deadline::NEVER)?;
        Ok(data.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        self.wait_written()?;
        Ok(self.endpoint.flush().wait()?)
    }
}

#[cfg(feature = "tokio")]
impl<M: Threading> ::tokio::io::AsyncRead for Stream<M> {
    fn poll_read(
        self: Pin<&mut Self>,
        context: &mut Context<'_>,
        target: &mut ::tokio::io::ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        // A bound on what has to be zeroed first.
        let room = target.initialize_unfilled_to(target.remaining().min(MAX_COPY));
        let len = ready!(self.get_mut().poll_recv(context, room))?;
        target.advance(len);
        Poll::Ready(Ok(()))
    }
}

#[cfg(feature = "tokio")]
impl<M: Threading> ::tokio::io::AsyncWrite for Stream<M> {
    fn poll_write(
        self: Pin<&mut Self>,
        context: &mut Context<'_>,
        data: &[u8],
    ) -> Poll<io::Result<usize>> {
        self.get_mut().poll_send(context, data).map_err(Into::into)
    }

    fn poll_flush(self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        self.get_mut().poll_delivered(context).map_err(Into::into)
    }

    fn poll_shutdown(self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        self.get_mut().poll_end(context)
    }
}

#[cfg(feature = "futures-io")]
impl<M: Threading> futures_io::AsyncRead for Stream<M> {
    fn poll_read(
        self: Pin<&mut Self>,
        context: &mut Context<'_>,
        target: &mut [u8],
    ) -> Poll<io::Result<usize>> {
        self.get_mut().poll_recv(context, target).map_err(Into::into)
    }
}

#[cfg(feature = "futures-io")]
impl<M: Threading> futures_io::AsyncWrite for Stream<M> {
    fn poll_write(
        self: Pin<&mut Self>,
        context: &mut Context<'_>,
        data: &[u8],
    ) -> Poll<io::Result<usize>> {
        self.get_mut().poll_send(context, data).map_err(Into::into)
    }

    fn poll_flush(self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        self.get_mut().poll_delivered(context).map_err(Into::into)
    }

    fn poll_close(self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        self.get_mut().poll_end(context)
    }
}

impl<M: Threading> fmt::Debug for Stream<M> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Stream").field(&self.endpoint).finish()
    }
}
