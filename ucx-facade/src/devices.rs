//! The host's network interfaces and RDMA ports, and the names that `UCX_NET_DEVICES` has for them.

use uct_api::{Error, ErrorKind};

use crate::settings::list::{List, names_device};
use crate::settings::names::unknown;
use crate::{Note, Presence, aliases};

/// A network interface that is up and has an address, or an RDMA port.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Device {
    /// Its name in `UCX_NET_DEVICES`.
    pub name: String,
    /// Whether it is an RDMA port.
    pub is_rdma: bool,
    /// Why the context does not use it, if it does not.
    pub unused: Option<Error>,
}

pub(crate) fn interfaces() -> Result<Vec<String>, Error> {
    #[cfg(feature = "tcp")]
    return uct_tcp::devices();
    #[cfg(not(feature = "tcp"))]
    Ok(Vec::new())
}

/// Each with what is wrong with it. This opens every card.
fn ports() -> Vec<(String, Option<Error>)> {
    #[cfg(feature = "verbs")]
    return uct_ib_verbs::ports().into_iter().flatten().map(|p| (p.name, p.usable.err())).collect();
    #[cfg(not(feature = "verbs"))]
    Vec::new()
}

pub(crate) fn survey(list: &List, present: &[Presence]) -> Vec<Device> {
    let is_used = |name: &String| present.iter().any(|transport| transport.devices.contains(name));
    let ports = ports();
    let has_port = ports.iter().any(|port| is_used(&port.0));
    let interfaces = interfaces().into_iter().flatten().map(|name| (name, None, false));
    let all = interfaces.chain(ports.into_iter().map(|(name, fault)| (name, fault, true)));
    let describe = |(name, fault, is_rdma): (String, Option<Error>, bool)| {
        let why = if !list.allows_device(&name) {
            "UCX_NET_DEVICES leaves it out"
        } else if is_rdma && has_port {
            "it does not open with these settings, or is not among the 16 best ports"
        } else {
            "the context has no transport for it"
        };
        let unused = fault.unwrap_or(Error::new(ErrorKind::Unsupported, why));
        Device { unused: (!is_used(&name)).then_some(unused), name, is_rdma }
    };
    all.map(describe).collect()
}

/// Notes the names that are no device here, since one list may serve hosts that differ. It is an error
/// if a name is a transport's, or if none is a device or even looks like an RDMA port.
pub(crate) fn check(list: &List, used_ports: &[String]) -> Result<Vec<Note>, String> {
    if list.names.is_empty() {
        return Ok(Vec::new());
    }
    let mut devices = interfaces().unwrap_or_default();
    devices.extend_from_slice(used_ports);
    let missing = |devices: &[String]| -> Vec<&String> {
        let exists = |name: &str| devices.iter().any(|device| names_device(name, device));
        list.names.iter().filter(|name| !exists(name)).collect()
    };
    if !missing(&devices).is_empty() {
        devices.extend(ports().into_iter().map(|port| port.0).filter(|p| !used_ports.contains(p)));
    }
    let missing = missing(&devices);
    let choices: Vec<&str> = devices.iter().map(String::as_str).collect();
    let problem = |name: &str| unknown("device", name, &choices);
    if let Some(name) = missing.iter().find(|n| aliases::is_ours(n) || aliases::is_foreign(n)) {
        return Err(format!("{name:?} is a transport, and belongs in UCX_TLS: {}", problem(name)));
    }
    // A build without TCP cannot tell which interfaces there are.
    let is_hopeless = cfg!(feature = "tcp")
        && !(list.excludes || list.has_all)
        && missing.len() == list.names.len()
        && !missing.iter().any(|name| name.contains(':'));
    if is_hopeless {
        return Err(problem(missing[0]));
    }
    let note = |name: &&String| Note::remark(format!("UCX_NET_DEVICES: {}", problem(name)));
    Ok(missing.iter().map(note).collect())
}
