//! A transport on a device, as a context's component.

use std::fmt;
use std::marker::PhantomData;
use std::sync::Arc;

use uct_api::{Component, Error, MemoryDomain, Params, Transport};

use crate::Device;
use crate::ops::TransportOps;
use crate::transport::IbTransport;
use crate::verbs::Verbs;

/// How many buffers a worker has for incoming packets.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct ReceiveBuffers {
    /// At first. See [`Rdma::receive_buffers`].
    pub initial: u32,
    /// What an SRQ grows to, which is no less. See [`Rdma::receive_budget`].
    pub budget: u32,
}

/// The component that runs the [`TransportOps`] `C` on a device.
pub struct Rdma<V: Verbs, C> {
    pub(crate) device: Device<V>,
    receives: u32,
    budget: u32,
    pub(crate) manages: bool,
    ops: PhantomData<fn() -> C>,
}

impl<V: Verbs, C> Rdma<V, C> {
    /// The transport on this device, with no connection manager.
    pub fn new(device: Device<V>) -> Self {
        Self { device, receives: 256, budget: 4096, manages: false, ops: PhantomData }
    }

    /// How many buffers each worker has for incoming packets at first: 256 by default, and from 64 to
    /// 16,384, or what the device allows. A link's window is at most half of that.
    #[must_use]
    pub fn receive_buffers(mut self, count: u32) -> Self {
        self.receives = count;
        self
    }

    /// How many the SRQ of RC and DC grows to as links come and get busy: 4,096 by default, with the same
    /// bounds, and no fewer than at first. Beyond that, links share them. It grows to twice as many only
    /// while senders that hold credit do not answer.
    #[must_use]
    pub fn receive_budget(mut self, count: u32) -> Self {
        self.budget = count;
        self
    }

    pub(crate) fn receives(&self) -> ReceiveBuffers {
        // Twice the budget must fit the SRQ, and the CQ beside the completions of sends.
        let most =
            (self.device.verbs().port().max_entries.saturating_sub(4096) / 2).clamp(64, 16_384);
        let initial = self.receives.clamp(64, most);
        ReceiveBuffers { initial, budget: self.budget.clamp(initial, most) }
    }

    /// Whether it listens and dials, through rdmacm.
    #[must_use]
    pub fn connection_manager(mut self, enabled: bool) -> Self {
        self.manages = enabled;
        self
    }
}

impl<V: Verbs, C: TransportOps<V>> Component for Rdma<V, C> {
    fn name(&self) -> &'static str {
        C::NAME
    }

    fn device(&self) -> Option<&str> {
        Some(&self.device.verbs().port().name)
    }

    fn open(&self, params: &Params) -> Result<Box<dyn Transport>, Error> {
        Ok(Box::new(IbTransport::new(self, params)?))
    }

    fn domain(&self) -> Option<Arc<dyn MemoryDomain>> {
        C::RELIABLE.then(|| Arc::new(self.device.clone()) as _)
    }

    fn fallback(&self) -> Option<String> {
        let why = match self.device.why_uncached()? {
            ucs_rcache::Uncached::NoInvalidation => "the cache is turned off".to_owned(),
            why => why.to_string(),
        };
        Some(format!("registrations are not cached: {why}; each long message is registered anew"))
    }
}

impl<V: Verbs, C: TransportOps<V>> fmt::Debug for Rdma<V, C> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple(C::NAME).field(&self.device).finish()
    }
}
