//! A worker's datagram socket. Through it, peers that keep no socket of their own wake the worker and learn that it
//! is there, and those in another network namespace bring their links.

use std::os::fd::{AsFd, OwnedFd};

use rustix::io::Errno;
use rustix::net::{self, AddressFamily, SendFlags, SocketAddrUnix, SocketType};
use rustix::process::{Pid, PidfdFlags, PidfdGetfdFlags, pidfd_getfd, pidfd_open};
use uct_api::{Error, ErrorKind, WorkerId};

use crate::handshake::{self, SOCKET_FLAGS, WORKER_GONE};

fn socket() -> Result<OwnedFd, Errno> {
    net::socket_with(AddressFamily::UNIX, SocketType::DGRAM, SOCKET_FLAGS, None)
}

fn name_of(worker: WorkerId) -> SocketAddrUnix {
    SocketAddrUnix::new_abstract_name(format!("ucx-shm-mail-{worker}").as_bytes())
        .expect("the name is short")
}

pub(crate) fn open(worker: WorkerId) -> Result<OwnedFd, Error> {
    let bound = socket().and_then(|socket| net::bind(&socket, &name_of(worker)).map(|()| socket));
    bound.map_err(|error| Error::os("listening for shared-memory peers", error))
}

/// It takes a new socket, since one's unread datagrams would keep it from sending more. If that fails, the worker
/// wakes by itself at its next look at its peers.
#[cold]
pub(crate) fn wake(worker: WorkerId) {
    _ = socket()
        .and_then(|socket| net::sendto(socket, &[0], SendFlags::NOSIGNAL, &name_of(worker)));
}

/// Asks whether workers in our network namespace are still there, without waking them.
#[derive(Debug)]
pub(crate) struct Prober(Result<OwnedFd, Errno>);

impl Prober {
    pub(crate) fn new() -> Self {
        Self(socket())
    }

    /// `None` if there is no descriptor to find out.
    pub(crate) fn finds(&self, worker: WorkerId) -> Option<bool> {
        Some(net::connect(self.0.as_ref().ok()?, &name_of(worker)) != Err(Errno::CONNREFUSED))
    }
}

/// Connects to a worker in another network namespace. A name means something only there, so this borrows the
/// worker's own mailbox, which is its `descriptor`, and has that send itself one of a pair of sockets. `None` means
/// that it should be tried again.
pub(crate) fn connect_across(
    worker: WorkerId,
    pid: Pid,
    descriptor: i32,
) -> Result<Option<OwnedFd>, Error> {
    let borrowed = pidfd_open(pid, PidfdFlags::empty())
        .and_then(|process| pidfd_getfd(process, descriptor, PidfdGetfdFlags::empty()));
    let mailbox = borrowed.map_err(|error| match error {
        Errno::SRCH | Errno::BADF => WORKER_GONE,
        _ => Error::os("reaching a peer in another network namespace with pidfd_getfd", error)
            .with_kind(ErrorKind::Unreachable),
    })?;
    if net::getsockname(&mailbox).ok() != Some(name_of(worker).into()) {
        return Err(WORKER_GONE);
    }
    let failed = |error| Error::os("connecting to the worker", error);
    let (ours, theirs) =
        net::socketpair(AddressFamily::UNIX, SocketType::SEQPACKET, SOCKET_FLAGS, None)
            .map_err(failed)?;
    match handshake::send_to(&mailbox, Some(&name_of(worker)), &[0], &[theirs.as_fd()]) {
        Ok(()) => Ok(Some(ours)),
        Err(Errno::TOOMANYREFS | Errno::AGAIN) => Ok(None),
        Err(error) => Err(failed(error)),
    }
}
