//! One connection's state.

use std::collections::{BTreeMap, VecDeque};
use std::net::Shutdown;
use std::os::fd::AsFd;

use slab::Slab;
use ucs_async::Interest;
use uct_api::{Error, LinkId};

use super::credit::Credit;
use super::flush::Flushes;
use super::inbox::Inbox;
use super::outbox::Outbox;
use crate::net::{self, ConnectionId, Socket, Source, Watchdog};
use crate::session::{Peer, Role};
use crate::setup::Established;
use crate::wire::Channel;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Phase {
    Open,
    /// A link has just ended. If it was the last, the connection closes when it is next served.
    LinkEnded,
    /// We have sent our FIN frame, and discard input until the peer closes too.
    Closing,
}

/// Whether the socket takes bytes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Output {
    Flowing,
    /// The send buffer is full, until epoll reports room.
    Stalled,
    /// Never again. What the peer sent is still delivered, and then the links fail with this.
    Broken(Error),
}

pub(super) struct Connection {
    pub(super) id: ConnectionId,
    pub(super) socket: Socket,
    pub(super) peer: Peer,
    pub(super) phase: Phase,
    pub(super) output: Output,
    pub(super) channels: BTreeMap<Channel, LinkId>,
    last_channel: Channel,
    pub(super) inbox: Inbox,
    pub(super) outbox: Outbox,
    pub(super) credit: Credit,
    /// The output offset up to which frames are accepted with no further check.
    pub(super) admitted: u64,
    /// The most room that a busy link has asked for and not got since.
    pub(super) wanted: usize,
    /// The offset in the peer's last ack request, until we have replied.
    pub(super) ack_due: Option<u64>,
    pub(super) flushes: Flushes,
    /// Links whose zero-copy sends wait for a turn. Like `waiting`, it may name links that have
    /// ended.
    pub(super) zcopy_queue: VecDeque<LinkId>,
    /// Links that were busy for lack of room.
    pub(super) waiting: Vec<LinkId>,
    pub(super) watchdog: Watchdog,
    pub(super) is_patient: bool,
    /// The output offset up to which the peer has said that it has read.
    pub(super) read_by_peer: u64,
    /// The last burst that had a message for this connection.
    pub(super) burst: u64,
    pub(super) is_dirty: bool,
    pub(super) is_ready: bool,
    /// Whether epoll need not watch for input, because each poll reads the socket anyway.
    pub(super) is_detached: bool,
}

impl Connection {
    fn new(id: ConnectionId, Established { socket, peer, unsent }: Established) -> Self {
        Self {
            id,
            socket,
            peer,
            phase: Phase::Open,
            output: Output::Flowing,
            channels: BTreeMap::new(),
            last_channel: Channel(if peer.role == Role::Acceptor { 0 } else { 1 }),
            inbox: Inbox::default(),
            outbox: Outbox::new(unsent),
            credit: Credit::default(),
            admitted: 0,
            wanted: 0,
            ack_due: None,
            flushes: Flushes::default(),
            zcopy_queue: VecDeque::new(),
            waiting: Vec::new(),
            watchdog: Watchdog::default(),
            is_patient: false,
            read_by_peer: 0,
            burst: 0,
            is_dirty: false,
            is_ready: false,
            is_detached: false,
        }
    }

    /// Gives `link` a channel. Its number was last used 2^31 links ago, so no old frame bears it.
    pub(super) fn new_channel(&mut self, link: LinkId) -> Channel {
        loop {
            self.last_channel.0 = self.last_channel.0.wrapping_add(2);
            if !self.channels.contains_key(&self.last_channel) {
                self.channels.insert(self.last_channel, link);
                return self.last_channel;
            }
        }
    }

    /// The offset up to which the peer's kernel has acknowledged the output. Where the kernel does not tell, as
    /// under gVisor, only the peer's own acks do.
    pub(super) fn acknowledged(&self) -> u64 {
        let written = self.outbox.written();
        net::unacknowledged(self.socket.as_fd())
            .map_or(self.read_by_peer, |bytes| written.saturating_sub(bytes))
    }

    #[inline]
    pub(super) fn is_flowing(&self) -> bool {
        matches!(self.output, Output::Flowing)
    }

    #[inline]
    pub(super) fn mark_dirty(&mut self, dirty: &mut VecDeque<ConnectionId>) {
        if !std::mem::replace(&mut self.is_dirty, true) {
            dirty.push_back(self.id);
        }
    }

    /// Shuts the socket down. The read side then sees the end of input, which fails the links.
    pub(super) fn fail(&mut self, error: Error) {
        if !matches!(self.output, Output::Broken(_)) {
            self.output = Output::Broken(error);
            self.admitted = 0;
            self.socket.shut_down(Shutdown::Both);
        }
    }

    /// Has epoll report what the connection waits for now.
    pub(super) fn watch(&mut self) -> Result<(), Error> {
        let interest = match self.output {
            Output::Stalled => Some(Interest::READ_WRITE),
            _ if self.is_detached => None,
            _ => Some(Interest::READ),
        };
        self.socket.watch(Source::Connection(self.id), interest)
    }
}

/// The table of connections.
#[derive(Default)]
pub(super) struct Connections(Slab<Connection>);

impl Connections {
    pub(super) fn insert(&mut self, established: Established) -> &mut Connection {
        let entry = self.0.vacant_entry();
        let id = ConnectionId(entry.key());
        entry.insert(Connection::new(id, established))
    }

    #[inline]
    pub(super) fn get(&self, id: ConnectionId) -> Option<&Connection> {
        self.0.get(id.0)
    }

    #[inline]
    pub(super) fn get_mut(&mut self, id: ConnectionId) -> Option<&mut Connection> {
        self.0.get_mut(id.0)
    }

    pub(super) fn remove(&mut self, id: ConnectionId) -> Option<Connection> {
        self.0.try_remove(id.0)
    }

    pub(super) fn iter_mut(&mut self) -> impl Iterator<Item = &mut Connection> {
        self.0.iter_mut().map(|(_, connection)| connection)
    }
}
