//! Passing a long message through the program's pack or unpack function, a chunk at a time.
//!
//! Those functions must not run on the helper, nor in the engine unless they are [`InPlace`]. So protocols see the chunks. When they have
//! sent one or filled some, a [`Conversion`] goes to the program's thread as a [`Notice`], and comes back through
//! [`Core::end_conversion`](crate::Core::end_conversion). An operation does not complete while one is out.

mod in_place;

use std::collections::VecDeque;
use std::mem;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::ptr::NonNull;

use uct_api::{Error, ErrorKind, Scatter};

use super::{Data, FAILED, Handle, Notice, Op, Request, Requests};
use crate::datatype::{PIECE, pack_piece};
use crate::{MAX_EAGER, Pack, Unpack, pack, unpack};

pub use self::in_place::InPlace;

/// How far the sender of a pipelined receive may be ahead of the unpack function, in bytes.
pub const PIPELINE_WINDOW: usize = 2 << 20;

const PANICKED: Error =
    Error::new(ErrorKind::InvalidInput, "a pack or unpack function has panicked");
const NO_MEMORY: Error = Error::new(ErrorKind::Limit, "there is no memory to unpack the message");

#[derive(Clone, Copy, Debug)]
enum Value {
    Pack(NonNull<dyn Pack + Send>),
    Unpack(NonNull<dyn Unpack + Send>),
}

/// The state of one operation on a [`Pack`] or an [`Unpack`]. A message that could be eager is converted whole,
/// before its send or after its receive, unless it is [unpacked as it comes](Self::unpacking_tagged).
#[derive(Debug)]
pub struct Pipeline {
    value: Value,
    /// The same, and the thread on which the engine may call it.
    in_place: Option<(NonNull<dyn InPlace>, u64)>,
    len: usize,
    is_whole: bool,
    /// Packed bytes, of which `taken` have gone, or a whole message.
    staged: Vec<u8>,
    taken: usize,
    /// What has arrived for the unpack function, and emptied chunks.
    arrived: VecDeque<Vec<u8>>,
    spare: Vec<Vec<u8>>,
    /// How many bytes the function is through with.
    converted: usize,
    is_converting: bool,
    failure: Option<Error>,
    /// The status with which its protocol has ended the operation, while that waits for a conversion.
    pub(super) end: Option<u8>,
}

// SAFETY: the value is `Send`, and only one thread at a time calls it.
unsafe impl Send for Pipeline {}

impl Pipeline {
    fn new(value: Value, len: usize, staged: Vec<u8>) -> Self {
        let (arrived, spare) = Default::default();
        Self {
            value,
            in_place: None,
            len,
            is_whole: len <= MAX_EAGER,
            staged,
            taken: 0,
            arrived,
            spare,
            converted: 0,
            is_converting: false,
            failure: None,
            end: None,
        }
    }

    /// One for a send of `value`.
    ///
    /// # Errors
    /// That of the pack function, if the message is short.
    ///
    /// # Safety
    /// Nothing else may use the value for as long as the pipeline is used.
    pub unsafe fn packing(mut value: NonNull<dyn Pack + Send>) -> Result<Self, Error> {
        // SAFETY: the caller's promise.
        let (packer, mut staged) = (unsafe { value.as_mut() }, Vec::new());
        let len = packer.packed_len();
        if len <= MAX_EAGER {
            pack(packer, len, &mut staged)?;
        } else if len > isize::MAX as usize {
            return Err(Error::new(
                ErrorKind::InvalidInput,
                "the packed length is beyond all memory",
            ));
        }
        Ok(Self::new(Value::Pack(value), len, staged))
    }

    /// One for a receive of up to `most` bytes into `value`.
    ///
    /// # Errors
    /// If there is no memory.
    ///
    /// # Safety
    /// As [`packing`](Self::packing).
    pub unsafe fn unpacking(value: NonNull<dyn Unpack + Send>, most: usize) -> Result<Self, Error> {
        // SAFETY: the caller's promise.
        let (len, mut staged) =
            (unsafe { value.as_ref() }.capacity().min(most).min(isize::MAX as usize), Vec::new());
        staged.try_reserve_exact(if len <= MAX_EAGER { len } else { 0 }).map_err(|_| NO_MEMORY)?;
        Ok(Self::new(Value::Unpack(value), len, staged))
    }

