//! The proof that a job ran on our library, from the lines that it wrote to `UCX_USAGE_LOG`.

use std::collections::BTreeSet;

use anyhow::{Context, Result, anyhow, bail, ensure};

use super::cases::Transport;

/// A host's number and a process id on it.
type Process = (usize, u32);

/// What a job's workers reported. A process may have several.
#[derive(Debug, Default)]
struct Usage {
    connected: BTreeSet<Process>,
    finished: BTreeSet<Process>,
    bytes: u64,
    transports: BTreeSet<String>,
}

/// What the log must show.
pub(super) struct Expected {
    pub(super) processes: usize,
    /// How many of them destroy their workers.
    pub(super) finished: usize,
    /// The least that they sent and received, together.
    pub(super) bytes: u64,
    pub(super) transport: Transport,
}

impl Expected {
    pub(super) fn new(processes: usize, bytes: u64, transport: Transport) -> Self {
        Self { processes, finished: processes, bytes, transport }
    }

    /// `logs` has one for each host.
    pub(super) fn check(&self, logs: &[String]) -> Result<()> {
        let outcome = Usage::parse(logs).and_then(|usage| self.compare(&usage));
        outcome.map_err(|error| anyhow!("{error:#}; the usage log is:\n{}", logs.concat()))
    }

    fn compare(&self, usage: &Usage) -> Result<()> {
        let Self { processes, finished, bytes, transport } = *self;
        let connected = usage.connected.len();
        ensure!(connected == processes, "{connected} processes connected, not {processes}");
        let ended = usage.finished.intersection(&usage.connected).count();
        ensure!(ended == finished, "{ended} processes destroyed a worker, not {finished}");
        ensure!(usage.bytes >= bytes, "the library moved {} bytes of {bytes}", usage.bytes);
        let used: Vec<&String> = usage.transports.iter().filter(|name| *name != "self").collect();
        ensure!(used == transport.carriers, "it used {used:?}, not {:?}", transport.carriers);
        Ok(())
    }
}

impl Usage {
    fn parse(logs: &[String]) -> Result<Self> {
        let mut usage = Self::default();
        for (host, log) in logs.iter().enumerate() {
            for line in log.lines() {
                usage.add(host, line).with_context(|| format!("cannot understand {line:?}"))?;
            }
        }
        Ok(usage)
    }

    fn add(&mut self, host: usize, line: &str) -> Result<()> {
        match line.split(' ').collect::<Vec<_>>()[..] {
            ["pid", pid, "connected"] => {
                self.connected.insert((host, pid.parse()?));
            }
            ["pid", pid, "sent", sent, "received", received, "transports", transports] => {
                self.finished.insert((host, pid.parse()?));
                self.bytes += sent.parse::<u64>()? + received.parse::<u64>()?;
                let names = transports.split(',').filter(|name| *name != "none");
                self.transports.extend(names.map(str::to_owned));
            }
            _ => bail!("it is neither kind of line"),
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests;
