//! What keeps a worker open: its `Worker`s, and the endpoints that the program has made.

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use uct_api::EndpointId;

use crate::Threading;
use crate::inner::Inner;

#[derive(Debug)]
pub(crate) struct Lifetime {
    workers: AtomicUsize,
    /// One for all the `Worker`s, and one for each endpoint.
    holds: AtomicUsize,
    /// See [`raw::loosen_endpoints`](crate::raw::loosen_endpoints).
    pub(crate) is_loose: AtomicBool,
}

impl Lifetime {
    pub(crate) fn new() -> Self {
        Self { workers: 1.into(), holds: 1.into(), is_loose: false.into() }
    }

    #[cfg(feature = "tokio")]
    pub(crate) fn is_open(&self) -> bool {
        self.holds.load(Ordering::Acquire) > 0
    }

    pub(crate) fn add_worker(&self) {
        self.workers.fetch_add(1, Ordering::Relaxed);
    }

    /// Says whether the endpoint has got a hold, which it must [release](Inner::release).
    pub(crate) fn add_endpoint(&self) -> bool {
        let add = |holds| (holds > 0).then_some(holds + 1);
        !self.is_loose.load(Ordering::Relaxed)
            && self.holds.fetch_update(Ordering::Relaxed, Ordering::Relaxed, add).is_ok()
    }
}

/// How many further handles the endpoints have that were cloned. The others cost no memory.
#[derive(Debug, Default)]
pub(crate) struct Clones(BTreeMap<EndpointId, usize>);

impl Clones {
    pub(crate) fn add(&mut self, ep: EndpointId) {
        *self.0.entry(ep).or_default() += 1;
    }

    /// Says whether the endpoint still has a handle.
    pub(crate) fn remove(&mut self, ep: EndpointId) -> bool {
        let count = self.0.remove(&ep);
        self.0.extend(count.filter(|&count| count > 1).map(|count| (ep, count - 1)));
        count.is_some()
    }
}

impl<M: Threading> Inner<M> {
    pub(crate) fn remove_worker(&self) {
        /// A handler's drop may panic.
        struct Hold<'a, M: Threading>(&'a Inner<M>);

        impl<M: Threading> Drop for Hold<'_, M> {
            fn drop(&mut self) {
                self.0.release();
            }
        }

        if self.lifetime.workers.fetch_sub(1, Ordering::AcqRel) == 1 {
            let _hold = Hold(self);
            // They may own endpoints, which would keep the worker open for ever.
            drop(self.handlers_alone(|handlers| handlers.dismiss()));
        }
    }

    pub(crate) fn release(&self) {
        if self.lifetime.holds.fetch_sub(1, Ordering::AcqRel) > 1 {
            return;
        }
        #[cfg(feature = "tokio")]
        if crate::tokio::shut_down_aside(self) {
            return;
        }
        self.shut_down();
    }
}
