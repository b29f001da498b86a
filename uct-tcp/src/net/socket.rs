//! A socket that never blocks, raises no signal, and manages its own epoll registration.

use std::io::{self, IoSlice};
use std::net::{Shutdown, SocketAddr};
use std::os::fd::{AsFd, BorrowedFd};
use std::sync::Arc;
use std::time::Duration;

use rustix::io::Errno;
use rustix::net::{RecvFlags, SendAncillaryBuffer, SendFlags};
use socket2::{Domain, SockAddr, SockRef, Type};
use ucs_async::{CloseOnFork, Interest};
use uct_api::Gather;
use uct_api::Scatter;
use uct_api::{Error, PATIENCE};

use super::{Reactor, Source, liveness, sys};
use crate::limits::PEER_BUFFER;

/// The outcome of a read.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Received {
    /// This many bytes: at least one.
    Bytes(usize),
    Nothing,
    End,
    Failed(Errno),
}

impl From<Result<usize, Errno>> for Received {
    #[inline]
    fn from(result: Result<usize, Errno>) -> Self {
        match result {
            Ok(0) => Self::End,
            Ok(len) => Self::Bytes(len),
            Err(Errno::AGAIN | Errno::INTR) => Self::Nothing,
            Err(errno) => Self::Failed(errno),
        }
    }
}

/// How a socket is bound.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Binding {
    /// To a port that nothing else uses.
    Exclusive,
    /// With `SO_REUSEADDR`.
    Reusing,
    /// The same, and IPv6's "any" covers IPv4 too.
    Listener,
}

#[derive(Debug)]
pub(crate) struct Socket {
    /// A child that kept the socket would hide its parent's death from the peer for good, since the
    /// kernel goes on answering keepalives. It would also keep the port.
    fd: CloseOnFork,
    reactor: Arc<Reactor>,
    watch: Option<(Source, Interest)>,
}

impl Socket {
    fn own(inner: socket2::Socket, reactor: &Arc<Reactor>) -> Self {
        Self { fd: CloseOnFork::new(inner.into()), reactor: reactor.clone(), watch: None }
    }

