//! Which transports a context gets.

use std::ops::RangeInclusive;
use std::sync::Arc;

use ucp_worker::Config;
use uct_api::Component;

use crate::SetupError;
use crate::settings::{Setting, unknown};

/// Other names for shared memory as a whole.
const SHM_ALIASES: [&str; 3] = ["sm", "mm", "posix"];
/// Names for single mechanisms of C UCX's shared memory. Listing one asks for ours, but leaving one
/// out does not leave ours out.
const SHM_PARTS: [&str; 4] = ["sysv", "cma", "knem", "xpmem"];
/// The first parts of the names of transports that job scripts list, and that this build may lack.
const ABSENT: [&str; 14] = [
    "self", "shm", "tcp", "ib", "rc", "ud", "dc", "srd", "gga", "ugni", "cuda", "gdr", "rocm", "ze",
];

/// The settings that decide it.
pub(crate) struct Choice {
    pub(crate) transports: Setting,
    #[cfg_attr(not(feature = "tcp"), expect(dead_code))]
    pub(crate) net_devices: Setting,
    #[cfg_attr(not(feature = "tcp"), expect(dead_code))]
    pub(crate) tcp_ports: Option<RangeInclusive<u16>>,
}

impl Choice {
    pub(crate) fn apply(
        &self,
        own: Vec<Arc<dyn Component>>,
        config: &mut Config,
    ) -> Result<(), SetupError> {
        let tcp = self.tcp()?;
        let available: Vec<_> = within_host().into_iter().chain(tcp.clone()).chain(own).collect();
        let names: Vec<&str> = available.iter().map(|component| component.name()).collect();
        let list = self.transports.list();
        for name in &list.names {
            if !names.iter().any(|ours| means(name, ours, true)) {
                let family = name.split('_').next().unwrap_or_default();
                if !ABSENT.iter().any(|known| means(family, known, true)) {
                    return Err(self.transports.invalid(unknown("transport", name, &names)));
                }
                tracing::info!(transport = name, "UCX_TLS names a transport that is not available");
            }
        }
        let allowed = |ours: &str| list.allows(|name| means(name, ours, !list.excludes));
        config.transports = available.iter().filter(|c| allowed(c.name())).cloned().collect();
        if config.transports.is_empty() {
            let problem =
                format!("this leaves no transport; those available are {}", names.join(", "));
            return Err(self.transports.invalid(problem));
        }
        // A listener needs TCP for its handshake even where the messages go another way.
        config.spare_manager = tcp;
        Ok(())
    }

    /// TCP on the chosen interfaces, unless there are none.
    #[cfg(feature = "tcp")]
    fn tcp(&self) -> Result<Option<Arc<dyn Component>>, SetupError> {
        let tcp = uct_tcp::Tcp::new().port_range(self.tcp_ports.clone().unwrap_or(0..=0));
        let list = self.net_devices.list();
        if list.excludes && list.names.is_empty() {
            return Ok(Some(Arc::new(tcp)));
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
        Ok((!devices.is_empty()).then(|| Arc::new(tcp.devices(devices)) as _))
    }

    #[cfg(not(feature = "tcp"))]
    fn tcp(&self) -> Result<Option<Arc<dyn Component>>, SetupError> {
        Ok(None)
    }
}

fn within_host() -> Vec<Arc<dyn Component>> {
    #[cfg(feature = "shm")]
    return vec![Arc::new(uct_shm::Loopback::new()), Arc::new(uct_shm::Shm::new())];
    #[cfg(not(feature = "shm"))]
    Vec::new()
}

/// Whether `name` in a list means our transport `ours`.
fn means(name: &str, ours: &str, parts_count: bool) -> bool {
    let among = |names: &[&str]| names.iter().any(|known| known.eq_ignore_ascii_case(name));
    among(&[ours]) || ours == "shm" && (among(&SHM_ALIASES) || parts_count && among(&SHM_PARTS))
}
