//! The transport's address: what two workers must have in common, and where a peer finds the worker's descriptors.

use std::os::fd::{AsRawFd, OwnedFd};

use rustix::process::{Pid, geteuid, getpid};
use uct_api::{Error, ErrorKind};
use zerocopy::{FromBytes, Immutable, IntoBytes};

use crate::handshake::{OTHER_VERSION, VERSION};

#[derive(Clone, Copy, Debug, PartialEq, Eq, FromBytes, IntoBytes, Immutable)]
#[repr(C)]
pub(crate) struct Address {
    version: u32,
    pub(crate) user: u32,
    boot: [u8; 16],
    network_namespace: u32,
    ipc_namespace: u32,
    pid_namespace: u32,
    pid: u32,
    pub(crate) doorbell: i32,
    pub(crate) mailbox: i32,
}

impl Address {
    /// Without `/proc` the unknown parts are zero, and connecting finds out.
    pub(crate) fn of_this_thread(doorbell: &OwnedFd, mailbox: &OwnedFd) -> Self {
        let boot = std::fs::read_to_string("/proc/sys/kernel/random/boot_id").unwrap_or_default();
        let namespace = |kind| {
            rustix::fs::stat(format!("/proc/thread-self/ns/{kind}"))
                .map_or(0, |info| info.st_ino as u32)
        };
        Self {
            version: VERSION.into(),
            user: geteuid().as_raw(),
            boot: u128::from_str_radix(&boot.trim().replace('-', ""), 16)
                .unwrap_or(0)
                .to_le_bytes(),
            network_namespace: namespace("net"),
            ipc_namespace: namespace("ipc"),
            pid_namespace: namespace("pid"),
            pid: getpid().as_raw_nonzero().get() as u32,
            doorbell: doorbell.as_raw_fd(),
            mailbox: mailbox.as_raw_fd(),
        }
    }

    /// Reads a peer's, if we can reach that. It also gives the peer's process if that is in another network namespace.
    pub(crate) fn reach(&self, address: &[u8]) -> Result<(Self, Option<Pid>), Error> {
        const DAMAGED: &str = "the shared-memory address is damaged";
        let unreachable = |cause| Err(Error::new(ErrorKind::Unreachable, cause));
        let is_pod = |other: &Self| {
            self.pid_namespace != 0
                && (other.pid_namespace, other.ipc_namespace)
                    == (self.pid_namespace, self.ipc_namespace)
        };
        match Self::read_from_bytes(address) {
            _ if u32::read_from_prefix(address)
                .is_ok_and(|(version, _)| version != self.version) =>
            {
                Err(OTHER_VERSION)
            }
            Ok(other) if other.doorbell < 0 || other.mailbox < 0 => unreachable(DAMAGED),
            Ok(other) if other.boot != self.boot => unreachable("the peer is on another host"),
            Ok(other) if other.user != self.user => unreachable("the peer runs as another user"),
            Ok(other) if other.network_namespace == self.network_namespace => Ok((other, None)),
            Ok(other) => match i32::try_from(other.pid)
                .ok()
                .and_then(Pid::from_raw)
                .filter(|_| is_pod(&other))
            {
                None => unreachable(
                    "the peer is in another network namespace, and another of IPC or PIDs",
                ),
                pid => Ok((other, pid)),
            },
            Err(_) => unreachable(DAMAGED),
        }
    }
}
