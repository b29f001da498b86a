//! A listening socket, and the count of its strangers.

use std::collections::BTreeSet;
use std::io;
use std::net::SocketAddr;
use std::ops::RangeInclusive;
use std::sync::Arc;

use uct_api::{Error, ErrorKind, ListenerId};

use crate::limits::MAX_STRANGERS;
use crate::net::{Reactor, Socket, VisitorId};

const EMPTY_RANGE: Error = Error::new(ErrorKind::InvalidInput, "the TCP port range is empty");
const RANGE_IN_USE: Error =
    Error::new(ErrorKind::Limit, "every port of the TCP port range is in use");

pub(super) struct Port {
    pub(super) socket: Socket,
    /// `None` if it is one of the worker's own ports.
    pub(super) listener: Option<ListenerId>,
    pub(super) strangers: BTreeSet<VisitorId>,
    /// The strangers that have outstayed their grace.
    pub(super) overdue: BTreeSet<VisitorId>,
    /// Whether the last try to accept failed for want of descriptors or memory.
    pub(super) starved: bool,
}

impl Port {
    pub(super) fn new(socket: Socket, listener: Option<ListenerId>) -> Self {
        let (strangers, overdue) = Default::default();
        Self { socket, listener, strangers, overdue, starved: false }
    }

    pub(super) fn is_full(&self) -> bool {
        self.strangers.len() >= MAX_STRANGERS
    }
}

/// Listens at `place` on a free port of the range. `None` if the address cannot be used, as when it
/// is new and the kernel is still checking that nobody else has it.
///
/// The search starts where `seed` says, so that the workers of a host do not all try the same ports.
pub(super) fn listen_in_range(
    reactor: &Arc<Reactor>,
    mut place: SocketAddr,
    ports: &RangeInclusive<u16>,
    seed: u64,
) -> Result<Option<(Socket, SocketAddr)>, Error> {
    let first = seed.checked_rem(ports.len() as u64).ok_or(EMPTY_RANGE)? as usize;
    for port in ports.clone().cycle().skip(first).take(ports.len()) {
        place.set_port(port);
        match Socket::listen(reactor, place, false) {
            Ok(listening) => return Ok(Some(listening)),
            Err(error) if error.kind() == io::ErrorKind::AddrInUse => {}
            Err(error) if error.kind() == io::ErrorKind::AddrNotAvailable => return Ok(None),
            Err(error) => return Err(Error::os("opening the worker's TCP port", error)),
        }
    }
    Err(RANGE_IN_USE)
}
