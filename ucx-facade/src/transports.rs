//! Which transports a context gets.

use std::ops::RangeInclusive;
use std::sync::Arc;

use ucp_worker::Config;
use uct_api::{Component, Error, ErrorKind};

use crate::SetupError;
use crate::settings::{List, Setting, unknown};

/// Other names for our transports.
const ALIASES: [(&str, &[&str]); 4] = [
    ("shm", &["sm", "mm", "posix"]),
    ("rc", &["ib", "rc_v", "rc_verbs", "rc_x", "rc_mlx5"]),
    ("ud", &["ib", "ud_v", "ud_verbs", "ud_x", "ud_mlx5"]),
    ("dc", &["dc_x", "dc_mlx5"]),
];
/// Names for single mechanisms of C UCX's shared memory. Listing one asks for ours, but leaving one
/// out does not leave ours out.
const SHM_PARTS: [&str; 4] = ["sysv", "cma", "knem", "xpmem"];
const RDMA: [&str; 3] = ["rc", "dc", "ud"];
/// The first parts of the names of transports that job scripts list, and that this build may lack.
const ABSENT: [&str; 14] = [
    "self", "shm", "tcp", "ib", "rc", "ud", "dc", "srd", "gga", "ugni", "cuda", "gdr", "rocm", "ze",
];

pub(crate) const NOT_BUILT: Error =
    Error::new(ErrorKind::Unsupported, "ucx-facade was built without the feature of that name");

type Components = Vec<Arc<dyn Component>>;

/// A transport that the settings allow, and that the context does not have.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Absence {
    /// Its name in `UCX_TLS`.
    pub transport: &'static str,
    /// Why not, and what would help.
    pub cause: Error,
}

/// A transport that a context has.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Presence {
    /// Its name in `UCX_TLS`.
    pub transport: &'static str,
    /// What it may use, as named in `UCX_NET_DEVICES`. There are none if it stays within the host, or
    /// is not ours.
    pub devices: Vec<String>,
}

#[derive(Debug, Default)]
pub(crate) struct Inventory {
    pub(crate) present: Vec<Presence>,
    pub(crate) absent: Vec<Absence>,
}

/// The RDMA transports that there are, their port, and those that there are not.
type Found = (Components, Option<String>, Vec<Absence>);
/// A transport and its devices.
type Networked = (Arc<dyn Component>, Vec<String>);

/// The `UCX_IB_*` settings. `None` is the default.
#[derive(Clone, Debug, Default)]
#[cfg_attr(not(feature = "verbs"), allow(dead_code))]
pub(crate) struct RdmaSettings {
    pub(crate) gid_index: Option<u8>,
    pub(crate) service_level: Option<u8>,
    pub(crate) traffic_class: Option<u8>,
    pub(crate) pkey: Option<u16>,
    pub(crate) receive_buffers: Option<u32>,
    pub(crate) host_reports_unmaps: bool,
}

/// The settings that decide it.
pub(crate) struct Choice {
    pub(crate) transports: Setting,
    #[cfg_attr(not(any(feature = "tcp", feature = "verbs")), expect(dead_code))]
    pub(crate) net_devices: Setting,
    #[cfg_attr(not(feature = "tcp"), expect(dead_code))]
    pub(crate) tcp_ports: Option<RangeInclusive<u16>>,
    #[cfg_attr(not(feature = "verbs"), expect(dead_code))]
    pub(crate) rdma: RdmaSettings,
    /// Whether rdmacm comes before TCP for listening and dialling.
    pub(crate) prefers_rdmacm: bool,
}

impl Choice {
    pub(crate) fn apply(
        &self,
        own: Components,
        config: &mut Config,
    ) -> Result<Inventory, SetupError> {
        let (list, (tcp, interfaces)) = (self.transports.list(), self.tcp()?.unzip());
        let is_own = |name: &str| own.iter().any(|component| component.name() == name);
        let wanted = RDMA.into_iter().filter(|name| allows(&list, name) && !is_own(name));
        let by_rdmacm = self.prefers_rdmacm || tcp.is_none();
        let (rdma, port, absent) = self.rdma(wanted, !list.excludes, by_rdmacm)?;
        // A worker listens and dials with the first transport that can.
        let builtin = within_host().into_iter().chain(rdma).chain(tcp.clone());
        let available: Vec<_> =
            own.iter().cloned().chain(builtin.filter(|ours| !is_own(ours.name()))).collect();
        let names: Vec<&str> = available.iter().map(|component| component.name()).collect();
        self.check_names(&list, &names)?;
        config.transports = available.iter().filter(|c| allows(&list, c.name())).cloned().collect();
        if config.transports.is_empty() {
            let why =
                absent.iter().map(|absent| format!("; {}: {}", absent.transport, absent.cause));
            let (names, why) = (names.join(", "), why.collect::<String>());
            let problem = format!("this leaves no transport; those available are {names}{why}");
            return Err(self.transports.invalid(problem));
        }
        // A listener needs TCP for its handshake even where the messages go another way.
        config.spare_manager = tcp;
        let present = config.transports.iter().map(|component| component.name()).map(|transport| {
            let devices = match transport {
                _ if is_own(transport) => Vec::new(),
                "tcp" => interfaces.clone().unwrap_or_default(),
                _ => port.iter().filter(|_| RDMA.contains(&transport)).cloned().collect(),
            };
            Presence { transport, devices }
        });
        Ok(Inventory { present: present.collect(), absent })
    }

