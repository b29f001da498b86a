//! The Rust API as a contender of `cargo xtask compare`: two ranks on pinned threads, with the kinds and the
//! protocol of `xtask/src/compare`. Run by itself, it prints the rate of each kind for 8 bytes.

use std::cell::Cell;
use std::io::{BufRead, BufReader, Write};
use std::os::unix::net::UnixStream;
use std::rc::Rc;
use std::sync::{Barrier, OnceLock};
use std::time::Instant;
use std::{env, process, thread};

use anyhow::{Context as _, Result, bail};
use rustix::thread::{CpuSet, sched_setaffinity};
use ucx_facade::{
    Address, Blocks, Context, Deadline, Endpoint, Local, Notification, RecvRequest, RemoteWindow,
    Rights, Shared, Threading, Window, Worker,
};

const KINDS: [&str; 8] =
    ["lat", "bw", "both_bw", "early_bw", "sync_lat", "sync_bw", "am_lat", "am_bw"];
const DATA: u64 = 0;
const SIGNAL: u64 = 1;
const HANDLER: u16 = 1;
const WINDOW: usize = 64;
/// How many blocks a list has, and of how many in each rank's memory.
const BLOCKS: usize = 4096;
const SLOTS: usize = 2 * BLOCKS;

static ADDRESSES: [OnceLock<Address>; 2] = [const { OnceLock::new() }; 2];
static WINDOW_OF_BLOCKS: OnceLock<Window> = OnceLock::new();
static MEETING: Barrier = Barrier::new(2);

fn main() {
    thread::scope(|scope| {
        for rank in 0..2 {
            scope.spawn(move || {
                // The other rank would wait for ever.
                if let Err(error) = run_rank(rank) {
                    eprintln!("rank {rank}: {error:#}");
                    process::exit(1);
                }
            });
        }
    });
}

fn run_rank(rank: usize) -> Result<()> {
    let mut cpus = CpuSet::new();
    cpus.set(rank);
    sched_setaffinity(None, &cpus).context("cannot be pinned")?;
    let context = Context::builder().net_devices("lo").build()?;
    match env::var("COMPARE_WORKER").as_deref() {
        Ok("multi") => {
            Rank::new(rank, &context, context.shared_worker()?)?.take_turns(Rank::repeat)
        }
        Ok("sleep") => {
            let this = Rank::new(rank, &context, context.shared_worker()?)?;
            let runtime = tokio::runtime::Builder::new_current_thread().enable_io().build()?;
            runtime.spawn(this.worker.drive());
            this.take_turns(|this, kind, steps| runtime.block_on(this.repeat_async(kind, steps)))
        }
        _ => {
            let this = Rank::new(rank, &context, context.worker()?)?;
            this.set_handler();
            this.take_turns(Rank::repeat)
        }
    }
}

struct Rank<M: Threading> {
    is_first: bool,
    worker: Worker<M>,
    peer: Endpoint<M>,
    bytes: &'static [u8],
    rooms: Vec<Vec<u8>>,
    posted: Vec<RecvRequest<Vec<u8>, M>>,
    /// Active messages that were handled, less those that were awaited.
    handled: Rc<Cell<usize>>,
    context: Context,
    blocks: Option<(RemoteWindow<M>, Blocks<Vec<u8>>)>,
}

impl<M: Threading> Rank<M> {
    fn new(rank: usize, context: &Context, worker: Worker<M>) -> Result<Self> {
        ADDRESSES[rank].get_or_init(|| worker.address().clone());
        let peer = worker.connect(ADDRESSES[1 - rank].wait())?;
        let (bytes, rooms, posted, handled) = Default::default();
        Ok(Self {
            is_first: rank == 0,
            worker,
            peer,
            bytes,
            rooms,
            posted,
            handled,
            context: context.clone(),
            blocks: None,
        })
    }

