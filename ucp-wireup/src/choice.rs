//! Lane choice: which transport an endpoint uses, and why no other.
//!
//! A job's endpoints come out in a few ways, such as "on this host" and "on another". So the findings of each
//! way are kept once, and an endpoint has only their number.

use std::time::Duration;

use uct_api::{Attributes, Error, ErrorKind, Remote, TransportId};

use crate::Address;

/// Transports are compared by the time that a message of this many bytes takes, which gives both
/// latency and bandwidth a say.
const TYPICAL_MESSAGE: u64 = 4096;

/// One of our transports, and one of the same name that the other worker has. Each may have one for every device.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Route<'a> {
    /// Its position among our transports.
    pub transport: usize,
    /// The other worker, as that transport sees it.
    pub remote: Remote<'a>,
    /// What a typical message takes, by the transport's stated costs.
    pub cost: Duration,
}

impl Route<'_> {
    /// What a typical message takes on a transport with these attributes.
    pub fn cost_of(attributes: &Attributes) -> Duration {
        let copying = TYPICAL_MESSAGE * 1_000_000_000 / attributes.bandwidth.max(1);
        attributes.latency + Duration::from_nanos(copying)
    }
}

/// The routes to `peer` over `ours`, cheapest first. Each of ours has its position, name and
/// attributes. Only trying to connect tells whether a route really leads there.
pub fn routes<'a, 'b>(
    ours: impl IntoIterator<Item = (usize, &'b str, &'b Attributes)>,
    peer: &'a Address,
) -> Vec<Route<'a>> {
    let mut routes = Vec::new();
    for (transport, name, attributes) in ours {
        let cost = Route::cost_of(attributes);
        let entries = peer.entries().filter(|entry| entry.0 == name);
        routes.extend(entries.map(|(_, address)| Route {
            transport,
            remote: Remote::new(peer.identity(), address),
            cost,
        }));
    }
    routes.sort_by_key(|route| route.cost);
    routes
}

/// The error to report when every route has failed, given their errors in the order tried.
///
/// "Unreachable" only says that a transport was the wrong one, so any other cause says more.
pub(crate) fn no_route(errors: &[Error]) -> Error {
    let telling = errors.iter().find(|error| error.kind() != ErrorKind::Unreachable);
    let nothing_shared = "the workers have no transport in common; check UCX_TLS on both sides";
    telling.or(errors.last()).copied().unwrap_or(Error::new(ErrorKind::Unreachable, nothing_shared))
}

/// What was found of one of our transports when an endpoint was made.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Finding {
    /// Both workers have it.
    Shared,
    PeerLacksIt,
    Failed(Error),
}

/// Each way has a finding for every transport. There are at most 256; further ones are not kept.
#[derive(Debug, Default)]
pub(crate) struct Ways(Vec<Vec<Finding>>);

impl Ways {
    pub(crate) fn number(&mut self, findings: Vec<Finding>) -> Option<u8> {
        let known = self.0.iter().position(|way| *way == findings);
        let number = u8::try_from(known.unwrap_or(self.0.len())).ok()?;
        self.0.extend(known.is_none().then_some(findings));
        Some(number)
    }

    /// There are none if the peer has chosen.
    pub(crate) fn findings(&self, way: Option<u8>) -> &[Finding] {
        way.map_or(&[], |way| &self.0[usize::from(way)])
    }

    /// The way that differs in that this transport has failed after all.
    pub(crate) fn with_failure(
        &mut self,
        way: Option<u8>,
        transport: TransportId,
        error: Error,
    ) -> Option<u8> {
        let mut findings = self.findings(way).to_vec();
        *findings.get_mut(transport.index())? = Finding::Failed(error);
        self.number(findings)
    }
}

#[cfg(test)]
mod tests;
