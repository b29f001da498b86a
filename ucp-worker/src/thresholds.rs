//! The sizes at which messages change protocol.

use ucp_core::{Interface, MAX_EAGER};

/// The length from which a protocol is used.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Threshold {
    /// The library decides, for each transport.
    #[default]
    Auto,
    /// So many bytes. No message has `usize::MAX`.
    Bytes(usize),
}

/// The sizes at which messages change protocol. All are [`Auto`](Threshold::Auto) by default.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Thresholds {
    /// From where messages wait for their receive, on transports that reach no other host. An empty
    /// message never does.
    pub rendezvous_within_host: Threshold,
    /// The same for all other transports.
    pub rendezvous_between_hosts: Threshold,
    /// From where such messages are read from the sender's buffer, by the receiver or a device. Shorter
    /// ones are copied into the transport.
    pub zero_copy: Threshold,
}

impl Thresholds {
    /// The default eager limit. A longer message that is below its threshold waits until the receiver has
    /// room for it, but not for its receive.
    pub const MAX_EAGER: usize = MAX_EAGER;

    /// Works out the sizes for one transport.
    pub(crate) fn apply(&self, interface: &mut Interface) {
        let rendezvous = match interface.attributes.within_host {
            true => self.rendezvous_within_host,
            false => self.rendezvous_between_hosts,
        };
        if let Threshold::Bytes(from) = rendezvous {
            interface.set_eager_limit(if from == usize::MAX {
                from
            } else {
                from.saturating_sub(1)
            });
        }
        if let Threshold::Bytes(from) = self.zero_copy {
            interface.rkey_from = interface.rkey_from.max(from);
            interface.attributes.zcopy_from = interface.attributes.zcopy_from.and(Some(from));
        }
    }
}
