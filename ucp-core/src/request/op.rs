//! The engine's hold on a request.

use std::mem::MaybeUninit;
use std::ptr::NonNull;
use std::sync::atomic::Ordering;

use uct_api::{EndpointId, Payload};

use super::{Body, Cookie, Direction, Envelope, Handle, OpState, Request, Watcher};
use crate::{Endpoint, ProtocolId};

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
    /// Which way its bytes go.
    #[inline]
    pub fn direction(&self) -> Direction {
        self.body().direction
    }

    /// The protocol that its [state](Self::set_state) belongs to.
    #[inline]
    pub fn protocol(&self) -> ProtocolId {
        self.body().state.class().protocol
    }

    /// Notes what the op is to do, or where it is kept. A state that owns memory must be
    /// [taken](Self::take_state) before this is called again or the op succeeds, or else it leaks.
    #[inline(always)]
    pub fn set_state(&mut self, state: impl OpState) {
        self.body_mut().state.set(state);
    }

    /// Its state, if that is of this type.
    #[inline(always)]
    pub fn state<T: OpState>(&self) -> Option<&T> {
        self.body().state.get()
    }

    /// Takes its state, if that is of this type.
    #[inline]
    pub fn take_state<T: OpState>(&mut self) -> Option<T> {
        self.body_mut().state.take()
    }

    /// Notes the endpoint that it waits for, and makes it part of that endpoint's next flush.
    #[inline(always)]
    pub fn bind(&mut self, endpoint: &Endpoint) {
        self.set_ep(endpoint.id);
        self.body_mut().epoch = endpoint.epoch;
    }

    /// Notes the endpoint that it waits for.
    #[inline(always)]
    pub fn set_ep(&mut self, ep: EndpointId) {
        self.body_mut().ep = ep;
    }

    pub(crate) fn epoch(&self) -> u64 {
        self.body().epoch
    }

    #[inline]
    pub(crate) fn set_queued(&mut self, is_queued: bool) {
        self.body_mut().is_queued = is_queued;
    }

    /// The length of the buffer.
    #[inline]
    pub fn capacity(&self) -> usize {
        self.body().buffer.len()
    }

    /// The bytes of a send. Any other operation has none.
    #[inline]
    pub fn data(&self) -> &[u8] {
        match self.direction() {
            // SAFETY: a send's buffer is readable and unchanged until the op is completed.
            Direction::Out => unsafe { self.body().buffer.as_ref() },
            _ => &[],
        }
    }

    /// The buffer of a receive. Any other operation has none.
    ///
    /// # Safety
    /// Only initialised bytes may be written to it.
    #[inline]
    pub unsafe fn room(&mut self) -> &mut [MaybeUninit<u8>] {
        let Body { direction, buffer, .. } = *self.body();
        match direction {
            // SAFETY: a receive's buffer is ours to write until the op is completed.
            Direction::In => unsafe { &mut *(buffer.as_ptr() as *mut [MaybeUninit<u8>]) },
            _ => &mut [],
        }
    }

    /// The buffer, for a transport that uses it after the call has returned.
    #[inline]
    pub fn buffer(&self) -> NonNull<[u8]> {
        self.body().buffer
    }

    /// Whether any part of a send has gone, even an empty one. It cannot be cancelled then.
    #[inline]
    pub fn has_begun(&self) -> bool {
        self.direction() == Direction::Out && self.body().sent.is_some()
    }

    /// How many bytes of a send have gone.
    #[inline]
    pub fn sent(&self) -> usize {
        self.body().sent.filter(|_| self.has_begun()).unwrap_or(0)
    }

    /// Notes that a part of `len` bytes has gone.
    #[inline]
    pub fn advance(&mut self, len: usize) {
        self.body_mut().sent = Some(self.sent() + len);
    }

    /// Appends as much of `bytes` as fits to what a receive holds, and says how much.
    #[inline(always)]
    pub fn fill(&mut self, bytes: Payload<'_>) -> usize {
        let held = self.body().outputs.filled;
        // SAFETY: a payload is initialised.
        let copied = bytes.copy_to(unsafe { self.room() }.get_mut(held..).unwrap_or_default());
        self.body_mut().outputs.filled = held + copied;
        copied
    }

    /// Replaces what a receive holds by as much of `bytes` as fits.
    #[inline(always)]
    pub fn fill_anew(&mut self, bytes: Payload<'_>) {
        // SAFETY: a payload is initialised.
        self.body_mut().outputs.filled = bytes.copy_to(unsafe { self.room() });
    }

    /// [Fills](Self::fill_anew) a receive with a whole message, and notes its envelope and its
    /// [match](Self::set_match). It does so only if the message fits, the receive is not
    /// [watched](Self::is_watched), and `sequence` gives a number.
    #[inline(always)]
    pub fn try_take(
        &mut self,
        bytes: Payload<'_>,
        envelope: Envelope,
        by: ProtocolId,
        sequence: impl FnOnce() -> Option<u64>,
    ) -> bool {
        // Through copies of the pointers, so that they are not loaded again after each store.
        let (mut op, buffer) = (Self(self.0), self.buffer());
        let suits =
            op.direction() == Direction::In && !op.is_watched() && bytes.len() <= buffer.len();
        let Some(sequence) = suits.then(sequence).flatten() else { return false };
        op.set_envelope(envelope);
        op.set_match(by, sequence);
        op.body_mut().outputs.filled = bytes.len();
        // SAFETY: a receive's buffer is ours to write, and has room for the bytes, which are initialised.
        bytes.copy_to(unsafe {
            std::slice::from_raw_parts_mut(buffer.as_ptr().cast(), bytes.len())
        });
        true
    }

    /// Says that the first `len` bytes of the [room](Self::room) have been written.
    ///
    /// # Safety
    /// They must have been.
    #[inline]
    pub unsafe fn set_filled(&mut self, len: usize) {
        self.body_mut().outputs.filled = len;
    }

    /// What has been written to a receive's buffer.
    #[inline]
    pub fn filled(&self) -> &[u8] {
        // SAFETY: the count starts at zero, and grows only with what is written.
        unsafe {
            std::slice::from_raw_parts(self.buffer().as_ptr().cast(), self.body().outputs.filled)
        }
    }

    /// Notes that a receive has taken a protocol's message with this number. If the program drops the
    /// receive, the message goes back under that number.
    #[inline(always)]
    pub fn set_match(&mut self, by: ProtocolId, sequence: u64) {
        self.body_mut().matched_by = Some(by);
        self.body_mut().sequence = sequence;
    }

    /// Undoes [`set_match`](Self::set_match).
    pub fn clear_match(&mut self) {
        self.body_mut().matched_by = None;
    }

    /// The number that [`set_match`](Self::set_match) has noted.
    #[inline]
    pub fn sequence(&self) -> u64 {
        self.body().sequence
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
        self.body_mut().outputs.envelope = envelope;
    }

    /// Where the old value of an atomic belongs. A device may write it there.
    pub fn fetched(&mut self) -> &mut u64 {
        &mut self.body_mut().outputs.fetched
    }

    /// The request's [user area](super::Requests::new).
    #[inline(always)]
    pub fn area(&self) -> NonNull<u8> {
        Handle(self.0).area()
    }

    /// Whether completing it calls for more than setting its status.
    #[inline]
    pub fn is_watched(&self) -> bool {
        self.body().watcher.is_some()
    }

    /// Whether a [`Keeper`](super::Keeper) waits for it in place of the program.
    pub fn has_keeper(&self) -> bool {
        matches!(self.body().watcher, Some(Watcher::Keeper(..)))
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
