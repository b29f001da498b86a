//! An endpoint's account of itself: its transport, those that it did not get, and its protocols.

use std::fmt;

use ucp_core::{MAX_EAGER, Port};
use ucp_wireup::{Route, State};
use uct_api::{Error, LinkId, PeerName, RndvGet};

use super::Engine;
use super::choices::Finding;

/// Which transport an endpoint has and why, and how it sends messages of each length. Display it;
/// the wording is for people, and may change.
#[derive(Clone, Debug)]
pub struct Explanation {
    peer: PeerName,
    error: Option<Error>,
    chosen: Option<Chosen>,
    rejected: Vec<(&'static str, String)>,
}

#[derive(Clone, Debug)]
struct Chosen {
    transport: &'static str,
    /// Each with the least length that it is used for, in rising order.
    protocols: Vec<(usize, &'static str)>,
    fallback: Option<String>,
}

impl Engine {
    pub(crate) fn explain(&mut self, link: LinkId, peer: PeerName) -> Explanation {
        let router = &mut self.plane.router;
        let settled = router.ends.get(link).is_some_and(|e| e.machine.state() != State::Connecting);
        let lane = router.core.lanes.get(link);
        let (peer, error) = lane.as_ref().map_or((peer, None), |lane| (lane.name(), lane.error()));
        let index = lane.map(|lane| lane.transport.index());
        // A worker that was dropped has no transports.
        let index = index.filter(|&index| settled && index < self.plane.ports.len());
        let chosen = index.map(|index| {
            let port = &mut self.plane.ports[index];
            let component = self.config.transports.iter().find(|c| c.name() == port.name);
            let fallback = port.transport.fallback(link).or_else(|| component?.fallback());
            Chosen { transport: port.name, protocols: protocols(port), fallback }
        });
        Explanation { peer, error, chosen, rejected: self.rejected(link, index) }
    }

    fn rejected(&self, link: LinkId, chosen: Option<usize>) -> Vec<(&'static str, String)> {
        let findings = self.choices.findings(link);
        let cost = |index: usize| Route::cost_of(&self.plane.ports[index].attributes);
        let reason = |index| {
            Some(match findings.get(index) {
                Some(Finding::Failed(error)) => error.to_string(),
                Some(Finding::PeerLacksIt) => "the peer does not offer it".to_owned(),
                Some(Finding::Shared) => {
                    let (its, ours) = (cost(index), cost(chosen?));
                    format!("it is no faster: {its:.1?} against {ours:.1?} for a typical message")
                }
                None => chosen.map(|_| "the peer has chosen, and can say why".to_owned())?,
            })
        };
        let others = self.carriers().filter(|&(index, _)| Some(index) != chosen);
        let others = others.filter_map(|(index, port)| Some((port.name, reason(index)?)));
        let absent = self.absent_transports().into_iter();
        others.chain(absent.map(|absent| (absent.transport, absent.cause.to_string()))).collect()
    }
}

fn protocols(port: &Port) -> Vec<(usize, &'static str)> {
    let attributes = port.attributes;
    let streams_from = attributes.zcopy_from.unwrap_or(usize::MAX);
    let protocol = |len: usize| match attributes.rndv_get {
        _ if len <= port.short_limit() => "eager, in one piece",
        _ if len <= port.eager_limit().min(MAX_EAGER) => "eager, in fragments",
        _ if len <= port.eager_limit() => "eager, fetched once the receiver has room",
        RndvGet::Always if len >= port.lend_from => "rendezvous, read by the receiver",
        _ if len >= streams_from => "rendezvous, sent from where it is",
        RndvGet::WhenStalled if len >= port.lend_from => {
            "rendezvous, copied through the transport, or read by the receiver if the sender stalls"
        }
        _ => "rendezvous, copied through the transport",
    };
    let mut starts = vec![
        0,
        attributes.max_message + 1,
        MAX_EAGER + 1,
        port.eager_limit().saturating_add(1),
        port.lend_from,
        streams_from,
    ];
    starts.retain(|&len| len < usize::MAX);
    starts.sort_unstable();
    let mut protocols: Vec<_> = starts.into_iter().map(|len| (len, protocol(len))).collect();
    protocols.dedup_by_key(|range| range.1);
    protocols
}

impl fmt::Display for Explanation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "endpoint to {}", self.peer)?;
        match &self.chosen {
            Some(Chosen { transport, protocols, fallback }) => {
                write!(f, " over {transport}")?;
                for (index, (from, protocol)) in protocols.iter().enumerate() {
                    match protocols.get(index + 1) {
                        Some((next, _)) => write!(f, "\n  {from} to {} bytes", next - 1)?,
                        None => write!(f, "\n  from {from} bytes")?,
                    }
                    write!(f, ": {protocol}")?;
                }
                fallback.iter().try_for_each(|fallback| write!(f, "\n  fallback: {fallback}"))?;
            }
            None => f.write_str(" has no transport")?,
        }
        for (transport, reason) in &self.rejected {
            write!(f, "\n  not {transport}: {reason}")?;
        }
        self.error.iter().try_for_each(|error| write!(f, "\n  ended: {error}"))
    }
}
