//! A device as the memory domain of windows.

use std::any::Any;
use std::ptr::{self, NonNull};

use uct_api::BufferDesc;
use uct_api::{AtomicUnit, Error, MemoryDomain, Registration, Rights};

use crate::atomics::Loopback;
use crate::device::Pinned;
use crate::verbs::{Access, Atomicity, RemotePlace, Verbs};
use crate::wire::WindowKey;
use crate::{AtomicMode, Device};

#[derive(Debug)]
struct Window<V: Verbs> {
    pinned: Pinned<V>,
    device: Device<V>,
    has_atomics: bool,
}

impl<V: Verbs> Registration for Window<V> {
    fn memory(&self) -> NonNull<[u8]> {
        let span = self.pinned.span();
        let start = NonNull::new(ptr::with_exposed_provenance_mut(span.start()));
        NonNull::slice_from_raw_parts(start.expect("it came from a pointer"), span.size())
    }

    fn key(&self) -> Vec<u8> {
        let port = self.device.verbs().port().location;
        WindowKey::pack(
            port,
            self.pinned.span().start() as u64,
            self.pinned.keys().remote,
            self.has_atomics,
        )
    }

    fn atomic_unit(&self) -> Option<&dyn AtomicUnit> {
        (self.has_atomics && self.device.verbs().port().atomicity == Atomicity::Device)
            .then_some(self)
    }
}

impl<V: Verbs> AtomicUnit for Window<V> {
    fn compare_swap(&self, address: u64, expected: u64, new: u64) -> Result<u64, Error> {
        let mut kept = self.device.loopback();
        let mut loopback = kept.take().map_or_else(|| Loopback::new(&self.device), Ok)?;
        let place = RemotePlace { address, key: self.pinned.keys().remote };
        let old = loopback.compare_swap(self.device.verbs(), place, expected, new)?;
        *kept = Some(loopback);
        Ok(old)
    }
}

// SAFETY: a window is registered exactly, with its own rights, and deregistered when its registration
// is dropped, because nothing else shares that region.
unsafe impl<V: Verbs> MemoryDomain for Device<V> {
    fn name(&self) -> &'static str {
        "ib"
    }

    fn instance(&self) -> usize {
        self.id()
    }

    unsafe fn register(
        &self,
        memory: NonNull<[u8]>,
        rights: Rights,
    ) -> Result<Option<Box<dyn Registration>>, Error> {
        let has_atomics = rights.allow(Rights::ReadWrite)
            && matches!(
                (self.atomic_mode(), self.verbs().port().atomicity),
                (AtomicMode::Guess | AtomicMode::Device, Atomicity::Global)
                    | (AtomicMode::Device, Atomicity::Device)
            );
        let mut access = Access::empty();
        access.set(Access::REMOTE_READ, rights.allow(Rights::Read));
        access.set(Access::REMOTE_WRITE | Access::LOCAL_WRITE, rights.allow(Rights::Write));
        access.set(Access::REMOTE_ATOMIC, has_atomics);
        // SAFETY: the caller's promise.
        let pinned = unsafe { self.pin_exactly(memory, access) }?;
        Ok(Some(Box::new(Window { pinned, device: self.clone(), has_atomics })))
    }

    unsafe fn register_locally(
        &self,
        memory: NonNull<[u8]>,
    ) -> Result<Option<Box<dyn Registration>>, Error> {
        // SAFETY: the caller's promise.
        let pinned = unsafe { self.pin_exactly(memory, Access::LOCAL_WRITE) }?;
        Ok(Some(Box::new(Window { pinned, device: self.clone(), has_atomics: false })))
    }
}

impl<V: Verbs> Device<V> {
    /// The region that the caller has registered for a contiguous buffer, if it is this device's and has these rights.
    pub fn registered(&self, buffer: BufferDesc, access: Access) -> Option<Pinned<V>> {
        let windows = buffer
            .registrations()?
            .iter()
            .filter_map(|it| (&**it as &dyn Any).downcast_ref::<Window<V>>());
        windows
            .filter(|window| window.device.id() == self.id())
            .find_map(|window| window.pinned.share_for(buffer.first_piece(), access))
    }
}
