//! What one worker does in a test, and the threads that `-T` and `-M multi` give it to.

use std::sync::mpsc::{Receiver, Sender, channel};
use std::thread;

use anyhow::{Context as _, Result};
use ucx_facade::{Address, Context, Local, Shared};

use crate::link::{Link, Mode};
use crate::loops::{Role, Run};
use crate::meter::{Observer, Reading};
use crate::one_sided::Windows;
use crate::payload::Buffers;
use crate::plan::{Api, Pattern, Plan};

/// The tag under which the two sides tell each other their threads' addresses.
const ADDRESS: u64 = 3;
const GONE: &str = "a thread of the test has ended";

/// One worker's part in a test.
#[derive(Debug)]
pub(crate) struct Part<M: Mode> {
    plan: Plan,
    role: Role,
    buffers: Buffers,
    /// Made in the first run of a one-sided test, when both sides are there to exchange keys.
    windows: Option<Windows<M>>,
}

impl<M: Mode> Part<M> {
    pub(crate) fn new(link: &Link<'_, M>, plan: Plan, role: Role) -> Result<Self> {
        link.inbox.keep_all(plan.checks());
        // A store to mapped memory wakes nobody.
        let watches_memory =
            matches!((plan.test.api, plan.test.pattern), (Api::OneSided(_), Pattern::PingPong));
        link.sleeps.set(plan.workers.sleep && !watches_memory);
        Ok(Self { plan, role, buffers: Buffers::new(&link.context, plan, role)?, windows: None })
    }

    pub(crate) fn run(
        &mut self,
        link: &Link<'_, M>,
        iterations: u64,
        observer: Observer<'_>,
    ) -> Result<Reading> {
        let Self { plan, role, .. } = *self;
        if matches!(plan.test.api, Api::OneSided(_)) && self.windows.is_none() {
            self.windows = Some(Windows::exchange(link, plan.size)?);
        }
        self.buffers
            .time(Run { link, plan, role, iterations, windows: self.windows.as_ref() }, observer)
    }
}

/// Threads with a worker each, paired with the other side's. They end when this is dropped.
#[derive(Debug)]
pub(crate) struct Crew {
    /// How many iterations each is to run next.
    orders: Vec<Sender<u64>>,
    readings: Receiver<Result<Reading>>,
}

impl Crew {
    /// Both sides must call it at once.
    pub(crate) fn start(link: &Link<'_>, plan: Plan, role: Role) -> Result<Self> {
        let (report, readings) = channel();
        let mut orders = Vec::new();
        for _ in 0..plan.workers.count {
            let ((tell, ours), (introduce, theirs), (order, ordered)) =
                (channel(), channel(), channel());
            let member = Member {
                context: link.context.clone(),
                plan,
                role,
                tell,
                theirs,
                ordered,
                report: report.clone(),
            };
            thread::Builder::new().spawn(move || {
                let ended = if plan.workers.are_shared {
                    member.serve::<Shared>()
                } else {
                    member.serve::<Local>()
                };
                ended.unwrap_or_else(|error| _ = member.report.send(Err(error)));
            })?;
            let ours: Address = ours.recv().map_err(|_| {
                readings.recv().map_or(None, Result::err).unwrap_or(anyhow::anyhow!(GONE))
            })?;
            link.finish(link.endpoint.send(ADDRESS, ours.as_bytes().to_vec()))?;
            let (_, theirs) =
                link.finish(link.worker.recv(ADDRESS, Vec::with_capacity(1 << 16)))?;
            introduce.send(Address::from_bytes(&theirs)?).context(GONE)?;
            orders.push(order);
        }
        Ok(Self { orders, readings })
    }

    /// The mean of the threads' readings.
    pub(crate) fn run(&self, iterations: u64) -> Result<Reading> {
        // One that has ended has said why.
        self.orders.iter().for_each(|order| _ = order.send(iterations));
        let readings = self
            .orders
            .iter()
            .map(|_| self.readings.recv().context(GONE)?)
            .collect::<Result<Vec<_>>>()?;
        let mean =
            |of: fn(&Reading) -> f64| readings.iter().map(of).sum::<f64>() / readings.len() as f64;
        Ok(Reading {
            iterations,
            median: mean(|it| it.median),
            recent: mean(|it| it.recent),
            overall: mean(|it| it.overall),
        })
    }
}

struct Member {
    context: Context,
    plan: Plan,
    role: Role,
    tell: Sender<Address>,
    theirs: Receiver<Address>,
    ordered: Receiver<u64>,
    report: Sender<Result<Reading>>,
}

impl Member {
    fn serve<M: Mode>(&self) -> Result<()> {
        let worker = M::worker(&self.context)?;
        self.tell.send(worker.address().clone())?;
        let endpoint = worker.connect(&self.theirs.recv()?)?;
        let is_crowded =
            self.plan.workers.count * 2 > thread::available_parallelism()?.get().max(2);
        let link = Link::new(&self.context, worker, endpoint, None, is_crowded);
        let mut part = Part::new(&link, self.plan, self.role)?;
        for iterations in &self.ordered {
            _ = self.report.send(Ok(part.run(&link, iterations, &mut |_| Ok(()))?));
        }
        Ok(())
    }
}
