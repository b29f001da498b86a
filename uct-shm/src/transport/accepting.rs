//! Accepting links from other workers.

use std::os::fd::{AsFd, OwnedFd};
use std::time::{Duration, Instant};

use rustix::io::Errno;
use rustix::process::Pid;
use ucs_async::Interest;
use uct_api::{Error, Hello, LinkId, Secret, Sink, Ticket, WorkerId};
use zerocopy::IntoBytes;

use super::connecting::{Peer, same_user};
use super::ending::GONE;
use super::{Key, Link, Node, Setup};
use crate::handshake::{self, Greeting, MAGIC, Received, Verdict, Welcome};
use crate::ring::Mode;
use crate::segment;

/// The kernel lowers this to `net.core.somaxconn`.
const BACKLOG: i32 = 1 << 16;
/// How long a process of our own user may stay connected without a greeting.
const PATIENCE: Duration = Duration::from_secs(60);

/// A connection that has not shown the secret yet.
#[derive(Debug)]
pub(super) struct Stranger {
    pub(super) socket: OwnedFd,
    pid: Option<Pid>,
    pub(super) deadline: Instant,
}

pub(super) fn listen(worker: WorkerId) -> Result<OwnedFd, Error> {
    let failed = |error| Error::os("listening for shared-memory peers", error);
    let socket = handshake::socket()?;
    rustix::net::bind(&socket, &handshake::name_of(worker)).map_err(failed)?;
    rustix::net::listen(&socket, BACKLOG).map_err(failed)?;
    Ok(socket)
}

impl Node {
    /// Takes every connection that waits, and says how many became links.
    pub(super) fn accept_all(&mut self, sink: &mut dyn Sink) -> usize {
        let mut links = 0;
        for _ in 0..BACKLOG {
            match rustix::net::accept_with(&self.listener, handshake::SOCKET_FLAGS) {
                Ok(socket) => {
                    let Ok(pid) = same_user(&socket, self.locality.user()) else { continue };
                    let deadline = self.now + PATIENCE;
                    let index = self.strangers.insert(Stranger { socket, pid, deadline });
                    links += self.hear_stranger(index, sink);
                }
                Err(Errno::AGAIN) if self.watch_socket(&self.listener, Key::Listener).is_ok() => {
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

    pub(super) fn hear_stranger(&mut self, index: usize, sink: &mut dyn Sink) -> usize {
        let Some(stranger) = self.strangers.get_mut(index) else { return 0 };
        let received = handshake::receive::<Greeting>(&stranger.socket);
        if matches!(received, Received::NoDescriptors) {
            // It has greeted, and the delay is ours.
            stranger.deadline = self.now + PATIENCE;
            self.retry_later(Key::Stranger(index));
            return 0;
        }
        let (socket, key) = (&self.strangers[index].socket, Key::Stranger(index));
        if matches!(received, Received::Nothing) && self.watch_socket(socket, key).is_ok() {
            return 0;
        }
        let stranger = self.remove_stranger(index);
        let refusal = match received {
            Received::Message(greeting, files) => match self.admit(&greeting, files, sink) {
                Ok(admitted) => return self.add_link(admitted, stranger),
                Err(verdict) => verdict,
            },
            // Our magic tells a peer of another version what is wrong.
            _ => Verdict::Declined,
        };
        let _ = handshake::send(&stranger.socket, Welcome::new(refusal, 0).as_bytes(), &[]);
        0
    }

    fn admit(
        &self,
        greeting: &Greeting,
        files: Vec<OwnedFd>,
        sink: &mut dyn Sink,
    ) -> Result<Admitted, Verdict> {
        let from = WorkerId::new(greeting.from).filter(|_| greeting.magic == MAGIC);
        let from = from.ok_or(Verdict::Declined)?;
        if greeting.to != self.identity.id.get()
            || Secret::new(greeting.secret) != self.identity.secret
        {
            return Err(Verdict::WrongSecret);
        }
        let [memory, doorbell] = <[OwnedFd; 2]>::try_from(files).map_err(|_| Verdict::Unusable)?;
        let unusable = |error: Error| {
            ucs_log::warn!("refusing a shared-memory link from {from}: {error}");
            Verdict::Unusable
        };
        let rings = segment::adopt(memory).map_err(unusable)?;
        let peer = Peer::new(doorbell, greeting.bell).map_err(unusable)?;
        let link =
            sink.incoming(Hello::new(from, Ticket(greeting.ticket))).ok_or(Verdict::Declined)?;
        Ok(Admitted { link, from, rings, peer })
    }

    fn add_link(&mut self, admitted: Admitted, stranger: Stranger) -> usize {
        let Admitted { link, from, rings: (outbound, inbound), peer } = admitted;
        self.links
            .insert(link, Link::new(outbound, inbound, stranger.socket, Setup::Welcoming(peer)));
        self.watch_process(link, from, stranger.pid);
        self.continue_setup(link);
        1
    }

    /// Sends our doorbell. Only then may the ring go cold, or its producer be woken by a byte.
    pub(super) fn welcome(&mut self, link: LinkId) -> Result<(), Error> {
        let Some(state) = self.links.get_mut(link) else { return Ok(()) };
        // From the welcome on, the peer takes `Unaccepted` for corruption.
        state.inbound.set_mode(Mode::Polled);
        let welcome = Welcome::new(Verdict::Accepted, link.index());
        match handshake::send(&state.socket, welcome.as_bytes(), &[self.doorbell_file.as_fd()]) {
            Ok(()) => {}
            Err(Errno::TOOMANYREFS | Errno::AGAIN) => return self.postpone(link),
            Err(_) => return Err(GONE),
        }
        if let Setup::Welcoming(peer) =
            std::mem::replace(&mut state.setup, Setup::Greeted(Vec::new()))
        {
            state.setup = Setup::Open(peer);
        }
        self.start_reading(link);
        self.set_link_interest(link, Interest::READ)?;
        self.notify(link);
        Ok(())
    }

    pub(super) fn expire_strangers(&mut self) {
        while let Some((index, _)) = self.strangers.iter().find(|(_, s)| s.deadline <= self.now) {
            self.remove_stranger(index);
        }
    }

    fn remove_stranger(&mut self, index: usize) -> Stranger {
        let stranger = self.strangers.remove(index);
        let _ = self.poller.remove(&stranger.socket);
        stranger
    }
}

/// A link that the sink has named.
struct Admitted {
    link: LinkId,
    from: WorkerId,
    rings: segment::Rings,
    peer: Peer,
}
