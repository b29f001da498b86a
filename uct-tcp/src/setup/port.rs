//! A listening socket with its unfinished handshakes, and a worker's port before it listens.

use std::collections::BTreeSet;
use std::io;
use std::net::SocketAddr;
use std::ops::RangeInclusive;
use std::sync::Arc;

use uct_api::{Error, ErrorKind, ListenerId};

use crate::net::{Binding, IncomingId, Reactor, Socket};

const OPENING: &str = "opening the worker's TCP port";
const EMPTY_RANGE: Error = Error::new(ErrorKind::InvalidInput, "the TCP port range is empty");
const RANGE_IN_USE: Error =
    Error::new(ErrorKind::Limit, "every port of the TCP port range is in use");

pub(super) struct Port {
    pub(super) socket: Socket,
    /// `None` if it is one of the worker's own ports.
    pub(super) listener: Option<ListenerId>,
    pub(super) handshakes: BTreeSet<IncomingId>,
    /// Those that are past their grace period, and may be evicted.
    pub(super) overdue: BTreeSet<IncomingId>,
    /// Whether the last try to accept failed for want of descriptors or memory.
    pub(super) starved: bool,
}

/// One of the worker's own ports. It refuses connections, and no other worker can get it.
pub(crate) struct BoundPort {
    pub(crate) address: SocketAddr,
    socket: Socket,
    /// Held until the socket listens, if it was bound with `SO_REUSEADDR`.
    lock: Option<Socket>,
}

impl BoundPort {
    /// Binds `local` to a free port of the range. `None` if the address cannot be used, as when it
    /// is new and the kernel is still checking that nobody else has it.
    ///
    /// The search starts where `seed` says, so that the workers of a host do not all try the same ports.
    pub(crate) fn in_range(
        reactor: &Arc<Reactor>,
        mut local: SocketAddr,
        ports: &RangeInclusive<u16>,
        seed: u64,
    ) -> Result<Option<Self>, Error> {
        let first = seed.checked_rem(ports.len() as u64).ok_or(EMPTY_RANGE)? as usize;
        for port in ports.clone().cycle().skip(first).take(ports.len()) {
            local.set_port(port);
            match Self::bind(reactor, local) {
                Ok(bound) => return Ok(Some(bound)),
                Err(error) if error.kind() == io::ErrorKind::AddrInUse => {}
                Err(error) if error.kind() == io::ErrorKind::AddrNotAvailable => return Ok(None),
                Err(error) => return Err(Error::os(OPENING, error)),
            }
        }
        Err(RANGE_IN_USE)
    }

    /// A port that still has connections of its last owner can be bound only with `SO_REUSEADDR`. But
    /// the kernel lets any number of such sockets share a port until one listens, so they take a lock.
    fn bind(reactor: &Arc<Reactor>, local: SocketAddr) -> io::Result<Self> {
        match Socket::bind(reactor, local, Binding::Exclusive) {
            Ok((socket, address)) => Ok(Self { address, socket, lock: None }),
            Err(error) if error.kind() == io::ErrorKind::AddrInUse && local.port() != 0 => {
                let lock = Some(Socket::lock(reactor, &format!("ucx-tcp-port-{local}"))?);
                let (socket, address) = Socket::bind(reactor, local, Binding::Reusing)?;
                // This keeps most other programs off the port as well.
                socket.set_reuse_address(false)?;
                Ok(Self { address, socket, lock })
            }
            Err(error) => Err(error),
        }
    }

    /// Listening checks the port again, so `SO_REUSEADDR` must come first where binding needed it.
    /// Elsewhere that would let another worker in. Connections inherit it, and so free the port.
    pub(super) fn listen(self) -> Result<Socket, Error> {
        let socket = self.socket;
        socket
            .set_reuse_address(self.lock.is_some())
            .and_then(|()| socket.listen())
            .and_then(|()| socket.set_reuse_address(true))
            .map_err(|error| Error::os(OPENING, error))?;
        Ok(socket)
    }
}
