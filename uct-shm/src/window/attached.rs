//! The peer's side of a window in a [`directory`](super::directory).

use std::ops::Range;
use std::ptr::{self, NonNull};
use std::sync::Arc;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release, SeqCst};
use std::sync::atomic::fence;

use rustix::io::Errno;
use rustix::process::{Pid, getpid, test_kill_process};
use uct_api::{CacheLine, CopyFailure, CrossMemory, Gather, Mapped, Rights, Scatter};
use zerocopy::FromBytes;

use super::directory::{Entry, IOVECS, ListingKey, Slot, Table, pid_namespace};
use super::{Owner, RIGHTS, open};
use crate::process;

/// The most local pieces in one call: `IOV_MAX`, less one for the nonce.
const LOCAL_IOVECS: usize = 1023;
/// How many bytes of each local piece are prefetched for a write.
const PREFETCHED: usize = 512;

/// The directories of one process that we have mapped.
#[derive(Debug, Default)]
pub(crate) struct Directories(Vec<Arc<Directory>>);

#[derive(Debug)]
struct Directory {
    mapped: Mapped,
    pid: Pid,
    nonce: u64,
    nonce_address: u64,
}

impl Directories {
    /// The window with this rkey, if the system lets us copy from its owner.
    pub(super) fn attach(&mut self, owner: Owner, key: &[u8]) -> Option<Arc<dyn CrossMemory>> {
        let key = ListingKey::read_from_bytes(key).ok()?;
        self.0.retain(|known| known.mapped.is_valid());
        if self.0.iter().all(|known| known.nonce != key.table.nonce) {
            self.0.push(Arc::new(Directory::open(owner, &key)?));
        }
        let directory = self.0.iter().find(|known| known.nonce == key.table.nonce)?.clone();
        let index = usize::try_from(key.index).ok()?;
        let entry = directory
            .table()
            .entries
            .get(index)
            .filter(|entry| entry.serial.load(SeqCst) == key.serial)?;
        // If the entry changes hands meanwhile, every access finds the window gone.
        let (address, len) = (entry.address.load(Relaxed), entry.len.load(Relaxed));
        let rights =
            *RIGHTS.get(entry.rights.load(Relaxed) as usize).filter(|_| key.serial != 0)?;
        Some(Arc::new(Attached { directory, index, serial: key.serial, address, len, rights }))
    }
}

impl Directory {
    fn open(owner: Owner, key: &ListingKey) -> Option<Self> {
        // The owner must know our threads by the numbers that we do.
        pid_namespace().filter(|&ours| ours == key.pid_namespace)?;
        let mapped = open(owner, key.table.descriptor, Some(key.table.nonce))?;
        let is_table =
            mapped.memory().len() == size_of::<Table>() && mapped.rights() == Rights::ReadWrite;
        let pid = match owner {
            Owner::Ourselves => getpid(),
            Owner::Other(pid) => pid,
        };
        let directory =
            Self { mapped, pid, nonce: key.table.nonce, nonce_address: key.nonce_address };
        (is_table && directory.check_owner().is_ok()).then_some(directory)
    }

    fn table(&self) -> &Table {
        // SAFETY: `open` has checked the length and the rights, and a table is only atomics.
        unsafe { self.mapped.memory().cast().as_ref() }
    }

    /// Checks that the pid still means the owner, which an `exec` or a death ends.
    fn check_owner(&self) -> Result<(), CopyFailure> {
        let mut found = [0; 8];
        // SAFETY: the target is a local.
        match unsafe { process::read(self.pid, self.nonce_address, NonNull::from(&mut found[..])) }
        {
            Ok(()) if u64::from_ne_bytes(found) == self.nonce => Ok(()),
            Err(error) if process::is_denial(&error) => Err(CopyFailure::Refused),
            _ => Err(CopyFailure::Gone),
        }
    }

    /// Takes a slot that is free, or else one whose thread has ended.
    fn claim_slot(&self) -> Option<&Slot> {
        let us = rustix::thread::gettid().as_raw_nonzero().get() as u64;
        let take =
            |slot: &Slot, from| slot.thread.compare_exchange(from, us, Acquire, Relaxed).is_ok();
        let has_ended = |thread: u64| {
            Pid::from_raw(thread as i32 & i32::MAX)
                .is_none_or(|it| test_kill_process(it) == Err(Errno::SRCH))
        };
        let slots = &self.table().slots;
        slots.iter().find(|slot| take(slot, 0)).or_else(|| {
            slots.iter().find(|slot| {
                Some(slot.thread.load(Relaxed)).is_some_and(|it| has_ended(it) && take(slot, it))
            })
        })
    }
}

#[derive(Debug)]
struct Attached {
    directory: Arc<Directory>,
    index: usize,
    serial: u64,
    address: u64,
    len: u64,
    rights: Rights,
}

fn iovec(address: usize, len: usize) -> libc::iovec {
    libc::iovec { iov_base: ptr::with_exposed_provenance_mut(address), iov_len: len }
}

/// The kernel copies one range after another, and would wait for the page and the first lines of each.
fn prefetch(sources: &[libc::iovec]) {
    for source in sources.iter().take(IOVECS) {
        CacheLine::at(source.iov_base.cast()).prefetch_to_read(source.iov_len.min(PREFETCHED));
    }
}

impl Attached {
    fn entry(&self) -> &Entry {
        &self.directory.table().entries[self.index]
    }

