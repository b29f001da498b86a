//! A job that stays up, and works only when it is its turn.
//!
//! Each rank connects to the Unix socket that `COMPARE_SOCKET` names, and says `PID LIBRARY`. For each line
//! `KIND BYTES UNTIMED TIMED` it then takes so many steps of that kind, and answers `MESSAGES NANOSECONDS`.

use std::fs;
use std::io::{BufRead, BufReader, ErrorKind, Write};
use std::os::unix::net::{UnixListener, UnixStream};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};

use super::cases::Case;
use crate::process::Process;
use crate::scratch::Scratch;

/// The timed part of a turn, in nanoseconds. As many steps before it warm the caches up.
const TURN: f64 = 3e6;
/// A step that takes longer than this needs no warming up.
const LONG_STEP: f64 = 10.0 * TURN;
const TIMEOUT: Duration = Duration::from_secs(120);

/// How to start a contender.
pub(super) struct Entry {
    pub(super) name: &'static str,
    pub(super) command: Command,
    /// The libucp that it must report. The loader only warns of one that it cannot preload.
    pub(super) library: Option<PathBuf>,
}

struct Rank {
    pid: u32,
    socket: BufReader<UnixStream>,
}

pub(super) struct Contender {
    ranks: Vec<Rank>,
    process: Process,
    /// Nanoseconds a step of the current case, once that is known.
    step: Option<f64>,
}

impl Contender {
    pub(super) fn start(entry: &mut Entry, count: usize) -> Result<Self> {
        let folder = Scratch::new(&std::env::temp_dir().join("ucx-compare"))?;
        let path = folder.path().join("socket");
        let listener = UnixListener::bind(&path)?;
        listener.set_nonblocking(true)?;
        entry.command.env("COMPARE_SOCKET", &path).env("COMPARE_RANKS", count.to_string());
        let mut process = Process::start(&mut entry.command)?.within(TIMEOUT);
        let mut ranks = Vec::new();
        while ranks.len() < count {
            match listener.accept() {
                Ok((socket, _)) => ranks.push(Rank::greet(socket, entry.library.as_deref())?),
                Err(error) if error.kind() == ErrorKind::WouldBlock => {
                    process.ensure_running()?;
                    process.pause()?;
                }
                Err(error) => return Err(error).context("cannot accept a rank"),
            }
        }
        Ok(Self { ranks, process, step: None })
    }

    /// Finds out how many steps of a new case fill a turn.
    pub(super) fn prepare(&mut self, case: &Case) -> Result<()> {
        self.step = None;
        for _ in 0..5 {
            self.turn(case)?;
            if self.step.is_some_and(|step| step > 10.0 * LONG_STEP) {
                break;
            }
        }
        Ok(())
    }

    /// Takes a turn, and returns the messages a second.
    pub(super) fn turn(&mut self, case: &Case) -> Result<f64> {
        let timed = self.step.map_or(1.0, |step| (TURN / step).ceil());
        let untimed = if self.step.is_some_and(|step| step < LONG_STEP) { timed } else { 0.0 };
        let order = format!("{} {} {untimed} {timed}\n", case.kind, case.size);
        let (messages, nanoseconds) = self.ask_all(&order).or_else(|error| {
            std::thread::sleep(Duration::from_millis(500));
            self.process.ensure_running().and(Err(error))
        })?;
        self.step = Some(nanoseconds / timed);
        Ok(messages * 1e9 / nanoseconds)
    }

    /// The job is as slow as its slowest rank.
    fn ask_all(&mut self, order: &str) -> Result<(f64, f64)> {
        for rank in &mut self.ranks {
            rank.socket.get_mut().write_all(order.as_bytes())?;
        }
        self.ranks.iter_mut().try_fold((0.0, 0.0), |(_, longest), rank| {
            let (messages, nanoseconds) = read_pair(&mut rank.socket)?;
            Ok((messages.parse()?, nanoseconds.parse::<f64>()?.max(longest)))
        })
    }

    /// The bytes of shared memory that its ranks have touched, each counted once.
    pub(super) fn shared_memory(&self) -> Result<f64> {
        let of_rank = |rank: &Rank| {
            let text = fs::read_to_string(format!("/proc/{}/smaps_rollup", rank.pid))?;
            let line = text.lines().find_map(|line| line.strip_prefix("Pss_Shmem:"));
            let kib = line.context("the kernel reports no Pss_Shmem")?.trim_end_matches("kB");
            Ok(kib.trim().parse::<f64>()? * 1024.0)
        };
        self.ranks.iter().map(of_rank).sum()
    }

    /// Lets the job end by itself, so that it leaves nothing behind.
    pub(super) fn finish(self) -> Result<()> {
        drop(self.ranks);
        self.process.within(TIMEOUT).finish().map(drop)
    }
}

impl Rank {
    fn greet(socket: UnixStream, wanted: Option<&Path>) -> Result<Self> {
        socket.set_read_timeout(Some(TIMEOUT))?;
        let mut socket = BufReader::new(socket);
        let (pid, library) = read_pair(&mut socket)?;
        if let Some(wanted) = wanted {
            let is_it = fs::canonicalize(&library).ok() == Some(fs::canonicalize(wanted)?);
            ensure!(is_it, "a rank runs on {library}, not on {}", wanted.display());
        }
        Ok(Self { pid: pid.parse()?, socket })
    }
}

fn read_pair(socket: &mut impl BufRead) -> Result<(String, String)> {
    let mut line = String::new();
    socket.read_line(&mut line).context("a rank does not answer")?;
    match line.trim_end().split_once(' ') {
        Some((first, second)) => Ok((first.to_owned(), second.to_owned())),
        None => bail!("a rank has ended"),
    }
}
