//! Windows: memory that peers access by key.
//!
//! Any transport can serve a window, because the protocols can emulate RMA with messages. A
//! [`MemoryDomain`] offers more: its device accesses the memory, or its peers map it.

use std::any::Any;
use std::fmt;
use std::ops::Range;
use std::ptr::NonNull;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use crate::{Error, Gather, Scatter};

/// The longest [`Registration::key`], in bytes.
pub const MAX_KEY: usize = 255;

/// What peers may do with a window.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Rights {
    /// Get.
    Read,
    /// Put.
    Write,
    /// Get, put and atomics.
    ReadWrite,
}

impl Rights {
    /// Whether these rights include all of `needed`.
    #[inline]
    pub fn allow(self, needed: Self) -> bool {
        self == needed || self == Self::ReadWrite
    }
}

/// Exports memory to the peers of one or more transports. It belongs to the context, so a window
/// serves all of the context's workers.
///
/// # Safety
/// No peer or device accesses memory beyond the range and rights of its [`Registration`], or, once that
/// has been dropped, any memory that this process can still have. [`Registration::memory`] always gives
/// the memory that was registered or allocated. Allocated memory is zeroed, writable, aligned to a page, as
/// long as asked for, and stays mapped in this process until its registration is dropped.
#[doc(alias = "uct_md")]
pub unsafe trait MemoryDomain: Send + Sync + fmt::Debug {
    /// The name in packed keys: 1 to 32 ASCII characters.
    fn name(&self) -> &'static str;

    /// Tells the domains of one name apart. Components that give the same name and instance share the domain.
    fn instance(&self) -> usize {
        0
    }

    /// Exports exactly `memory`, which is not empty. `None` means that this domain cannot export
    /// memory that it did not allocate. The registration keeps the domain alive.
    ///
    /// # Errors
    /// If the memory cannot be registered, as beyond the limit on locked memory.
    ///
    /// # Safety
    /// `memory` must stay mapped until the registration is dropped, and peers may change it meanwhile.
    #[doc(alias = "uct_md_mem_reg")]
    unsafe fn register(
        &self,
        _memory: NonNull<[u8]>,
        _rights: Rights,
    ) -> Result<Option<Box<dyn Registration>>, Error> {
        Ok(None)
    }

    /// Registers `memory`, which is not empty, for the local device to read and write. Peers get no access. `None`
    /// means that this domain's transports need no registration.
    ///
    /// # Errors
    /// If the memory cannot be registered, as beyond the limit on locked memory.
    ///
    /// # Safety
    /// `memory` must stay mapped until the registration is dropped.
    unsafe fn register_locally(
        &self,
        _memory: NonNull<[u8]>,
    ) -> Result<Option<Box<dyn Registration>>, Error> {
        Ok(None)
    }

    /// Allocates and exports `len` bytes, at least one. `None` means that this domain has no better
    /// memory than any other.
    ///
    /// # Errors
    /// If there is no such memory.
    #[doc(alias = "uct_mem_alloc")]
    fn allocate(&self, _allocation: Allocation) -> Result<Option<Box<dyn Registration>>, Error> {
        Ok(None)
    }
}

/// What to [allocate](MemoryDomain::allocate).
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Allocation {
    /// The length in bytes.
    pub len: usize,
    /// What peers may do. The owner can always read and write.
    pub rights: Rights,
    /// The page-aligned address that it must have. It is an error if anything is mapped there.
    pub address: Option<usize>,
}

impl Allocation {
    /// An allocation of `len` bytes at any address.
    pub const fn new(len: usize, rights: Rights) -> Self {
        Self { len, rights, address: None }
    }
}

/// Memory that a domain exports, until this is dropped.
#[doc(alias = "uct_mem_h")]
pub trait Registration: Any + Send + Sync + fmt::Debug {
    /// The memory.
    fn memory(&self) -> NonNull<[u8]>;

    /// The packed rkey, for the peer's [`reach`](crate::Transport::reach): at most [`MAX_KEY`]
    /// bytes.
    #[doc(alias = "uct_md_mkey_pack")]
    fn key(&self) -> Vec<u8>;

    /// The device that must do all atomics on this memory, because its own are not atomic against a processor's.
    fn atomic_unit(&self) -> Option<&dyn AtomicUnit> {
        None
    }
}

