//! What a forked child keeps. This test forks, so it has a process to itself.

use std::io::Read;
use std::os::fd::{AsFd, AsRawFd};
use std::os::unix::net::UnixStream;

use ucs_async::{CloseOnFork, Process};

#[test]
fn a_child_loses_only_the_descriptors_that_close_on_fork() {
    let [(marked, mut marked_peer), (dropped, _)] = [(); 2].map(|()| UnixStream::pair().unwrap());
    let (marked, parent) = (CloseOnFork::new(marked.into()), Process::current());
    drop(CloseOnFork::new(dropped.into()));
    // The first of these reuses the number that was just unmarked.
    let (kept, mut kept_peer) = UnixStream::pair().unwrap();

    // SAFETY: the child makes only async-signal-safe calls, on descriptors that are open.
    unsafe {
        let child = libc::fork();
        if child == 0 {
            let send = |fd| libc::send(fd, b"x".as_ptr().cast(), 1, libc::MSG_NOSIGNAL);
            let sent = [marked.as_fd().as_raw_fd(), kept.as_raw_fd()].map(send);
            let is_open = libc::fcntl(marked.as_fd().as_raw_fd(), libc::F_GETFD) >= 0;
            libc::_exit((sent != [-1, 1] || !is_open || parent.is_current()).into());
        }
        let mut status = -1;
        assert_eq!((libc::waitpid(child, &mut status, 0), status), (child, 0));
    }
    assert_eq!(kept_peer.read(&mut [0]).unwrap(), 1);
    assert_eq!(rustix::io::write(&marked, b"x"), Ok(1));
    assert_eq!(marked_peer.read(&mut [0; 2]).unwrap(), 1);
}
