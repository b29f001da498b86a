//! Regions, and every access that the device makes to its users' memory.
//!
//! Memory is reached only through a [`Source`], a [`Sink`] or a [`RemoteSource`], and those come only
//! from a check of a live region. They are used at once, under the fabric's lock, which dropping a region
//! takes too. The callers of `post_*` vouch for the segments of requests that are not over, and the
//! caller of `register` for memory that peers may change. Memory that peers only read may be unmapped.
//!
//! Its owner may read or write a window at any time from safe code, so no access to one is a plain copy.

use std::marker::PhantomData;
use std::sync::atomic::{AtomicU64, Ordering};
use std::{ptr, slice};

use uct_api::{DeviceAtomic, Payload, SharedBytes};
use uct_ib::verbs::{
    Access, Keys, LocalKey, MAX_SEGMENTS, RemoteKey, RemotePlace, Segment, Span, Status,
};

use crate::numbered::Numbered;

/// Makes a region's two keys differ, so that taking one for the other fails. It sets the top bit, which
/// the key of a window lacks.
const REMOTE_FLIP: u32 = 0xa5a5_5a5a;
const TOP_BIT: u32 = 1 << 31;
/// A window's key is its number, and then a tag of so many bits.
const TAG_BITS: u32 = u8::BITS;
/// What a read of unmapped memory gives.
const JUNK: u8 = 0xdb;

pub(crate) struct Region {
    pub(crate) span: Span,
    access: Access,
    /// How many segments of requests that are not over have its key.
    pub(crate) users: u32,
    /// How many windows are bound to it.
    pub(crate) windows: u32,
}

struct Window {
    tag: u8,
    bound: Option<(LocalKey, Span)>,
}

/// The regions and windows of one host.
pub(crate) struct Regions {
    regions: Numbered<Region>,
    windows: Numbered<Window>,
}

impl Regions {
    pub(crate) fn new(first_key: u32) -> Self {
        Self {
            regions: Numbered::new(!TOP_BIT, first_key),
            windows: Numbered::new(!TOP_BIT >> TAG_BITS, first_key),
        }
    }

    pub(crate) fn insert(&mut self, span: Span, mut access: Access) -> Option<Keys> {
        if access.intersects(Access::REMOTE_WRITE | Access::REMOTE_ATOMIC) {
            access |= Access::LOCAL_WRITE;
        }
        let key = self.regions.insert(Region { span, access, users: 0, windows: 0 })?;
        Some(Keys { local: LocalKey(key), remote: RemoteKey(key ^ REMOTE_FLIP) })
    }

    pub(crate) fn remove(&mut self, key: LocalKey) -> Option<Region> {
        self.regions.remove(key.0)
    }

    pub(crate) fn keys(&self) -> Vec<LocalKey> {
        self.regions.numbers().into_iter().map(LocalKey).collect()
    }

    pub(crate) fn insert_window(&mut self) -> Option<u32> {
        self.windows.insert(Window { tag: 0, bound: None })
    }

    /// Says whether the window was there.
    pub(crate) fn remove_window(&mut self, number: u32) -> bool {
        self.unbind(number);
        self.windows.remove(number).is_some()
    }

    pub(crate) fn window_numbers(&self) -> Vec<u32> {
        self.windows.numbers()
    }

    /// Returns the window's new key, unless the region does not allow the bind.
    pub(crate) fn bind(
        &mut self,
        number: u32,
        key: LocalKey,
        span: Option<Span>,
    ) -> Option<RemoteKey> {
        let region = self.regions.get_mut(key.0)?;
        if let Some(span) = span {
            if region.access != Access::LOCAL_WRITE || !region.span.contains(span) {
                return None;
            }
            region.windows += 1;
        }
        self.unbind(number);
        let window = self.windows.get_mut(number)?;
        window.tag = window.tag.wrapping_add(1);
        window.bound = span.map(|span| (key, span));
        Some(RemoteKey(number << TAG_BITS | u32::from(window.tag)))
    }

    fn unbind(&mut self, number: u32) {
        if let Some((key, _)) = self.windows.get_mut(number).and_then(|window| window.bound.take())
            && let Some(region) = self.regions.get_mut(key.0)
        {
            region.windows -= 1;
        }
    }

    pub(crate) fn exposed(&self) -> Vec<(Span, Access)> {
        let regions = self.regions.numbers().into_iter().filter_map(|key| self.regions.get(key));
        let regions = regions.map(|region| (region.span, region.access - Access::LOCAL_WRITE));
        let windows = self.windows.numbers().into_iter();
        let windows = windows.filter_map(|number| self.windows.get(number)?.bound);
        let windows = windows.map(|(_, span)| (span, Access::REMOTE_READ));
        regions.filter(|(_, access)| !access.is_empty()).chain(windows).collect()
    }

