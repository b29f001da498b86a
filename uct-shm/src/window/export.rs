//! The owner's side.

use std::os::fd::{AsRawFd, OwnedFd};
use std::ptr::NonNull;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex, PoisonError};

use rustix::fs::{self, SealFlags};
use rustix::mm::ProtFlags;
use rustix::rand::{GetRandomFlags, getrandom};
use ucs_async::Process;
use uct_api::{Allocation, Error, ErrorKind, MemoryDomain, Registration, Rights};
use zerocopy::IntoBytes;

use super::directory::Directory;
use super::{FILE_NAME, Header, Key, RIGHTS, readable};
use crate::budget::Claim;
use crate::mapping::{self, Mapping, page_size};

/// Allocates memory that peers on this host can map, and lists other memory for them to copy.
#[derive(Debug, Default)]
pub(crate) struct Domain {
    /// Made for the first window over the program's own memory, and again if that fails.
    directory: Mutex<Option<Arc<Directory>>>,
}

// SAFETY: an allocation is a fresh file, mapped until its registration is dropped. Peers that keep
// their mappings after that have only each other's pages, and a read-only one is sealed against them.
// A listing ends all writes when it is dropped, and a read that overlaps that fails.
unsafe impl MemoryDomain for Domain {
    fn name(&self) -> &'static str {
        "shm"
    }

    unsafe fn register(
        &self,
        memory: NonNull<[u8]>,
        rights: Rights,
    ) -> Result<Option<Box<dyn Registration>>, Error> {
        let mut directory = self.directory.lock().unwrap_or_else(PoisonError::into_inner);
        if directory.is_none() {
            *directory = Directory::create().map(Arc::new);
        }
        Ok(directory
            .as_ref()
            .and_then(|directory| directory.list(memory, rights))
            .map(|listing| Box::new(listing) as _))
    }

    fn allocate(&self, allocation: Allocation) -> Result<Option<Box<dyn Registration>>, Error> {
        let Some(claim) = Claim::for_allocation() else { return Ok(None) };
        match Export::new(allocation, Some(claim)) {
            Ok(export) => Ok(Some(Box::new(export))),
            Err(error) if allocation.address.is_some() => Err(error),
            Err(error) => {
                ucs_log::info!(
                    "memory cannot be shared, so peers will send messages instead: {error}"
                );
                Ok(None)
            }
        }
    }
}

#[derive(Debug)]
pub(super) struct Export {
    header: Mapping,
    bytes: Mapping,
    len: usize,
    nonce: u64,
    file: OwnedFd,
    _claim: Option<Claim>,
    owner: Process,
}

impl Export {
    pub(super) fn new(
        Allocation { len, rights, address, .. }: Allocation,
        claim: Option<Claim>,
    ) -> Result<Self, Error> {
        let failed = |error| Error::os("creating shared memory", error);
        let too_long = Error::new(ErrorKind::Limit, "the allocation is too long");
        let page = page_size();
        let file = mapping::create_file(FILE_NAME, len.checked_add(page).ok_or(too_long)?)?;
        let mut nonce = 0_u64;
        while nonce == 0 {
            getrandom(nonce.as_mut_bytes(), GetRandomFlags::empty()).map_err(failed)?;
        }
        let position = RIGHTS.iter().position(|&known| known == rights);
        let header =
            Header { nonce, len: len as u64, rights: position.unwrap_or(RIGHTS.len()) as u64 };
        rustix::io::pwrite(&file, header.as_bytes(), 0).map_err(failed)?;

        let access = ProtFlags::READ | ProtFlags::WRITE;
        let header = Mapping::map_part(&file, 0..page, access, None)?;
        let bytes = Mapping::map_part(&file, page..page + len, access, address)?;
        let read_only =
            if rights == Rights::Read { SealFlags::FUTURE_WRITE } else { SealFlags::empty() };
        fs::fcntl_add_seals(&file, mapping::SEALS | read_only).map_err(failed)?;
        if rights.allow(Rights::Read) {
            readable::add(bytes.at(0), len, file.as_raw_fd());
        }
        Ok(Self { header, bytes, len, nonce, file, _claim: claim, owner: Process::current() })
    }

    pub(super) fn rkey(&self) -> Key {
        Key { descriptor: self.file.as_raw_fd() as u64, nonce: self.nonce }
    }

    pub(super) fn nonce_address(&self) -> usize {
        self.header.at(0).addr().get()
    }
}

impl Registration for Export {
    fn memory(&self) -> NonNull<[u8]> {
        NonNull::slice_from_raw_parts(self.bytes.at(0), self.len)
    }

    fn key(&self) -> Vec<u8> {
        self.rkey().as_bytes().to_vec()
    }
}

impl Drop for Export {
    fn drop(&mut self) {
        if !self.owner.is_current() {
            // A forked child shares the pages with its parent, whose window is still valid.
            return;
        }
        readable::remove(self.bytes.at(0));
        // SAFETY: the header's page is mapped, and starts with the nonce.
        unsafe { self.header.at(0).cast::<AtomicU64>().as_ref() }.store(0, Ordering::SeqCst);
        // Peers may keep their mappings for long. A seal against writing forbids this, though.
        self.bytes.discard(0, self.len);
    }
}
