//! Receiving an eager message that came before its receive, with no request.

use std::mem;

use ucp_core::{Core, Envelope};

use crate::Tags;
use crate::arrival::{Arrival, Content};
use crate::matching::Selector;

/// What a receive finds among the unexpected messages.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Early {
    /// None that it accepts.
    Nothing,
    /// One that it has now received.
    Received(Envelope),
    /// Another, which has to be [claimed](Tags::claim).
    Other,
}

impl Tags {
    /// Takes the oldest unexpected message of all, if `selector` accepts it, it has a few bytes and no more than
    /// `capacity`, and there is nothing more to do. `receive` is shown them, with the message's sequence.
    #[inline(always)]
    pub fn take_oldest(
        &mut self,
        core: &mut Core,
        (selector, capacity): (Selector, usize),
        receive: impl FnOnce(&[u8], u64),
    ) -> Option<Envelope> {
        let (envelope, content) =
            self.take_oldest_with(core, (selector, capacity), Content::short, receive)?;
        // It owns nothing, which the compiler no longer sees.
        mem::forget(content);
        Some(envelope)
    }

    /// The same for a longer eager message. That calls functions.
    #[inline(always)]
    pub fn take_oldest_long(
        &mut self,
        core: &mut Core,
        wanted: (Selector, usize),
        receive: impl FnOnce(&[u8], u64),
    ) -> Option<Envelope> {
        let (envelope, content) = self.take_oldest_with(core, wanted, Content::long, receive)?;
        if let Content::Long(bytes) = content {
            self.buffers.give(bytes);
        }
        Some(envelope)
    }

    /// Receives the oldest unexpected message, if it is wanted and no sender waits for its room.
    #[inline(always)]
    fn take_oldest_with(
        &mut self,
        core: &mut Core,
        (selector, capacity): (Selector, usize),
        bytes_of: impl FnOnce(&Content) -> Option<&[u8]>,
        receive: impl FnOnce(&[u8], u64),
    ) -> Option<(Envelope, Content)> {
        let mut envelope = None;
        let oldest = self.unexpected.take_oldest_if(
            selector,
            #[inline(always)]
            |entry| {
                let Arrival { ep, content } = &entry.message;
                let Some(bytes) = bytes_of(content).filter(|bytes| bytes.len() <= capacity) else {
                    return false;
                };
                if core.endpoints.release_quietly(*ep, Self::ID, bytes.len()) {
                    envelope = Some(Envelope::new(entry.tag, bytes.len(), entry.source));
                    receive(bytes, entry.sequence);
                }
                envelope.is_some()
            },
        )?;
        Some((envelope?, oldest.message.content))
    }

    /// Takes the unexpected message that `selector` is due to get, if it is the [oldest](Self::take_oldest) or has a
    /// few bytes, and no more than `capacity`. `receive` is shown them, with the message's sequence.
    #[inline(always)]
    pub fn take_short(
        &mut self,
        core: &mut Core,
        (selector, capacity): (Selector, usize),
        mut receive: impl FnMut(&[u8], u64),
    ) -> Early {
        match self.take_oldest(core, (selector, capacity), &mut receive) {
            Some(envelope) => Early::Received(envelope),
            None => self.search_short(core, selector, capacity, receive),
        }
    }

    #[inline(never)]
    fn search_short(
        &mut self,
        core: &mut Core,
        selector: Selector,
        capacity: usize,
        mut receive: impl FnMut(&[u8], u64),
    ) -> Early {
        if let Some(envelope) = self.take_oldest_long(core, (selector, capacity), &mut receive) {
            return Early::Received(envelope);
        }
        let Some(found) = self.unexpected.find(selector) else { return Early::Nothing };
        let entry = self.unexpected.get(found);
        let bytes = entry.message.content.short().filter(|bytes| bytes.len() <= capacity);
        let Some(bytes) = bytes else { return Early::Other };
        receive(bytes, entry.sequence);
        let (ep, envelope) =
            (entry.message.ep, Envelope::new(entry.tag, bytes.len(), entry.source));
        self.unexpected.remove(found);
        core.endpoints.release(ep, Self::ID, envelope.len);
        Early::Received(envelope)
    }
}
