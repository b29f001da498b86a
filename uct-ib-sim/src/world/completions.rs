//! CQs and their descriptors.

use std::collections::VecDeque;
use std::mem::MaybeUninit;
use std::sync::Arc;

use ucs_async::Notifier;
use uct_api::{Error, ErrorKind};
use uct_ib::verbs::{Completion, Health, QpNumber, Status};

use super::trouble::{BROKEN, KILLED, Life};
use super::{QpId, World};
use crate::{Call, HostId};

const OVERRUN: Error = Error::new(ErrorKind::System, "the completion queue has overrun");

pub(super) struct CompletionQueue {
    host: HostId,
    /// Erased entries stay until a poll passes them, so that a reset need not search.
    entries: VecDeque<Entry>,
    /// The entries that have not been erased.
    len: u32,
    capacity: u32,
    overrun: bool,
    armed: bool,
    /// It has fired or its health has changed, and nobody has taken that event.
    has_event: bool,
    cm_events: usize,
    notifier: Option<Arc<Notifier>>,
    readable: bool,
}

struct Entry {
    completion: Completion,
    frees: Frees,
    /// The QP's when this was added. They differ after a reset.
    epoch: u16,
    erasable: bool,
}

/// The places that polling a completion gives back.
#[derive(Clone, Copy)]
pub(super) enum Frees {
    Sends(u16),
    Receive,
}

impl CompletionQueue {
    fn update_descriptor(&mut self) {
        let readable = self.has_event || self.cm_events > 0;
        if let Some(notifier) = &self.notifier
            && std::mem::replace(&mut self.readable, readable) != readable
        {
            if readable {
                notifier.notify();
            } else {
                notifier.clear();
            }
        }
    }

    fn raise_event(&mut self) {
        self.has_event = true;
        self.update_descriptor();
    }

    /// Stops counting so many entries, which polls will skip.
    pub(super) fn erase(&mut self, entries: u32) {
        self.len -= entries;
        if self.len == 0 {
            self.entries.clear();
        }
    }
}

impl World {
    pub(crate) fn create_cq(&mut self, host: HostId, capacity: u32) -> Result<u32, Error> {
        self.admit_working(host, Call::CreateCq)?;
        self.check_depth(host, capacity)?;
        let index = self.cqs.insert(CompletionQueue {
            host,
            entries: VecDeque::new(),
            len: 0,
            capacity,
            overrun: false,
            armed: false,
            has_event: false,
            cm_events: 0,
            notifier: None,
            readable: false,
        }) as u32;
        self.host(host).cqs.push(index);
        self.count(host, |stats| stats.cqs.raise());
        Ok(index)
    }

    pub(crate) fn destroy_cq(&mut self, index: u32) {
        let host = self.cqs.remove(index as usize).host;
        self.host(host).cqs.retain(|&cq| cq != index);
        self.count(host, |stats| stats.cqs.lower());
    }

    pub(crate) fn attach_notifier(&mut self, index: u32, notifier: Arc<Notifier>) {
        let cq = &mut self.cqs[index as usize];
        cq.notifier = Some(notifier);
        cq.update_descriptor();
    }

    /// Reports the end of a request. `received` is the length of a message that has arrived.
    pub(super) fn complete(
        &mut self,
        qp: QpId,
        id: u64,
        received: Result<Option<u32>, Status>,
        frees: Frees,
    ) {
        let status = received.err().unwrap_or(Status::SUCCESS);
        if status != Status::SUCCESS {
            self.count(qp.host, |stats| *stats.errors.entry(status.0).or_default() += 1);
        }
        let len = received.ok().flatten().unwrap_or_else(|| self.rng.u32(..));
        self.wake(qp.host);
        let pair = self.hosts[qp.host.index()].qps.get_mut(qp.number).expect("it has a request");
        let cq = &mut self.cqs[pair.cq as usize];
        if cq.overrun {
            return;
        }
        if cq.len == cq.capacity {
            cq.overrun = true;
            cq.raise_event();
            let capacity = cq.capacity;
            let what = format!("a completion queue of {capacity} entries has overrun");
            return self.violation(qp.host, format_args!("{what}"));
        }
        match frees {
            Frees::Sends(_) => pair.unpolled_sends += 1,
            Frees::Receive => pair.unpolled_receives += 1,
        }
        let completion = Completion { id, status, qp: QpNumber(qp.number), len };
        let (epoch, erasable) = (pair.epoch, pair.erases);
        cq.entries.push_back(Entry { completion, frees, epoch, erasable });
        cq.len += 1;
        if std::mem::take(&mut cq.armed) {
            cq.raise_event();
        }
    }

    /// Fills the start of `room`, and returns how many it wrote.
    pub(crate) fn poll(
        &mut self,
        index: u32,
        room: &mut [MaybeUninit<Completion>],
    ) -> Result<usize, Error> {
        let cq = &mut self.cqs[index as usize];
        let host = &mut self.hosts[cq.host.index()];
        if host.life == Life::Killed {
            return Err(KILLED);
        }
        if cq.overrun {
            return Err(OVERRUN);
        }
        let mut wanted = room.len().min(cq.len as usize);
        if wanted > 1 && self.rng.u8(..4) == 0 {
            wanted = self.rng.u32(1..wanted as u32) as usize;
        }
        let mut count = 0;
        while count < wanted
            && let Some(entry) = cq.entries.pop_front()
        {
            let pair = host.qps.get_mut(entry.completion.qp.0);
            match (pair.filter(|pair| pair.epoch == entry.epoch), entry.frees) {
                (None, _) if entry.erasable => continue,
                (None, _) => {}
                (Some(pair), Frees::Sends(places)) => {
                    pair.unpolled_sends -= 1;
                    pair.occupied -= places;
                }
                (Some(pair), Frees::Receive) => {
                    pair.unpolled_receives -= 1;
                    self.receive_queues[pair.receives as usize].occupied -= 1;
                }
            }
            room[count].write(entry.completion);
            count += 1;
        }
        cq.len -= count as u32;
        Ok(count)
    }

    pub(crate) fn arm(&mut self, index: u32) -> Result<(), Error> {
        self.admit(self.cqs[index as usize].host, Call::Arm)?;
        self.cqs[index as usize].armed = true;
        Ok(())
    }

    pub(crate) fn take_events(&mut self, index: u32) -> Health {
        let cq = &mut self.cqs[index as usize];
        cq.has_event = false;
        cq.update_descriptor();
        let host = &self.hosts[cq.host.index()];
        match host.life {
            Life::Killed => Health::Fatal(KILLED),
            Life::Broken => Health::Fatal(BROKEN),
            Life::Working if cq.overrun => Health::Fatal(OVERRUN),
            Life::Working if host.port_down => Health::PortDown,
            Life::Working => Health::Up,
        }
    }

    pub(super) fn announce_health(&mut self, host: HostId) {
        for &cq in &self.hosts[host.index()].cqs {
            self.cqs[cq as usize].raise_event();
        }
        self.wake(host);
    }

    /// Notes that a CM of this queue had `before` events, and has `after`.
    pub(super) fn count_cm_events(&mut self, index: u32, before: usize, after: usize) {
        let cq = &mut self.cqs[index as usize];
        cq.cm_events = cq.cm_events + after - before;
        cq.update_descriptor();
    }
}
