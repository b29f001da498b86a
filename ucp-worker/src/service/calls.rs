//! The caller's side of a request and its answer.
//!
//! Both are active messages, whose header is the call's number. With one more byte, a request withdraws its call, and
//! an answer says that there will be none.

use std::collections::HashMap;
use std::pin::Pin;
use std::task::{Context, Poll, Waker};

use super::before;
use crate::engine::Engine;
use crate::inner::Inner;
use crate::{ActiveMessage, Deadline, Endpoint, Error, ErrorKind, SendBuffer, Threading, WorkerId};

/// The longest answer that a [call](Endpoint::call) takes.
pub const MAX_ANSWER: usize = 1 << 30;
/// The id of answers.
pub(super) const ANSWERS: u16 = u16::MAX;

const LATE: Error = Error::new(ErrorKind::TimedOut, "the call had no answer by its deadline");

pub(super) fn never_mind(number: u64) -> Vec<u8> {
    [&number.to_le_bytes()[..], &[0]].concat()
}

/// The number in a header, and whether that is a [`never_mind`].
pub(super) fn read_header(header: &[u8]) -> Option<(u64, bool)> {
    let (number, rest) = header.split_first_chunk()?;
    Some((u64::from_le_bytes(*number), !rest.is_empty()))
}

enum Slot<M: Threading> {
    Waiting(Option<Waker>),
    Answered(ActiveMessage<M>),
}

/// A worker's calls that wait for their answers.
pub(crate) struct Awaited<M: Threading> {
    slots: HashMap<(WorkerId, u64), Slot<M>>,
    count: u64,
}

impl<M: Threading> Default for Awaited<M> {
    fn default() -> Self {
        Self { slots: HashMap::new(), count: 0 }
    }
}

/// An answer that nobody waits for is dropped, which also ends its send.
fn take_answer<M: Threading>(answer: ActiveMessage<M>) {
    let (inner, key) =
        (answer.inner.clone(), read_header(answer.header()).map(|it| (answer.source(), it.0)));
    let mut awaited = inner.calls.lock();
    let Some(slot @ Slot::Waiting(_)) = key.and_then(|key| awaited.slots.get_mut(&key)) else {
        return;
    };
    let before = std::mem::replace(slot, Slot::Answered(answer));
    drop(awaited);
    if let Slot::Waiting(Some(waker)) = before {
        waker.wake();
    }
}

/// A call's place among the awaited. Dropping it unanswered withdraws the call.
struct Ticket<'a, M: Threading> {
    endpoint: &'a Endpoint<M>,
    id: u16,
    number: u64,
}

impl<'a, M: Threading> Ticket<'a, M> {
    fn new(endpoint: &'a Endpoint<M>, id: u16) -> Self {
        let inner: &Inner<M> = &endpoint.inner;
        inner.set_own_handler(ANSWERS, take_answer);
        let mut awaited = inner.calls.lock();

        awaited.count += 1;
        let number = awaited.count;
        awaited.slots.insert((endpoint.peer(), number), Slot::Waiting(None));
        Self { endpoint, id, number }
    }

    fn poll(&self, context: &Context<'_>) -> Option<ActiveMessage<M>> {
        let (key, mut awaited) =
            ((self.endpoint.peer(), self.number), self.endpoint.inner.calls.lock());
        if let Slot::Waiting(waker) = awaited.slots.get_mut(&key)? {
            *waker = Some(context.waker().clone());
            return None;
        }
        match awaited.slots.remove(&key)? {
            Slot::Answered(answer) => Some(answer),
            Slot::Waiting(_) => None,
        }
    }
}

impl<M: Threading> Drop for Ticket<'_, M> {
    fn drop(&mut self) {
        let slot =
            self.endpoint.inner.calls.lock().slots.remove(&(self.endpoint.peer(), self.number));
        if matches!(slot, Some(Slot::Waiting(_))) {
            drop(self.endpoint.send_active(self.id, &never_mind(self.number), ""));
        }
    }
}

