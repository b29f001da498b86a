//! What is compared, and the targets.

use clap::ValueEnum;

pub(super) const KIB: usize = 1 << 10;
pub(super) const MIB: usize = 1 << 20;

/// The counts make default UCX take about a fifth of a second, so that a round is over before the
/// placement changes. In guests, where a program takes a second to start, they make it take one or
/// two. Neighbours with the same netem share a boot.
#[rustfmt::skip]
pub(super) const CASES: &[Case] = &[
    //   transport       test            size      count      target  no-library mark
    case(Transport::Shm, "tag_lat",      8,        400_000,   1.05,   Some("ring-latency")),
    case(Transport::Shm, "tag_bw",       8,        3_000_000, 3.0,    Some("ring-rate")),
    case(Transport::Shm, "tag_bw",       4 * KIB,  500_000,   1.1,    None),
    case(Transport::Shm, "tag_bw",       64 * KIB, 30_000,    2.5,    Some("two-copy")),
    case(Transport::Shm, "tag_bw",       MIB,      2_500,     2.0,    Some("two-copy")),
    case(Transport::Shm, "tag_bw",       64 * MIB, 24,        1.8,    Some("two-copy")),
    case(Transport::Shm, "tag_sync_lat", 8,        250_000,   1.0,    None),
    case(Transport::Shm, "tag_sync_bw",  8,        1_200_000, 1.0,    None),
    case(Transport::Shm, "ucp_put_lat",  8,        400_000,   1.0,    None),
    case(Transport::Shm, "ucp_put_bw",   8,        5_000_000, 1.0,    None),
    case(Transport::Shm, "ucp_put_bw",   MIB,      4_000,     1.0,    None),
    case(Transport::Shm, "ucp_get",      8,        5_000_000, 1.0,    None),
    case(Transport::Shm, "ucp_get",      MIB,      4_000,     1.0,    None),
    case(Transport::Shm, "ucp_add",      8,        5_000_000, 1.0,    None),
    case(Transport::Shm, "ucp_fadd",     8,        3_000_000, 1.0,    None),
    case(Transport::Shm, "ucp_swap",     8,        3_000_000, 1.0,    None),
    case(Transport::Shm, "ucp_cswap",    8,        3_000_000, 1.0,    None),
    case(Transport::Shm, "ucp_am_lat",   8,        400_000,   1.0,    None),
    case(Transport::Shm, "ucp_am_bw",    8,        3_000_000, 1.0,    None),
    case(Transport::Shm, "ucp_am_bw",    MIB,      2_500,     1.0,    None),
    case(Transport::Shm, "stream_lat",   8,        400_000,   1.0,    None),
    case(Transport::Shm, "stream_bw",    8,        3_000_000, 1.0,    None),
    case(Transport::Shm, "stream_bw",    MIB,      2_500,     1.0,    None),
    case(Transport::Tcp, "tag_lat",      8,        15_000,    1.1,    Some("tcp-latency")),
    case(Transport::Tcp, "tag_bw",       8,        50_000,    5.0,    None),
    case(Transport::Tcp, "tag_bw",       MIB,      300,       3.5,    Some("tcp-stream")),
    case(Transport::Tcp, "ucp_put_lat",  8,        10_000,    1.0,    None),
    case(Transport::Tcp, "ucp_put_bw",   8,        30_000,    1.0,    None),
    case(Transport::Tcp, "ucp_put_bw",   MIB,      300,       1.0,    None),
    case(Transport::Tcp, "ucp_get",      8,        10_000,    1.0,    None),
    case(Transport::Tcp, "ucp_get",      MIB,      300,       1.0,    None),
    case(Transport::Tcp, "ucp_add",      8,        20_000,    1.0,    None),
    case(Transport::Tcp, "ucp_fadd",     8,        10_000,    1.0,    None),
    case(Transport::Tcp, "ucp_swap",     8,        10_000,    1.0,    None),
    case(Transport::Tcp, "ucp_cswap",    8,        10_000,    1.0,    None),
    case(Transport::Tcp, "ucp_am_lat",   8,        15_000,    1.0,    None),
    case(Transport::Tcp, "ucp_am_bw",    8,        40_000,    1.0,    None),
    case(Transport::Tcp, "ucp_am_bw",    MIB,      300,       1.0,    None),
    case(Transport::Tcp, "stream_lat",   8,        15_000,    1.0,    None),
    case(Transport::Tcp, "stream_bw",    8,        40_000,    1.0,    None),
    case(Transport::Tcp, "stream_bw",    MIB,      300,       1.0,    None),
    case(Transport::Rc,  "tag_lat",      8,        2_500,     1.0,    None),
    case(Transport::Rc,  "tag_bw",       8,        8_000,     1.0,    None),
    case(Transport::Rc,  "tag_bw",       MIB,      50,        1.0,    None),
    case(Transport::Ud,  "tag_lat",      8,        2_500,     1.0,    None),
    case(Transport::Ud,  "tag_bw",       8,        15_000,    1.0,    None),
    case(Transport::Ud,  "tag_bw",       MIB,      50,        1.0,    None),
    case(Transport::Ud,  "tag_bw",       64 * KIB, 100,       3.0,    None).with_netem("loss 1%"),
];

