//! An open transport, with what protocols need to know of it.

use std::fmt;

use uct_api::{Attributes, Transport};

use crate::MAX_EAGER;

/// Which of a worker's transports a lane uses.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct TransportId(pub u8);

impl TransportId {
    /// The position in the worker's list of transports.
    #[inline]
    pub fn index(self) -> usize {
        self.0.into()
    }
}

/// A transport and a copy of its attributes, which can be read without an indirect call.
#[non_exhaustive]
pub struct Port {
    /// The transport.
    pub transport: Box<dyn Transport>,
    /// Its limits and costs.
    pub attributes: Attributes,
    /// Its component's name.
    pub name: &'static str,
    /// Messages up to this long do not wait for their receive. At most [`MAX_EAGER`].
    pub eager_limit: usize,
    /// The receiver may pull offered messages from this length on.
    pub lend_from: usize,
}

impl Port {
    /// Wraps a transport that was just opened.
    pub fn new(name: &'static str, transport: Box<dyn Transport>) -> Self {
        let (eager_limit, lend_from) = (MAX_EAGER, MAX_EAGER + 1);
        Self { attributes: transport.attributes(), transport, name, eager_limit, lend_from }
    }
}

impl fmt::Debug for Port {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Port").field("name", &self.name).finish_non_exhaustive()
    }
}
