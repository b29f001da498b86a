//! The RDMA transports of a context: which port they use, and why there are none.

use std::ptr::NonNull;
use std::sync::Arc;

use ucs_rcache::Invalidation;
use uct_api::{Component, Error, ErrorKind, MemoryDomain, Params, Registration, Rights, Transport};
use uct_ib::ops::TransportOps;
use uct_ib::verbs::Verbs;
use uct_ib::{Device, Rdma};
use uct_ib_verbs::{Addressing, Card};

use crate::settings::Values;
use crate::{Settings, SetupError};

/// The device for the first usable port that the settings allow. `host_reports_unmaps` is the
/// promise of [`Builder::host_reports_unmaps`](crate::Builder::host_reports_unmaps).
#[allow(unsafe_code)]
pub(crate) fn open(values: &Values, host_reports_unmaps: bool) -> Result<Device<Card>, Error> {
    let ports = uct_ib_verbs::ports()?;
    let allowed = ports.iter().filter(|port| values.net_devices.allows_device(&port.name));
    // The first of several that are equally good.
    let port = allowed.min_by_key(|port| port.usable.is_err());
    let none =
        Error::new(ErrorKind::Unsupported, "UCX_NET_DEVICES allows no RDMA port; add one to it");
    let port = port.ok_or(none)?;
    port.usable.map_err(|error| error.with_kind(ErrorKind::Unsupported))?;
    let card = Card::open(&port.name, &addressing(values))?;
    // SAFETY: the cache relies on reports only if the program has promised them, in an unsafe call.
    unsafe { Device::with_cache_unchecked(card, cache(values, host_reports_unmaps)) }
}

fn addressing(Values { rdma, .. }: &Values) -> Addressing {
    let mut addressing = Addressing::default();
    (addressing.gid_index, addressing.pkey) = (rdma.gid_index, rdma.pkey);
    addressing.service_level = rdma.service_level.unwrap_or(0);
    addressing.traffic_class = rdma.traffic_class.unwrap_or(0);
    addressing
}

fn cache(Values { cache, .. }: &Values, host_reports_unmaps: bool) -> ucs_rcache::Builder {
    let invalidation = match cache.enabled {
        Some(false) => Invalidation::None,
        _ if host_reports_unmaps => Invalidation::Host,
        _ => Invalidation::Userfaultfd,
    };
    let builder = ucs_rcache::Builder::new(invalidation).max_regions(cache.max_regions);
    builder.max_bytes(cache.max_bytes).max_deferred_bytes(cache.max_unreleased)
}

/// Fails if the settings insist on a cache, and the device has none.
pub(crate) fn check_cache<V: Verbs>(
    device: &Device<V>,
    settings: &Settings,
) -> Result<(), SetupError> {
    match device.why_uncached().filter(|_| settings.values.cache.enabled == Some(true)) {
        Some(why) => Err(settings.invalid("UCX_RCACHE_ENABLE", format!("{why}; use try"))),
        None => Ok(()),
    }
}

/// The transport of this name, unless this build or the device lacks it.
#[cfg_attr(not(any(feature = "rc", feature = "ud", feature = "dc")), expect(unused_variables))]
pub(crate) fn component(
    name: &str,
    device: &Device<Card>,
    values: &Values,
    manages: bool,
) -> Result<Arc<dyn Component>, Error> {
    match name {
        #[cfg(feature = "rc")]
        "rc" => Ok(set_up(uct_ib_rc::IbRc::new(device.clone()), values, manages)),
        #[cfg(feature = "ud")]
        "ud" => Ok(set_up(uct_ib_ud::IbUd::new(device.clone()), values, manages)),
        #[cfg(feature = "dc")]
        "dc" if device.verbs().port().has_dc => {
            Ok(set_up(uct_ib_dc::IbDc::new(device.clone()), values, manages))
        }
        #[cfg(feature = "dc")]
        "dc" => Err(uct_ib_dc::NO_DC),
        _ => Err(crate::transports::NOT_BUILT),
    }
}

#[cfg_attr(not(any(feature = "rc", feature = "ud", feature = "dc")), expect(dead_code))]
fn set_up<V: Verbs, C: TransportOps<V>>(
    mut rdma: Rdma<V, C>,
    values: &Values,
    manages: bool,
) -> Arc<dyn Component> {
    if let Some(count) = values.rdma.receive_buffers {
        rdma = rdma.receive_buffers(count);
    }
    Arc::new(rdma.connection_manager(manages))
}

/// A transport that nobody has asked for by name. What it cannot do, say for lack of lockable memory,
/// is done without it.
#[derive(Debug)]
pub(crate) struct Optional(pub(crate) Arc<dyn Component>);

impl Component for Optional {
    fn name(&self) -> &'static str {
        self.0.name()
    }

    fn open(&self, params: &Params) -> Result<Box<dyn Transport>, Error> {
        self.0.open(params).map_err(|error| {
            ucs_log::warn!("the worker goes without the transport {}: {error}", self.name());
            error.with_kind(ErrorKind::Unsupported)
        })
    }

    fn domain(&self) -> Option<Arc<dyn MemoryDomain>> {
        Some(Arc::new(OptionalDomain(self.0.domain()?)))
    }

    fn fallback(&self) -> Option<String> {
        self.0.fallback()
    }
}

#[derive(Debug)]
struct OptionalDomain(Arc<dyn MemoryDomain>);

#[allow(unsafe_code)]
// SAFETY: its registrations are the inner domain's.
unsafe impl MemoryDomain for OptionalDomain {
    fn name(&self) -> &'static str {
        self.0.name()
    }

    unsafe fn register(
        &self,
        memory: NonNull<[u8]>,
        rights: Rights,
    ) -> Result<Option<Box<dyn Registration>>, Error> {
        // SAFETY: the caller's promise.
        Ok(unsafe { self.0.register(memory, rights) }.unwrap_or_else(|error| {
            ucs_log::warn!("a window is not registered, so RDMA peers use messages: {error}");
            None
        }))
    }
}

#[cfg(test)]
mod tests;