    /// Counts a segment as a user of its region, if it has one.
    pub(crate) fn hold(&mut self, segment: &Segment) {
        if let Some(region) = self.regions.get_mut(segment.key.0) {
            region.users += 1;
        }
    }

    pub(crate) fn release(&mut self, segment: &Segment) {
        if let Some(region) = self.regions.get_mut(segment.key.0) {
            // A guessed key may have become a real one since it was posted.
            region.users = region.users.saturating_sub(1);
        }
    }

    fn check(&self, key: u32, address: u64, len: usize, rights: Access) -> Option<Extent> {
        let (region, span) =
            (self.regions.get(key)?, Span::new(address.try_into().ok()?, len).ok()?);
        let allowed = region.span.contains(span) && region.access.contains(rights);
        allowed.then_some(Extent { start: span.start(), len })
    }

    fn local(&self, segment: &Segment, rights: Access) -> Result<Extent, Status> {
        self.check(segment.key.0, segment.address, segment.len as usize, rights)
            .ok_or(Status::LOCAL_PROTECTION)
    }

    fn remote(&self, place: RemotePlace, len: usize, rights: Access) -> Result<Extent, Status> {
        let extent = match place.key.0 & TOP_BIT {
            0 if rights == Access::REMOTE_READ => self.check_window(place, len),
            0 => None,
            _ => self.check(place.key.0 ^ REMOTE_FLIP, place.address, len, rights),
        };
        extent.ok_or(Status::REMOTE_ACCESS)
    }

    fn check_window(&self, place: RemotePlace, len: usize) -> Option<Extent> {
        let window = self.windows.get(place.key.0 >> TAG_BITS)?;
        let (region, span) = window.bound.filter(|_| window.tag == place.key.0 as u8)?;
        let extent = self.check(region.0, place.address, len, Access::empty())?;
        span.contains(Span::new(extent.start, len).ok()?).then_some(extent)
    }

    /// The bytes of a send or a write that is not over.
    pub(crate) fn source(&self, segments: &[Segment]) -> Result<Source<'static>, Status> {
        let mut source = Source::default();
        for (part, segment) in source.parts.iter_mut().zip(segments) {
            *part = self.local(segment, Access::empty())?;
        }
        Ok(source)
    }

    /// The room of a receive, a read or an atomic that is not over.
    pub(crate) fn sink(&self, segment: &Segment) -> Result<Sink, Status> {
        self.local(segment, Access::LOCAL_WRITE).map(Sink)
    }

    pub(crate) fn remote_sink(&self, place: RemotePlace, len: usize) -> Result<RemoteSink, Status> {
        self.remote(place, len, Access::REMOTE_WRITE).map(RemoteSink)
    }

    pub(crate) fn remote_source(
        &self,
        place: RemotePlace,
        len: usize,
    ) -> Result<RemoteSource, Status> {
        self.remote(place, len, Access::REMOTE_READ).map(RemoteSource)
    }

    pub(crate) fn word(&self, place: RemotePlace) -> Result<Word, Status> {
        if !place.address.is_multiple_of(8) {
            return Err(Status::REMOTE_INVALID);
        }
        self.remote(place, 8, Access::REMOTE_ATOMIC).map(|extent| Word(extent.start))
    }
}

#[derive(Clone, Copy, Default)]
struct Extent {
    start: usize,
    len: usize,
}

impl Extent {
    fn pointer(self) -> *mut u8 {
        ptr::with_exposed_provenance_mut(self.start)
    }
}

/// Bytes that the device may read.
#[derive(Clone, Copy, Default)]
pub(crate) struct Source<'a> {
    parts: [Extent; MAX_SEGMENTS],
    bytes: PhantomData<&'a [u8]>,
}

impl<'a> Source<'a> {
    pub(crate) fn of(bytes: &'a [u8]) -> Self {
        let mut source = Self::default();
        source.parts[0] = Extent { start: bytes.as_ptr().expose_provenance(), len: bytes.len() };
        source
    }

    /// The segments of an inline request, which have no keys to check.
    ///
    /// # Safety
    /// They must be readable for `'a`.
    pub(crate) unsafe fn unchecked(segments: &'a [Segment]) -> Self {
        let mut source = Self::default();
        for (part, segment) in source.parts.iter_mut().zip(segments) {
            *part = Extent { start: segment.address as usize, len: segment.len as usize };
        }
        source
    }

    pub(crate) fn len(&self) -> usize {
        self.parts.iter().map(|part| part.len).sum()
    }

