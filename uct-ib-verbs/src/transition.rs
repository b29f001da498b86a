//! The attributes of each change of state. The kernel refuses one too many as it does one too few.

#![forbid(unsafe_code)]

use rdma_core_sys::*;
use uct_api::{Error, ErrorKind};

use crate::device::Device;
use crate::limits::mtu_code;
use uct_ib::verbs::{Connection, Psn, Retries, Transition};

/// The Q_Key of all our UD QPs. One with the top bit set would need privileges.
pub(crate) const QKEY: u32 = u32::from_be_bytes(*b"UCXr");
/// The code for 0.16 ms, which a sender waits after it has found no receive posted.
const RNR_TIMER: u8 = 8;
const LOW_24_BITS: u32 = 0xff_ffff;

const MISFIT: Error =
    Error::new(ErrorKind::InvalidInput, "this kind of queue pair has no such change of state");
const DCT_STAYS: Error =
    Error::new(ErrorKind::Unsupported, "a DCT can be stopped only by dropping it");
const BAD_CONNECTION: Error =
    Error::new(ErrorKind::InvalidInput, "a connection's MTU or queue pair number is not valid");
const BAD_RETRIES: Error =
    Error::new(ErrorKind::InvalidInput, "a queue pair's timeout or retry count is out of range");

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Kind {
    Datagram,
    Connected,
    Dci,
    Dct,
}

/// The arguments of `ibv_modify_qp`.
pub(crate) fn attributes(
    device: &Device,
    kind: Kind,
    to: Transition,
) -> Result<(ibv_qp_attr, ibv_qp_attr_mask), Error> {
    let mut attr = ibv_qp_attr::default();
    let (state, mask) = match to {
        Transition::Init => (IBV_QPS_INIT, init(device, kind, &mut attr)),
        Transition::ReadyToReceive(peer) => (IBV_QPS_RTR, receive(device, kind, peer, &mut attr)?),
        Transition::ReadyToSend(psn, retries) => {
            (IBV_QPS_RTS, send(kind, psn, retries, &mut attr)?)
        }
        Transition::Error | Transition::Reset if kind == Kind::Dct => {
            return Err(DCT_STAYS);
        }
        Transition::Error => (IBV_QPS_ERR, 0),
        Transition::Reset => (IBV_QPS_RESET, 0),
    };
    attr.qp_state = state;
    Ok((attr, IBV_QP_STATE | mask))
}

fn init(device: &Device, kind: Kind, attr: &mut ibv_qp_attr) -> ibv_qp_attr_mask {
    attr.port_num = device.source.port;
    attr.pkey_index = device.source.pkey_index;
    let own = match kind {
        Kind::Datagram => {
            attr.qkey = QKEY;
            IBV_QP_QKEY
        }
        Kind::Connected | Kind::Dct => {
            let atomics = if device.has_atomics { IBV_ACCESS_REMOTE_ATOMIC } else { 0 };
            attr.qp_access_flags = IBV_ACCESS_REMOTE_READ | IBV_ACCESS_REMOTE_WRITE | atomics;
            IBV_QP_ACCESS_FLAGS
        }
        Kind::Dci => 0,
    };
    IBV_QP_PORT | IBV_QP_PKEY_INDEX | own
}

fn receive(
    device: &Device,
    kind: Kind,
    peer: Option<Connection>,
    attr: &mut ibv_qp_attr,
) -> Result<ibv_qp_attr_mask, Error> {
    let source = &device.source;
    // DC has no one peer. Its path gives only our port, service level and traffic class.
    let (to, mtu) = peer.map_or((source.location, device.mtu), |peer| (peer.location, peer.mtu));
    let own = match (kind, peer) {
        (Kind::Datagram, None) => return Ok(0),
        (Kind::Connected, Some(peer)) if peer.qp.0 > LOW_24_BITS => return Err(BAD_CONNECTION),
        (Kind::Connected, Some(peer)) => {
            attr.dest_qp_num = peer.qp.0;
            attr.rq_psn = peer.psn.0 & LOW_24_BITS;
            attr.max_dest_rd_atomic = device.max_reads;
            IBV_QP_DEST_QPN | IBV_QP_RQ_PSN | IBV_QP_MAX_DEST_RD_ATOMIC | IBV_QP_MIN_RNR_TIMER
        }
        (Kind::Dci, None) => 0,
        (Kind::Dct, None) => IBV_QP_MIN_RNR_TIMER,
        _ => return Err(MISFIT),
    };
    attr.min_rnr_timer = RNR_TIMER;
    attr.path_mtu = mtu_code(mtu).filter(|_| mtu <= device.mtu).ok_or(BAD_CONNECTION)?;
    attr.ah_attr = source.path_to(to)?;
    if kind == Kind::Dct {
        // Its answers to another subnet take their GID and their hop limit from here.
        source.route_globally(&mut attr.ah_attr, to.gid);
    }
    Ok(IBV_QP_AV | IBV_QP_PATH_MTU | own)
}

fn send(
    kind: Kind,
    psn: Psn,
    retries: Option<Retries>,
    attr: &mut ibv_qp_attr,
) -> Result<ibv_qp_attr_mask, Error> {
    attr.sq_psn = psn.0 & LOW_24_BITS;
    let retries = match (kind, retries) {
        (Kind::Datagram, None) => return Ok(IBV_QP_SQ_PSN),
        (Kind::Connected | Kind::Dci, Some(retries)) => retries,
        _ => return Err(MISFIT),
    };
    // A device would cut these to their bits, and a timeout of zero is for ever.
    if !(1..=31).contains(&retries.timeout) || retries.count > 7 || retries.not_ready > 7 {
        return Err(BAD_RETRIES);
    }
    attr.timeout = retries.timeout;
    attr.retry_cnt = retries.count;
    attr.rnr_retry = retries.not_ready;
    attr.max_rd_atomic = retries.reads;
    Ok(IBV_QP_SQ_PSN
        | IBV_QP_TIMEOUT
        | IBV_QP_RETRY_CNT
        | IBV_QP_RNR_RETRY
        | IBV_QP_MAX_QP_RD_ATOMIC)
}
