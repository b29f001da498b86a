//! What all the objects of a card share, and keep alive.

use std::fmt;

use rdma_core_sys::{Ibverbs, ibv_pd};
use uct_api::Error;

use crate::addressing::{Addressing, Source};
use crate::context::Context;
use crate::events::Events;
use crate::handle::Handle;
use crate::{discovery, limits};
use uct_ib::verbs::{Atomicity, Port};

pub(crate) struct Device {
    pub(crate) pd: Handle<ibv_pd>,
    pub(crate) context: Context,
    pub(crate) events: Events,
    pub(crate) source: Source,
    pub(crate) mtu: u16,
    pub(crate) max_reads: u8,
    pub(crate) has_atomics: bool,
    pub(crate) has_windows: bool,
}

impl Device {
    pub(crate) fn open(name: &str, addressing: &Addressing) -> Result<(Self, Port), Error> {
        let (context, number) = discovery::open(name)?;
        // The port is found active after the context was opened, so any later change is an event.
        let (attr, source) = context.survey(number, addressing)?;
        let port = limits::describe(name, &context.limits, &attr, &source);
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
