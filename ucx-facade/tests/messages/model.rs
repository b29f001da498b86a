//! Random operations, checked against two lists that are searched from the front.

use fastrand::Rng;
use ucx_facade::{Builder, Cancel, ErrorKind, RecvRequest, Selector, SendRequest};

use crate::common::{builder, on_transports, pattern, seeded};
use crate::pair::{MARKER, Pair, failure, stepped};

const OPERATIONS: usize = 2500;
const LONGEST: usize = 300_000;

on_transports!([shm, tcp, loopback, rdma]:
    matching_follows_the_model,
    matching_follows_the_model_with_a_small_budget,
    matching_follows_the_model_with_no_budget_and_no_helper,
);

fn matching_follows_the_model(transport: &str) {
    run(transport, builder(transport));
}

fn matching_follows_the_model_with_a_small_budget(transport: &str) {
    run(transport, builder(transport).unexpected_budget(200_000));
}

fn matching_follows_the_model_with_no_budget_and_no_helper(transport: &str) {
    run(transport, stepped(transport).unexpected_budget(0).eager_limit(40_000));
}

fn run(transport: &str, settings: Builder) {
    let pair = Pair::with(transport, settings);
    let (unexpected, posted, matched) = Default::default();
    let mut model = Model { pair, rng: seeded(), unexpected, posted, matched };
    for _ in 0..OPERATIONS {
        match model.rng.u8(..20) {
            0..8 => model.send(),
            8..13 => model.receive(),
            13 => model.probe(),
            14 => model.claim(),
            15 => model.cancel_receive(),
            16 => model.cancel_send(),
            17 => model.check_matches(),
            _ => model.pair.step(model.rng.usize(..4)),
        }
    }
    model.finish();
}

struct Sent {
    tag: u64,
    bytes: Vec<u8>,
    sync: bool,
    /// `None` once it has succeeded.
    request: Option<SendRequest<Vec<u8>>>,
}

impl Sent {
    fn cancel(&self) -> Cancel {
        self.request.as_ref().map_or(Cancel::TooLate, |request| request.cancel())
    }
}

#[derive(Clone, Copy)]
struct Filter {
    tag: u64,
    mask: u64,
}

impl Filter {
    const ALL: Self = Self { tag: 0, mask: 0 };

    fn accepts(self, tag: u64) -> bool {
        (self.tag ^ tag) & self.mask == 0
    }

    fn selector(self) -> Selector {
        Selector::masked(self.tag, self.mask | MARKER)
    }
}

struct Model {
    unexpected: Vec<Sent>,
    posted: Vec<(Filter, RecvRequest<Box<[u8]>>)>,
    matched: Vec<(Sent, RecvRequest<Box<[u8]>>)>,
    rng: Rng,
    pair: Pair,
}

impl Model {
    fn length(&mut self) -> usize {
        let longest = self.rng.choice([0, 60, 60, 2000, 2000, 70_000, LONGEST, 2 * LONGEST]);
        self.rng.usize(..=longest.unwrap()).min(LONGEST)
    }

    /// Most buffers are long enough.
    fn buffer(&mut self) -> Box<[u8]> {
        vec![0; if self.rng.u8(..5) == 0 { self.length() } else { LONGEST }].into()
    }

    fn filter(&mut self) -> Filter {
        Filter { tag: self.rng.u64(..8), mask: self.rng.choice([!0, !0, 6, 1, 0]).unwrap() }
    }

    fn oldest(&self, filter: Filter) -> Option<usize> {
        self.unexpected.iter().position(|sent| filter.accepts(sent.tag))
    }

    fn send(&mut self) {
        let (tag, sync) = (self.rng.u64(..8), self.rng.u8(..4) == 0);
        let bytes = pattern(self.rng.u64(..), self.length());
        let request = match sync {
            true => self.pair.endpoint.send_sync(tag, bytes.clone()),
            false => self.pair.endpoint.send(tag, bytes.clone()),
        };
        let sent = Sent { tag, bytes, sync, request: Some(request) };
        match self.posted.iter().position(|(filter, _)| filter.accepts(tag)) {
            Some(index) => self.matched.push((sent, self.posted.remove(index).1)),
            None => self.unexpected.push(sent),
        }
    }

