//! Diagnostics for a denied CMA. The kernel is asked each time, since seccomp can change any time.

use rustix::process::{Pid, getpid};
use uct_api::LinkId;

use super::Iface;
use super::connecting::Setup;
use crate::process;

const INSTEAD: &str = "long messages come only through the ring, as the sender or its helper thread \
                       copies them";

/// A process may always read itself, unless the call itself is filtered.
pub(super) fn of_this_process() -> Option<String> {
    denied(getpid(), "allow the call in the container's seccomp profile")
}

fn denied(pid: Pid, fix: &str) -> Option<String> {
    let error = process::denial(pid)?;
    Some(format!("process_vm_readv is denied: {error}; {INSTEAD}; to use it, {fix}"))
}

impl Iface {
    pub(super) fn fallback_of(&mut self, link: LinkId) -> Option<String> {
        let state = self.links.get(link).filter(|state| state.error.is_none())?;
        match state.process {
            Some(id) => of_this_process().or_else(|| {
                let fix = "set kernel.yama.ptrace_scope=0, or give the process CAP_SYS_PTRACE";
                denied(self.processes.get_mut(id).pid, fix)
            }),
            None if matches!(state.setup, Setup::Connecting(..)) => None,
            None => Some(format!(
                "process_vm_readv cannot be used, since the peer is in another PID namespace or \
                 pidfd_open is denied; {INSTEAD}, and windows are reached by messages"
            )),
        }
    }
}
