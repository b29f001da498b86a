//! Receiving a short message that came before its receive, with no request.

use std::mem;

use ucp_core::{Core, Envelope};

use crate::Tags;
use crate::arrival::Arrival;
use crate::matching::{Entry, Selector};

/// What a receive finds among the unexpected messages.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Early {
    /// None that it accepts.
    Nothing,
    /// One of a few bytes, which it has now received.
    Received(Envelope),
    /// Another, which has to be [claimed](Tags::claim).
    Other,
}

impl Tags {
    /// Takes the unexpected message that `selector` is due to get, if it has a few bytes and no more than
    /// `capacity`. `receive` is shown them, with the message's sequence.
    #[inline(always)]
    pub fn take_short(
        &mut self,
        core: &mut Core,
        (selector, capacity): (Selector, usize),
        mut receive: impl FnMut(&[u8], u64),
    ) -> Early {
        let mut len = None;
        let oldest = self.unexpected.take_oldest_if(
            selector,
            #[inline(always)]
            |entry| {
                len = show_short(entry, capacity, &mut receive);
                len.is_some()
            },
        );
        match oldest.zip(len) {
            Some((entry, len)) => received(core, entry, len),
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
        let Some(found) = self.unexpected.find(selector) else { return Early::Nothing };
        match show_short(self.unexpected.get(found), capacity, &mut receive) {
            Some(len) => received(core, self.unexpected.remove(found), len),
            None => Early::Other,
        }
    }
}

#[inline(always)]
fn show_short(
    entry: &Entry<Arrival>,
    capacity: usize,
    receive: &mut impl FnMut(&[u8], u64),
) -> Option<usize> {
    let bytes = entry.message.content.short().filter(|bytes| bytes.len() <= capacity)?;
    receive(bytes, entry.sequence);
    Some(bytes.len())
}

#[inline(always)]
fn received(core: &mut Core, entry: Entry<Arrival>, len: usize) -> Early {
    let Entry { tag, source, message: Arrival { ep, content }, .. } = entry;
    // Short content owns nothing, which the compiler no longer sees.
    mem::forget(content);
    core.endpoints.release(ep, Tags::ID, len);
    Early::Received(Envelope::new(tag, len, source))
}
