//! Taking an operation's bytes through a generic datatype's functions.
//!
//! A worker keeps the memory for that. Allocating it costs more than a short message does, and `free` gives the
//! pages of longer ones back to the kernel.

use std::cell::RefCell;
use std::ptr::NonNull;

use ucx_facade::raw::{Buffers, Data, Pipeline};

use super::generic::{State, Way};
use crate::abi::*;
use crate::failure::Result;
use crate::request::{End, Epilogue, Finish};
use crate::worker::Worker;

/// How many idle converters a worker keeps.
const SPARES: usize = 256;

/// A worker's idle converters, and the buffers that eager sends are packed into.
#[derive(Default)]
pub(crate) struct Converters {
    #[allow(clippy::vec_box, reason = "the box is what an epilogue needs")]
    spare: RefCell<Vec<Box<Converter>>>,
    buffers: RefCell<Buffers>,
}

/// Both are there during an operation. The pipeline points to the state, and the engine to the pipeline.
#[derive(Default)]
struct Work {
    pipeline: Option<Pipeline>,
    state: Option<State>,
}

struct Converter {
    /// It owns this. A box would promise that nothing else points there.
    work: NonNull<Work>,
    way: Way,
}

impl Converters {
    /// The buffer for an operation on `state`, and the epilogue that keeps that.
    pub(super) fn start(&self, state: State, way: Way) -> Result<(Data, Epilogue)> {
        let spare = self.spare.borrow_mut().pop();
        let mut converter = spare.unwrap_or_else(|| {
            Box::new(Converter { work: Box::leak(Box::<Work>::default()).into(), way })
        });
        converter.way = way;
        // SAFETY: an idle converter's work is its alone, and the state is not used again until the operation is over.
        let data = unsafe {
            let work = converter.work.as_mut();
            let state = NonNull::from(work.state.insert(state));
            let pipeline = match way {
                Way::Pack => {
                    Pipeline::packing_in_place(state, |len| self.buffers.borrow_mut().take(len))
                }
                Way::Unpack => Pipeline::unpacking_in_place(state),
                Way::UnpackTagged => Pipeline::unpacking_tagged(state),
            };
            work.pipeline.insert(pipeline?).data()
        };
        Ok((data, Epilogue(converter)))
    }
}

impl Work {
    /// Unpacks what is left of so many bytes, if any, and gives the status of the unpack function.
    ///
    /// # Safety
    /// The operation must be over, and have received those bytes.
    unsafe fn unpack_rest(this: *mut Self, received: Option<usize>) -> Result {
        // SAFETY: the caller's promise. The state is not borrowed while the pipeline calls it.
        unsafe {
            let rest = (*this).pipeline.as_mut().zip(received);
            let unpacked = rest.map_or(Ok(()), |(pipeline, len)| pipeline.finish(len));
            match (*this).state.as_ref().map_or(UCS_OK, |state| state.status) {
                UCS_OK => Ok(unpacked.map(|()| UCS_OK)?),
                failed => Ok(failed),
            }
        }
    }
}

impl Finish for Converter {
    fn finish(mut self: Box<Self>, worker: &Worker, end: &mut End) {
        let has_bytes =
            self.way != Way::Pack && matches!(end.status, UCS_OK | UCS_ERR_MESSAGE_TRUNCATED);
        // SAFETY: an epilogue runs once its operation is over, and such a one has received all that fits.
        let status = unsafe { Work::unpack_rest(self.work.as_ptr(), has_bytes.then_some(end.len)) };
        match status.unwrap_or_else(|failure| failure.report("unpacking")) {
            UCS_OK => {}
            failed => end.status = failed,
        }
        // SAFETY: the engine is done with it.
        let work = unsafe { self.work.as_mut() };
        if let Some(pipeline) = work.pipeline.as_mut().filter(|_| self.way == Way::Pack) {
            worker.converters.buffers.borrow_mut().give(pipeline.take_packed());
        }
        work.pipeline = None;
        work.state = None;
        let mut spare = worker.converters.spare.borrow_mut();
        if spare.len() < SPARES {
            spare.push(self);
        }
    }
}

impl Drop for Converter {
    fn drop(&mut self) {
        // SAFETY: it came from a box.
        drop(unsafe { Box::from_raw(self.work.as_ptr()) });
    }
}