    /// The buffer for the one operation that it serves. The pipeline must not move until that is released.
    pub fn data(&mut self) -> Data {
        if !self.is_whole {
            return Data::of_pipeline(self, self.len);
        }
        let start = NonNull::new(self.staged.as_mut_ptr()).unwrap_or(NonNull::dangling());
        NonNull::slice_from_raw_parts(start, self.len).into()
    }

    /// Unpacks a short message. A long one is unpacked by the time that its receive is over.
    ///
    /// # Errors
    /// That of the unpack function.
    ///
    /// # Safety
    /// The receive must be over, and have got all that fits of so many bytes.
    pub unsafe fn finish(&mut self, filled: usize) -> Result<(), Error> {
        match self.value {
            // SAFETY: the caller's promise, and that made to `unpacking`.
            Value::Unpack(mut value) if self.is_whole => unsafe {
                self.staged.set_len(filled.min(self.len));
                unpack(value.as_mut(), 0, &self.staged)
            },
            _ => Ok(()),
        }
    }

    /// Takes the buffer that a send was packed into, to be used again.
    pub fn take_packed(&mut self) -> Vec<u8> {
        mem::take(&mut self.staged)
    }

    pub(super) fn failure(&self) -> Option<Error> {
        self.failure
    }

    pub(super) fn converted(&self) -> usize {
        self.converted
    }

    /// The packed bytes that have not gone.
    pub(super) fn ready(&self) -> &[u8] {
        &self.staged[self.taken..]
    }

    /// Notes that all before `position` has gone.
    pub(super) fn advance_to(&mut self, position: usize) {
        self.taken = self.staged.len().saturating_sub(self.converted.saturating_sub(position));
    }

    /// Room for some of the next bytes.
    pub(super) fn room(&mut self) -> Scatter<'_> {
        if self.arrived.back().is_none_or(|chunk| chunk.len() == chunk.capacity()) {
            self.arrived.push_back(
                self.spare.pop().unwrap_or_else(|| Vec::with_capacity(PIECE.min(self.len))),
            );
        }
        self.arrived.back_mut().map_or(&mut [][..], Vec::spare_capacity_mut).into()
    }

    /// # Safety
    /// So many bytes of the latest [`room`](Self::room) must have been written.
    pub(super) unsafe fn note_filled(&mut self, len: usize) {
        if let Some(chunk) = self.arrived.back_mut() {
            // SAFETY: the caller's promise.
            unsafe { chunk.set_len(chunk.len() + len) };
        }
    }

    /// Takes what has arrived away from the unpack function.
    pub(super) fn take_arrived(&mut self) -> Vec<u8> {
        Vec::from(mem::take(&mut self.arrived)).concat()
    }

    /// Whether the operation has to stay open for a conversion.
    pub(super) fn is_busy(&self) -> bool {
        self.is_converting || self.arrived.front().is_some_and(|chunk| !chunk.is_empty())
    }
}

/// Calls of a pack or unpack function that are due. Its operation cannot complete until it is handed back.
#[derive(Debug)]
#[must_use]
pub struct Conversion {
    request: NonNull<Request>,
    value: Value,
    offset: usize,
    chunks: VecDeque<Vec<u8>>,
    /// An error from the start makes it skip the chunks.
    result: Result<(), Error>,
    has_run: bool,
}

// SAFETY: the value is `Send`, and the request is followed only by whoever has its pool.
unsafe impl Send for Conversion {}

