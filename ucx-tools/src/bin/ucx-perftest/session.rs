//! The dialogue between client and server.
//!
//! | Client | Server | Meaning |
//! |---|---|---|
//! | `worker ADDRESS`, `cpu N` | the same | where each is; `cpu any` unless it is confined to one |
//! | `test PLAN` | `ready` | the buffers are allocated |
//! | `run COUNT` | `ready` | the barrier before a run |
//! | `done` | `done` | the barrier after it |
//! | `bye` | `bye` | the end |
//!
//! A test may have many runs, and a session many tests.

use std::fmt::Display;
use std::num::NonZeroU64;
use std::time::Instant;

use anyhow::{Context as _, Result, bail};
use ucx_facade::Local;
use ucx_facade::{Address, Context};

use crate::control::Control;
use crate::crew::{Crew, Part};
use crate::host;
use crate::link::Link;
use crate::loops::Role;
use crate::meter::{Observer, Reading};
use crate::plan::Plan;
use crate::plan::Workers;

/// The longest warm-up, in seconds.
const WARM_UP_TIME: f64 = 0.1;

#[derive(Debug)]
pub(crate) struct Session<'a> {
    link: Link<'a>,
}

impl<'a> Session<'a> {
    /// Runs `body` in a session of this process with itself.
    pub(crate) fn alone(context: &Context, body: impl FnOnce(&Self) -> Result<()>) -> Result<()> {
        let worker = context.worker()?;
        let endpoint = worker.connect(worker.address())?;
        let link = Link::new(context, worker, endpoint, None, false);
        link.finish(link.endpoint.connected())?;
        body(&Self { link })
    }

    /// Runs `body` in a session with the other end of `control`. If either side fails, both report
    /// its reason.
    pub(crate) fn with_peer(
        context: &Context,
        control: &'a Control,
        body: impl FnOnce(&Self) -> Result<()>,
    ) -> Result<()> {
        let session = Self::open(context, control).map_err(|error| control.settle(error))?;
        // The reason goes out before the worker closes, which the peer would take for the cause.
        body(&session).map_err(|error| control.settle(error))
    }

    fn open(context: &Context, control: &'a Control) -> Result<Self> {
        let worker = context.worker()?;
        let cpu = match host::allowed_cpus()?[..] {
            [only] => only.to_string(),
            _ => "any".to_owned(),
        };
        control.send("worker", worker.address())?;
        control.send("cpu", &cpu)?;
        let address = control.expect("worker", || Ok(()))?.parse::<Address>();
        let address = address.with_context(|| format!("{control} sent a bad worker address"))?;
        let crowded =
            control.expect("cpu", || Ok(()))? == cpu && cpu != "any" && control.same_host();
        let endpoint =
            worker.connect(&address).with_context(|| format!("cannot reach {control}"))?;
        let link = Link::new(context, worker, endpoint, Some(control), crowded);
        link.finish(link.endpoint.connected())?;
        Ok(Self { link })
    }

    /// Ends the session, as the client.
    pub(crate) fn close(&self) -> Result<()> {
        self.say("bye", "")?;
        self.hear("bye")
    }

    pub(crate) fn transport(&self) -> &'static str {
        self.link.endpoint.transport().unwrap_or("unknown")
    }

    /// Makes both sides ready for a test, as the client.
    pub(crate) fn prepare(&self, plan: Plan) -> Result<Trial<'_>> {
        self.say("test", plan)?;
        self.hear("ready")?;
        // Second, so that on one host the check for room counts the server's buffers too.
        Trial::new(self, plan, if self.link.control.is_some() { Role::Client } else { Role::Both })
    }

    /// Does what the client says until it leaves. `announce` is shown each test and the
    /// transport.
    pub(crate) fn serve(&self, announce: impl Fn(Plan, &str) -> Result<()>) -> Result<()> {
        let control = self.link.control.context("a server needs a client")?;
        let mut trial = None;
        loop {
            let (word, value) = control.receive(|| self.idle())?;
            let bad = || format!("{control} sent a bad command, {word:?} {value:?}");
            match (word.as_str(), &mut trial) {
                ("test", _) => {
                    let plan = value.parse().with_context(bad)?;
                    drop(trial.take());
                    trial = Some(Trial::new(self, plan, Role::Server)?);
                    announce(plan, self.transport())?;
                    self.say("ready", "")?;
                }
                ("run", Some(trial)) => {
                    let iterations: NonZeroU64 = value.parse().with_context(bad)?;
                    self.say("ready", "")?;
                    trial.take_part(iterations.get(), &mut |_| Ok(()))?;
                }
                ("bye", _) => return self.say("bye", ""),
                _ => bail!(bad()),
            }
        }
    }

    fn say(&self, word: &str, value: impl Display) -> Result<()> {
        self.link.control.map_or(Ok(()), |control| control.send(word, value))
    }

    fn hear(&self, word: &str) -> Result<()> {
        self.link.control.map_or(Ok(()), |control| control.expect(word, || self.idle()).map(drop))
    }

    /// The peer may still be flushing, with its clock running.
    fn idle(&self) -> Result<()> {
        self.link.worker.progress();
        Ok(())
    }
}

/// A test that is ready to run.
#[derive(Debug)]
pub(crate) struct Trial<'a> {
    session: &'a Session<'a>,
    plan: Plan,
    role: Role,
    work: Work,
}

#[derive(Debug)]
enum Work {
    /// The session's own worker does it.
    Here(Box<Part<Local>>),
    /// It is made in the first run, when both sides are there to exchange addresses.
    Threads(Option<Crew>),
}

impl<'a> Trial<'a> {
    fn new(session: &'a Session<'a>, plan: Plan, role: Role) -> Result<Self> {
        let work = match plan.workers {
            Workers { count: 1, are_shared: false, .. } => {
                Work::Here(Box::new(Part::new(&session.link, plan, role)?))
            }
            _ => Work::Threads(None),
        };
        Ok(Self { session, plan, role, work })
    }

    /// Runs `most` iterations, or fewer if they are slow, and returns the seconds that each of the
    /// last ones took. Both sides must know the count beforehand, so it goes in growing batches.
    pub(crate) fn warm_up(&mut self, most: u64) -> Result<Option<f64>> {
        let (start, mut left, mut batch, mut pace) = (Instant::now(), most, most.min(1), None);
        while batch > 0 {
            let each = self.run(batch, &mut |_| Ok(()))?.overall;
            (left, pace) = (left - batch, Some(each));
            let fitting = (WARM_UP_TIME - start.elapsed().as_secs_f64()) / each;
            batch = left.min(batch * 8).min(fitting as u64);
        }
        Ok(pace)
    }

    /// Times at least one iteration, as the client.
    pub(crate) fn run(&mut self, iterations: u64, observer: Observer<'_>) -> Result<Reading> {
        self.session.say("run", iterations)?;
        self.session.hear("ready")?;
        self.take_part(iterations, observer)
    }

    fn take_part(&mut self, iterations: u64, observer: Observer<'_>) -> Result<Reading> {
        let link = &self.session.link;
        let reading = match &mut self.work {
            Work::Here(part) => part.run(link, iterations, observer)?,
            Work::Threads(Some(crew)) => crew.run(iterations)?,
            Work::Threads(crew) => {
                crew.insert(Crew::start(link, self.plan, self.role)?).run(iterations)?
            }
        };
        self.session.say("done", "")?;
        self.session.hear("done")?;
        Ok(reading)
    }
}
