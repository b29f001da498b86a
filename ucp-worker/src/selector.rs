//! Which messages a receive accepts.

use ucp_tag::matching;
use uct_api::EndpointId;

use crate::{Endpoint, Threading};

/// Which messages a receive or a probe accepts. A plain `u64` selects exactly that tag, from anyone.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Selector {
    pub(crate) tags: matching::Selector,
    /// The endpoint whose error explains why nothing more will come.
    pub(crate) endpoint: Option<EndpointId>,
}

impl Selector {
    /// Every message.
    pub const ANY: Self = Self::masked(0, 0);

    /// The tags that equal `tag` in the bits that are set in `mask`.
    #[inline]
    pub const fn masked(tag: u64, mask: u64) -> Self {
        Self { tags: matching::Selector::masked(tag, mask), endpoint: None }
    }

    /// Only messages from the peer of `endpoint`.
    ///
    /// Such a receive fails once the endpoint has ended and nothing more can come from that peer.
    /// One that accepts any peer cannot know that, and waits until its deadline.
    #[inline]
    #[must_use]
    pub fn sent_by<M: Threading>(self, endpoint: &Endpoint<M>) -> Self {
        Self { tags: self.tags.sent_by(endpoint.peer()), endpoint: Some(endpoint.ep) }
    }
}

impl From<u64> for Selector {
    #[inline]
    fn from(tag: u64) -> Self {
        Self::masked(tag, u64::MAX)
    }
}
