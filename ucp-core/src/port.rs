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
    eager_limit: usize,
    short_limit: usize,
    /// The receiver may pull offered messages from this length on.
    pub lend_from: usize,
}

impl Port {
    /// Wraps a transport that was just opened.
    pub fn new(name: &'static str, transport: Box<dyn Transport>) -> Self {
        let attributes = transport.attributes();
        let mut port =
            Self { attributes, transport, name, eager_limit: 0, short_limit: 0, lend_from: 0 };
        port.set_eager_limit(MAX_EAGER);
        port
    }

    /// Messages up to this long do not wait for their receive. Those above [`MAX_EAGER`] are announced, and
    /// fetched when the receiver has room.
    #[inline]
    pub fn eager_limit(&self) -> usize {
        self.eager_limit
    }

    /// The longest eager message that fits one of the transport's.
    #[inline]
    pub fn short_limit(&self) -> usize {
        self.short_limit
    }

    /// Sets the [eager limit](Self::eager_limit). All longer messages may then be pulled.
    pub fn set_eager_limit(&mut self, len: usize) {
        self.eager_limit = len;
        self.short_limit = len.min(self.attributes.max_message).min(MAX_EAGER);
        self.lend_from = len.saturating_add(1);
    }
}

impl fmt::Debug for Port {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Port").field("name", &self.name).finish_non_exhaustive()
    }
}
