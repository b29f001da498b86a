//! Accepting links from other workers.

use std::os::fd::{AsFd, OwnedFd};
use std::time::Duration;

use rustix::io::Errno;
use rustix::process::Pid;
use ucs_async::{Interest, TimerId};
use uct_api::{Error, Hello, LinkId, Secret, Sink, Ticket, WorkerId};
use zerocopy::IntoBytes;

use super::connecting::{Peer, same_user};
use super::ending::PEER_GONE;
use super::lean::Wire;
use super::{Iface, Key, Link, Setup};
use crate::handshake::{self, ConnReply, ConnRequest, MAGIC, Received, Status};
use crate::mapping::SharedDoorbell;
use crate::ring::Mode;
use crate::segment::{self, Rings};

/// The kernel lowers this to `net.core.somaxconn`.
const BACKLOG: i32 = 1 << 16;
/// How long a process of our own user may stay connected without sending its request.
const REQUEST_TIMEOUT: Duration = Duration::from_secs(60);

/// An accepted socket whose connection request has not been read.
#[derive(Debug)]
pub(super) struct Incoming {
    pub(super) socket: OwnedFd,
    pid: Option<Pid>,
    /// Whether it came from another network namespace, where our mailbox has no name.
    is_foreign: bool,
    timeout: TimerId,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum ReplyWay {
    Socket,
    SocketThenClose,
    /// The peer has closed its socket.
    Memory,
}

pub(super) fn listen(worker: WorkerId) -> Result<OwnedFd, Error> {
    let failed = |error| Error::os("listening for shared-memory peers", error);
    let socket = handshake::socket()?;
    rustix::net::bind(&socket, &handshake::name_of(worker)).map_err(failed)?;
    rustix::net::listen(&socket, BACKLOG).map_err(failed)?;
    Ok(socket)
}

impl Iface {
    /// Accepts every waiting connection, and returns how many became links.
    pub(super) fn accept_all(&mut self, sink: &mut dyn Sink) -> usize {
        let mut links = 0;
        for _ in 0..BACKLOG {
            match rustix::net::accept_with(&self.listener, handshake::SOCKET_FLAGS) {
                Ok(socket) => links += self.admit(socket, false, sink),
                Err(Errno::AGAIN) if self.watch_socket(&self.listener, Key::Listener).is_ok() => {
                    return links;
                }
                Err(Errno::MFILE | Errno::NFILE) => {
                    self.retry_with_spares(Key::Listener);
                    return links;
                }
                Err(error) => {
                    ucs_log::debug!("cannot accept a shared-memory peer now: {error}");
                    break;
                }
            }
        }
        self.retry_later(Key::Listener);
        links
    }

    /// Discards wakeups, and takes the connections from other network namespaces.
    pub(super) fn empty_mailbox(&mut self, sink: &mut dyn Sink) -> usize {
        let mut links = 0;
        for _ in 0..BACKLOG {
            match handshake::receive::<u8>(&self.mailbox) {
                Received::Message(_, sockets) => {
                    links += sockets.into_iter().map(|it| self.admit(it, true, sink)).sum::<usize>()
                }
                Received::Other => {}
                // An empty datagram.
                Received::Disconnected => handshake::discard_one(&self.mailbox),
                Received::Nothing if self.watch_socket(&self.mailbox, Key::Mailbox).is_ok() => {
                    return links;
                }
                Received::Nothing | Received::NoDescriptors => break,
            }
        }
        self.retry_with_spares(Key::Mailbox);
        links
    }

    fn admit(&mut self, socket: OwnedFd, is_foreign: bool, sink: &mut dyn Sink) -> usize {
        let Ok(pid) = same_user(&socket, self.address.user) else { return 0 };
        if is_foreign && rustix::io::ioctl_fionbio(&socket, true).is_err() {
            return 0;
        }
        let index = self.incoming.vacant_key();
        let timeout = self.timeouts.insert(self.now + REQUEST_TIMEOUT, index);
        self.incoming.insert(Incoming { socket, pid, is_foreign, timeout });
        self.receive_request(index, sink)
    }

