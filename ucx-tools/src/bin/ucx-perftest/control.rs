//! The control socket, on which the two sides agree on tests and meet before and after each run.
//!
//! It carries lines of text: a word, and perhaps a space and a value. Each side starts with
//! `ucx-perftest-rs VERSION`, and may at any time end with `failed REASON`.

use std::cell::RefCell;
use std::fmt::{self, Display};
use std::fs::File;
use std::io::{ErrorKind, Read, Write};
use std::net::{Ipv4Addr, Ipv6Addr, SocketAddr, TcpListener, TcpStream, ToSocketAddrs};
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Context, Error, Result, anyhow, bail, ensure};

const GREETING: &str = "ucx-perftest-rs";
const VERSION: u32 = 2;
const GREETING_TIME: Duration = Duration::from_secs(5);
const CONNECT_TIME: Duration = Duration::from_secs(10);
/// How long a wait spins before it starts to sleep.
const SPIN_TIME: Duration = Duration::from_millis(100);
/// More than the longest line, which holds a worker address.
const MAX_UNREAD: usize = 16 << 10;

#[derive(Debug)]
pub(crate) struct Control {
    /// A non-blocking stream socket, TCP or Unix.
    socket: File,
    peer: String,
    same_host: bool,
    unread: RefCell<Vec<u8>>,
}

/// Making the connection.
impl Control {
    pub(crate) fn connect(host: &str, port: u16) -> Result<Self> {
        let addresses = (host, port).to_socket_addrs();
        let mut failure = anyhow!("it has no address");
        for address in addresses.with_context(|| format!("cannot resolve {host:?}"))? {
            match TcpStream::connect_timeout(&address, CONNECT_TIME) {
                Ok(socket) => return Self::over_tcp(socket, "server"),
                Err(error) => failure = error.into(),
            }
        }
        Err(failure.context(format!("cannot reach a ucx-perftest server at {host} port {port}")))
    }

    /// Waits for one client, after telling `listening` where.
    pub(crate) fn accept(
        port: u16,
        loopback_only: bool,
        listening: impl FnOnce(SocketAddr) -> Result<()>,
    ) -> Result<Self> {
        let listener = if loopback_only {
            TcpListener::bind((Ipv4Addr::LOCALHOST, port))
        } else {
            // The first takes both families, unless the host has no IPv6.
            TcpListener::bind((Ipv6Addr::UNSPECIFIED, port))
                .or_else(|_| TcpListener::bind((Ipv4Addr::UNSPECIFIED, port)))
        };
        let listener =
            listener.with_context(|| format!("cannot listen on port {port} (see -p)"))?;
        listening(listener.local_addr()?)?;
        Self::over_tcp(listener.accept().context("cannot accept a client")?.0, "client")
    }

    pub(crate) fn over_unix(socket: UnixStream, peer: &str) -> Result<Self> {
        socket.set_nonblocking(true)?;
        Self::greet(socket.into(), format!("the {peer} process"), true)
    }

    fn over_tcp(socket: TcpStream, peer: &str) -> Result<Self> {
        socket.set_nonblocking(true)?;
        socket.set_nodelay(true)?;
        // So that a wait ends even if the peer's host vanishes.
        rustix::net::sockopt::set_socket_keepalive(&socket, true)?;
        rustix::net::sockopt::set_tcp_keepidle(&socket, CONNECT_TIME)?;
        rustix::net::sockopt::set_tcp_keepintvl(&socket, Duration::from_secs(2))?;
        let (ours, theirs) = (socket.local_addr()?, socket.peer_addr()?);
        let same_host = ours.ip() == theirs.ip() || theirs.ip().to_canonical().is_loopback();
        Self::greet(socket.into(), format!("the {peer} at {theirs}"), same_host)
    }

    fn greet(socket: OwnedFd, peer: String, same_host: bool) -> Result<Self> {
        let control = Self { socket: socket.into(), peer, same_host, unread: RefCell::default() };
        let version = control.exchange_versions().with_context(|| {
            format!(
                "{control} is not ucx-perftest (UCX's own ucx_perftest cannot be the other side)"
            )
        })?;
        ensure!(
            version == VERSION.to_string(),
            "{control} speaks version {version:?} of the control protocol, and this side {VERSION}"
        );
        Ok(control)
    }

