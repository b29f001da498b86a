//! Reaching a worker or a listener: its paths race, and the first that is confirmed wins.
//!
//! A path may lead to the wrong machine, back to ourselves, or nowhere. So the next one starts as
//! soon as one fails, or has been silent for [`PATH_DELAY`]. There is no limit on the wait for a
//! peer whose kernel has accepted the connection, since its process may just be busy.

use std::collections::{BTreeMap, BTreeSet};
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::{Duration, Instant};

use uct_api::{Error, ErrorKind, Identity, LinkId, WorkerId};

use super::Established;
use super::attempt::{Attempt, Progress, Target};
use crate::limits::{MAX_RETRIES, PATH_DELAY};
use crate::net::{DialId, Reactor, Source};
use crate::session::{Nonce, Party, Peer, Role};
use crate::timeouts::Timeouts;
use crate::wire::handshake::Reason;

/// The wait before the first retry. It doubles with each.
const RETRY_DELAY: Duration = Duration::from_millis(2);
const NO_PATH: Error =
    Error::new(ErrorKind::Unreachable, "the TCP devices have no path to the worker's addresses");

/// How a dial ended, for the links that waited on it.
pub(crate) enum Dialled {
    Worker(Established, BTreeSet<LinkId>),
    Listener(Established, LinkId, Vec<u8>),
    Failed(Error, BTreeSet<LinkId>),
}

struct Dial {
    target: Target,
    links: BTreeSet<LinkId>,
    paths: Vec<SocketAddr>,
    /// Whether a connection with any other IP address will not do.
    is_exclusive: bool,
    tried: usize,
    attempts: Vec<Attempt>,
    retries: u32,
    error: Option<Error>,
}

impl Dial {
    fn could_use(&self, peer: &Peer) -> bool {
        matches!(self.target, Target::Worker(target) if peer.is(target))
            && (!self.is_exclusive || self.paths.iter().any(|path| path.ip() == peer.address.ip()))
    }

    /// Keeps the most specific error. A refusal by a transport outranks a network error.
    fn note(&mut self, error: Error, path: SocketAddr) {
        let weight = |error: Error| match error.kind() {
            ErrorKind::Rejected => 4,
            ErrorKind::Limit => 3,
            ErrorKind::Incompatible => 2,
            ErrorKind::Unreachable | ErrorKind::TimedOut => 0,
            _ => 1,
        };
        ucs_log::debug!("the path to {path} failed: {error}");
        if self.error.is_none_or(|kept| weight(error) > weight(kept)) {
            self.error = Some(error.with_peer(path));
        }
    }
}

pub(crate) struct Dialler {
    identity: Identity,
    reactor: Arc<Reactor>,
    dials: BTreeMap<DialId, Dial>,
    by_worker: BTreeSet<(WorkerId, DialId)>,
    pub(crate) timeouts: Timeouts<DialId>,
    serial: u64,
}

impl Dialler {
    pub(crate) fn new(identity: Identity, reactor: Arc<Reactor>, now: Instant) -> Self {
        let (dials, by_worker) = Default::default();
        Self { identity, reactor, dials, by_worker, timeouts: Timeouts::new(now), serial: 0 }
    }

    /// Starts a dial for `link`. It fails here only if no path can even be tried.
    pub(crate) fn start(
        &mut self,
        target: Target,
        (paths, is_exclusive): (Vec<SocketAddr>, bool),
        link: LinkId,
    ) -> Result<DialId, Error> {
        self.serial += 1;
        let id = DialId(self.serial);
        if let Target::Worker(worker) = target {
            self.by_worker.insert((worker.id, id));
        }
        let (links, attempts) = ([link].into(), Vec::new());
        self.dials.insert(
            id,
            Dial {
                target,
                links,
                paths,
                is_exclusive,
                tried: 0,
                attempts,
                retries: 0,
                error: None,
            },
        );
        match self.try_next_path(id) {
            Some(Dialled::Failed(error, _)) => Err(error),
            _ => Ok(id),
        }
    }

    /// Where a dial's first attempt comes from.
    pub(crate) fn local_address(&self, id: DialId) -> Option<SocketAddr> {
        self.dials.get(&id)?.attempts.first()?.local_address()
    }

    /// Has `link` wait for the dial to this worker at these addresses, if there is one.
    pub(crate) fn join(
        &mut self,
        worker: Identity,
        paths: &[SocketAddr],
        link: LinkId,
    ) -> Option<DialId> {
        let id = self.find(worker.id, |dial| {
            dial.paths == paths && matches!(dial.target, Target::Worker(target) if target == worker)
        })?;
        self.dials.get_mut(&id)?.links.insert(link);
        Some(id)
    }

