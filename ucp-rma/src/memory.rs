//! The memory behind a window or a buffer, and who frees it.

use std::alloc::{self, Layout};
use std::ptr::NonNull;

use uct_api::{Allocation, Error, ErrorKind, Registration};

use crate::Windows;

/// The alignment of memory from the heap: that of the smallest page.
const ALIGN: usize = 4096;

#[derive(Debug)]
enum Owner {
    /// The domain of this name, which exports it too.
    Domain(&'static str, Box<dyn Registration>),
    Heap(Layout),
    Vector(Vec<u8>),
    Caller,
}

/// Initialised, writable bytes that stay where they are.
#[derive(Debug)]
pub struct Memory {
    bytes: NonNull<[u8]>,
    owner: Owner,
}

// SAFETY: it gives out only the address of plain bytes, and its owners are `Send` and `Sync`.
unsafe impl Send for Memory {}
// SAFETY: as above.
unsafe impl Sync for Memory {}

impl Memory {
    /// Zeroed memory from the first domain that has any, or else from the heap.
    pub fn allocate(windows: &Windows, allocation: Allocation) -> Result<Self, Error> {
        let no_memory = Error::new(ErrorKind::Limit, "there is no memory for so many bytes");
        let layout =
            Layout::from_size_align(allocation.len.max(1), ALIGN).map_err(|_| no_memory)?;
        for domain in windows.domains().iter().filter(|_| allocation.len > 0) {
            if let Some(registration) = domain.allocate(allocation)? {
                let bytes = registration.memory();
                return Ok(Self { bytes, owner: Owner::Domain(domain.name(), registration) });
            }
        }
        if allocation.address.is_some() {
            let cause = "no transport of this context allocates memory at a given address";
            return Err(Error::new(ErrorKind::Unsupported, cause));
        }
        // SAFETY: the layout is not empty.
        let start = NonNull::new(unsafe { alloc::alloc_zeroed(layout) }).ok_or(no_memory)?;
        let bytes = NonNull::slice_from_raw_parts(start, allocation.len);
        Ok(Self { bytes, owner: Owner::Heap(layout) })
    }

    /// Memory that the caller frees.
    ///
    /// # Safety
    /// Until the value is dropped, any thread must be able to read and write `bytes`, which must be
    /// initialised and not borrowed.
    pub unsafe fn from_raw(bytes: NonNull<[u8]>) -> Self {
        Self { bytes, owner: Owner::Caller }
    }

    /// The bytes.
    #[inline]
    pub fn bytes(&self) -> NonNull<[u8]> {
        self.bytes
    }

    /// The domain that allocated it, and its registration there.
    pub(crate) fn origin(&self) -> Option<(&'static str, &dyn Registration)> {
        match &self.owner {
            Owner::Domain(name, registration) => Some((name, &**registration)),
            _ => None,
        }
    }

    /// The vector that it was made from, if it was.
    pub(crate) fn into_vector(mut self) -> Result<Vec<u8>, Self> {
        match &mut self.owner {
            Owner::Vector(vector) => Ok(std::mem::take(vector)),
            _ => Err(self),
        }
    }
}

impl From<Vec<u8>> for Memory {
    fn from(mut vector: Vec<u8>) -> Self {
        let start = NonNull::new(vector.as_mut_ptr()).expect("a vector's pointer is never null");
        let bytes = NonNull::slice_from_raw_parts(start, vector.len());
        Self { bytes, owner: Owner::Vector(vector) }
    }
}

impl Drop for Memory {
    fn drop(&mut self) {
        if let Owner::Heap(layout) = self.owner {
            // SAFETY: `allocate` got it with this layout.
            unsafe { alloc::dealloc(self.bytes.as_ptr().cast(), layout) };
        }
    }
}
