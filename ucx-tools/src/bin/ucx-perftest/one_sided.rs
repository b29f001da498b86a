//! The timed loops of put, get and atomics.

use std::cell::Cell;
use std::sync::atomic::{Ordering, fence};

use anyhow::{Context, Result, ensure};
use ucx_facade::{Atomic, AtomicWord, Deadline, Operation, RemoteWindow, Request, Rights};

use crate::host;
use crate::link::{Link, Mode};
use crate::loops::{Role, Run};
use crate::meter::{Meter, Observer, Reading};
use crate::payload::Payload;
use crate::plan::{Access, Pattern};
use crate::window::Window;

const KEY: u64 = 1;
const FINISHED: u64 = 2;

/// Both sides' windows. Each has a message's length, and one byte more.
#[derive(Debug)]
pub(crate) struct Windows<M: Mode> {
    ours: ucx_facade::Window,
    theirs: RemoteWindow<M>,
    /// The iterations of earlier runs.
    done: Cell<u64>,
}

impl<M: Mode> Windows<M> {
    pub(crate) fn exchange(link: &Link<'_, M>, size: usize) -> Result<Self> {
        host::ensure_memory(1, size)?;
        let ours = link.context.allocate_window(size + 1, Rights::ReadWrite)?;
        // So that no page is allocated in the timed part.
        (0..size).step_by(4096).try_for_each(|offset| ours.write(offset, &[0]))?;
        link.finish(link.endpoint.send(KEY, ours.key().to_vec()))?;
        let (_, key) = link.finish(link.worker.recv(KEY, Vec::with_capacity(1 << 16)))?;
        Ok(Self { ours, theirs: link.endpoint.remote_window(&key)?, done: Cell::new(0) })
    }
}

/// Runs to the end. If it succeeds, no operation is left outstanding.
pub(crate) fn time<P: Payload, M: Mode>(
    run: Run<'_, M>,
    access: Access,
    payload: &mut P,
    observer: Observer<'_>,
) -> Result<Reading> {
    let windows = run.windows.context("a one-sided test needs windows")?;
    let first = windows.done.replace(windows.done.get() + run.iterations);
    let mut origin =
        Origin { run: &run, link: run.link, windows, first, meter: Meter::start(observer) };
    match (access, run.plan.test.pattern, run.role) {
        (_, Pattern::PingPong, _) => origin.ping_pong(payload)?,
        (_, _, Role::Server) => drop(run.link.finish(run.link.worker.recv(FINISHED, Vec::new()))?),
        (Access::Put | Access::Get, ..) if P::CHECKS => origin.read_back_each(payload)?,
        (Access::Put, ..) => origin.puts(payload)?,
        (Access::Get, ..) => origin.gets(payload)?,
        _ if run.plan.size == 4 => origin.atomics::<u32>(access)?,
        _ => origin.atomics::<u64>(access)?,
    }
    run.link.finish(run.link.endpoint.flush())?;
    let reading = origin.meter.read(run.iterations);
    if (run.plan.test.pattern, run.role) == (Pattern::Stream, Role::Client) {
        run.link.finish(run.link.endpoint.send(FINISHED, ""))?;
    }
    Ok(reading)
}

struct Origin<'a, 'm, M: Mode> {
    run: &'a Run<'a, M>,
    link: &'a Link<'a, M>,
    windows: &'a Windows<M>,
    /// The number of the first iteration, counted over all runs.
    first: u64,
    meter: Meter<'m>,
}

impl<M: Mode> Origin<'_, '_, M> {
    /// Each side waits for the last byte of the other's put.
    #[inline(never)]
    fn ping_pong<P: Payload>(&mut self, payload: &mut P) -> Result<()> {
        let (size, Windows { ours, theirs, .. }) = (self.run.plan.size, self.windows);
        // A checked message goes first, and the byte behind it is the signal.
        let (offset, mut signal) = if P::CHECKS { (size, vec![0]) } else { (0, vec![0; size]) };
        let last = offset + signal.len() - 1;
        for iteration in 0..self.run.iterations {
            let turn = (self.first + iteration + 1) as u8;
            let has_come = || {
                let mut seen = [0];
                fence(Ordering::Acquire);
                ours.read(last, &mut seen).is_err() || seen == [turn]
            };
            if self.run.role == Role::Server {
                self.link.spin_until(has_come)?;
            }
            if P::CHECKS {
                self.read_back(payload)?;
            }
            signal[last - offset] = turn;
            theirs.put_blocking(offset as u64, &signal, Deadline::NEVER)?;
            if self.run.role != Role::Server {
                self.link.spin_until(has_come)?;
            }
            self.meter.lap(iteration)?;
        }
        Ok(())
    }

