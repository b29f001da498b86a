//! What an RC or DC request does at its target, and what comes back.

use std::mem::replace;

use uct_api::DeviceAtomic;
use uct_ib::verbs::{Atomicity, Operation, RemotePlace, Status};

use super::queue_pairs::{INCOMING, OUTGOING, State, halves};
use super::sends::{Attempt, QueueRef, Setback};
use super::{LOW_24, NONE, Nanos, QpId, World, nanos};
use crate::QueueKind;
use crate::memory::Source;

/// How long a sender waits after "receiver not ready": the timer that is commonly set.
const NOT_READY_WAIT: Nanos = 640_000;
/// The count of such retries that means "for ever".
const FOR_EVER: u8 = 7;

/// The word that a device without global atomics has loaded, and will soon store over.
#[derive(Clone, Copy)]
pub(super) struct Latch {
    owner: QueueRef,
    address: u64,
    value: u64,
}

impl World {
    pub(super) fn destination(&mut self, attempt: &Attempt) -> Result<QpId, Status> {
        if attempt.work.ah == NONE {
            return Ok(self.qp(attempt.from).peer);
        }
        let host = self.ahs[attempt.work.ah as usize].to.ok_or(Status::LOCAL_OPERATION)?;
        Ok(QpId { host, number: attempt.work.qp })
    }

    /// Whether `to` hears the sender, and sends its answers there.
    fn is_heard(&self, attempt: &Attempt, to: QpId) -> bool {
        if !self.has_path(attempt.from.host, to.host) {
            return false;
        }
        let target = self.hosts[to.host.index()].qps.get(to.number);
        target.filter(|target| target.state.receives()).is_some_and(|target| match target.kind {
            QueueKind::Connected => attempt.work.ah == NONE && target.peer == attempt.from,
            QueueKind::Dct => attempt.work.ah != NONE,
            QueueKind::Datagram | QueueKind::Dci => false,
        })
    }

    /// Uses up one try.
    fn silence(&mut self, attempt: &Attempt) -> Setback {
        let retries = self.qp(attempt.from).retries;
        let (silences, wait) =
            (&mut self.requests[attempt.request].silences, nanos(retries.wait()));
        *silences += 1;
        if *silences > retries.count {
            Setback::Failed(Status::RETRIES_EXCEEDED, wait)
        } else {
            Setback::Retry(wait)
        }
    }

    /// Has the target turn a request down. That ends a connection at both ends.
    fn reject(&mut self, to: QpId, status: Status) -> Setback {
        if self.qp(to).kind == QueueKind::Connected {
            self.stop(to, State::Failed);
        }
        status.into()
    }

    pub(super) fn send_reliably(
        &mut self,
        attempt: &Attempt,
        payload: Source<'_>,
    ) -> Result<(), Setback> {
        let Attempt { from, work, .. } = *attempt;
        let to = self.destination(attempt)?;
        let len = if work.fetches() { work.segments()[0].len as usize } else { payload.len() };
        if len > self.host(from.host).port.max_transfer as usize {
            return Err(Status::LOCAL_LENGTH.into());
        }
        if !self.is_heard(attempt, to) {
            return Err(self.silence(attempt));
        }
        if work.ah != NONE {
            if self.qp(to).words != halves(work.key) {
                return Err(Status::REMOTE_ACCESS.into());
            }
            return self.execute(attempt, to, payload);
        }
        let (psn, mtu) = (self.qp(from).words[OUTGOING], self.qp(from).mtu);
        let (expected, their_mtu) = (self.qp(to).words[INCOMING], self.qp(to).mtu);
        if psn != expected {
            return Err(self.silence(attempt));
        }
        // Ends that disagree on the MTU notice it with the first message that one of them would split.
        if mtu != their_mtu && len > mtu.min(their_mtu).into() {
            return Err(self.reject(to, Status::REMOTE_INVALID));
        }
        self.execute(attempt, to, payload)?;
        let next = (psn + len.div_ceil(mtu.into()).max(1) as u32) & LOW_24;
        self.qp(from).words[OUTGOING] = next;
        self.qp(to).words[INCOMING] = next;
        Ok(())
    }

