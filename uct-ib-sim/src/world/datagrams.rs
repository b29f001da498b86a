//! What happens to a datagram on its way.

use uct_ib::verbs::{QpNumber, Status};

use super::events::Event;
use super::queue_pairs::State;
use super::sends::{Attempt, Setback};
use super::{Nanos, QpId, World};
use crate::memory::Source;
use crate::{HostId, QueueKind};

/// A datagram that arrives later than its sender's memory may be used.
pub(super) struct Straggler {
    from: HostId,
    to: QpId,
    bytes: Vec<u8>,
}

impl World {
    pub(super) fn send_datagram(
        &mut self,
        attempt: &Attempt,
        payload: Source<'_>,
    ) -> Result<(), Setback> {
        let (from, to) = (attempt.from.host, self.destination(attempt)?);
        if payload.len() > self.host(from).port.mtu.into() {
            return Err(Status::LOCAL_LENGTH.into());
        }
        if self.chance(self.faults.loss) {
            self.drop_datagram(from);
            return Ok(());
        }
        let delay = self.delay(self.faults.reordering);
        if self.chance(self.faults.duplication) {
            let delay = self.latency() + self.delay(self.faults.reordering);
            self.hold_back(Straggler { from, to, bytes: payload.copy_into(Vec::new()) }, delay);
        }
        if delay == 0 {
            self.carry(from, to, payload);
        } else {
            self.hold_back(Straggler { from, to, bytes: payload.copy_into(Vec::new()) }, delay);
        }
        Ok(())
    }

    fn hold_back(&mut self, straggler: Straggler, delay: Nanos) {
        let index = self.stragglers.insert(straggler) as u32;
        self.schedule(self.now + delay, Event::Straggle(index));
    }

    pub(super) fn deliver_straggler(&mut self, index: u32) {
        let Straggler { from, to, bytes } = self.stragglers.remove(index as usize);
        self.carry(from, to, Source::of(&bytes));
    }

    fn carry(&mut self, from: HostId, to: QpId, payload: Source<'_>) {
        if self.has_path(from, to.host) {
            self.deliver_datagram(to.host, QpNumber(to.number), payload);
        } else {
            self.drop_datagram(from);
        }
    }

    pub(crate) fn deliver_datagram(&mut self, host: HostId, qp: QpNumber, payload: Source<'_>) {
        let (to, state) = (QpId { host, number: qp.0 }, &self.hosts[host.index()]);
        let pair = state.qps.get(to.number).filter(|pair| pair.kind == QueueKind::Datagram);
        let is_taken = self.is_online(host)
            && payload.len() <= state.port.mtu.into()
            && pair.is_some_and(|pair| pair.state.receives());
        match is_taken.then(|| self.receive(to, payload)).flatten() {
            None => self.drop_datagram(host),
            Some(Err(_)) => self.stop(to, State::Failed),
            Some(Ok(())) => {}
        }
    }

    fn drop_datagram(&mut self, host: HostId) {
        self.count(host, |stats| stats.datagrams_dropped += 1);
    }
}
