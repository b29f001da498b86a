//! Memory that is shared by passing a sealed `memfd`.

use std::ops::Range;
use std::os::fd::{AsFd, OwnedFd};
use std::ptr::{self, NonNull};

use rustix::fs::{self, MemfdFlags, SealFlags};
use rustix::io::Errno;
use rustix::mm::{self, Advice, MapFlags, ProtFlags};
pub(crate) use rustix::param::page_size;
use uct_api::{Error, ErrorKind};

use crate::doorbell::Doorbell;

/// The seals that fix a file's size.
pub(crate) const SEALS: SealFlags = SealFlags::SHRINK.union(SealFlags::GROW).union(SealFlags::SEAL);

/// A shared mapping of a file that can never shrink, so that no peer can make an access raise `SIGBUS`.
#[derive(Debug)]
pub(crate) struct Mapping {
    start: NonNull<u8>,
    len: usize,
}

// SAFETY: the mapping is plain memory, reached only through raw pointers and atomics.
unsafe impl Send for Mapping {}
// SAFETY: as above.
unsafe impl Sync for Mapping {}

impl Mapping {
    /// Makes `len` zero bytes, and the descriptor through which a peer can map them.
    pub(crate) fn create(name: &str, len: usize) -> Result<(Self, OwnedFd), Error> {
        let file = create_sealed(name, len)?;
        Ok((Self::map(&file, len)?, file))
    }

    /// Maps what a peer has created, after checking that it is sealed at `len` bytes.
    pub(crate) fn adopt(file: impl AsFd, len: usize) -> Result<Self, Error> {
        check_sealed(&file, len)?;
        Self::map(file, len)
    }

    fn map(file: impl AsFd, len: usize) -> Result<Self, Error> {
        Self::map_part(file, 0..len, ProtFlags::READ | ProtFlags::WRITE, None)
    }

    /// Maps a part of a file that is or will be sealed, anywhere or at a free `address`.
    pub(crate) fn map_part(
        file: impl AsFd,
        part: Range<usize>,
        access: ProtFlags,
        address: Option<usize>,
    ) -> Result<Self, Error> {
        let fixed = address.map_or(MapFlags::empty(), |_| MapFlags::FIXED_NOREPLACE);
        let (at, len) = (ptr::without_provenance_mut(address.unwrap_or(0)), part.len());
        // SAFETY: the kernel picks the address or refuses one that is taken, so nothing is replaced.
        let start =
            unsafe { mm::mmap(at, len, access, MapFlags::SHARED | fixed, file, part.start as u64) };
        let start = start.map_err(|error| Error::os("mapping shared memory", error))?;
        let null = Error::new(ErrorKind::InvalidInput, "memory cannot have the address zero");
        Ok(Self { start: NonNull::new(start.cast()).ok_or(null)?, len })
    }

    /// Maps more or less of the file, perhaps at another address.
    ///
    /// # Safety
    /// The file must be long enough, and no pointer into the mapping may be used again.
    pub(crate) unsafe fn resize(&mut self, len: usize) -> Result<(), Error> {
        if len != self.len {
            // SAFETY: the caller's promise.
            let start = unsafe {
                mm::mremap(self.start.as_ptr().cast(), self.len, len, mm::MremapFlags::MAYMOVE)
            };
            let start = start.map_err(|error| Error::os("mapping shared memory", error))?;
            (self.start, self.len) =
                (NonNull::new(start.cast()).expect("the kernel picks no null address"), len);
        }
        Ok(())
    }

    pub(crate) fn len(&self) -> usize {
        self.len
    }

    /// The address `offset` bytes in.
    pub(crate) fn at(&self, offset: usize) -> NonNull<u8> {
        assert!(offset <= self.len);
        // SAFETY: it is within the mapping.
        unsafe { self.start.add(offset) }
    }

