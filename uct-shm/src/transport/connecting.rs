//! Opening a link to another worker.

use std::os::fd::{AsFd, OwnedFd};

use rustix::io::Errno;
use rustix::process::Pid;
use ucs_async::Interest;
use uct_api::{Error, ErrorKind, LinkId, Remote, Ticket, Token, WorkerId};
use zerocopy::IntoBytes;

use super::ending::PEER_GONE;
use super::lean::Wire;
use super::{Deferred, Iface, Key, Link};
use crate::address::Address;
use crate::budget::Claim;
use crate::handshake::{self, ConnReply, ConnRequest, MAGIC, OTHER_VERSION, Received};
use crate::mapping::SharedDoorbell;
use crate::{mailbox, window};
use crate::{process, segment};

/// How far a link's handshake has come.
#[derive(Debug)]
pub(super) enum Setup {
    /// The request is not sent, so the ring would die with us. The link is busy, and flushes wait.
    Connecting(Box<Outgoing>, Vec<Token>),
    /// The request is sent. These flushes wait for the reply. A lean link has the peer's doorbell already.
    RequestSent(Vec<Token>, Option<SharedDoorbell>),
    /// We accepted the link, but our reply is not sent yet.
    Replying(Peer, super::accepting::ReplyWay),
    Open,
}

#[derive(Debug)]
pub(super) struct Outgoing {
    address: Address,
    /// The peer's process, if that is in another network namespace.
    foreign: Option<Pid>,
    connected: bool,
    request: ConnRequest,
    memory: OwnedFd,
}

/// How to notify the peer's worker.
#[derive(Debug)]
pub(super) struct Peer {
    pub(super) doorbell: SharedDoorbell,
    pub(super) bell: usize,
    /// The last sleep from which we woke it. Once is enough.
    pub(super) woken_from: u32,
}

impl Peer {
    pub(super) fn new(doorbell: SharedDoorbell, bell: u64) -> Self {
        Self { doorbell, bell: bell as usize, woken_from: 0 }
    }
}

impl Setup {
    pub(super) fn take_flushes(&mut self) -> Vec<Token> {
        match self {
            Self::Connecting(_, flushes) | Self::RequestSent(flushes, _) => std::mem::take(flushes),
            Self::Replying(..) | Self::Open => Vec::new(),
        }
    }
}

impl Iface {
    pub(super) fn start_link(
        &mut self,
        link: LinkId,
        remote: Remote<'_>,
        ticket: Ticket,
    ) -> Result<(), Error> {
        let (address, foreign) = self.address.reach(remote.address)?;
        let socket = handshake::socket()?;
        let (mut outbound, inbound, memory) = segment::create()?;
        // This leads the first send to `make_room`, which looks at the handshake.
        outbound.stop();
        let request = ConnRequest {
            magic: MAGIC,
            to: remote.identity.id.get(),
            secret: remote.identity.secret.to_bytes(),
            from: self.identity.id.get(),
            ticket: ticket.0,
            bell: link.index() as u64,
            is_lean: 0,
        };
        let outgoing = Box::new(Outgoing { address, foreign, connected: false, request, memory });
        let setup = Setup::Connecting(outgoing, Vec::new());
        self.links.insert(
            link,
            Link::new(
                (outbound, inbound),
                (remote.identity.id, Wire::Socket(socket)),
                setup,
                &self.likely_reply,
            ),
        );
        self.start_reading(link);
        self.send_request(link).inspect_err(|_| drop(self.remove_link(link)))
    }

    /// Takes the next step of a handshake, if it can be taken now.
    pub(super) fn continue_setup(&mut self, link: LinkId) {
        let Some(state) = self.links.get(link).filter(|state| state.error.is_none()) else {
            return;
        };
        let result = match state.setup {
            Setup::Connecting(..) => self.send_request(link),
            Setup::RequestSent(..) => self.receive_reply(link),
            Setup::Replying(..) => self.send_reply(link),
            Setup::Open => Ok(()),
        };
        if let Err(error) = result {
            self.break_link(link, error);
        }
    }

    fn send_request(&mut self, link: LinkId) -> Result<(), Error> {
        let Some(state) = self.links.get_mut(link) else { return Ok(()) };
        let Setup::Connecting(outgoing, flushes) = &mut state.setup else { return Ok(()) };
        if let Some(pid) = outgoing.foreign.filter(|_| !outgoing.connected) {
            let Some(socket) = mailbox::connect_across(state.peer, pid, outgoing.address.mailbox)?
            else {
                return self.postpone(link);
            };
            state.outbound.wire = Wire::Socket(socket);
            outgoing.connected = true;
        }
        let Some(socket) = state.outbound.wire.socket() else { return Ok(()) };
        if !outgoing.connected {
            match rustix::net::connect(socket, &handshake::name_of(state.peer)) {
                Ok(()) => outgoing.connected = true,
                // The peer's backlog is full.
                Err(Errno::AGAIN | Errno::INTR) => return self.postpone(link),
                Err(Errno::CONNREFUSED) => return Err(handshake::WORKER_GONE),
                Err(error) => return Err(Error::os("connecting to the worker", error)),
            }
        }
        // Anyone can take the name of a worker that has gone, so check before sending the secret.
        let pid = outgoing.foreign.or(same_user(socket, self.address.user)?);
        let doorbell = pid
            .filter(|_| state.claim.is_none() && outgoing.foreign.is_none())
            .and_then(|pid| window::open_doorbell(pid, outgoing.address.doorbell));
        let is_lean = doorbell.is_some();
        outgoing.request.is_lean = is_lean.into();
        let files = [outgoing.memory.as_fd(), self.doorbell_file.as_fd()];
        match handshake::send(socket, outgoing.request.as_bytes(), &files) {
            Ok(()) => {}
            // The user has as many descriptors in transit as it may have open.
            Err(Errno::TOOMANYREFS | Errno::AGAIN) => return self.postpone(link),
            Err(error) => return Err(Error::os("sending the connection request", error)),
        }
        let peer = state.peer;
        state.setup = Setup::RequestSent(std::mem::take(flushes), doorbell);
        if std::mem::take(&mut state.blocked) {
            self.deferred.push_back(Deferred::Writable(link));
        }
        if is_lean {
            self.make_lean(link);
        }
        self.set_link_interest(link, Interest::READ.once())?;
        self.watch_process(link, peer, pid);
        Ok(())
    }

