//! Connects every host to every other over RC, on a manual clock, and measures the device itself.
//!
//! Usage: `all_to_all [HOSTS [ROUNDS]]`. In each round, every QP sends one checked message.

use std::error::Error;
use std::mem::MaybeUninit;
use std::time::Instant;

use ucs_async::Clock;
use uct_ib::verbs::{
    Access, Connection, LocalKey, Operation, Psn, QpSpec, RecvRequest, Retries, Segment,
    SendRequest, Span, Target, Transition, Verbs,
};
use uct_ib_sim::{Cq, Fabric, Host, Mr, Qp, Srq};

const RECEIVES: usize = 64;
const SEND: u64 = u64::MAX;
/// How many peers each host sends to before the fabric runs.
const BATCH: usize = 16;

/// The fields drop in this order: queues, then the region, then its memory.
struct Rank {
    qps: Vec<Qp>,
    srq: Srq,
    cq: Cq,
    _region: Mr,
    /// The receives, and then the one word that it sends: its own index.
    words: Vec<u64>,
    base: u64,
    key: LocalKey,
    host: Host,
    sum: u64,
}

impl Rank {
    fn new(host: Host) -> Result<Self, Box<dyn Error>> {
        let mut words = vec![host.id().index() as u64; RECEIVES + 1];
        let span = Span::new(words.as_mut_ptr().expose_provenance(), size_of_val(&words[..]))?;
        // SAFETY: peers get no rights.
        let (_region, keys) = unsafe { host.register(span, Access::LOCAL_WRITE)? };
        let cq = host.create_cq((RECEIVES + BATCH) as u32)?;
        let srq = host.create_srq(&cq, RECEIVES as u32)?;
        let (base, key) = (span.start() as u64, keys.local);
        let mut rank = Self { qps: Vec::new(), srq, cq, _region, words, base, key, host, sum: 0 };
        (0..RECEIVES as u64).for_each(|word| rank.post_receive(word));
        Ok(rank)
    }

    fn segment(&self, word: u64) -> Segment {
        Segment { address: self.base + word * 8, len: 8, key: self.key }
    }

    fn post_receive(&mut self, word: u64) {
        let request = RecvRequest { id: word, segment: self.segment(word) };
        // SAFETY: the word is read only after its completion, and outlives the queues.
        let taken = unsafe { self.host.post_shared_recv(&mut self.srq, &[request]) };
        assert_eq!(taken, 1, "the queue has a place for each word");
    }

    fn send(&mut self, to: usize) -> Result<(), uct_api::Error> {
        let request = SendRequest {
            id: SEND,
            operation: Operation::Send,
            target: Target::Connected,
            segments: &[self.segment(RECEIVES as u64)],
            signalled: true,
            inline: false,
            fenced: false,
        };
        // SAFETY: the word never changes, and outlives the queues.
        unsafe { self.host.post_send(&mut self.qps[to], &[request]) }
    }

    fn progress(&mut self) -> Result<(), uct_api::Error> {
        let mut room = [MaybeUninit::uninit(); 32];
        while let completions @ [_, ..] = self.host.poll(&mut self.cq, &mut room)? {
            for completion in completions {
                completion.status.result()?;
                if completion.id != SEND {
                    self.sum += self.words[completion.id as usize];
                    self.post_receive(completion.id);
                }
            }
        }
        Ok(())
    }
}

fn connect_all(ranks: &mut [Rank]) -> Result<(), uct_api::Error> {
    let hosts = ranks.len();
    for Rank { qps, host, cq, srq, .. } in ranks.iter_mut() {
        qps.reserve_exact(hosts);
        for _ in 0..hosts {
            qps.push(host.create_qp(cq, QpSpec::Connected { sends: 4, srq })?);
        }
    }
    let retries = Retries { timeout: 14, count: 7, not_ready: 7, reads: 1 };
    for (from, to) in (0..hosts).flat_map(|from| (0..hosts).map(move |to| (from, to))) {
        let Rank { host: peer, qps: theirs, .. } = &ranks[to];
        let (location, qp) = (peer.port().location, peer.qp_number(&theirs[from]));
        let connection = Connection { location, qp, psn: Psn(0), mtu: 4096 };
        let Rank { host, qps, .. } = &mut ranks[from];
        host.modify(&mut qps[to], Transition::Init)?;
        host.modify(&mut qps[to], Transition::ReadyToReceive(Some(connection)))?;
        host.modify(&mut qps[to], Transition::ReadyToSend(Psn(0), Some(retries)))?;
    }
    Ok(())
}

fn resident_bytes() -> Result<f64, Box<dyn Error>> {
    let status = std::fs::read_to_string("/proc/self/status")?;
    let line = status.lines().find_map(|line| line.strip_prefix("VmRSS:")).ok_or("no VmRSS")?;
    Ok(line.trim_end_matches("kB").trim().parse::<f64>()? * 1024.0)
}

fn main() -> Result<(), Box<dyn Error>> {
    let argument = |at, default| std::env::args().nth(at).map_or(Ok(default), |text| text.parse());
    let (hosts, rounds): (usize, usize) = (argument(1, 192)?, argument(2, 2)?);
    let clock = Clock::manual();
    let fabric = Fabric::new(1, clock.clone());
    let ranks = (0..hosts).map(|_| Rank::new(fabric.add_host()));
    let mut ranks = ranks.collect::<Result<Vec<_>, _>>()?;

    let (before, start) = (resident_bytes()?, Instant::now());
    connect_all(&mut ranks)?;
    let qps = fabric.stats().qps.live as f64;
    let (bytes, time) = (resident_bytes()? - before, start.elapsed().as_nanos() as f64);
    println!("{qps} queue pairs: {:.0} bytes and {:.0} ns each", bytes / qps, time / qps);

    let start = Instant::now();
    for first in (0..rounds).flat_map(|_| (0..hosts).step_by(BATCH)) {
        for (index, rank) in ranks.iter_mut().enumerate() {
            (first..hosts.min(first + BATCH)).try_for_each(|to| rank.send((index + to) % hosts))?;
        }
        while let Some(due) = fabric.next_due() {
            clock.advance_to(due);
            fabric.run_due();
            for woken in fabric.take_woken() {
                ranks[woken.index()].progress()?;
            }
        }
    }
    let (requests, time) = (fabric.stats().requests as f64, start.elapsed().as_nanos() as f64);
    println!("{requests} sends: {:.0} ns each, with their receives and polls", time / requests);

    let expected = (rounds * (0..hosts).sum::<usize>()) as u64;
    assert!(ranks.iter().all(|rank| rank.sum == expected), "a message is lost or wrong");
    drop(ranks);
    assert_eq!((fabric.stats().live_objects(), fabric.violations()), (0, Vec::new()));
    Ok(())
}
