//! How requests end, and who hears of it.

use std::task::Waker;

use uct_api::{Error, Payload};

use super::super::data::Shape;
use super::super::{Direction, Envelope, FAILED, Handle, Notice, Op, SUCCEEDED, Watcher};
use super::Requests;

impl Requests {
    /// Completes an operation that did what was asked.
    #[inline(always)]
    pub fn succeed(&mut self, op: Op) {
        self.complete(op, SUCCEEDED);
    }

    /// Completes an operation with an error.
    #[cold]
    pub fn fail(&mut self, mut op: Op, error: Error) {
        op.body_mut().error.write(error);
        op.body_mut().state.clear();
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
        op.set_envelope(envelope);
        if envelope.len <= op.capacity() { self.succeed(op) } else { self.received_part(op) }
    }

    /// Copies a whole message into a receive that has its [envelope](Op::set_envelope), and completes that.
    #[inline(always)]
    pub fn receive_whole(&mut self, mut op: Op, bytes: Payload<'_>) {
        if op.body().shape != Shape::In || op.is_watched() || bytes.len() > op.capacity() {
            return uct_api::out_of_line(move || {
                op.fill_or_unpack(bytes);
                let envelope = op.body().outputs.envelope;
                self.received(op, envelope);
            });
        }
        op.fill_anew(bytes);
        self.hand_over(op, SUCCEEDED);
    }

    #[cold]
    fn received_part(&mut self, op: Op) {
        let Envelope { tag, len, source } = op.body().outputs.envelope;
        match op.direction() {
            Direction::In => self.fail(op, Error::truncated(tag, len, source)),
            _ => self.succeed(op),
        }
    }

    #[inline(always)]
    fn complete(&mut self, op: Op, status: u8) {
        if op.is_pipelined() {
            self.complete_pipelined(op, status)
        } else if op.is_watched() {
            self.complete_watched(op, status)
        } else {
            self.hand_over(op, status)
        }
    }

    #[inline(always)]
    fn hand_over(&mut self, op: Op, status: u8) {
        if op.body().cookie.is_some() {
            self.list(op.0);
        }
        self.has_news = true;
        op.hand_over(status);
    }

    #[inline(never)]
    pub(in super::super) fn complete_watched(&mut self, mut op: Op, status: u8) {
        let watcher = self.take_watcher(&mut op);
        let handle = Handle(op.0);
        self.hand_over(op, status);
        if let Some(watcher) = watcher {
            self.tell(handle, watcher);
        }
    }

    fn tell(&mut self, handle: Handle, watcher: Watcher) {
        match watcher {
            Watcher::Task(waker) => return self.notices.push_back(Notice::Wake(waker)),
            Watcher::Orphan(buffer) => self.notices.extend(buffer.map(Notice::Drop)),
            Watcher::Copy { .. } => {}
            Watcher::Keeper(keeper, owner) => {
                self.tell_keeper(&handle, keeper, owner.map(|it| *it))
            }
        }
        self.release(handle);
    }

    /// Has `waker` woken when the operation ends. Returns a waker that is no longer needed, to be
    /// dropped outside the engine: the one from before, or this one if the operation is over.
    #[must_use]
    pub fn watch(&mut self, handle: &Handle, waker: Waker) -> Option<Waker> {
        if handle.is_complete() {
            return Some(waker);
        }
        let old = self.replace_watcher(handle, Watcher::Task(waker));
        Op(handle.0).body_mut().task = self.tasks.len() as u32;
        self.tasks.push(handle.0);
        old
    }

    /// Gives up a handle. The operation goes on, and `buffer` is dropped by a notice once it is over.
    pub fn orphan(&mut self, handle: Handle, buffer: Option<Box<dyn Send>>) {
        self.disown(handle, Watcher::Orphan(buffer));
    }

    pub(in super::super) fn disown(&mut self, handle: Handle, heir: Watcher) {
        if handle.is_complete() {
            self.tell(handle, heir);
        } else if let Some(waker) = self.replace_watcher(&handle, heir) {
            self.notices.push_back(Notice::Drop(Box::new(waker)));
        }
    }

    /// An operation that still has its handle has no watcher but a task.
    fn replace_watcher(&mut self, handle: &Handle, watcher: Watcher) -> Option<Waker> {
        let mut op = Op(handle.0);
        let old = self.take_watcher(&mut op);
        op.body_mut().watcher = Some(watcher);
        if let Some(Watcher::Task(waker)) = old { Some(waker) } else { None }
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
