//! What is compared.

use clap::ValueEnum;

const KIB: usize = 1 << 10;
const MIB: usize = 1 << 20;

/// The kinds of `programs/workloads.c` for two ranks. The Rust API's contender has all but the last.
const KINDS: [&str; 9] =
    ["lat", "bw", "both_bw", "early_bw", "sync_lat", "sync_bw", "am_lat", "am_bw", "used_lat"];
/// Powers of four, both sides of the sizes at which a library changes its protocol, and some that fill no whole cache line.
#[rustfmt::skip]
const SIZES: [usize; 21] = [
    1, 8, 64, 256, 700, KIB, 2 * KIB, 3000, 4 * KIB, 5000, 8 * KIB, 16 * KIB, 32 * KIB, 64 * KIB, 100_000, 256 * KIB,
    512 * KIB, MIB, 4 * MIB, 16 * MIB, 64 * MIB,
];
/// The tools' tests of what the workloads lack, each with its size, and how many messages default UCX sends in about
/// a fifth of a second on shared memory and on TCP.
#[rustfmt::skip]
const TOOL_TESTS: [(&str, usize, [u64; 2]); 12] = [
    ("ucp_put_lat", 8,   [400_000,   10_000]),
    ("ucp_put_bw",  8,   [5_000_000, 30_000]),
    ("ucp_put_bw",  MIB, [4_000,     300]),
    ("ucp_get",     8,   [5_000_000, 10_000]),
    ("ucp_get",     MIB, [4_000,     300]),
    ("ucp_add",     8,   [5_000_000, 20_000]),
    ("ucp_fadd",    8,   [3_000_000, 10_000]),
    ("ucp_swap",    8,   [3_000_000, 10_000]),
    ("ucp_cswap",   8,   [3_000_000, 10_000]),
    ("stream_lat",  8,   [400_000,   15_000]),
    ("stream_bw",   8,   [3_000_000, 40_000]),
    ("stream_bw",   MIB, [2_500,     300]),
];
/// The same in guests, where a program takes a second to start, for one or two seconds.
const GUEST_TESTS: [(&str, usize, u64); 3] =
    [("tag_lat", 8, 2_500), ("tag_bw", 8, 10_000), ("tag_bw", MIB, 50)];

pub(super) type Settings = &'static [(&'static str, &'static str)];

#[derive(Clone, Copy, Debug, PartialEq, Eq, ValueEnum)]
pub(super) enum Suite {
    /// Tags and active messages of every kind from 1 B to 64 MiB, through libucp, with charts
    Sweep,
    /// A sender that computes, and all-to-all with more ranks than CPUs
    Programs,
    /// Iov and generic datatypes, beside contiguous messages
    Datatypes,
    /// Lists of blocks with a notification in Rust, beside a put or a get for each, a flush and a message in C
    Blocks,
    /// Open MPI 5, also on its own shared memory and TCP
    Mpi,
    /// The Rust API beside our libucp
    Rust,
    /// Shared workers beside UCX's thread-safe ones, and tokio beside its sleeping ones
    Threads,
    /// Whole runs of ucx-perftest and ucx_perftest: RMA, atomics, streams and RDMA
    Tools,
}

impl Suite {
    /// Neighbours that have the same [job](Case::shares_job_with) share its start.
    pub(super) fn cases(self) -> Vec<Case> {
        let (shm, both) = (&[Transport::Shm], &[Transport::Shm, Transport::Tcp]);
        match self {
            Self::Sweep => product(both, &KINDS, &SIZES),
            Self::Programs => {
                let mut cases = product(both, &["computing"], &[64 * KIB, MIB]);
                for ranks in [8, 32, 128] {
                    let exchanges = product(shm, &["all_to_all"], &[8, MIB]);
                    cases.extend(exchanges.into_iter().map(|case| Case { ranks, ..case }));
                }
                cases
            }
            Self::Datatypes => {
                let on = |transport| {
                    [
                        product(transport, &["bw", "iov_bw"], &[MIB, 64 * MIB]),
                        product(transport, &["generic_bw"], &[MIB, 1024 * MIB]),
                    ]
                };
                both.chunks(1).flat_map(on).flatten().collect()
            }
            Self::Blocks => product(both, &["put_blocks", "get_blocks"], &[4 * KIB]),
            Self::Mpi => {
                let on = |transport| {
                    [
                        product(transport, &["halo"], &[8, 512, 64 * KIB]),
                        product(transport, &["small_halo"], &[8, 512]),
                    ]
                };
                product(shm, &["lat", "bw", "used_lat"], &[8, 4 * KIB, MIB])
                    .into_iter()
                    .chain(both.chunks(1).flat_map(on).flatten())
                    .collect()
            }
            Self::Rust => product(shm, &KINDS[..KINDS.len() - 1], &[8, KIB]),
            Self::Threads => [Style::Shared, Style::Sleeping]
                .into_iter()
                .flat_map(|style| {
                    let cases = product(shm, &["lat", "bw"], &[8]);
                    cases.into_iter().map(move |case| Case { style, ..case })
                })
                .collect(),
            Self::Tools => tool_cases(),
        }
    }
}