/// A local device that changes the words of one [`Registration`].
pub trait AtomicUnit {
    /// Stores `new` in the aligned word at `address` if that is `expected`, and returns what it was. It waits for the device.
    ///
    /// # Errors
    /// If the device fails.
    fn compare_swap(&self, address: u64, expected: u64, new: u64) -> Result<u64, Error>;
}

/// An unpacked rkey: how a link accesses a peer's window.
#[derive(Clone, Debug)]
#[non_exhaustive]
#[doc(alias = "uct_rkey_bundle")]
pub enum Reach {
    /// By software emulation: messages that the peer's worker carries out.
    Messages,
    /// By loads and stores.
    Mapped(Mapped),
    /// Puts and gets by the kernel's copies between two processes, and atomics by messages.
    Attached(Arc<dyn CrossMemory>),
    /// By [`put`](crate::Transport::put) and [`get`](crate::Transport::get).
    Device {
        /// The window's first byte.
        start: RemoteAddress,
        /// Whether to use [`atomic`](crate::Transport::atomic) too. True only if the target's
        /// device is atomic against its processors, which serve all other origins.
        atomics: bool,
    },
}

/// A peer's window that the kernel copies to and from (CMA). It checks each access against the window's own bounds
/// and rights. `places` are ranges of the window, which together are as long as the local side.
///
/// # Safety
/// A [`read`](Self::read) that succeeds has filled its room.
pub unsafe trait CrossMemory: Send + Sync + fmt::Debug {
    /// Fills `room` from the places.
    ///
    /// # Errors
    /// If the window has gone, or the kernel refuses the copy.
    fn read(&self, places: &[Range<u64>], room: Scatter<'_>) -> Result<(), CopyFailure>;

    /// Writes `data` to the places.
    ///
    /// # Errors
    /// If the window has gone, or the kernel refuses the copy.
    fn write(&self, places: &[Range<u64>], data: Gather<'_>) -> Result<(), CopyFailure>;
}

/// Why a [`CrossMemory`] has not copied everything.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum CopyFailure {
    /// The window was dropped, or its process has ended.
    Gone,
    /// It cannot be done this way. The caller falls back to messages, and so gets the target's own verdict.
    Refused,
}

/// An address in a peer's window, as the device needs it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct RemoteAddress {
    /// The remote address. Adding `n` to it moves `n` bytes on.
    pub address: u64,
    /// The device's rkey.
    pub key: u64,
}

/// The 64-bit atomics that devices have.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum DeviceAtomic {
    /// Adds, with wrap-around.
    FetchAdd(u64),
    /// Stores `new` if the word is `expected`.
    CompareSwap {
        /// What the word must be.
        expected: u64,
        /// What it then becomes.
        new: u64,
    },
}

/// A peer's window, mapped into this process. Nobody else checks an access, so the user must.
#[derive(Clone, Debug)]
#[doc(alias = "uct_rkey_ptr")]
pub struct Mapped {
    memory: NonNull<[u8]>,
    rights: Rights,
    validity: NonNull<AtomicU64>,
    valid: u64,
    _mapping: Arc<dyn fmt::Debug + Send + Sync>,
}

// SAFETY: the pointers are into a mapping that `_mapping` keeps, and that is shared anyway.
unsafe impl Send for Mapped {}
// SAFETY: as above.
unsafe impl Sync for Mapped {}

impl Mapped {
    /// A window that is valid for as long as `validity` holds `valid`.
    ///
    /// # Safety
    /// While `mapping` lives, `validity` must be readable, and `memory` must be aligned to a page and
    /// accessible as `rights` say, whatever the peer does.
    pub unsafe fn new(
        memory: NonNull<[u8]>,
        rights: Rights,
        (validity, valid): (NonNull<AtomicU64>, u64),
        mapping: Arc<dyn fmt::Debug + Send + Sync>,
    ) -> Self {
        Self { memory, rights, validity, valid, _mapping: mapping }
    }

    /// The window's bytes. Others write them, so they must not be borrowed, and are copied as
    /// [`SharedBytes`](crate::SharedBytes).
    #[inline]
    pub fn memory(&self) -> NonNull<[u8]> {
        self.memory
    }

    /// What may be done with them.
    #[inline]
    pub fn rights(&self) -> Rights {
        self.rights
    }

    /// Whether the window is still valid. A later access has no effect, and is harmless because the
    /// pages are never reused.
    #[inline]
    pub fn is_valid(&self) -> bool {
        // SAFETY: the word is readable while `_mapping` lives.
        unsafe { self.validity.as_ref() }.load(Ordering::Relaxed) == self.valid
    }
}
