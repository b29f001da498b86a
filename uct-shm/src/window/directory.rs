//! The owner's list of the windows that peers access with `process_vm_readv` and `process_vm_writev`.
//!
//! A write must not land once its window is dropped, and the drop must not wait for a writer that is stopped. So a
//! writer keeps its remote iovecs in a [`Slot`] here, where the kernel reads them. A drop spoils the first, which
//! fails a call that has not begun. It then waits only while the writer's thread runs, since a call that has begun
//! cannot be stopped.

use std::ptr::NonNull;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::atomic::{AtomicU64, AtomicUsize};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use slab::Slab;
use ucs_async::Process;
use uct_api::{Allocation, Registration, Rights};
use zerocopy::{FromBytes, Immutable, IntoBytes};

use super::export::Export;
use super::import::proc_has_our_pids;
use super::{Key, RIGHTS};

/// How many windows a context lists. Further ones are served by messages.
const ENTRIES: usize = 1 << 16;
/// How many threads can write at once. Any other sends messages.
const SLOTS: usize = 64;
/// The most remote ranges in one call. Longer calls were measured to be slower.
pub(super) const IOVECS: usize = 63;

/// Laid out as `struct iovec`.
#[derive(Debug)]
#[repr(C)]
pub(super) struct RemoteIovec {
    pub(super) address: AtomicUsize,
    pub(super) len: AtomicUsize,
}

#[derive(Debug)]
#[repr(C)]
pub(super) struct Slot {
    /// The thread that has it, or zero.
    pub(super) thread: AtomicU64,
    /// The serial of the window that it is writing to, or zero.
    pub(super) window: AtomicU64,
    pub(super) iovecs: [RemoteIovec; IOVECS],
}

#[derive(Debug)]
#[repr(C)]
pub(super) struct Entry {
    /// It never repeats, and is zero while the entry is free.
    pub(super) serial: AtomicU64,
    pub(super) address: AtomicU64,
    pub(super) len: AtomicU64,
    /// A position in [`RIGHTS`].
    pub(super) rights: AtomicU64,
}

/// The shared memory.
#[derive(Debug)]
#[repr(C)]
pub(super) struct Table {
    pub(super) slots: [Slot; SLOTS],
    pub(super) entries: [Entry; ENTRIES],
}

/// The rkey of a listed window.
#[derive(Clone, Copy, Debug, FromBytes, IntoBytes, Immutable)]
#[repr(C)]
pub(super) struct ListingKey {
    pub(super) table: Key,
    /// Where the owner has the table's nonce. A process that does not is another, with the same pid.
    pub(super) nonce_address: u64,
    pub(super) pid_namespace: u64,
    pub(super) index: u64,
    pub(super) serial: u64,
}

pub(super) fn pid_namespace() -> Option<u64> {
    Some(rustix::fs::stat("/proc/self/ns/pid").ok()?.st_ino)
}

#[derive(Debug)]
pub(super) struct Directory {
    memory: Export,
    pid_namespace: u64,
    owner: Process,
    /// The entries in use, and how many there have ever been.
    taken: Mutex<(Slab<()>, u64)>,
}

impl Directory {
    pub(super) fn create() -> Option<Self> {
        let pid_namespace = pid_namespace().filter(|_| proc_has_our_pids())?;
        let memory =
            Export::new(Allocation::new(size_of::<Table>(), Rights::ReadWrite), None).ok()?;
        Some(Self { memory, pid_namespace, owner: Process::current(), taken: Mutex::default() })
    }

    fn table(&self) -> &Table {
        // SAFETY: the memory is page-aligned and long enough, and a table is only atomics.
        unsafe { self.memory.memory().cast().as_ref() }
    }

    fn taken(&self) -> MutexGuard<'_, (Slab<()>, u64)> {
        self.taken.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub(super) fn list(self: &Arc<Self>, memory: NonNull<[u8]>, rights: Rights) -> Option<Listing> {
        let rights = RIGHTS.iter().position(|&known| known == rights)?;
        let (indices, serial) = &mut *self.taken();
        let entry = self.table().entries.get(indices.vacant_key())?;
        *serial += 1;
        entry.address.store(memory.as_ptr().expose_provenance() as u64, Relaxed);
        entry.len.store(memory.len() as u64, Relaxed);
        entry.rights.store(rights as u64, Relaxed);
        entry.serial.store(*serial, SeqCst);
        Some(Listing {
            directory: self.clone(),
            index: indices.insert(()),
            serial: *serial,
            memory,
        })
    }
}

#[derive(Debug)]
pub(super) struct Listing {
    directory: Arc<Directory>,
    index: usize,
    serial: u64,
    memory: NonNull<[u8]>,
}

// SAFETY: the pointer is only handed back.
unsafe impl Send for Listing {}
// SAFETY: as above.
unsafe impl Sync for Listing {}

impl Registration for Listing {
    fn memory(&self) -> NonNull<[u8]> {
        self.memory
    }

    fn key(&self) -> Vec<u8> {
        let Directory { memory, pid_namespace, .. } = &*self.directory;
        let key = ListingKey {
            table: memory.rkey(),
            nonce_address: memory.nonce_address() as u64,
            pid_namespace: *pid_namespace,
            index: self.index as u64,
            serial: self.serial,
        };
        key.as_bytes().to_vec()
    }
}

impl Drop for Listing {
    fn drop(&mut self) {
        if !self.directory.owner.is_current() {
            // A forked child shares the table with its parent, whose window is still valid.
            return;
        }
        let table = self.directory.table();
        // A writer stores its slot's window and then loads this, so one of us sees the other.
        table.entries[self.index].serial.store(0, SeqCst);
        for slot in table.slots.iter().filter(|slot| slot.window.load(SeqCst) == self.serial) {
            slot.iovecs[0].address.store(0, SeqCst);
            while slot.window.load(SeqCst) == self.serial
                && may_be_in_a_call(slot.thread.load(SeqCst))
            {
                std::thread::yield_now();
            }
        }
        self.directory.taken().0.remove(self.index);
    }
}

/// Whether a thread runs or waits for a page. One that sleeps, is stopped or has ended is not copying.
fn may_be_in_a_call(thread: u64) -> bool {
    match std::fs::read(format!("/proc/{thread}/stat")) {
        // The state follows the program's name, which may have any bytes.
        Ok(line) => {
            matches!(line.rsplit(|&byte| byte == b')').next(), Some([b' ', b'R' | b'D', ..]))
        }
        Err(error) => {
            matches!(error.raw_os_error(), Some(libc::EMFILE | libc::ENFILE | libc::ENOMEM))
        }
    }
}
