//! What the queues hold, for a worker's dump.

use ucp_core::Envelope;

use crate::Tags;
use crate::matching::Selector;

/// Each list is oldest first.
impl Tags {
    /// The receives that no message has matched, each with the length of its buffer.
    pub fn posted_receives(&self) -> impl Iterator<Item = (Selector, usize)> {
        self.posted.list().into_iter().map(|(selector, waiting)| (selector, waiting.0.capacity()))
    }

    /// Whether any receive or probe waits for a message.
    #[inline(always)]
    pub fn is_awaited(&self) -> bool {
        !self.posted.is_empty() || !self.probes.is_empty()
    }

    /// The probes that wait for a message.
    pub fn posted_probes(&self) -> impl Iterator<Item = Selector> {
        self.probes.list().into_iter().map(|(selector, _)| selector)
    }

    /// The messages that no receive has matched, and whether their bytes are still with the sender.
    pub fn unexpected_messages(&self) -> impl Iterator<Item = (Envelope, bool)> {
        self.unexpected.iter().map(|entry| {
            let content = &entry.message.content;
            let envelope = Envelope::new(entry.tag, content.len(), entry.source);
            (envelope, content.offer().is_some())
        })
    }
}
