//! Receiving a short message that came before its receive, with no request.

use std::mem::{self, MaybeUninit};

use ucp_core::{Core, Envelope};
use uct_api::Payload;

use crate::Tags;
use crate::arrival::Arrival;
use crate::matching::{Entry, Selector};

type Room<'a> = &'a mut [MaybeUninit<u8>];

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
    /// Receives the unexpected message that `selector` is due to get, if it has a few bytes, which fit.
    #[inline(always)]
    pub fn take_short(&mut self, core: &mut Core, selector: Selector, room: Room<'_>) -> Early {
        let mut len = None;
        let oldest = self.unexpected.take_oldest_if(
            selector,
            #[inline(always)]
            |entry| {
                len = copy_short(entry, room);
                len.is_some()
            },
        );
        match oldest.zip(len) {
            Some((entry, len)) => received(core, entry, len),
            None => self.search_short(core, selector, room),
        }
    }

    #[inline(never)]
    fn search_short(&mut self, core: &mut Core, selector: Selector, room: Room<'_>) -> Early {
        let Some(found) = self.unexpected.find(selector) else { return Early::Nothing };
        let Some(len) = copy_short(self.unexpected.get(found), room) else { return Early::Other };
        received(core, self.unexpected.remove(found), len)
    }
}

#[inline(always)]
fn copy_short(entry: &Entry<Arrival>, room: Room<'_>) -> Option<usize> {
    let bytes = entry.message.content.short().filter(|bytes| bytes.len() <= room.len())?;
    Some(Payload::from(bytes).copy_to(room))
}

#[inline(always)]
fn received(core: &mut Core, entry: Entry<Arrival>, len: usize) -> Early {
    let Entry { tag, source, message: Arrival { link, content } } = entry;
    // Short content owns nothing, which the compiler no longer sees.
    mem::forget(content);
    core.lanes.release(link, len);
    Early::Received(Envelope::new(tag, len, source))
}
