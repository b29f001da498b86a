//! The cost of the ring's own instructions, with both ends on one thread, and of polling idle peers.

use std::hint::black_box;
use std::time::{Duration, Instant};

use criterion::{Criterion, Throughput, criterion_group, criterion_main};
use uct_api::{Component, Error, Flow, Header, Hello, Identity, LinkId, Params, Payload, Remote};
use uct_api::{Secret, Sink, Ticket, Token, Transport, WorkerId};
use uct_shm::Shm;

/// Copies each message out, as a receive would.
struct Inbox {
    buffer: Vec<u8>,
    links: u32,
}

impl Sink for Inbox {
    fn message(&mut self, _: LinkId, _: Header, payload: Payload<'_>) -> Flow {
        payload.copy_to_slice(&mut self.buffer);
        Flow::Continue
    }

    fn incoming(&mut self, _: Hello) -> Option<LinkId> {
        self.links += 1;
        Some(LinkId::new(self.links - 1, 0))
    }

    fn writable(&mut self, _: LinkId) {}
    fn completed(&mut self, _: LinkId, _: Token, _: Result<(), Error>) {}
    fn drained(&mut self, _: LinkId) {}

    fn failed(&mut self, _: LinkId, error: Error) {
        panic!("{error}");
    }
}

/// A sender and a receiver with `links` links, each of which has carried a message and gone quiet.
fn pair(links: u32) -> ([Box<dyn Transport>; 2], Inbox) {
    ucs_async::barrier::prepare();
    let identity = |_| Identity {
        id: WorkerId::new(fastrand::u64(1..)).unwrap(),
        secret: Secret::new([1; 16]),
    };
    let (identities, mut now) = ([0, 1].map(identity), Instant::now());
    let [mut sender, mut receiver] =
        identities.map(|id| Shm::new().open(&Params::new(id, now)).unwrap());
    let (mut inbox, address) = (Inbox { buffer: vec![0; 16 << 10], links: 0 }, receiver.address());
    for link in (0..links).map(|index| LinkId::new(index, 0)) {
        sender.connect(link, Remote::new(identities[1], &address), Ticket::NONE).unwrap();
        receiver.tick(now, &mut inbox);
        sender.send(link, Header::new(0, 0), &[]).unwrap();
        for _ in 0..3 {
            now += Duration::from_secs(1);
            receiver.poll(&mut inbox);
            receiver.tick(now, &mut inbox);
        }
    }
    ([sender, receiver], inbox)
}

fn send_and_poll(criterion: &mut Criterion) {
    let mut group = criterion.benchmark_group("send_and_poll");
    for len in [8, 1 << 10, 16 << 10] {
        let (([mut sender, mut receiver], mut inbox), data) = (pair(1), vec![1; len]);
        group.throughput(Throughput::Bytes(len as u64)).bench_function(
            len.to_string(),
            |bencher| {
                bencher.iter(|| {
                    sender.send(LinkId::new(0, 0), Header::new(0, 0), black_box(&data)).unwrap();
                    assert_eq!(receiver.poll(&mut inbox), 1);
                });
            },
        );
    }
}

fn poll_with_idle_peers(criterion: &mut Criterion) {
    let mut group = criterion.benchmark_group("poll_with_idle_peers");
    for links in [1, 20, 400] {
        let ([_sender, mut receiver], mut inbox) = pair(links);
        group.bench_function(links.to_string(), |bencher| {
            bencher.iter(|| receiver.poll(&mut inbox))
        });
    }
}

criterion_group!(benches, send_and_poll, poll_with_idle_peers);
criterion_main!(benches);
