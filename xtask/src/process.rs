//! A child process that cannot run for ever, or outlive its use.

use std::io::Read;
use std::net::{Ipv4Addr, TcpListener};
use std::process::{Child, Command, Stdio};
use std::sync::mpsc::{self, Receiver};
use std::time::{Duration, Instant};
use std::{env, fs, thread};

use anyhow::{Context, Result, bail, ensure};
use rustix::process::{Pid, Signal, kill_process};

const TIMEOUT: Duration = Duration::from_secs(60);
/// Long, since every look takes a CPU from what is being measured.
const POLL_INTERVAL: Duration = Duration::from_millis(25);
/// How long to wait for more output after the end, since an orphan may keep a pipe open.
const LAST_WORDS: Duration = Duration::from_secs(2);

pub(crate) struct Process {
    child: Child,
    command: String,
    start: Instant,
    limit: Duration,
    /// Standard output and standard error, in pieces.
    pipes: [Receiver<Vec<u8>>; 2],
}

impl Process {
    pub(crate) fn start(command: &mut Command) -> Result<Self> {
        let child =
            command.stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn();
        let command = format!("{command:?}");
        let mut child = child.with_context(|| format!("cannot run {command}"))?;
        let stdout = child.stdout.take().context("a child has no standard output")?;
        let stderr = child.stderr.take().context("a child has no standard error")?;
        let pipes = [collect(stdout), collect(stderr)];
        Ok(Self { child, command, start: Instant::now(), limit: TIMEOUT, pipes })
    }

    /// Gives it `limit` from now, in place of a minute from its start.
    pub(crate) fn within(mut self, limit: Duration) -> Self {
        self.start = Instant::now();
        self.limit = limit;
        self
    }

    /// Asks the kernel, since a trial connection would be taken for the client.
    pub(crate) fn wait_for_listener(&mut self, port: u16) -> Result<()> {
        while !is_listening(port)? {
            self.ensure_running()?;
            self.pause()?;
        }
        Ok(())
    }

    pub(crate) fn ensure_running(&mut self) -> Result<()> {
        let Some(status) = self.child.try_wait()? else { return Ok(()) };
        let output = self.output().concat();
        bail!("{} ended early, with {status}:\n{output}", self.command);
    }

    /// Waits for the process to succeed, and returns its standard output.
    pub(crate) fn finish(self) -> Result<String> {
        let [stdout, _] = self.finish_with_errors()?;
        Ok(stdout)
    }

    /// Waits for the process to succeed, and returns its standard output and standard error.
    pub(crate) fn finish_with_errors(mut self) -> Result<[String; 2]> {
        loop {
            if let Some(status) = self.child.try_wait()? {
                let (output, command) = (self.output(), &self.command);
                ensure!(status.success(), "{command} ended with {status}:\n{}", output.concat());
                return Ok(output);
            }
            self.pause()?;
        }
    }

    /// Waits a little, unless its time is up.
    pub(crate) fn pause(&mut self) -> Result<()> {
        if self.start.elapsed() > self.limit {
            self.kill();
            let output = self.output().concat();
            bail!("{} took more than {:?}:\n{output}", self.command, self.limit);
        }
        thread::sleep(POLL_INTERVAL);
        Ok(())
    }

    fn output(&self) -> [String; 2] {
        self.pipes.each_ref().map(|pipe| {
            let deadline = Instant::now() + LAST_WORDS;
            let next = || pipe.recv_timeout(deadline.checked_duration_since(Instant::now())?).ok();
            let bytes: Vec<u8> = std::iter::from_fn(next).flatten().collect();
            String::from_utf8_lossy(&bytes).into_owned()
        })
    }

    /// Ends its descendants too. A process group would miss the ranks that a launcher puts in
    /// groups of their own, and would keep Ctrl-C from the rest.
    fn kill(&mut self) {
        if matches!(self.child.try_wait(), Ok(None)) {
            // These fail only for one that has gone already.
            for pid in family(Pid::from_child(&self.child)) {
                let _ = kill_process(pid, Signal::KILL);
            }
            let _ = self.child.wait();
        }
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        self.kill();
    }
}

/// Runs a command that must succeed, and returns its standard output.
pub(crate) fn run(command: &mut Command) -> Result<String> {
    Process::start(command)?.finish()
}

/// Runs a command that must succeed, for as long as it takes, and lets it speak to the user.
pub(crate) fn show(command: &mut Command) -> Result<()> {
    let status = command.status().with_context(|| format!("cannot run {command:?}"))?;
    ensure!(status.success(), "{command:?} ended with {status}");
    Ok(())
}

/// Keeps our own variables whose names start with one of `prefixes` from the command.
pub(crate) fn forget_variables(command: &mut Command, prefixes: &[&str]) {
    for (name, _) in env::vars_os() {
        if prefixes.iter().any(|prefix| name.as_encoded_bytes().starts_with(prefix.as_bytes())) {
            command.env_remove(name);
        }
    }
}

pub(crate) fn free_port() -> Result<u16> {
    Ok(TcpListener::bind((Ipv4Addr::LOCALHOST, 0))?.local_addr()?.port())
}

fn is_listening(port: u16) -> Result<bool> {
    const LISTEN: &str = "0A";
    let sockets = fs::read_to_string("/proc/net/tcp").context("cannot read /proc/net/tcp")?;
    let port = format!(":{port:04X}");
    Ok(sockets.lines().any(|line| {
        let fields: Vec<&str> = line.split_whitespace().collect();
        matches!(fields[..], [_, local, _, LISTEN, ..] if local.ends_with(&port))
    }))
}

/// `root` and all that descend from it.
fn family(root: Pid) -> Vec<Pid> {
    let parse = |text: &str| Pid::from_raw(text.parse().ok()?);
    let with_parent = |entry: fs::DirEntry| {
        let pid = parse(entry.file_name().to_str()?)?;
        let status = fs::read_to_string(entry.path().join("status")).ok()?;
        Some((pid, parse(status.lines().find_map(|line| line.strip_prefix("PPid:"))?.trim())?))
    };
    let all: Vec<(Pid, Pid)> =
        fs::read_dir("/proc").into_iter().flatten().flatten().filter_map(with_parent).collect();
    let (mut family, mut next) = (vec![root], 0);
    while let Some(&member) = family.get(next) {
        family.extend(all.iter().filter(|(_, parent)| *parent == member).map(|(pid, _)| pid));
        next += 1;
    }
    family
}

fn collect(mut pipe: impl Read + Send + 'static) -> Receiver<Vec<u8>> {
    let (sender, receiver) = mpsc::channel();
    thread::spawn(move || {
        let mut buffer = [0; 4096];
        while let Ok(length @ 1..) = pipe.read(&mut buffer) {
            if sender.send(buffer[..length].to_vec()).is_err() {
                break;
            }
        }
    });
    receiver
}

#[cfg(test)]
mod tests;
