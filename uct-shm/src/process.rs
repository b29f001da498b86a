//! Peer processes: detecting their death, and reading their memory (CMA).

use crate::budget::Claim;
use crate::mailbox::Prober;
use crate::window::Directories;
use std::collections::BTreeMap;
use std::io;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::ptr::NonNull;
use std::sync::LazyLock;

use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::process::{Pid, PidfdFlags, pidfd_open};
use slab::Slab;
use uct_api::WorkerId;

/// The process of one remote worker.
#[derive(Debug)]
pub(crate) struct Process {
    worker: WorkerId,
    pub(crate) pid: Pid,
    /// There while descriptors are plenty.
    pidfd: Option<(OwnedFd, Claim)>,
    links: usize,
    /// Whether the kernel has refused to let us read its memory.
    pub(crate) unreadable: bool,
    pub(crate) directories: Directories,
}

impl Process {
    /// Whether the process id still means this process and its program. An `exec` closes `socket`, and the mailbox of
    /// a peer that has none.
    pub(crate) fn is_alive(&self, socket: Option<&OwnedFd>) -> bool {
        let pidfd = self.pidfd().map(|pidfd| PollFd::new(pidfd, PollFlags::IN));
        let mut fds: Vec<_> =
            pidfd.into_iter().chain(socket.map(|it| PollFd::new(it, PollFlags::RDHUP))).collect();
        rustix::io::retry_on_intr(|| poll(&mut fds, Some(&Timespec::default()))) == Ok(0)
            && (socket.is_some() || Prober::new().finds(self.worker) == Some(true))
            && (self.pidfd.is_some() || self.exists())
    }

    /// Whether it runs, or has yet to be waited for.
    pub(crate) fn exists(&self) -> bool {
        rustix::process::test_kill_process(self.pid) != Err(rustix::io::Errno::SRCH)
    }

    pub(crate) fn pidfd(&self) -> Option<&OwnedFd> {
        self.pidfd.as_ref().map(|(pidfd, _)| pidfd)
    }
}

/// Copies from `address` in the process `pid` to `target`.
///
/// # Safety
/// `target` must be writable.
pub(crate) unsafe fn read(pid: Pid, address: u64, target: NonNull<[u8]>) -> io::Result<()> {
    let (pid, mut done) = (pid.as_raw_nonzero().get(), 0);
    while done < target.len() {
        let iov_len = target.len() - done;
        let local = target.cast::<u8>().as_ptr().wrapping_add(done);
        let remote = (address as usize).wrapping_add(done);
        let local = libc::iovec { iov_base: local.cast(), iov_len };
        let remote = libc::iovec { iov_base: std::ptr::without_provenance_mut(remote), iov_len };
        // SAFETY: the local range is within `target`, and the kernel checks the remote one.
        match unsafe { libc::process_vm_readv(pid, &local, 1, &remote, 1, 0) } {
            ..0 => return Err(io::Error::last_os_error()),
            0 => return Err(io::ErrorKind::UnexpectedEof.into()),
            copied => done += copied as usize,
        }
    }
    Ok(())
}

/// Why this process may not read the memory of `pid` now, if it may not.
pub(crate) fn denial(pid: Pid) -> Option<io::Error> {
    // SAFETY: the target is a local. The kernel checks permission first, so any address will do.
    unsafe { read(pid, 0, NonNull::from(&mut [0][..])) }.err().filter(is_denial)
}

pub(crate) fn is_denial(error: &io::Error) -> bool {
    matches!(error.raw_os_error(), Some(libc::EPERM | libc::EACCES | libc::ENOSYS))
}

/// The position of a [`Process`] in its table.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct ProcessId(pub(crate) usize);

/// One `pidfd` for each remote worker, however many links lead to it.
///
/// A link's socket closes when the peer dies, unless a child of the peer has inherited it. The
/// `pidfd` covers that case. A peer in another PID namespace has none, and gets from it are
/// refused.
#[derive(Debug, Default)]
pub(crate) struct Processes {
    table: Slab<Process>,
    by_worker: BTreeMap<WorkerId, ProcessId>,
}

impl Processes {
    /// Counts a link to `worker`. A process that is new gets a pidfd if there is a `claim`, which is first passed to
    /// `watch`.
    pub(crate) fn join(
        &mut self,
        worker: WorkerId,
        pid: Pid,
        claim: Option<Claim>,
        watch: impl FnOnce(BorrowedFd<'_>, ProcessId) -> io::Result<()>,
    ) -> io::Result<ProcessId> {
        if let Some(&id) = self.by_worker.get(&worker) {
            let process = Some(&mut self.table[id.0]).filter(|process| process.pid == pid);
            let process = process.ok_or(io::ErrorKind::AlreadyExists)?;
            process.links += 1;
            return Ok(id);
        }
        let pidfd = claim
            .map(|claim| pidfd_open(pid, PidfdFlags::empty()).map(|pidfd| (pidfd, claim)))
            .transpose()?;
        let id = ProcessId(self.table.vacant_key());
        pidfd.as_ref().map_or(Ok(()), |(pidfd, _)| watch(pidfd.as_fd(), id))?;
        self.table.insert(Process {
            worker,
            pid,
            pidfd,
            links: 1,
            unreadable: false,
            directories: Directories::default(),
        });
        self.by_worker.insert(worker, id);
        Ok(id)
    }

    /// Undoes [`join`](Self::join), and returns the process if that was its last link.
    pub(crate) fn leave(&mut self, id: ProcessId) -> Option<Process> {
        let process = &mut self.table[id.0];
        process.links -= 1;
        if process.links > 0 {
            return None;
        }
        self.by_worker.remove(&process.worker);
        Some(self.table.remove(id.0))
    }

    /// How many of these workers and ours there are for each CPU of the host. A rank is often pinned, so its own
    /// affinity says nothing.
    pub(crate) fn workers_per_cpu(&self) -> usize {
        static CPUS: LazyLock<usize> = LazyLock::new(|| {
            // SAFETY: the call has no conditions.
            unsafe { libc::sysconf(libc::_SC_NPROCESSORS_ONLN) }.max(1) as usize
        });
        (self.table.len() + 1).div_ceil(*CPUS)
    }

    pub(crate) fn get_mut(&mut self, id: ProcessId) -> &mut Process {
        &mut self.table[id.0]
    }
}

/// The user at the far end of a Unix socket, and the process if it is in our PID namespace.
pub(crate) fn credentials(socket: &OwnedFd) -> io::Result<(u32, Option<Pid>)> {
    use std::os::fd::AsRawFd;
    // rustix's wrapper cannot represent the process id 0 that another namespace shows as.
    let mut peer = libc::ucred { pid: 0, uid: 0, gid: 0 };
    let mut len = size_of_val(&peer) as libc::socklen_t;
    let (fd, target) = (socket.as_raw_fd(), (&raw mut peer).cast());
    // SAFETY: `target` has room for `len` bytes.
    if unsafe { libc::getsockopt(fd, libc::SOL_SOCKET, libc::SO_PEERCRED, target, &mut len) } != 0 {
        return Err(io::Error::last_os_error());
    }
    Ok((peer.uid, Pid::from_raw(peer.pid)))
}
