//! Which transports a context gets, and why it does not get the others.

use std::sync::Arc;

use ucp_worker::{Absence, Config};
use uct_api::{Component, Error, ErrorKind};

use crate::aliases::{self, TRANSPORTS, allows, means};
use crate::settings::list::names_device;
use crate::settings::names::{nearest, no_such};
use crate::{Note, Settings, SetupError, devices};

const RDMA: [&str; 3] = ["rc", "dc", "ud"];

pub(crate) const NOT_BUILT: Error = absent("ucx-facade was built without it; enable its feature");
const NOT_LISTED: Error = absent("UCX_TLS leaves it out");
const NOT_NAMED: Error = absent("it is used only if it is named; set UCX_TLS=all,dc");
const NO_INTERFACE: Error =
    absent("UCX_NET_DEVICES allows no network interface that is up; add one to it");

const fn absent(cause: &'static str) -> Error {
    Error::new(ErrorKind::Unsupported, cause)
}

type Components = Vec<Arc<dyn Component>>;

/// A transport that a context has.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Presence {
    /// Its name in `UCX_TLS`.
    pub transport: &'static str,
    /// What it may use, as named in `UCX_NET_DEVICES`. There are none if it stays within the host, or
    /// is not ours.
    pub devices: Vec<String>,
    component: Arc<dyn Component>,
}

impl Presence {
    /// What the system denies it now, such as `process_vm_readv` or userfaultfd, and what it does instead.
    pub fn fallback(&self) -> Option<String> {
        self.component.fallback()
    }
}

/// The RDMA transports that there are, their ports, and those that there are not.
#[derive(Default)]
struct Found {
    present: Components,
    ports: Vec<String>,
    absent: Vec<Absence>,
}

/// A transport and its devices.
type Networked = (Arc<dyn Component>, Vec<String>);

/// What decides it.
pub(crate) struct Choice<'a> {
    pub(crate) settings: &'a Settings,
    #[cfg_attr(not(feature = "verbs"), expect(dead_code))]
    pub(crate) host_reports_unmaps: bool,
}

