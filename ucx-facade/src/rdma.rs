//! The RDMA transports of a context: which port they use, and why there are none.

use std::ptr::NonNull;
use std::sync::Arc;

use uct_api::{Component, Error, ErrorKind, MemoryDomain, Params, Registration, Rights, Transport};
use uct_ib::card::{self, Addressing, Card};
use uct_ib::{Carrier, Device, Rdma};

use crate::settings::List;
use crate::transports::RdmaSettings;

/// The device for the first usable port that `devices` allows.
pub(crate) fn open(devices: &List<'_>, settings: &RdmaSettings) -> Result<Device<Card>, Error> {
    let ports = card::ports()?;
    let allowed =
        ports.iter().filter(|port| devices.allows(|name| name.eq_ignore_ascii_case(&port.name)));
    // The first of several that are equally good.
    let port = allowed.min_by_key(|port| port.usable.is_err());
    let port =
        port.ok_or(Error::new(ErrorKind::Unsupported, "UCX_NET_DEVICES allows no RDMA port"))?;
    port.usable.map_err(|error| error.with_kind(ErrorKind::Unsupported))?;
    let mut addressing = Addressing::default();
    (addressing.gid_index, addressing.pkey) = (settings.gid_index, settings.pkey);
    addressing.service_level = settings.service_level.unwrap_or(0);
    addressing.traffic_class = settings.traffic_class.unwrap_or(0);
    let card = Card::open(&port.name, &addressing)?;
    match settings.host_reports_unmaps {
        true => Device::with_cache(card, ucs_rcache::Builder::new(ucs_rcache::Invalidation::Host)),
        false => Device::new(card),
    }
}

/// The transport of this name, unless this build or the device lacks it.
pub(crate) fn component(
    name: &str,
    device: &Device<Card>,
    settings: &RdmaSettings,
    manages: bool,
) -> Result<Arc<dyn Component>, Error> {
    fn set_up<C: Carrier<Card>>(
        mut rdma: Rdma<Card, C>,
        settings: &RdmaSettings,
        manages: bool,
    ) -> Arc<dyn Component> {
        if let Some(count) = settings.receive_buffers {
            rdma = rdma.receive_buffers(count);
        }
        Arc::new(rdma.connection_manager(manages))
    }
    match name {
        #[cfg(feature = "rc")]
        "rc" => Ok(set_up(uct_ib_rc::IbRc::new(device.clone()), settings, manages)),
        #[cfg(feature = "ud")]
        "ud" => Ok(set_up(uct_ib_ud::IbUd::new(device.clone()), settings, manages)),
        #[cfg(feature = "dc")]
        "dc" if uct_ib::verbs::Verbs::port(device.verbs()).has_dc => {
            Ok(set_up(uct_ib_dc::IbDc::new(device.clone()), settings, manages))
        }
        #[cfg(feature = "dc")]
        "dc" => Err(uct_ib_dc::NO_DC),
        _ => Err(crate::transports::NOT_BUILT),
    }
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
            tracing::warn!(transport = self.name(), %error, "the worker goes without this transport");
            error.with_kind(ErrorKind::Unsupported)
        })
    }

    fn domain(&self) -> Option<Arc<dyn MemoryDomain>> {
        Some(Arc::new(OptionalDomain(self.0.domain()?)))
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
            tracing::warn!(%error, "a window is not registered, so RDMA peers reach it by messages");
            None
        }))
    }
}
