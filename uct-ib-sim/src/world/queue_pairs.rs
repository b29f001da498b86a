//! QPs and their states.

use std::mem::take;

use uct_api::{Error, ErrorKind};
use uct_ib::verbs::{Connection, DcKey, QpNumber, Retries, Transition};

use super::resources::NO_NUMBER;
use super::{LOW_24, NONE, NOWHERE, World};
use crate::{Call, HostId, QueueKind};

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) struct QpId {
    pub(crate) host: HostId,
    pub(crate) number: u32,
}

/// A `QpSpec`, with indices for handles and zero for what a kind lacks.
pub(crate) struct Blueprint {
    pub(crate) kind: QueueKind,
    pub(crate) cq: u32,
    pub(crate) sends: u32,
    pub(crate) receives: u32,
    pub(crate) srq: Option<u32>,
    pub(crate) key: DcKey,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum State {
    Reset,
    Init,
    ReadyToReceive,
    ReadyToSend,
    /// A UD QP flushes its sends, and still receives.
    SendError,
    /// The user asked for the error state.
    Error,
    /// The device chose the error state, which the user may not know yet.
    Failed,
}

impl State {
    pub(super) fn receives(self) -> bool {
        matches!(self, Self::ReadyToReceive | Self::ReadyToSend | Self::SendError)
    }

    pub(super) fn is_error(self) -> bool {
        matches!(self, Self::Error | Self::Failed)
    }

    pub(super) fn flushes_sends(self) -> bool {
        self.is_error() || self == Self::SendError
    }
}

/// All that an idle QP costs. There may be millions.
pub(super) struct QueuePair {
    pub(super) kind: QueueKind,
    pub(super) state: State,
    pub(super) cq: u32,
    /// Its own receive queue, a shared one, or `NONE`.
    pub(super) receives: u32,
    /// Its send queue, which exists only while it has requests that are not over.
    pub(super) sends: u32,
    pub(super) depth: u16,
    /// The places in the send queue that no poll has given back.
    pub(super) occupied: u16,
    /// Those of unsignalled requests that are done, for the next completion to give back.
    pub(super) unreported: u16,
    pub(super) unpolled_sends: u16,
    pub(super) unpolled_receives: u32,
    /// Counts its resets.
    pub(super) epoch: u16,
    /// Whether the next reset erases its completions.
    pub(super) erases: bool,
    /// Whether a sender may be waiting for it to have a receive.
    pub(super) awaited: bool,
    pub(super) retries: Retries,
    pub(super) mtu: u16,
    pub(super) peer: QpId,
    /// A connection's next packet numbers, `[OUTGOING, INCOMING]`, or the halves of a DCT's key.
    pub(super) words: [u32; 2],
}

pub(super) const OUTGOING: usize = 0;
pub(super) const INCOMING: usize = 1;

const _: () = assert!(size_of::<Option<(u32, QueuePair)>>() <= 56);

pub(super) fn halves(key: DcKey) -> [u32; 2] {
    [key.0 as u32, (key.0 >> 32) as u32]
}

impl World {
    /// A QP that is known to exist.
    pub(super) fn qp(&mut self, id: QpId) -> &mut QueuePair {
        self.host(id.host).qps.get_mut(id.number).expect("only a killed host loses queue pairs")
    }

    pub(crate) fn create_qp(&mut self, host: HostId, blueprint: Blueprint) -> Result<u32, Error> {
        let Blueprint { kind, cq, sends, receives, srq, key } = blueprint;
        self.admit_working(host, Call::CreateQp)?;
        let is_dc = matches!(kind, QueueKind::Dci | QueueKind::Dct);
        if is_dc && !self.host(host).port.has_dc {
            return Err(Error::new(ErrorKind::Unsupported, "the device has no DC"));
        }
        if kind != QueueKind::Dct {
            self.check_depth(host, sends)?;
        }
        if kind == QueueKind::Datagram {
            self.check_depth(host, receives)?;
        }
        let too_deep = Error::new(ErrorKind::Limit, "a send queue has at most 65,535 places");
        let pair = QueuePair {
            kind,
            state: State::Reset,
            cq,
            receives: srq.unwrap_or(NONE),
            sends: NONE,
            depth: sends.try_into().map_err(|_| too_deep)?,
            occupied: 0,
            unreported: 0,
            unpolled_sends: 0,
            unpolled_receives: 0,
            epoch: 0,
            erases: self.rng.bool(),
            awaited: false,
            retries: Retries { timeout: 0, count: 0, not_ready: 0, reads: 0 },
            mtu: self.host(host).port.mtu,
            peer: QpId { host: NOWHERE, number: 0 },
            words: halves(key),
        };
        let number = self.host(host).qps.insert(pair).ok_or(NO_NUMBER)?;
        if kind == QueueKind::Datagram {
            self.qp(QpId { host, number }).receives = self.add_receive_queue(host, receives);
            self.host(host).datagram_qps.push(QpNumber(number));
        }
        self.count(host, |stats| {
            stats.qps.raise();
            stats.qps_by_kind[kind as usize].raise();
        });
        Ok(number)
    }