    fn execute(&mut self, attempt: &Attempt, to: QpId, payload: Source<'_>) -> Result<(), Setback> {
        match attempt.work.operation {
            Operation::Send => match self.receive(to, payload) {
                None => Err(self.not_ready(attempt, to)),
                Some(Ok(())) => Ok(()),
                Some(Err(Status::LOCAL_LENGTH)) => Err(self.reject(to, Status::REMOTE_INVALID)),
                Some(Err(_)) => Err(self.reject(to, Status::REMOTE_OPERATION)),
            },
            Operation::Write(_) if payload.len() == 0 => Ok(()),
            Operation::Write(place) => {
                let sink = self.host(to.host).regions.remote_sink(place, payload.len());
                sink.map_err(|status| self.reject(to, status))?.write(payload);
                Ok(())
            }
            // The data is fetched now, or else with the response, when later requests have run.
            Operation::Read(place) => {
                let now = self.rng.bool();
                self.requests[attempt.request].loaded = now;
                self.read(attempt, to, place, now)
            }
            Operation::Atomic(place, atomic) => self.run_atomic(attempt, to, place, atomic),
        }
    }

    fn not_ready(&mut self, attempt: &Attempt, to: QpId) -> Setback {
        let allowed = self.qp(attempt.from).retries.not_ready;
        let request = &mut self.requests[attempt.request];
        // It is an answer, so the peer is alive.
        request.silences = 0;
        let setback = if allowed == FOR_EVER {
            self.park(attempt.queue_ref, attempt.from.host, to);
            Setback::Parked
        } else if request.refusals < allowed {
            request.refusals += 1;
            Setback::Retry(NOT_READY_WAIT)
        } else {
            return Status::NOT_READY.into();
        };
        self.count(attempt.from.host, |stats| stats.rnr_retries += 1);
        setback
    }

    /// Checks a read's remote key, and with `fetch` copies its data.
    fn read(
        &mut self,
        attempt: &Attempt,
        to: QpId,
        place: RemotePlace,
        fetch: bool,
    ) -> Result<(), Setback> {
        let segment = &attempt.work.segments()[0];
        let remote_source = self.host(to.host).regions.remote_source(place, segment.len as usize);
        let remote_source = remote_source.map_err(|status| self.reject(to, status))?;
        if fetch {
            remote_source.fetch(self.host(attempt.from.host).regions.sink(segment)?, self.process);
        }
        Ok(())
    }

    fn run_atomic(
        &mut self,
        attempt: &Attempt,
        to: QpId,
        place: RemotePlace,
        atomic: DeviceAtomic,
    ) -> Result<(), Setback> {
        let word = self.host(to.host).regions.word(place);
        let word = word.map_err(|status| self.reject(to, status))?;
        let host = &mut self.hosts[to.host.index()];
        let request = &mut self.requests[attempt.request];
        match host.port.atomicity {
            Atomicity::None => return Err(self.reject(to, Status::REMOTE_INVALID)),
            Atomicity::Global => request.old = word.update(atomic),
            Atomicity::Device if !replace(&mut request.loaded, true) => {
                let (owner, address) = (attempt.queue_ref, place.address);
                host.latch = Some(Latch { owner, address, value: word.load() });
                return Err(Setback::Retry(self.latency()));
            }
            Atomicity::Device => {
                // Taking another's latch on this word makes that atomic load afresh, and so keeps
                // the device's own atomics atomic against each other.
                let latch = host.latch.take_if(|latch| latch.address == place.address);
                let own = latch.filter(|latch| latch.owner == attempt.queue_ref);
                request.old = own.map_or_else(|| word.load(), |latch| latch.value);
                word.overwrite(atomic, request.old);
            }
        }
        Ok(())
    }

    /// The last step of a request that has run without failing.
    pub(super) fn take_response(
        &mut self,
        attempt: &Attempt,
        kind: QueueKind,
    ) -> Result<(), Setback> {
        let Attempt { from, request, work, .. } = *attempt;
        // A card may come back to a request's memory and address at any time until it is over.
        let to = self.destination(attempt)?;
        self.host(from.host).regions.source(work.segments())?;
        if kind == QueueKind::Datagram {
            return Ok(());
        }
        let unread = match work.operation {
            Operation::Read(place) if !self.requests[request].loaded => Some(place),
            _ => None,
        };
        // An acknowledgement outlives the QP that sent it, but only a live one can repeat it.
        let arrives = if unread.is_some() || self.requests[request].silences > 0 {
            self.is_heard(attempt, to)
        } else {
            self.has_path(from.host, to.host)
        };
        if !arrives {
            return Err(self.silence(attempt));
        }
        if let Some(place) = unread {
            self.read(attempt, to, place, true)?;
        } else if let Operation::Atomic(..) = work.operation {
            let old = self.requests[request].old.to_ne_bytes();
            self.host(from.host).regions.sink(&work.segments()[0])?.write(0, Source::of(&old));
        }
        Ok(())
    }
}
