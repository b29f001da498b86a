//! What is kept for a link, and the QP parameters that its two ends exchange.

use std::collections::VecDeque;

use uct_api::{Error, LinkId, Token};
use uct_ib::ops::{Iface, LINK_ENDED, Peer, QpParams};
use uct_ib::verbs::{Connection, DcKey, Psn, QpNumber, QpSpec, Retries, Transition, Verbs};
use zerocopy::little_endian::{U16, U32, U64};
use zerocopy::{FromBytes, Immutable, IntoBytes, transmute};

use crate::Link;
use crate::credit::{MAX_CREDIT, RxCredit, TxCredit};
use crate::ops::RcOps;
use crate::posting::{DEPTH, SendState};
use crate::rndv::Tables;

const LOW_24_BITS: u32 = 0xff_ffff;

#[derive(FromBytes, IntoBytes, Immutable)]
#[repr(C)]
struct Params {
    qp: U32,
    key: U64,
    tables: Tables,
    window: U16,
    mtu: U16,
    reads: u8,
    unused: [u8; 7],
}

/// What a peer's QP parameters say about its QP and its port.
#[derive(Clone, Copy, Debug)]
pub struct PeerParams {
    /// Its QP or DCT.
    pub qp: QpNumber,
    /// The first PSN of the one, or the access key of the other.
    pub key: u64,
    /// Its MTU, which is a valid one.
    pub mtu: u16,
    /// How many reads it takes at once.
    pub reads: u8,
}

/// How a link's WRs reach the peer.
#[derive(Clone, Copy, Debug)]
pub enum Path {
    /// The QP is connected, and starts with this PSN. It is random, so that a packet for an earlier QP with
    /// the same number is not taken for ours.
    Connected(Psn),
    /// Each names this DCT.
    Dct(QpNumber, DcKey),
}

/// A flush that waits for the link's first `requests` WRs, which carry its first `packets` packets.
#[derive(Debug)]
pub(crate) struct Flush {
    pub(crate) token: Token,
    pub(crate) requests: u16,
    pub(crate) packets: u16,
}

/// What [`RcOps`] keeps for a link.
#[derive(Debug)]
pub struct State<V: Verbs, X> {
    /// The QP that the link posts to. While the link [has WRs](Self::is_idle) it must not be taken away,
    /// other than by dropping it.
    pub qp: Option<V::Qp>,
    /// Where to.
    pub path: Path,
    /// What a transport that is built on this one keeps.
    pub extra: X,
    pub(crate) sends: SendState,
    pub(crate) tx: TxCredit,
    pub(crate) rx: RxCredit,
    pub(crate) is_draining: bool,
    /// How many of our rkeys are the link's, and where the peer keeps the state of its own.
    pub(crate) rkeys: u16,
    pub(crate) tables: Tables,
    #[expect(clippy::box_collection, reason = "most links have none, and there may be millions")]
    pub(crate) flushes: Option<Box<VecDeque<Flush>>>,
}

impl<V: Verbs, X> State<V, X> {
    /// That of a new link.
    pub fn new(qp: Option<V::Qp>, path: Path, extra: X) -> Self {
        let (sends, tx, rx, tables) = Default::default();
        Self { qp, path, extra, sends, tx, rx, is_draining: false, rkeys: 0, tables, flushes: None }
    }

    /// Whether the link has no WR outstanding.
    #[inline]
    pub fn is_idle(&self) -> bool {
        self.sends.list.len() == 0
    }

    /// Takes the first window and the rkey tables of the peer's parameters, and returns the rest.
    ///
    /// # Errors
    /// If the parameters are malformed, or the device refuses them.
    pub fn take_params(&mut self, qp_params: &QpParams) -> Result<PeerParams, Error> {
        let params: Params = transmute!(*qp_params);
        let (mtu, window) = (params.mtu.get(), params.window.get());
        if !matches!(mtu, 256 | 512 | 1024 | 2048 | 4096) || window > MAX_CREDIT {
            return Err(Error::protocol("the peer's QP parameters make no sense"));
        }
        self.tx.add(window);
        self.tables = params.tables;
        let qp = QpNumber(params.qp.get() & LOW_24_BITS);
        Ok(PeerParams { qp, key: params.key.get(), mtu, reads: params.reads })
    }

