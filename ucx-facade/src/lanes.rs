//! The lanes that an endpoint would get to a host like this one.

use ucp_worker::raw::Network;
use ucp_worker::{LaneUse, Policy};

use crate::settings::list::List;

/// A path to other hosts, and what an endpoint does with it while all paths work.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct PlannedLane {
    /// The name of its transport in `UCX_TLS`.
    pub transport: &'static str,
    /// The name of its device in `UCX_NET_DEVICES`, unless the transport is not ours.
    pub device: Option<String>,
    /// The speed that its device states, in bytes a second.
    pub bandwidth: u64,
    /// What is sent on it.
    pub usage: LaneUse,
    /// Its part of the long messages, puts and gets, from 0 to 1.
    pub share: f64,
    /// The reason for that, in words.
    pub why: &'static str,
}

pub(crate) fn plan(networks: Vec<Network>, allowed: &List, max_rails: usize) -> Vec<PlannedLane> {
    let mut lanes = Vec::<PlannedLane>::new();
    for Network { transport, device, bandwidth, .. } in networks {
        for (device, bandwidth) in
            if transport == "tcp" { interfaces(allowed) } else { vec![(device, bandwidth)] }
        {
            let rails = lanes.iter().filter(|lane| lane.usage != LaneUse::Standby).count();
            let (usage, why) = match lanes.first() {
                None => (LaneUse::Ordered, "it is the best by speed and NUMA distance"),
                Some(best) if best.transport != transport => {
                    (LaneUse::Standby, "its transport is slower")
                }
                Some(best) if !Policy::is_worth_a_rail(bandwidth, best.bandwidth) => {
                    (LaneUse::Standby, "it has under an eighth of the best speed")
                }
                Some(_) if rails >= max_rails => {
                    (LaneUse::Standby, "UCX_MAX_RNDV_RAILS allows no more rails")
                }
                Some(_) => (LaneUse::Rail, "it is the next best of that transport"),
            };
            lanes.push(PlannedLane { transport, device, bandwidth, usage, share: 0.0, why });
        }
    }
    let mut used: Vec<_> = lanes.iter_mut().filter(|lane| lane.usage != LaneUse::Standby).collect();
    let total: u64 = used.iter().map(|lane| lane.bandwidth).sum();
    used.iter_mut().for_each(|lane| lane.share = lane.bandwidth as f64 / total.max(1) as f64);
    lanes
}

fn interfaces(allowed: &List) -> Vec<(Option<String>, u64)> {
    #[cfg(feature = "tcp")]
    let devices = uct_tcp::Tcp::new().outward_devices().unwrap_or_default();
    #[cfg(not(feature = "tcp"))]
    let devices = Vec::<(String, u64)>::new();
    devices
        .into_iter()
        .filter(|device| allowed.allows_device(&device.0))
        .map(|(name, bandwidth)| (Some(name), bandwidth))
        .collect()
}
