//! The table of variables, from which `ucx-info -f` and `docs/settings.md` are made.

use super::Values;
use super::list::List;
use super::parse::{self, Parsed};

const COUNT: &str = "number or inf";
const LIST: &str = "list";
const NUMBER: &str = "number";
pub(super) const PATH: &str = "path";
const SIZE: &str = "size";
const SWITCH: &str = "y, n or auto";
const TIME: &str = "time";

pub(super) struct Variable {
    pub(super) name: &'static str,
    /// What leaving it unset means, and so does `auto`.
    pub(super) default: &'static str,
    pub(super) syntax: &'static str,
    pub(super) help: &'static str,
    /// Parses a value that has no quotes or spaces around it.
    pub(super) store: fn(&mut Values, &str) -> Parsed<()>,
}

pub(super) const VARIABLES: &[Variable] = &[
    Variable {
        name: "UCX_TLS",
        default: "all",
        syntax: LIST,
        help: "The transports to use, from self, shm, tcp, rc, ud and dc. With ^ first, those to \
               leave out.",
        store: |to, text| List::parse(text).map(|list| to.transports = list),
    },
    Variable {
        name: "UCX_NET_DEVICES",
        default: "all",
        syntax: LIST,
        help: "The network interfaces for TCP, and RDMA ports such as mlx5_0:1. With ^ first, \
            those to leave out.",
        store: |to, text| List::parse(text).map(|list| to.net_devices = list),
    },
    Variable {
        name: "UCX_MAX_RNDV_RAILS",
        default: "2",
        syntax: COUNT,
        help: "Over how many paths a busy endpoint spreads long messages, puts and gets.",
        store: |to, text| parse::count(text).map(|count| to.max_rails = count),
    },
    Variable {
        name: "UCX_RC_MAX_NUM_EPS",
        default: "256",
        syntax: COUNT,
        help: "How many RC QPs a worker has for peers that it can also reach otherwise. Two \
            endpoints to each other take two.",
        store: |to, text| parse::count(text).map(|count| to.max_qps = count),
    },
    Variable {
        name: "UCX_NUM_EPS",
        default: "auto",
        syntax: NUMBER,
        help: "How many endpoints a worker will make. If they do not fit its QPs, only busy ones \
            get RC. With auto, the program's own estimate.",
        store: |to, text| parse::number(text, u64::MAX).map(|count| to.estimated_endpoints = count),
    },
    Variable {
        name: "UCX_TCP_PORT_RANGE",
        default: "0",
        syntax: "port or range",
        help: "The TCP ports for workers, such as 5000-5100. Each worker takes one. With 0 the \
               system picks.",
        store: |to, text| parse::ports(text).map(|ports| to.tcp_ports = Some(ports)),
    },
    Variable {
        name: "UCX_SOCKADDR_TLS_PRIORITY",
        default: "tcp",
        syntax: LIST,
        help: "The connection manager: the first of tcp and rdmacm in this list that is available. \
               A client and its server must agree.",
        store: |to, text| parse::prefers_rdmacm(text).map(|it| to.prefers_rdmacm = it),
    },
    Variable {
        name: "UCX_KEEPALIVE_INTERVAL",
        default: "20s",
        syntax: TIME,
        help: "How long a peer's host may be silent before its endpoints fail: at least 10ms. An \
               idle TCP connection needs at least 2s.",
        store: |to, text| parse::period(text).map(|time| to.keepalive = time),
    },
    Variable {
        name: "UCX_RNDV_THRESH",
        default: "auto",
        syntax: "size, or intra:size,inter:size",
        help: "The length from which a tagged or active message uses rendezvous. With auto, one \
               over 256K does. intra is for self and shm, and inter for all other transports.",
        store: |to, text| {
            [to.thresholds.rendezvous_within_host, to.thresholds.rendezvous_between_hosts] =
                parse::thresholds(text)?;
            Ok(())
        },
    },
    Variable {
        name: "UCX_ZCOPY_THRESH",
        default: "auto",
        syntax: SIZE,
        help: "The length from which a rendezvous is zero-copy. Eager messages are always copied.",
        store: |to, text| parse::threshold(text).map(|from| to.thresholds.zero_copy = from),
    },
    Variable {
        name: "UCX_UNEXPECTED_BUDGET",
        default: "auto",
        syntax: SIZE,
        help: "How much a worker holds of unexpected messages and unread stream data. Beyond that, \
               senders wait. With auto, 64M, which grows if the job would deadlock.",
        store: |to, text| parse::size_or_auto(text).map(|bytes| to.unexpected_budget = bytes),
    },
    Variable {
        name: "UCX_UNEXPECTED_MAX",
        default: "auto",
        syntax: SIZE,
        help: "What that budget may grow to. With auto, the budget itself if that is set, and \
               otherwise a quarter of the memory that the host, the cgroup and ulimit -v allow.",
        store: |to, text| parse::size_or_auto(text).map(|bytes| to.unexpected_max = bytes),
    },
    Variable {
        name: "UCX_MAX_OFFERS",
        default: "4194304",
        syntax: COUNT,
        help: "How many unmatched RTS messages one endpoint may have at a worker. Further sends wait.",
        store: |to, text| parse::count(text).map(|count| to.max_offers = count),
    },
    Variable {
        name: "UCX_LINGER",
        default: "2s",
        syntax: TIME,
        help: "How long the drop of a worker and its endpoints, or the end of the process, waits to \
               deliver what was accepted.",
        store: |to, text| parse::time(text).map(|time| to.linger = time),
    },
    Variable {
        name: "UCX_SPIN",
        default: "50us",
        syntax: TIME,
        help: "How long a blocking call of the Rust API polls after the last event before it \
               sleeps.",
        store: |to, text| parse::time(text).map(|time| to.spin = time),
    },
    Variable {
        name: "UCX_IB_GID_INDEX",
        default: "auto",
        syntax: NUMBER,
        help: "The index of the RDMA port's GID. With auto, RoCE v2 is preferred, and then IPv4.",
        store: |to, text| parse::number(text, 255).map(|index| to.rdma.gid_index = index),
    },
    Variable {
        name: "UCX_IB_SL",
        default: "0",
        syntax: NUMBER,
        help: "The service level of RDMA packets, up to 15.",
        store: |to, text| parse::number(text, 15).map(|level| to.rdma.service_level = level),
    },
    Variable {
        name: "UCX_IB_TRAFFIC_CLASS",
        default: "auto",
        syntax: NUMBER,
        help: "The traffic class of RDMA packets, up to 255. With auto, on RoCE v2 the port's own \
            or 106, and otherwise 0.",
        store: |to, text| parse::number(text, 255).map(|class| to.rdma.traffic_class = class),
    },
    Variable {
        name: "UCX_IB_PKEY",
        default: "auto",
        syntax: NUMBER,
        help: "The partition key of RDMA packets, such as 0x7fff. With auto, the first of which \
               the port is a full member.",
        store: |to, text| parse::number(text, 0xffff).map(|key| to.rdma.pkey = key),
    },
    Variable {
        name: "UCX_IB_RX_QUEUE_LEN",
        default: "auto",
        syntax: NUMBER,
        help: "The receive buffers that each worker, RDMA transport and port starts with, kept \
            between 64 and 16384. Each pins 8K. With auto, 256, and for UD on the best port 2048 \
            if ulimit -l allows 1G.",
        store: |to, text| parse::number(text, u32::MAX.into()).map(|n| to.rdma.receive_buffers = n),
    },
    Variable {
        name: "UCX_IB_PATH_MTU",
        default: "default",
        syntax: "default, 1024, 2048 or 4096",
        help: "The most that is used of an RDMA port's MTU.",
        store: |to, text| parse::path_mtu(text).map(|mtu| to.rdma.path_mtu = mtu),
    },
    Variable {
        name: "UCX_IB_PCI_RELAXED_ORDERING",
        default: "auto",
        syntax: SWITCH,
        help: "Whether a card may reorder its PCIe writes, other than to windows. With auto, on \
            AMD's processors.",
        store: |to, text| {
            let text = if text.eq_ignore_ascii_case("try") { "y" } else { text };
            parse::switch(text, "auto").map(|on| to.rdma.relaxed_ordering = on)
        },
    },
    Variable {
        name: "UCX_ATOMIC_MODE",
        default: "guess",
        syntax: "cpu, device or guess",
        help: "Who does remote atomics. With device, the best RDMA port does all on a window, and \
            its owner's processors must do none. With guess, only a device whose atomics are \
            atomic against the processors', and only on an endpoint with one path.",
        store: |to, text| parse::atomic_mode(text).map(|on| to.rdma.device_atomics = on),
    },
    Variable {
        name: "UCX_RCACHE_ENABLE",
        default: "try",
        syntax: "y, n or try",
        help: "Whether RDMA registrations are cached. With y it is an error if they cannot be, as \
               where userfaultfd is denied.",
        store: |to, text| parse::switch(text, "try").map(|on| to.cache.enabled = on),
    },
    Variable {
        name: "UCX_RCACHE_MAX_REGIONS",
        default: "inf",
        syntax: COUNT,
        help: "How many idle registrations the cache keeps.",
        store: |to, text| parse::count(text).map(|count| to.cache.max_regions = count),
    },
    Variable {
        name: "UCX_RCACHE_MAX_SIZE",
        default: "inf",
        syntax: SIZE,
        help: "How much idle memory the cache keeps registered.",
        store: |to, text| parse::size(text).map(|bytes| to.cache.max_bytes = bytes),
    },
    Variable {
        name: "UCX_RCACHE_MAX_UNRELEASED",
        default: "inf",
        syntax: SIZE,
        help: "How much unmapped memory may wait to be deregistered. At most 1024 regions do.",
        store: |to, text| parse::size(text).map(|bytes| to.cache.max_unreleased = bytes),
    },
    Variable {
        name: "UCX_LOG_LEVEL",
        default: "warn",
        syntax: "fatal, error, warn, diag, info, debug or trace",
        help: "What is logged. fatal is nothing, and diag is the same as info.",
        store: |to, text| parse::level(text).map(|level| to.log.level = Some(level)),
    },
    Variable {
        name: "UCX_LOG_FILE",
        default: "",
        syntax: PATH,
        help: "The file to which the log is appended, or stdout. %p stands for the process id, \
               and %h for the host name. Without it the log goes to standard error.",
        store: |to, text| parse::path(text).map(|path| to.log.file = path),
    },
    Variable {
        name: "UCX_PROTO_INFO",
        default: "auto",
        syntax: SWITCH,
        help: "Whether each endpoint's explanation is logged, and each link's counters when it \
               ends. With auto, from the level debug on.",
        store: |to, text| parse::proto_info(text).map(|on| to.log.proto_info = on),
    },
    Variable {
        name: "UCX_DUMP_AFTER",
        default: "inf",
        syntax: TIME,
        help: "After how long without progress a worker logs what it waits for: at least 10ms. It \
               does so once for each such silence.",
        store: |to, text| parse::period(text).map(|time| to.dump_after = time),
    },
    Variable {
        name: "UCX_WARN_UNUSED_ENV_VARS",
        default: "y",
        syntax: "y or n",
        help: "Whether a misspelt name, or a line of a file that makes no sense, is a warning. \
               Otherwise it is logged at the level info.",
        store: |to, text| {
            parse::switch(text, "auto").map(|on| to.log.warns_of_mistakes = on != Some(false))
        },
    },
    Variable {
        name: "UCX_YIELD_WHEN_IDLE",
        default: "auto",
        syntax: SWITCH,
        help: "For libucp: whether progress that finds nothing yields the processor. With auto, \
               once in 1024 such polls.",
        store: |to, text| parse::switch(text, "auto").map(|on| to.yield_when_idle = on),
    },
    Variable {
        name: "UCX_USAGE_LOG",
        default: "",
        syntax: PATH,
        help: "For libucp: a file to which each worker appends what it has moved.",
        store: |to, text| parse::path(text).map(|path| to.usage_log = path),
    },
];
