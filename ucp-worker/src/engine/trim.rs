//! Keeping idle links small.
//!
//! A link's queues and tables keep their room, so that a busy one never allocates. But a rank of a large
//! job has thousands of links that were busy once. Freeing the room whenever it empties would cost the
//! busy ones an allocation a message, so it is done at two moments that are off that path: when enough
//! newer links have come, and at each probe.

use uct_api::LinkId;

use super::Engine;

/// A worker with up to so many links trims none.
const FEW: usize = 64;

impl Engine {
    /// Notes a new link, and trims the one that is now no longer among the newest.
    pub(super) fn trim_behind(&mut self, link: LinkId) {
        if self.newest.len() == FEW
            && let Some(older) = self.newest.pop_front()
        {
            self.trim_among_many(older);
        }
        self.newest.push_back(link);
    }

    /// Frees the room that the link does not use now, if the worker has many.
    pub(super) fn trim_among_many(&mut self, link: LinkId) {
        let router = &mut self.plane.router;
        if self.usage.iter().map(|usage| usage.links).sum::<usize>() > FEW
            && let Some(lane) = router.core.lanes.live(link)
        {
            lane.trim();
            router.transfers.trim(link);
            router.rma.trim(link);
        }
    }
}
