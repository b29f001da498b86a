//! The server's side of a [call](crate::Endpoint::call).

use std::fmt;
use std::future::poll_fn;
use std::pin::Pin;
use std::task::{Context, Poll};

use super::calls::{ANSWERS, never_mind, read_header, receive};
use super::messages::{Messages, Queue};
use crate::{
    ActiveMessage, Deadline, Endpoint, Error, ErrorKind, Local, SendBuffer, SendRequest, Threading,
    Worker, WorkerId,
};

/// The calls for one id, in the order in which they came. It is like [`Messages`], and one that its caller has
/// withdrawn is left out.
#[derive(Debug)]
pub struct Calls<M: Threading = Local>(Messages<M>);

impl<M: Threading> Worker<M> {
    /// Serves the [calls](Endpoint::call) for `id`, in place of a handler.
    pub fn calls(&self, id: u16) -> Calls<M> {
        Calls(Messages::new(self, id, sort))
    }
}

fn sort<M: Threading>(
    queue: &mut Queue<M>,
    new: ActiveMessage<M>,
) -> Option<[Option<ActiveMessage<M>>; 2]> {
    let position = match read_header(new.header()) {
        Some((_, false)) => {
            queue.messages.push_back(new);
            return None;
        }
        Some((number, true)) => queue
            .messages
            .iter()
            .position(|it| it.source() == new.source() && it.header() == number.to_le_bytes()),
        None => None,
    };
    Some([position.and_then(|at| queue.messages.remove(at)), Some(new)])
}

impl<M: Threading> Calls<M> {
    /// Waits for a call, or gives `None` once the worker has closed. Dropping the future loses nothing.
    pub async fn next(&mut self) -> Option<Call<M>> {
        poll_fn(|context| futures_core::Stream::poll_next(Pin::new(self), context)).await
    }
}

impl<M: Threading> futures_core::Stream for Calls<M> {
    type Item = Call<M>;

    fn poll_next(self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Option<Call<M>>> {
        self.get_mut().0.poll_message(context).map(|request| {
            let request = request?;
            let number = read_header(request.header()).map(|it| it.0);
            Some(Call { caller: request.reply_endpoint(), number, request: Some(request) })
        })
    }
}

/// A request that waits for its answer. Dropping it fails the call as [`Unhandled`](ErrorKind::Unhandled).
#[must_use = "dropping a call fails it"]
pub struct Call<M: Threading = Local> {
    caller: Endpoint<M>,
    /// Taken by the answer.
    number: Option<u64>,
    request: Option<ActiveMessage<M>>,
}

impl<M: Threading> Call<M> {
    /// Who has called: the [`peer`](Endpoint::peer) of an accepted client, or else its worker.
    pub fn source(&self) -> WorkerId {
        self.caller.peer()
    }

    /// Receives the request, if it has at most `limit` bytes.
    ///
    /// # Errors
    /// [`Limit`](ErrorKind::Limit) if it is longer, [`InvalidInput`](ErrorKind::InvalidInput) the second time, or why
    /// the caller's endpoint has ended.
    pub async fn recv_vec(&mut self, limit: usize) -> Result<Vec<u8>, Error> {
        let request = self
            .request
            .take()
            .ok_or(Error::new(ErrorKind::InvalidInput, "the request was received already"))?;
        receive(request, limit, Deadline::NEVER).await
    }

    /// Starts to send the answer. Nothing needs to wait for that, and it ends even if the caller has given up.
    pub fn answer<B: SendBuffer>(mut self, answer: B) -> SendRequest<B, M> {
        self.caller.send_active(ANSWERS, &self.number.take().unwrap_or(0).to_le_bytes(), answer)
    }
}

impl<M: Threading> Drop for Call<M> {
    fn drop(&mut self) {
        drop(self.number.map(|number| self.caller.send_active(ANSWERS, &never_mind(number), "")));
    }
}

impl<M: Threading> fmt::Debug for Call<M> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Call").field("source", &self.source()).finish_non_exhaustive()
    }
}
