//! Reading and writing an endpoint's stream.

use ucp_am::Fill;
use uct_api::Error;

use crate::Threading;
use crate::blocking::Borrowed;
use crate::endpoint::send_from;
use crate::engine::Engine;
use crate::receive::receive_into;
use crate::{Deadline, Endpoint, RecvBuffer, RecvRequest, SendBuffer, SendRequest};

/// The stream: ordered bytes with no message boundaries, one way to the peer and one way back.
///
/// Each pair of endpoints has its own: a client's and its server's, or our nth endpoint to a worker and its nth
/// to us. An endpoint to its own worker reads what it writes. A stream has no order with tagged or active
/// messages, and they do not queue behind one that nobody reads.
impl<M: Threading> Endpoint<M> {
    /// Starts to append `buffer` to the stream. It waits while the peer has no room.
    #[inline(always)]
    pub fn stream_send<B: SendBuffer>(&self, buffer: B) -> SendRequest<B, M> {
        // SAFETY: `send_from` keeps the bytes valid.
        send_from::<B, M>(
            &self.inner,
            buffer,
            #[inline(always)]
            |engine, data| unsafe { engine.write(self.ep, data) },
        )
    }

    /// Appends `data` to the stream, and waits until it is no longer needed. The deadline works as in
    /// [`Request::wait_timeout`](crate::Request::wait_timeout).
    ///
    /// # Errors
    /// `TimedOut` at the deadline, or why the endpoint has ended.
    #[inline]
    pub fn stream_send_blocking(
        &self,
        data: &[u8],
        deadline: impl Into<Deadline>,
    ) -> Result<(), Error> {
        // SAFETY: `Borrowed` ends the operation before this frame, and with it the borrow, ends.
        let start = |engine: &mut Engine| unsafe { engine.write(self.ep, data.into()) };
        Borrowed::run(&*self.inner, start, deadline.into())
    }

    /// Ends the stream to the peer, behind what was sent. Closing the endpoint does so too.
    pub fn stream_shutdown(&self) {
        self.inner.with(|engine| engine.shut_down_stream(self.ep));
    }

    /// Starts to read the peer's stream into `buffer`. The envelope says how many bytes came: none
    /// means that the stream has ended. A read that is cancelled, late, or dropped before it has given
    /// its result gives its bytes back to the stream.
    ///
    /// A typed buffer takes only whole elements, and a tuple of such is always filled.
    #[inline(always)]
    pub fn stream_recv<B: RecvBuffer>(&self, buffer: B, fill: Fill) -> RecvRequest<B, M> {
        // SAFETY: `receive_into` keeps the room valid.
        receive_into::<B, M>(&self.inner, buffer, |engine, room| unsafe {
            match fill {
                Fill::Some if B::ELEMENT > 1 => {
                    let whole =
                        engine.streams().unread(self.pair, room.len()) / B::ELEMENT * B::ELEMENT;
                    engine.read((self.ep, self.pair), room.prefix(whole.max(B::ELEMENT)), Fill::All)
                }
                _ => engine.read((self.ep, self.pair), room, fill),
            }
        })
    }

    /// Like [`stream_recv`](Self::stream_recv), and waits until a deadline. Returns the length.
    ///
    /// # Errors
    /// `TimedOut` at the deadline, or why the endpoint has failed.
    #[inline]
    pub fn stream_recv_blocking(
        &self,
        buffer: &mut [u8],
        fill: Fill,
        deadline: impl Into<Deadline>,
    ) -> Result<usize, Error> {
        let deadline = deadline.into();
        // SAFETY: `Borrowed` ends the operation before this frame, and with it the borrow, ends.
        let start =
            |engine: &mut Engine| unsafe { engine.read((self.ep, self.pair), buffer.into(), fill) };
        let envelope = Borrowed::new(&*self.inner, self.inner.quietly(start)).conclude(deadline)?;
        Ok(envelope.len)
    }
}