    fn check_names(&self, list: &List<'_>, ours: &[&str]) -> Result<(), SetupError> {
        for name in &list.names {
            if !ours.iter().any(|ours| means(name, ours, true)) {
                let family = name.split(['_', ':']).next().unwrap_or_default();
                if !ABSENT.iter().any(|known| means(family, known, true)) {
                    let missing = RDMA.iter().filter(|name| !ours.contains(name));
                    let choices: Vec<&str> = ours.iter().chain(missing).copied().collect();
                    return Err(self.transports.invalid(unknown("transport", name, &choices)));
                }
                tracing::info!(transport = name, "UCX_TLS names a transport that is not available");
            }
        }
        Ok(())
    }

    /// The `wanted` RDMA transports that there are, and those that there are not. The first `manages`.
    #[cfg(feature = "verbs")]
    fn rdma(
        &self,
        wanted: impl Iterator<Item = &'static str>,
        named: bool,
        manages: bool,
    ) -> Result<Found, SetupError> {
        use uct_ib::verbs::Verbs;

        use crate::rdma::{Optional, component, open};

        let (mut present, mut absent, mut device) = (Vec::new(), Vec::new(), None);
        for transport in wanted {
            let device = device.get_or_insert_with(|| open(&self.net_devices.list(), &self.rdma));
            let manages = manages && present.is_empty();
            match device.clone().and_then(|open| component(transport, &open, &self.rdma, manages)) {
                Ok(found) => present.push(if named { found } else { Arc::new(Optional(found)) }),
                // A setting is wrong, or a device that was asked for is there and does not work.
                Err(cause) if cause.kind() == ErrorKind::InvalidInput => return Err(cause.into()),
                Err(cause) if named && cause.kind() != ErrorKind::Unsupported => {
                    return Err(cause.into());
                }
                Err(cause) => absent.push(Absence { transport, cause }),
            }
        }
        // Otherwise a job that asks for `dc,sm` would only hear later that its peers are unreachable.
        let port = device.and_then(Result::ok).map(|device| device.verbs().port().name.clone());
        match absent.first().filter(|_| named && port.is_some() && present.is_empty()) {
            Some(only) if !allows(&self.transports.list(), "tcp") => {
                Err(self.transports.invalid(only.cause.to_string()))
            }
            _ => Ok((present, port, absent)),
        }
    }

    #[cfg(not(feature = "verbs"))]
    fn rdma(
        &self,
        wanted: impl Iterator<Item = &'static str>,
        _named: bool,
        _manages: bool,
    ) -> Result<Found, SetupError> {
        Ok((
            Vec::new(),
            None,
            wanted.map(|transport| Absence { transport, cause: NOT_BUILT }).collect(),
        ))
    }

    /// TCP on the chosen interfaces, unless there are none.
    #[cfg(feature = "tcp")]
    fn tcp(&self) -> Result<Option<Networked>, SetupError> {
        let tcp = uct_tcp::Tcp::new().port_range(self.tcp_ports.clone().unwrap_or(0..=0));
        let list = self.net_devices.list();
        if list.excludes && list.names.is_empty() {
            return Ok(Some((Arc::new(tcp), uct_tcp::devices().unwrap_or_default())));
        }
        let devices = uct_tcp::devices()?;
        let mut devices: Vec<&str> = devices.iter().map(String::as_str).collect();
        let exists = |name: &str| devices.iter().any(|device| device.eq_ignore_ascii_case(name));
        // One list may serve hosts with different interfaces, and RDMA ports look like `mlx5_0:1`.
        if let Some(name) = list.names.first()
            && !list.excludes
            && !list.names.iter().any(|name| exists(name) || name.contains(':'))
        {
            return Err(self.net_devices.invalid(unknown("network interface", name, &devices)));
        }
        devices.retain(|device| list.allows(|name| device.eq_ignore_ascii_case(name)));
        let names = devices.iter().map(|&name| name.to_owned()).collect();
        Ok((!devices.is_empty()).then(|| (Arc::new(tcp.devices(devices)) as _, names)))
    }

    #[cfg(not(feature = "tcp"))]
    fn tcp(&self) -> Result<Option<Networked>, SetupError> {
        Ok(None)
    }
}

fn within_host() -> Components {
    #[cfg(feature = "shm")]
    return vec![Arc::new(uct_shm::Loopback::new()), Arc::new(uct_shm::Shm::new())];
    #[cfg(not(feature = "shm"))]
    Vec::new()
}

/// DC has not run on hardware, so it is used only if it is named.
fn allows(list: &List<'_>, ours: &str) -> bool {
    list.allows(|name| means(name, ours, !list.excludes)) && !(ours == "dc" && list.excludes)
}

/// Whether `name` in a list means our transport `ours`.
fn means(name: &str, ours: &str, parts_count: bool) -> bool {
    let among = |names: &[&str]| names.iter().any(|known| known.eq_ignore_ascii_case(name));
    let mut aliases = ALIASES.iter().filter(|(transport, _)| *transport == ours);
    among(&[ours])
        || aliases.any(|(_, names)| among(names))
        || ours == "shm" && parts_count && among(&SHM_PARTS)
}
