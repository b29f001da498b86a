//! What a seed makes of each workload.

use std::cell::Cell;
use std::net::IpAddr;
use std::time::Duration;

use fastrand::Rng;

use super::{Departure, Pastime, Script, sizes};
use crate::blame::{Blame, Link, Way};
use crate::job::Job;
use crate::plan::pick;
use crate::traffic::{EAGER_LIMIT, Payload};
use crate::workload::flow::{Answer, Call, Fate, Finish, Flow, Gate, Item, Protocol, Record};
use crate::workload::{Limits, Workload};

const PROTOCOLS: [Protocol; 3] = [Protocol::Tag, Protocol::Active, Protocol::Stream];
/// The most flows of one workload.
const MAX_FLOWS: u16 = 8;
/// Long enough for a budget to double three times.
const STALL: Duration = Duration::from_millis(350);
/// A linger that never passes, so that a flush or a close that hangs is seen to.
const ENDLESS: Duration = Duration::from_secs(3600);

impl Script {
    /// There is none if faults have left fewer than two ranks.
    pub(crate) fn draw(
        workload: Workload,
        limits: Limits,
        hosts: Vec<IpAddr>,
        job: &mut Job,
    ) -> Option<Self> {
        let mut ranks: Vec<_> = (0..hosts.len()).filter(|&rank| !job.blame.is_lost(rank)).collect();
        job.rng.shuffle(&mut ranks);
        let (&hub, others) = ranks.split_first().filter(|(_, others)| !others.is_empty())?;
        let script = Self {
            limits,
            start: job.clock.now(),
            hosts,
            flows: Vec::new(),
            flooded: None,
            leaver: None,
            linger_end: Cell::new(None),
        };
        let first_id = workload as u16 * MAX_FLOWS;
        let mut draw = Draw { script, first_id, hub, others, rng: &mut job.rng, blame: &job.blame };
        match workload {
            Workload::Clients => draw.clients(),
            Workload::Handlers => draw.handlers(),
            Workload::Drops => draw.drops(),
            Workload::Flood => draw.flood(),
            Workload::Ring => draw.ring(&ranks),
            Workload::Exit => draw.exit(),
        }
        Some(draw.script)
    }
}

struct Draw<'a> {
    script: Script,
    first_id: u16,
    /// The rank that all flows lead from or to.
    hub: usize,
    others: &'a [usize],
    rng: &'a mut Rng,
    blame: &'a Blame,
}

