//! A carrier on a device, as a context's component.

use std::fmt;
use std::marker::PhantomData;
use std::sync::Arc;

use uct_api::{Component, Error, MemoryDomain, Params, Transport};

use crate::Device;
use crate::carrier::Carrier;
use crate::node::Node;
use crate::verbs::Verbs;

/// The transport that carrier `C` makes of a device.
pub struct Rdma<V: Verbs, C> {
    pub(crate) device: Device<V>,
    pub(crate) receives: u32,
    pub(crate) manages: bool,
    carrier: PhantomData<fn() -> C>,
}

impl<V: Verbs, C> Rdma<V, C> {
    /// The transport on this device, with no connection manager.
    pub fn new(device: Device<V>) -> Self {
        Self { device, receives: 256, manages: false, carrier: PhantomData }
    }

    /// How many buffers each worker has for incoming packets: 256 by default, and from 64 to 16,384, or
    /// what the device allows. One link may fill half of them.
    #[must_use]
    pub fn receive_buffers(mut self, count: u32) -> Self {
        self.receives = count.min(self.device.verbs().port().max_entries / 2).clamp(64, 16_384);
        self
    }

    /// Whether it listens and dials, through rdmacm.
    #[must_use]
    pub fn connection_manager(mut self, enabled: bool) -> Self {
        self.manages = enabled;
        self
    }
}

impl<V: Verbs, C: Carrier<V>> Component for Rdma<V, C> {
    fn name(&self) -> &'static str {
        C::NAME
    }

    fn open(&self, params: &Params) -> Result<Box<dyn Transport>, Error> {
        Ok(Box::new(Node::new(self, params)?))
    }

    fn domain(&self) -> Option<Arc<dyn MemoryDomain>> {
        C::REACHES_MEMORY.then(|| Arc::new(self.device.clone()) as _)
    }

    fn fallback(&self) -> Option<String> {
        let why = match self.device.why_uncached()? {
            ucs_rcache::Uncached::NoInvalidation => "the cache is turned off".to_owned(),
            why => why.to_string(),
        };
        Some(format!("registrations are not cached: {why}; each long message is registered anew"))
    }
}

impl<V: Verbs, C: Carrier<V>> fmt::Debug for Rdma<V, C> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple(C::NAME).field(&self.device).finish()
    }
}
