//! This program again, as a server.

use std::io::{BufRead, BufReader};
use std::process::{Child, Command, Stdio};
use std::time::Duration;
use std::{env, fs};

use anyhow::{Context, Result};

pub struct Server(Child);

impl Server {
    /// Also gives the line that it prints once it is ready.
    pub fn start(arguments: &[&str]) -> Result<(Self, String)> {
        let mut this =
            Self(Command::new(env::current_exe()?).args(arguments).stdout(Stdio::piped()).spawn()?);
        let line = this.0.stdout.as_mut().and_then(|output| BufReader::new(output).lines().next());
        Ok((this, line.context("the server has ended")??))
    }

    pub fn pid(&self) -> u32 {
        self.0.id()
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        _ = self.0.kill().and_then(|()| self.0.wait());
    }
}

/// That of all its threads.
pub fn processor_time(pid: u32) -> Result<Duration> {
    let of_thread = |thread: std::io::Result<fs::DirEntry>| {
        let statistics = fs::read_to_string(thread?.path().join("schedstat"))?;
        Ok(Duration::from_nanos(statistics.split(' ').next().unwrap_or_default().parse()?))
    };
    fs::read_dir(format!("/proc/{pid}/task"))?.map(of_thread).sum()
}
