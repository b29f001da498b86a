//! An endpoint's account of itself: its transport, those that it did not get, and its protocols.

use std::fmt;
use std::time::Duration;

use ucp_core::{Interface, MAX_EAGER};
use ucp_wireup::PathState;
use uct_api::{EndpointId, Error, LaneUse, PeerName, RndvGet};

use super::Engine;

/// Which transport an endpoint has and why, and how it sends messages of each length. Display it;
/// the wording is for people, and may change.
#[derive(Clone, Debug)]
pub struct Explanation {
    peer: PeerName,
    error: Option<Error>,
    chosen: Option<Chosen>,
    lanes: Vec<LaneInfo>,
    rejected: Vec<(String, String)>,
}

/// One of an endpoint's lanes.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct LaneInfo {
    /// The name of its transport in `UCX_TLS`.
    pub transport: &'static str,
    /// The name of its local device in `UCX_NET_DEVICES`, where the endpoint has chosen one.
    pub device: Option<String>,
    /// What is sent on it.
    pub usage: LaneUse,
    /// Its part of the long messages, puts and gets, from 0 to 1.
    pub share: f64,
}

impl LaneInfo {
    pub(super) fn label(&self) -> String {
        label(self.transport, self.device.as_deref())
    }
}

pub(super) fn label(transport: &str, device: Option<&str>) -> String {
    device.map_or(transport.to_owned(), |device| format!("{transport} on {device}"))
}

#[derive(Clone, Debug)]
struct Chosen {
    transport: &'static str,
    /// Each with the least length that it is used for, in rising order.
    protocols: Vec<(usize, &'static str)>,
    fallback: Option<String>,
}

impl Engine {
    /// The lanes that work, best first.
    pub(crate) fn lanes(&mut self, ep: EndpointId) -> Vec<LaneInfo> {
        let now = self.now();
        let (paths, states) = (self.router.wireup.paths(ep, now), self.interfaces.all.lanes(ep));
        let info = |interface: &Interface, device: Option<String>, usage, share| LaneInfo {
            transport: interface.name,
            device: device.or(interface.device.clone()),
            usage,
            share,
        };
        // Until a path has answered, it is the one that is being tried.
        if paths.iter().all(|path| path.lane.is_err()) {
            return self
                .transport(ep)
                .map(|interface| info(interface, None, LaneUse::Ordered, 1.0))
                .into_iter()
                .collect();
        }
        let lane = |path: PathState| {
            let state = states.iter().find(|state| path.lane == Ok(state.id))?;
            Some(info(
                &self.interfaces.all[path.transport.index()],
                path.device,
                state.usage,
                state.share,
            ))
        };
        paths.into_iter().filter_map(lane).collect()
    }

    pub(crate) fn explain(&mut self, ep: EndpointId, peer: PeerName) -> Explanation {
        let is_settled = self.transport(ep).is_some();
        let endpoint = self.router.core.endpoints.get(ep);
        let (peer, error) = endpoint.as_ref().map_or((peer, None), |it| (it.name(), it.error()));
        let lane = endpoint.filter(|_| is_settled).and_then(|it| it.lane(&mut self.interfaces.all));
        let chosen = lane.map(|mut lane| {
            let transport = lane.interface().name;
            let component = self.config.transports.iter().find(|it| it.name() == transport);
            let fallback = lane
                .link()
                .and_then(|(interface, link)| interface.transport.fallback(link))
                .or_else(|| component?.fallback());
            Chosen { transport, protocols: protocols(lane.interface()), fallback }
        });
        let now = self.now();
        let paths = self.router.wireup.paths(ep, now);
        let lanes =
            if paths.iter().all(|path| path.lane.is_err()) { Vec::new() } else { self.lanes(ep) };
        let unused = paths
            .into_iter()
            .filter_map(|path| Some((path.transport, path.device, path.lane.err()?)));
        let passed_over = self
            .router
            .wireup
            .passed_over(ep)
            .into_iter()
            .map(|(transport, why)| (transport, None, why));
        let mut rejected: Vec<_> = unused
            .chain(passed_over)
            .filter(|rejected| rejected.0.index() < self.interfaces.all.len())
            .map(|(transport, device, why)| {
                (self.interfaces.label(transport, device.as_deref()), why)
            })
            .collect();
        rejected.extend(
            self.interfaces.absent.iter().map(|it| (it.transport.to_owned(), it.cause.to_string())),
        );
        // One of our devices has a path to each of the peer's.
        let mut named: Vec<String> = lanes.iter().map(LaneInfo::label).collect();
        rejected.retain(|(label, _)| {
            let is_new = !named.contains(label);
            named.push(label.clone());
            is_new
        });
        Explanation { peer, error, chosen, lanes, rejected }
    }
}

fn protocols(interface: &Interface) -> Vec<(usize, &'static str)> {
    let attributes = interface.attributes;
    let zcopy_from = attributes.zcopy_from.unwrap_or(usize::MAX);
    let protocol = |len: usize| match attributes.rndv_get {
        _ if len <= interface.short_limit() => "eager, in one piece",
        _ if (interface.rkey_from..=interface.eager_limit()).contains(&len) => {
            "eager, read in place by the receiver"
        }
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
        for lane in &self.lanes {
            let (label, percent) = (lane.label(), lane.share * 100.0);
            match lane.usage {
                LaneUse::Ordered => write!(
                    f,
                    "\n  lane {label}: messages and {percent:.0}% of bulk data, as the best path that answers"
                )?,
                LaneUse::Rail => {
                    write!(f, "\n  lane {label}: {percent:.0}% of bulk data, by its speed")?
                }
                LaneUse::Standby => write!(f, "\n  lane {label}: nothing, while another works")?,
            }
        }
        for (transport, reason) in &self.rejected {
            write!(f, "\n  not {transport}: {reason}")?;
        }
        self.error.iter().try_for_each(|error| write!(f, "\n  ended: {error}"))
    }
}

/// A transport of a worker that leads to other hosts.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Network {
    /// Its name in `UCX_TLS`.
    pub transport: &'static str,
    /// Its device, if it has just one.
    pub device: Option<String>,
    /// About how many bytes it carries in a second.
    pub bandwidth: u64,
    /// What a message of 4 KiB takes, by which paths are ranked.
    pub cost: Duration,
}

impl Engine {
    /// Best first.
    pub(crate) fn networks(&self) -> Vec<Network> {
        let describe = |it: &Interface| Network {
            transport: it.name,
            device: it.device.clone(),
            bandwidth: it.attributes.bandwidth,
            cost: ucp_wireup::Route::cost_of(&it.attributes),
        };
        let mut networks: Vec<_> = self
            .interfaces
            .carriers()
            .filter(|it| !it.attributes.within_host)
            .map(describe)
            .collect();
        networks.sort_by_key(|network| network.cost);
        networks
    }
}
