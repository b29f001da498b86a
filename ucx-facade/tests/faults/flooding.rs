//! One of three flooding senders is killed at a random moment, again and again.

use std::time::{Duration, Instant};

use ucx_facade::{Deadline, Endpoint, Error, ErrorKind, Message, Selector, Worker};

use crate::cast::{add_peer, as_peer};
use crate::common::{TIMEOUT, builder, on_transports, pattern, seeded};

on_transports!([shm, tcp]: the_others_keep_arriving_through_25_kills);

fn the_others_keep_arriving_through_25_kills(transport: &str) {
    kill_flooders(transport, 25);
}

#[test]
#[ignore = "needs a minute or two"]
fn the_others_keep_arriving_through_1000_kills_on_shm() {
    kill_flooders("shm", 1000);
}

#[test]
#[ignore = "needs a minute or two"]
fn the_others_keep_arriving_through_1000_kills_on_tcp() {
    kill_flooders("tcp", 1000);
}

fn kill_flooders(transport: &str, kills: usize) {
    if let Some((_parent, _worker, endpoint)) = as_peer(builder(transport)) {
        for n in 0.. {
            endpoint.send_blocking(n, &nth(n), Deadline::NEVER).unwrap();
        }
    }
    let mut random = seeded();
    // A small budget, so that what the survivors deliver after a kill cannot all be backlog.
    let worker = builder(transport).unexpected_budget(1 << 20).build().unwrap().worker().unwrap();
    let (_survivors, mut floods): (Vec<_>, Vec<_>) =
        (0..2).map(|_| add_peer(&worker, "survivor")).map(|(p, e)| (p, Flood::new(e))).unzip();

    for _ in 0..kills {
        let (mut victim, endpoint) = add_peer(&worker, "victim");
        floods.push(Flood::new(endpoint));
        floods[2].take_next(&worker).unwrap();
        let moment = Instant::now() + Duration::from_micros(random.u64(..3000));
        while Instant::now() < moment {
            let message = worker.claim_blocking(Selector::ANY, TIMEOUT).unwrap();
            let source = message.envelope().source;
            let flood = floods.iter_mut().find(|flood| flood.endpoint.peer() == source);
            flood.expect("a dead sender's message has turned up").take(message).unwrap();
        }
        victim.kill();

        floods.pop().unwrap().take_the_rest(&worker);
        for flood in &mut floods {
            (0..100).for_each(|_| flood.take_next(&worker).unwrap());
        }
    }
    for flood in &mut floods {
        (0..20_000).for_each(|_| flood.take_next(&worker).unwrap());
        println!("{transport}: a survivor delivered {} messages over {kills} kills", flood.next);
    }
}

/// A sender's `n`th message, whose tag is `n`. Most are short, and some are fragmented.
fn nth(n: u64) -> Vec<u8> {
    pattern(n, if n % 257 == 256 { 100_000 } else { (n * 37 % 600) as usize })
}

/// One sender's messages, which must come with no gap.
struct Flood {
    endpoint: Endpoint,
    next: u64,
}

impl Flood {
    fn new(endpoint: Endpoint) -> Self {
        Self { endpoint, next: 0 }
    }

    fn take(&mut self, message: Message) -> Result<(), Error> {
        let (envelope, bytes) = message.recv_vec().wait_timeout(TIMEOUT)?;
        assert_eq!(envelope.tag, self.next, "a message was lost or overtaken");
        assert!(bytes == nth(self.next), "message {} was changed", self.next);
        self.next += 1;
        Ok(())
    }

    fn take_next(&mut self, worker: &Worker) -> Result<(), Error> {
        self.take(worker.claim_blocking(Selector::ANY.sent_by(&self.endpoint), TIMEOUT)?)
    }

    /// Takes what a dead sender has left: a prefix of its messages, and then only the error.
    fn take_the_rest(mut self, worker: &Worker) {
        let error = std::iter::repeat_with(|| self.take_next(worker)).find_map(Result::err);
        assert_eq!(error.unwrap().kind(), ErrorKind::Reset, "{error:?}");
        assert_eq!(self.take_next(worker).unwrap_err().kind(), ErrorKind::Reset);
    }
}
