//! Opening a link to another worker.

use std::os::fd::{AsFd, OwnedFd};

use rustix::io::Errno;
use rustix::process::Pid;
use ucs_async::Interest;
use uct_api::{Error, ErrorKind, LinkId, Remote, Ticket, Token, WorkerId};
use zerocopy::IntoBytes;

use super::ending::GONE;
use super::{Key, Link, Node, Report};
use crate::handshake::{self, Greeting, MAGIC, OTHER_VERSION, Received, Welcome};
use crate::mapping::SharedDoorbell;
use crate::{process, segment};

/// How far a link's handshake has come.
#[derive(Debug)]
pub(super) enum Setup {
    /// The greeting is not out yet, so the ring would die with us, and the link is busy. These flushes
    /// wait for the welcome.
    Calling(Box<Call>, Vec<Token>),
    /// The greeting is out. These flushes wait for the welcome.
    Greeted(Vec<Token>),
    /// We accepted the link, but our welcome is not out yet.
    Welcoming(Peer),
    Open(Peer),
}

#[derive(Debug)]
pub(super) struct Call {
    peer: WorkerId,
    connected: bool,
    greeting: Greeting,
    memory: OwnedFd,
}

/// How to get the attention of the worker at the far end.
#[derive(Debug)]
pub(super) struct Peer {
    pub(super) doorbell: SharedDoorbell,
    pub(super) bell: usize,
    /// The last sleep from which we woke it. Once is enough.
    pub(super) woken_from: u32,
}

impl Peer {
    pub(super) fn new(doorbell: OwnedFd, bell: u64) -> Result<Self, Error> {
        Ok(Self { doorbell: SharedDoorbell::adopt(doorbell)?, bell: bell as usize, woken_from: 0 })
    }
}

impl Setup {
    pub(super) fn take_flushes(&mut self) -> Vec<Token> {
        match self {
            Self::Calling(_, flushes) | Self::Greeted(flushes) => std::mem::take(flushes),
            Self::Welcoming(_) | Self::Open(_) => Vec::new(),
        }
    }
}

impl Node {
    pub(super) fn start_link(
        &mut self,
        link: LinkId,
        remote: Remote<'_>,
        ticket: Ticket,
    ) -> Result<(), Error> {
        self.locality.reaches(remote.address)?;
        let socket = handshake::socket()?;
        let (mut outbound, inbound, memory) = segment::create()?;
        // This leads the first send to `make_room`, which looks at the handshake.
        outbound.stop();
        let greeting = Greeting {
            magic: MAGIC,
            to: remote.identity.id.get(),
            secret: remote.identity.secret.to_bytes(),
            from: self.identity.id.get(),
            ticket: ticket.0,
            bell: link.index() as u64,
        };
        let call = Box::new(Call { peer: remote.identity.id, connected: false, greeting, memory });
        self.links
            .insert(link, Link::new(outbound, inbound, socket, Setup::Calling(call, Vec::new())));
        self.start_reading(link);
        self.greet(link).inspect_err(|_| drop(self.remove_link(link)))
    }

    /// Takes the next step of a handshake, if it can be taken now.
    pub(super) fn continue_setup(&mut self, link: LinkId) {
        let Some(state) = self.links.get(link).filter(|state| state.error.is_none()) else {
            return;
        };
        let result = match state.setup {
            Setup::Calling(..) => self.greet(link),
            Setup::Greeted(_) => self.hear_welcome(link),
            Setup::Welcoming(_) => self.welcome(link),
            Setup::Open(_) => Ok(()),
        };
        if let Err(error) = result {
            self.break_link(link, error);
        }
    }

