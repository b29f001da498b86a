//! A request's deadline in async code.

use std::task::{Context, Poll};

use super::before;
use crate::blocking::{ANSWER_GRACE, STALL_GRACE, late_result_of};
use crate::inner::Ptr;
use crate::request::State;
use crate::{Cancel, Deadline, Operation, Request, Threading};

impl<O: Operation, M: Threading> Request<O, M> {
    /// The async form of [`wait_timeout`](Self::wait_timeout), with the same effect. It needs no runtime's timer.
    ///
    /// # Errors
    /// [`TimedOut`](crate::ErrorKind::TimedOut), or the operation's own. Either comes with the buffer.
    pub async fn timeout(mut self, deadline: impl Into<Deadline>) -> Result<O::Output, O::Error> {
        let State::Started(inner, _) = &self.state else { return self.await };
        let inner = inner.clone();
        if self.ends_by(&inner, deadline.into()).await {
            return self.await;
        }
        if self.cancel() == Cancel::Pending {
            self.ends_by(&inner, ANSWER_GRACE.into()).await;
        }
        inner.with(|engine| engine.set_aside(self.handle(), false));
        let mut moved = inner.with(|engine| engine.movement(self.handle()));
        while !self.ends_by(&inner, STALL_GRACE.into()).await {
            moved = inner.stop_if_stalled(self.handle(), moved);
        }
        self.take(late_result_of)
    }

    async fn ends_by(&mut self, inner: &Ptr<M>, deadline: Deadline) -> bool {
        let poll = move |context: &mut Context<'_>| -> Poll<()> { self.poll_end(context) };
        before::<M, _>(inner, inner.resolve(deadline), poll).await.is_some()
    }

    fn handle(&self) -> &ucp_core::Handle {
        let State::Started(_, handle) = &self.state else {
            unreachable!("it has yet to give its result")
        };
        handle
    }
}
