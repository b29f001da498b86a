//! Real processes as peers.
//!
//! A peer is this test binary again, running only the test that started it. That test begins with
//! `if let Some(parent) = Parent::of_this_process() { ... }`, and the two talk in lines.

use std::io::{BufRead, BufReader, Write};
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::process::{Child, Command, ExitStatus, Stdio};
use std::str::FromStr;
use std::time::{Duration, Instant};
use std::{env, fmt, fs, thread};

use rustix::process::{Pid, Signal, WaitId, WaitIdOptions, kill_process, waitid};

use super::TIMEOUT;

const ROLE: &str = "UCX_TEST_ROLE";

/// One end of the conversation between a test and its peer.
#[derive(Debug)]
pub struct Lines(BufReader<UnixStream>);

impl Lines {
    pub fn say(&mut self, what: impl fmt::Display) {
        self.0.get_mut().write_all(format!("{what}\n").as_bytes()).unwrap();
    }

    #[track_caller]
    pub fn hear<T: FromStr<Err: fmt::Debug>>(&mut self) -> T {
        let mut line = String::new();
        assert!(self.0.read_line(&mut line).unwrap() > 0, "the other process has gone");
        line.trim_end().parse().unwrap()
    }

    #[track_caller]
    pub fn expect(&mut self, word: &str) {
        assert_eq!(self.hear::<String>(), word);
    }
}

/// The test, as its peer sees it.
#[derive(Debug)]
pub struct Parent {
    pub role: String,
    pub lines: Lines,
}

impl Parent {
    /// `Some` in a process that [`Peer::spawn`] has started.
    pub fn of_this_process() -> Option<Self> {
        let role = env::var(ROLE).ok()?;
        rustix::process::set_parent_process_death_signal(Some(Signal::KILL)).unwrap();
        let socket = std::io::stdin().as_fd().try_clone_to_owned().unwrap();
        Some(Self { role, lines: Lines(BufReader::new(socket.into())) })
    }
}

/// A process that is killed, at the latest, when this is dropped.
#[derive(Debug)]
pub struct Peer {
    child: Child,
    pub lines: Lines,
}

impl Peer {
    /// Runs the current test in a new process, in this role.
    pub fn spawn(role: &str) -> Self {
        Self::spawn_with(role, Command::new(env::current_exe().unwrap()))
    }

    /// The same through `command`, which ends with the path of the test binary.
    pub fn spawn_with(role: &str, mut command: Command) -> Self {
        let (ours, theirs) = UnixStream::pair().unwrap();
        ours.set_read_timeout(Some(4 * TIMEOUT)).unwrap();
        let test = thread::current().name().expect("called on a test's thread").to_owned();
        command.args([&test, "--exact", "--include-ignored", "--nocapture", "--test-threads=1"]);
        command.env(ROLE, role).stdin(OwnedFd::from(theirs)).stdout(Stdio::null());
        Self { child: command.spawn().unwrap(), lines: Lines(BufReader::new(ours)) }
    }

    pub fn pid(&self) -> Pid {
        Pid::from_child(&self.child)
    }

    /// Sends `SIGKILL`, and waits until the process has gone.
    pub fn kill(&mut self) {
        self.child.kill().unwrap();
        self.child.wait().unwrap();
    }

    /// Sends `SIGSTOP`, and waits until the process has stopped.
    #[track_caller]
    pub fn stop(&self) {
        kill_process(self.pid(), Signal::STOP).unwrap();
        self.wait_until_stopped();
    }

    /// Waits for a process that stops itself.
    #[track_caller]
    pub fn wait_until_stopped(&self) {
        let (start, options) = (Instant::now(), WaitIdOptions::STOPPED | WaitIdOptions::NOHANG);
        while waitid(WaitId::Pid(self.pid()), options).expect("the peer has gone").is_none()
            && !self.is_stopped_in_an_unmap()
        {
            assert!(start.elapsed() < 4 * TIMEOUT, "the peer does not stop: {:?}", self.threads());
            thread::sleep(Duration::from_micros(200));
        }
    }

    /// A thread that unmaps watched memory waits for the registration cache's monitor. If that has
    /// stopped, the process stands still, but the kernel never reports it.
    fn is_stopped_in_an_unmap(&self) -> bool {
        let is_unmapping = |place: &String| place.starts_with("userfaultfd_event_wait");
        let is_so = |threads: Vec<String>| {
            threads.iter().any(is_unmapping)
                && threads.iter().all(|place| is_unmapping(place) || place == "do_signal_stop")
        };
        // The monitor may have let an unmap go between the first look at that thread and its own.
        is_so(self.threads()) && is_so(self.threads())
    }

    /// Where in the kernel each of its threads waits.
    fn threads(&self) -> Vec<String> {
        let tasks = fs::read_dir(format!("/proc/{}/task", self.child.id())).into_iter().flatten();
        tasks.filter_map(|task| fs::read_to_string(task.ok()?.path().join("wchan")).ok()).collect()
    }

    pub fn resume(&self) {
        kill_process(self.pid(), Signal::CONT).unwrap();
    }

    /// Waits for the process to end by itself, and checks that its part of the test has passed.
    #[track_caller]
    pub fn finish(mut self) {
        let mut status: Option<ExitStatus> = None;
        let start = Instant::now();
        while status.is_none() && start.elapsed() < 4 * TIMEOUT {
            thread::sleep(Duration::from_millis(1));
            status = self.child.try_wait().unwrap();
        }
        assert!(status.is_some_and(|status| status.success()), "the peer ended with {status:?}");
    }
}

impl Drop for Peer {
    fn drop(&mut self) {
        let _ = (self.child.kill(), self.child.wait());
    }
}