    fn receive(&mut self) {
        let filter = self.filter();
        self.post(filter);
    }

    fn post(&mut self, filter: Filter) {
        let buffer = self.buffer();
        let request = self.pair.receiver.recv(filter.selector(), buffer);
        match self.oldest(filter) {
            Some(index) => self.matched.push((self.unexpected.remove(index), request)),
            None => self.posted.push((filter, request)),
        }
    }

    fn probe(&mut self) {
        let filter = self.filter();
        self.pair.barrier();
        let seen = self.pair.receiver.try_probe(filter.selector()).map(|e| (e.tag, e.len));
        let oldest = self.oldest(filter).map(|index| &self.unexpected[index]);
        assert_eq!(seen, oldest.map(|sent| (sent.tag, sent.bytes.len())));
        assert!(
            !self
                .unexpected
                .iter()
                .any(|sent| sent.sync && sent.request.as_ref().is_none_or(|r| r.is_complete()))
        );
    }

    fn claim(&mut self) {
        let (filter, buffer) = (self.filter(), self.buffer());
        self.pair.barrier();
        let (message, oldest) =
            (self.pair.receiver.try_claim(filter.selector()), self.oldest(filter));
        assert_eq!(message.is_some(), oldest.is_some());
        let Some((message, index)) = message.zip(oldest) else { return };
        let sent = self.unexpected.remove(index);
        if self.rng.bool() {
            self.matched.push((sent, message.recv(buffer)));
        } else {
            drop(message);
            sent.request.map(|request| self.pair.succeed(request));
        }
    }

    fn cancel_receive(&mut self) {
        self.pair.barrier();
        if let Some((_, receive)) = self.matched.last() {
            assert_eq!(receive.cancel(), Cancel::TooLate);
        }
        if let Some(index) = self.rng.choice(0..self.posted.len()) {
            let (_, receive) = self.posted.remove(index);
            assert_eq!(receive.cancel(), Cancel::Cancelled);
            assert_eq!(failure(receive.wait()), ErrorKind::Cancelled);
        }
    }

    fn cancel_send(&mut self) {
        self.pair.barrier();
        if let Some((sent, _)) = self.matched.last() {
            assert_ne!(sent.cancel(), Cancel::Cancelled);
        }
        let Some(index) = self.rng.choice(0..self.unexpected.len()) else { return };
        let verdict = self.unexpected[index].cancel();
        let Sent { tag, bytes, sync, request } = self.unexpected.remove(index);
        match request.map(|request| self.pair.finish(request)) {
            Some(Err(failed)) => {
                assert_ne!(verdict, Cancel::TooLate);
                assert_eq!(failed.error.kind(), ErrorKind::Cancelled);
            }
            // It was eager, or the receiver had begun to fetch it.
            _ => {
                assert!(verdict != Cancel::Cancelled && !sync && bytes.len() <= 256 << 10);
                self.unexpected.insert(index, Sent { tag, bytes, sync, request: None });
            }
        }
    }

    fn check_matches(&mut self) {
        for (sent, receive) in self.matched.drain(..) {
            let (tag, len, buffer) = match self.pair.finish(receive) {
                Ok((envelope, buffer)) => {
                    assert!(envelope.len <= buffer.len());
                    (Some(envelope.tag), Some(envelope.len), buffer)
                }
                Err(failed) => {
                    assert!(sent.bytes.len() > failed.buffer.len(), "{failed}");
                    (failed.error.message_tag(), failed.error.message_len(), failed.buffer)
                }
            };
            assert_eq!((tag, len), (Some(sent.tag), Some(sent.bytes.len())));
            let common = buffer.len().min(sent.bytes.len());
            assert!(buffer[..common] == sent.bytes[..common]);
            sent.request.map(|request| self.pair.succeed(request));
        }
    }

    fn finish(mut self) {
        while !self.unexpected.is_empty() {
            self.post(Filter::ALL);
        }
        self.check_matches();
        self.pair.assert_drained();
        assert!(self.posted.iter().all(|(_, receive)| !receive.is_complete()));
    }
}
