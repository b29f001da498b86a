//! Sending on one link without going through its transport.

use std::ptr::NonNull;

use crate::Header;

/// The part of a link that sends. A call either sends the whole message, in order with the link's others, or
/// gives `false` and has no effect. That promises no [`Sink::writable`](crate::Sink::writable): the caller
/// then asks the transport.
pub trait LinkWriter: Send {
    /// As [`Transport::send`](crate::Transport::send), for a payload of any length.
    fn write(&mut self, header: Header, payload: &[u8]) -> bool;

    /// The same for a payload in two pieces.
    fn write_both(&mut self, header: Header, front: &[u8], back: &[u8]) -> bool;
}

/// Leads to a link's [`LinkWriter`]. See [`Transport::writer`](crate::Transport::writer).
#[derive(Debug)]
pub struct Writer(NonNull<dyn LinkWriter>);

// SAFETY: what it leads to is `Send`, and `get` demands that only the transport's user follows it.
unsafe impl Send for Writer {}

impl Writer {
    /// One that leads to `writer`.
    pub fn new(writer: NonNull<dyn LinkWriter>) -> Self {
        Self(writer)
    }

    /// The link's writer.
    ///
    /// # Safety
    /// This must have come from [`Transport::writer`](crate::Transport::writer), whose link must not have been
    /// aborted, nor its transport dropped. While the result is used, nothing else may use that transport or its
    /// writers. The transport may be calling its [`Sink`](crate::Sink) meanwhile, on this thread.
    #[inline(always)]
    pub unsafe fn get(&mut self) -> &mut dyn LinkWriter {
        // SAFETY: `Transport` promises that it is valid and unborrowed under those conditions.
        unsafe { self.0.as_mut() }
    }
}
