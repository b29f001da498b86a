//! The whole state of a fabric. It reads no clock and takes no lock.
//!
//! A request that is posted (`posting`) joins the list of its QP (`sends`). One event takes it
//! to its target (`datagrams`, `reliable`), where it may use up a receive (`receives`). A second brings
//! the outcome back and reports it (`completions`). `events` orders the events.
//!
//! Objects refer to each other by index. Only QPs, regions and send queues can vanish while
//! something names them, and their names are not soon reused.

mod cm;
mod completions;
mod datagrams;
mod events;
mod posting;
mod queue_pairs;
mod receives;
mod reliable;
mod resources;
mod sends;
mod trouble;
mod windows;

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::net::{IpAddr, Ipv4Addr};

use fastrand::Rng;
use slab::Slab;
use uct_ib::verbs::{Location, Port, QpNumber, Status};

use self::cm::Directory;
use self::completions::CompletionQueue;
use self::datagrams::Straggler;
use self::events::{Event, EventQueue};
pub(crate) use self::events::{Nanos, nanos};
use self::posting::Use;
use self::queue_pairs::QueuePair;
pub(crate) use self::queue_pairs::{Blueprint, QpId};
use self::receives::ReceiveQueue;
use self::reliable::Latch;
use self::resources::AddressHandle;
use self::sends::{Request, SendQueue};
use self::trouble::Life;
use crate::memory::Regions;
use crate::numbered::Numbered;
use crate::{Call, Faults, HostId, QueueKind, Stats};

/// In place of an index, where an `Option` would cost four more bytes.
const NONE: u32 = u32::MAX;
/// Where a location that no host has leads.
const NOWHERE: HostId = HostId(NONE);
/// The bits of a QP's number, and of a packet's.
const LOW_24: u32 = 0xff_ffff;

pub(crate) struct World {
    /// The clock's time in a call, and the event's own in an event, however late that runs.
    now: Nanos,
    rng: Rng,
    events: EventQueue,
    hosts: Vec<HostState>,
    locations: BTreeMap<Location, HostId>,
    last_ip: Ipv4Addr,
    /// Pairs, the lower host first.
    cuts: BTreeSet<(HostId, HostId)>,
    woken: Vec<HostId>,
    cqs: Slab<CompletionQueue>,
    receive_queues: Slab<ReceiveQueue>,
    send_queues: Slab<SendQueue>,
    last_serial: u32,
    requests: Slab<Request>,
    pub(crate) spare_inline: Vec<Vec<u8>>,
    ahs: Slab<AddressHandle>,
    stragglers: Slab<Straggler>,
    directory: Directory,
    process: u32,
    pub(crate) faults: Faults,
    pub(crate) stats: Stats,
    pub(crate) violations: Vec<String>,
}

pub(crate) struct HostState {
    port: Port,
    ip: IpAddr,
    life: Life,
    port_down: bool,
    woken: bool,
    /// The events that wait while sends are held.
    held: Option<Vec<Event>>,
    qps: Numbered<QueuePair>,
    regions: Regions,
    locked: usize,
    uses: Vec<Use>,
    latch: Option<Latch>,
    cqs: Vec<u32>,
    pub(crate) datagram_qps: Vec<QpNumber>,
    pub(crate) max_inline: u16,
    pub(crate) lock_limit: Option<usize>,
    pub(crate) failing_sends: [VecDeque<Status>; QueueKind::COUNT],
    pub(crate) failing_calls: [u32; Call::COUNT],
    pub(crate) stats: Stats,
}

impl World {
    pub(crate) fn new(seed: u64) -> Self {
        Self {
            now: 0,
            rng: Rng::with_seed(seed),
            events: EventQueue::default(),
            hosts: Vec::new(),
            locations: BTreeMap::new(),
            last_ip: Ipv4Addr::new(10, 0, 0, 0),
            cuts: BTreeSet::new(),
            woken: Vec::new(),
            cqs: Slab::new(),
            receive_queues: Slab::new(),
            send_queues: Slab::new(),
            last_serial: 0,
            requests: Slab::new(),
            spare_inline: Vec::new(),
            ahs: Slab::new(),
            stragglers: Slab::new(),
            directory: Directory::default(),
            process: std::process::id(),
            faults: Faults::default(),
            stats: Stats::default(),
            violations: Vec::new(),
        }
    }

    pub(crate) fn next_ip(&mut self) -> Ipv4Addr {
        self.last_ip = Ipv4Addr::from_bits(self.last_ip.to_bits() + 1);
        self.last_ip
    }

    pub(crate) fn add_host(&mut self, port: Port, ip: IpAddr) -> HostId {
        let id = HostId(self.hosts.len() as u32);
        assert!(!self.locations.contains_key(&port.location), "two hosts have one location");
        self.locations.insert(port.location, id);
        self.directory.add_host(ip, id);
        // Each host counts from a place of its own, so that another's numbers and keys do not work.
        self.hosts.push(HostState {
            port,
            ip,
            life: Life::Working,
            port_down: false,
            woken: false,
            held: None,
            qps: Numbered::new(LOW_24, self.rng.u32(..)),
            regions: Regions::new(self.rng.u32(..)),
            locked: 0,
            uses: Vec::new(),
            latch: None,
            cqs: Vec::new(),
            datagram_qps: Vec::new(),
            max_inline: 128,
            lock_limit: None,
            failing_sends: Default::default(),
            failing_calls: [0; Call::COUNT],
            stats: Stats::default(),
        });
        id
    }

    pub(crate) fn host(&mut self, id: HostId) -> &mut HostState {
        &mut self.hosts[id.index()]
    }

    /// Changes a counter of the host, and the same one of the fabric.
    fn count(&mut self, host: HostId, change: impl Fn(&mut Stats)) {
        change(&mut self.host(host).stats);
        change(&mut self.stats);
    }

    fn wake(&mut self, id: HostId) {
        if !std::mem::replace(&mut self.host(id).woken, true) {
            self.woken.push(id);
        }
    }

    pub(crate) fn take_woken(&mut self) -> Vec<HostId> {
        let mut woken = std::mem::take(&mut self.woken);
        woken.retain(|id| {
            let host = &mut self.hosts[id.index()];
            host.woken = false;
            host.life != Life::Killed
        });
        woken
    }
}
