//! The engine's hold on a request.

use std::mem::MaybeUninit;
use std::ptr::NonNull;
use std::sync::atomic::Ordering;

use uct_api::{BufferDesc, Error, ErrorKind, Gather, Scatter};
use uct_api::{EndpointId, Payload};

use super::{Body, Direction, Envelope, Handle, OpState, Request, Watcher};
use super::{Form, PIPELINE_WINDOW, Pipeline, Shape};
use crate::datatype::PIECE;
use crate::{Endpoint, ProtocolId};

const NO_MEMORY: Error =
    Error::new(ErrorKind::Limit, "there was no memory to keep the message of a dropped receive");
const UNPACKED: Error = Error::new(
    ErrorKind::Cancelled,
    "the message has gone to the unpack function of a receive that was dropped",
);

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
        self.body().shape.direction()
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

    /// Whether its buffer is contiguous, with nothing more to know of it.
    #[inline]
    pub fn is_flat(&self) -> bool {
        self.body().shape.form() == Form::Flat
    }

    /// Whether its bytes pass through a [`Pipeline`].
    #[inline]
    pub fn is_pipelined(&self) -> bool {
        self.body().shape.form() == Form::Pipelined
    }

    #[inline]
    pub(super) fn pipeline(&self) -> Option<&Pipeline> {
        // SAFETY: the pipeline is part of the buffer, and so is valid and ours.
        self.is_pipelined().then(|| unsafe { self.body().buffer.cast().as_ref() })
    }

    #[inline]
    pub(super) fn pipeline_mut(&mut self) -> Option<&mut Pipeline> {
        // SAFETY: as in `pipeline`.
        self.is_pipelined().then(|| unsafe { self.body().buffer.cast().as_mut() })
    }

    /// Why the function of a pipelined op has failed, if it has. A receive then drops the rest of its bytes.
    #[inline]
    pub fn failure(&self) -> Option<Error> {
        self.pipeline()?.failure()
    }

    /// Whether its protocol has ended it, and it only waits for a conversion.
    #[inline]
    pub(super) fn is_ending(&self) -> bool {
        self.pipeline().is_some_and(|pipeline| pipeline.end.is_some())
    }

    /// The bytes of a send from `offset` on. Of a pipelined one they are only those that are
    /// [packed](super::Requests::convert), and `offset` must be what has [gone](Self::advance_to). Any other operation has none.
    #[inline]
    pub fn bytes_from(&self, offset: usize) -> Gather<'_> {
        match self.body().shape {
            // SAFETY: a send's buffer is readable and unchanged until the op is completed.
            Shape::Out | Shape::ListOut => unsafe {
                Gather::new(self.desc().part(offset..self.capacity()))
            },
            _ => self.pipeline().map_or(&[][..], Pipeline::ready).into(),
        }
    }

    /// The [bytes](Self::bytes_from) that have not gone.
    #[inline]
    pub fn unsent(&self) -> Gather<'_> {
        self.bytes_from(self.sent())
    }

    /// Where the next bytes of a receive belong: the rest of its buffer or, if it is pipelined, of a chunk. Any other
    /// operation has no room.
    #[inline]
    pub fn room(&mut self) -> Scatter<'_> {
        let (filled, capacity) = (self.filled(), self.capacity());
        match self.body().shape {
            // SAFETY: a receive's buffer is ours to write until the op is completed.
            Shape::In | Shape::ListIn => unsafe {
                Scatter::new(self.desc().part(filled..capacity))
            },
            Shape::Unpacking => self
                .pipeline_mut()
                .map_or((&mut [][..]).into(), Pipeline::room)
                .take_up_to(capacity - filled),
            _ => (&mut [][..]).into(),
        }
    }

    /// Says that `len` more bytes were written to the [room](Self::room).
    ///
    /// # Safety
    /// They must have been.
    #[inline]
    pub unsafe fn note_filled(&mut self, len: usize) {
        self.body_mut().outputs.filled += len;
        if let Some(pipeline) = self.pipeline_mut() {
            // SAFETY: the caller's promise.
            unsafe { pipeline.note_filled(len) };
        }
    }

    /// How many bytes a receive should take now. That is all that fit, unless it is pipelined.
    #[inline]
    pub fn wanted(&self) -> usize {
        self.horizon().saturating_sub(self.filled())
    }

    /// Up to where a receive should be filled now.
    #[inline]
    pub fn horizon(&self) -> usize {
        self.pipeline()
            .map_or(usize::MAX, |pipeline| pipeline.converted() + PIPELINE_WINDOW)
            .min(self.capacity())
    }

    /// Whether a pipelined receive should be unpacked before it gets more, while its bytes are in the cache.
    #[inline]
    pub fn has_chunk(&self) -> bool {
        self.pipeline().is_some_and(|pipeline| self.filled() - pipeline.converted() >= PIECE)
    }

    /// The buffer, for a transport that uses it after the call has returned. That of a pipelined op is empty.
    ///
    /// # Safety
    /// The result must not be used once the op is completed.
    #[inline]
    pub unsafe fn desc(&self) -> BufferDesc {
        let buffer = self.body().buffer;
        match self.body().shape.form() {
            Form::Flat => buffer.into(),
            Form::Listed => {
                // SAFETY: the list is part of the buffer, and the rest is the caller's promise.
                unsafe { BufferDesc::of_list(buffer.cast().as_ref()) }.part(0..buffer.len())
            }
            Form::Pipelined => NonNull::from(&[][..]).into(),
        }
    }

    /// As [`BufferDesc::mean_piece_len`]. It is zero for a pipelined op.
    pub fn mean_piece_len(&self) -> usize {
        // SAFETY: the descriptor is not kept.
        unsafe { self.desc() }.mean_piece_len()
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

    /// Notes that a part of `len` bytes has gone, of a send that is not pipelined.
    #[inline]
    pub fn advance(&mut self, len: usize) {
        self.body_mut().sent = Some(self.sent() + len);
    }

    /// Notes that the bytes before `position` have gone, which lets a pipelined send reuse their room.
    #[inline]
    pub fn advance_to(&mut self, position: usize) {
        self.body_mut().sent = Some(position);
        if let Some(pipeline) = self.pipeline_mut() {
            pipeline.advance_to(position);
        }
    }

    /// Appends as much of `bytes` as fits to what a receive holds, and says how much.
    #[inline]
    pub fn fill(&mut self, bytes: Payload<'_>) -> usize {
        let held = self.filled();
        let Some(room) = self.flat_room() else { return self.fill_pieces(bytes) };
        let copied = bytes.copy_to(room.get_mut(held..).unwrap_or_default());
        self.body_mut().outputs.filled = held + copied;
        copied
    }

    #[inline(never)]
    fn fill_pieces(&mut self, mut bytes: Payload<'_>) -> usize {
        let before = self.filled();
        while !bytes.is_empty()
            && let len @ 1.. = self.room().fill(bytes)
        {
            // SAFETY: they were just written.
            unsafe { self.note_filled(len) };
            bytes.take_up_to(len);
        }
        self.filled() - before
    }

    #[inline(always)]
    fn flat_room(&mut self) -> Option<&mut [MaybeUninit<u8>]> {
        let Body { shape, buffer, .. } = *self.body();
        // SAFETY: a receive's buffer is ours to write until the op is completed.
        (shape == Shape::In).then(|| unsafe { &mut *(buffer.as_ptr() as *mut [MaybeUninit<u8>]) })
    }

    /// Like [`fill`](Self::fill), for a receive that holds nothing yet.
    #[inline(always)]
    pub fn fill_anew(&mut self, bytes: Payload<'_>) {
        match self.flat_room() {
            Some(room) => self.body_mut().outputs.filled = bytes.copy_to(room),
            None => _ = self.fill_pieces(bytes),
        }
    }

    /// Says that the first `len` bytes of the [buffer](Self::desc) have been written.
    ///
    /// # Safety
    /// They must have been.
    #[inline]
    pub unsafe fn set_filled(&mut self, len: usize) {
        self.body_mut().outputs.filled = len;
    }

    /// How many bytes a receive has got.
    #[inline]
    pub fn filled(&self) -> usize {
        self.body().outputs.filled
    }

    /// A copy of those bytes, unless they have gone to an unpack function or there is no memory.
    ///
    /// # Errors
    /// If the bytes cannot be had, or there is no memory for them.
    pub fn copy_filled(&self) -> Result<Vec<u8>, Error> {
        let mut bytes = Vec::new();
        if self.is_pipelined() && self.filled() > 0 {
            return Err(UNPACKED);
        }
        bytes.try_reserve_exact(self.filled()).map_err(|_| NO_MEMORY)?;
        // SAFETY: the count starts at zero, and grows only with what is written.
        unsafe { Gather::new(self.desc().part(0..self.filled())) }.append_to(&mut bytes);
        Ok(bytes)
    }

    /// Empties a receive, and gives its bytes: of a pipelined one, those that no unpack function has seen.
    ///
    /// # Errors
    /// If the bytes cannot be had, or there is no memory for them.
    pub fn take_filled(&mut self) -> Result<Vec<u8>, Error> {
        let bytes = self
            .pipeline_mut()
            .map(Pipeline::take_arrived)
            .map_or_else(|| self.copy_filled(), Ok)?;
        self.body_mut().outputs.filled -= bytes.len();
        Ok(bytes)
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
