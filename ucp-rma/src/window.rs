//! The target's side of a window: its memory, its key, and the table that finds it.

use std::fmt;
use std::fs::File;
use std::ptr::NonNull;
use std::sync::atomic::{AtomicU32, AtomicU64};
use std::sync::{Arc, PoisonError, RwLock};

use ucp_core::{Id, Table};
use uct_api::Registrations;
use uct_api::{Error, MemoryDomain, Registration, Rights};
use zerocopy::IntoBytes;

use crate::Plain;
use crate::key::Name;
use crate::region::Region;
use crate::store::Store;
use crate::violation::Violation;
use crate::{Key, Memory, Update};

#[derive(Debug)]
struct Entry {
    secret: u64,
    bytes: NonNull<[u8]>,
    rights: Rights,
    file: Option<Arc<File>>,
    is_raw: bool,
    /// The registration that has an [atomic unit](Registration::atomic_unit), if any.
    atomics: Option<Arc<dyn Registration>>,
}

// SAFETY: the bytes are those of a `Memory`, which any thread may use.
unsafe impl Send for Entry {}
// SAFETY: as above.
unsafe impl Sync for Entry {}

impl Entry {
    fn range(&self) -> (usize, usize) {
        let start = self.bytes.as_ptr().expose_provenance();
        (start, start + self.bytes.len())
    }

    /// Its bytes, and those of the raw windows that follow with no gap and allow as much.
    #[cold]
    fn with_neighbours(&self, table: &Table<Self>) -> NonNull<[u8]> {
        let (start, end) = self.range();
        let others = table.values().filter(|it| it.is_raw && it.rights.allow(self.rights));
        let mut later: Vec<_> = others.map(Self::range).filter(|other| other.1 > end).collect();
        later.sort_unstable();
        let end = later
            .into_iter()
            .fold(end, |end, other| if other.0 <= end { end.max(other.1) } else { end });
        let first = NonNull::new(std::ptr::with_exposed_provenance_mut(start));
        first
            .filter(|_| !self.bytes.is_empty())
            .map_or(self.bytes, |first| NonNull::slice_from_raw_parts(first, end - start))
    }
}

/// A context's windows, which all its workers serve.
#[derive(Debug)]
pub struct Windows {
    table: RwLock<Table<Entry>>,
    domains: Vec<Arc<dyn MemoryDomain>>,
}

impl Windows {
    /// No windows yet. Each will be exported through these domains, each once.
    pub fn new(domains: Vec<Arc<dyn MemoryDomain>>) -> Self {
        let mut distinct: Vec<Arc<dyn MemoryDomain>> = Vec::new();
        for domain in domains {
            if distinct
                .iter()
                .all(|other| (other.name(), other.instance()) != (domain.name(), domain.instance()))
            {
                distinct.push(domain);
            }
        }
        Self { table: RwLock::default(), domains: distinct }
    }

    /// Exports `memory`. Whoever knows `secret` can access it, so that must be random.
    ///
    /// # Errors
    /// If the memory cannot be registered, as beyond the limit on locked memory.
    pub fn export(
        self: &Arc<Self>,
        memory: Memory,
        rights: Rights,
        secret: u64,
    ) -> Result<Window, Error> {
        let (bytes, origin) = (memory.bytes(), memory.origin());
        let (mut registrations, mut entries, mut owner) = (Vec::new(), Vec::new(), None);
        for domain in self.domains.iter().filter(|_| !bytes.is_empty()) {
            if let Some((name, own)) = origin.filter(|(name, _)| *name == domain.name()) {
                entries.push((name, own.key()));
                continue;
            }
            // SAFETY: the registration is dropped before the memory, and peers change only bytes that are never borrowed.
            let registration = unsafe { domain.register(bytes, rights) };
            // A kernel may refuse to pin the pages of a file, which are then served by messages.
            if let Some(registration) =
                registration.or_else(|error| memory.file().map(|_| None).ok_or(error))?
            {
                entries.push((domain.name(), registration.key()));
                let registration = Arc::<dyn Registration>::from(registration);
                if registration.atomic_unit().is_some() {
                    owner = Some((domain.name(), registration.clone()));
                }
                registrations.push(registration);
            }
        }
        // A peer that had mapped the window would use its processor's atomics.
        entries.retain(|entry| owner.as_ref().is_none_or(|owner| owner.0 == entry.0));
        let mut table = self.table.write().unwrap_or_else(PoisonError::into_inner);
        let id = table.insert(Entry {
            secret,
            bytes,
            rights,
            file: memory.file().cloned(),
            is_raw: memory.is_raw(),
            atomics: owner.map(|owner| owner.1),
        });
        drop(table);
        let listing = Listing(self.clone(), id);
        let (address, len) = (bytes.addr().get() as u64, bytes.len() as u64);
        let key = Key::pack(Name { id, secret }, address, len, rights, &entries)?;
        Ok(Window { key, _listing: listing, registrations: registrations.into(), rights, memory })
    }

