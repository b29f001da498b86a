//! An endpoint's account of itself: its transport, those that it did not get, and its protocols.

use std::fmt;

use ucp_core::{Interface, MAX_EAGER};
use uct_api::{EndpointId, Error, PeerName, RndvGet};

use super::Engine;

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
    pub(crate) fn explain(&mut self, ep: EndpointId, peer: PeerName) -> Explanation {
        let is_settled = self.transport(ep).is_some();
        let endpoint = self.router.core.endpoints.get(ep);
        let (peer, error) = endpoint.as_ref().map_or((peer, None), |it| (it.name(), it.error()));
        let lane = endpoint.filter(|_| is_settled).and_then(|it| it.lane(&mut self.interfaces.all));
        let chosen = lane.map(|lane| {
            let transport = lane.interface.name;
            let component = self.config.transports.iter().find(|it| it.name() == transport);
            let fallback =
                lane.interface.transport.fallback(lane.link).or_else(|| component?.fallback());
            Chosen { transport, protocols: protocols(lane.interface), fallback }
        });
        let mut rejected = self.router.wireup.passed_over(ep);
        rejected
            .extend(self.interfaces.absent.iter().map(|it| (it.transport, it.cause.to_string())));
        Explanation { peer, error, chosen, rejected }
    }
}

fn protocols(interface: &Interface) -> Vec<(usize, &'static str)> {
    let attributes = interface.attributes;
    let zcopy_from = attributes.zcopy_from.unwrap_or(usize::MAX);
    let protocol = |len: usize| match attributes.rndv_get {
        _ if len <= interface.short_limit() => "eager, in one piece",
        _ if len <= interface.eager_limit().min(MAX_EAGER) => "eager, in fragments",
        _ if len <= interface.eager_limit() => "eager, fetched once the receiver has room",
        RndvGet::Always if len >= interface.rkey_from => "rendezvous, read by the receiver",
        _ if len >= zcopy_from => "rendezvous, sent from where it is",
        RndvGet::WhenStalled if len >= interface.rkey_from => {
            "rendezvous, copied through the transport, or read by the receiver if the sender stalls"
        }
        _ => "rendezvous, copied through the transport",
    };
    let mut starts = vec![
        0,
        attributes.max_message + 1,
        MAX_EAGER + 1,
        interface.eager_limit().saturating_add(1),
        interface.rkey_from,
        zcopy_from,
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
