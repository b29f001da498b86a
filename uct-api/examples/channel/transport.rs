//! About the least that a transport can be: one queue, within one worker.

use std::collections::VecDeque;
use std::time::{Duration, Instant};

use uct_api::{
    Attributes, Busy, Component, Error, ErrorKind, Header, Hello, Identity, LinkId, LinkMap,
    Params, Remote, Sink, Slot, Ticket, Token, Transport,
};

/// The most messages that wait for a poll.
const DEPTH: usize = 64;
const ENDED: Error = Error::new(ErrorKind::Reset, "the link has ended");

/// The component.
#[derive(Debug)]
pub(crate) struct Channel;

impl Component for Channel {
    fn name(&self) -> &'static str {
        "channel"
    }

    fn open(&self, params: &Params) -> Result<Box<dyn Transport>, Error> {
        let (links, queue) = Default::default();
        Ok(Box::new(Queues { identity: params.identity, links, queue }))
    }
}

#[derive(Clone, Copy)]
enum State {
    Connecting,
    Open { peer: LinkId },
    Failed,
}

/// What the next poll does. One queue for everything keeps it all in order.
enum Work {
    Open(LinkId, Ticket),
    Deliver(LinkId, Header, Vec<u8>),
    Writable(LinkId),
    Flush(LinkId, Token),
    Fail(LinkId),
    Drained(LinkId),
}

struct Queues {
    identity: Identity,
    links: LinkMap<State>,
    queue: VecDeque<Work>,
}

impl Queues {
    fn run(&mut self, work: Work, sink: &mut dyn Sink) {
        let is_open = |link| matches!(self.links.get(link), Some(State::Open { .. }));
        match work {
            Work::Open(link, ticket) if self.links.get(link).is_some() => {
                let Some(peer) = sink.incoming(Hello::new(self.identity.id, ticket)) else {
                    return self.run(Work::Fail(link), sink);
                };
                self.links.insert(link, State::Open { peer });
                self.links.insert(peer, State::Open { peer: link });
            }
            Work::Deliver(link, header, payload) if is_open(link) => {
                sink.message(link, header, payload.as_slice().into());
            }
            Work::Writable(link) if is_open(link) => sink.writable(link),
            Work::Flush(link, token) => {
                sink.completed(link, token, if is_open(link) { Ok(()) } else { Err(ENDED) });
            }
            Work::Fail(link) if self.links.get(link).is_some() => {
                self.links.insert(link, State::Failed);
                sink.failed(link, ENDED);
            }
            Work::Drained(link) => sink.drained(link),
            Work::Open(..) | Work::Deliver(..) | Work::Writable(_) | Work::Fail(_) => {}
        }
    }
}

// SAFETY: the transport only copies, so it never holds on to a caller's memory.
unsafe impl Transport for Queues {
    fn attributes(&self) -> Attributes {
        Attributes::new(4096, Duration::from_nanos(50), 1 << 30)
    }

    fn address(&self) -> Vec<u8> {
        Vec::new()
    }

    fn connect(&mut self, link: LinkId, remote: Remote<'_>, ticket: Ticket) -> Result<(), Error> {
        if remote.identity != self.identity {
            return Err(Error::new(ErrorKind::Unreachable, "a channel stays within its worker"));
        }
        self.links.insert(link, State::Connecting);
        self.queue.push_back(Work::Open(link, ticket));
        Ok(())
    }

    fn send_with(
        &mut self,
        link: LinkId,
        header: Header,
        capacity: usize,
        fill: &mut dyn FnMut(&mut Slot<'_>),
    ) -> Result<(), Busy> {
        match self.links.get(link) {
            Some(&State::Open { peer }) if self.queue.len() < DEPTH => {
                let mut payload = Vec::new();
                Slot::append(&mut payload, capacity, fill);
                self.queue.push_back(Work::Deliver(peer, header, payload));
                Ok(())
            }
            _ => {
                self.queue.push_back(Work::Writable(link));
                Err(Busy)
            }
        }
    }

    fn flush(&mut self, link: LinkId, token: Token) {
        self.queue.push_back(Work::Flush(link, token));
    }

    fn abort(&mut self, link: LinkId) {
        let Some(state) = self.links.remove(link) else { return };
        if let State::Open { peer } = state {
            self.queue.push_back(Work::Fail(peer));
        }
        self.queue.push_back(Work::Drained(link));
    }

    fn poll(&mut self, sink: &mut dyn Sink) -> usize {
        let count = self.queue.len();
        while let Some(work) = self.queue.pop_front() {
            self.run(work, sink);
        }
        count
    }

    fn tick(&mut self, _: Instant, sink: &mut dyn Sink) -> usize {
        self.poll(sink)
    }

    fn arm(&mut self) -> Result<(), Busy> {
        if self.queue.is_empty() { Ok(()) } else { Err(Busy) }
    }
}
