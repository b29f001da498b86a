//! What all the objects of a card share, and keep alive.

use std::fmt;

use rdma_core_sys::{Ibverbs, ibv_pd};
use uct_api::Error;
use uct_ib::verbs::{Atomicity, LinkLayer, Port};

use crate::addressing::{Addressing, Source};
use crate::context::Context;
use crate::events::Events;
use crate::handle::Handle;
use crate::routing::Routes;
use crate::{Tuning, discovery, limits};

pub(crate) struct Device {
    pub(crate) pd: Handle<ibv_pd>,
    pub(crate) context: Context,
    pub(crate) events: Events,
    pub(crate) source: Source,
    pub(crate) mtu: u16,
    pub(crate) max_reads: u8,
    pub(crate) has_atomics: bool,
    pub(crate) has_windows: bool,
    pub(crate) reports_last_wqe: bool,
    pub(crate) relaxes_ordering: bool,
    /// On RoCE v2.
    pub(crate) routes: Option<Routes>,
}

impl Device {
    pub(crate) fn open(
        name: &str,
        addressing: &Addressing,
        tuning: Tuning,
    ) -> Result<(Self, Port), Error> {
        let (context, number) = discovery::open(name)?;
        // The port is found active after the context was opened, so any later change is an event.
        let (attr, source) = context.survey(number, addressing)?;
        let mut port = limits::describe(name, &context.limits, &attr, &source);
        port.mtu = port.mtu.min(1 << tuning.max_mtu.max(1024).ilog2());
        port.is_far = ucs_async::is_far(&context.folder().join("device"));
        let is_routed = source.link_layer == LinkLayer::RoceV2 && source.interface != 0;
        let reports_last_wqe = !limits::is_soft_roce(&context.limits);
        let verbs = context.verbs;
        // SAFETY: the context is open, and the domain is new.
        let pd = unsafe { Handle::new((verbs.ibv_alloc_pd)(context.get()), verbs.ibv_dealloc_pd) };
        let has_windows = limits::has_windows(&context.limits);
        let device = Self {
            pd: pd.map_err(|error| Error::os("making a protection domain", error))?,
            context,
            events: Events::new(number),
            source,
            mtu: port.mtu,
            max_reads: port.max_reads,
            has_atomics: port.atomicity != Atomicity::None,
            has_windows,
            reports_last_wqe,
            relaxes_ordering: tuning.relaxes_ordering(),
            routes: is_routed.then(|| Routes::new(source.location.gid.ip(), source.interface)),
        };
        Ok((device, port))
    }

    pub(crate) fn verbs(&self) -> &'static Ibverbs {
        self.context.verbs
    }
}

impl fmt::Debug for Device {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Device").field("source", &self.source).finish_non_exhaustive()
    }
}