    pub(super) fn receive_request(&mut self, index: usize, sink: &mut dyn Sink) -> usize {
        let Some(incoming) = self.incoming.get_mut(index) else { return 0 };
        let received = handshake::receive::<ConnRequest>(&incoming.socket);
        if matches!(received, Received::NoDescriptors) {
            // The request has arrived, so the delay is not the peer's fault.
            self.timeouts.cancel(incoming.timeout);
            incoming.timeout = self.timeouts.insert(self.now + REQUEST_TIMEOUT, index);
            self.retry_with_spares(Key::Incoming(index));
            return 0;
        }
        let (socket, key) = (&self.incoming[index].socket, Key::Incoming(index));
        if matches!(received, Received::Nothing) && self.watch_socket(socket, key).is_ok() {
            return 0;
        }
        let Some(Incoming { socket, pid, is_foreign, .. }) = self.remove_incoming(index) else {
            return 0;
        };
        let Received::Message(request, mut files) = received else {
            // Our magic tells a peer of another version what is wrong.
            let _ = handshake::send(&socket, ConnReply::new(Status::Declined, 0).as_bytes(), &[]);
            return 0;
        };
        let refusal = match self.check_request(&request, &mut files) {
            Ok((hello, rings, peer)) => match sink.incoming(hello) {
                Some(link) => {
                    let wire = (hello.from, Wire::Socket(socket));
                    let state = self
                        .links
                        .insert(link, Link::new(rings, wire, Setup::Open, &self.likely_reply));
                    let way = match () {
                        () if request.is_lean != 0 => ReplyWay::Memory,
                        () if !is_foreign && (state.claim.is_none() || self.is_short) => {
                            ReplyWay::SocketThenClose
                        }
                        () => ReplyWay::Socket,
                    };
                    state.setup = Setup::Replying(peer, way);
                    self.watch_process(link, hello.from, pid);
                    self.continue_setup(link);
                    return 1;
                }
                None => Status::Declined,
            },
            Err(status) => status,
        };
        let reply = ConnReply::new(refusal, 0);
        match files.first().filter(|_| request.is_lean != 0) {
            Some(memory) => segment::refuse(memory, reply.to_word()),
            None => _ = handshake::send(&socket, reply.as_bytes(), &[]),
        }
        0
    }

    /// Checks a connection request, and maps the memory that came with it.
    fn check_request(
        &self,
        request: &ConnRequest,
        files: &mut Vec<OwnedFd>,
    ) -> Result<(Hello, Rings, Peer), Status> {
        let from = WorkerId::new(request.from).filter(|_| request.magic == MAGIC);
        let from = from.ok_or(Status::Declined)?;
        if request.to != self.identity.id.get()
            || Secret::new(request.secret) != self.identity.secret
        {
            return Err(Status::WrongSecret);
        }
        let doorbell = (files.len() == 2).then(|| files.swap_remove(1)).ok_or(Status::Unusable)?;
        let unusable = |error: Error| {
            ucs_log::warn!("refusing a shared-memory link from {from}: {error}");
            Status::Unusable
        };
        let rings = segment::adopt(&files[0]).map_err(unusable)?;
        let peer = Peer::new(SharedDoorbell::adopt(doorbell).map_err(unusable)?, request.bell);
        Ok((Hello::new(from, Ticket(request.ticket)), rings, peer))
    }

    /// Sends our doorbell. Only then may the ring go cold, or its producer be woken by a byte.
    pub(super) fn send_reply(&mut self, link: LinkId) -> Result<(), Error> {
        let Some(state) = self.links.get_mut(link) else { return Ok(()) };
        // From the reply on, the peer takes `Unaccepted` for corruption.
        state.inbound.set_mode(Mode::Polled);
        let Setup::Replying(_, way) = state.setup else { return Ok(()) };
        let mut reply = ConnReply::new(Status::Accepted, link.index());
        reply.is_lean = (way != ReplyWay::Socket).into();
        match state.outbound.wire.socket().filter(|_| way != ReplyWay::Memory) {
            None => state.inbound.set_reply(reply.to_word()),
            Some(socket) => {
                match handshake::send(socket, reply.as_bytes(), &[self.doorbell_file.as_fd()]) {
                    Ok(()) => {}
                    Err(Errno::TOOMANYREFS | Errno::AGAIN) => return self.postpone(link),
                    Err(_) => return Err(PEER_GONE),
                }
            }
        }
        if let Setup::Replying(peer, _) = std::mem::replace(&mut state.setup, Setup::Open) {
            state.outbound.peer = Some(peer);
        }
        self.start_reading(link);
        if way != ReplyWay::Socket {
            self.make_lean(link);
        }
        if let Some(state) = self.links.get_mut(link).filter(|_| way == ReplyWay::Memory) {
            state.outbound.ring_doorbell();
        }
        self.set_link_interest(link, Interest::READ)?;
        self.notify(link);
        Ok(())
    }

    pub(super) fn remove_incoming(&mut self, index: usize) -> Option<Incoming> {
        let incoming = self.incoming.try_remove(index)?;
        self.timeouts.cancel(incoming.timeout);
        let _ = self.poller.remove(&incoming.socket);
        Some(incoming)
    }
}
