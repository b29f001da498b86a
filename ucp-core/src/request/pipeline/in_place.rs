//! Pack and unpack functions that work on a transport's own memory, as those of C do in UCX. That saves a copy at
//! each end.

use std::cell::Cell;
use std::ptr::NonNull;
use std::sync::atomic::{AtomicU64, Ordering};

use uct_api::{Error, Payload, Slot};

use super::{Pipeline, Value};
use crate::datatype::PACKED_WRONGLY;
use crate::{MAX_EAGER, Op, Pack, Unpack};

/// A value whose functions may run within the engine. They must not unwind, nor use the worker.
///
/// # Safety
/// [`pack_to`](Self::pack_to) must initialise as many bytes as it says.
pub unsafe trait InPlace: Send {
    /// Packs the bytes from `offset` on, and says how many. With none, those of a long message are packed into a chunk instead.
    ///
    /// # Safety
    /// `room` must be writable.
    unsafe fn pack_to(&mut self, offset: usize, room: *mut [u8]) -> usize;

    /// As [`Unpack::unpack`](crate::Unpack::unpack).
    ///
    /// # Errors
    /// Any. It becomes that of the operation.
    ///
    /// # Safety
    /// `bytes` must be readable. They may change meanwhile.
    unsafe fn unpack_from(&mut self, offset: usize, bytes: *const [u8]) -> Result<(), Error>;
}

/// A number that no other thread ever has.
pub(super) fn this_thread() -> u64 {
    static COUNT: AtomicU64 = AtomicU64::new(1);
    thread_local!(static NUMBER: Cell<u64> = const { Cell::new(0) });
    if NUMBER.get() == 0 {
        NUMBER.set(COUNT.fetch_add(1, Ordering::Relaxed));
    }
    NUMBER.get()
}

/// Packs all `len` bytes into memory that is not cleared first.
fn pack_whole(value: &mut impl InPlace, len: usize, mut bytes: Vec<u8>) -> Result<Vec<u8>, Error> {
    bytes.clear();
    bytes.reserve_exact(len);
    while let (offset, left @ 1..) = (bytes.len(), len - bytes.len()) {
        // SAFETY: the room is spare capacity, and `InPlace` promises that what it says was initialised.
        unsafe {
            let room = std::ptr::slice_from_raw_parts_mut(bytes.as_mut_ptr().add(offset), left);
            let written = value.pack_to(offset, room);
            if !(1..=left).contains(&written) {
                return Err(PACKED_WRONGLY);
            }
            bytes.set_len(offset + written);
        }
    }
    Ok(bytes)
}

impl Pipeline {
    /// As [`packing`](Self::packing). The engine calls the function itself whenever the calling thread has it. A short
    /// message is packed into what `buffer` gives for its length.
    ///
    /// # Errors
    /// As there.
    ///
    /// # Safety
    /// As there.
    pub unsafe fn packing_in_place<T: Pack + InPlace + 'static>(
        mut value: NonNull<T>,
        buffer: impl FnOnce(usize) -> Vec<u8>,
    ) -> Result<Self, Error> {
        // SAFETY: the caller's promise.
        unsafe {
            match value.as_ref().packed_len() {
                len @ ..=MAX_EAGER => Ok(Self::new(
                    Value::Pack(value),
                    len,
                    pack_whole(value.as_mut(), len, buffer(len))?,
                )),
                _ => Ok(Self::packing(value)?.in_place(value)),
            }
        }
    }

    /// As [`unpacking`](Self::unpacking), in the same way.
    ///
    /// # Errors
    /// As there.
    ///
    /// # Safety
    /// As there.
    pub unsafe fn unpacking_in_place<T: Unpack + InPlace + 'static>(
        value: NonNull<T>,
    ) -> Result<Self, Error> {
        // SAFETY: the caller's promise.
        Ok(unsafe { Self::unpacking(value, usize::MAX) }?.in_place(value))
    }

    /// The same for a tagged receive, which unpacks the fragments of an eager message as they come too.
    ///
    /// # Errors
    /// As there.
    ///
    /// # Safety
    /// As there.
    pub unsafe fn unpacking_tagged<T: Unpack + InPlace + 'static>(
        value: NonNull<T>,
    ) -> Result<Self, Error> {
        // SAFETY: the caller's promise.
        match unsafe { value.as_ref() }.capacity() {
            len @ 1..=MAX_EAGER => {
                Ok(Self { is_whole: false, ..Self::new(Value::Unpack(value), len, Vec::new()) }
                    .in_place(value))
            }
            // SAFETY: the caller's promise.
            _ => unsafe { Self::unpacking_in_place(value) },
        }
    }

    fn in_place(self, value: NonNull<dyn InPlace>) -> Self {
        Self { in_place: Some((value, this_thread())), ..self }
    }

    /// The value, if it may be called now: no chunk is out, or holds earlier bytes.
    fn value_in_place(&mut self) -> Option<&mut dyn InPlace> {
        let (mut value, thread) = self.in_place?;
        let is_free = !self.is_busy()
            && self.ready().is_empty()
            && self.failure.is_none()
            && thread == this_thread();
        // SAFETY: no conversion has it.
        if is_free { Some(unsafe { value.as_mut() }) } else { None }
    }
}

impl Op {
    /// Whether a send can [pack in place](Self::pack_in_place) now.
    pub fn packs_in_place(&mut self) -> bool {
        self.pipeline_mut().and_then(Pipeline::value_in_place).is_some()
    }

    /// Packs the next bytes of a send into `slot`, which must not reach past their end, and says how many. They
    /// count as gone.
    pub fn pack_in_place(&mut self, slot: &mut Slot<'_>) -> usize {
        let Some(pipeline) = self.pipeline_mut() else { return 0 };
        let (offset, before) = (pipeline.converted, slot.filled());
        if let Some(value) = pipeline.value_in_place() {
            // SAFETY: the room is the slot's, and the rest is the promise of `InPlace`.
            unsafe {
                slot.put_raw(|room| {
                    Some(value.pack_to(offset, room)).filter(|&len| len <= room.len()).unwrap_or(0)
                })
            };
        }
        let len = slot.filled() - before;
        pipeline.converted += len;
        if len == 0 {
            pipeline.in_place = None;
        }
        len
    }

    /// Like [`fill`](Self::fill), but unpacks the bytes where they are if that can be done now.
    #[inline]
    pub fn fill_or_unpack(&mut self, mut bytes: Payload<'_>) {
        let fitting = bytes.take_up_to(self.capacity() - self.filled());
        if !(self.is_pipelined() && self.unpack_in_place(fitting)) {
            self.fill(fitting);
        }
    }

    fn unpack_in_place(&mut self, bytes: Payload<'_>) -> bool {
        let Some(pipeline) = self.pipeline_mut() else { return false };
        let offset = pipeline.converted;
        let Some(value) = pipeline.value_in_place().filter(|_| !bytes.is_empty()) else {
            return false;
        };
        // SAFETY: a payload is readable.
        pipeline.failure = unsafe { value.unpack_from(offset, bytes.as_ptr()) }.err();
        pipeline.converted += bytes.len();
        self.body_mut().outputs.filled += bytes.len();
        true
    }
}
