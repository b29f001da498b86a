//! Sends that should not wait for their receive, but went by RTS for lack of credit, or to be read in place.
//!
//! The receiver fetches them, oldest first, as its budget allows. Otherwise a sender that waits for such a
//! send would go on waiting although there is room again.

use std::collections::VecDeque;

use ucp_core::{Core, Envelope, Keeper, Rts, Urgency};
use uct_api::{EndpointId, Error, Payload, Rkey};

use crate::Tags;
use crate::arrival::Content;
use crate::matching::Bookmark;
use crate::transit::Transit;

/// One endpoint's deferred sends.
#[derive(Debug, Default)]
pub(crate) struct Backlog {
    /// Oldest first, and among them some that a receive has taken.
    bookmarks: VecDeque<(Bookmark, Urgency, Option<Rkey>)>,
    /// How many no receive has taken.
    len: usize,
}

impl Tags {
    pub(crate) fn on_deferred(
        &mut self,
        core: &mut Core,
        ep: EndpointId,
        tag: u64,
        payload: Payload<'_>,
        is_sync: bool,
    ) -> Result<(), Error> {
        let mut rkey = None;
        let deferred = |rts: Rts| {
            rkey = rts.rkey.filter(|_| !is_sync);
            Content::Deferred { id: rts.id, len: rts.len, is_sync }
        };
        if self.on_rts(core, ep, tag, payload, deferred)? {
            let backlog = self.backlogs.get_or_default(ep);
            if backlog.bookmarks.len() > 2 * backlog.len + 64 {
                backlog.bookmarks.retain(|entry| self.unexpected.at(entry.0).is_some());
            }
            backlog.bookmarks.push_back((self.unexpected.bookmark_newest(), Urgency::Normal, rkey));
            backlog.len += 1;
        }
        self.fetch_deferred(core, ep);
        Ok(())
    }

    /// A flush or a close waits for the endpoint's deferred sends so far.
    pub(crate) fn hurry_deferred(&mut self, core: &mut Core, ep: EndpointId) {
        let Some(backlog) = self.backlogs.get_mut(ep) else { return };
        let newest_first = backlog.bookmarks.iter_mut().rev();
        for entry in newest_first.take_while(|entry| entry.1 == Urgency::Normal) {
            entry.1 = Urgency::Flushing;
        }
        self.fetch_deferred(core, ep);
    }

    /// Fetches as many of the endpoint's deferred sends as there is room for.
    pub(crate) fn fetch_deferred(&mut self, core: &mut Core, ep: EndpointId) {
        while let Some(Backlog { bookmarks, .. }) = self.backlogs.get_mut(ep)
            && let Some(&(bookmark, urgency, rkey)) = bookmarks.front()
        {
            // A message that was received and given back may be at its old bookmark again.
            let entry = self.unexpected.at(bookmark);
            let content = entry.as_ref().map(|entry| &entry.message.content);
            let Some(&Content::Deferred { id, len, is_sync }) = content else {
                bookmarks.pop_front();
                continue;
            };
            let mut bytes = Vec::new();
            let has_room = core.endpoints.may_fetch(ep, Self::ID, len, urgency)
                && bytes.try_reserve_exact(len).is_ok();
            let Some(entry) = entry.filter(|_| has_room) else { return };
            bookmarks.pop_front();
            let envelope = Envelope::new(entry.tag, len, entry.source);
            let key = self.transits.insert(Transit::new(
                ep,
                envelope,
                is_sync.then_some(id),
                Some(bookmark),
            ));
            entry.message.content = Content::InTransit { key, len };
            core.endpoints.hold(ep, Self::ID, len);
            core.endpoints.release_rts(ep);
            self.forget_deferred(ep);
            core.fetch(ep, Rts { id, len, rkey }, Keeper { protocol: Self::ID, key }, bytes);
        }
    }

    /// One of the endpoint's deferred sends no longer needs fetching.
    pub(crate) fn forget_deferred(&mut self, ep: EndpointId) {
        if let Some(backlog) = self.backlogs.get_mut(ep) {
            backlog.len -= 1;
            if backlog.len == 0 {
                self.backlogs.remove(ep);
            }
        }
    }
}
