//! Rendezvous get: reading a sender's buffer directly from its process.
//!
//! A buffer that the library allocated is mapped and copied, which is faster than the ring. Any other is
//! read with `process_vm_readv`, which is slower.

use std::num::NonZeroU64;
use std::ptr::NonNull;

use slab::Slab;
use uct_api::{Error, ErrorKind, LinkId, LinkMap, Mapped, Refusal, Rights, Rkey, Token};

use super::ending::ABORTED;
use super::{Deferred, Iface, Link};
use crate::distance::Distance;
use crate::process::{is_denial, read};
use crate::segment::MAX_RKEYS;
use crate::window::{self, Owner};

/// The address in a mappable rkey is a descriptor, above an offset of this many bits.
const OFFSET_BITS: u32 = 40;
/// How many buffers of senders stay mapped.
const MAX_MAPPINGS: usize = 64;
const REVOKED: Error = Error::new(ErrorKind::Access, "the sender has revoked the rkey");
const UNMAPPABLE: Error = Error::new(ErrorKind::Access, "the sender's buffer cannot be mapped");

/// A get that waits for the next poll.
#[derive(Debug)]
pub(super) struct Get {
    rkey: Rkey,
    offset: usize,
    target: NonNull<[u8]>,
}

// SAFETY: the target is the get's until its token completes, on whichever thread.
unsafe impl Send for Get {}

/// The senders' buffers that are mapped, by link and descriptor, oldest first. While one is valid,
/// its descriptor cannot name another.
#[derive(Debug, Default)]
pub(super) struct MappingCache(Vec<(LinkId, u64, Mapped)>);

impl MappingCache {
    /// Unmaps those that were dropped or whose link has ended, so that their memory is freed.
    pub(super) fn prune(&mut self, links: &LinkMap<Link>) {
        self.0.retain(|(link, _, buffer)| buffer.is_valid() && links.get(*link).is_some());
    }

    fn get(
        &mut self,
        link: LinkId,
        descriptor: u64,
        open: impl FnOnce() -> Option<Mapped>,
    ) -> Option<&Mapped> {
        let known = self.0.iter().position(|s| (s.0, s.1) == (link, descriptor) && s.2.is_valid());
        if known.is_none() {
            self.0.push((link, descriptor, open()?));
            self.0.drain(..self.0.len().saturating_sub(MAX_MAPPINGS));
        }
        Some(&self.0[known.unwrap_or(self.0.len() - 1)].2)
    }
}

/// The rkeys that one end of a link has issued. A key is a slot and a count that never repeats.
#[derive(Debug, Default)]
pub(super) struct Rkeys {
    keys: Slab<NonZeroU64>,
    count: u64,
}

impl Link {
    pub(super) fn expose(&mut self, source: NonNull<[u8]>) -> Option<Rkey> {
        let slot = self.rkeys.keys.vacant_key();
        if slot >= MAX_RKEYS || self.error.is_some() {
            return None;
        }
        self.rkeys.count += 1;
        let key = NonZeroU64::new(self.rkeys.count * MAX_RKEYS as u64 + slot as u64)?;
        self.rkeys.keys.insert(key);
        self.outbound.ring.memory.expose(key);
        let shared = window::find(source).map(|(fd, offset)| (fd as u64, offset as u64));
        let shared =
            shared.filter(|(fd, offset)| fd >> (64 - OFFSET_BITS) | offset >> OFFSET_BITS == 0);
        let address = match shared {
            Some((descriptor, offset)) => descriptor << OFFSET_BITS | offset,
            None => source.as_ptr().expose_provenance() as u64,
        };
        Some(Rkey::new(address, key, shared.is_some()))
    }

    pub(super) fn revoke(&mut self, rkey: Rkey) {
        let slot = rkey.key.get() as usize % MAX_RKEYS;
        if self.rkeys.keys.get(slot) == Some(&rkey.key) {
            self.outbound.ring.memory.revoke(self.rkeys.keys.remove(slot));
        }
    }

