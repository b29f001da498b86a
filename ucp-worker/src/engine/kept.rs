//! Receives whose bytes go to a protocol: fetches ahead of the program, and receives that it has dropped.

use ucp_core::{Envelope, Fetch, Handle, Keeper, Kept, Rendezvous, Watcher, Work};
use uct_api::LinkId;

use super::Engine;
use super::router::Router;

/// The sequence of a receive whose message no other receive could take.
pub(super) const NO_SEQUENCE: u64 = u64::MAX;

impl Router {
    pub(super) fn start_fetch(&mut self, Fetch { link, offer, keeper, bytes }: Fetch) {
        let Some(peer) = self.core.lanes.get(link).map(|lane| lane.peer) else { return };
        // SAFETY: the op goes to a protocol of this engine, which completes it with this pool.
        let op = unsafe { self.core.requests.fetch(keeper, bytes, offer.len) };
        let envelope = Envelope::new(0, offer.len, peer);
        self.transfers.fetch(&mut self.core, Rendezvous { link, offer, envelope, op });
        self.route_kept();
    }

    /// Fetches as many of the link's deferred sends as there is room for.
    pub(super) fn fetch_deferred(&mut self, link: LinkId) {
        while let Some(fetch) = self.tags.next_fetch(&mut self.core, link) {
            self.start_fetch(fetch);
        }
    }

    /// Follows whatever may have completed a receive of more than one message.
    #[inline]
    pub(super) fn route_kept(&mut self) {
        while let Some(Kept { keeper, bytes, result }) = self.core.requests.next_kept() {
            match keeper {
                Keeper::Tagged(key) => self.tags.on_kept(&mut self.core, key, bytes, result),
                Keeper::Active(key) => {
                    self.actives.on_kept(&mut self.core, key, result.map(|()| bytes));
                }
            }
        }
    }
}

impl Engine {
    /// Gives up a receive or a read whose result nobody has taken, so that the next one gets its bytes. Returns
    /// what is no longer needed, to be dropped outside the engine.
    ///
    /// # Safety
    /// The operation's buffer must be valid for as long as `owner` lives.
    pub(crate) unsafe fn give_back(
        &mut self,
        handle: Handle,
        owner: Box<dyn Send>,
    ) -> Option<Watcher> {
        self.withdraw_unmatched(&handle);
        let router = &mut self.plane.router;
        let matched = router.core.requests.matched(&handle).filter(|_| !router.closing);
        let unneeded = match matched {
            Some((Work::Receive, sequence, envelope)) if sequence != NO_SEQUENCE => {
                let keeper = router.tags.give_back(&mut router.core, sequence, envelope);
                // SAFETY: the caller's promise.
                unsafe { router.core.requests.keep(handle, keeper, owner) }
            }
            Some((Work::Read, sequence, envelope)) if router.ends.knows(envelope.source) => {
                // SAFETY: a read that has matched is over, and `owner` is still there.
                match unsafe { router.core.requests.copy_filled(&handle) } {
                    Ok(bytes) => {
                        router.streams.give_back(&mut router.core, envelope.source, sequence, bytes)
                    }
                    Err(error) => {
                        router.streams.break_off(&mut router.core, envelope.source, error)
                    }
                }
                router.core.requests.disown(handle, Watcher::Orphan(Some(owner)))
            }
            _ => router.core.requests.disown(handle, Watcher::Orphan(Some(owner))),
        };
        router.route_kept();
        self.count_events(matched.is_some().into());
        self.serve_now();
        unneeded
    }
}
