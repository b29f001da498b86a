//! Which endpoints belong together, and when nothing more can come for a pair.

use ucp_wireup::{Command, Input, Pairing};
use uct_api::{EndpointId, Hello, PairId, Ticket};

use crate::worker::*;

fn ep(index: u32) -> EndpointId {
    EndpointId::new(index, 0)
}

fn pair(number: u32) -> PairId {
    PairId { peer: id(PEER), number }
}

impl Worker {
    /// Gives the endpoint's own number, and the one in its ticket.
    fn open(&mut self, ep: EndpointId, peer: u64, pairing: Pairing) -> (u32, u64) {
        let pair = self.connect(ep, &address(peer, &["fast"]), pairing);
        let Some(Command::Connect(_, _, target)) = self.commands().pop() else {
            panic!("it has a route")
        };
        self.wireup.handle(ep, Input::Opened(FAST, Ok(())), self.now);
        (pair.number, target.ticket.0)
    }

    fn admit(&mut self, ep: EndpointId, number: u32) {
        let hello = Hello::new(id(PEER), Ticket(number.into()));
        let admit = |its| (its == pair(number)).then_some(ep);
        assert_eq!(self.wireup.incoming(FAST, hello, self.now, admit), Some((ep, None)));
    }

    /// Gives the commands that concern pairs.
    fn end(&mut self, ep: EndpointId) -> Vec<Command> {
        for input in [Input::Force, Input::LaneDrained(FAST), ENDED, Input::Dropped] {
            self.wireup.handle(ep, input, self.now);
        }
        assert!(self.wireup.forget_if_unused(ep));
        let concerns_pairs = |it: &Command| {
            matches!(it, Command::PairEnded(..) | Command::PeerGone(..) | Command::Forget(_))
        };
        self.commands().into_iter().filter(concerns_pairs).collect()
    }
}

#[test]
fn numbers_count_on_for_each_peer_through_closes_but_not_through_failures() {
    let mut worker = Worker::new();
    assert_eq!(
        [0, 1].map(|index| worker.open(ep(index), PEER, Pairing::Loopback)),
        [(0, 0), (1, 1)]
    );
    assert_eq!(worker.open(ep(2), 3, Pairing::Loopback), (0, 0));
    worker.end(ep(0));
    worker.end(ep(1));
    worker.connect(ep(0), &address(PEER, &[]), Pairing::Loopback);
    assert_eq!(worker.open(ep(1), PEER, Pairing::Loopback), (2, 2));
}

#[test]
fn an_endpoint_to_its_own_worker_pairs_with_itself_or_with_the_next() {
    let mut worker = Worker::new();
    let ways = [Pairing::NoLoopback, Pairing::Loopback, Pairing::NoLoopback, Pairing::Loopback];
    let opened: Vec<_> =
        (0..).zip(ways).map(|(index, way)| worker.open(ep(index), US, way)).collect();
    assert_eq!([opened[0], opened[2]], [(0, 1), (1, 0)]);
    assert!(
        [opened[1], opened[3]].iter().all(|&(own, ticket)| u64::from(own) == ticket && own > 1)
    );
    assert_ne!(opened[1], opened[3]);
}

#[test]
fn the_end_of_the_peers_endpoint_silences_its_own_pair_only() {
    let mut worker = Worker::new();
    for number in 0..2 {
        worker.open(ep(number), PEER, Pairing::Loopback);
        worker.admit(ep(10 + number), number);
    }
    assert_eq!(worker.wireup.passive_end(pair(1)), Some(ep(11)));
    assert_eq!(worker.end(ep(10)), [Command::PairEnded(pair(0), RESET)]);
    assert_eq!([0, 1].map(|number| worker.wireup.pairs.silence(pair(number))), [Some(RESET), None]);
    assert_eq!(worker.end(ep(0)), [Command::Forget(pair(0))]);
    assert_eq!(worker.end(ep(1)), []);
    let last = [
        Command::PairEnded(pair(1), RESET),
        Command::PeerGone(id(PEER), RESET),
        Command::Forget(pair(1)),
    ];
    assert_eq!(worker.end(ep(11)), last);
    assert!(!worker.wireup.pairs.is_connected(id(PEER)));
}

#[test]
fn a_pair_whose_own_endpoint_is_yet_to_come_is_not_forgotten() {
    let mut worker = Worker::new();
    worker.admit(ep(10), 0);
    worker.admit(ep(11), 1);
    assert_eq!(worker.end(ep(10)), [Command::PairEnded(pair(0), RESET)]);
    worker.open(ep(0), PEER, Pairing::Loopback);
    assert_eq!(worker.wireup.pairs.silence(pair(0)), Some(RESET));
}
