//! The origin's view of a window, and the accesses that are over at once.

use std::mem::MaybeUninit;
use std::ptr::NonNull;
use std::sync::Arc;
use std::sync::atomic::{Ordering, fence};

use ucp_core::Direction;
use uct_api::{Error, Mapped, Reach, Rights};

use crate::key::Name;
use crate::region::Region;
use crate::violation::Violation;
use crate::{Key, Update};

/// A peer's window, as one endpoint reaches it.
#[derive(Debug)]
pub struct UnpackedKey {
    pub(crate) name: Name,
    address: u64,
    len: u64,
    rights: Rights,
    pub(crate) reach: Reach,
}

/// What an operation does to a window.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Action {
    /// Writes the op's data.
    Put,
    /// Fills the op's room.
    Get,
    /// Changes a word.
    Post(Update),
    /// Changes a word, and leaves the old value in the op.
    Fetch(Update),
}

impl Action {
    /// Which way the bytes of its op go.
    pub fn direction(self) -> Direction {
        match self {
            Self::Put => Direction::Out,
            Self::Get => Direction::In,
            Self::Post(_) | Self::Fetch(_) => Direction::None,
        }
    }
}

/// An operation's window, offset and action: the state with which it is [submitted](ucp_core::Core::submit).
#[derive(Debug)]
pub struct Access {
    pub(crate) remote: Arc<UnpackedKey>,
    pub(crate) offset: u64,
    pub(crate) action: Action,
}

impl Access {
    /// Checks an access against what the window's key claims. `len` is that of the op's buffer.
    pub fn new(
        remote: &Arc<UnpackedKey>,
        offset: u64,
        len: usize,
        action: Action,
    ) -> Result<Self, Error> {
        remote.check(offset, len, action)?;
        Ok(Self { remote: remote.clone(), offset, action })
    }
}

impl UnpackedKey {
    /// The window with this key, reached in this way.
    pub fn new(key: &Key<'_>, reach: Reach) -> Self {
        Self { name: key.name, address: key.address, len: key.len, rights: key.rights, reach }
    }

    /// The address, length and rights that the key claims.
    pub fn claims(&self) -> (u64, u64, Rights) {
        (self.address, self.len, self.rights)
    }

    /// Whether accesses need no help from the peer's worker.
    pub fn is_direct(&self) -> bool {
        !matches!(self.reach, Reach::Messages)
    }

    /// The window's bytes, if they are mapped into this process.
    pub fn memory(&self) -> Option<NonNull<[u8]>> {
        self.mapped().map(|direct| direct.0.memory())
    }

    #[inline]
    pub(crate) fn check(&self, offset: u64, len: usize, action: Action) -> Result<(), Violation> {
        let (len, needed, align) = match action {
            Action::Put => (len, Rights::Write, 1),
            Action::Get => (len, Rights::Read, 1),
            Action::Post(update) | Action::Fetch(update) => {
                (update.size(), Rights::ReadWrite, update.size() as u64)
            }
        };
        Violation::check((self.len, self.rights), (offset, len), needed)?;
        let aligned = self.address.wrapping_add(offset).is_multiple_of(align);
        if aligned { Ok(()) } else { Err(Violation::Misaligned) }
    }

    #[inline]
    pub(crate) fn mapped(&self) -> Option<Direct<'_>> {
        match &self.reach {
            Reach::Mapped(mapped) => Some(Direct(mapped)),
            _ => None,
        }
    }
}

/// A window that is mapped here. Bounds and rights are the mapping's own, whatever the key claims.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Direct<'a>(&'a Mapped);

impl Direct<'_> {
    #[inline(always)]
    pub(crate) fn put(self, offset: u64, data: &[u8]) -> Result<(), Violation> {
        self.check()?;
        Region::from(self.0).write(offset, data.into())
    }

    #[inline(always)]
    pub(crate) fn get(self, offset: u64, room: &mut [MaybeUninit<u8>]) -> Result<(), Violation> {
        self.check()?;
        Region::from(self.0).read(offset, room.len())?.copy_to(room);
        // A window that is dropped meanwhile reads as zeros.
        fence(Ordering::Acquire);
        self.check()
    }

    #[inline(always)]
    pub(crate) fn update(self, offset: u64, update: Update) -> Result<u64, Violation> {
        self.check()?;
        let old = Region::from(self.0).update(offset, update)?;
        // A window that is dropped meanwhile reads as zeros.
        self.check().map(|()| old)
    }

    #[inline(always)]
    fn check(self) -> Result<(), Violation> {
        if self.0.is_valid() { Ok(()) } else { Err(Violation::NoWindow) }
    }
}
