//! PMI 1, as MPICH's `mpiexec` speaks it: lines of `key=value` on an inherited socket.
//!
//! The address goes through its name service. Its key-value store would take a barrier, and could not say who is missing.

use std::fs::File;
use std::io::{BufRead, BufReader, Write};
use std::os::fd::{BorrowedFd, RawFd};
use std::time::Instant;

use ucp_worker::Address;

use super::{Launcher, parse_address, poll};
use crate::JobError;

/// A published value may have 255 characters.
const PART: usize = 200;
/// Ends the last part.
const END: char = '.';

pub(super) struct Pmi {
    socket: BufReader<File>,
    job: String,
}

fn failed(cause: impl std::fmt::Display) -> JobError {
    JobError::Setup(format!("talking to the launcher on PMI_FD: {cause}"))
}

impl Pmi {
    pub(super) fn start(descriptor: RawFd) -> Result<Self, JobError> {
        // SAFETY: the launcher has left it open for this, and it is only duplicated.
        let socket = (descriptor >= 0)
            .then(|| unsafe { BorrowedFd::borrow_raw(descriptor) })
            .ok_or_else(|| failed("it is negative"))?;
        let socket = BufReader::new(socket.try_clone_to_owned().map_err(failed)?.into());
        let mut this = Self { socket, job: String::new() };
        this.ask("init pmi_version=1 pmi_subversion=1", "cmd")?;
        this.job =
            this.ask("get_my_kvsname", "kvsname")?.ok_or_else(|| failed("the job has no name"))?;
        Ok(this)
    }

    /// Gives the answer's value for `key`, unless the answer is a refusal.
    fn ask(&mut self, command: &str, key: &str) -> Result<Option<String>, JobError> {
        let mut answer = String::new();
        self.socket.get_mut().write_all(format!("cmd={command}\n").as_bytes()).map_err(failed)?;
        if self.socket.read_line(&mut answer).map_err(failed)? == 0 {
            return Err(failed("it has closed the socket"));
        }
        let value = |key: &str| {
            answer.split_whitespace().find_map(|pair| pair.strip_prefix(key)?.strip_prefix('='))
        };
        Ok(value(key).filter(|_| value("rc").is_none_or(|code| code == "0")).map(str::to_owned))
    }
}

impl Launcher for Pmi {
    fn publish(&mut self, address: &Address) -> Result<(), JobError> {
        let text: Vec<char> = address.to_string().chars().chain([END]).collect();
        for (index, part) in text.chunks(PART).enumerate() {
            let command = format!(
                "publish_name service=ucx-{}-{index} port={}",
                self.job,
                String::from_iter(part)
            );
            self.ask(&command, "cmd")?
                .ok_or_else(|| failed("it publishes no names; under srun, use --mpi=pmix"))?;
        }
        Ok(())
    }

    fn look_up(&mut self, deadline: Instant) -> Result<Option<Address>, JobError> {
        let (mut text, mut index) = (String::new(), 0);
        while !text.ends_with(END) {
            let command = format!("lookup_name service=ucx-{}-{index}", self.job);
            let Some(part) = poll(deadline, || self.ask(&command, "port"))? else {
                return Ok(None);
            };
            text += &part;
            index += 1;
        }
        parse_address(text.trim_end_matches(END)).map(Some)
    }
}

/// The launcher takes a process that ends without this for one that has crashed.
impl Drop for Pmi {
    fn drop(&mut self) {
        _ = self.ask("finalize", "cmd");
    }
}