    /// Forgets `link`, and gives the dial up if no other link waits for it.
    pub(crate) fn leave(&mut self, id: DialId, link: LinkId) {
        let Some(dial) = self.dials.get_mut(&id) else { return };
        dial.links.remove(&link);
        if dial.links.is_empty() {
            self.remove(id);
        }
    }

    /// Gives up the dial to a peer that is now connected some other way, and returns its links.
    pub(crate) fn supersede(&mut self, peer: &Peer) -> BTreeSet<LinkId> {
        let id = self.find(peer.id, |dial| dial.could_use(peer));
        id.and_then(|id| self.remove(id)).map(|dial| dial.links).unwrap_or_default()
    }

    /// Whether a peer's request must yield to our own dial. If two requests cross, each side sees
    /// the other's after sending its own, and both keep that of the lower id.
    pub(crate) fn outranks(&self, peer: &Peer) -> bool {
        let dial =
            self.find(peer.id, |dial| dial.could_use(peer)).and_then(|id| self.dials.get(&id));
        self.identity.id < peer.id
            && dial.is_some_and(|dial| dial.attempts.iter().any(Attempt::is_confirmed))
    }

    /// Handles an event on any of a dial's sockets.
    pub(crate) fn on_event(&mut self, id: DialId) -> Option<Dialled> {
        let dial = self.dials.get_mut(&id)?;
        let mut lost_one = false;
        for mut attempt in std::mem::take(&mut dial.attempts) {
            match attempt.advance(&dial.target, self.identity.secret) {
                Ok(Progress::Waiting) => dial.attempts.push(attempt),
                Ok(Progress::Confirmed) => {
                    dial.attempts = vec![attempt];
                    dial.error = None;
                    dial.tried = dial.paths.len();
                    self.timeouts.cancel(id);
                    return None;
                }
                Ok(Progress::Accepted(peer, data)) => {
                    return self.finish(id, attempt.finish(peer), data);
                }
                Ok(Progress::Retry) if dial.retries < MAX_RETRIES => {
                    self.timeouts.set(id, RETRY_DELAY * (1 << dial.retries));
                    dial.attempts.clear();
                    dial.tried = 0;
                    dial.retries += 1;
                    return None;
                }
                ended => {
                    dial.note(ended.err().unwrap_or(Reason::Retry.into()), attempt.path);
                    lost_one = true;
                }
            }
        }
        if lost_one { self.try_next_path(id) } else { None }
    }

    /// Starts an attempt on the next path that allows one. The dial fails if it has none left.
    pub(crate) fn try_next_path(&mut self, id: DialId) -> Option<Dialled> {
        let dial = self.dials.get_mut(&id)?;
        while let Some(&path) = dial.paths.get(dial.tried) {
            dial.tried += 1;
            self.serial += 1;
            let nonce = Nonce::new(self.identity.secret, Role::Dialler, self.serial);
            let us = Party { id: self.identity.id, nonce };
            match Attempt::start(&self.reactor, Source::Dial(id), path, us, &dial.target) {
                Ok(attempt) => {
                    dial.attempts.push(attempt);
                    break;
                }
                Err(error) => dial.note(error, path),
            }
        }
        if dial.attempts.is_empty() {
            let dial = self.remove(id)?;
            return Some(Dialled::Failed(dial.error.unwrap_or(NO_PATH), dial.links));
        }
        if dial.tried < dial.paths.len() {
            self.timeouts.set(id, PATH_DELAY);
        }
        None
    }

    fn finish(&mut self, id: DialId, connection: Established, data: Vec<u8>) -> Option<Dialled> {
        let dial = self.remove(id)?;
        Some(match dial.target {
            Target::Worker(_) => Dialled::Worker(connection, dial.links),
            Target::Listener(..) => Dialled::Listener(connection, *dial.links.first()?, data),
        })
    }

    fn find(&self, worker: WorkerId, matches: impl Fn(&Dial) -> bool) -> Option<DialId> {
        let ids = self.by_worker.range((worker, DialId(0))..=(worker, DialId(u64::MAX)));
        ids.map(|&(_, id)| id).find(|id| self.dials.get(id).is_some_and(&matches))
    }

    fn remove(&mut self, id: DialId) -> Option<Dial> {
        let mut dial = self.dials.remove(&id)?;
        if let Target::Worker(worker) = dial.target {
            self.by_worker.remove(&(worker.id, id));
        }
        self.timeouts.cancel(id);
        dial.attempts.drain(..).for_each(Attempt::abandon);
        Some(dial)
    }
}
