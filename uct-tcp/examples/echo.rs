//! A client connects to a listener on loopback, and times the echoes of its messages.

use std::time::Instant;

use uct_tcp::Tcp;
use uct_tcp::uct_api::{
    CallId, Component, Error, Flow, Header, Hello, Identity, LinkId, ListenerId, Params, Payload,
    Secret, Sink, Token, Transport, WorkerId,
};

const LINK: LinkId = LinkId::new(0, 0);
const ROUNDS: u32 = 10_000;

/// What has happened, for the worker to act on once the poll is over.
#[derive(Default)]
struct Events {
    request: Option<CallId>,
    answered: bool,
    message: Option<Header>,
    failure: Option<Error>,
}

impl Sink for Events {
    fn message(&mut self, _: LinkId, header: Header, _: Payload<'_>) -> Flow {
        self.message = Some(header);
        Flow::Continue
    }

    fn called(&mut self, _: ListenerId, request: CallId, from: std::net::SocketAddr, data: &[u8]) {
        println!("{from} says {}", String::from_utf8_lossy(data));
        self.request = Some(request);
    }

    fn answered(&mut self, _: LinkId, _: &[u8]) {
        self.answered = true;
    }

    fn failed(&mut self, _: LinkId, error: Error) {
        self.failure = Some(error);
    }

    fn incoming(&mut self, _: Hello) -> Option<LinkId> {
        None
    }

    fn writable(&mut self, _: LinkId) {}
    fn completed(&mut self, _: LinkId, _: Token, _: Result<(), Error>) {}
    fn drained(&mut self, _: LinkId) {}
}

struct Worker {
    transport: Box<dyn Transport>,
    events: Events,
}

impl Worker {
    /// A real worker draws its id and its secret at random.
    fn open(number: u8) -> Result<Self, Error> {
        let id = WorkerId::new(number.into()).expect("the number is not zero");
        let params =
            Params::new(Identity { id, secret: Secret::new([number; 16]) }, Instant::now());
        Ok(Self { transport: Tcp::new().devices(["lo"]).open(&params)?, events: Events::default() })
    }

    fn tick(&mut self) -> Result<(), Error> {
        self.transport.tick(Instant::now(), &mut self.events);
        self.events.failure.map_or(Ok(()), Err)
    }

    fn receive(&mut self) -> Result<Header, Error> {
        loop {
            self.transport.poll(&mut self.events);
            if let Some(header) = self.events.message.take() {
                return Ok(header);
            }
            self.tick()?;
        }
    }

    fn send(&mut self, header: Header) {
        self.transport.send(LINK, header, b"ping").expect("an idle link has room");
    }
}

fn main() -> Result<(), Error> {
    let (mut server, mut client) = (Worker::open(1)?, Worker::open(2)?);
    let manager = server.transport.manager().expect("TCP listens");
    let address = manager.listen(ListenerId(1), ([127, 0, 0, 1], 0).into())?;
    client.transport.manager().expect("TCP dials").dial(LINK, address, b"hello")?;
    while !client.events.answered {
        client.tick()?;
        server.tick()?;
        if let Some(request) = server.events.request.take() {
            server.transport.manager().expect("TCP listens").accept(request, LINK, b"")?;
        }
    }

    let start = Instant::now();
    for round in 0..ROUNDS {
        let header = Header::new(1, round.into());
        client.send(header);
        let echo = server.receive()?;
        server.send(echo);
        assert_eq!(client.receive()?, header);
    }
    println!("{ROUNDS} echoes, {:?} each", start.elapsed() / ROUNDS);
    Ok(())
}