    fn exchange_versions(&self) -> Result<String> {
        self.send(GREETING, VERSION)?;
        let start = Instant::now();
        self.expect(GREETING, || {
            // Another program's bytes may never include the end of a line.
            let unread = self.unread.borrow();
            ensure!(
                unread.iter().zip(GREETING.bytes()).all(|(a, b)| *a == b),
                "it sent other data"
            );
            ensure!(start.elapsed() < GREETING_TIME, "it sent no greeting in {GREETING_TIME:?}");
            Ok(())
        })
    }
}

/// Talking.
impl Control {
    pub(crate) fn same_host(&self) -> bool {
        self.same_host
    }

    pub(crate) fn send(&self, word: &str, value: impl Display) -> Result<()> {
        // The sides take turns, so the socket's buffer always has room.
        let line = format!("{word} {value}").replace('\n', " ") + "\n";
        (&self.socket).write_all(line.as_bytes()).with_context(|| format!("lost {self}"))
    }

    /// Waits for the next word and its value, and calls `idle` meanwhile.
    pub(crate) fn receive(&self, mut idle: impl FnMut() -> Result<()>) -> Result<(String, String)> {
        let start = Instant::now();
        loop {
            let open = self.read();
            if let Some(reason) = self.reason() {
                return Err(reason);
            }
            if let Some(line) = self.take_line() {
                let (word, value) = line.split_once(' ').unwrap_or((&line, ""));
                return Ok((word.to_owned(), value.to_owned()));
            }
            open?;
            idle()?;
            if start.elapsed() < SPIN_TIME {
                thread::yield_now();
            } else {
                thread::sleep(Duration::from_millis(1));
            }
        }
    }

    /// Like [`receive`](Self::receive), when only `word` may come next.
    pub(crate) fn expect(&self, word: &str, idle: impl FnMut() -> Result<()>) -> Result<String> {
        let (received, value) = self.receive(idle)?;
        ensure!(received == word, "{self} sent something else where {word:?} was due");
        Ok(value)
    }

    /// Fails if the peer has gone or given up. It never waits.
    pub(crate) fn check(&self) -> Result<()> {
        let open = self.read();
        self.reason().map_or(open, Err)
    }

    /// Returns the first cause of `error`: the peer's failure if it has reported one, and otherwise
    /// `error` itself, which the peer is then told.
    pub(crate) fn settle(&self, error: Error) -> Error {
        // A broken socket is no news here.
        let _ = self.read();
        self.reason().unwrap_or_else(|| {
            let _ = self.send("failed", format_args!("{error:#}"));
            error
        })
    }

    /// Takes in what has arrived.
    fn read(&self) -> Result<()> {
        let (mut unread, mut chunk) = (self.unread.borrow_mut(), [0; 1024]);
        while unread.len() < MAX_UNREAD {
            match (&self.socket).read(&mut chunk) {
                Ok(0) => bail!("lost {self}: it has closed the control connection"),
                Ok(len) => unread.extend_from_slice(&chunk[..len]),
                Err(error) if error.kind() == ErrorKind::WouldBlock => return Ok(()),
                Err(error) => return Err(error).with_context(|| format!("lost {self}")),
            }
        }
        bail!("{self} sent more than any control message holds")
    }

    fn take_line(&self) -> Option<String> {
        let mut unread = self.unread.borrow_mut();
        let end = unread.iter().position(|byte| *byte == b'\n')?;
        let line = String::from_utf8_lossy(&unread[..end]).into_owned();
        unread.drain(..=end);
        Some(line)
    }

    /// Why the peer has given up, if it has said so.
    fn reason(&self) -> Option<Error> {
        let unread = self.unread.borrow();
        let mut lines = unread.split_inclusive(|byte| *byte == b'\n');
        let reason = lines.find_map(|line| line.strip_prefix(b"failed ")?.strip_suffix(b"\n"))?;
        let reason = String::from_utf8_lossy(reason).replace(char::is_control, " ");
        Some(anyhow!("{self} failed: {reason}"))
    }
}

/// Names the peer.
impl Display for Control {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.peer)
    }
}
