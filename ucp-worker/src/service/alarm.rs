//! Deadlines for futures, from the engine's own timers. They need no runtime.

use std::future::poll_fn;
use std::pin::Pin;
use std::task::{Context, Poll};
use std::time::Instant;

use crate::engine::AlarmId;

use crate::inner::Ptr;
use crate::worker::event;
use crate::{Request, Threading};

struct Alarm<'a, M: Threading> {
    inner: &'a Ptr<M>,
    id: Option<AlarmId>,
    request: Request<(), M>,
}

impl<'a, M: Threading> Alarm<'a, M> {
    fn set(inner: &'a Ptr<M>, due: Instant) -> Self {
        let mut id = None;
        let request = event::<M>(inner, |engine| {
            let (handle, its) = engine.set_alarm(due);
            id = Some(its);
            handle
        });
        Self { inner, id, request }
    }
}

impl<M: Threading> Drop for Alarm<'_, M> {
    fn drop(&mut self) {
        self.id.into_iter().for_each(|id| self.inner.with(|engine| engine.end_alarm(id)));
    }
}

/// Polls until that gives something, or else until the deadline.
pub(crate) async fn before<M: Threading, T>(
    inner: &Ptr<M>,
    deadline: Option<Instant>,
    mut poll: impl FnMut(&mut Context<'_>) -> Poll<T>,
) -> Option<T> {
    let mut alarm = None;
    poll_fn(move |context| match (poll(context), deadline) {
        (Poll::Ready(value), _) => Poll::Ready(Some(value)),
        (Poll::Pending, None) => Poll::Pending,
        (Poll::Pending, Some(due)) => {
            Pin::new(&mut alarm.get_or_insert_with(|| Alarm::<M>::set(inner, due)).request)
                .poll(context)
                .map(|_| None)
        }
    })
    .await
}
