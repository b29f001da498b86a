//! One message over shared memory, with no protocol above it.

use std::time::Instant;

use uct_shm::uct_api::{
    Component, Error, Flow, Header, Hello, Identity, LinkId, Params, Payload, Remote, Secret, Sink,
    Ticket, Token, WorkerId,
};

/// Prints what a transport reports.
struct Printer {
    messages: usize,
}

impl Sink for Printer {
    fn incoming(&mut self, hello: Hello) -> Option<LinkId> {
        println!("worker {} connects", hello.from);
        Some(LinkId::new(0, 0))
    }

    fn message(&mut self, _: LinkId, header: Header, payload: Payload<'_>) -> Flow {
        println!("word {}: {}", header.word, String::from_utf8_lossy(&payload.to_vec()));
        self.messages += 1;
        Flow::Continue
    }

    fn failed(&mut self, link: LinkId, error: Error) {
        panic!("{link:?}: {error}");
    }

    fn writable(&mut self, _: LinkId) {}
    fn completed(&mut self, _: LinkId, _: Token, _: Result<(), Error>) {}
    fn drained(&mut self, _: LinkId) {}
}

fn main() -> Result<(), Error> {
    let identity = || Identity {
        id: WorkerId::new(fastrand::u64(1..)).expect("it is not zero"),
        secret: Secret::new(fastrand::u128(..).to_le_bytes()),
    };
    let (alice, bob) = (identity(), identity());
    let mut sender = uct_shm::Shm::new().open(&Params::new(alice, Instant::now()))?;
    let mut receiver = uct_shm::Shm::new().open(&Params::new(bob, Instant::now()))?;

    let link = LinkId::new(0, 0);
    sender.connect(link, Remote::new(bob, &receiver.address()), Ticket::NONE)?;
    sender.send(link, Header::new(1, 42), b"hello").expect("a new ring has room");

    let mut printer = Printer { messages: 0 };
    while printer.messages == 0 {
        receiver.tick(Instant::now(), &mut printer);
        receiver.poll(&mut printer);
    }
    Ok(())
}
