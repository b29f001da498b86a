//! The target's side of a window: its memory, its key, and the table that finds it.

use std::fmt;
use std::ptr::NonNull;
use std::sync::atomic::{AtomicU32, AtomicU64};
use std::sync::{Arc, PoisonError, RwLock};

use ucp_core::{Id, Table};
use uct_api::{Error, MemoryDomain, Registration, Rights};

use crate::key::Name;
use crate::region::Region;
use crate::violation::Violation;
use crate::{Key, Memory, Update};

#[derive(Debug)]
struct Entry {
    secret: u64,
    bytes: NonNull<[u8]>,
    rights: Rights,
    /// The registration that has an [atomic unit](Registration::atomic_unit), if any.
    atomics: Option<Arc<dyn Registration>>,
}

// SAFETY: the bytes are those of a `Memory`, which any thread may use.
unsafe impl Send for Entry {}
// SAFETY: as above.
unsafe impl Sync for Entry {}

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
            // SAFETY: the registration is dropped before the memory, which is never borrowed.
            } else if let Some(registration) = unsafe { domain.register(bytes, rights) }? {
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
        let id = table.insert(Entry { secret, bytes, rights, atomics: owner.map(|owner| owner.1) });
        drop(table);
        let listing = Listing(self.clone(), id);
        let (address, len) = (bytes.addr().get() as u64, bytes.len() as u64);
        let key = Key::pack(Name { id, secret }, address, len, rights, &entries)?;
        Ok(Window { key, _listing: listing, _registrations: registrations, memory })
    }

    pub(crate) fn domains(&self) -> &[Arc<dyn MemoryDomain>] {
        &self.domains
    }

    /// Runs `access` on the window that a peer has named. The window cannot be dropped meanwhile.
    pub(crate) fn visit<T>(
        &self,
        name: Name,
        access: impl FnOnce(Region<'_>) -> Result<T, Violation>,
    ) -> Result<T, Violation> {
        self.visit_entry(name, |region, _| access(region))
    }

    /// Changes a word of such a window, and returns its old value.
    pub(crate) fn update(&self, name: Name, offset: u64, update: Update) -> Result<u64, Violation> {
        self.visit_entry(name, |region, entry| {
            match entry.atomics.as_ref().and_then(|it| it.atomic_unit()) {
                Some(unit) => region.update_by(unit, offset, update),
                None => region.update(offset, update),
            }
        })
    }

    fn visit_entry<T>(
        &self,
        name: Name,
        access: impl FnOnce(Region<'_>, &Entry) -> Result<T, Violation>,
    ) -> Result<T, Violation> {
        let table = self.table.read().unwrap_or_else(PoisonError::into_inner);
        let entry = table.get(name.id).filter(|entry| entry.secret == name.secret);
        let entry = entry.ok_or(Violation::NoWindow)?;
        // SAFETY: a window keeps its memory until it has taken its entry out, which takes the lock.
        access(unsafe { Region::new(entry.bytes, entry.rights) }, entry)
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
    _registrations: Vec<Arc<dyn Registration>>,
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
    #[inline]
    pub fn read(&self, offset: usize, target: &mut [u8]) -> Result<(), Error> {
        self.region().read(offset as u64, target.len())?.copy_to_slice(target);
        Ok(())
    }

    /// Copies `bytes` to `offset`.
    #[inline]
    pub fn write(&self, offset: usize, bytes: &[u8]) -> Result<(), Error> {
        Ok(self.region().write(offset as u64, bytes.into())?)
    }

    /// The aligned word at `offset`. Operations on it are atomic against those of peers. Threads that use
    /// the same bytes at the same time should agree on the word's size, as Rust's memory model asks.
    #[inline]
    pub fn atomic_u32(&self, offset: usize) -> Result<&AtomicU32, Error> {
        Ok(self.region().word_32(offset as u64)?)
    }

    /// Like [`atomic_u32`](Self::atomic_u32), for a word of 8 bytes.
    #[inline]
    pub fn atomic_u64(&self, offset: usize) -> Result<&AtomicU64, Error> {
        Ok(self.region().word_64(offset as u64)?)
    }

    /// Ends all access, and gives the bytes: the vector that was mapped, or else a copy.
    pub fn into_vec(self) -> Vec<u8> {
        drop((self._listing, self._registrations));
        self.memory.into_vector().unwrap_or_else(|memory| {
            // SAFETY: the memory lives to the end of this closure.
            let region = unsafe { Region::new(memory.bytes(), Rights::Read) };
            region.read(0, memory.bytes().len()).expect("it is the whole region").to_vec()
        })
    }

    #[inline]
    fn region(&self) -> Region<'_> {
        // SAFETY: we own the memory, and never lend it.
        unsafe { Region::new(self.memory.bytes(), Rights::ReadWrite) }
    }
}

/// Leaves out the key, which is a secret.
impl fmt::Debug for Window {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Window").field("len", &self.len()).finish_non_exhaustive()
    }
}