    /// Makes an RC QP.
    pub(crate) fn open(iface: &mut Iface<V>, srq: &V::Srq, extra: X) -> Result<Self, Error> {
        let psn = Psn(iface.random() as u32 & LOW_24_BITS);
        let mut qp =
            iface.verbs().create_qp(iface.cq(), QpSpec::Connected { sends: DEPTH, srq })?;
        iface.verbs().modify(&mut qp, Transition::Init)?;
        Ok(Self::new(Some(qp), Path::Connected(psn), extra))
    }

    /// Connects it to the peer's.
    pub(crate) fn connect(
        &mut self,
        iface: &Iface<V>,
        peer: &Peer<V>,
        qp_params: &QpParams,
    ) -> Result<(), Error> {
        let (verbs, theirs) = (iface.verbs(), self.take_params(qp_params)?);
        let (Some(qp), Path::Connected(psn)) = (&mut self.qp, self.path) else {
            return Err(LINK_ENDED);
        };
        let connection = Connection {
            location: peer.location(),
            qp: theirs.qp,
            psn: Psn(theirs.key as u32 & LOW_24_BITS),
            mtu: theirs.mtu.min(verbs.port().mtu),
        };
        verbs.modify(qp, Transition::ReadyToReceive(Some(connection)))?;
        verbs.modify(qp, Transition::ReadyToSend(psn, Some(retries(iface, theirs.reads))))
    }

    /// Completes flushes, oldest first, for as long as they `are_over`.
    #[inline]
    pub(crate) fn finish_flushes(
        &mut self,
        iface: &mut Iface<V>,
        link: LinkId,
        result: Result<(), Error>,
        are_over: impl Fn(&Flush) -> bool,
    ) {
        let Some(flushes) = &mut self.flushes else { return };
        while let Some(flush) = flushes.front().filter(|flush| are_over(flush)) {
            iface.complete(link, flush.token, result);
            flushes.pop_front();
        }
        self.flushes.take_if(|flushes| flushes.is_empty());
    }
}

impl<V: Verbs, X> RcOps<V, X> {
    /// Grants a new link its first window, and returns its parameters, with these for the
    /// [peer's](PeerParams) `qp` and `key`.
    pub fn params(
        &mut self,
        iface: &Iface<V>,
        link: &mut Link<V, X>,
        qp: QpNumber,
        key: u64,
    ) -> QpParams {
        transmute!(Params {
            qp: qp.0.into(),
            key: key.into(),
            tables: self.rkeys.tables(),
            window: self.granter.first_window(iface, link).into(),
            mtu: iface.verbs().port().mtu.into(),
            reads: iface.verbs().port().max_reads,
            unused: [0; 7],
        })
    }
}

/// How a QP sends to a port that takes `reads` reads at once.
pub fn retries<V: Verbs>(iface: &Iface<V>, reads: u8) -> Retries {
    // About a second. A longer wait would make each lost packet as costly.
    const MAX_TIMEOUT: u32 = 18;
    // All tries must fit the time for which a peer may be silent. A card may take twice as long as it is told, and
    // at least 268 ms a try.
    let units = iface.timeout().limit().map_or(u128::MAX, |limit| limit.as_nanos() / 8 / 4096);
    let timeout = units.max(2).ilog2().min(MAX_TIMEOUT) as u8;
    let reads = reads.min(iface.verbs().port().max_reads).max(1);
    // Soft-RoCE takes a count of 7 to mean for ever, as every device does for RNR retries.
    Retries { timeout, count: 6, not_ready: 7, reads }
}
