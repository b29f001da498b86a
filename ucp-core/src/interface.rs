//! An open transport.

use std::fmt;

use uct_api::{Attributes, Transport};

use crate::MAX_EAGER;

/// An open transport, with its attributes and thresholds where no indirect call is needed to read them.
#[doc(alias = "ucp_worker_iface")]
#[non_exhaustive]
pub struct Interface {
    /// The transport.
    pub transport: Box<dyn Transport>,
    /// Its limits and costs.
    pub attributes: Attributes,
    /// Its component's name.
    pub name: &'static str,
    /// The device that it uses, if it has just one.
    pub device: Option<String>,
    /// The name of its memory domain, if it has one.
    pub domain: Option<&'static str>,
    eager_limit: usize,
    short_limit: usize,
    /// From this length on, a tagged message goes by an RTS that has an rkey. Up to the eager limit, it still
    /// does not wait for its receive.
    pub rkey_from: usize,
}

impl Interface {
    /// Wraps a transport that was just opened.
    pub fn new(name: &'static str, transport: Box<dyn Transport>) -> Self {
        let attributes = transport.attributes();
        let mut interface = Self {
            attributes,
            transport,
            name,
            device: None,
            domain: None,
            eager_limit: 0,
            short_limit: 0,
            rkey_from: 0,
        };
        interface.set_eager_limit(MAX_EAGER);
        interface.rkey_from = interface.rkey_from.min(attributes.get_from.unwrap_or(usize::MAX));
        interface
    }

    /// Messages up to this long do not wait for their receive. Those above [`MAX_EAGER`] go by RTS, and
    /// are fetched when the receiver has room.
    #[inline]
    pub fn eager_limit(&self) -> usize {
        self.eager_limit
    }

    /// The longest eager message that fits one of the transport's.
    #[inline]
    pub fn short_limit(&self) -> usize {
        self.short_limit
    }

    /// Sets the [eager limit](Self::eager_limit). All longer messages then get an rkey.
    pub fn set_eager_limit(&mut self, len: usize) {
        self.eager_limit = len;
        self.short_limit = len.min(self.attributes.max_message).min(MAX_EAGER);
        self.rkey_from = len.saturating_add(1);
    }
}

impl fmt::Debug for Interface {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Interface").field("name", &self.name).finish_non_exhaustive()
    }
}
