//! The sender's side: its rkeys, and the tables of their words.
//!
//! The key of an [`Rkey`] is the device's rkey, and then a serial number: 20 bits of a counter and the
//! 12-bit index of its words.

use std::num::NonZeroU64;
use std::ptr::NonNull;
use std::sync::atomic::{AtomicU64, Ordering, fence};

use slab::Slab;
use uct_api::BufferDesc;
use uct_api::{Error, LinkId, Rkey};
use uct_ib::Device;
use uct_ib::ops::Pinned;
use uct_ib::verbs::{Access, RemoteKey, RemotePlace, Verbs};
use zerocopy::little_endian::{U32, U64};
use zerocopy::{FromBytes, Immutable, IntoBytes};

use super::exposure::{Exposer, Exposure};

const INDEX_BITS: u32 = 12;
/// How many rkeys a worker can have. Further long messages are sent by copying.
const MAX_RKEYS: usize = 1 << INDEX_BITS;
const MAX_COUNTER: u64 = (1 << (32 - INDEX_BITS)) - 1;
/// A receiver has 2 to this power words for the notices of all senders. One that is overwritten is lost.
const NOTICE_BITS: u32 = 9;
/// How many words peers can write.
const WRITABLE: usize = MAX_RKEYS + (1 << NOTICE_BITS);
pub(super) const WORD: usize = size_of::<u64>();
/// The words of a page.
const PAGE: usize = 512;

/// Where a worker's words are: the claims, the notices and the validity words, in this order.
#[derive(Clone, Copy, Debug, Default, FromBytes, IntoBytes, Immutable)]
#[repr(C)]
pub(crate) struct Tables {
    address: U64,
    write_key: U32,
    read_key: U32,
}

impl Tables {
    pub(crate) fn claim(self, rkey: Rkey) -> RemotePlace {
        self.place(index_of(rkey), self.write_key)
    }

    pub(crate) fn notice(self, rkey: Rkey) -> RemotePlace {
        self.place(notice_of(rkey), self.write_key)
    }

    pub(crate) fn validity(self, rkey: Rkey) -> RemotePlace {
        self.place(WRITABLE + index_of(rkey), self.read_key)
    }

    fn place(self, word: usize, key: U32) -> RemotePlace {
        let address = self.address.get().wrapping_add((word * WORD) as u64);
        RemotePlace { address, key: RemoteKey(key.get()) }
    }
}

/// Where an rkey's bytes from `offset` on are.
pub(crate) fn data(rkey: Rkey, offset: usize) -> RemotePlace {
    let key = RemoteKey((rkey.key.get() >> 32) as u32);
    RemotePlace { address: rkey.address.wrapping_add(offset as u64), key }
}

/// What an rkey's validity word holds while it is valid.
pub(crate) fn serial(rkey: Rkey) -> u64 {
    rkey.key.get() & u64::from(u32::MAX)
}

fn index_of(rkey: Rkey) -> usize {
    rkey.key.get() as usize % MAX_RKEYS
}

/// Hashed, since the first rkeys of all senders have the same indices.
fn notice_of(rkey: Rkey) -> usize {
    MAX_RKEYS + (rkey.key.get().wrapping_mul(0x9e37_79b9_7f4a_7c15) >> (64 - NOTICE_BITS)) as usize
}

#[derive(Debug)]
struct Exposed<V: Verbs> {
    link: LinkId,
    rkey: Rkey,
    /// There is none after a revocation. The words stay the rkey's, since a claim may still come.
    exposure: Option<Exposure<V>>,
}

/// Page-aligned, so that the tables share no pinned page with other memory.
#[derive(Debug)]
#[repr(align(4096))]
struct Page([AtomicU64; PAGE]);

#[derive(Debug)]
pub(crate) struct Rkeys<V: Verbs> {
    exposed: Slab<Exposed<V>>,
    exposer: Exposer<V>,
    // In this order, so that the regions go before their memory.
    writable: Pinned<V>,
    readable: Pinned<V>,
    words: Vec<Page>,
    counter: u64,
}

impl<V: Verbs> Rkeys<V> {
    pub(crate) fn new(device: &Device<V>) -> Result<Self, Error> {
        let zeros = |_| Page([const { AtomicU64::new(0) }; PAGE]);
        let words: Vec<Page> = (0..(WRITABLE + MAX_RKEYS) / PAGE).map(zeros).collect();
        let register = |table: &[Page], right| {
            let bytes =
                NonNull::slice_from_raw_parts(NonNull::from(table).cast(), size_of_val(table));
            // Local write, because the kernel may otherwise pin a page that our first store replaces.
            // SAFETY: the table holds only zeros, is made of atomics, and outlives its region.
            unsafe { device.pin_exactly(bytes, right | Access::LOCAL_WRITE) }
        };
        let writable = register(&words[..WRITABLE / PAGE], Access::REMOTE_WRITE)?;
        let readable = register(&words[WRITABLE / PAGE..], Access::REMOTE_READ)?;
        let (exposed, exposer) = (Slab::new(), Exposer::new());
        Ok(Self { exposed, exposer, writable, readable, words, counter: 0 })
    }