impl Conversion {
    /// Runs the user code, once. A panic in it fails the operation.
    ///
    /// # Safety
    /// The pool that made it must be alive.
    pub unsafe fn run(&mut self) {
        if mem::replace(&mut self.has_run, true) || self.result.is_err() {
            return;
        }
        let (value, mut offset) = (self.value, self.offset);
        let convert = |chunk: &mut Vec<u8>| {
            let start = offset;
            offset += chunk.len();
            // SAFETY: the operation is open, so its buffer is valid, and it has no other conversion.
            unsafe {
                match value {
                    Value::Pack(mut value) => {
                        pack_piece(value.as_mut(), start, chunk).map(|len| chunk.truncate(len))
                    }
                    Value::Unpack(mut value) => unpack(value.as_mut(), start, chunk),
                }
            }
        };
        let all = AssertUnwindSafe(|| self.chunks.iter_mut().try_for_each(convert));
        self.result = catch_unwind(all).unwrap_or(Err(PANICKED));
    }
}

impl Requests {
    /// Has the program's thread pack the next bytes of a pipelined send that has none [ready](Op::unsent), or unpack
    /// those that a pipelined receive holds. The op's protocol then gets [`on_converted`](crate::Protocol::on_converted).
    /// For any other op it does nothing.
    #[inline]
    pub fn convert(&mut self, op: &mut Op) {
        if op.is_pipelined() {
            self.begin_conversion(op);
        }
    }

    fn begin_conversion(&mut self, op: &mut Op) {
        let (request, len) = (op.0, op.capacity());
        let Some(pipeline) = op.pipeline_mut().filter(|pipeline| !pipeline.is_converting) else {
            return;
        };
        let chunks = match pipeline.value {
            Value::Pack(_)
                if pipeline.ready().is_empty()
                    && pipeline.converted < len
                    && pipeline.failure.is_none()
                    && pipeline.end.is_none() =>
            {
                let mut chunk = mem::take(&mut pipeline.staged);
                pipeline.taken = 0;
                chunk.resize(PIECE.min(len - pipeline.converted), 0);
                VecDeque::from([chunk])
            }
            Value::Unpack(_) if pipeline.is_busy() => mem::take(&mut pipeline.arrived),
            _ => return,
        };
        pipeline.is_converting = true;
        let (value, offset, result) =
            (pipeline.value, pipeline.converted, pipeline.failure.map_or(Ok(()), Err));
        self.notices().push_back(Notice::Convert(Box::new(Conversion {
            request,
            value,
            offset,
            chunks,
            result,
            has_run: false,
        })));
        self.has_news = true;
    }

    /// Takes a conversion back, and gives the operation unless its protocol has ended it.
    ///
    /// # Safety
    /// It must be this pool's, and the result must not be released.
    pub(crate) unsafe fn end_conversion(&mut self, mut conversion: Conversion) -> Option<Handle> {
        let mut op = Op(conversion.request);
        let pipeline = op.pipeline_mut()?;
        pipeline.is_converting = false;
        pipeline.failure = conversion.result.err().or((!conversion.has_run).then_some(PANICKED));
        for mut chunk in conversion.chunks.drain(..) {
            match pipeline.value {
                Value::Pack(_) if pipeline.failure.is_some() => {}
                Value::Pack(_) => {
                    pipeline.converted += chunk.len();
                    pipeline.staged = chunk;
                }
                Value::Unpack(_) => {
                    pipeline.converted += chunk.len();
                    chunk.clear();
                    pipeline.spare.push(chunk);
                }
            }
        }
        if let Some(status) = pipeline.end.take() {
            self.complete_pipelined(op, status);
            return None;
        }
        self.begin_conversion(&mut op);
        Some(Handle(op.0))
    }

    /// A receive that has succeeded or is truncated ends once it is unpacked.
    #[cold]
    pub(super) fn complete_pipelined(&mut self, mut op: Op, mut status: u8) {
        // SAFETY: the error is set before this status is.
        let is_lost =
            status == FAILED && unsafe { op.body().error.assume_init() }.message_len().is_none();
        let Some(pipeline) = op.pipeline_mut() else { return };
        if is_lost {
            pipeline.arrived.clear();
        }
        if pipeline.is_busy() {
            pipeline.end = Some(status);
            return self.begin_conversion(&mut op);
        }
        (pipeline.staged, pipeline.taken, pipeline.spare) = Default::default();
        if let Some(error) = pipeline.failure.filter(|_| !is_lost) {
            op.body_mut().error.write(error);
            status = FAILED;
        }
        self.complete_watched(op, status);
    }
}
