//! Settings.

use std::net::IpAddr;
use std::ops::RangeInclusive;

use uct_api::{Component, Error, Params, Transport};

use crate::engine::Engine;
use crate::net::{self, Host};

/// A version of the Internet Protocol.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum IpVersion {
    /// IPv4.
    V4,
    /// IPv6.
    V6,
}

impl IpVersion {
    pub(crate) fn of(ip: IpAddr) -> Self {
        if ip.is_ipv4() { Self::V4 } else { Self::V6 }
    }
}

/// The TCP component, named "tcp". By default it uses every interface that is up, and any port.
#[derive(Clone, Debug)]
#[doc(alias("tcp_sockcm", "sockcm"))]
pub struct Tcp {
    devices: Option<Vec<String>>,
    version: Option<IpVersion>,
    ports: RangeInclusive<u16>,
}

impl Tcp {
    /// The default settings.
    pub fn new() -> Self {
        Self { devices: None, version: None, ports: 0..=0 }
    }

    /// Listens only on the addresses of these interfaces, and prefers their networks when it dials;
    /// the routing table still decides. With only `lo`, nothing but loopback addresses is bound or
    /// dialled. Opening fails if a name is not among [`devices`].
    #[must_use]
    pub fn devices(mut self, names: impl IntoIterator<Item = impl AsRef<str>>) -> Self {
        self.devices = Some(names.into_iter().map(|name| name.as_ref().to_owned()).collect());
        self
    }

    /// Connects workers over one IP version only. Listeners and their clients choose their own.
    #[must_use]
    pub fn ip_version(mut self, version: IpVersion) -> Self {
        self.version = Some(version);
        self
    }

    /// Listens on ports in this range. Each worker needs a port; 0 stands for any.
    #[must_use]
    pub fn port_range(mut self, ports: RangeInclusive<u16>) -> Self {
        self.ports = ports;
        self
    }

    /// Those of its interfaces that are likely to lead to other hosts, best first, each with its bytes a second.
    ///
    /// # Errors
    /// If the interfaces cannot be listed.
    pub fn outward_devices(&self) -> Result<Vec<(String, u64)>, Error> {
        Ok(Host::discover(self.devices.as_deref(), self.version)?.outward_devices())
    }
}

impl Default for Tcp {
    fn default() -> Self {
        Self::new()
    }
}

impl Component for Tcp {
    fn name(&self) -> &'static str {
        "tcp"
    }

    fn open(&self, params: &Params) -> Result<Box<dyn Transport>, Error> {
        let host = Host::discover(self.devices.as_deref(), self.version)?;
        Ok(Box::new(Engine::open(host, &self.ports, params)?))
    }
}

/// The names of the interfaces that are up and have an IP address, in order.
///
/// # Errors
/// If the interfaces cannot be listed.
pub fn devices() -> Result<Vec<String>, Error> {
    let mut names: Vec<_> = net::interfaces()?.into_iter().map(|it| it.name).collect();
    names.sort();
    names.dedup();
    Ok(names)
}