    /// A copy, in the memory of `bytes`.
    pub(crate) fn copy_into(self, mut bytes: Vec<u8>) -> Vec<u8> {
        bytes.resize(self.len(), 0);
        let room = Extent { start: bytes.as_mut_ptr().expose_provenance(), len: bytes.len() };
        Sink(room).write(0, self);
        bytes
    }
}

/// Bytes that the device may write.
#[derive(Clone, Copy)]
pub(crate) struct Sink(Extent);

impl Sink {
    pub(crate) fn write(self, mut offset: usize, source: Source<'_>) {
        assert!(offset + source.len() <= self.0.len, "the device checks lengths before it copies");
        for part in source.parts.into_iter().filter(|part| part.len > 0) {
            // SAFETY: both ranges are vouched for (see the module's comment), and the bytes fit.
            unsafe { ptr::copy(part.pointer(), self.0.pointer().add(offset), part.len) };
            offset += part.len;
        }
    }
}

/// Bytes that a peer may write while their owner uses them.
#[derive(Clone, Copy)]
pub(crate) struct RemoteSink(Extent);

impl RemoteSink {
    pub(crate) fn write(self, source: Source<'_>) {
        assert_eq!(source.len(), self.0.len, "the device checks lengths before it copies");
        // Gathered first, since the source may overlap the target when a host writes to itself.
        let bytes = source.copy_into(Vec::new());
        // SAFETY: the target is vouched for (see the module's comment), and is as long as the copy.
        unsafe { Payload::from(&bytes[..]).copy_to_shared(self.0.pointer()) };
    }
}

/// Bytes that a peer may read. A card would have pinned their pages, so their owner may have freed or
/// unmapped them, or be changing them.
#[derive(Clone, Copy)]
pub(crate) struct RemoteSource(Extent);

impl RemoteSource {
    /// Has the kernel copy the bytes, which cannot fault. `process` is our own id.
    pub(crate) fn fetch(self, into: Sink, process: u32) {
        assert_eq!(self.0.len, into.0.len, "a read is as long as its segment");
        let mut done = 0;
        while done < self.0.len {
            let left = self.0.len - done;
            let [from, to] = [self.0, into.0].map(|extent| extent.pointer().wrapping_add(done));
            let [remote, local] =
                [from, to].map(|base| libc::iovec { iov_base: base.cast(), iov_len: left });
            // SAFETY: the kernel checks both ranges, and writes only the sink.
            let copied = unsafe { libc::process_vm_readv(process as _, &local, 1, &remote, 1, 0) };
            if copied > 0 {
                done += copied as usize;
                continue;
            }
            match std::io::Error::last_os_error().raw_os_error() {
                // SAFETY: the sink is vouched for. The source is not, but where a sandbox denies the
                // call there is no other way; the README states this limit.
                Some(libc::EPERM | libc::ENOSYS) => unsafe {
                    SharedBytes::from_raw(from, left)
                        .copy_to(slice::from_raw_parts_mut(to.cast(), left));
                },
                // SAFETY: this is the rest of the sink.
                _ => unsafe { ptr::write_bytes(to, JUNK, left) },
            }
            return;
        }
    }
}

/// An aligned word on which peers may run atomics.
#[derive(Clone, Copy)]
pub(crate) struct Word(usize);

impl Word {
    fn cell(&self) -> &AtomicU64 {
        // SAFETY: it is aligned, and in a live region whose owner lets peers change it at any time.
        unsafe { AtomicU64::from_ptr(ptr::with_exposed_provenance_mut(self.0)) }
    }

    pub(crate) fn load(self) -> u64 {
        self.cell().load(Ordering::SeqCst)
    }

    /// Runs the atomic in one step, and returns the old value.
    pub(crate) fn update(self, atomic: DeviceAtomic) -> u64 {
        let change = |old| Some(outcome(atomic, old));
        let (Ok(old) | Err(old)) =
            self.cell().fetch_update(Ordering::SeqCst, Ordering::SeqCst, change);
        old
    }

    /// Stores what the atomic makes of `old`, over whatever the word holds by now.
    pub(crate) fn overwrite(self, atomic: DeviceAtomic, old: u64) {
        self.cell().store(outcome(atomic, old), Ordering::SeqCst);
    }
}

fn outcome(atomic: DeviceAtomic, old: u64) -> u64 {
    match atomic {
        DeviceAtomic::FetchAdd(addend) => old.wrapping_add(addend),
        DeviceAtomic::CompareSwap { expected, new } if expected == old => new,
        DeviceAtomic::CompareSwap { .. } => old,
    }
}