pub(super) type Settings = &'static [(&'static str, &'static str)];

#[derive(Clone, Copy, Debug, PartialEq, Eq, ValueEnum)]
pub(super) enum Transport {
    Shm,
    Tcp,
    Rc,
    Ud,
}

impl Transport {
    pub(super) fn name(self) -> String {
        format!("{self:?}").to_lowercase()
    }

    pub(super) fn needs_guests(self) -> bool {
        matches!(self, Self::Rc | Self::Ud)
    }

    /// What makes our tool use it. Shared memory is the default, with TCP enabled beside it.
    pub(super) fn selection(self) -> Settings {
        match self {
            Self::Shm => &[],
            Self::Tcp => &[("UCX_TLS", "tcp")],
            Self::Rc => &[("UCX_TLS", "rc")],
            Self::Ud => &[("UCX_TLS", "ud")],
        }
    }

    /// What makes UCX use it.
    pub(super) fn ucx_selection(self) -> Settings {
        match self {
            Self::Shm | Self::Tcp => self.selection(),
            // UCX cannot connect RC without another transport. `aux` keeps data off that one.
            Self::Rc => &[("UCX_TLS", "rc_verbs,ud_verbs:aux")],
            Self::Ud => &[("UCX_TLS", "ud_verbs")],
        }
    }

    /// The best settings known for UCX.
    pub(super) fn tuning(self) -> Settings {
        match self {
            Self::Shm => &[("UCX_RNDV_SCHEME", "am")],
            Self::Tcp => &[("UCX_TCP_TX_SEG_SIZE", "1M"), ("UCX_TCP_RX_SEG_SIZE", "1M")],
            Self::Rc | Self::Ud => &[],
        }
    }
}

#[derive(Clone, Copy, Debug)]
pub(super) struct Case {
    pub(super) transport: Transport,
    pub(super) test: &'static str,
    pub(super) size: usize,
    pub(super) iterations: u64,
    /// How many times as fast as default UCX we mean to be.
    pub(super) target: f64,
    /// The subcommand of `marks` that does the same work with no library, if one does.
    pub(super) mark: Option<&'static str>,
    /// What tc-netem does to the packets between the guests, each way.
    pub(super) netem: Option<&'static str>,
}

pub(super) const fn case(
    transport: Transport,
    test: &'static str,
    size: usize,
    iterations: u64,
    target: f64,
    mark: Option<&'static str>,
) -> Case {
    Case { transport, test, size, iterations, target, mark, netem: None }
}

impl Case {
    const fn with_netem(self, netem: &'static str) -> Self {
        Self { netem: Some(netem), ..self }
    }

    /// The most iterations to run before the measurement.
    pub(super) fn warm_up(&self) -> u64 {
        if self.transport.needs_guests() { self.iterations / 10 } else { 10_000 }
    }

    pub(super) fn name(&self) -> String {
        let size = size_name(self.size);
        let netem = self.netem.map(|netem| format!(", {netem}")).unwrap_or_default();
        format!("{} {} {size}{netem}", self.transport.name(), self.test)
    }

    pub(super) fn is_latency(&self) -> bool {
        self.test.ends_with("_lat")
    }

    /// `rate` messages a second, in the unit that suits this case.
    pub(super) fn show(&self, rate: f64) -> String {
        let mib = rate * self.size as f64 / MIB as f64;
        match (self.is_latency(), self.size < KIB, self.transport.needs_guests()) {
            (true, _, false) => format!("{:.0} ns", 1e9 / rate),
            (true, _, true) => format!("{:.1} µs", 1e6 / rate),
            (false, true, false) => format!("{:.2} M/s", rate / 1e6),
            (false, true, true) => format!("{:.1} k/s", rate / 1e3),
            (false, false, false) => format!("{:.2} GiB/s", mib / 1024.0),
            (false, false, true) => format!("{mib:.1} MiB/s"),
        }
    }
}

pub(super) fn size_name(size: usize) -> String {
    match size {
        MIB.. => format!("{} MiB", size / MIB),
        KIB.. => format!("{} KiB", size / KIB),
        _ => format!("{size} B"),
    }
}
