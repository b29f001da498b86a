//! Checked traffic of every kind on one endpoint, for tests that disturb its paths meanwhile.

use std::sync::atomic::Ordering::Relaxed;

use ucx_facade::{
    Atomic, Context, Endpoint, LaneUse, RemoteWindow, Rights, Selector, Window, Worker,
};

use super::{pattern, progress_until};

const SIZES: [usize; 8] = [8, 3000, 1 << 20, 0, 40_000, 300_000, 100, 20_000];
const BLOCK: usize = 600_000;

/// Two workers, and an endpoint from the first to the second.
pub struct Traffic {
    pub workers: [Worker; 2],
    pub endpoint: Endpoint,
    pub window: Window,
    pub remote: RemoteWindow,
    round: u64,
}

impl Traffic {
    pub fn new(contexts: [Context; 2]) -> Self {
        let workers = contexts.each_ref().map(|context| context.worker().unwrap());
        let endpoint = workers[0].connect(workers[1].address()).unwrap();
        let window = contexts[1].map_window(vec![0; 8 + BLOCK], Rights::ReadWrite).unwrap();
        let remote = endpoint.remote_window(window.key()).unwrap();
        Self { workers, endpoint, window, remote, round: 0 }
    }

    #[track_caller]
    pub fn until(&self, done: impl FnMut() -> bool) {
        progress_until(&self.workers.each_ref(), done);
    }

    /// Checks that messages arrive once and in order, that an atomic happens once, and that a get finds what was put.
    /// `meanwhile` is called between polls.
    pub fn round(&mut self, mut meanwhile: impl FnMut()) {
        let (receiver, seed) = (&self.workers[1], self.round << 8);
        let messages = || (seed..).zip(SIZES);
        let put = self.remote.put(8, pattern(seed, BLOCK));
        let sends: Vec<_> =
            messages().map(|(tag, len)| self.endpoint.send(tag, pattern(tag, len))).collect();
        let fetch = self.remote.fetch(0, Atomic::Add(1_u64));
        let receives: Vec<_> =
            SIZES.map(|len| receiver.recv(Selector::ANY, Vec::with_capacity(len))).into();
        let flush = self.endpoint.flush();
        self.until(|| {
            meanwhile();
            let are_sent = sends.iter().all(|send| send.is_complete())
                && put.is_complete()
                && fetch.is_complete();
            are_sent && flush.is_complete() && receives.iter().all(|receive| receive.is_complete())
        });
        let get = self.remote.get(8, BLOCK, Vec::<u8>::with_capacity(BLOCK));
        self.until(|| {
            meanwhile();
            get.is_complete()
        });

        for ((tag, len), (send, receive)) in messages().zip(sends.into_iter().zip(receives)) {
            let (envelope, bytes) = receive.wait().unwrap();
            assert!(envelope.tag == tag && bytes == pattern(tag, len), "{envelope:?} is not {tag}");
            send.wait().unwrap();
        }
        flush.wait().unwrap();
        assert!(get.wait().unwrap() == put.wait().unwrap());
        assert_eq!(fetch.wait().unwrap(), self.round);
        self.round += 1;
        assert_eq!(self.window.atomic_u64(0).unwrap().load(Relaxed), self.round);
    }

    /// The lanes in use, the ordered one first, each like `rc/sim0:1`.
    pub fn lanes(&self) -> Vec<String> {
        let mut lanes = self.endpoint.lanes();
        lanes.retain(|lane| lane.usage != LaneUse::Standby);
        lanes.sort_by_key(|lane| lane.usage != LaneUse::Ordered);
        lanes
            .iter()
            .map(|lane| {
                format!("{}/{}", lane.transport, lane.device.as_deref().unwrap_or_default())
            })
            .collect()
    }

    /// Goes on with rounds until the endpoint uses just these lanes.
    #[track_caller]
    pub fn settle_on(&mut self, lanes: &[&str]) {
        let start = std::time::Instant::now();
        while self.lanes() != lanes {
            assert!(start.elapsed() < super::TIMEOUT, "{}", self.endpoint.explain());
            self.round(|| {});
        }
    }
}