    /// `repeat` takes so many steps of a kind, and returns the messages that they count for.
    fn take_turns(
        mut self,
        repeat: impl Fn(&mut Self, &str, usize) -> Result<usize>,
    ) -> Result<()> {
        let is_first = self.is_first;
        let mut turn = |kind: &str, [size, untimed, timed]: [usize; 3]| {
            if size != self.bytes.len() {
                self.bytes = vec![1; size].leak();
                self.rooms = vec![vec![1; size]; WINDOW];
            }
            MEETING.wait();
            repeat(&mut self, kind, untimed)?;
            let start = Instant::now();
            anyhow::Ok((repeat(&mut self, kind, timed)?, start.elapsed()))
        };
        let Some(path) = env::var_os("COMPARE_SOCKET") else {
            for kind in KINDS {
                let (messages, time) = turn(kind, [8, 10_000, 100_000])?;
                if is_first {
                    println!("{kind}: {:.1} M/s", messages as f64 / time.as_secs_f64() / 1e6);
                }
            }
            return Ok(());
        };
        let mut referee = &UnixStream::connect(path)?;
        writeln!(referee, "{} none", process::id())?;
        for line in BufReader::new(referee).lines() {
            let line = line?;
            let [kind, size, untimed, timed] = line.split(' ').collect::<Vec<_>>()[..] else {
                bail!("{line:?} is no turn");
            };
            let (messages, time) = turn(kind, [size.parse()?, untimed.parse()?, timed.parse()?])?;
            referee.write_all(format!("{messages} {}\n", time.as_nanos()).as_bytes())?;
        }
        Ok(())
    }

    fn repeat(&mut self, kind: &str, steps: usize) -> Result<usize> {
        let step: fn(&mut Self) -> Result<usize> = match kind {
            "lat" => |this| this.ping_pong(Self::send, Self::receive),
            "sync_lat" => |this| this.ping_pong(Self::send_sync, Self::receive),
            "am_lat" => |this| this.ping_pong(Self::send_active, |this| this.await_active(1)),
            "bw" => |this| this.stream(Self::send, Self::receive_window),
            "am_bw" => |this| this.stream(Self::send_active, |this| this.await_active(WINDOW)),
            "sync_bw" => Self::sync_stream,
            "both_bw" => Self::both_ways,
            "early_bw" => Self::early_stream,
            "put_blocks" => |this| this.move_blocks(true),
            "get_blocks" => |this| this.move_blocks(false),
            _ => bail!(
                "there is no kind {kind:?}; the kinds are {KINDS:?}, put_blocks and get_blocks"
            ),
        };
        (0..steps).map(|_| step(self)).sum()
    }

    fn ping_pong(
        &mut self,
        send: impl Fn(&mut Self) -> Result<()>,
        receive: impl Fn(&mut Self) -> Result<()>,
    ) -> Result<usize> {
        for sends in [self.is_first, !self.is_first] {
            if sends { send(self)? } else { receive(self)? }
        }
        Ok(2)
    }

    fn stream(
        &mut self,
        send: impl Fn(&mut Self) -> Result<()>,
        receive_all: impl Fn(&mut Self) -> Result<()>,
    ) -> Result<usize> {
        if self.is_first {
            (0..WINDOW).try_for_each(|_| send(self))?;
        } else {
            receive_all(self)?;
        }
        self.signal(!self.is_first).map(|()| WINDOW)
    }

    fn sync_stream(&mut self) -> Result<usize> {
        if !self.is_first {
            return self.receive_window().map(|()| WINDOW);
        }
        let sends: [_; WINDOW] = std::array::from_fn(|_| self.peer.send_sync(DATA, self.bytes));
        for send in sends {
            send.wait()?;
        }
        Ok(WINDOW)
    }

    fn both_ways(&mut self) -> Result<usize> {
        self.post_window();
        (0..WINDOW).try_for_each(|_| self.send())?;
        self.await_window().map(|()| WINDOW)
    }

    fn early_stream(&mut self) -> Result<usize> {
        if self.is_first {
            (0..WINDOW).try_for_each(|_| self.send())?;
        }
        self.signal(self.is_first)?;
        if !self.is_first {
            (0..WINDOW).try_for_each(|_| self.receive())?;
        }
        self.signal(!self.is_first).map(|()| WINDOW)
    }