fn product(transports: &[Transport], kinds: &[&'static str], sizes: &[usize]) -> Vec<Case> {
    let mut cases = Vec::new();
    for &transport in transports {
        for kind in kinds {
            cases.extend(sizes.iter().map(|&size| Case::new(transport, kind, size)));
        }
    }
    cases
}

fn tool_cases() -> Vec<Case> {
    let run = |transport, (kind, size, iterations)| Case {
        iterations,
        ..Case::new(transport, kind, size)
    };
    let mut cases = Vec::new();
    for (at, transport) in [Transport::Shm, Transport::Tcp].into_iter().enumerate() {
        cases.extend(
            TOOL_TESTS.map(|(kind, size, counts)| run(transport, (kind, size, counts[at]))),
        );
    }
    for transport in [Transport::Rc, Transport::Ud] {
        cases.extend(GUEST_TESTS.map(|test| run(transport, test)));
    }
    cases.push(Case { netem: Some("loss 1%"), ..run(Transport::Ud, ("tag_bw", 64 * KIB, 100)) });
    cases
}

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

    /// What makes us use it. Shared memory is the default, with TCP enabled beside it.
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

/// How the workers are used.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Style {
    Plain,
    /// Any thread may call them.
    Shared,
    /// They wait in the kernel: ours under tokio.
    Sleeping,
}

impl Style {
    /// Its value of `COMPARE_WORKER`.
    pub(super) fn name(self) -> &'static str {
        match self {
            Self::Plain => "plain",
            Self::Shared => "multi",
            Self::Sleeping => "sleep",
        }
    }
}

#[derive(Clone, Copy, Debug)]
pub(super) struct Case {
    pub(super) transport: Transport,
    pub(super) kind: &'static str,
    pub(super) size: usize,
    pub(super) ranks: usize,
    pub(super) style: Style,
    /// How many messages a whole run of a tool sends.
    pub(super) iterations: u64,
    /// What tc-netem does to the packets between the guests, each way.
    pub(super) netem: Option<&'static str>,
}

impl Case {
    fn new(transport: Transport, kind: &'static str, size: usize) -> Self {
        Self { transport, kind, size, ranks: 2, style: Style::Plain, iterations: 0, netem: None }
    }

    pub(super) fn shares_job_with(&self, other: &Self) -> bool {
        let job = |case: &Self| (case.transport, case.ranks, case.style, case.netem);
        job(self) == job(other)
    }

    pub(super) fn name(&self) -> String {
        let mut name = format!("{} {} {}", self.transport.name(), self.kind, size_name(self.size));
        let notes = [
            (self.ranks > 2).then(|| format!("{} ranks", self.ranks)),
            (self.style != Style::Plain).then(|| self.style.name().to_owned()),
            self.netem.map(str::to_owned),
        ];
        name.extend(notes.into_iter().flatten().map(|note| format!(", {note}")));
        name
    }

    /// `rate` messages a second, in the unit that suits this case.
    pub(super) fn show(&self, rate: f64) -> String {
        let mib = rate * self.size as f64 / MIB as f64;
        match (self.kind.ends_with("lat"), self.size < KIB) {
            (true, _) if rate > 1e5 => format!("{:.0} ns", 1e9 / rate),
            (true, _) => format!("{:.0} µs", 1e6 / rate),
            (false, true) if rate > 1e6 => format!("{:.1} M/s", rate / 1e6),
            (false, true) => format!("{:.1} k/s", rate / 1e3),
            (false, false) if mib > 1024.0 => format!("{:.1} GiB/s", mib / 1024.0),
            (false, false) => format!("{mib:.1} MiB/s"),
        }
    }
}

pub(super) fn size_name(size: usize) -> String {
    match size {
        MIB.. if size.is_multiple_of(MIB) => format!("{} MiB", size / MIB),
        KIB.. if size.is_multiple_of(KIB) => format!("{} KiB", size / KIB),
        _ => format!("{size} B"),
    }
}
