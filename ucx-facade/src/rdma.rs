//! The RDMA transports of a context: which ports they use, and why there are none.

use std::ptr::NonNull;
use std::sync::Arc;

use rustix::process::{Resource, getrlimit};
use ucp_worker::raw::Route;
use ucs_rcache::Invalidation;
use uct_api::{
    Attributes, Component, Error, ErrorKind, MemoryDomain, Params, Registration, Rights, Transport,
};
use uct_ib::ops::TransportOps;
use uct_ib::verbs::Verbs;
use uct_ib::{AtomicMode, Device, Rdma};
use uct_ib_verbs::{Addressing, Card, Tuning};

use crate::settings::Values;
use crate::{Settings, SetupError};

/// A host with more has virtual functions, which add no paths.
const MAX_PORTS: usize = 16;

/// The devices for the usable ports that the settings allow: at least one, and the best first. `host_reports_unmaps`
/// is the promise of [`Builder::host_reports_unmaps`](crate::Builder::host_reports_unmaps).
#[allow(unsafe_code)]
pub(crate) fn open(values: &Values, host_reports_unmaps: bool) -> Result<Vec<Device<Card>>, Error> {
    let mut tuning = Tuning::default();
    tuning.probes_dc = crate::aliases::allows(&values.transports, "dc");
    tuning.relaxed_ordering = values.rdma.relaxed_ordering;
    tuning.max_mtu = values.rdma.path_mtu.unwrap_or(tuning.max_mtu);

    let (mut cards, mut failures) = (Vec::new(), Vec::new());
    for port in
        uct_ib_verbs::ports()?.iter().filter(|port| values.net_devices.allows_device(&port.name))
    {
        match Card::open_tuned(&port.name, &addressing(values), tuning) {
            Ok(card) => cards.push(card),
            Err(error) if port.usable.is_ok() => failures.insert(0, error),
            Err(error) => {
                failures.push(port.usable.err().unwrap_or(error).with_kind(ErrorKind::Unsupported))
            }
        }
    }
    if cards.is_empty() {
        let none = Error::new(
            ErrorKind::Unsupported,
            "UCX_NET_DEVICES allows no RDMA port; add one to it",
        );
        return Err(failures.first().copied().unwrap_or(none));
    }
    cards.sort_by_key(|card| {
        Route::cost_of(&Attributes::new(0, card.port().latency(), card.port().bandwidth))
    });
    let device = |(rank, card)| {
        // SAFETY: the cache relies on reports only if the program has promised them, in an unsafe call.
        let device =
            unsafe { Device::with_cache_unchecked(card, cache(values, host_reports_unmaps)) }?;
        Ok(device.with_atomics(match values.rdma.device_atomics {
            None => AtomicMode::Guess,
            // Two cards' atomics are not atomic against each other.
            Some(true) if rank == 0 => AtomicMode::Device,
            Some(_) => AtomicMode::Cpu,
        }))
    };
    cards.into_iter().take(MAX_PORTS).enumerate().map(device).collect()
}

/// UD drops what finds no receive, so it gets UCX's 4,096 of them where there is memory to pin for that. RC's and DC's
/// queues grow to as many by themselves.
pub(crate) fn receive_buffers(name: &str, is_best_port: bool, values: &Values) -> Option<u32> {
    let has_room = || getrlimit(Resource::Memlock).current.is_none_or(|bytes| bytes >= 1 << 30);
    values.rdma.receive_buffers.or((name == "ud" && is_best_port && has_room()).then_some(2048))
}

fn addressing(Values { rdma, .. }: &Values) -> Addressing {
    let mut addressing = Addressing::default();
    (addressing.gid_index, addressing.pkey) = (rdma.gid_index, rdma.pkey);
    addressing.service_level = rdma.service_level.unwrap_or(0);
    addressing.traffic_class = rdma.traffic_class;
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
    receive_buffers: Option<u32>,
    manages: bool,
) -> Result<Arc<dyn Component>, Error> {
    match name {
        #[cfg(feature = "rc")]
        "rc" => Ok(set_up(uct_ib_rc::IbRc::new(device.clone()), receive_buffers, manages)),
        #[cfg(feature = "ud")]
        "ud" => Ok(set_up(uct_ib_ud::IbUd::new(device.clone()), receive_buffers, manages)),
        #[cfg(feature = "dc")]
        "dc" if device.verbs().port().has_dc => {
            Ok(set_up(uct_ib_dc::IbDc::new(device.clone()), receive_buffers, manages))
        }
        #[cfg(feature = "dc")]
        "dc" => Err(uct_ib_dc::NO_DC),
        _ => Err(crate::transports::NOT_BUILT),
    }
}

#[cfg_attr(not(any(feature = "rc", feature = "ud", feature = "dc")), expect(dead_code))]
fn set_up<V: Verbs, C: TransportOps<V>>(
    mut rdma: Rdma<V, C>,
    receive_buffers: Option<u32>,
    manages: bool,
) -> Arc<dyn Component> {
    if let Some(count) = receive_buffers {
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

    fn device(&self) -> Option<&str> {
        self.0.device()
    }

    fn open(&self, params: &Params) -> Result<Box<dyn Transport>, Error> {
        self.0.open(params).map_err(|error| {
            let device = self.device().unwrap_or_default();
            ucs_log::warn!(
                "the worker goes without the transport {} on {device}: {error}",
                self.name()
            );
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

    fn instance(&self) -> usize {
        self.0.instance()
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
