//! All that one rank does in a workload.

use std::rc::Rc;
use std::time::Instant;

use ucx_facade::{Endpoint, RecvRequest, Worker};

use super::Script;
use super::active::Handler;
use super::budget::Bound;
use super::calls::Calls;
use super::exit::Exit;
use super::flow::Protocol;
use super::receiver::Receiver;
use super::script::Pastime;
use super::sender::Sender;
use super::turn::Turn;
use crate::blame::Link;
use crate::buffer::Buffer;
use crate::failure::Verdict;
use crate::job::Job;
use crate::plan::Fault;
use crate::station::Station;

/// A tag that nobody sends.
const NEVER_SENT: u64 = u64::MAX;

pub(crate) struct Part {
    me: usize,
    script: Rc<Script>,
    calls: Calls,
    senders: Vec<Sender>,
    receivers: Vec<Receiver>,
    handlers: Vec<Handler>,
    exit: Option<Exit>,
    bound: Bound,
    /// Until it begins.
    pastime: Option<Pastime>,
    decoy: Option<RecvRequest<Buffer>>,
    /// When to advance it again, if no event comes first.
    pub(crate) alarm: Option<Instant>,
}

impl Part {
    /// Sets the rank's handlers and has it listen. It sends nothing yet.
    pub(crate) fn new(
        me: usize,
        script: &Rc<Script>,
        (worker, station): (&Worker, &Station),
        job: &mut Job,
    ) -> Verdict<Self> {
        let mut this = Self {
            me,
            script: script.clone(),
            bound: Bound::new(me, script, worker, job.blame.broken_links()),
            calls: Calls::listen(&mut turn(me, script, (worker, station), job))?,
            senders: Vec::new(),
            receivers: Vec::new(),
            handlers: Vec::new(),
            exit: script.leaver.filter(|leaver| leaver.0 == me).map(|leaver| Exit::new(leaver.1)),
            pastime: script.flooded.filter(|flooded| flooded.0 == me).map(|flooded| flooded.1),
            decoy: None,
            alarm: None,
        };
        for (position, flow) in script.flows.iter().enumerate().filter(|(_, f)| !f.is_rejected()) {
            let way = flow.link.way();
            if way.from == me {
                this.senders.push(Sender::new(position));
            } else if way.to == me && flow.protocol == Protocol::Active {
                this.handlers.push(Handler::set(position, flow, worker));
            } else if way.to == me {
                this.receivers.push(Receiver::new(position));
            }
        }
        Ok(this)
    }

    /// Does all that can be done now. `peers` are the endpoints of the all-to-all. If the rank is to
    /// compute, it says until when.
    pub(crate) fn advance(
        &mut self,
        (worker, station): (&Worker, &Station),
        peers: &[Option<Endpoint>],
        job: &mut Job,
    ) -> Verdict<Option<Instant>> {
        let script = self.script.clone();
        let mut turn = turn(self.me, &script, (worker, station), job);
        script.check_linger(turn.now, &mut turn.job.blame);
        loop {
            self.calls.advance(station.flapped, &mut turn)?;
            self.advance_flows(peers, &mut turn)?;
            if let Some(exit) = self.exit.as_mut().filter(|_| !turn.moved) {
                exit.begin(&self.senders, &mut turn);
            }
            if !std::mem::take(&mut turn.moved) {
                break;
            }
        }
        self.alarm = turn.alarm;
        Ok(self.pass_time(&turn))
    }

    fn advance_flows(&mut self, peers: &[Option<Endpoint>], turn: &mut Turn<'_>) -> Verdict {
        let (me, flows, calls) = (self.me, &turn.script.flows, &self.calls);
        let endpoint = |flow: usize| match flows[flow].link {
            Link::Connected(way) => peers[if way.from == me { way.to } else { way.from }].as_ref(),
            link => calls.endpoint(link),
        };
        if let Some(exit) = &mut self.exit {
            exit.advance(&self.senders, turn)?;
        }
        // Flows may share an endpoint, so all send before any closes it.
        for sender in &mut self.senders {
            sender.send(endpoint(sender.flow), turn);
        }
        for sender in &mut self.senders {
            sender.advance(endpoint(sender.flow), turn)?;
        }
        for receiver in &mut self.receivers {
            receiver.advance(endpoint(receiver.flow), turn)?;
        }
        self.handlers.iter_mut().try_for_each(|handler| handler.advance(turn))
    }

    /// Begins a flooded rank's pastime, once its clients are in.
    fn pass_time(&mut self, turn: &Turn<'_>) -> Option<Instant> {
        let pastime = self.pastime.take_if(|_| !self.calls.is_waiting())?;
        if pastime != Pastime::Idles {
            self.decoy = Some(turn.worker.recv(NEVER_SENT, turn.lender.room(0)));
        }
        match pastime {
            Pastime::Computes(time) => Some(self.script.start + time).filter(|end| *end > turn.now),
            Pastime::Idles | Pastime::Waits => None,
        }
    }

    pub(crate) fn check_budget(&mut self, worker: &Worker) -> Verdict {
        self.bound.check(self.me, worker)
    }

    /// How the rank leaves, if it is to do so now.
    pub(crate) fn departure(&self) -> Option<Fault> {
        self.exit.as_ref()?.fault(self.me)
    }

    /// The endpoints that were dialled or accepted, which outlive the workload.
    pub(crate) fn into_endpoints(self) -> Vec<(Link, Endpoint)> {
        self.calls.endpoints
    }

    pub(crate) fn has_completed(&self) -> bool {
        self.calls.has_completed()
            || self.senders.iter().any(Sender::has_completed)
            || self.receivers.iter().any(Receiver::has_completed)
            || self.handlers.iter().any(Handler::has_completed)
            || self.exit.as_ref().is_some_and(Exit::has_completed)
    }

    pub(crate) fn awaited(&self) -> Vec<String> {
        let flows = &self.script.flows;
        let unreceived = |flow: usize| !flows[flow].record.received.get();
        let mut awaited = self.calls.awaited(flows);
        for sender in self.senders.iter().filter(|sender| !flows[sender.flow].record.sent.get()) {
            awaited.push(sender.awaited(&flows[sender.flow]));
        }
        for receiver in self.receivers.iter().filter(|receiver| unreceived(receiver.flow)) {
            awaited.push(receiver.awaited(&flows[receiver.flow]));
        }
        for handler in self.handlers.iter().filter(|handler| unreceived(handler.flow)) {
            awaited.push(handler.awaited(&flows[handler.flow]));
        }
        awaited.extend(self.exit.as_ref().and_then(Exit::awaited));
        awaited
    }
}

fn turn<'a>(
    me: usize,
    script: &'a Script,
    (worker, station): (&'a Worker, &'a Station),
    job: &'a mut Job,
) -> Turn<'a> {
    let (lender, now) = (&station.lender, job.clock.now());
    Turn { me, worker, lender, script, job, now, moved: false, alarm: None }
}
