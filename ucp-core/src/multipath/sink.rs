//! Taking the events of multipath lanes out of a transport's poll.

use std::net::SocketAddr;

use uct_api::Scatter;
use uct_api::{CallId, Error, Flow, Header, Hello, LinkId, ListenerId, Payload, Sink, Token};

use super::{Multipaths, News};

/// Gives the worker's sink each multipath endpoint as one link, and all other links as they are.
pub(crate) struct Demux<'a> {
    pub(crate) multipaths: &'a mut Multipaths,
    pub(crate) sink: &'a mut dyn Sink,
}

impl Sink for Demux<'_> {
    fn message(&mut self, link: LinkId, header: Header, payload: Payload<'_>) -> Flow {
        let Some((multipath, lane, pending)) = self.multipaths.of_link(link) else {
            return self.sink.message(link, header, payload);
        };
        multipath.on_message(lane, header, payload, pending, self.sink).unwrap_or_else(|breach| {
            pending.news.push_back((multipath.ep, News::Breach(breach)));
            Flow::Continue
        })
    }

    fn writable(&mut self, link: LinkId) {
        match self.multipaths.of_link(link) {
            Some((multipath, _, pending)) => multipath.schedule(pending),
            None => self.sink.writable(link),
        }
    }

    fn completed(&mut self, link: LinkId, token: Token, result: Result<(), Error>) {
        match self.multipaths.of_link(link) {
            Some((multipath, lane, pending)) => {
                multipath.on_completion(lane, token, result, pending)
            }
            None => self.sink.completed(link, token, result),
        }
    }

    fn recv_in_place(&mut self, link: LinkId, header: Header) -> Option<Scatter<'_>> {
        match self.multipaths.of_link(link) {
            Some((multipath, lane, _)) => multipath.recv_in_place(lane, header, self.sink),
            None => self.sink.recv_in_place(link, header),
        }
    }

    fn received_in_place(&mut self, link: LinkId, header: Header, len: usize) -> Flow {
        match self.multipaths.of_link(link) {
            Some((multipath, lane, pending)) => {
                multipath.received_in_place(lane, len, pending, self.sink)
            }
            None => self.sink.received_in_place(link, header, len),
        }
    }

    fn incoming(&mut self, hello: Hello) -> Option<LinkId> {
        self.sink.incoming(hello)
    }

    fn failed(&mut self, link: LinkId, error: Error) {
        self.sink.failed(link, error);
    }

    fn drained(&mut self, link: LinkId) {
        self.sink.drained(link);
    }

    fn called(&mut self, listener: ListenerId, id: CallId, from: SocketAddr, data: &[u8]) {
        self.sink.called(listener, id, from, data);
    }

    fn disconnected(&mut self, listener: ListenerId, request: CallId) {
        self.sink.disconnected(listener, request);
    }

    fn answered(&mut self, link: LinkId, data: &[u8]) {
        self.sink.answered(link, data);
    }
}
