//! Sleeping on a worker, and waking it.

use std::ffi::c_uint;
use std::io;
use std::os::fd::RawFd;

use ucx_facade::raw;

use super::{Worker, on_worker};
use crate::abi::*;
use crate::failure::{Failure, Result, guard};
use crate::pointers::{Handle, Memory, Out};

impl Worker {
    /// Says whether it is safe to sleep.
    fn arm(&self) -> bool {
        let _lock = self.lock.hold();
        let armed = self.engine.arm();
        armed && !raw::has_ended(&self.engine)
    }

    /// Sleeps without the lock, so that other threads can go on, unless there is something to do.
    fn sleep(&self) -> io::Result<()> {
        let lock = self.lock.hold();
        if !raw::begin_wait(&self.engine) {
            return Ok(());
        }
        let timeout = if raw::has_ended(&self.engine) { 0 } else { -1 };
        drop(lock);
        let mut event = libc::pollfd { fd: self.descriptor, events: libc::POLLIN, revents: 0 };
        // SAFETY: there is one entry.
        let slept = match unsafe { libc::poll(&mut event, 1, timeout) } {
            0.. => Ok(()),
            _ => Err(io::Error::last_os_error()),
        };
        let _lock = self.lock.hold();
        raw::end_wait(&self.engine);
        slept
    }
}

pub(super) fn join_event_set(
    set: RawFd,
    descriptor: RawFd,
    events: c_uint,
    user_data: Opaque,
) -> Result<()> {
    let edge = if events & UCP_WAKEUP_EDGE != 0 { libc::EPOLLET } else { 0 };
    let mut event =
        libc::epoll_event { events: (libc::EPOLLIN | edge) as u32, u64: user_data as u64 };
    // SAFETY: the event is valid, and the kernel checks the descriptors.
    match unsafe { libc::epoll_ctl(set, libc::EPOLL_CTL_ADD, descriptor, &mut event) } {
        0 => Ok(()),
        _ => Err(Failure::os("adding the worker to event_fd")),
    }
}

#[unsafe(no_mangle)]
extern "C" fn ucp_worker_get_efd(worker: Handle<Worker>, fd: Out<RawFd>) -> Status {
    on_worker("ucp_worker_get_efd", worker, |worker| {
        if worker.has_event_set {
            return Err(Failure::unsupported("the worker reports to the program's own event_fd"));
        }
        fd.setter()?(worker.descriptor);
        Ok(UCS_OK)
    })
}

#[unsafe(no_mangle)]
extern "C" fn ucp_worker_arm(worker: Handle<Worker>) -> Status {
    guard("ucp_worker_arm", || Ok(if worker.get()?.arm() { UCS_OK } else { UCS_ERR_BUSY }))
}

#[unsafe(no_mangle)]
extern "C" fn ucp_worker_wait(worker: Handle<Worker>) -> Status {
    guard("ucp_worker_wait", || {
        let worker = worker.get()?;
        while let Err(error) = worker.sleep() {
            if error.kind() != io::ErrorKind::Interrupted {
                return Err(ucx_facade::Error::os("sleeping", error).into());
            }
        }
        Ok(UCS_OK)
    })
}

/// It may return before the memory has changed. A peer's store to mapped memory wakes nobody, so it does.
#[unsafe(no_mangle)]
extern "C" fn ucp_worker_wait_mem(worker: Handle<Worker>, _: Memory) {
    guard("ucp_worker_wait_mem", || worker.get().map(|_| std::hint::spin_loop()))
}

#[unsafe(no_mangle)]
extern "C" fn ucp_worker_signal(worker: Handle<Worker>) -> Status {
    guard("ucp_worker_signal", || {
        worker.get()?.signal.raise();
        Ok(UCS_OK)
    })
}
