//! Broken hosts and links, failing calls, and misuse.

use std::{fmt, io};

use uct_api::{Error, ErrorKind};
use uct_ib::verbs::Status;

use super::{NOWHERE, QpId, World};
use crate::{Call, HostId, QueueKind};

const MAX_VIOLATIONS: usize = 1000;
pub(super) const KILLED: Error =
    Error::new(ErrorKind::System, "the simulated host has been killed");
pub(super) const BROKEN: Error = Error::new(ErrorKind::System, "the simulated device has failed");

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Life {
    Working,
    Broken,
    Killed,
}

/// The failure that a request was picked for.
#[derive(Clone, Copy)]
pub(super) struct InjectedError {
    pub(super) status: Status,
    pub(super) runs_first: bool,
}

impl World {
    pub(super) fn violation(&mut self, host: HostId, what: fmt::Arguments<'_>) {
        // A dead process does nothing, so the order in which its remains are dropped is no misuse.
        if self.host(host).life != Life::Killed && self.violations.len() < MAX_VIOLATIONS {
            self.violations.push(format!("{host}: {what}"));
        }
    }

    /// Records a violation, and returns the error for the call.
    #[cold]
    pub(crate) fn misuse(&mut self, host: HostId, what: &'static str) -> Error {
        self.violation(host, format_args!("{what}"));
        Error::new(ErrorKind::InvalidInput, what)
    }

    #[cold]
    pub(super) fn misuse_of(&mut self, qp: QpId, what: &'static str) -> Error {
        let (kind, state) = (self.qp(qp).kind, self.qp(qp).state);
        self.violation(qp.host, format_args!("{what} ({kind:?} QP {:#x}, {state:?})", qp.number));
        Error::new(ErrorKind::InvalidInput, what)
    }

    /// Whether a call that even a broken device takes may go ahead.
    pub(super) fn admit(&mut self, host: HostId, call: Call) -> Result<(), Error> {
        let state = self.host(host);
        if state.life == Life::Killed {
            return Err(KILLED);
        }
        let failing = &mut state.failing_calls[call as usize];
        if *failing > 0 {
            *failing -= 1;
        } else if !self.chance(self.faults.failing_calls[call as usize]) {
            return Ok(());
        }
        let error = io::Error::from_raw_os_error(libc::EIO);
        Err(Error::os("the simulated device fails this call on purpose", error))
    }

    /// Whether a call that needs a working device may go ahead.
    pub(super) fn admit_working(&mut self, host: HostId, call: Call) -> Result<(), Error> {
        self.admit(host, call)?;
        if self.host(host).life == Life::Broken { Err(BROKEN) } else { Ok(()) }
    }

    /// How many requests of a chain to post, and what to return afterwards.
    pub(crate) fn admit_chain(
        &mut self,
        host: HostId,
        call: Call,
        len: usize,
    ) -> (usize, Result<(), Error>) {
        match self.admit(host, call) {
            Ok(()) => (len, Ok(())),
            failure if len == 0 || self.host(host).life == Life::Killed => (0, failure),
            failure => (self.rng.u32(..len as u32) as usize, failure),
        }
    }

    /// Decides whether the request that the device has just got to will fail.
    pub(super) fn draw_error(&mut self, host: HostId, kind: QueueKind) -> Option<InjectedError> {
        use Status as S;
        if let Some(status) = self.host(host).failing_sends[kind as usize].pop_front() {
            return Some(InjectedError { status, runs_first: false });
        }
        if !self.chance(self.faults.send_errors[kind as usize]) {
            return None;
        }
        let runs_first = kind != QueueKind::Datagram && self.rng.bool();
        let statuses: &[Status] = match kind {
            QueueKind::Datagram => &[S::LOCAL_PROTECTION, S::LOCAL_OPERATION, S::GENERAL],
            _ if runs_first => &[S::RETRIES_EXCEEDED, S::GENERAL],
            _ => &[S::RETRIES_EXCEEDED, S::REMOTE_ACCESS, S::REMOTE_OPERATION, S::LOCAL_PROTECTION],
        };
        let status = statuses[self.rng.u32(..statuses.len() as u32) as usize];
        Some(InjectedError { status, runs_first })
    }

    pub(super) fn is_online(&self, host: HostId) -> bool {
        let host = &self.hosts[host.index()];
        host.life == Life::Working && !host.port_down
    }

    /// Whether packets get from one host to the other, and back.
    pub(super) fn has_path(&self, from: HostId, to: HostId) -> bool {
        let layer = |host: HostId| self.hosts[host.index()].port.link_layer;
        to != NOWHERE
            && self.is_online(from)
            && self.is_online(to)
            && layer(from) == layer(to)
            && !self.cuts.contains(&(from.min(to), from.max(to)))
    }

    pub(crate) fn set_cut(&mut self, a: HostId, b: HostId, cut: bool) {
        let pair = (a.min(b), a.max(b));
        if !cut {
            self.cuts.remove(&pair);
        } else if self.cuts.insert(pair) {
            self.rouse_stranded();
        }
    }

    pub(crate) fn set_port_down(&mut self, host: HostId, down: bool) {
        if std::mem::replace(&mut self.host(host).port_down, down) != down {
            self.announce_health(host);
            self.rouse_stranded();
        }
    }

    pub(crate) fn fail_fatally(&mut self, host: HostId) {
        if self.host(host).life == Life::Working {
            self.host(host).life = Life::Broken;
            self.announce_health(host);
            self.rouse_stranded();
        }
    }

    pub(crate) fn kill(&mut self, host: HostId) {
        self.host(host).life = Life::Killed;
        for number in self.host(host).qps.numbers() {
            self.destroy_qp(QpId { host, number });
        }
        for number in self.host(host).regions.window_numbers() {
            self.destroy_mw(host, number);
        }
        for key in self.host(host).regions.keys() {
            self.deregister(host, key);
        }
        self.silence_cms(host);
        self.announce_health(host);
    }

    pub(crate) fn hold_sends(&mut self, host: HostId, hold: bool) {
        let held = &mut self.host(host).held;
        if hold {
            held.get_or_insert_default();
        } else {
            held.take().into_iter().flatten().for_each(|event| self.schedule_soon(event));
        }
    }
}