    /// Registers `memory` with each local device, and gives peers no access.
    ///
    /// # Errors
    /// If a device cannot, as beyond the limit on locked memory.
    ///
    /// # Safety
    /// The memory must stay mapped and writable for as long as any of the registrations lives.
    pub unsafe fn register_locally(&self, memory: NonNull<[u8]>) -> Result<Registrations, Error> {
        let domains = self.domains.iter().filter(|_| !memory.is_empty());
        // SAFETY: the caller's promise.
        domains
            .filter_map(|domain| unsafe { domain.register_locally(memory) }.transpose())
            .map(|it| it.map(Arc::from))
            .collect()
    }

    pub(crate) fn domains(&self) -> &[Arc<dyn MemoryDomain>] {
        &self.domains
    }

    /// Runs `access` on the window that a peer has named. The window cannot be dropped meanwhile.
    pub(crate) fn visit<T>(
        &self,
        name: Name,
        mut access: impl FnMut(Store<'_>) -> Result<T, Violation>,
    ) -> Result<T, Violation> {
        self.visit_entry(name, |store, entry, table| match access(store) {
            Err(Violation::Bounds) if entry.is_raw => {
                access(Store {
                    // SAFETY: each byte is in a window with these rights, and none is dropped while we have the table.
                    region: unsafe { Region::new(entry.with_neighbours(table), entry.rights) },
                    file: None,
                })
            }
            result => result,
        })
    }

    /// Changes a word of such a window, and returns its old value.
    pub(crate) fn update(&self, name: Name, offset: u64, update: Update) -> Result<u64, Violation> {
        self.visit_entry(name, |store, entry, _| {
            let region = store.words()?;
            match entry.atomics.as_ref().and_then(|it| it.atomic_unit()) {
                Some(unit) => region.update_by(unit, offset, update),
                None => region.update(offset, update),
            }
        })
    }

    fn visit_entry<T>(
        &self,
        name: Name,
        access: impl FnOnce(Store<'_>, &Entry, &Table<Entry>) -> Result<T, Violation>,
    ) -> Result<T, Violation> {
        let table = self.table.read().unwrap_or_else(PoisonError::into_inner);
        let entry = table.get(name.id).filter(|entry| entry.secret == name.secret);
        let entry = entry.ok_or(Violation::NoWindow)?;
        access(
            Store {
                // SAFETY: a window keeps its memory until it has taken its entry out, which takes the lock.
                region: unsafe { Region::new(entry.bytes, entry.rights) },
                file: entry.file.as_deref(),
            },
            entry,
            &table,
        )
    }
}

/// A window's entry in the table.
struct Listing(Arc<Windows>, Id);

impl Drop for Listing {
    fn drop(&mut self) {
        self.0.table.write().unwrap_or_else(PoisonError::into_inner).remove(self.1);
    }
}

/// Memory that peers can access, given its [`key`](Self::key), until it is dropped.
///
/// Peers may write at any time, so it offers copies and atomics, never slices. A copy that races
/// with a put may see any mixture of old and new bytes, except that an aligned word of 2, 4 or 8 bytes
/// is copied whole. A [`read`](Self::read) has acquire order and a [`write`](Self::write) release order,
/// so a loop of reads sees a flag change, and then all that its writer wrote before it.
pub struct Window {
    key: Box<[u8]>,
    // The fields are dropped in this order: all ways in end before the memory does.
    _listing: Listing,
    registrations: Registrations,
    rights: Rights,
    memory: Memory,
}

impl Window {
    /// What a peer needs to access the window: pass it by any means, to those whom you trust with it.
    pub fn key(&self) -> &[u8] {
        &self.key
    }

    /// The length in bytes.
    pub fn len(&self) -> usize {
        self.memory.bytes().len()
    }

    /// Whether the length is zero.
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// The first byte. The window's memory never moves.
    pub fn as_ptr(&self) -> *mut u8 {
        self.memory.bytes().as_ptr().cast()
    }

    /// Fills `target` from `offset` on.
    ///
    /// # Errors
    /// If the bytes are not all in the window, or its file fails.
    #[inline]
    pub fn read(&self, offset: usize, target: &mut [u8]) -> Result<(), Error> {
        Ok(self.store().read((offset as u64, target.len()), usize::MAX, |bytes| {
            _ = bytes.copy_to_slice(target)
        })?)
    }

    /// Copies `bytes` to `offset`.
    ///
    /// # Errors
    /// If the bytes are not all in the window, or its file fails.
    #[inline]
    pub fn write(&self, offset: usize, bytes: &[u8]) -> Result<(), Error> {
        Ok(self.store().write(offset as u64, bytes.into())?)
    }

    /// The aligned word at `offset`. Operations on it are atomic against those of peers. Threads that use
    /// the same bytes at the same time should agree on the word's size, as Rust's memory model asks.
    ///
    /// # Errors
    /// If the word is misaligned or out of bounds, or the window is a file's.
    #[inline]
    pub fn atomic_u32(&self, offset: usize) -> Result<&AtomicU32, Error> {
        Ok(self.store().words()?.word_32(offset as u64)?)
    }

    /// Like [`atomic_u32`](Self::atomic_u32), for a word of 8 bytes.
    ///
    /// # Errors
    /// If the word is misaligned or out of bounds, or the window is a file's.
    #[inline]
    pub fn atomic_u64(&self, offset: usize) -> Result<&AtomicU64, Error> {
        Ok(self.store().words()?.word_64(offset as u64)?)
    }

    /// Ends all access, and gives the bytes: the vector that was mapped, or else a copy. Of a file that has shrunk, it
    /// gives none.
    pub fn into_vec(self) -> Vec<u8> {
        self.into_typed_vec()
    }

    /// Like [`into_vec`](Self::into_vec), for as many whole elements of any type as the window holds.
    pub fn into_typed_vec<T: Plain>(self) -> Vec<T> {
        let Self { _listing, registrations, mut memory, .. } = self;
        drop((_listing, registrations));
        memory.take_vector().unwrap_or_else(|| {
            let mut copy: Vec<T> = std::iter::repeat_with(T::new_zeroed)
                .take(memory.bytes().len() / size_of::<T>().max(1))
                .collect();
            let target = copy.as_mut_bytes();
            let store = Store {
                // SAFETY: the memory lives to the end of this closure.
                region: unsafe { Region::new(memory.bytes(), Rights::Read) },
                file: memory.file().map(|file| &**file),
            };
            match store.read((0, target.len()), usize::MAX, |bytes| bytes.copy_to_slice(target)) {
                Ok(_) => copy,
                Err(_) => Vec::new(),
            }
        })
    }

    /// Its registrations, with which local devices use its bytes as a buffer.
    ///
    /// # Safety
    /// Peers have access for as long as any of them lives, so no clone may outlast the window's memory.
    pub unsafe fn registrations(&self) -> &Registrations {
        &self.registrations
    }

    fn store(&self) -> Store<'_> {
        let file = self.memory.file().map(|file| &**file);
        let rights = if file.is_some() && self.rights == Rights::Read {
            Rights::Read
        } else {
            Rights::ReadWrite
        };
        // SAFETY: we own the memory and never lend it, and a store does not touch that of a file.
        Store { region: unsafe { Region::new(self.memory.bytes(), rights) }, file }
    }
}

/// Leaves out the key, which is a secret.
impl fmt::Debug for Window {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Window").field("len", &self.len()).finish_non_exhaustive()
    }
}