impl<M: Threading> Endpoint<M> {
    /// Sends a request to the peer's [`calls`](crate::Worker::calls) for `id`, and gives its answer.
    ///
    /// At the deadline, or if the future is dropped, the call is withdrawn: the server drops it unless it has taken it,
    /// and a late answer is dropped here. Answers come to the id 65,535, so a worker that calls must leave that alone.
    ///
    /// # Errors
    /// [`TimedOut`](ErrorKind::TimedOut); [`Unhandled`](ErrorKind::Unhandled) if the server drops the call;
    /// [`Limit`](ErrorKind::Limit) for an answer of more than [`MAX_ANSWER`] bytes; or why the endpoint has ended.
    ///
    /// # Example
    /// ```
    /// # use std::time::Duration;
    /// # let mut config = ucp_worker::Config::default();
    /// # config.transports.push(std::sync::Arc::new(uct_shm::Loopback::new()));
    /// # let worker = ucp_worker::Context::new(config)?.worker()?;
    /// # let endpoint = worker.connect(worker.address())?;
    /// let mut calls = worker.calls(1);
    /// let server = async {
    ///     let mut call = calls.next().await.expect("the worker is open");
    ///     let request = call.recv_vec(1024).await?;
    ///     call.answer(request.to_ascii_uppercase()).await.map_err(ucp_worker::Error::from)
    /// };
    /// let client = endpoint.call(1, "hello", Duration::from_secs(5));
    /// # let (answer, _) = pollster::block_on(futures_util::future::join(client, server));
    /// assert_eq!(answer?, b"HELLO");
    /// # Ok::<(), ucp_worker::Error>(())
    /// ```
    pub async fn call<B: SendBuffer>(
        &self,
        id: u16,
        request: B,
        deadline: impl Into<Deadline>,
    ) -> Result<Vec<u8>, Error> {
        let deadline = self.inner.resolve(deadline.into());
        let ticket = Ticket::new(self, id);
        let (mut send, mut closed) =
            (Some(self.send_active(id, &ticket.number.to_le_bytes(), request)), None);
        let answer = before::<M, _>(&self.inner, deadline, |context| {
            if let Some(Poll::Ready(sent)) = send.as_mut().map(|send| Pin::new(send).poll(context))
            {
                send = None;
                sent?;
            }
            if closed.is_none() {
                self.inner.poll_briefly_until(Engine::has_deliveries);
            }
            if let Some(answer) = ticket.poll(context) {
                return Poll::Ready(Ok(answer));
            }
            // Polling it also runs the handlers.
            let ended = Pin::new(closed.get_or_insert_with(|| self.closed())).poll(context);
            if ended.is_ready() {
                self.inner.run_handlers();
            }
            match ticket.poll(context) {
                Some(answer) => Poll::Ready(Ok(answer)),
                None => {
                    ended.map(|ended| Err(ended.err().or_else(|| self.error()).unwrap_or(LATE)))
                }
            }
        });
        let answer = answer.await;
        if let Some(send) = send {
            send.cancel();
        }
        let answer = answer.unwrap_or(Err(LATE))?;
        if read_header(answer.header()).is_some_and(|(_, is_refusal)| is_refusal) {
            return Err(Error::new(ErrorKind::Unhandled, "the server has dropped the call")
                .of_active_message(id, self.peer()));
        }
        receive(answer, MAX_ANSWER, deadline.into()).await
    }
}

pub(super) async fn receive<M: Threading>(
    message: ActiveMessage<M>,
    limit: usize,
    deadline: Deadline,
) -> Result<Vec<u8>, Error> {
    if message.data_len() > limit {
        return Err(Error::new(
            ErrorKind::Limit,
            "a call's request or answer is longer than its limit",
        )
        .with_peer(message.source()));
    }
    match message.data().map(<[u8]>::to_vec) {
        Some(data) => Ok(data),
        None => Ok(message.recv_vec().timeout(deadline).await?.1),
    }
}
