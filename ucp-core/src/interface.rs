//! An open transport, and an endpoint's lane on it.

use std::fmt;

use uct_api::{Attributes, Busy, EndpointId, Header, LinkId, Slot, Transport};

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
    eager_limit: usize,
    short_limit: usize,
    /// From this length on, an RTS carries an rkey.
    pub rkey_from: usize,
}

impl Interface {
    /// Wraps a transport that was just opened.
    pub fn new(name: &'static str, transport: Box<dyn Transport>) -> Self {
        let attributes = transport.attributes();
        let mut interface =
            Self { attributes, transport, name, eager_limit: 0, short_limit: 0, rkey_from: 0 };
        interface.set_eager_limit(MAX_EAGER);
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

/// One link of an endpoint, with its transport borrowed for sending.
#[derive(Debug)]
#[non_exhaustive]
pub struct Lane<'a> {
    /// Whose lane it is.
    pub ep: EndpointId,
    /// What the transport knows it by.
    pub link: LinkId,
    /// The transport.
    pub interface: &'a mut Interface,
}

impl Lane<'_> {
    /// The longest payload of one message.
    #[inline]
    pub fn max_message(&self) -> usize {
        self.interface.attributes.max_message
    }

    /// As [`Transport::send`].
    #[inline(always)]
    pub fn send(&mut self, kind: u8, word: u64, payload: &[u8]) -> Result<(), Busy> {
        self.interface.transport.send(self.link, Header::new(kind, word), payload)
    }

    /// The same for a payload in two pieces.
    #[inline(always)]
    pub fn send_both(&mut self, header: Header, front: &[u8], back: &[u8]) -> Result<(), Busy> {
        if front.is_empty() {
            return self.send(header.kind, header.word, back);
        }
        self.send_with(header.kind, header.word, front.len() + back.len(), move |slot| {
            slot.put(front);
            slot.put(back);
        })
    }

    /// As [`Transport::send_with`].
    #[inline(always)]
    pub fn send_with(
        &mut self,
        kind: u8,
        word: u64,
        len: usize,
        mut fill: impl FnMut(&mut Slot<'_>),
    ) -> Result<(), Busy> {
        self.interface.transport.send_with(self.link, Header::new(kind, word), len, &mut fill)
    }
}
