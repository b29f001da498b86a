//! The owner's accesses to a window.
//!
//! Touching the mapping of a file that has shrunk raises `SIGBUS`. So a file is read and written by system calls,
//! and its mapping serves only kernels and devices, which report an error.

use std::fs::File;
use std::os::unix::fs::FileExt;

use uct_api::{Payload, SharedBytes};

use crate::region::Region;
use crate::violation::Violation;

#[derive(Clone, Copy, Debug)]
pub(crate) struct Store<'a> {
    pub(crate) region: Region<'a>,
    pub(crate) file: Option<&'a File>,
}

impl<'a> Store<'a> {
    /// Checks an access of `len` bytes, and shows `take` up to `most` of them.
    #[inline]
    pub(crate) fn read<T>(
        self,
        (offset, len): (u64, usize),
        most: usize,
        take: impl FnOnce(SharedBytes<'_>) -> T,
    ) -> Result<T, Violation> {
        let bytes = self.region.read(offset, len)?.take_up_to(most);
        let Some(file) = self.file else { return Ok(take(bytes)) };
        let mut copy = vec![0; bytes.len()];
        file.read_exact_at(&mut copy, offset).map_err(|_| Violation::File)?;
        // SAFETY: the copy is initialised, and nothing changes it.
        Ok(take(unsafe { SharedBytes::from_raw(copy.as_ptr(), copy.len()) }))
    }

    #[inline]
    pub(crate) fn write(self, offset: u64, bytes: Payload<'_>) -> Result<(), Violation> {
        let Some(file) = self.file else { return self.region.write(offset, bytes) };
        self.region.check_write(offset, bytes.len())?;
        file.write_all_at(&bytes.to_vec(), offset).map_err(|_| Violation::File)
    }

    /// The memory, for an atomic. A file has none.
    #[inline]
    pub(crate) fn words(self) -> Result<Region<'a>, Violation> {
        if self.file.is_none() { Ok(self.region) } else { Err(Violation::Rights) }
    }
}
