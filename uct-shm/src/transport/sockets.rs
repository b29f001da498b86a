//! The epoll set, and the steps that wait for a system resource.

use std::os::fd::AsFd;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use ucs_async::Interest;
use uct_api::{Error, LinkId, Sink};

use super::ending::PEER_GONE;
use super::{Iface, Setup};
use crate::handshake;
use crate::process::ProcessId;

/// How long a step that found no descriptor, or no room in the peer's backlog, waits to try again.
const RETRY: Duration = Duration::from_millis(20);

/// What a descriptor in the epoll set belongs to.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Key {
    Listener,
    Mailbox,
    Incoming(usize),
    /// By index: the descriptor leaves the set before the index is reused.
    Link(usize),
    Process(ProcessId),
}

impl Key {
    pub(super) fn to_bits(self) -> u64 {
        let (kind, index) = match self {
            Self::Listener => (0, 0),
            Self::Mailbox => (0, 1),
            Self::Incoming(index) => (1, index),
            Self::Link(index) => (2, index),
            Self::Process(ProcessId(index)) => (3, index),
        };
        (index as u64) << 2 | kind
    }

    fn from_bits(bits: u64) -> Self {
        let index = (bits >> 2) as usize;
        match bits & 3 {
            0 if index == 0 => Self::Listener,
            0 => Self::Mailbox,
            1 => Self::Incoming(index),
            2 => Self::Link(index),
            _ => Self::Process(ProcessId(index)),
        }
    }
}

/// Handshake steps to retry. Their sockets are disarmed meanwhile, so that nothing spins.
#[derive(Debug, Default)]
pub(super) struct Retries {
    keys: Vec<Key>,
    due: Option<Instant>,
    /// Whether any has found no descriptor.
    lacks_descriptors: bool,
}

impl Retries {
    pub(super) fn deadline(&self, now: Instant) -> Option<Instant> {
        (!self.keys.is_empty()).then(|| self.due.unwrap_or(now))
    }
}

impl Iface {
    /// Arms a socket for one event. Each handshake step arms it again if it needs more.
    pub(super) fn watch_socket(&self, socket: impl AsFd, key: Key) -> Result<(), Error> {
        self.set_interest(socket, key, Interest::READ.once())
    }

    pub(super) fn set_interest(
        &self,
        socket: impl AsFd,
        key: Key,
        interest: Interest,
    ) -> Result<(), Error> {
        let (socket, key) = (socket.as_fd(), key.to_bits());
        let result = self.poller.modify(socket, key, interest);
        result
            .or_else(|_| self.poller.add(socket, key, interest))
            .map_err(|error| Error::os("watching a socket", error))
    }

    pub(super) fn retry_later(&mut self, key: Key) {
        if !self.retries.keys.contains(&key) {
            self.retries.keys.push(key);
        }
    }

    /// The same for a step that found no descriptor. Its retry gets the spare ones.
    pub(super) fn retry_with_spares(&mut self, key: Key) {
        static WARNED: AtomicBool = AtomicBool::new(false);
        if !WARNED.swap(true, Ordering::Relaxed) {
            ucs_log::warn!(
                "the process is out of descriptors, which delays its shared-memory peers; raise ulimit -n"
            );
        }
        self.retries.lacks_descriptors = true;
        self.retry_later(key);
    }

    pub(super) fn serve_sockets(&mut self, sink: &mut dyn Sink) -> usize {
        let mut count = 0;
        if self.retries.due.is_some_and(|due| due <= self.now) {
            let retries = std::mem::take(&mut self.retries);
            self.is_short = retries.lacks_descriptors;
            if self.is_short {
                self.spares.free();
            }
            for key in retries.keys {
                count += self.serve(key, false, sink);
            }
            if std::mem::take(&mut self.is_short) {
                self.spares.fill();
            }
        }
        if self.poller.wait(&mut self.events, Some(Duration::ZERO)).is_ok() {
            for position in 0..self.events.len() {
                let Some(event) = self.events.iter().nth(position) else { break };
                count += self.serve(Key::from_bits(event.key), event.closed, sink);
            }
        }
        while let Some(index) = self.timeouts.pop_due(self.now) {
            self.remove_incoming(index);
        }
        if !self.retries.keys.is_empty() {
            self.retries.due.get_or_insert(self.now + RETRY);
        }
        count
    }

    fn serve(&mut self, key: Key, disconnected: bool, sink: &mut dyn Sink) -> usize {
        match key {
            Key::Listener => return self.accept_all(sink),
            Key::Mailbox => return self.empty_mailbox(sink),
            Key::Incoming(index) => return self.receive_request(index, sink),
            Key::Link(index) => {
                if let Some(link) = self.links.at(index) {
                    // The peer may have closed the socket with its reply, to keep the link without one.
                    self.serve_link(link, false);
                    let is_waiting = self.retries.keys.contains(&key)
                        && self
                            .links
                            .get(link)
                            .is_some_and(|it| matches!(it.setup, Setup::RequestSent(..)));
                    if disconnected
                        && !is_waiting
                        && self.links.get(link).is_some_and(|it| !it.is_lean())
                    {
                        self.serve_link(link, true);
                    }
                }
            }
            Key::Process(process) => {
                let links = self.links.iter_mut().filter(|(_, s)| s.process == Some(process));
                for link in links.map(|(link, _)| link).collect::<Vec<_>>() {
                    self.serve_link(link, true);
                }
            }
        }
        0
    }

    pub(super) fn serve_link(&mut self, link: LinkId, disconnected: bool) {
        let Some(state) = self.links.get(link).filter(|state| state.error.is_none()) else {
            return;
        };
        let cause = state.outbound.corruption.unwrap_or(PEER_GONE);
        match state.setup {
            Setup::Open => {
                state.outbound.wire.socket().into_iter().for_each(handshake::discard_one)
            }
            // A reply may be there even if the peer has gone since.
            _ => self.continue_setup(link),
        }
        if disconnected {
            self.break_link(link, cause);
        }
    }
}
