//! How requests end, and who hears of it.

use std::ptr::NonNull;

use uct_api::Error;

use super::super::{Cookie, Watcher, Work};
use super::super::{Envelope, FAILED, Handle, Notice, Op, Place, Request, SUCCEEDED};
use super::Requests;

impl Requests {
    /// Completes an operation that did what was asked.
    #[inline]
    pub fn succeed(&mut self, op: Op) {
        self.complete(op, SUCCEEDED);
    }

    /// Completes an operation with an error.
    #[cold]
    pub fn fail(&mut self, mut op: Op, error: Error) {
        op.body_mut().error.write(error);
        self.complete(op, FAILED);
    }

    /// Completes an operation with `result`.
    pub fn finish(&mut self, op: Op, result: Result<(), Error>) {
        match result {
            Ok(()) => self.succeed(op),
            Err(error) => self.fail(op, error),
        }
    }

    /// Completes a receive that holds all of this message that fits, or a probe that saw it.
    #[inline]
    pub fn received(&mut self, mut op: Op, envelope: Envelope) {
        op.body_mut().envelope = envelope;
        if envelope.len <= op.capacity() || op.work() != Work::Receive {
            self.succeed(op);
        } else {
            self.fail(op, Error::truncated(envelope.tag, envelope.len, envelope.source));
        }
    }

    /// [`succeed`](Self::succeed), in a caller that must stay short.
    ///
    /// # Panics
    /// If it [is watched](Op::is_watched).
    #[inline(always)]
    pub fn succeed_unwatched(&mut self, op: Op) {
        assert!(!op.is_watched());
        self.hand_over(op, SUCCEEDED);
    }

    #[inline(always)]
    fn complete(&mut self, op: Op, status: u8) {
        if op.is_watched() { self.complete_watched(op, status) } else { self.hand_over(op, status) }
    }

    #[inline(always)]
    fn hand_over(&mut self, op: Op, status: u8) {
        if op.body().cookie.is_some() {
            self.list(op.0);
        }
        self.has_news = true;
        op.hand_over(status);
    }

    /// The list runs through the requests, so that completing one never allocates.
    #[inline(always)]
    fn list(&mut self, request: NonNull<Request>) {
        Op(request).body_mut().next = None;
        match &mut self.ended {
            Some((_, last)) => Op(std::mem::replace(last, request)).body_mut().next = Some(request),
            None => self.ended = Some((request, request)),
        }
    }

    /// Has [`next_ended`](Self::next_ended) tell of the operation once it is over, or at once if it is.
    ///
    /// # Safety
    /// The handle must not be tracked already, and only the one that `next_ended` gives may be
    /// released or disowned.
    #[inline]
    pub unsafe fn track(&mut self, handle: &Handle, cookie: Cookie) {
        Op(handle.0).body_mut().cookie = Some(cookie);
        if handle.is_complete() {
            self.list(handle.0);
        }
    }

    /// The tracked operation that ended first.
    #[inline]
    pub fn next_ended(&mut self) -> Option<(Cookie, Handle)> {
        let (first, last) = self.ended?;
        let mut request = Op(first);
        self.ended = request.body().next.map(|next| (next, last));
        Some((request.body_mut().cookie.take()?, Handle(first)))
    }

    #[inline(never)]
    fn complete_watched(&mut self, mut op: Op, status: u8) {
        let watcher = self.take_watcher(&mut op);
        let handle = Handle(op.0);
        self.hand_over(op, status);
        match watcher {
            Some(Watcher::Task(waker)) => self.notices.push_back(Notice::Wake(waker)),
            Some(Watcher::Keeper(keeping)) => self.hand_to_keeper(handle, *keeping),
            Some(Watcher::Orphan(buffer)) => {
                self.notices.extend(buffer.map(Notice::Drop));
                self.release(handle);
            }
            Some(Watcher::Member(group)) => {
                self.members.extend(handle.result().map(|result| (group, result)));
                self.release(handle);
            }
            None => {}
        }
    }

    /// Where the operation is kept, unless it is over.
    pub fn place(&mut self, handle: &Handle) -> Option<Place> {
        (!handle.is_complete()).then(|| Op(handle.0).body().place)
    }

    /// Has `waker` woken when the operation ends. Returns a waker that is no longer needed, to be
    /// dropped outside the engine: the one from before, or this one if the operation is over.
    #[must_use]
    pub fn watch(&mut self, handle: &Handle, waker: std::task::Waker) -> Option<Watcher> {
        self.set_watcher(handle, Watcher::Task(waker))
    }

    /// Gives up a handle, leaving an [`Orphan`](Watcher::Orphan) or a [`Member`](Watcher::Member)
    /// in its place. Returns what is no longer needed, to be dropped outside the engine.
    #[must_use]
    pub fn disown(&mut self, handle: Handle, heir: Watcher) -> Option<Watcher> {
        let unneeded = self.set_watcher(&handle, heir);
        if handle.is_complete() {
            self.release(handle);
        }
        unneeded
    }

    fn set_watcher(&mut self, handle: &Handle, watcher: Watcher) -> Option<Watcher> {
        if handle.is_complete() {
            return Some(watcher);
        }
        let mut op = Op(handle.0);
        let old = self.take_watcher(&mut op);
        if matches!(watcher, Watcher::Task(_)) {
            op.body_mut().task = self.tasks.len() as u32;
            self.tasks.push(handle.0);
        }
        op.body_mut().watcher = Some(watcher);
        old
    }

    fn take_watcher(&mut self, op: &mut Op) -> Option<Watcher> {
        let watcher = op.body_mut().watcher.take();
        if matches!(watcher, Some(Watcher::Task(_))) {
            let position = op.body().task;
            self.tasks.swap_remove(position as usize);
            if let Some(&moved) = self.tasks.get(position as usize) {
                Op(moved).body_mut().task = position;
            }
        }
        watcher
    }

    /// Has one of the tasks that wait woken early, and says whether there was one.
    pub fn wake_a_task(&mut self) -> bool {
        let Some(&request) = self.tasks.last() else { return false };
        if let Some(Watcher::Task(waker)) = self.take_watcher(&mut Op(request)) {
            self.notices.push_back(Notice::Wake(waker));
        }
        true
    }
}