    /// Allocates the pages of a range now, so that a lack of memory is an error and not a signal.
    pub(crate) fn commit(&self, offset: usize, len: usize) -> Result<(), Error> {
        let page = page_size();
        let start = offset / page * page;
        match self.advise(start, offset + len - start, Advice::LinuxPopulateWrite) {
            // Kernels before 5.14 do not know the advice, and allocate at the first touch.
            Ok(()) | Err(Errno::INVAL) => Ok(()),
            Err(error) => Err(Error::os("allocating shared memory", error)),
        }
    }

    /// Frees the whole pages within a range, which then read as zero.
    pub(crate) fn discard(&self, offset: usize, end: usize) {
        let page = page_size();
        let (start, end) = (offset.next_multiple_of(page), end / page * page);
        if start < end {
            // If it fails the pages stay, which is harmless.
            let _ = self.advise(start, end - start, Advice::LinuxRemove);
        }
    }

    fn advise(&self, offset: usize, len: usize, advice: Advice) -> Result<(), Errno> {
        assert!(offset + len <= self.len);
        // SAFETY: the range is ours and stays mapped. Its bytes may change at any time in any case.
        unsafe { mm::madvise(self.at(offset).as_ptr().cast(), len, advice) }
    }
}

impl Drop for Mapping {
    fn drop(&mut self) {
        // SAFETY: whoever keeps a pointer into the mapping also keeps the mapping.
        let _ = unsafe { mm::munmap(self.start.as_ptr().cast(), self.len) };
    }
}

/// A file of `len` zero bytes that can be sealed.
pub(crate) fn create_file(name: &str, len: usize) -> Result<OwnedFd, Error> {
    let failed = |error| Error::os("creating shared memory", error);
    let file =
        fs::memfd_create(name, MemfdFlags::CLOEXEC | MemfdFlags::ALLOW_SEALING).map_err(failed)?;
    fs::ftruncate(&file, len as u64).map_err(failed)?;
    Ok(file)
}

pub(crate) fn create_sealed(name: &str, len: usize) -> Result<OwnedFd, Error> {
    let file = create_file(name, len)?;
    fs::fcntl_add_seals(&file, SEALS).map_err(|error| Error::os("sealing shared memory", error))?;
    Ok(file)
}

pub(crate) fn check_sealed(file: impl AsFd, len: usize) -> Result<(), Error> {
    let unsealed =
        Error::protocol("the peer's shared memory is not a sealed memfd of the right size");
    is_sealed_at(file, len).then_some(()).ok_or(unsealed)
}

/// Whether a peer's file has `len` bytes, all of which will always be there.
pub(crate) fn is_sealed_at(file: impl AsFd, len: usize) -> bool {
    let sealed = fs::fcntl_get_seals(&file).is_ok_and(|seals| seals.contains(SealFlags::SHRINK));
    // A huge-page file can fault for lack of pages even though it is sealed.
    let plain = fs::fstatfs(&file).is_ok_and(|info| info.f_type == libc::TMPFS_MAGIC);
    sealed && plain && fs::fstat(&file).is_ok_and(|info| info.st_size == len as i64)
}

/// A [`Doorbell`] in shared memory.
#[derive(Debug)]
pub(crate) struct SharedDoorbell(Mapping);

impl SharedDoorbell {
    pub(crate) const FILE_NAME: &str = "ucx-doorbell";

    pub(crate) fn create() -> Result<(Self, OwnedFd), Error> {
        let (mapping, file) = Mapping::create(Self::FILE_NAME, size_of::<Doorbell>())?;
        mapping.commit(0, size_of::<Doorbell>())?;
        Ok((Self(mapping), file))
    }

    pub(crate) fn adopt(file: OwnedFd) -> Result<Self, Error> {
        Mapping::adopt(file, size_of::<Doorbell>()).map(Self)
    }
}

impl std::ops::Deref for SharedDoorbell {
    type Target = Doorbell;

    #[inline]
    fn deref(&self) -> &Doorbell {
        // SAFETY: the mapping is page-aligned and large enough, and a doorbell is only atomics.
        unsafe { self.0.start.cast().as_ref() }
    }
}