    fn greet(&mut self, link: LinkId) -> Result<(), Error> {
        let Some(Link { setup: Setup::Calling(call, flushes), socket, .. }) =
            self.links.get_mut(link)
        else {
            return Ok(());
        };
        if !call.connected {
            match rustix::net::connect(&socket, &handshake::name_of(call.peer)) {
                Ok(()) => call.connected = true,
                // The peer's backlog is full.
                Err(Errno::AGAIN | Errno::INTR) => return self.postpone(link),
                Err(Errno::CONNREFUSED) => {
                    return Err(Error::new(ErrorKind::Refused, "the worker no longer exists"));
                }
                Err(error) => return Err(Error::os("connecting to the worker", error)),
            }
        }
        // Anyone can take the name of a worker that has gone, so check before showing the secret.
        let pid = same_user(socket, self.locality.user())?;
        let files = [call.memory.as_fd(), self.doorbell_file.as_fd()];
        match handshake::send(socket, call.greeting.as_bytes(), &files) {
            Ok(()) => {}
            // The user has as many descriptors in transit as it may have open.
            Err(Errno::TOOMANYREFS | Errno::AGAIN) => return self.postpone(link),
            Err(error) => return Err(Error::os("greeting the worker", error)),
        }
        let (peer, greeted) = (call.peer, Setup::Greeted(std::mem::take(flushes)));
        let Some(state) = self.links.get_mut(link) else { return Ok(()) };
        state.setup = greeted;
        if std::mem::take(&mut state.blocked) {
            self.reports.push_back(Report::Writable(link));
        }
        self.set_link_interest(link, Interest::READ.once())?;
        self.watch_process(link, peer, pid);
        Ok(())
    }

    fn hear_welcome(&mut self, link: LinkId) -> Result<(), Error> {
        let Some(state) = self.links.get_mut(link) else { return Ok(()) };
        let (welcome, mut files) = match handshake::receive::<Welcome>(&state.socket) {
            Received::Message(welcome, files) => (welcome, files),
            Received::Nothing => return self.set_link_interest(link, Interest::READ.once()),
            Received::NoDescriptors => return self.postpone(link),
            Received::Other => return Err(OTHER_VERSION),
            Received::HungUp => return Err(GONE),
        };
        welcome.check()?;
        let doorbell = files.pop().ok_or(Error::protocol("the peer sent no doorbell"))?;
        let open = Setup::Open(Peer::new(doorbell, welcome.bell)?);
        let flushes = std::mem::replace(&mut state.setup, open).take_flushes();
        self.reports
            .extend(flushes.into_iter().map(|token| Report::Completed(link, token, Ok(()))));
        self.set_link_interest(link, Interest::READ)?;
        // A send may have found the ring cold while we had no descriptor for the doorbell.
        self.notify(link);
        Ok(())
    }

    /// Ends a step of the handshake that has to be taken again later.
    pub(super) fn postpone(&mut self, link: LinkId) -> Result<(), Error> {
        self.retry_later(Key::Link(link.index()));
        Ok(())
    }

    pub(super) fn set_link_interest(&self, link: LinkId, interest: Interest) -> Result<(), Error> {
        let Some(state) = self.links.get(link) else { return Ok(()) };
        self.set_interest(&state.socket, Key::Link(link.index()), interest)
    }

    pub(super) fn watch_process(&mut self, link: LinkId, peer: WorkerId, pid: Option<Pid>) {
        let (Some(state), Some(pid)) = (self.links.get_mut(link), pid) else { return };
        let joined = self.processes.join(peer, pid, |pidfd, id| {
            self.poller.add(pidfd, Key::Process(id).to_bits(), Interest::READ)
        });
        match joined {
            Ok(process) => state.process = Some(process),
            Err(error) if error.raw_os_error() == Some(libc::ESRCH) => self.break_link(link, GONE),
            Err(error) => {
                ucs_log::debug!("no pidfd for {peer}, so only its socket is watched: {error}")
            }
        }
    }

    /// What is in the ring is safe as soon as the peer has mapped it.
    pub(super) fn flush_link(&mut self, link: LinkId, token: Token) {
        let result = match self.links.get_mut(link) {
            Some(Link { error: Some(error), .. }) => Err(*error),
            Some(Link { setup: Setup::Calling(_, flushes) | Setup::Greeted(flushes), .. }) => {
                return flushes.push(token);
            }
            Some(_) => Ok(()),
            None => Err(Error::new(ErrorKind::Closed, "the link does not exist")),
        };
        self.reports.push_back(Report::Completed(link, token, result));
    }
}

/// Checks that the far end of `socket` runs as `user`, and returns its process.
pub(super) fn same_user(socket: &OwnedFd, user: u32) -> Result<Option<Pid>, Error> {
    match process::credentials(socket) {
        Ok((other, pid)) if other == user => Ok(pid),
        Ok(_) => Err(Error::new(ErrorKind::Unreachable, "the peer runs as another user")),
        Err(error) => Err(Error::os("asking who the peer is", error)),
    }
}
