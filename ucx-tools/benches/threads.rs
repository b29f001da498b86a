//! Workers on two pinned threads. `threads NAME SIZE MESSAGES` prints the messages a second of one case, for
//! `cargo xtask compare`; with no arguments, it prints those of all.

use std::collections::VecDeque;
use std::future::Future;
use std::ops::Range;
use std::sync::Barrier;
use std::time::Instant;
use std::{env, thread};

use anyhow::{Context as _, Result, bail};
use rustix::thread::{CpuSet, sched_setaffinity};
use ucx_facade::{Context, Deadline, RecvRequest, Shared, SharedEndpoint, SharedWorker};

const CASES: [&str; 6] =
    ["one_thread", "two_threads", "shared_lat", "shared_bw", "tokio_lat", "tokio_bw"];
const TAG: u64 = 1;
/// How many receives a stream keeps posted, as in `ucx_perftest`.
const WINDOW: usize = 32;

fn main() -> Result<()> {
    let context = Context::builder().net_devices("lo").build()?;
    if let [name, size, messages] = &env::args().skip(1).collect::<Vec<_>>()[..] {
        println!("rate {}", measure(&context, name, size.parse()?, messages.parse()?)?);
        return Ok(());
    }
    for name in CASES {
        println!("{name}: {:.2} M/s", measure(&context, name, 8, 1_000_000)? / 1e6);
    }
    Ok(())
}

fn measure(context: &Context, name: &str, size: usize, messages: usize) -> Result<f64> {
    let bytes: &'static [u8] = vec![1; size].leak();
    match name {
        "one_thread" => to_themselves(context, 1, bytes, messages),
        "two_threads" => to_themselves(context, 2, bytes, messages),
        "shared_lat" => between_two(context, bytes, messages, Side::ping_pong),
        "shared_bw" => between_two(context, bytes, messages, Side::stream),
        "tokio_lat" => {
            between_two(context, bytes, messages, |side, n| side.on_tokio(side.ping_pong_async(n)))
        }
        "tokio_bw" => {
            between_two(context, bytes, messages, |side, n| side.on_tokio(side.stream_async(n)))
        }
        _ => bail!("there is no case {name:?}; the cases are {CASES:?}"),
    }
}

/// Runs `work` on so many threads, each pinned to the CPU that it is told, and returns their results.
fn pinned(threads: usize, work: impl Fn(usize) -> Result<f64> + Sync) -> Result<Vec<f64>> {
    let work = &work;
    let on_cpu = move |cpu| {
        let mut cpus = CpuSet::new();
        cpus.set(cpu);
        sched_setaffinity(None, &cpus).with_context(|| format!("cannot run on CPU {cpu}"))?;
        work(cpu)
    };
    thread::scope(|scope| {
        let threads: Vec<_> = (0..threads).map(|cpu| scope.spawn(move || on_cpu(cpu))).collect();
        threads.into_iter().map(|thread| thread.join().expect("it does not panic")).collect()
    })
}

/// The messages a second of `run`, after a warm-up that all threads end together.
fn timed(start: &Barrier, messages: usize, run: impl Fn(usize) -> Result<()>) -> Result<f64> {
    run(messages / 10)?;
    start.wait();
    let start = Instant::now();
    run(messages)?;
    Ok(messages as f64 / start.elapsed().as_secs_f64())
}

/// Each thread has a worker that sends to itself, since two CPUs leave no room for peers.
fn to_themselves(context: &Context, threads: usize, bytes: &[u8], messages: usize) -> Result<f64> {
    let start = Barrier::new(threads);
    let rates = pinned(threads, |_| {
        let worker = context.worker()?;
        let endpoint = worker.connect(worker.address())?;
        timed(&start, messages, |messages| {
            let mut room = Vec::with_capacity(bytes.len());
            for _ in 0..messages {
                let receive = worker.recv(TAG, room);
                endpoint.send_blocking(TAG, bytes, Deadline::NEVER)?;
                room = receive.wait()?.1;
            }
            Ok(())
        })
    })?;
    Ok(rates.into_iter().fold(f64::INFINITY, f64::min) * threads as f64)
}

/// The rate that the second side sees, which receives first.
fn between_two(
    context: &Context,
    bytes: &'static [u8],
    messages: usize,
    run: impl Fn(&Side, usize) -> Result<()> + Sync,
) -> Result<f64> {
    let (workers, start) = ([context.shared_worker()?, context.shared_worker()?], Barrier::new(2));
    let rates = pinned(2, |cpu| {
        let (worker, peer) = (workers[cpu].clone(), workers[1 - cpu].address());
        let side = Side { endpoint: worker.connect(peer)?, worker, bytes, is_first: cpu == 0 };
        timed(&start, messages, |messages| run(&side, messages))
    })?;
    Ok(rates[1])
}

struct Side {
    worker: SharedWorker,
    endpoint: SharedEndpoint,
    bytes: &'static [u8],
    is_first: bool,
}

impl Side {
    fn room(&self) -> Vec<u8> {
        Vec::with_capacity(self.bytes.len())
    }

    fn ping_pong(&self, messages: usize) -> Result<()> {
        let mut room = self.room();
        for message in 0..messages {
            if message.is_multiple_of(2) == self.is_first {
                self.endpoint.send(TAG, self.bytes).wait()?;
            } else {
                room = self.worker.recv(TAG, room).wait()?.1;
            }
        }
        Ok(())
    }

    async fn ping_pong_async(&self, messages: usize) -> Result<()> {
        let mut room = self.room();
        for message in 0..messages {
            if message.is_multiple_of(2) == self.is_first {
                self.endpoint.send(TAG, self.bytes).await?;
            } else {
                room = self.worker.recv(TAG, room).await?.1;
            }
        }
        Ok(())
    }

    fn stream(&self, messages: usize) -> Result<()> {
        if self.is_first {
            return (0..messages)
                .try_for_each(|_| Ok(self.endpoint.send(TAG, self.bytes).wait().map(drop)?));
        }
        let (mut posted, mut left) = self.post_window(messages);
        while let Some(receive) = posted.pop_front() {
            let (_, room) = receive.wait()?;
            if left.next().is_some() {
                posted.push_back(self.worker.recv(TAG, room));
            }
        }
        Ok(())
    }

    async fn stream_async(&self, messages: usize) -> Result<()> {
        if self.is_first {
            for _ in 0..messages {
                self.endpoint.send(TAG, self.bytes).await?;
            }
            return Ok(());
        }
        let (mut posted, mut left) = self.post_window(messages);
        while let Some(receive) = posted.pop_front() {
            let (_, room) = receive.await?;
            if left.next().is_some() {
                posted.push_back(self.worker.recv(TAG, room));
            }
        }
        Ok(())
    }

    /// The first receives of a stream, and the messages that are left without one.
    fn post_window(
        &self,
        messages: usize,
    ) -> (VecDeque<RecvRequest<Vec<u8>, Shared>>, Range<usize>) {
        let posted = (0..WINDOW.min(messages)).map(|_| self.worker.recv(TAG, self.room()));
        (posted.collect(), WINDOW..messages)
    }

    /// Runs `work` on a runtime of this thread, which also drives the worker.
    fn on_tokio(&self, work: impl Future<Output = Result<()>>) -> Result<()> {
        let runtime = tokio::runtime::Builder::new_current_thread().enable_io().build()?;
        runtime.spawn(self.worker.drive());
        runtime.block_on(work)
    }
}
