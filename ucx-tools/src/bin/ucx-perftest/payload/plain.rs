//! The memory of `ucx_perftest`: one buffer for all sends and one for all receives.

use std::mem;

use anyhow::Result;
use ucx_facade::raw::RawBuffer;

use super::{Payload, touched};
use crate::host;
use crate::loops::Run;
use crate::meter::{Observer, Reading};

#[derive(Debug)]
pub(crate) struct Plain {
    /// Each has a page more than its message needs, so that the message can start on a boundary.
    outgoing: Vec<u8>,
    incoming: Vec<u8>,
}

impl Plain {
    pub(super) fn new(size: usize, sends: bool, receives: bool) -> Result<Self> {
        host::ensure_memory(usize::from(sends) + usize::from(receives), size)?;
        let buffer = |used| touched(if used { size } else { 0 } + rustix::param::page_size());
        Ok(Self { outgoing: buffer(sends)?, incoming: buffer(receives)? })
    }

    pub(super) fn time(&mut self, run: Run<'_>, observer: Observer<'_>) -> Result<Reading> {
        // A run that fails or panics may leave operations going, so then the memory must leak.
        let empty = Self { outgoing: Vec::new(), incoming: Vec::new() };
        let mut memory = mem::ManuallyDrop::new(mem::replace(self, empty));
        // SAFETY: nothing else uses the memory until the run has succeeded, and then all of its
        // operations are over. Sends only read one buffer, and receives may share the other.
        let mut lent = unsafe {
            Lent {
                outgoing: aligned(&mut memory.outgoing),
                incoming: aligned(&mut memory.incoming),
            }
        };
        let reading = run.time(&mut lent, observer)?;
        *self = mem::ManuallyDrop::into_inner(memory);
        Ok(reading)
    }
}

/// All but a page of `bytes`, starting on a page boundary.
///
/// # Safety
/// As [`RawBuffer::new`].
unsafe fn aligned(bytes: &mut [u8]) -> RawBuffer {
    let page = rustix::param::page_size();
    let (skip, len) = (bytes.as_ptr().align_offset(page), bytes.len() - page);
    // SAFETY: the caller's promise.
    unsafe { RawBuffer::new(bytes[skip..][..len].as_mut_ptr(), len) }
}

struct Lent {
    outgoing: RawBuffer,
    incoming: RawBuffer,
}

impl Payload for Lent {
    type Buffer = RawBuffer;
    const CHECKS: bool = false;

    #[inline(always)]
    fn outgoing(&mut self) -> RawBuffer {
        self.outgoing
    }

    #[inline(always)]
    fn sent(&mut self, _: RawBuffer) {}

    #[inline(always)]
    fn incoming(&mut self) -> RawBuffer {
        self.incoming
    }

    #[inline(always)]
    fn received(&mut self, _: RawBuffer) -> Result<()> {
        Ok(())
    }
}
