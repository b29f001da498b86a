//! The memory behind a window or a buffer, and who frees it.

use std::alloc::{self, Layout};
use std::any::Any;
use std::fs::File;
use std::ptr::NonNull;
use std::sync::Arc;

use memmap2::{MmapOptions, MmapRaw};
use uct_api::Rights;
use uct_api::{Allocation, Error, ErrorKind, Registration};
use zerocopy::{FromBytes, Immutable, IntoBytes};

use crate::Windows;

/// A type whose values are just their bytes, so that any bytes make one. For your own, derive `zerocopy`'s
/// `FromBytes`, `IntoBytes` and `Immutable`. Bytes are not converted between hosts.
pub trait Plain: FromBytes + IntoBytes + Immutable + Send + Sync + 'static {}

impl<T: FromBytes + IntoBytes + Immutable + Send + Sync + 'static> Plain for T {}

/// The alignment of memory from the heap: that of the smallest page.
const ALIGN: usize = 4096;

#[derive(Debug)]
enum Owner {
    /// The domain of this name, which exports it too.
    Domain(&'static str, Box<dyn Registration>),
    Heap(Layout),
    /// A `Vec` of some [`Plain`] type.
    Vector(Box<dyn Any + Send + Sync>),
    File(Arc<File>, #[expect(dead_code, reason = "it keeps the mapping")] MmapRaw),
    Caller,
}

/// Initialised bytes that stay where they are. They are writable, unless they are those of a file.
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
    ///
    /// # Errors
    /// If there is no memory, or none at the address that was asked for.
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
    /// Until the value is dropped, any thread must be able to read `bytes`, which must be initialised. If they
    /// are ever written through a window, they must be writable and not borrowed.
    pub unsafe fn from_raw(bytes: NonNull<[u8]>) -> Self {
        Self { bytes, owner: Owner::Caller }
    }

    /// Whether it came [from the caller](Self::from_raw). An access may go on from one such window into another.
    pub(crate) fn is_raw(&self) -> bool {
        matches!(self.owner, Owner::Caller)
    }

    /// A shared mapping of all that a file has now.
    ///
    /// # Errors
    /// If the file cannot be mapped with these rights.
    pub fn map_file(file: &File, rights: Rights) -> Result<Self, Error> {
        let failed = |error| Error::os("mapping a file", error);
        let (file, options) = (file.try_clone().map_err(failed)?, MmapOptions::new());
        let mapping = if rights == Rights::Read {
            options.map_raw_read_only(&file)
        } else {
            options.map_raw(&file)
        }
        .map_err(failed)?;
        let start = NonNull::new(mapping.as_mut_ptr()).unwrap_or(NonNull::dangling());
        Ok(Self {
            bytes: NonNull::slice_from_raw_parts(start, mapping.len()),
            owner: Owner::File(Arc::new(file), mapping),
        })
    }

    pub(crate) fn file(&self) -> Option<&Arc<File>> {
        if let Owner::File(file, _) = &self.owner { Some(file) } else { None }
    }

    /// The elements of a vector.
    pub fn of_vector<T: Plain>(mut vector: Vec<T>) -> Self {
        let len = size_of_val(vector.as_slice());
        let start =
            NonNull::new(vector.as_mut_ptr().cast()).expect("a vector's pointer is never null");
        Self {
            bytes: NonNull::slice_from_raw_parts(start, len),
            owner: Owner::Vector(Box::new(vector)),
        }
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

    /// Takes the vector that it was made from, if it was. The bytes must not be used after that.
    pub(crate) fn take_vector<T: Plain>(&mut self) -> Option<Vec<T>> {
        let Owner::Vector(vector) = &mut self.owner else { return None };
        vector.downcast_mut().map(std::mem::take)
    }
}

impl From<Vec<u8>> for Memory {
    fn from(vector: Vec<u8>) -> Self {
        Self::of_vector(vector)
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