impl Choice<'_> {
    /// Fills in the transports of `config`, and those that it goes without.
    pub(crate) fn apply(
        &self,
        own: Components,
        config: &mut Config,
    ) -> Result<(Vec<Presence>, Vec<Note>), SetupError> {
        let (values, (tcp, interfaces)) = (&self.settings.values, self.tcp()?.unzip());
        let list = &values.transports;
        let mut own_names: Vec<&str> = own.iter().map(|component| component.name()).collect();
        own_names.sort_unstable();
        own_names.dedup();
        let mut notes = self
            .check_names(&own_names)
            .map(|()| Vec::new())
            .or_else(|error| self.forgive(error))?;
        let is_own = |name: &str| own_names.contains(&name);
        let wanted = RDMA.into_iter().filter(|name| allows(list, name) && !is_own(name));
        let named = !(list.excludes || list.has_all);
        let rdma = self.rdma(wanted, named, values.prefers_rdmacm || tcp.is_none())?;
        notes.extend(
            devices::check(&values.net_devices, &rdma.ports).or_else(|problem| {
                self.forgive(self.settings.invalid("UCX_NET_DEVICES", problem))
            })?,
        );

        // A worker listens and dials with the first transport that can.
        let builtin = within_host().into_iter().chain(rdma.present).chain(tcp.clone());
        let available = own.iter().cloned().chain(builtin.filter(|ours| !is_own(ours.name())));
        let unused: Components;
        (config.transports, unused) = available.partition(|c| allows(list, c.name()));
        let is_used = |name: &str| config.transports.iter().any(|used| used.name() == name);
        let builtin = TRANSPORTS.iter().map(|known| known.0).filter(|name| !is_own(name));
        let missing = builtin.chain(own_names.iter().copied()).filter(|name| !is_used(name));
        config.absent = missing.map(|name| self.absence(name, &rdma.absent)).collect();
        if config.transports.is_empty() {
            return Err(self.nothing_left(&unused, &config.absent));
        }
        // A listener needs TCP for its handshake even where the messages go another way.
        config.spare_manager = tcp;
        notes.extend(self.unheeded_names(config));
        let mut present = Vec::<Presence>::new();
        for component in config.transports.iter().cloned() {
            let transport = component.name();
            let devices = match transport {
                _ if is_own(transport) => Vec::new(),
                "tcp" => interfaces.clone().unwrap_or_default(),
                _ => component.device().map(str::to_owned).into_iter().collect(),
            };
            match present.iter_mut().find(|known| known.transport == transport) {
                Some(known) => known.devices.extend(devices),
                None => present.push(Presence { transport, devices, component }),
            }
        }
        Ok((present, notes))
    }

    /// Job scripts name what only some hosts have, and C UCX goes on with the rest.
    fn forgive(&self, error: SetupError) -> Result<Vec<Note>, SetupError> {
        if self.settings.draft.is_for_libucp {
            Ok(vec![Note::mistake(error.to_string())])
        } else {
            Err(error)
        }
    }

    fn absence(&self, transport: &'static str, tried: &[Absence]) -> Absence {
        let list = &self.settings.values.transports;
        let cause = match tried.iter().find(|absence| absence.transport == transport) {
            Some(absence) => absence.cause,
            None if transport == "dc" && !cfg!(feature = "dc") => NOT_BUILT,
            None if transport == "dc" && list.is_all() => NOT_NAMED,
            None if !allows(list, transport) => NOT_LISTED,
            None if transport == "tcp" && cfg!(feature = "tcp") => NO_INTERFACE,
            None => NOT_BUILT,
        };
        Absence::new(transport, cause)
    }

    fn nothing_left(&self, available: &Components, absent: &[Absence]) -> SetupError {
        let mut names: Vec<&str> = available.iter().map(|component| component.name()).collect();
        names.dedup();
        let wanted = absent.iter().filter(|absence| absence.cause != NOT_LISTED);
        let why: String = wanted.map(|a| format!("; {}: {}", a.transport, a.cause)).collect();
        let problem =
            format!("this leaves no transport; those available are {}{why}", names.join(", "));
        self.settings.invalid("UCX_TLS", problem)
    }

    fn check_names(&self, own: &[&'static str]) -> Result<(), SetupError> {
        let is_known = |name: &str| {
            aliases::is_ours(name)
                || aliases::is_foreign(name)
                || own.iter().any(|own| means(name, own, true))
        };
        let mut names = self.settings.values.transports.names.iter();
        let Some(name) = names.find(|name| !is_known(name)) else { return Ok(()) };
        let builtin = TRANSPORTS.iter().map(|known| known.0).filter(|name| !own.contains(name));
        let choices: Vec<&str> = builtin.chain(own.iter().copied()).collect();
        let spellings: Vec<&str> = own.iter().copied().chain(aliases::spellings()).collect();
        let interfaces = devices::interfaces().unwrap_or_default();
        let is_device = name.contains(':') || interfaces.iter().any(|i| names_device(name, i));
        let nearest = nearest(name, &spellings).filter(|_| !is_device);
        let mut problem = no_such("transport", name, nearest, &choices);
        if is_device {
            problem += "; devices belong in UCX_NET_DEVICES";
        }
        Err(self.settings.invalid("UCX_TLS", problem))
    }

    /// Notes the names in `UCX_TLS` that ask for something and get nothing.
    fn unheeded_names(&self, config: &Config) -> Vec<Note> {
        let list = &self.settings.values.transports;
        let is_used = |name: &str| config.transports.iter().any(|c| means(name, c.name(), true));
        let unheeded = list.names.iter().filter(|name| !list.excludes && !is_used(name));
        let note = |name: &String| {
            let why = match config.absent.iter().find(|a| means(name, a.transport, true)) {
                Some(absence) => absence.cause.to_string(),
                None => "this library has no such transport, and none for GPUs".to_owned(),
            };
            Note::remark(format!("UCX_TLS: {name} has no effect: {why}"))
        };
        unheeded.map(note).collect()
    }

    /// Looks for the `wanted` RDMA transports. The first `manages`.
    #[cfg(feature = "verbs")]
    fn rdma(
        &self,
        wanted: impl Iterator<Item = &'static str>,
        named: bool,
        manages: bool,
    ) -> Result<Found, SetupError> {
        use uct_ib::verbs::Verbs;

        use crate::rdma::{Optional, check_cache, component, open, receive_buffers};

        let (values, mut found, mut devices) = (&self.settings.values, Found::default(), None);
        for transport in wanted {
            let (count, mut cause) = (found.present.len(), None);
            match devices.get_or_insert_with(|| open(values, self.host_reports_unmaps)) {
                Ok(devices) => {
                    for (rank, device) in devices.iter().enumerate() {
                        let buffers = receive_buffers(transport, rank == 0, values);
                        match component(
                            transport,
                            device,
                            buffers,
                            manages && found.present.is_empty(),
                        ) {
                            Ok(it) if named && found.present.len() == count => {
                                found.present.push(it)
                            }
                            Ok(it) => found.present.push(Arc::new(Optional(it))),
                            Err(error) => cause = Some(error),
                        }
                    }
                }
                Err(error) => cause = Some(*error),
            }
            match cause.filter(|_| found.present.len() == count) {
                // A setting is wrong, or a device that was asked for is there and does not work.
                Some(cause)
                    if cause.kind() == ErrorKind::InvalidInput
                        || named && cause.kind() != ErrorKind::Unsupported =>
                {
                    return Err(cause.into());
                }
                cause => found.absent.extend(cause.map(|cause| Absence::new(transport, cause))),
            }
        }
        let Some(Ok(devices)) = devices else { return Ok(found) };
        for device in &devices {
            check_cache(device, self.settings)?;
            found.ports.push(device.verbs().port().name.clone());
        }
        // Otherwise a job that asks for `dc,sm` would only hear later that its peers are unreachable.
        match found.absent.first().filter(|_| named && found.present.is_empty()) {
            Some(only) if !allows(&values.transports, "tcp") => {
                Err(self.settings.invalid("UCX_TLS", only.cause.to_string()))
            }
            _ => Ok(found),
        }
    }

    #[cfg(not(feature = "verbs"))]
    fn rdma(
        &self,
        _wanted: impl Iterator<Item = &'static str>,
        _named: bool,
        _manages: bool,
    ) -> Result<Found, SetupError> {
        Ok(Found::default())
    }

    /// TCP on the chosen interfaces, unless there are none.
    #[cfg(feature = "tcp")]
    fn tcp(&self) -> Result<Option<Networked>, SetupError> {
        let values = &self.settings.values;
        let tcp = uct_tcp::Tcp::new().port_range(values.tcp_ports.clone().unwrap_or(0..=0));
        if values.net_devices.is_all() {
            return Ok(Some((Arc::new(tcp), devices::interfaces().unwrap_or_default())));
        }
        let mut names = devices::interfaces()?;
        names.retain(|name| values.net_devices.allows_device(name));
        Ok((!names.is_empty()).then(|| (Arc::new(tcp.devices(&names)) as _, names.clone())))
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

#[cfg(test)]
mod tests;