    pub(super) fn revoke_all(&mut self) {
        for key in self.rkeys.keys.drain() {
            self.outbound.ring.memory.revoke(key);
        }
    }
}

impl Iface {
    /// Two copies through the ring beat one by the kernel if each has a core of its own. Where both cores
    /// send, they do so only through a shared cache.
    pub(super) fn has_no_idle_core(&self, link: LinkId, is_sending: bool) -> bool {
        let is_near = self.links.get(link).is_some_and(|it| it.gauge.distance == Distance::Near);
        self.processes.workers_per_cpu() > 1 || is_sending && !is_near
    }

    /// Queues a get for the next poll. Copying at once would keep a program that posts its receives first from
    /// starting its sends, and its peer idle.
    ///
    /// # Safety
    /// `target` must stay writable until the token completes.
    pub(super) unsafe fn start_get(
        &mut self,
        link: LinkId,
        (rkey, offset): (Rkey, usize),
        target: NonNull<[u8]>,
        token: Token,
    ) -> Result<(), Refusal> {
        let state =
            self.links.get(link).filter(|state| state.error.is_none()).ok_or(Refusal::Busy)?;
        let process = state.process.map(|id| self.processes.get_mut(id));
        process.filter(|it| rkey.prefer_get || !it.unreadable).ok_or(Refusal::Unsupported)?;
        self.deferred.push_back(Deferred::Get(link, token, Get { rkey, offset, target }));
        Ok(())
    }

    /// Reads part of an exposed buffer, and then checks that the rkey is valid and its process
    /// alive.
    pub(super) fn read_exposed(&mut self, link: LinkId, get: Get) -> Result<(), Error> {
        let Get { rkey, offset, target } = get;
        let state = self.links.get(link).ok_or(ABORTED)?;
        let process = state.process.ok_or(state.error.unwrap_or(REVOKED))?;
        let process = self.processes.get_mut(process);
        if !state.inbound.memory.is_valid(rkey.key) {
            return Err(REVOKED);
        }
        if rkey.prefer_get {
            let (descriptor, start) =
                (rkey.address >> OFFSET_BITS, rkey.address % (1 << OFFSET_BITS));
            let open = || {
                window::open(Owner::Other(process.pid), descriptor, None).filter(|buffer| {
                    buffer.rights().allow(Rights::Read)
                        && process.is_alive(state.outbound.wire.socket())
                })
            };
            let buffer = self.mappings.get(link, descriptor, open).ok_or(UNMAPPABLE)?;
            // SAFETY: the promise made to `start_get`.
            let copied = unsafe { copy_out(buffer, start.saturating_add(offset as u64), target) };
            let valid = copied && state.inbound.memory.is_valid(rkey.key) && buffer.is_valid();
            return if valid { Ok(()) } else { Err(REVOKED) };
        }
        // SAFETY: the promise made to `start_get`.
        let result = unsafe { read(process.pid, rkey.address.wrapping_add(offset as u64), target) };
        if let Err(error) = result {
            if is_denial(&error) {
                ucs_log::debug!("process_vm_readv is denied, so the ring is used: {error}");
                process.unreadable = true;
            }
            let error = Error::os("reading the sender's buffer", error);
            return Err(error.with_kind(ErrorKind::Access));
        }
        let valid = state.inbound.memory.is_valid(rkey.key)
            && process.is_alive(state.outbound.wire.socket());
        if valid { Ok(()) } else { Err(REVOKED) }
    }
}

/// Fills `target` from `offset` on. Returns false if the buffer is too short.
///
/// # Safety
/// `target` must be writable, and `buffer` readable.
unsafe fn copy_out(buffer: &Mapped, offset: u64, target: NonNull<[u8]>) -> bool {
    let rest = (buffer.memory().len() as u64).checked_sub(offset);
    let fits = rest.is_some_and(|rest| target.len() as u64 <= rest);
    if fits {
        // SAFETY: the range lies within the buffer, whose mapping is not the target's.
        unsafe {
            let source = buffer.memory().cast::<u8>().add(offset as usize);
            source.copy_to_nonoverlapping(target.cast(), target.len());
        }
    }
    fits
}
