//! Remembering why each link has its transport and no other.
//!
//! A job's links come out in a few ways, such as "on this host" and "on another". So each way is kept
//! once, and a link has only its number.

use ucp_core::TransportId;
use ucp_wireup::Address;
use uct_api::{Error, LinkId};

use super::Engine;

/// A transport that a context or a worker goes without.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Absence {
    /// Its name in `UCX_TLS`.
    pub transport: &'static str,
    /// Why, and what would help.
    pub cause: Error,
}

impl Absence {
    /// The absence with these fields.
    pub const fn new(transport: &'static str, cause: Error) -> Self {
        Self { transport, cause }
    }
}

/// What was found of one of our transports when a link was made.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Finding {
    /// Both workers have it.
    Shared,
    PeerLacksIt,
    Failed(Error),
}

#[derive(Debug, Default)]
pub(super) struct Choices {
    /// The transports that the worker could not open.
    pub(super) left_out: Vec<Absence>,
    /// Each has a finding for every transport. There are at most 256; further ones are not kept.
    ways: Vec<Vec<Finding>>,
    /// By the links' indices: the generation, and the way.
    links: Vec<(u32, Option<u8>)>,
}

impl Choices {
    /// By the positions of the transports. There are none if the peer has chosen.
    pub(super) fn findings(&self, link: LinkId) -> &[Finding] {
        match self.links.get(link.index()) {
            Some(&(generation, Some(way))) if generation == link.generation() => {
                &self.ways[usize::from(way)]
            }
            _ => &[],
        }
    }

    fn note(&mut self, link: LinkId, findings: Vec<Finding>) {
        let known = self.ways.iter().position(|way| *way == findings);
        let way = u8::try_from(known.unwrap_or(self.ways.len())).ok();
        if known.is_none() && way.is_some() {
            self.ways.push(findings);
        }
        self.links.resize(self.links.len().max(link.index() + 1), (0, None));
        self.links[link.index()] = (link.generation(), way);
    }

    /// The link's first choice has failed after all.
    pub(super) fn note_failure(&mut self, link: LinkId, transport: TransportId, error: Error) {
        self.correct(link, transport, Finding::Failed(error));
    }

    /// Replaces what was found of one transport.
    pub(super) fn correct(&mut self, link: LinkId, transport: TransportId, new: Finding) {
        let mut findings = self.findings(link).to_vec();
        if let Some(finding) = findings.get_mut(transport.index()) {
            *finding = new;
            self.note(link, findings);
        }
    }
}

impl Engine {
    /// Notes what was found of the routes to `peer`. Each failure has its transport's position.
    pub(super) fn note_choice(&mut self, link: LinkId, peer: &Address, failed: &[(usize, Error)]) {
        let findings = self.plane.ports.iter().enumerate().map(|(index, port)| {
            match failed.iter().find(|failure| failure.0 == index) {
                Some(&(_, error)) => Finding::Failed(error),
                None if peer.transports().any(|name| name == port.name) => Finding::Shared,
                None => Finding::PeerLacksIt,
            }
        });
        self.choices.note(link, findings.collect());
    }

    /// What the context goes without, and what this worker could not open.
    pub(crate) fn absent_transports(&self) -> Vec<Absence> {
        self.choices.left_out.iter().chain(&self.config.absent).copied().collect()
    }
}
