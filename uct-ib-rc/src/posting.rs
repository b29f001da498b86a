//! The send queues of all links: who may post, posting, and selective signalling.
//!
//! Of the ledger, the first quarter may go to unsignalled WRs, and the last quarter is kept for the markers
//! that end those. From half on, only links with few WRs get more, so dead peers cannot take it all.

use std::collections::VecDeque;

use uct_api::{Busy, Error, LinkId};
use uct_ib::ops::{Iface, LINK_ENDED, Pool};
use uct_ib::verbs::{Operation, RemotePlace, Segment, SendRequest, Target, Verbs};

use crate::connection::{Path, State};
use crate::ledger::{ENTRIES, Ledger, List, Work};
use crate::packets::BUFFER;
use crate::{Link, Links};

/// The depth of a send queue.
pub const DEPTH: u32 = 64;
/// A send queue keeps room for the marker of a flush, and for that of a drain.
const USABLE_DEPTH: usize = DEPTH as usize - 2;
/// How many WRs a link may have while the ledger or the pool is crowded.
const FAIR_SHARE: usize = 2;
/// How many starved links are woken at once.
const WAKE: usize = 16;

/// One link's send queue.
#[derive(Debug, Default)]
pub(crate) struct SendState {
    pub(crate) list: List,
    /// How many of the newest WRs are not signalled.
    pub(crate) unsignalled: u8,
    /// Whether a post has failed, so that some WRs in the list will never complete.
    pub(crate) post_failed: bool,
    /// Up to this many WRs are within a reservation, which the fair share does not cut short.
    reserved: u8,
    /// Whether the link owes a `writable`, and whether it is in [`SendQueues::starved`].
    was_busy: bool,
    is_starved: bool,
}

#[derive(Debug)]
pub(crate) struct SendQueues<V: Verbs> {
    pub(crate) ledger: Ledger<V>,
    pub(crate) pool: Pool<V>,
    signal_every: u8,
    /// The sum of all links' `unsignalled`.
    unsignalled: usize,
    /// Links that wait for entries of the ledger or for buffers, each with how many.
    starved: VecDeque<(LinkId, usize)>,
}

impl<V: Verbs> SendQueues<V> {
    pub(crate) fn new(iface: &Iface<V>, signal_every: u8) -> Result<Self, Error> {
        // SAFETY: QPs are dropped before the transport, whose other buffers are the SRQ's and stay there.
        let pool = unsafe { Pool::new(iface.device(), BUFFER) }?;
        Ok(Self {
            ledger: Ledger::new(),
            pool,
            signal_every,
            unsignalled: 0,
            starved: VecDeque::new(),
        })
    }

    /// Checks that the link may post `count` WRs, with one buffer. If not, it is writable later.
    #[inline(always)]
    pub(crate) fn admit<X>(
        &mut self,
        iface: &mut Iface<V>,
        link: &mut Link<V, X>,
        count: usize,
    ) -> Result<(), Busy> {
        if self.must_wait_for_own(&link.state.sends, count) || !self.has_room(iface, count, 1) {
            return Err(self.refuse(iface, link, count));
        }
        Ok(())
    }

    /// The same for `count` packets, each of which is then admitted.
    pub(crate) fn reserve<X>(
        &mut self,
        iface: &mut Iface<V>,
        link: &mut Link<V, X>,
        count: usize,
    ) -> Result<(), Busy> {
        link.state.sends.reserved = 0;
        if self.must_wait_for_own(&link.state.sends, count)
            || !self.has_room_for_packets(iface, count)
        {
            return Err(self.refuse(iface, link, count));
        }
        link.state.sends.reserved = (link.state.sends.list.len() + count) as u8;
        Ok(())
    }

    /// Whether some of the link's own WRs have to complete first.
    #[inline(always)]
    fn must_wait_for_own(&self, sends: &SendState, count: usize) -> bool {
        let crowded = self.ledger.len() >= ENTRIES / 2 || self.pool.is_crowded();
        sends.list.len() + count > USABLE_DEPTH
            || crowded && sends.list.len() >= FAIR_SHARE.max(sends.reserved.into())
    }

    #[inline]
    fn has_room(&mut self, iface: &Iface<V>, requests: usize, buffers: usize) -> bool {
        self.ledger.len() + requests <= ENTRIES / 4 * 3
            && self.pool.has_room(iface.device(), buffers)
    }

    /// A pool that cannot grow that far has done what it can once all its buffers are free.
    fn has_room_for_packets(&mut self, iface: &Iface<V>, count: usize) -> bool {
        self.has_room(iface, count, count)
            || self.pool.in_use() == 0 && self.has_room(iface, count, 1)
    }

    #[cold]
    fn refuse<X>(&mut self, iface: &mut Iface<V>, link: &mut Link<V, X>, count: usize) -> Busy {
        link.state.sends.was_busy = true;
        if self.must_wait_for_own(&link.state.sends, count) {
            self.signal_tail(iface, link);
        } else if !std::mem::replace(&mut link.state.sends.is_starved, true) {
            self.starved.push_back((link.id(), count));
        }
        Busy
    }

