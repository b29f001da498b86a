//! The origin's view of a window, and the accesses that are over at once.

use std::mem::MaybeUninit;
use std::ptr::NonNull;
use std::sync::Arc;
use std::sync::atomic::{Ordering, fence};

use ucp_core::{Direction, Interface, Lane};
use uct_api::Gather;
use uct_api::Scatter;
use uct_api::{Error, LinkId, Mapped, Reach, RemoteAddress, Rights};

use crate::copier::COPY_STEP;
use crate::copier::Copier;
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
    /// On a multipath endpoint, the domains' keys: each access finds those of the lanes that there are by then.
    entries: Option<Box<[u8]>>,
    pub(crate) is_widened: bool,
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

/// An atomic, or a put or get of a flat buffer that is [short enough](UnpackedKey::takes_at_once): the state with which it is [submitted](ucp_core::Core::submit).
#[derive(Debug)]
pub struct Access {
    pub(crate) remote: Arc<UnpackedKey>,
    pub(crate) offset: u64,
    pub(crate) action: Action,
}

impl Access {
    /// Checks an access against what the window's key claims. `len` is that of the op's buffer.
    ///
    /// # Errors
    /// If it is out of bounds, misaligned or beyond the rights.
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
    /// The window with this key, as an endpoint reaches it. Without a lane, that is by messages.
    pub fn new(key: &Key<'_>, mut lane: Option<&mut Lane<'_>>) -> Self {
        let entries = key.packed_entries();
        let link = lane.as_mut().and_then(|lane| lane.link());
        let reach =
            link.map_or(Reach::Messages, |(interface, link)| reach(entries, interface, link));
        let entries = lane.is_some_and(|lane| lane.is_multipath()).then(|| entries.into());
        Self {
            name: key.name,
            address: key.address,
            len: key.len,
            rights: key.rights,
            reach,
            entries,
            is_widened: false,
        }
    }

    /// The same window with no end, reached by messages. Its owner allows an access past the end if it has
    /// [mapped](crate::Memory::from_raw) all those bytes with the same rights.
    pub fn widened(&self) -> Self {
        Self {
            len: u64::MAX - self.address,
            reach: Reach::Messages,
            entries: None,
            is_widened: true,
            ..*self
        }
    }

    /// Where the window starts, for the device of a link.
    pub(crate) fn locate(&self, interface: &mut Interface, link: LinkId) -> Option<RemoteAddress> {
        let found = self.entries.as_ref().map(|entries| reach(entries, interface, link));
        match found.as_ref().unwrap_or(&self.reach) {
            Reach::Device { start, .. } => Some(*start),
            _ => None,
        }
    }

    /// If a lane fails, nobody can tell whether its device's atomics have happened. So a multipath endpoint sends them as
    /// messages, unless the settings say otherwise.
    pub(crate) fn has_device_atomics(&self, lane: &mut Lane<'_>) -> bool {
        let allows = |reach: &Reach| matches!(reach, Reach::Device { atomics: true, .. });
        let Some(entries) = &self.entries else { return allows(&self.reach) };
        lane.link().is_some_and(|(interface, link)| {
            interface.attributes.prefers_device_atomics && allows(&reach(entries, interface, link))
        })
    }

    /// Whether an access on this lane may go by other means than messages.
    #[inline]
    pub(crate) fn is_direct_on(&self, lane: &Lane<'_>) -> bool {
        if self.entries.is_some() { lane.interface().domain.is_some() } else { self.is_direct() }
    }

    /// The address, length and rights that the key claims.
    pub fn claims(&self) -> (u64, u64, Rights) {
        (self.address, self.len, self.rights)
    }

    /// Whether puts and gets need no help from the peer's worker.
    pub fn is_direct(&self) -> bool {
        !matches!(self.reach, Reach::Messages)
    }

    /// Whether a put or a get of so many contiguous bytes is an [`Access`], and not a [`Transfer`](crate::Transfer).
    #[inline]
    pub fn takes_at_once(&self, len: usize) -> bool {
        !self.is_widened && (len <= COPY_STEP || self.copier().is_none())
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

    #[inline]
    pub(crate) fn copier(&self) -> Option<Copier<'_>> {
        match &self.reach {
            Reach::Mapped(mapped) => Some(Copier::Mapped(Direct(mapped))),
            Reach::Attached(window) => Some(Copier::Attached(&**window)),
            _ => None,
        }
    }
}

/// What a link's transport makes of the first key of its domain that it can use.
fn reach(entries: &[u8], interface: &mut Interface, link: LinkId) -> Reach {
    let domain = interface.domain.map(str::as_bytes);
    let keys = crate::key::entries(entries).filter(|entry| Some(entry.0) == domain);
    let mut found = keys.map(|(_, key)| interface.transport.reach(link, key));
    found.find(|reach| !matches!(reach, Reach::Messages)).unwrap_or(Reach::Messages)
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

    pub(crate) fn gather(self, mut offset: u64, data: Gather<'_>) -> Result<(), Violation> {
        for piece in data.pieces() {
            self.put(offset, piece)?;
            offset += piece.len() as u64;
        }
        Ok(())
    }

    pub(crate) fn scatter(self, offset: u64, room: Scatter<'_>) -> Result<(), Violation> {
        self.check()?;
        let bytes = Region::from(self.0).read(offset, room.len())?;
        room.fill_shared(bytes);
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