    fn check_window(&self) -> Result<(), CopyFailure> {
        if self.entry().serial.load(SeqCst) == self.serial {
            Ok(())
        } else {
            Err(CopyFailure::Gone)
        }
    }

    /// Cuts an access into calls that each have few enough iovecs on both sides. `call` gets those, and their length.
    fn in_calls(
        &self,
        (places, needed): (&[Range<u64>], Rights),
        pieces: impl Iterator<Item = NonNull<[u8]>>,
        mut call: impl FnMut(
            &mut Vec<libc::iovec>,
            &mut Vec<libc::iovec>,
            usize,
        ) -> Result<(), CopyFailure>,
    ) -> Result<(), CopyFailure> {
        if !self.rights.allow(needed)
            || places.iter().any(|place| place.start > place.end || place.end > self.len)
        {
            return Err(CopyFailure::Refused);
        }
        let places = places.iter().filter(|place| !place.is_empty());
        let mut remote = Side::new(places.map(|place| {
            (self.address.wrapping_add(place.start) as usize, (place.end - place.start) as usize)
        }));
        let mut local =
            Side::new(pieces.map(|piece| (piece.as_ptr().expose_provenance(), piece.len())));
        loop {
            let mut len = 0;
            while remote.iovecs.len() < IOVECS && local.iovecs.len() < LOCAL_IOVECS {
                match (local.peek(), remote.peek()) {
                    (0, 0) => break,
                    (0, _) | (_, 0) => return Err(CopyFailure::Refused),
                    (here, there) => {
                        local.take(here.min(there));
                        remote.take(here.min(there));
                        len += here.min(there);
                    }
                }
            }
            if len == 0 {
                return Ok(());
            }
            call(&mut local.iovecs, &mut remote.iovecs, len)?;
            local.iovecs.clear();
            remote.iovecs.clear();
        }
    }
}

/// One side's ranges, as addresses and lengths, and the iovecs of the next call.
struct Side<I> {
    ranges: I,
    next: (usize, usize),
    iovecs: Vec<libc::iovec>,
}

impl<I: Iterator<Item = (usize, usize)>> Side<I> {
    fn new(ranges: I) -> Self {
        Self { ranges, next: (0, 0), iovecs: Vec::new() }
    }

    /// What is left of the next range.
    fn peek(&mut self) -> usize {
        if self.next.1 == 0 {
            self.next = self.ranges.next().unwrap_or_default();
        }
        self.next.1
    }

    fn take(&mut self, len: usize) {
        let (address, left) = self.next;
        match self.iovecs.last_mut() {
            Some(last) if last.iov_base.addr().wrapping_add(last.iov_len) == address => {
                last.iov_len += len
            }
            _ => self.iovecs.push(iovec(address, len)),
        }
        self.next = (address.wrapping_add(len), left - len);
    }
}

// SAFETY: a read succeeds only if each call has copied all its bytes, and the calls cover the room.
unsafe impl CrossMemory for Attached {
    fn read(&self, places: &[Range<u64>], room: Scatter<'_>) -> Result<(), CopyFailure> {
        self.check_window()?;
        let Directory { pid, nonce, nonce_address, .. } = *self.directory;
        let copied = self.in_calls((places, Rights::Read), room.pieces(), |local, remote, len| {
            let mut found = 0_u64;
            local.push(iovec((&raw mut found).expose_provenance(), 8));
            remote.push(iovec(nonce_address as usize, 8));
            // SAFETY: the local ranges are the room and a local, and the kernel checks the remote ones.
            let count = unsafe {
                libc::process_vm_readv(
                    pid.as_raw_nonzero().get(),
                    local.as_ptr(),
                    local.len() as _,
                    remote.as_ptr(),
                    remote.len() as _,
                    0,
                )
            };
            if count == len as isize + 8 && found == nonce {
                Ok(())
            } else {
                self.directory.check_owner().and(Err(CopyFailure::Refused))
            }
        });
        // Pairs with the release of the owner's writes, and keeps the check behind the copy.
        fence(Acquire);
        self.check_window().and(copied)
    }

    fn write(&self, places: &[Range<u64>], data: Gather<'_>) -> Result<(), CopyFailure> {
        self.directory.check_owner()?;
        let slot = self.directory.claim_slot().ok_or(CopyFailure::Refused)?;
        let pid = self.directory.pid.as_raw_nonzero().get();
        let copied = self.in_calls(
            (places, Rights::Write),
            data.pieces().map(NonNull::from),
            |local, remote, len| {
                prefetch(local);
                for (shared, iovec) in slot.iovecs.iter().zip(&*remote) {
                    shared.address.store(iovec.iov_base.addr(), Relaxed);
                    shared.len.store(iovec.iov_len, Relaxed);
                }
                // A drop stores the serial and then loads this, so one of us sees the other.
                slot.window.store(self.serial, SeqCst);
                // SAFETY: the call only reads our memory, and the kernel checks all ranges.
                let count = self.check_window().map(|()| unsafe {
                    libc::process_vm_writev(
                        pid,
                        local.as_ptr(),
                        local.len() as _,
                        slot.iovecs.as_ptr().cast(),
                        remote.len() as _,
                        0,
                    )
                });
                slot.window.store(0, SeqCst);
                if count? == len as isize {
                    Ok(())
                } else {
                    self.check_window().and(Err(CopyFailure::Refused))
                }
            },
        );
        slot.thread.store(0, Release);
        copied
    }
}