    /// Posts a WR for a link that was admitted. If the device refuses it, the link fails.
    ///
    /// # Safety
    /// Unless the WR is `inline`, `work` or that of a later WR must keep its memory valid.
    #[inline(always)]
    pub(crate) unsafe fn post<X>(
        &mut self,
        iface: &mut Iface<V>,
        link: &mut Link<V, X>,
        (operation, segments): (Operation, &[Segment]),
        inline: bool,
        work: Work<V>,
    ) {
        let (id, State { qp, path, sends, .. }) = (link.id(), &mut link.state);
        let signalled = segments.is_empty()
            || !matches!(work, Work::Nothing | Work::Piece)
            || sends.unsignalled + 1 >= self.signal_every
            || self.ledger.len() >= ENTRIES / 4;
        if signalled {
            self.unsignalled -= usize::from(std::mem::take(&mut sends.unsignalled));
        } else {
            self.unsignalled += 1;
            sends.unsignalled += 1;
        }
        let id = self.ledger.add(id, &mut sends.list, work);
        let target = match (*path, &link.peer) {
            (Path::Dct(dct, key), Some(peer)) => Target::Dc(peer.ah(), dct, key),
            _ => Target::Connected,
        };
        let request =
            SendRequest { id, operation, target, segments, signalled, inline, fenced: false };
        let posted = match qp {
            // SAFETY: the caller's promise. The link keeps its AH for longer than its WRs.
            Some(qp) => unsafe { iface.verbs().post_send(qp, &[request]) },
            None => Err(LINK_ENDED),
        };
        if let Err(error) = posted {
            sends.post_failed = true;
            iface.fail(link, error);
        }
    }

    /// Posts a signalled RDMA write of no bytes.
    #[inline(never)]
    pub(crate) fn post_marker<X>(&mut self, iface: &mut Iface<V>, link: &mut Link<V, X>) {
        if self.ledger.len() < ENTRIES && link.state.sends.list.len() < DEPTH as usize {
            let write = Operation::Write(RemotePlace::default());
            // SAFETY: it has no memory.
            unsafe { self.post(iface, link, (write, &[]), false, Work::Nothing) };
        }
    }

    /// Makes sure that a completion will tell when all the link's WRs are over.
    #[inline]
    pub(crate) fn signal_tail<X>(&mut self, iface: &mut Iface<V>, link: &mut Link<V, X>) {
        if link.state.sends.unsignalled > 0 {
            self.post_marker(iface, link);
        }
    }

    /// Some of the link's WRs have left the ledger.
    #[inline]
    pub(crate) fn on_retired<X>(&mut self, iface: &mut Iface<V>, link: &mut Link<V, X>) {
        let sends = &mut link.state.sends;
        // An unsignalled WR that fails has a completion after all.
        let gone = usize::from(sends.unsignalled).saturating_sub(sends.list.len());
        self.unsignalled -= gone;
        sends.unsignalled -= gone as u8;
        sends.reserved = 0;
        wake(iface, link);
    }

    /// Idle links keep their unsignalled WRs. When those are many, markers get the entries back.
    pub(crate) fn tick<X>(&mut self, iface: &mut Iface<V>, links: &mut Links<V, X>) {
        self.pool.tick();
        if self.unsignalled >= ENTRIES / 8 {
            for id in self.ledger.recent_owners() {
                if let Some(link) = links.alive(id) {
                    self.signal_tail(iface, link);
                }
            }
        }
    }

    /// Whether there is room for the link that has starved longest.
    #[inline]
    pub(crate) fn can_wake(&mut self, iface: &Iface<V>) -> bool {
        self.starved
            .front()
            .copied()
            .is_some_and(|(_, count)| self.has_room_for_packets(iface, count))
    }

    #[inline(never)]
    pub(crate) fn wake_starved<X>(&mut self, iface: &mut Iface<V>, links: &mut Links<V, X>) {
        for _ in 0..WAKE {
            if self.can_wake(iface)
                && let Some(link) = self.starved.pop_front().and_then(|(id, _)| links.alive(id))
            {
                link.state.sends.is_starved = false;
                wake(iface, link);
            }
        }
    }
}

#[inline]
fn wake<V: Verbs, X>(iface: &mut Iface<V>, link: &mut Link<V, X>) {
    if std::mem::take(&mut link.state.sends.was_busy) && link.is_alive() {
        iface.writable(link.id());
    }
}

/// The longest inline WR that the link's QP takes.
#[inline]
pub(crate) fn max_inline<V: Verbs, X>(iface: &Iface<V>, link: &Link<V, X>) -> usize {
    link.state.qp.as_ref().map_or(0, |qp| iface.verbs().max_inline(qp))
}
