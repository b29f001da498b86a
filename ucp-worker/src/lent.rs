//! A window over memory that does not change.

use std::fmt;
use std::ops::Deref;
use std::ptr::NonNull;
use std::sync::Arc;

use ucp_rma::{Memory, Plain, Window};
use uct_api::{Error, Rights};

use crate::Context;

/// A window that peers can only get from, over a buffer that nobody changes. So it lends its elements as a slice.
pub struct ReadOnlyWindow<B> {
    // In this order, so that all access ends before the buffer goes.
    window: Window,
    /// It keeps the buffer in one place, as good as borrowed.
    buffer: Arc<B>,
}

impl<T: Plain, B: Deref<Target = [T]> + Send + Sync + 'static> ReadOnlyWindow<B> {
    pub(crate) fn new(context: &Context, buffer: B) -> Result<Self, Error> {
        let buffer = Arc::new(buffer);
        let elements: &[T] = &buffer;
        let bytes =
            NonNull::slice_from_raw_parts(NonNull::from(elements).cast(), size_of_val(elements));
        // SAFETY: the buffer outlives the window, which is never written. Its elements have no padding and no cells.
        let window = context.export(unsafe { Memory::from_raw(bytes) }, Rights::Read)?;
        Ok(Self { window, buffer })
    }

    /// As [`Window::key`].
    pub fn key(&self) -> &[u8] {
        self.window.key()
    }

    /// Ends all access, and gives the buffer back.
    pub fn into_inner(self) -> B {
        drop(self.window);
        Arc::into_inner(self.buffer).expect("the buffer is not shared")
    }
}

impl<T, B: Deref<Target = [T]>> Deref for ReadOnlyWindow<B> {
    type Target = B::Target;

    fn deref(&self) -> &B::Target {
        &self.buffer
    }
}

impl<B> fmt::Debug for ReadOnlyWindow<B> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ReadOnlyWindow").field("len", &self.window.len()).finish_non_exhaustive()
    }
}
