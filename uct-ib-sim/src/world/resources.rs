//! Regions and AHs: what requests need to outlive them.

use uct_api::{Error, ErrorKind};
use uct_ib::verbs::{Access, Keys, LocalKey, Location, Span};

use super::{NOWHERE, World};
use crate::{Call, HostId};

const LOCK_LIMIT: Error = Error::new(
    ErrorKind::Limit,
    "no more memory can be registered; raise the limit on locked memory (ulimit -l)",
);
pub(super) const NO_NUMBER: Error = Error::new(ErrorKind::Limit, "the device's table is full");

pub(super) struct AddressHandle {
    host: HostId,
    /// `None` once it has been dropped. It stays for as long as it has users.
    pub(super) to: Option<HostId>,
    /// How many requests that are not over name it.
    pub(super) users: u32,
}

impl World {
    pub(crate) fn register(
        &mut self,
        host: HostId,
        span: Span,
        access: Access,
    ) -> Result<Keys, Error> {
        self.admit_working(host, Call::Register)?;
        let state = self.host(host);
        // Whole pages would be nearer the truth, but would let addresses decide.
        let limit = state.lock_limit.unwrap_or(usize::MAX);
        let locked = state.locked.checked_add(span.size()).filter(|&locked| locked <= limit);
        let locked = locked.ok_or(LOCK_LIMIT)?;
        let keys = state.regions.insert(span, access).ok_or(NO_NUMBER)?;
        state.locked = locked;
        self.count(host, |stats| {
            stats.regions.raise();
            stats.registrations += 1;
        });
        Ok(keys)
    }

    pub(crate) fn deregister(&mut self, host: HostId, key: LocalKey) {
        // The regions of a killed host are gone before their handles.
        let Some(region) = self.host(host).regions.remove(key) else { return };
        let (size, users) = (region.span.size(), region.users);
        self.host(host).locked -= size;
        self.count(host, |stats| stats.regions.lower());
        if region.windows > 0 {
            self.violation(host, format_args!("a region is dropped while a window is bound to it"));
        }
        if users > 0 {
            let what = "a region is dropped while a request uses it";
            self.violation(host, format_args!("{what} ({size} bytes, {users} segments)"));
        }
    }

    /// The host at a location. For one that nobody has, RoCE fails to find a MAC address, while
    /// InfiniBand sends into the void. Both happen here.
    pub(super) fn route(&mut self, to: Location) -> Result<HostId, Error> {
        match self.locations.get(&to) {
            Some(&host) => Ok(host),
            None if self.rng.bool() => Ok(NOWHERE),
            None => Err(Error::new(ErrorKind::Unreachable, "no port has that address")),
        }
    }

    pub(crate) fn create_ah(&mut self, host: HostId, to: Location) -> Result<u32, Error> {
        self.admit_working(host, Call::CreateAh)?;
        let to = Some(self.route(to)?);
        self.count(host, |stats| stats.ahs.raise());
        Ok(self.ahs.insert(AddressHandle { host, to, users: 0 }) as u32)
    }

    pub(crate) fn destroy_ah(&mut self, index: u32) {
        let ah = &mut self.ahs[index as usize];
        ah.to = None;
        let AddressHandle { host, users, .. } = *ah;
        self.count(host, |stats| stats.ahs.lower());
        if users == 0 {
            self.ahs.remove(index as usize);
        } else {
            self.violation(host, format_args!("an AH is dropped while a request names it"));
        }
    }

    pub(super) fn release_ah(&mut self, index: u32) {
        let ah = &mut self.ahs[index as usize];
        ah.users -= 1;
        if ah.users == 0 && ah.to.is_none() {
            self.ahs.remove(index as usize);
        }
    }

    pub(super) fn check_depth(&mut self, host: HostId, entries: u32) -> Result<(), Error> {
        if (1..=self.host(host).port.max_entries).contains(&entries) {
            return Ok(());
        }
        Err(Error::new(ErrorKind::InvalidInput, "the device has no queue of that depth"))
    }
}