    fn read_back_each<P: Payload>(&mut self, payload: &mut P) -> Result<()> {
        (0..self.run.iterations).try_for_each(|iteration| {
            self.read_back(payload)?;
            self.meter.lap(iteration)
        })
    }

    fn read_back<P: Payload>(&self, payload: &mut P) -> Result<()> {
        let put = self.windows.theirs.put(0, payload.outgoing());
        self.link.endpoint.fence();
        let get = self.windows.theirs.get(0, self.run.plan.size, payload.incoming());
        payload.sent(self.link.finish(put)?);
        payload.received(self.link.finish(get)?)
    }

    #[inline(never)]
    fn puts<P: Payload>(&mut self, payload: &mut P) -> Result<()> {
        let theirs = &self.windows.theirs;
        self.repeat(|_| theirs.put(0, payload.outgoing()), |_| Ok(()))
    }

    #[inline(never)]
    fn gets<P: Payload>(&mut self, payload: &mut P) -> Result<()> {
        let (theirs, size) = (&self.windows.theirs, self.run.plan.size);
        self.repeat(|_| theirs.get(0, size, payload.incoming()), |_| Ok(()))
    }

    /// Each atomic raises the word by one, so the old values count the iterations.
    #[inline(never)]
    fn atomics<W: AtomicWord>(&mut self, access: Access) -> Result<()> {
        let (theirs, word, checks) = (&self.windows.theirs, W::truncate, self.run.plan.checks());
        let (first, end) = (self.first, self.first + self.run.iterations);
        let verify = |due: u64, found: W| {
            let (due, found): (u64, u64) = (word(due).into(), found.into());
            ensure!(!checks || found == due, "check failed: the word is {found}, not {due}");
            Ok(())
        };
        let mut due = first..;
        let next = |old| verify(due.next().unwrap_or(0), old);
        let swap_if = |n| Atomic::CompareSwap { expected: word(n), new: word(n + 1) };
        match access {
            Access::FetchAdd => self.repeat(|_| theirs.fetch(0, Atomic::Add(word(1))), next)?,
            Access::Swap => self.repeat(|n| theirs.fetch(0, Atomic::Swap(word(n + 1))), next)?,
            Access::CompareSwap => self.repeat(|n| theirs.fetch(0, swap_if(n)), next)?,
            _ => self.repeat(|_| theirs.post(0, Atomic::Add(word(1))), Ok)?,
        }
        if checks {
            self.link.endpoint.fence();
            verify(end, self.link.finish(theirs.fetch(0, Atomic::Or(word(0))))?)?;
        }
        Ok(())
    }

    /// Starts an operation in each iteration, once the window has room, and shows `finished` the
    /// results in order.
    #[inline(always)]
    fn repeat<O: Operation<Error: Into<ucx_facade::Error>>>(
        &mut self,
        mut start: impl FnMut(u64) -> Request<O, M>,
        mut finished: impl FnMut(O::Output) -> Result<()>,
    ) -> Result<()> {
        let (mut open, mut queued) = (Window::new(self.run.plan.window), false);
        for iteration in 0..self.run.iterations {
            if queued && let Some(oldest) = open.make_room() {
                finished(self.link.finish(oldest)?)?;
            }
            let request = start(self.first + iteration);
            queued |= !request.is_complete();
            if queued {
                open.push(request);
            } else {
                finished(self.link.finish(request)?)?;
            }
            self.meter.lap(iteration)?;
        }
        open.into_requests().try_for_each(|request| finished(self.link.finish(request)?))
    }
}