/// The workloads.
impl Draw<'_> {
    fn clients(&mut self) {
        for _ in 0..self.rng.usize(1..=3) {
            let (way, protocol) = (self.inbound(), pick(self.rng, PROTOCOLS));
            let lens = sizes::mixed(1..=4, self.rng);
            let sends = if self.rng.bool() { way } else { way.back() };
            let mut flow = self.flow(sends, protocol, &lens);
            let answer = pick(self.rng, [Answer::Accept, Answer::Refer, Answer::Reject]);
            self.dial(&mut flow, way, answer);
            flow.finish = pick(self.rng, [Finish::Nothing, Finish::Flush, Finish::Close]);
            self.script.flows.push(flow);
        }
    }

    fn handlers(&mut self) {
        use Fate::{Discard, NoHandler, Panic, Receive, Reject};
        let (way, lens) = (self.inbound(), sizes::mixed(2..=8, self.rng));
        let mut flow = self.flow(way, Protocol::Active, &lens);
        for item in &mut flow.items {
            item.fate = pick(self.rng, [Receive, Receive, Discard, Reject, Panic, NoHandler]);
        }
        // The handler sees the last, so that none is still under way when the flow is over.
        flow.items[lens.len() - 1].fate = pick(self.rng, [Receive, Discard, Reject, Panic]);
        flow.finish = pick(self.rng, [Finish::Nothing, Finish::Flush]);
        self.script.flows.push(flow);
    }

    fn drops(&mut self) {
        let (way, lens) = (self.inbound(), sizes::mixed(2..=10, self.rng));
        let protocol = pick(self.rng, [Protocol::Tag, Protocol::Stream]);
        let flow = self.flow(way, protocol, &lens);
        self.script.flows.push(Flow { drops: true, ..flow });
    }

    /// The first flow is a bystander's, which must get through before the hub receives anything.
    fn flood(&mut self) {
        let hold = pick(self.rng, [Duration::from_millis(3), STALL]);
        let pastime = pick(self.rng, [Pastime::Idles, Pastime::Waits, Pastime::Computes(hold)]);
        self.script.flooded = Some((self.hub, pastime));
        let gate = Gate::Sent(0, hold);

        let (way, protocol) = (self.inbound(), pick(self.rng, PROTOCOLS));
        let lens = [self.rng.usize(..=256), self.rng.usize(1..=256)];
        let bystander = self.flow(way, protocol, &lens);
        let quiet = bystander.link;
        self.script.flows.push(Flow { start: hold / 2, finish: Finish::Flush, gate, ..bystander });

        for _ in 0..pick(self.rng, [1, 1, 2, 3]) {
            let (way, protocol) = (self.inbound(), pick(self.rng, PROTOCOLS));
            let lens = self.flood_lens(protocol);
            let mut flow = self.flow(way, protocol, &lens);
            // The bystander's flush would cover the flood.
            if flow.link == quiet {
                self.dial(&mut flow, way, Answer::Accept);
            }
            let all_announced = !flow.blocking && lens.len() <= self.script.limits.max_offers;
            flow.last_first = protocol == Protocol::Tag && all_announced && self.rng.bool();
            flow.drops = self.rng.u8(..8) == 0;
            self.script.flows.push(Flow { gate, ..flow });
        }
    }

    fn ring(&mut self, ranks: &[usize]) {
        let count = pick(self.rng, [2, 2, 3]).min(ranks.len());
        for position in 0..count {
            let next = (position + 1) % count;
            let protocol = pick(self.rng, PROTOCOLS);
            let lens = match self.script.limits.eager > EAGER_LIMIT && self.rng.bool() {
                true => vec![self.rng.usize(..=256), sizes::huge(self.rng), 8],
                false => self.flood_lens(protocol),
            };
            let flow = self.flow(Way { from: ranks[position], to: ranks[next] }, protocol, &lens);
            let gate = Gate::Sent(next, Duration::ZERO);
            self.script.flows.push(Flow { blocking: true, gate, ..flow });
        }
    }

    fn exit(&mut self) {
        let short = pick(self.rng, [Duration::from_micros(100), Duration::from_millis(5), STALL]);
        let linger = pick(self.rng, [short, ENDLESS, ENDLESS]);
        let departure =
            pick(self.rng, [Departure::Kill, Departure::Exit(linger), Departure::Drop(linger)]);
        self.script.leaver = Some((self.hub, departure));
        for _ in 0..pick(self.rng, [1, 1, 2, 3]) {
            let flow = self.last_flow(departure);
            self.script.flows.push(flow);
        }
    }

    fn last_flow(&mut self, departure: Departure) -> Flow {
        let (way, protocol) = (self.inbound().back(), pick(self.rng, PROTOCOLS));
        // Flows that share an endpoint must agree.
        let sibling = self.script.flows.iter().find(|flow| flow.link.way() == way);
        let finish = match (sibling, departure) {
            (Some(sibling), _) => sibling.finish,
            (None, Departure::Kill) => pick(self.rng, [Finish::Flush, Finish::Close]),
            (None, _) => pick(self.rng, [Finish::Nothing, Finish::Nothing, Finish::Close]),
        };
        let (closes, linger) = match departure {
            Departure::Kill => (finish == Finish::Close, ENDLESS),
            Departure::Exit(linger) => (false, linger),
            Departure::Drop(linger) => (true, linger),
        };
        let limits = self.script.limits;
        let mut lens = match self.rng.u8(..3) {
            0 => sizes::eager(self.rng.usize(1..=16 << 10), self.rng),
            _ => self.flood_lens(protocol),
        };
        // Only a close waits for a long message.
        let long = limits.eager == EAGER_LIMIT && self.rng.u8(..3) == 0;
        let (matched, unmatched) = (long && closes, long && !closes && protocol == Protocol::Tag);
        if matched || unmatched {
            lens.push(self.rng.usize(EAGER_LIMIT + 1..=16 << 10));
        }
        let mut flow = self.flow(way, protocol, &lens);
        if let Some(last) = flow.items.last_mut().filter(|_| unmatched) {
            last.fate = Fate::Unmatched;
        }
        let latest = pick(self.rng, [Duration::ZERO, Duration::from_millis(2), STALL]);
        let needs_receiver = linger == ENDLESS && (matched || !limits.is_ample());
        let gate = Gate::Gone((needs_receiver || self.rng.bool()).then_some(latest));
        Flow { blocking: false, finish, gate, drops: self.rng.u8(..8) == 0, ..flow }
    }
}

