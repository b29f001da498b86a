//! The guests of one boot, which run scripts side by side.

use std::net::Ipv4Addr;
use std::sync::mpsc::{self, Receiver};
use std::time::{Duration, Instant};
use std::{env, fmt, fs};

use anyhow::{Context, Result, bail, ensure};

use super::guest::{Event, Guest};
use super::image::Image;
use super::shell::quote;
use crate::cargo;
use crate::scratch::Scratch;

const BOOT_TIMEOUT: Duration = Duration::from_secs(120);
/// How long a script may outlast its peer's failure, for which it is probably waiting.
const GRACE: Duration = Duration::from_secs(10);

/// The address of guest 1 or 2, in a range that is reserved for examples.
pub(crate) fn address(host: usize) -> Ipv4Addr {
    Ipv4Addr::new(192, 0, 2, host as u8)
}

/// What to boot.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Machine<'a> {
    /// Its packets never leave Soft-RoCE, so netem could not touch them.
    One,
    /// Each applies `netem`, such as `loss 2%`, to what it sends.
    Two { netem: Option<&'a str> },
}

impl fmt::Display for Machine<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::One => write!(f, "one guest"),
            Self::Two { netem: None } => write!(f, "two guests"),
            Self::Two { netem: Some(netem) } => write!(f, "two guests with {netem}"),
        }
    }
}

/// When the scripts' output is shown.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Echo {
    Live,
    OnFailure,
}

/// How a script ended, and all that it printed.
#[derive(Clone, Debug, Default)]
struct Run {
    status: Option<u8>,
    output: String,
}

pub(crate) struct Cluster {
    /// Empty once a guest has crashed or hung. Dropped before the folder that they use.
    guests: Vec<Guest>,
    events: Receiver<(usize, Event)>,
    folder: Scratch,
    runs: u32,
}

impl Cluster {
    /// Returns when every guest's `rxe0` is ready.
    pub(crate) fn boot(machine: Machine<'_>) -> Result<Self> {
        let home = cargo::workspace()?.target_directory.join("vm");
        let image = Image::prepare(&home)?;
        let start = Instant::now();
        let folder = Scratch::new(&home)?;
        fs::create_dir(folder.path().join("common"))?;
        let (hosts, netem) = match machine {
            Machine::One => (1, None),
            Machine::Two { netem } => (2, netem),
        };
        let (sender, events) = mpsc::channel();
        let guests = (1..=hosts)
            .map(|host| Guest::start(&image, folder.path(), (host, hosts), sender.clone()))
            .collect::<Result<_>>()?;
        let mut cluster = Self { guests, events, folder, runs: 0 };

        let netem = quote(netem.unwrap_or_default());
        let script = format!("HOSTS={hosts} NETEM={netem}\n{}", include_str!("network.sh"));
        let outcome = cluster.run(&script, BOOT_TIMEOUT, Echo::OnFailure);
        outcome.with_context(|| format!("cannot boot {machine}"))?;
        eprintln!("Booted {machine} in {:.1?}", start.elapsed());
        Ok(cluster)
    }

    /// Whether it can run another script. A mere failure of the last one leaves it so.
    pub(crate) fn is_running(&self) -> bool {
        !self.guests.is_empty()
    }

    /// Runs a Bash script in every guest, and returns the output of each if all succeed.
    ///
    /// The script has our `PATH`, `HOST`, `ADDR`, `PEER`, and an empty folder in `COMMON`.
    pub(crate) fn run(&mut self, script: &str, limit: Duration, echo: Echo) -> Result<Vec<String>> {
        ensure!(self.is_running(), "the guests have been stopped");
        self.runs += 1;
        fs::create_dir(self.folder.path().join(format!("common/{}", self.runs)))?;
        let path = quote(&env::var("PATH").context("cannot read PATH")?);
        let hosts = self.guests.len();
        for (guest, host) in self.guests.iter_mut().zip(1..) {
            let (own, peer) = (address(host), address(hosts + 1 - host));
            guest.send(&format!(
                "export PATH={path}:$PATH COMMON=/run/common/{}
                 export HOST={host} ADDR={own} PEER={peer}
                 {script}",
                self.runs
            ));
        }

        let mut runs = vec![Run::default(); hosts];
        let interruption = self.collect(&mut runs, limit, echo).err();
        let mut problems = Vec::from_iter(interruption.as_ref().map(ToString::to_string));
        for ((run, guest), host) in runs.iter().zip(&self.guests).zip(1..) {
            match run.status {
                Some(0) => continue,
                Some(status) => problems.push(format!("host {host} ended with status {status}")),
                None => problems.push(format!(
                    "host {host} did not finish; its console ends:\n{}",
                    guest.console_tail()
                )),
            }
            if echo == Echo::OnFailure {
                problems.push(format!("host {host} printed:\n{}", run.output));
            }
        }
        if interruption.is_some() {
            self.guests.clear();
        }
        ensure!(problems.is_empty(), "{}", problems.join("\n"));
        Ok(runs.into_iter().map(|run| run.output).collect())
    }

    /// Fills in `runs` until every script has ended.
    fn collect(&self, runs: &mut [Run], limit: Duration, echo: Echo) -> Result<()> {
        let start = Instant::now();
        let mut deadline = start + limit;
        while runs.iter().any(|run| run.status.is_none()) {
            // Checked apart from the wait, which never times out while output keeps coming.
            let left = deadline.checked_duration_since(Instant::now());
            let event = left.and_then(|left| self.events.recv_timeout(left).ok());
            match event.with_context(|| format!("gave up after {:.0?}", start.elapsed()))? {
                (host, Event::Line(line)) => {
                    match (echo, runs.len()) {
                        (Echo::Live, 1) => println!("{line}"),
                        (Echo::Live, _) => println!("[{host}] {line}"),
                        (Echo::OnFailure, _) => {}
                    }
                    runs[host - 1].output.extend([&line, "\n"]);
                }
                (host, Event::Exit(status)) => {
                    runs[host - 1].status = Some(status);
                    if status != 0 {
                        deadline = deadline.min(Instant::now() + GRACE);
                    }
                }
                (host, Event::Gone) => {
                    runs[host - 1].status = None;
                    bail!("host {host} crashed");
                }
            }
        }
        Ok(())
    }
}
