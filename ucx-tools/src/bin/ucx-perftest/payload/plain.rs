//! The memory of `ucx_perftest`: one buffer for all sends and one for all receives.

use std::mem;

use anyhow::{Context as _, Result};
use ucx_facade::raw::RawBuffer;
use ucx_facade::{Buffer, Context};

use super::{FILLING, Payload, touched};
use crate::host;
use crate::link::Mode;
use crate::loops::Run;
use crate::meter::{Observer, Reading};

#[derive(Debug)]
pub(crate) struct Plain {
    outgoing: Block,
    incoming: Block,
}

impl Plain {
    /// The buffers come from `library` if there is one, and else from the heap.
    pub(super) fn new(
        library: Option<&Context>,
        size: usize,
        sends: bool,
        receives: bool,
    ) -> Result<Self> {
        host::ensure_memory(usize::from(sends) + usize::from(receives), size)?;
        let buffer = |used| Block::new(library, if used { size } else { 0 });
        Ok(Self { outgoing: buffer(sends)?, incoming: buffer(receives)? })
    }

    pub(super) fn time<M: Mode>(
        &mut self,
        run: Run<'_, M>,
        observer: Observer<'_>,
    ) -> Result<Reading> {
        // A run that fails or panics may leave operations going, so then the memory must leak.
        let empty = Self { outgoing: Block::Heap(Vec::new()), incoming: Block::Heap(Vec::new()) };
        let mut memory = mem::ManuallyDrop::new(mem::replace(self, empty));
        // SAFETY: nothing else uses the memory until the run has succeeded, and then all of its
        // operations are over. Sends only read one buffer, and receives may share the other.
        let mut lent =
            unsafe { Lent { outgoing: memory.outgoing.lend(), incoming: memory.incoming.lend() } };
        let reading = super::time_laid_out(run, &mut lent, observer)?;
        *self = mem::ManuallyDrop::into_inner(memory);
        Ok(reading)
    }
}

/// It has a page more than its message needs, so that the message can start on a boundary.
#[derive(Debug)]
enum Block {
    Heap(Vec<u8>),
    Library(Buffer),
}

impl Block {
    fn new(library: Option<&Context>, size: usize) -> Result<Self> {
        let len = size + rustix::param::page_size();
        let Some(context) = library else { return touched(len).map(Self::Heap) };
        let buffer = context.allocate_buffer(len);
        let mut buffer =
            buffer.with_context(|| format!("the library cannot allocate {len} bytes; lower -s"))?;
        buffer.fill(FILLING);
        Ok(Self::Library(buffer))
    }

    /// All but a page, starting on a page boundary.
    ///
    /// # Safety
    /// As [`RawBuffer::new`].
    unsafe fn lend(&mut self) -> RawBuffer {
        let bytes: &mut [u8] = match self {
            Self::Heap(bytes) => bytes,
            Self::Library(buffer) => buffer,
        };
        let page = rustix::param::page_size();
        let (skip, len) = (bytes.as_ptr().align_offset(page), bytes.len() - page);
        // SAFETY: the caller's promise.
        unsafe { RawBuffer::new(bytes[skip..][..len].as_mut_ptr(), len) }
    }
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
