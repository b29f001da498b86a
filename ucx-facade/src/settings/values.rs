//! The settings, typed.

use std::ops::RangeInclusive;
use std::time::Duration;

use ucp_worker::{Config, Thresholds};
use ucs_log::LevelFilter;

use super::Note;
use super::list::List;

/// What the variables mean. Each [stores](super::variables::Variable::store) its value or its
/// default here, so the `Default` of this type is only a placeholder.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Values {
    pub(crate) transports: List,
    pub(crate) net_devices: List,
    pub(crate) tcp_ports: Option<RangeInclusive<u16>>,
    /// Whether rdmacm comes before TCP for listening and dialling.
    pub(crate) prefers_rdmacm: bool,
    pub(crate) keepalive: Option<Duration>,
    pub(crate) max_rails: usize,
    pub(crate) max_qps: usize,
    pub(crate) estimated_endpoints: Option<usize>,
    pub(crate) thresholds: Thresholds,
    /// `None` is `auto`, here and in the next.
    pub(crate) unexpected_budget: Option<usize>,
    pub(crate) unexpected_max: Option<usize>,
    pub(crate) max_offers: usize,
    pub(crate) linger: Option<Duration>,
    pub(crate) spin: Option<Duration>,
    pub(crate) rdma: RdmaSettings,
    pub(crate) cache: CacheSettings,
    pub(crate) log: LogSettings,
    pub(crate) dump_after: Option<Duration>,
    pub(crate) yield_when_idle: Option<bool>,
    pub(crate) usage_log: Option<String>,
}

/// `UCX_IB_*`. `None` is `auto`.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct RdmaSettings {
    pub(crate) gid_index: Option<u8>,
    pub(crate) service_level: Option<u8>,
    pub(crate) traffic_class: Option<u8>,
    pub(crate) pkey: Option<u16>,
    pub(crate) receive_buffers: Option<u32>,
    pub(crate) relaxed_ordering: Option<bool>,
    pub(crate) path_mtu: Option<u16>,
    /// `UCX_ATOMIC_MODE`.
    pub(crate) device_atomics: Option<bool>,
}

/// `UCX_RCACHE_*`.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct CacheSettings {
    /// `None` is `try`.
    pub(crate) enabled: Option<bool>,
    pub(crate) max_regions: usize,
    pub(crate) max_bytes: usize,
    pub(crate) max_unreleased: usize,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct LogSettings {
    pub(crate) level: Option<LevelFilter>,
    pub(crate) file: Option<String>,
    /// `None` is `auto`.
    pub(crate) proto_info: Option<bool>,
    pub(crate) warns_of_mistakes: bool,
    /// Whether a setting was given that is pointless without a log.
    pub(crate) is_asked_for: bool,
}

impl Values {
    /// Sets all but the transports.
    pub(crate) fn tune(&self, config: &mut Config) {
        config.keepalive = self.keepalive;
        config.paths.max_rails = self.max_rails;
        config.paths.max_qps = self.max_qps;
        config.paths.estimated_endpoints =
            self.estimated_endpoints.or(config.paths.estimated_endpoints);
        config.thresholds = self.thresholds;
        config.unexpected_budget = self.unexpected_budget.unwrap_or(config.unexpected_budget);
        config.unexpected_max = self.unexpected_max.or(self.unexpected_budget);
        config.max_offers = self.max_offers;
        config.linger = self.linger.unwrap_or(Duration::MAX);
        config.spin = self.spin.unwrap_or(Duration::MAX);
        config.report_endpoints = self.log.proto_info == Some(true);
        config.dump_after = self.dump_after;
    }

    /// The values that are beyond a limit, and are taken as that limit.
    pub(super) fn remarks(&self) -> Vec<Note> {
        let is_cut = self.rdma.receive_buffers.is_some_and(|count| !(64..=16_384).contains(&count));
        let remark = || Note::remark("UCX_IB_RX_QUEUE_LEN is kept between 64 and 16384".to_owned());
        is_cut.then(remark).into_iter().collect()
    }
}