    /// Moves scattered blocks between two vectors. The target answers the notification.
    fn move_blocks(&mut self, puts: bool) -> Result<usize> {
        let size = self.bytes.len();
        let scattered = |step| {
            (0..BLOCKS)
                .map(move |index| index * step % SLOTS * size)
                .map(move |start| start..start + size)
        };
        if !self.is_first {
            if WINDOW_OF_BLOCKS.get().is_none() {
                _ = WINDOW_OF_BLOCKS
                    .set(self.context.map_window(vec![1; SLOTS * size], Rights::ReadWrite)?);
            }
            self.await_active(1)?;
            return self.signal(true).map(|()| BLOCKS);
        }
        let (window, here) = match self.blocks.take() {
            Some(made) => made,
            None => (
                self.peer.remote_window(WINDOW_OF_BLOCKS.wait().key())?,
                Blocks::new(vec![1; SLOTS * size], scattered(2711)),
            ),
        };
        let (there, done) = (
            scattered(5003).map(|range| range.start as u64..range.end as u64),
            Some(Notification::new(HANDLER, &[])),
        );
        let here = if puts {
            window.put_blocks(there, here, done).wait()?
        } else {
            window.get_blocks(there, here, done).wait()?
        };
        self.blocks = Some((window, here));
        self.signal(false).map(|()| BLOCKS)
    }

    fn send(&mut self) -> Result<()> {
        Ok(self.peer.send_blocking(DATA, self.bytes, Deadline::NEVER)?)
    }

    fn send_sync(&mut self) -> Result<()> {
        Ok(self.peer.send_sync_blocking(DATA, self.bytes, Deadline::NEVER)?)
    }

    fn send_active(&mut self) -> Result<()> {
        Ok(self.peer.send_active_blocking(HANDLER, &[], self.bytes, Deadline::NEVER)?)
    }

    fn receive(&mut self) -> Result<()> {
        self.worker.recv_blocking(DATA, &mut self.rooms[0], Deadline::NEVER)?;
        Ok(())
    }

    fn post_window(&mut self) {
        self.posted.extend(self.rooms.drain(..).map(|room| self.worker.recv(DATA, room)));
    }

    fn await_window(&mut self) -> Result<()> {
        for receive in self.posted.drain(..) {
            self.rooms.push(receive.wait()?.1);
        }
        Ok(())
    }

    fn receive_window(&mut self) -> Result<()> {
        self.post_window();
        self.await_window()
    }

    fn await_active(&mut self, count: usize) -> Result<()> {
        while self.handled.get() < count {
            self.worker.progress();
        }
        self.handled.set(self.handled.get() - count);
        Ok(())
    }

    fn signal(&mut self, sends: bool) -> Result<()> {
        if sends {
            self.peer.send_blocking(SIGNAL, &[], Deadline::NEVER)?;
        } else {
            self.worker.recv_blocking(SIGNAL, &mut [], Deadline::NEVER)?;
        }
        Ok(())
    }
}

impl Rank<Local> {
    /// The handler copies the data, as a real one would.
    fn set_handler(&self) {
        let (handled, mut room) = (self.handled.clone(), Vec::new());
        self.worker.set_handler(HANDLER, move |message| {
            room.clear();
            room.extend_from_slice(message.data().expect("the messages are short"));
            handled.set(handled.get() + 1);
        });
    }
}

impl Rank<Shared> {
    async fn repeat_async(&mut self, kind: &str, steps: usize) -> Result<usize> {
        let (forth, back) = match kind {
            "lat" => (1, 1),
            "bw" => (WINDOW, 0),
            _ => bail!("under tokio, the kinds are lat and bw"),
        };
        for _ in 0..steps {
            self.pass(self.is_first, forth).await?;
            self.pass(!self.is_first, 1).await?;
        }
        Ok(steps * (forth + back))
    }

    /// Sends or receives so many messages.
    async fn pass(&mut self, sends: bool, count: usize) -> Result<()> {
        if sends {
            for _ in 0..count {
                self.peer.send(DATA, self.bytes).await?;
            }
            return Ok(());
        }
        let rooms = self.rooms.drain(WINDOW - count..);
        self.posted.extend(rooms.map(|room| self.worker.recv(DATA, room)));
        for receive in self.posted.drain(..) {
            self.rooms.push(receive.await?.1);
        }
        Ok(())
    }
}