    pub(crate) fn tables(&self) -> Tables {
        Tables {
            address: (self.words.as_ptr().expose_provenance() as u64).into(),
            write_key: self.writable.keys().remote.0.into(),
            read_key: self.readable.keys().remote.0.into(),
        }
    }

    /// # Safety
    /// As [`Transport::expose`](uct_api::Transport::expose).
    pub(crate) unsafe fn expose(
        &mut self,
        device: &Device<V>,
        link: LinkId,
        source: BufferDesc,
    ) -> Option<Rkey> {
        if self.exposed.len() == MAX_RKEYS {
            return None;
        }
        // SAFETY: the caller keeps the memory until the rkey has ended, which closes the exposure.
        let exposure = unsafe { self.exposer.open(device, source) }.ok()?;
        self.counter = self.counter % MAX_COUNTER + 1;
        let index = self.exposed.vacant_key() as u64;
        let key = u64::from(exposure.key.0) << 32 | self.counter << INDEX_BITS | index;
        let address = source.first_piece().as_ptr().expose_provenance() as u64;
        let rkey = Rkey::new(address, NonZeroU64::new(key)?, true);
        self.exposed.insert(Exposed { link, rkey, exposure: Some(exposure) });
        self.word(WRITABLE + index_of(rkey)).store(serial(rkey).to_le(), Ordering::Release);
        Some(rkey)
    }

    /// Makes new gets fail. Kills the rkey too, and returns true, unless the receiver has claimed it.
    pub(crate) fn try_revoke(&mut self, device: &Device<V>, rkey: Rkey) -> bool {
        if self.find(rkey).is_none_or(|exposed| exposed.exposure.is_none()) {
            return true;
        }
        self.invalidate(rkey);
        if self.names(index_of(rkey), rkey) {
            return false;
        }
        self.revoke(device, rkey);
        true
    }

    /// Kills the rkey, whoever is reading.
    pub(crate) fn revoke(&mut self, device: &Device<V>, rkey: Rkey) {
        if let Some(exposure) = self.find(rkey).and_then(|exposed| exposed.exposure.take()) {
            self.invalidate(rkey);
            self.exposer.close(device, exposure);
        }
    }

    /// Revokes and forgets an rkey. Says whether it was known.
    pub(crate) fn release(&mut self, device: &Device<V>, rkey: Rkey) -> bool {
        self.revoke(device, rkey);
        self.find(rkey).is_some() && self.exposed.try_remove(index_of(rkey)).is_some()
    }

    pub(crate) fn release_all(&mut self, device: &Device<V>, link: LinkId) {
        let ours = self.exposed.iter().filter(|(_, exposed)| exposed.link == link);
        for rkey in ours.map(|(_, exposed)| exposed.rkey).collect::<Vec<_>>() {
            self.release(device, rkey);
        }
    }

    /// Whether a peer has given notice that it will kill this rkey of its own.
    pub(crate) fn has_notice(&self, rkey: Rkey) -> bool {
        self.names(notice_of(rkey), rkey)
    }

    fn find(&mut self, rkey: Rkey) -> Option<&mut Exposed<V>> {
        self.exposed.get_mut(index_of(rkey)).filter(|exposed| exposed.rkey.key == rkey.key)
    }

    fn invalidate(&self, rkey: Rkey) {
        self.word(WRITABLE + index_of(rkey)).store(0, Ordering::Relaxed);
        // The device must see this before we look at the claim, and before the buffer is changed.
        fence(Ordering::SeqCst);
        // That fence covers only the processors' own domain.
        #[cfg(target_arch = "aarch64")]
        // SAFETY: a barrier changes no register and no memory.
        unsafe {
            std::arch::asm!("dmb osh", options(nostack, preserves_flags))
        };
    }

    /// Whether a peer has written the rkey to this word.
    fn names(&self, index: usize, rkey: Rkey) -> bool {
        u64::from_le(self.word(index).load(Ordering::Relaxed)) == rkey.key.get()
    }

    fn word(&self, index: usize) -> &AtomicU64 {
        &self.words[index / PAGE].0[index % PAGE]
    }
}
