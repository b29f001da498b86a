//! Long messages whose handlers expect the data with them.
//!
//! The data is offered, so that it takes no memory until the receiver agrees. It is fetched on arrival if
//! the budget has room, and otherwise when its handler is next. The link's later messages wait for it.

use std::collections::{BTreeMap, BTreeSet, VecDeque};

use ucp_core::{Class, Core, Fetch, Id, Keeper, Table};
use uct_api::{Error, ErrorKind, LinkId};

use super::{Actives, Delivery};

/// Data that counts against its lane besides the header.
#[derive(Clone, Copy, Debug)]
pub(super) struct Fetched {
    key: Id,
    len: usize,
}

#[derive(Debug)]
struct Transfer {
    link: LinkId,
    /// The header and the data, once they have come.
    outcome: Option<Result<Vec<u8>, Error>>,
}

#[derive(Debug, Default)]
pub(super) struct Fetches {
    /// The longest data that is fetched.
    limit: usize,
    /// The handlers that expect all data with its message, whatever the sender says.
    ids: BTreeSet<u16>,
    transfers: Table<Transfer>,
    /// By the links' indices: a message whose data is on its way, and those behind it.
    held_up: BTreeMap<usize, VecDeque<Delivery>>,
}

/// What has become of a message that was [prepared](Actives::prepare).
#[derive(Debug)]
#[must_use]
pub enum Taken {
    /// Its handler can run.
    Ready(Delivery),
    /// It will be among the waiting messages again, once this or an earlier fetch is over.
    Later(Option<Fetch>),
    /// Its data cannot be had, so it was dropped.
    Lost(Error),
}

impl Actives {
    /// Has data of up to `len` bytes fetched if its sender or its handler expects that.
    pub fn raise_whole_limit(&mut self, len: usize) {
        self.fetches.limit = self.fetches.limit.max(len);
    }

    /// Says whether the handler for `id` expects all data with its message.
    pub fn expect_whole(&mut self, id: u16, expects: bool) {
        if expects {
            self.fetches.ids.insert(id);
        } else {
            self.fetches.ids.remove(&id);
        }
    }

    /// Whether a message that was just taken can go to its handler as it is.
    #[inline(always)]
    pub fn is_ready(&self, delivery: &Delivery) -> bool {
        !delivery.manner().offered && self.fetches.held_up.is_empty()
    }

    /// Sees to the data and the order of a message that was just taken.
    pub fn prepare(&mut self, core: &mut Core, mut delivery: Delivery) -> Taken {
        let link = delivery.link();
        if let Some(earlier) = self.fetches.held_up.get_mut(&link.index()) {
            earlier.push_back(delivery);
            return Taken::Later(None);
        }
        let fetch = match self.wanted_len(&delivery).map(|_| self.fetch(core, &mut delivery)) {
            Some(Err(error)) => return self.lose(core, delivery, error),
            fetch => fetch.and_then(Result::ok),
        };
        let Some(Fetched { key, .. }) = delivery.0.fetched else { return Taken::Ready(delivery) };
        match self.fetches.transfers.get_mut(key).and_then(|transfer| transfer.outcome.take()) {
            Some(Ok(bytes)) => {
                delivery.0.bytes = bytes;
                Taken::Ready(delivery)
            }
            Some(Err(error)) => self.lose(core, delivery, error),
            None => {
                self.fetches.held_up.insert(link.index(), VecDeque::from([delivery]));
                Taken::Later(fetch)
            }
        }
    }

    /// The fetch for [`Keeper::Active`] is over.
    pub fn on_kept(&mut self, core: &mut Core, key: Id, outcome: Result<Vec<u8>, Error>) {
        let Some(transfer) = self.fetches.transfers.get_mut(key) else { return };
        transfer.outcome = Some(outcome);
        if let Some(messages) = self.fetches.held_up.remove(&transfer.link.index()) {
            for delivery in messages.into_iter().rev() {
                self.inbox.push_front(delivery);
            }
            self.tell_attending(core);
        }
    }

    pub(super) fn fetch_if_room(
        &mut self,
        core: &mut Core,
        delivery: &mut Delivery,
    ) -> Option<Fetch> {
        let len = self.wanted_len(delivery)?;
        let has_room = core.lanes.has_room_for(len);
        has_room.then(|| self.fetch(core, delivery).ok())?
    }

    /// The length of the data, if that is still with the sender and should not be.
    fn wanted_len(&self, delivery: &Delivery) -> Option<usize> {
        let expected = delivery.0.head.is_fetched() || self.fetches.ids.contains(&delivery.id());
        Some(delivery.offer()?.len).filter(|&len| expected && len <= self.fetches.limit)
    }

    fn fetch(&mut self, core: &mut Core, delivery: &mut Delivery) -> Result<Fetch, Error> {
        let link = delivery.link();
        let (Some(offer), Some(_)) = (delivery.0.offer, core.lanes.live(link)) else {
            return Err(core.lanes.refusal(link));
        };
        let no_memory = Error::new(ErrorKind::Limit, "there is no memory for a message this long");
        delivery.0.bytes.try_reserve_exact(offer.len).map_err(|_| no_memory)?;
        let key = self.fetches.transfers.insert(Transfer { link, outcome: None });
        core.lanes.hold(link, Class::Active, offer.len);
        delivery.0.offer = None;
        delivery.0.fetched = Some(Fetched { key, len: offer.len });
        let bytes = std::mem::take(&mut delivery.0.bytes);
        Ok(Fetch { link, offer, keeper: Keeper::Active(key), bytes })
    }

    fn lose(&mut self, core: &mut Core, delivery: Delivery, error: Error) -> Taken {
        self.reject(core, delivery, None);
        Taken::Lost(error)
    }

    pub(super) fn release_fetched(&mut self, core: &mut Core, link: LinkId, fetched: Fetched) {
        self.fetches.transfers.remove(fetched.key);
        core.lanes.release(link, Class::Active, fetched.len);
    }
}