    fn inner(&self) -> SockRef<'_> {
        SockRef::from(&self.fd)
    }

    fn new(reactor: &Arc<Reactor>, address: SocketAddr) -> io::Result<Self> {
        let inner =
            socket2::Socket::new(Domain::for_address(address), Type::STREAM.nonblocking(), None)?;
        let socket = Self::own(inner, reactor);
        // A listening socket passes these on to those that it accepts.
        socket.inner().set_tcp_nodelay(true)?;
        socket.set_keepalive()?;
        Ok(socket)
    }

    fn set_keepalive(&self) -> io::Result<()> {
        match self.reactor.keepalive {
            Some(time) => self.inner().set_tcp_keepalive(&liveness::kernel_keepalive(time)),
            None => self.inner().set_keepalive(false),
        }
    }

    /// Binds to `address`, and returns it with its port.
    pub(crate) fn bind(
        reactor: &Arc<Reactor>,
        address: SocketAddr,
        binding: Binding,
    ) -> io::Result<(Self, SocketAddr)> {
        let socket = Self::new(reactor, address)?;
        socket.set_reuse_address(binding != Binding::Exclusive)?;
        if address.is_ipv6() {
            socket.inner().set_only_v6(binding != Binding::Listener)?;
        }
        socket.inner().bind(&address.into())?;
        let bound = socket.inner().local_addr()?.as_socket().unwrap_or(address);
        Ok((socket, bound))
    }

    pub(crate) fn set_reuse_address(&self, reuse: bool) -> io::Result<()> {
        self.inner().set_reuse_address(reuse)
    }

    pub(crate) fn listen(&self) -> io::Result<()> {
        self.inner().listen(i32::MAX)
    }

    /// Holds an abstract Unix name, which has one holder in a network namespace and leaves no file.
    pub(crate) fn lock(reactor: &Arc<Reactor>, name: &str) -> io::Result<Self> {
        let inner = socket2::Socket::new(Domain::UNIX, Type::STREAM.nonblocking(), None)?;
        let socket = Self::own(inner, reactor);
        socket.inner().bind(&SockAddr::unix(format!("\0{name}"))?)?;
        Ok(socket)
    }

    /// Gives the socket to another transport.
    pub(crate) fn move_to(&mut self, reactor: &Arc<Reactor>) -> io::Result<()> {
        self.unwatch();
        self.reactor = reactor.clone();
        self.set_keepalive()
    }

    pub(crate) fn accept(&self) -> io::Result<(Self, SocketAddr)> {
        let (inner, from) = self.inner().accept4(libc::SOCK_NONBLOCK | libc::SOCK_CLOEXEC)?;
        let mut from = from.as_socket().ok_or(io::ErrorKind::InvalidData)?;
        from.set_ip(from.ip().to_canonical());
        Ok((Self::own(inner, &self.reactor), from))
    }

    /// Starts to connect. Until that is over, reads and writes do nothing or report its failure.
    pub(crate) fn connect(
        reactor: &Arc<Reactor>,
        from: Option<SocketAddr>,
        to: SocketAddr,
    ) -> io::Result<Self> {
        let socket = Self::new(reactor, to)?;
        if let Some(from) = from {
            socket.inner().set_reuse_address(true)?;
            socket.inner().bind(&from.into())?;
        }
        // A handshake is too short to fill the rwnd, so this ends only a path that is dead.
        socket.inner().set_tcp_user_timeout(reactor.keepalive.map(liveness::kernel_timeout))?;
        match socket.inner().connect(&to.into()) {
            Err(error) if error.raw_os_error() != Some(libc::EINPROGRESS) => Err(error),
            _ => Ok(socket),
        }
    }

    pub(crate) fn local_address(&self) -> Option<SocketAddr> {
        self.inner().local_addr().ok()?.as_socket()
    }

    /// Within one host nothing can be congested, and the pacing of an algorithm such as BBR only delays long
    /// messages. Reno does not pace, and every user may choose it.
    fn stop_pacing_if_local(&self) {
        let ip =
            |address: io::Result<SockAddr>| Some(address.ok()?.as_socket()?.ip().to_canonical());
        let (ours, theirs) = (ip(self.inner().local_addr()), ip(self.inner().peer_addr()));
        if theirs.is_some_and(|theirs| theirs.is_loopback() || Some(theirs) == ours) {
            let _ = self.inner().set_tcp_congestion(b"reno");
        }
    }

    /// Makes the kernel take [`PEER_BUFFER`] bytes while we do not read. It allocates nothing yet.
    ///
    /// `SO_RCVBUF` would end autotuning, and is capped at `rmem_max`. A low-water mark grows the buffer
    /// to fit, up to `tcp_rmem`, and the buffer stays when the mark goes. The margin is for packets
    /// that fill little of their memory.
    pub(crate) fn grow_receive_buffer(&self) {
        for mark in [4 * PEER_BUFFER, 1] {
            let _ = sys::set_low_water_mark(self.as_fd(), mark);
        }
    }

    /// Prepares the kernel to deliver the output without us, and to take more of it if it `is_full`.
    pub(crate) fn prepare_to_close(&self, is_full: bool) {
        // The kernel gives a closed socket up once its backoff has reached the bound.
        let _ = sys::set_max_backoff(self.as_fd(), Duration::MAX);
        if is_full {
            // The kernel cuts this to twice `wmem_max`.
            let _ = self.inner().set_send_buffer_size(i32::MAX as usize / 2);
        }
    }

    /// Prepares for traffic, and for an rwnd that may stay zero for as long as the peer likes.
    pub(crate) fn end_handshake(&self) -> io::Result<()> {
        self.stop_pacing_if_local();
        self.grow_receive_buffer();
        let Some(keepalive) = self.reactor.keepalive else { return Ok(()) };
        // An older kernel has no such option, and is slower to notice a death behind a zero rwnd.
        let _ = sys::set_max_backoff(self.as_fd(), keepalive / 4);
        self.inner().set_tcp_user_timeout(None)
    }

    /// Has the kernel go on with retransmissions and keepalives for [`PATIENCE`].
    pub(crate) fn be_patient(&self) {
        // Where this fails, the kernel's own limits stay.
        let _ = self.inner().set_tcp_user_timeout(Some(PATIENCE));
    }

    /// Reports `interest` as events of `source`. `None` takes the socket out of the epoll set.
    pub(crate) fn watch(
        &mut self,
        source: Source,
        interest: Option<Interest>,
    ) -> Result<(), Error> {
        let (poller, watch) = (&self.reactor.poller, interest.map(|interest| (source, interest)));
        let result = match (self.watch, interest) {
            _ if self.watch == watch => Ok(()),
            (_, None) => poller.remove(&self.fd),
            (None, Some(interest)) => poller.add(&self.fd, source.to_key(), interest),
            (Some(_), Some(interest)) => poller.modify(&self.fd, source.to_key(), interest),
        };
        result.map_err(|error| Error::os("watching a socket", error))?;
        self.watch = watch;
        Ok(())
    }

    /// Leaves the epoll set. That needs no resource, so it does not fail.
    pub(crate) fn unwatch(&mut self) {
        if self.watch.take().is_some() {
            let _ = self.reactor.poller.remove(&self.fd);
        }
    }

    /// Writes as much as the kernel takes, which may be nothing.
    #[inline]
    pub(crate) fn write(&self, bytes: &[u8]) -> Result<usize, Errno> {
        written(rustix::net::send(&self.fd, bytes, SendFlags::NOSIGNAL))
    }

    /// As [`write`](Self::write), from several places.
    pub(crate) fn write_parts(
        &self,
        before: &[u8],
        body: Gather<'_>,
        after: &[u8],
    ) -> Result<usize, Errno> {
        let send = |parts: &[IoSlice<'_>]| {
            written(rustix::net::sendmsg(
                &self.fd,
                parts,
                &mut SendAncillaryBuffer::default(),
                SendFlags::NOSIGNAL,
            ))
        };
        match body.contiguous() {
            Some(body) => send(&[before, body, after].map(IoSlice::new)),
            None => send(
                &[before]
                    .into_iter()
                    .chain(body.pieces())
                    .chain([after])
                    .map(IoSlice::new)
                    .collect::<Vec<_>>(),
            ),
        }
    }

    /// Reads into `target`, which is not empty.
    #[inline]
    pub(crate) fn read(&self, target: &mut [u8]) -> Received {
        rustix::net::recv(&self.fd, target, RecvFlags::empty()).map(|(_, len)| len).into()
    }

    /// As [`read`](Self::read).
    pub(crate) fn read_scattered(&self, target: Scatter<'_>) -> Received {
        super::sys::read_scattered(self.as_fd(), target).into()
    }

    /// Reads what has arrived, and throws it away.
    pub(crate) fn discard(&self) -> Received {
        let errno = |error| Errno::from_io_error(&error).unwrap_or(Errno::IO);
        sys::discard(self.as_fd()).map_err(errno).into()
    }

    /// This fails only if the connection is over already.
    pub(crate) fn shut_down(&self, how: Shutdown) {
        let _ = self.inner().shutdown(how);
    }
}

impl AsFd for Socket {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.fd.as_fd()
    }
}

#[inline]
fn written(result: Result<usize, Errno>) -> Result<usize, Errno> {
    match result {
        Err(Errno::AGAIN | Errno::INTR) => Ok(0),
        result => result,
    }
}

impl Drop for Socket {
    /// Closing alone would neither end the connection nor leave the epoll set while a forked child
    /// has the descriptor. And with unread input, it would reset the connection and lose output.
    fn drop(&mut self) {
        if self.reactor.is_inherited() {
            return;
        }
        self.unwatch();
        self.discard();
        self.shut_down(Shutdown::Both);
    }
}
