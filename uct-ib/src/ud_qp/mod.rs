//! A worker's UD QP, which all its links share.
//!
//! An error is cured in place, by a reset: that ends every WR, and keeps the number that peers
//! know. Datagrams may be lost anyway, so nobody has to hear of those that it discards.

mod receiving;
mod sending;

use std::collections::VecDeque;

use smallvec::SmallVec;
use uct_api::{Error, LinkId};

use crate::Device;
use crate::ops::{Backlog, Buffer};
use crate::pool::{Block, Pool};
use crate::verbs::{Access, GRH, Psn, QpNumber, QpSpec, RecvRequest};
use crate::verbs::{Segment, Transition, Verbs};

/// The depth of the send queue.
pub(crate) const SENDS: usize = 256;
/// The most bytes that are copied for one datagram by [`UdQp::stage`].
pub const MAX_COPIED: usize = 128;
/// The most datagrams of one chain.
const CHAIN: usize = 16;
/// Receives are posted again in batches of this size.
const REPOST: usize = 16;

/// After so many posts in a row have failed, each followed by a reset, another will not help.
const MAX_REFUSALS: u8 = 16;

/// The serial number of a WR in the send queue.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Posting(u64);

/// The QP, its buffers, and the ledger of its sends.
#[derive(Debug)]
pub struct UdQp<V: Verbs> {
    /// First, so that it is dropped before its buffers. There is none after a fatal error.
    qp: Option<V::Qp>,
    device: Device<V>,
    number: QpNumber,
    inline: usize,
    broken: bool,
    /// How many posts of sends have failed in a row, and why the last did.
    refusals: Option<(u8, Error)>,
    /// After a reset, the completions from before it.
    stale: Option<Backlog>,
    /// Sends up to `retired` are over. Those after `posted` are staged.
    posted: u64,
    signalled: u64,
    retired: u64,
    staged: SmallVec<[[Segment; 2]; CHAIN]>,
    /// For each place in the send queue, the copied head of its datagram, and whose it is.
    copies: Block<V>,
    owners: Vec<Option<LinkId>>,
    pool: Pool<V>,
    /// Buffers that come back to the pool with a send.
    in_use: VecDeque<(Posting, Buffer)>,
    receives: Block<V>,
    receive_count: u32,
    receive_size: usize,
    spent: Vec<RecvRequest>,
    /// Counts resets, so that a completion from before one is not taken for a receive posted since.
    epoch: u32,
}

impl<V: Verbs> UdQp<V> {
    /// A QP for datagrams of up to `size` bytes.
    pub(crate) fn new(
        device: &Device<V>,
        cq: &V::Cq,
        size: usize,
        receives: u32,
    ) -> Result<Self, Error> {
        let verbs = device.verbs();
        let qp = verbs.create_qp(cq, QpSpec::Datagram { sends: SENDS as u32, receives })?;
        let receive_size = (GRH + size).next_multiple_of(64);
        // SAFETY: the QP is dropped first, each piece serves one WR at a time, and a transport gives a
        // buffer back only to its UD QP.
        let (copies, pool, receive_block) = unsafe {
            let copies = Block::new(device, SENDS * MAX_COPIED, Access::empty())?;
            let len = receives as usize * receive_size;
            (copies, Pool::new(device, size)?, Block::new(device, len, Access::LOCAL_WRITE)?)
        };
        let mut ud_qp = Self {
            number: verbs.qp_number(&qp),
            inline: verbs.max_inline(&qp),
            qp: Some(qp),
            device: device.clone(),
            broken: true,
            refusals: None,
            stale: None,
            posted: 0,
            signalled: 0,
            retired: 0,
            staged: SmallVec::new(),
            copies,
            owners: vec![None; SENDS],
            pool,
            in_use: VecDeque::new(),
            receives: receive_block,
            receive_count: receives,
            receive_size,
            spent: Vec::new(),
            epoch: 0,
        };
        ud_qp.start()?;
        Ok(ud_qp)
    }

    /// Takes the QP from the reset state to RTS.
    fn start(&mut self) -> Result<(), Error> {
        let all: Vec<_> = (0..self.receive_count).map(|index| self.receive(index)).collect();
        let (verbs, Some(qp)) = (self.device.verbs(), &mut self.qp) else { return Ok(()) };
        verbs.modify(qp, Transition::Init)?;
        // SAFETY: the buffers outlive the QP, and the reset has ended all WRs for them.
        unsafe { verbs.post_recv(qp, &all) }?;
        verbs.modify(qp, Transition::ReadyToReceive(None))?;
        verbs.modify(qp, Transition::ReadyToSend(Psn(0), None))?;
        self.broken = false;
        Ok(())
    }

    pub(crate) fn number(&self) -> QpNumber {
        self.number
    }

    /// How many receives are posted at least, between two polls.
    pub fn depth(&self) -> usize {
        self.receive_count as usize - REPOST
    }

    /// Whether it needs a [`reset`](Self::reset) and a [`restart`](Self::restart).
    #[inline]
    pub(crate) fn is_broken(&self) -> bool {
        self.broken && self.qp.is_some()
    }

    /// Why it cannot send, if resets do not cure that.
    pub(crate) fn incurable(&self) -> Option<Error> {
        self.refusals.filter(|&(count, _)| count >= MAX_REFUSALS).map(|(_, error)| error)
    }

    /// Schedules a reset, which ends all sends, whatever the device was doing.
    pub fn request_reset(&mut self) {
        self.broken = true;
    }

    /// Resets the QP, unless that has been done. A device may leave its old completions in the
    /// queue, which has no room for new ones besides. So this returns what must be polled before
    /// [`restart`](Self::restart): the `backlog` of the call that did the reset.
    #[cold]
    pub(crate) fn reset(&mut self, backlog: Backlog) -> Result<Backlog, Error> {
        if let (Some(qp), None) = (&mut self.qp, self.stale) {
            self.device.verbs().modify(qp, Transition::Reset)?;
            self.forget_requests();
        }
        Ok(*self.stale.get_or_insert(backlog))
    }

    /// After an error it needs another reset.
    pub(crate) fn restart(&mut self) -> Result<(), Error> {
        self.stale = None;
        self.start()
    }

    /// Destroys the QP, which ends all sends.
    pub(crate) fn close(&mut self) {
        (self.qp, self.broken) = (None, true);
        self.forget_requests();
    }

    fn forget_requests(&mut self) {
        self.epoch = self.epoch.wrapping_add(1) & 0x3fff_ffff;
        self.spent.clear();
        self.signalled = self.posted;
        self.retire(self.posted);
    }

    pub(crate) fn tick(&mut self) {
        self.pool.tick();
    }
}
