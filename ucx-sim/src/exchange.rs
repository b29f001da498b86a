//! One step of the all-to-all: all that a rank does with one peer.
//!
//! It sends its messages, puts, and adds to the peer's counters. Once those are complete it flushes, and it
//! reads the put back. Meanwhile it receives the peer's messages.

use std::sync::Arc;

use ucx_facade::{
    Atomic, Endpoint, Envelope, Error, Fetching, Getting, Probing, RecvRequest, RemoteWindow,
    Request, Selector, SendRequest, Worker,
};

use crate::Oracle;
use crate::blame::{Damage, Way};
use crate::buffer::{Buffer, Lender};
use crate::failure::Verdict;
use crate::job::{Job, TALLY, TICKETS};

enum Op {
    Send(SendRequest<Buffer>),
    Put(SendRequest<Buffer>),
    Get(Request<Getting<Buffer>>),
    Fetch(Request<Fetching<u64>>),
    Post(Request<()>),
    Flush(Request<()>),
    Probe(Request<Probing>),
    Receive(RecvRequest<Buffer>, u8),
}

impl Op {
    fn name(&self) -> &'static str {
        match self {
            Self::Send(_) => "send",
            Self::Put(_) => "put",
            Self::Get(_) => "get",
            Self::Fetch(_) => "fetching atomic",
            Self::Post(_) => "posted atomic",
            Self::Flush(_) => "flush",
            Self::Probe(_) => "probe",
            Self::Receive(..) => "receive",
        }
    }

    fn is_complete(&self) -> bool {
        match self {
            Self::Send(request) | Self::Put(request) => request.is_complete(),
            Self::Get(request) => request.is_complete(),
            Self::Fetch(request) => request.is_complete(),
            Self::Post(request) | Self::Flush(request) => request.is_complete(),
            Self::Probe(request) => request.is_complete(),
            Self::Receive(request, _) => request.is_complete(),
        }
    }

    fn is_incoming(&self) -> bool {
        matches!(self, Self::Probe(_) | Self::Receive(..))
    }
}

/// What is still to be started on the endpoint, once all before it is complete.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Next {
    Flush,
    Get,
    Nothing,
}

pub(crate) struct Exchange {
    pub(crate) way: Way,
    ops: Vec<Op>,
    next: Next,
    remote: Option<RemoteWindow>,
    must_receive: bool,
    put_has_failed: bool,
}

impl Exchange {
    pub(crate) fn begin(
        way: Way,
        (worker, endpoint): (&Worker, &Endpoint),
        lender: &Arc<Lender>,
        job: &mut Job,
    ) -> Verdict<Self> {
        let ops = Vec::with_capacity(12);
        let mut this = Self {
            way,
            ops,
            next: Next::Flush,
            remote: None,
            must_receive: false,
            put_has_failed: false,
        };
        if job.traffic(way.back()).received_late {
            this.ops.push(Op::Probe(worker.probe(Selector::ANY.sent_by(endpoint))));
        } else {
            this.receive(worker, endpoint, lender, job);
        }
        let traffic = job.traffic(way);
        for index in 0..traffic.messages {
            let buffer = lender.lend(traffic.message(index).to_vec());
            this.ops.push(Op::Send(match traffic.is_synchronous(index) {
                true => endpoint.send_sync(index.into(), buffer),
                false => endpoint.send(index.into(), buffer),
            }));
        }
        let remote = match endpoint.remote_window(job.members[way.to].window.key()) {
            Ok(remote) => this.remote.insert(remote),
            Err(error) => {
                this.next = Next::Nothing;
                return job.blame.judge(way, "opening a window", error).map(|()| this);
            }
        };
        let target = &mut job.members[way.to];
        target.tickets.started += 1;
        target.tally.started += 1;
        this.ops.extend([
            Op::Put(remote.put(job.slot(way.from) as u64, lender.lend(traffic.put.to_vec()))),
            Op::Fetch(remote.fetch(TICKETS as u64, Atomic::Add(1_u64))),
            Op::Post(remote.post(TALLY as u64, Atomic::Add(1_u32))),
        ]);
        if traffic.fenced {
            endpoint.fence();
            this.get(lender, job);
        }
        Ok(this)
    }

    /// Any tag will do, so each receive must get the message of its own position.
    fn receive(&mut self, worker: &Worker, endpoint: &Endpoint, lender: &Arc<Lender>, job: &Job) {
        let traffic = job.traffic(self.way.back());
        self.ops.extend((0..traffic.messages).map(|index| {
            let room = lender.room(traffic.message(index).len);
            Op::Receive(worker.recv_from(endpoint, Selector::ANY, room), index)
        }));
    }

    fn get(&mut self, lender: &Arc<Lender>, job: &Job) {
        let (slot, len) = (job.slot(self.way.from) as u64, job.traffic(self.way).put.len);
        self.ops.extend(self.remote.iter().map(|r| Op::Get(r.get(slot, len, lender.room(len)))));
    }

