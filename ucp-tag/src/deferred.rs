//! Sends that should not wait for their receive, but were announced for lack of credit or for their length.
//!
//! The receiver fetches them, oldest first, as its budget allows. Otherwise a sender that waits for such a
//! send would go on waiting although there is room again.

use std::collections::VecDeque;

use ucp_core::{Class, Core, Envelope, Fetch, Keeper, Offer, Rendezvous, Urgency};
use uct_api::{Error, LinkId, Payload};

use crate::Tags;
use crate::arrival::Content;
use crate::matching::Bookmark;
use crate::transit::Transit;

/// One link's deferred sends.
#[derive(Debug, Default)]
pub(crate) struct Backlog {
    /// Oldest first, and among them some that a receive has taken.
    bookmarks: VecDeque<(Bookmark, Urgency)>,
    /// How many no receive has taken.
    len: usize,
}

impl Tags {
    /// Handles [`Kind::Deferred`](ucp_core::Kind::Deferred) and `DeferredSync`. Unless a receive matches it,
    /// call [`next_fetch`](Self::next_fetch) afterwards.
    pub fn on_deferred(
        &mut self,
        core: &mut Core,
        link: LinkId,
        (tag, is_sync): (u64, bool),
        payload: Payload<'_>,
    ) -> Result<Option<Rendezvous>, Error> {
        let deferred = |offer: Offer| Content::Deferred { id: offer.id, len: offer.len, is_sync };
        let matched = self.on_announcement(core, link, tag, payload, deferred)?;
        if matched.is_none() && core.lanes.live(link).is_some() {
            let backlog = self.backlogs.get_or_default(link);
            if backlog.bookmarks.len() > 2 * backlog.len + 64 {
                backlog.bookmarks.retain(|entry| self.unexpected.at(entry.0).is_some());
            }
            backlog.bookmarks.push_back((self.unexpected.bookmark_newest(), Urgency::Normal));
            backlog.len += 1;
        }
        Ok(matched)
    }

    /// A flush or a close waits for the link's deferred sends so far.
    pub fn hurry(&mut self, link: LinkId) {
        let Some(backlog) = self.backlogs.get_mut(link) else { return };
        let newest_first = backlog.bookmarks.iter_mut().rev();
        for entry in newest_first.take_while(|entry| entry.1 == Urgency::Normal) {
            entry.1 = Urgency::Flushing;
        }
    }

    /// Starts on the link's oldest deferred send, if there is room for it.
    pub fn next_fetch(&mut self, core: &mut Core, link: LinkId) -> Option<Fetch> {
        let source = core.lanes.live(link)?.peer;
        loop {
            let bookmarks = &mut self.backlogs.get_mut(link)?.bookmarks;
            let &(bookmark, urgency) = bookmarks.front()?;
            let entry = self.unexpected.at(bookmark);
            // A message that was received and given back may be at its old bookmark again.
            let (Some(&Content::Deferred { id, len, is_sync }), Some(tag)) = (
                entry.as_ref().map(|entry| &entry.message.content),
                entry.as_ref().map(|entry| entry.tag),
            ) else {
                bookmarks.pop_front();
                continue;
            };
            let mut bytes = Vec::new();
            if !core.lanes.may_fetch(link, Class::Tagged, len, urgency)
                || bytes.try_reserve_exact(len).is_err()
            {
                return None;
            }
            bookmarks.pop_front();
            let offer = Offer { id, len, loan: None };
            let envelope = Envelope::new(tag, len, source);
            let transit = Transit::new(link, envelope, is_sync.then_some(id), Some(bookmark));
            let key = self.transits.insert(transit);
            self.unexpected.at(bookmark)?.message.content = Content::InTransit { key, len };
            core.lanes.hold(link, Class::Tagged, len);
            core.lanes.release_offer(link);
            self.forget_deferred(link);
            return Some(Fetch { link, offer, keeper: Keeper::Tagged(key), bytes });
        }
    }

    /// One of the link's deferred sends no longer needs fetching.
    pub(crate) fn forget_deferred(&mut self, link: LinkId) {
        if let Some(backlog) = self.backlogs.get_mut(link) {
            backlog.len -= 1;
            if backlog.len == 0 {
                self.backlogs.remove(link);
            }
        }
    }
}