/// Their parts.
impl Draw<'_> {
    fn inbound(&mut self) -> Way {
        Way { from: self.others[self.rng.usize(..self.others.len())], to: self.hub }
    }

    fn flood_lens(&mut self, protocol: Protocol) -> Vec<usize> {
        let volume = sizes::flood_volume(self.rng);
        match protocol {
            Protocol::Stream => sizes::writes(volume, self.rng),
            Protocol::Tag | Protocol::Active => sizes::eager(volume, self.rng),
        }
    }

    /// The next flow. Mostly it takes the endpoint of the all-to-all.
    fn flow(&mut self, way: Way, protocol: Protocol, lens: &[usize]) -> Flow {
        let (mut items, mut end) = (Vec::with_capacity(lens.len()), 0);
        for mut len in lens.iter().copied() {
            // An active message's header counts towards the eager limit.
            if protocol == Protocol::Active && len <= EAGER_LIMIT {
                len = len.min(EAGER_LIMIT - size_of::<usize>());
            }
            // A receiver that gets nothing cannot know that its link is set up.
            if protocol == Protocol::Stream && end == 0 {
                len = len.max(1);
            }
            items.push(Item { range: end..end + len, fate: Fate::Receive });
            end += len;
        }
        let mut flow = Flow {
            id: self.first_id + self.script.flows.len() as u16,
            link: Link::Connected(way),
            call: None,
            protocol,
            bytes: Payload::new(self.rng.u64(..), end).to_vec(),
            items,
            start: Duration::ZERO,
            blocking: self.rng.u8(..4) == 0,
            finish: Finish::Nothing,
            gate: Gate::At(Duration::from_micros(pick(self.rng, [0, 500]))),
            drops: false,
            last_first: false,
            record: Record::default(),
        };
        let is_twin = |other: &Flow| other.link == flow.link && other.protocol == protocol;
        let taken = self.script.flows.iter().any(is_twin);
        if taken || !self.blame.is_sound(way) || self.rng.u8(..6) == 0 {
            let dials = if self.rng.bool() { way } else { way.back() };
            self.dial(&mut flow, dials, Answer::Accept);
        }
        flow
    }

    /// Gives a flow a link of its own, which is dialled this way.
    fn dial(&mut self, flow: &mut Flow, Way { from: client, to: server }: Way, answer: Answer) {
        let len = pick(self.rng, [0, 100, (8 << 10) - size_of::<u16>()]);
        let mut private_data = flow.id.to_le_bytes().to_vec();
        private_data.extend(Payload::new(self.rng.u64(..), len).to_vec());
        flow.link = Link::Dialled(flow.link.way(), flow.id);
        flow.call = Some(Call { client, server, answer, private_data });
    }
}
