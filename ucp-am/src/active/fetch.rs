//! Long messages whose handlers expect the data with them.
//!
//! The data goes by rendezvous, so that it takes no memory until the receiver agrees. It is fetched on arrival if
//! the budget has room, and otherwise when its handler is next. The endpoint's later messages wait for it.

use std::collections::{BTreeMap, BTreeSet, VecDeque};

use ucp_core::{Core, Id, Keeper, Table};
use uct_api::{EndpointId, Error, ErrorKind};

use super::{ActiveMessages, Delivery};

/// Data that counts against its endpoint besides the header.
#[derive(Clone, Copy, Debug)]
pub(super) struct Fetched {
    key: Id,
    len: usize,
}

#[derive(Debug)]
struct Transfer {
    ep: EndpointId,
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
    /// By the endpoints' indices: a message whose data is on its way, and those behind it.
    held_up: BTreeMap<usize, VecDeque<Delivery>>,
}

/// What has become of a message that was [prepared](ActiveMessages::prepare).
#[derive(Debug)]
#[must_use]
pub enum Taken {
    /// Its handler can run.
    Ready(Delivery),
    /// It will be among the waiting messages again, once its own or an earlier fetch is over.
    Later,
    /// Its data cannot be had, so it was dropped.
    Lost(Error),
}

impl Fetches {
    /// Whether no message waits for a fetch.
    #[inline(always)]
    pub(super) fn holds_none_up(&self) -> bool {
        self.held_up.is_empty()
    }
}

impl ActiveMessages {
    /// Has data of up to `len` bytes fetched if its sender or its handler expects that.
    pub fn raise_fetch_limit(&mut self, len: usize) {
        self.fetches.limit = self.fetches.limit.max(len);
    }

    /// Says whether the handler for `id` expects all data with its message.
    pub fn expect_eager(&mut self, id: u16, expects: bool) {
        if expects {
            self.fetches.ids.insert(id);
        } else {
            self.fetches.ids.remove(&id);
        }
    }

    /// Whether a message that was just taken can go to its handler as it is.
    #[inline(always)]
    pub fn is_ready(&self, delivery: &Delivery) -> bool {
        !delivery.flags().rndv && self.fetches.holds_none_up()
    }

    /// Sees to the data and the order of a message that was just taken.
    pub fn prepare(&mut self, core: &mut Core, mut delivery: Delivery) -> Taken {
        let ep = delivery.ep();
        if let Some(earlier) = self.fetches.held_up.get_mut(&ep.index()) {
            earlier.push_back(delivery);
            return Taken::Later;
        }
        if self.wanted_len(&delivery).is_some()
            && let Err(error) = self.fetch(core, &mut delivery)
        {
            return self.lose(core, delivery, error);
        }
        let Some(Fetched { key, .. }) = delivery.0.fetched else { return Taken::Ready(delivery) };
        match self.fetches.transfers.get_mut(key).and_then(|transfer| transfer.outcome.take()) {
            Some(Ok(bytes)) => {
                delivery.0.bytes = bytes;
                Taken::Ready(delivery)
            }
            Some(Err(error)) => self.lose(core, delivery, error),
            None => {
                self.fetches.held_up.insert(ep.index(), VecDeque::from([delivery]));
                Taken::Later
            }
        }
    }

    pub(super) fn end_fetch(&mut self, core: &mut Core, key: Id, outcome: Result<Vec<u8>, Error>) {
        let Some(transfer) = self.fetches.transfers.get_mut(key) else { return };
        transfer.outcome = Some(outcome);
        if let Some(messages) = self.fetches.held_up.remove(&transfer.ep.index()) {
            for delivery in messages.into_iter().rev() {
                self.inbox.push_front(delivery);
            }
            self.tell_waiters(core);
        }
    }

    pub(super) fn fetch_if_room(&mut self, core: &mut Core, delivery: &mut Delivery) {
        if self.wanted_len(delivery).is_some_and(|len| core.endpoints.has_room_for(len)) {
            // It is tried again when its handler is next, and that reports any error.
            let _ = self.fetch(core, delivery);
        }
    }

    /// The length of the data, if that is still with the sender and should not be.
    fn wanted_len(&self, delivery: &Delivery) -> Option<usize> {
        let expected = delivery.0.head.is_fetched() || self.fetches.ids.contains(&delivery.id());
        Some(delivery.rts()?.len).filter(|&len| expected && len <= self.fetches.limit)
    }

    fn fetch(&mut self, core: &mut Core, delivery: &mut Delivery) -> Result<(), Error> {
        let ep = delivery.ep();
        let (Some(rts), Some(_)) = (delivery.0.rts, core.endpoints.live(ep)) else {
            return Err(core.endpoints.refusal(ep));
        };
        let no_memory = Error::new(ErrorKind::Limit, "there is no memory for a message this long");
        delivery.0.bytes.try_reserve_exact(rts.len).map_err(|_| no_memory)?;
        let key = self.fetches.transfers.insert(Transfer { ep, outcome: None });
        core.endpoints.hold(ep, Self::ID, rts.len);
        delivery.0.rts = None;
        delivery.0.fetched = Some(Fetched { key, len: rts.len });
        let bytes = std::mem::take(&mut delivery.0.bytes);
        core.fetch(ep, rts, Keeper { protocol: Self::ID, key }, bytes);
        Ok(())
    }

    fn lose(&mut self, core: &mut Core, delivery: Delivery, error: Error) -> Taken {
        self.reject(core, delivery, None);
        Taken::Lost(error)
    }

    pub(super) fn release_fetched(&mut self, core: &mut Core, ep: EndpointId, fetched: Fetched) {
        self.fetches.transfers.remove(fetched.key);
        core.endpoints.release(ep, Self::ID, fetched.len);
    }
}
