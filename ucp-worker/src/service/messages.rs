//! Active messages as a stream.

use std::collections::VecDeque;
use std::fmt;
use std::future::poll_fn;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, Waker, ready};

use parking_lot::Mutex;

use crate::engine::Engine;
use crate::worker::event;
use crate::{ActiveMessage, Local, Request, Threading, Worker, coop};

pub(super) struct Queue<M: Threading> {
    pub(super) messages: VecDeque<ActiveMessage<M>>,
    waker: Option<Waker>,
}

/// The active messages for one id, in the order in which they came. It keeps its worker open.
///
/// Those that wait here count against the worker's budget, so a slow reader slows its senders. Dropping it drops them,
/// and clears the id's handler.
pub struct Messages<M: Threading = Local> {
    worker: Worker<M>,
    id: u16,
    queue: Arc<Mutex<Queue<M>>>,
    /// While this waits, something sleeps on the worker for us.
    next_delivery: Option<Request<(), M>>,
}

impl<M: Threading> Worker<M> {
    /// Takes the active messages for `id` as a stream, in place of a handler.
    ///
    /// # Example
    /// ```
    /// # let mut config = ucp_worker::Config::default();
    /// # config.transports.push(std::sync::Arc::new(uct_shm::Loopback::new()));
    /// # let worker = ucp_worker::Context::new(config)?.worker()?;
    /// # let endpoint = worker.connect(worker.address())?;
    /// # pollster::block_on(async {
    /// let mut messages = worker.messages(7);
    /// endpoint.send_active(7, b"header", "data").await?;
    /// let message = messages.next().await.expect("the worker is open");
    /// assert_eq!(message.recv_vec().await?.1, b"data");
    /// # Ok::<(), ucp_worker::Error>(()) })?;
    /// # Ok::<(), ucp_worker::Error>(())
    /// ```
    pub fn messages(&self, id: u16) -> Messages<M> {
        Messages::new(self, id, |queue, message| {
            queue.messages.push_back(message);
            None
        })
    }
}

/// Does with a new message what the queue needs, and gives back any to drop.
type Sort<M> = fn(&mut Queue<M>, ActiveMessage<M>) -> Option<[Option<ActiveMessage<M>>; 2]>;

impl<M: Threading> Messages<M> {
    pub(super) fn new(worker: &Worker<M>, id: u16, sort: Sort<M>) -> Self {
        #[allow(clippy::arc_with_non_send_sync, reason = "it is both for a shared worker")]
        let queue = Arc::new(Mutex::new(Queue { messages: VecDeque::new(), waker: None }));
        let filled = queue.clone();
        let handler = move |message| {
            let mut queue = filled.lock();
            let (_dropped, waker) = (sort(&mut queue, message), queue.waker.take());
            drop(queue);
            waker.into_iter().for_each(Waker::wake);
        };
        worker.replace_handler(id, Some(Box::new(handler)));
        Self { worker: worker.clone(), id, queue, next_delivery: None }
    }

    /// Waits for a message, or gives `None` once the worker has closed. Dropping the future loses nothing.
    pub async fn next(&mut self) -> Option<ActiveMessage<M>> {
        poll_fn(|context| self.poll_message(context)).await
    }

    pub(super) fn poll_message(
        &mut self,
        context: &mut Context<'_>,
    ) -> Poll<Option<ActiveMessage<M>>> {
        ready!(coop::poll_turn(context));
        let inner = &self.worker.inner;
        loop {
            if let Some(message) = self.queue.lock().messages.pop_front() {
                return Poll::Ready(Some(message));
            }
            let delivery =
                self.next_delivery.get_or_insert_with(|| event::<M>(inner, Engine::await_delivery));
            if let Poll::Ready(result) = Pin::new(delivery).poll(context) {
                self.next_delivery = None;
                inner.run_handlers();
                match result {
                    Ok(()) => continue,
                    Err(_) => return Poll::Ready(self.queue.lock().messages.pop_front()),
                }
            }
            let mut queue = self.queue.lock();
            if queue.messages.is_empty() {
                queue.waker = Some(context.waker().clone());
                return Poll::Pending;
            }
        }
    }
}

impl<M: Threading> Unpin for Messages<M> {}

impl<M: Threading> futures_core::Stream for Messages<M> {
    type Item = ActiveMessage<M>;

    fn poll_next(self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Option<Self::Item>> {
        self.get_mut().poll_message(context)
    }
}

impl<M: Threading> Drop for Messages<M> {
    fn drop(&mut self) {
        // Unless the handler has been replaced, it has the other reference.
        if Arc::strong_count(&self.queue) > 1 {
            self.worker.clear_handler(self.id);
        }
    }
}

impl<M: Threading> fmt::Debug for Messages<M> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Messages").field("id", &self.id).finish_non_exhaustive()
    }
}