    pub(crate) fn destroy_qp(&mut self, id: QpId) {
        // The QPs of a killed host are gone before their handles.
        let Some(&QueuePair { kind, receives, .. }) = self.host(id.host).qps.get(id.number) else {
            return;
        };
        self.reset(id);
        self.host(id.host).qps.remove(id.number);
        if kind == QueueKind::Datagram {
            self.receive_queues.remove(receives as usize);
            self.host(id.host).datagram_qps.retain(|qp| qp.0 != id.number);
        }
        self.count(id.host, |stats| {
            stats.qps.lower();
            stats.qps_by_kind[kind as usize].lower();
        });
    }

    pub(crate) fn modify(&mut self, id: QpId, to: Transition) -> Result<(), Error> {
        use QueueKind::{Connected, Datagram, Dci, Dct};
        match to {
            Transition::Error | Transition::Reset => self.admit(id.host, Call::Modify)?,
            _ => self.admit_working(id.host, Call::Modify)?,
        }
        let QueuePair { kind, state, .. } = *self.qp(id);
        match (state, to, kind) {
            (_, Transition::Error | Transition::Reset, Dct) => {
                return Err(Error::new(ErrorKind::Unsupported, "a DCT can only be dropped"));
            }
            (_, Transition::Reset, _) => self.reset(id),
            (_, Transition::Error, _) => self.stop(id, State::Error),
            (State::Reset, Transition::Init, _) => self.qp(id).state = State::Init,
            (State::Init, Transition::ReadyToReceive(Some(connection)), Connected) => {
                self.connect(id, connection)?;
            }
            (State::Init, Transition::ReadyToReceive(None), Datagram | Dci | Dct) => {
                self.qp(id).state = State::ReadyToReceive;
            }
            (State::ReadyToReceive, Transition::ReadyToSend(_, None), Datagram) => {
                self.qp(id).state = State::ReadyToSend;
            }
            (
                State::ReadyToReceive,
                Transition::ReadyToSend(psn, Some(retries)),
                Connected | Dci,
            ) => {
                self.check_retries(id, retries)?;
                let pair = self.qp(id);
                pair.words[OUTGOING] = psn.0 & LOW_24;
                pair.retries = retries;
                pair.state = State::ReadyToSend;
            }
            // A packet can fail a QP between two calls, so this is no misuse.
            (State::Failed, Transition::ReadyToSend(..), _) => {
                return Err(Error::new(ErrorKind::System, "the queue pair is in the error state"));
            }
            _ => {
                let number = id.number;
                let what = format!("{kind:?} QP {number:#x}, from {state:?} to {to:?}");
                self.violation(id.host, format_args!("an illegal transition ({what})"));
                return Err(Error::new(ErrorKind::InvalidInput, "an illegal transition"));
            }
        }
        Ok(())
    }

    fn connect(&mut self, id: QpId, connection: Connection) -> Result<(), Error> {
        let Connection { location, qp, psn, mtu } = connection;
        if !mtu.is_power_of_two() || !(256..=self.host(id.host).port.mtu).contains(&mtu) {
            return Err(self.misuse_of(id, "a connection has an MTU that the port lacks"));
        }
        let peer = QpId { host: self.route(location)?, number: qp.0 & LOW_24 };
        let pair = self.qp(id);
        pair.peer = peer;
        pair.mtu = mtu;
        pair.words[INCOMING] = psn.0 & LOW_24;
        pair.state = State::ReadyToReceive;
        Ok(())
    }

    fn check_retries(&mut self, id: QpId, retries: Retries) -> Result<(), Error> {
        let Retries { timeout, count, not_ready, reads } = retries;
        let max_reads = self.host(id.host).port.max_reads;
        if (1..=31).contains(&timeout) && count <= 7 && not_ready <= 7 && reads <= max_reads {
            return Ok(());
        }
        Err(self.misuse_of(id, "the retry settings are out of range"))
    }

    /// Enters one of the states that flush.
    pub(super) fn stop(&mut self, id: QpId, state: State) {
        if !std::mem::replace(&mut self.qp(id).state, state).flushes_sends() {
            self.start_flush(id);
        }
        if state.is_error() {
            self.flush_receives(id);
            self.rouse_senders_to(id);
        }
    }

    fn reset(&mut self, id: QpId) {
        self.discard_sends(id);
        self.rouse_senders_to(id);
        let next_erases = self.rng.bool();
        let pair = self.qp(id);
        let (sends, receives) = (take(&mut pair.unpolled_sends), take(&mut pair.unpolled_receives));
        let erases = std::mem::replace(&mut pair.erases, next_erases);
        pair.state = State::Reset;
        pair.epoch = pair.epoch.wrapping_add(1);
        pair.occupied = 0;
        pair.unreported = 0;
        let QueuePair { kind, cq, receives: queue, .. } = *pair;
        if erases {
            self.cqs[cq as usize].erase(u32::from(sends) + receives);
        }
        if kind == QueueKind::Datagram {
            self.discard_receives(queue);
        } else if receives > 0 {
            self.receive_queues[queue as usize].occupied -= receives;
        }
    }
}
