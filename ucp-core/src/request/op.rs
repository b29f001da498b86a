//! The engine's hold on a request.

use std::mem::MaybeUninit;
use std::ptr::NonNull;
use std::sync::atomic::Ordering;

use uct_api::Payload;

use super::{Body, Cookie, Envelope, Handle, Place, Request, Watcher, Work};

/// An operation that has not completed. Whoever has it must hand it to [`Requests`] in the end.
///
/// Until then its buffer is valid, which is what lets protocols be written in safe code.
///
/// [`Requests`]: super::Requests
#[derive(Debug)]
#[must_use]
pub struct Op(pub(super) NonNull<Request>);

// SAFETY: an op moves between threads together with its pool, and `Requests::start` demands a
// buffer that any thread may use.
unsafe impl Send for Op {}

impl Op {
    /// What the operation is to do.
    #[inline]
    pub fn work(&self) -> Work {
        self.body().work
    }

    /// The length of the buffer.
    #[inline]
    pub fn capacity(&self) -> usize {
        self.body().buffer.len()
    }

    /// The bytes of a send. Any other operation has none.
    #[inline]
    pub fn data(&self) -> &[u8] {
        match self.work() {
            // SAFETY: a send's buffer is readable and unchanged until the op is completed.
            Work::Send | Work::SendSync | Work::Put | Work::SendActive | Work::Write => unsafe {
                self.body().buffer.as_ref()
            },
            _ => &[],
        }
    }

    /// The buffer of a receive. Any other operation has none.
    ///
    /// # Safety
    /// Only initialised bytes may be written to it.
    #[inline]
    pub unsafe fn room(&mut self) -> &mut [MaybeUninit<u8>] {
        let Body { work, buffer, .. } = *self.body();
        match work {
            // SAFETY: a receive's buffer is ours to write until the op is completed.
            Work::Receive | Work::Get | Work::Read => unsafe {
                &mut *(buffer.as_ptr() as *mut [MaybeUninit<u8>])
            },
            _ => &mut [],
        }
    }

    /// The buffer, for a transport that uses it after the call has returned.
    #[inline]
    pub fn buffer(&self) -> NonNull<[u8]> {
        self.body().buffer
    }

    /// The tag of a send.
    #[inline]
    pub fn tag(&self) -> u64 {
        self.body().envelope.tag
    }

    /// Sets the tag of a send, of which nothing has been sent yet.
    #[inline]
    pub fn set_tag(&mut self, tag: u64) {
        let envelope = &mut self.body_mut().envelope;
        (envelope.tag, envelope.len) = (tag, 0);
    }

    /// How many bytes of a queued send have gone out.
    #[inline]
    pub fn sent(&self) -> usize {
        self.body().envelope.len
    }

    /// Notes that `len` more bytes have gone out.
    #[inline]
    pub fn advance(&mut self, len: usize) {
        self.body_mut().envelope.len += len;
    }

    /// Appends as much of `bytes` as fits to what a receive holds, and says how much.
    #[inline(always)]
    pub fn fill(&mut self, bytes: Payload<'_>) -> usize {
        let held = self.body().filled;
        // SAFETY: a payload is initialised.
        let copied = bytes.copy_to(unsafe { self.room() }.get_mut(held..).unwrap_or_default());
        self.body_mut().filled = held + copied;
        copied
    }

    /// Replaces what a receive holds by as much of `bytes` as fits.
    #[inline(always)]
    pub fn fill_anew(&mut self, bytes: Payload<'_>) {
        // SAFETY: a payload is initialised.
        self.body_mut().filled = bytes.copy_to(unsafe { self.room() });
    }

    /// [Fills](Self::fill_anew) a receive, and notes its message's envelope and [sequence](Self::sequence).
    #[inline(always)]
    pub fn take_message(&mut self, bytes: Payload<'_>, envelope: Envelope, sequence: u64) {
        // Through a copy of the pointer, so that it is not loaded again after each store.
        let mut op = Self(self.0);
        op.set_envelope(envelope);
        op.set_sequence(sequence);
        op.fill_anew(bytes);
    }

    /// Says that the first `len` bytes of the [room](Self::room) have been written.
    ///
    /// # Safety
    /// They must have been.
    #[inline]
    pub unsafe fn set_filled(&mut self, len: usize) {
        self.body_mut().filled = len;
    }

    /// What has been written to a receive's buffer.
    #[inline]
    pub fn filled(&self) -> &[u8] {
        // SAFETY: the count starts at zero, and grows only with what is written.
        unsafe { std::slice::from_raw_parts(self.buffer().as_ptr().cast(), self.body().filled) }
    }

    /// Its place in the order that must hold if it is overtaken or given back: for a send or a flush the
    /// [epoch](crate::Lane::epoch), and for a receive or a read the number of its message or first byte.
    #[inline]
    pub fn sequence(&self) -> u64 {
        self.body().sequence
    }

    /// Sets the [sequence](Self::sequence).
    #[inline]
    pub fn set_sequence(&mut self, sequence: u64) {
        self.body_mut().sequence = sequence;
    }

    /// Like [`Requests::track`](super::Requests::track), for an operation that has just started.
    ///
    /// # Safety
    /// As there.
    #[inline(always)]
    pub unsafe fn track(&mut self, cookie: Cookie) {
        self.body_mut().cookie = Some(cookie);
    }

    /// Notes the message that a receive has matched.
    #[inline]
    pub fn set_envelope(&mut self, envelope: Envelope) {
        self.body_mut().envelope = envelope;
    }

    /// Where a device may leave the result of an atomic. The handle sees it as the envelope's tag.
    pub fn result_word(&mut self) -> NonNull<u64> {
        NonNull::from(&mut self.body_mut().envelope.tag)
    }

    /// Notes where the op is kept.
    #[inline]
    pub fn set_place(&mut self, place: Place) {
        self.body_mut().place = place;
    }

    /// Whether completing it calls for more than setting its status.
    #[inline]
    pub fn is_watched(&self) -> bool {
        self.body().watcher.is_some()
    }

    /// Whether it is part of an operation on a whole worker.
    pub fn is_member(&self) -> bool {
        matches!(self.body().watcher, Some(Watcher::Member(_)))
    }

    /// Whether this is the operation that `handle` waits for.
    #[inline]
    pub fn is(&self, handle: &Handle) -> bool {
        self.0 == handle.0
    }

    /// Gives the request to its handle.
    #[inline]
    pub(super) fn hand_over(self, status: u8) {
        // SAFETY: the request is alive until this store, which is the engine's last access.
        unsafe { self.0.as_ref() }.status.store(status, Ordering::Release);
    }

    #[inline]
    pub(super) fn body(&self) -> &Body {
        // SAFETY: the request is pending, so the body is the engine's, and `Requests::start` demands
        // that the op and the pool are not used at the same time.
        unsafe { &*self.0.as_ref().body.get() }
    }

    #[inline]
    pub(super) fn body_mut(&mut self) -> &mut Body {
        // SAFETY: as in `body`, and there is only one op.
        unsafe { &mut *self.0.as_ref().body.get() }
    }
}
