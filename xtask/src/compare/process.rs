//! A child process that cannot run for ever, or outlive its use.

use std::io::Read;
use std::process::{Child, Command, Stdio};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail, ensure};

const TIMEOUT: Duration = Duration::from_secs(60);
/// Long, since every look takes a CPU from what is being measured.
const POLL_INTERVAL: Duration = Duration::from_millis(25);

pub(super) struct Process {
    child: Child,
    command: String,
    deadline: Instant,
    /// Collect standard output and standard error.
    readers: Vec<JoinHandle<String>>,
}

impl Process {
    pub(super) fn start(command: &mut Command) -> Result<Self> {
        let child =
            command.stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn();
        let command = format!("{command:?}");
        let mut child = child.with_context(|| format!("cannot run {command}"))?;
        let readers = [child.stdout.take().map(collect), child.stderr.take().map(collect)];
        let readers = readers.into_iter().flatten().collect();
        Ok(Self { child, command, deadline: Instant::now() + TIMEOUT, readers })
    }

    /// Waits until the running process has made `ready` true.
    pub(super) fn wait_until(&mut self, ready: impl Fn() -> Result<bool>) -> Result<()> {
        while !ready()? {
            if let Some(status) = self.child.try_wait()? {
                let output = self.output().concat();
                bail!("{} ended early, with {status}:\n{output}", self.command);
            }
            self.pause()?;
        }
        Ok(())
    }

    /// Waits for the process to succeed, and returns its standard output.
    pub(super) fn finish(mut self) -> Result<String> {
        loop {
            if let Some(status) = self.child.try_wait()? {
                let mut output = self.output();
                ensure!(
                    status.success(),
                    "{} ended with {status}:\n{}",
                    self.command,
                    output.concat()
                );
                return Ok(output.swap_remove(0));
            }
            self.pause()?;
        }
    }

    fn pause(&self) -> Result<()> {
        ensure!(Instant::now() < self.deadline, "{} took more than {TIMEOUT:?}", self.command);
        thread::sleep(POLL_INTERVAL);
        Ok(())
    }

    fn output(&mut self) -> Vec<String> {
        self.readers.drain(..).map(|reader| reader.join().unwrap_or_default()).collect()
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        // These fail only if it has gone already.
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}

fn collect(mut pipe: impl Read + Send + 'static) -> JoinHandle<String> {
    thread::spawn(move || {
        let mut bytes = Vec::new();
        // What came before an error is still worth showing.
        let _ = pipe.read_to_end(&mut bytes);
        String::from_utf8_lossy(&bytes).into_owned()
    })
}