    fn receive_reply(&mut self, link: LinkId) -> Result<(), Error> {
        let Some(state) = self.links.get_mut(link) else { return Ok(()) };
        let (reply, doorbell) = match (state.outbound.wire.socket(), &mut state.setup) {
            (None, Setup::RequestSent(_, doorbell)) => {
                let Some(reply) = ConnReply::from_word(state.outbound.ring.reply()) else {
                    return Ok(());
                };
                (reply, doorbell.take().map(Ok))
            }
            (None, _) => return Ok(()),
            (Some(socket), _) => match handshake::receive::<ConnReply>(socket) {
                Received::Message(reply, mut files) => {
                    (reply, files.pop().map(SharedDoorbell::adopt))
                }
                Received::Nothing => return self.set_link_interest(link, Interest::READ.once()),
                Received::NoDescriptors => {
                    self.retry_with_spares(Key::Link(link.index()));
                    return Ok(());
                }
                Received::Other => return Err(OTHER_VERSION),
                Received::Disconnected => return Err(PEER_GONE),
            },
        };
        reply.check()?;
        let doorbell = doorbell.ok_or(Error::protocol("the peer sent no doorbell"))??;
        state.outbound.peer = Some(Peer::new(doorbell, reply.bell));
        let flushes = std::mem::replace(&mut state.setup, Setup::Open).take_flushes();
        for token in flushes {
            self.deferred.push_back(Deferred::Completed(link, token, Ok(())));
        }
        if reply.is_lean != 0 {
            self.make_lean(link);
        }
        self.set_link_interest(link, Interest::READ)?;
        // A send may have found the ring cold while we had no descriptor for the doorbell.
        self.notify(link);
        Ok(())
    }

    /// Schedules a retry of the link's current handshake step.
    pub(super) fn postpone(&mut self, link: LinkId) -> Result<(), Error> {
        self.retry_later(Key::Link(link.index()));
        Ok(())
    }

    pub(super) fn set_link_interest(&self, link: LinkId, interest: Interest) -> Result<(), Error> {
        let Some(socket) = self.links.get(link).and_then(|state| state.outbound.wire.socket())
        else {
            return Ok(());
        };
        self.set_interest(socket, Key::Link(link.index()), interest)
    }

    pub(super) fn watch_process(&mut self, link: LinkId, peer: WorkerId, pid: Option<Pid>) {
        let (Some(state), Some(pid)) = (self.links.get_mut(link), pid) else { return };
        let joined = self.processes.join(
            peer,
            pid,
            Claim::for_peer().filter(|_| !self.is_short),
            |pidfd, id| self.poller.add(pidfd, Key::Process(id).to_bits(), Interest::READ),
        );
        match joined {
            Ok(process) => {
                state.process = Some(process);
                if self.processes.get_mut(process).pidfd().is_none() {
                    self.plan_probe();
                }
            }
            Err(error) if error.raw_os_error() == Some(libc::ESRCH) => {
                self.break_link(link, PEER_GONE)
            }
            Err(error) => {
                ucs_log::debug!("no pidfd for {peer}, so only its socket is watched: {error}")
            }
        }
    }

    /// What is in the ring is safe as soon as the peer has mapped it.
    pub(super) fn flush_link(&mut self, link: LinkId, token: Token) {
        let result = match self.links.get_mut(link) {
            Some(Link { error: Some(error), .. }) => Err(*error),
            Some(Link {
                setup: Setup::Connecting(_, flushes) | Setup::RequestSent(flushes, _),
                ..
            }) => {
                return flushes.push(token);
            }
            Some(_) => Ok(()),
            None => Err(Error::new(ErrorKind::Closed, "the link does not exist")),
        };
        self.deferred.push_back(Deferred::Completed(link, token, result));
    }
}

/// Checks that the far end of `socket` runs as `user`, and returns its process.
pub(super) fn same_user(socket: &OwnedFd, user: u32) -> Result<Option<Pid>, Error> {
    match process::credentials(socket) {
        Ok((other, pid)) if other == user => Ok(pid),
        Ok(_) => Err(Error::new(ErrorKind::Unreachable, "the peer runs as another user")),
        Err(error) => Err(Error::os("reading the peer's credentials", error)),
    }
}
