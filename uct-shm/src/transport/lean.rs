//! Links that keep no descriptor.
//!
//! Beyond its [budget](crate::budget), a side closes a link's socket. The reply and the link's end are then words in
//! its memory, a sleeper is woken through its [`mailbox`], and a death is found by asking after each peer in turn.

use std::collections::BTreeMap;
use std::os::fd::OwnedFd;
use std::time::Duration;

use uct_api::{LinkId, WorkerId};

use super::connecting::Setup;
use super::ending::PEER_GONE;
use super::{Iface, Link};
use crate::handshake;
use crate::mailbox::{self, Prober};

/// How often such peers are asked after.
const PERIOD: Duration = Duration::from_millis(50);

/// What a link has beside its memory.
#[derive(Debug)]
pub(super) enum Wire {
    Socket(OwnedFd),
    Mailbox(WorkerId),
}

impl Wire {
    pub(super) fn socket(&self) -> Option<&OwnedFd> {
        match self {
            Self::Socket(socket) => Some(socket),
            Self::Mailbox(_) => None,
        }
    }

    #[cold]
    pub(super) fn wake(&self) {
        match self {
            Self::Socket(socket) => handshake::wake(socket),
            Self::Mailbox(worker) => mailbox::wake(*worker),
        }
    }
}

impl Link {
    pub(super) fn is_lean(&self) -> bool {
        matches!(self.outbound.wire, Wire::Mailbox(_))
    }

    /// Whether the memory of a lean link has what a socket would have told.
    pub(super) fn has_news(&self) -> bool {
        let ring = &self.outbound.ring;
        self.is_lean()
            && (ring.has_ended()
                || self.outbound.corruption.is_some()
                || matches!(self.setup, Setup::RequestSent(..)) && ring.reply() != 0)
    }
}

impl Iface {
    pub(super) fn make_lean(&mut self, link: LinkId) {
        let Some(state) = self.links.get_mut(link) else { return };
        if let Wire::Socket(socket) =
            std::mem::replace(&mut state.outbound.wire, Wire::Mailbox(state.peer))
        {
            _ = self.poller.remove(&socket);
        }
        state.claim = None;
        self.plan_probe();
    }

    pub(super) fn serve_news(&mut self, link: LinkId) {
        // Read first, so that a reply which came before the end is seen.
        let has_ended = self
            .links
            .get(link)
            .is_some_and(|it| it.outbound.ring.has_ended() || it.outbound.corruption.is_some());
        self.serve_link(link, has_ended);
    }

    /// Looks after the links whose peer's death no descriptor would show.
    pub(super) fn probe_peers(&mut self) {
        if self.next_probe.take_if(|due| *due <= self.now).is_none() {
            return;
        }
        let (prober, mut verdicts, mut news, mut dead) =
            (Prober::new(), BTreeMap::new(), Vec::new(), Vec::new());
        for (link, state) in self.links.iter_mut().filter(|(_, state)| state.error.is_none()) {
            let process = state
                .process
                .map(|id| &*self.processes.get_mut(id))
                .filter(|it| it.pidfd().is_none());
            if !state.is_lean() && process.is_none() {
                continue;
            }
            self.next_probe = Some(self.now + PERIOD);
            let is_alive = verdicts.entry((state.peer, state.is_lean())).or_insert_with(|| {
                process.is_none_or(|it| it.exists())
                    && (!state.is_lean() || prober.finds(state.peer) != Some(false))
            });
            news.extend(state.has_news().then_some(link));
            dead.extend((!*is_alive).then_some(link));
        }
        news.into_iter().for_each(|link| self.serve_news(link));
        for link in dead {
            self.continue_setup(link);
            self.break_link(link, PEER_GONE);
        }
    }

    /// Has [`probe_peers`](Self::probe_peers) run soon.
    pub(super) fn plan_probe(&mut self) {
        self.next_probe.get_or_insert(self.now + PERIOD);
    }
}