    /// Takes what is complete and starts what follows from it, until neither is left to do.
    pub(crate) fn advance(
        &mut self,
        (worker, endpoint): (&Worker, &Endpoint),
        lender: &Arc<Lender>,
        job: &mut Job,
    ) -> Verdict {
        loop {
            self.harvest(endpoint, job)?;
            if std::mem::take(&mut self.must_receive) {
                self.receive(worker, endpoint, lender, job);
            }
            if self.next != Next::Nothing && !self.is_sending() {
                if self.next == Next::Flush {
                    self.ops.push(Op::Flush(endpoint.flush()));
                    self.next =
                        if job.traffic(self.way).fenced { Next::Nothing } else { Next::Get };
                } else {
                    self.get(lender, job);
                    self.next = Next::Nothing;
                }
            }
            if job.blame.news(self.way.back()).is_some() {
                self.cancel_receives();
            }
            if !self.has_completed() {
                return Ok(());
            }
        }
    }

    /// The last first, so that no message can slip into the receive of a later one.
    fn cancel_receives(&self) {
        for op in self.ops.iter().rev() {
            match op {
                Op::Probe(request) => _ = request.cancel(),
                Op::Receive(request, _) => _ = request.cancel(),
                _ => {}
            }
        }
    }

    /// Checks the operations that are complete.
    pub(crate) fn harvest(&mut self, endpoint: &Endpoint, job: &mut Job) -> Verdict {
        while let Some(position) = self.ops.iter().position(Op::is_complete) {
            let op = self.ops.remove(position);
            let (name, incoming) = (op.name(), op.is_incoming());
            let way = if incoming { self.way.back() } else { self.way };
            let outcome = self.conclude(op, job)?;
            job.count(way, outcome.err().map(|error| error.kind()));
            let Err(error) = outcome else { continue };
            if !incoming {
                self.next = Next::Nothing;
            } else if let Some(ours) = endpoint.error() {
                // A receive also fails if our own endpoint has ended before the peer's has come.
                job.blame.judge(self.way, "the endpoint", ours)?;
                if job.blame.is_sound(way) {
                    job.blame.mark(way, Damage::Unheard);
                }
            }
            job.blame.judge(way, name, error)?;
        }
        Ok(())
    }

    /// Takes an operation's result and, if it is a success, checks its effect.
    fn conclude(&mut self, op: Op, job: &mut Job) -> Verdict<Result<(), Error>> {
        let way = self.way;
        let checked = match op {
            Op::Send(request) => request.wait().map(|_| Ok(())).map_err(|failed| failed.error),
            Op::Put(request) => {
                let result = request.wait().map(|_| Ok(())).map_err(|failed| failed.error);
                self.put_has_failed = result.is_err();
                result
            }
            // An endpoint with another path outlives a put that was denied.
            Op::Get(request) if self.put_has_failed => {
                request.wait().map(|_| Ok(())).map_err(|failed| failed.error)
            }
            Op::Get(request) => {
                request.wait().map(|got| check_get(way, &got, job)).map_err(|failed| failed.error)
            }
            Op::Fetch(request) => request.wait().map(|old| job.draw(way.to, old)),
            Op::Post(request) => request.wait().map(Ok),
            Op::Flush(request) => request.wait().map(|()| job.confirm_flush(way)),
            Op::Probe(request) => request.wait().map(|_| self.must_receive = true).map(Ok),
            Op::Receive(request, index) => request
                .wait()
                .map(|(envelope, got)| check_message(way.back(), index, envelope, &got, job))
                .map_err(|failed| failed.error),
        };
        checked.map_or_else(|error| Ok(Err(error)), |verdict| verdict.map(Ok))
    }

    pub(crate) fn has_completed(&self) -> bool {
        self.ops.iter().any(Op::is_complete)
    }

    /// Whether an operation on the endpoint is open.
    pub(crate) fn is_sending(&self) -> bool {
        self.ops.iter().any(|op| !op.is_incoming() && !op.is_complete())
    }

    pub(crate) fn is_over(&self) -> bool {
        self.ops.is_empty()
    }

    pub(crate) fn awaited(&self) -> String {
        let names: Vec<_> = self.ops.iter().map(Op::name).collect();
        format!("with rank {}: {}", self.way.to, names.join(", "))
    }
}

fn check_get(way: Way, got: &Buffer, job: &mut Job) -> Verdict {
    job.report.bytes += got.contents().len() as u64;
    Oracle::Payload.demand(job.traffic(way).put.is(got.contents()), || {
        format!("a get does not give what was put before it: {way:?}")
    })
}

fn check_message(way: Way, index: u8, envelope: Envelope, got: &Buffer, job: &mut Job) -> Verdict {
    let expected = job.traffic(way).message(index);
    let source = job.members[way.from].address.worker();
    let in_place =
        (envelope.source, envelope.tag, envelope.len) == (source, index.into(), expected.len);
    job.report.bytes += expected.len as u64;
    Oracle::Payload
        .demand(in_place, || format!("{envelope:?} came as message {index}: {way:?}"))?;
    Oracle::Payload.demand(expected.is(got.contents()), || {
        format!("message {index}, of {} bytes, is damaged: {way:?}", expected.len)
    })
}
