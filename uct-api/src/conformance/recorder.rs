//! A sink that keeps every event, and checks it against the contract.

use std::collections::HashMap;
use std::net::SocketAddr;

use crate::{CallId, Error, Flow, Header, Hello, LinkId, ListenerId, Payload, Sink, Token};

/// A message that arrived.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Message {
    /// Its header.
    pub header: Header,
    /// A copy of its payload.
    pub payload: Vec<u8>,
}

/// A connection request.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct ConnRequest {
    /// The listener that received it.
    pub listener: ListenerId,
    /// The manager's id for it.
    pub id: CallId,
    /// The client's address.
    pub from: SocketAddr,
    /// The client's private data.
    pub private_data: Vec<u8>,
    /// Whether [`Sink::disconnected`] came.
    pub disconnected: bool,
}

/// What has happened on one link.
#[derive(Debug, Default)]
#[non_exhaustive]
pub struct LinkLog {
    /// The messages so far, including those received in place.
    pub messages: Vec<Message>,
    /// How many of their bytes came through [`Sink::received_in_place`].
    pub bytes_in_place: usize,
    /// How often [`Sink::writable`] came.
    pub writable: usize,
    /// The results of the tokens that have completed.
    pub completed: HashMap<Token, Result<(), Error>>,
    /// The error from [`Sink::failed`].
    pub failure: Option<Error>,
    /// The server's private data, from [`Sink::answered`].
    pub answer: Option<Vec<u8>>,
    /// Whether [`Sink::drained`] came.
    pub drained: bool,
    pub(super) aborted: bool,
    /// The open tokens, each with whether it was issued before the abort.
    open: HashMap<Token, bool>,
}

/// One worker's sink. It panics at an event that the contract forbids.
#[derive(Debug, Default)]
#[non_exhaustive]
pub struct Recorder {
    /// Whether to reject incoming links.
    pub decline: bool,
    /// Whether to answer each message with [`Flow::Pause`].
    pub pause: bool,
    /// The length of the buffer that a [`Rig`](super::Rig) gives to [`Sink::recv_in_place`], if
    /// any.
    pub in_place_len: Option<usize>,
    /// Each [`Sink::incoming`], with what it returned.
    pub incoming: Vec<(Hello, Option<LinkId>)>,
    /// Each [`Sink::called`].
    pub requests: Vec<ConnRequest>,
    /// How many events there have been.
    pub events: usize,
    links: HashMap<LinkId, LinkLog>,
    indices: u32,
    drained: Vec<LinkId>,
}

impl Recorder {
    /// Names a new link. As a worker does, it reuses the index of a link that has drained.
    pub fn new_link(&mut self) -> LinkId {
        let link = match self.drained.pop() {
            Some(old) => LinkId::new(old.index() as u32, old.generation() + 1),
            None => {
                self.indices += 1;
                LinkId::new(self.indices - 1, 0)
            }
        };
        self.links.insert(link, LinkLog::default());
        link
    }

    /// What has happened on `link`.
    pub fn log(&self, link: LinkId) -> &LinkLog {
        self.links.get(&link).unwrap_or_else(|| panic!("{link:?} was never named"))
    }

    /// What has happened on `link`, for a test that takes its messages out.
    pub(super) fn log_mut(&mut self, link: LinkId) -> &mut LinkLog {
        self.links.get_mut(&link).unwrap_or_else(|| panic!("{link:?} was never named"))
    }

    /// Notes that the transport accepted `token`, and so owes its completion.
    pub fn expect(&mut self, link: LinkId, token: Token) {
        let log = self.log_mut(link);
        log.open.insert(token, !log.aborted);
    }

    /// Notes that the transport refused to open `link`, so that any event on it is a fault.
    pub(super) fn forget(&mut self, link: LinkId) {
        self.links.remove(&link);
    }

    fn event(&mut self, link: LinkId, what: &str) -> &mut LinkLog {
        self.events += 1;
        let log = self.log_mut(link);
        assert!(!log.drained, "{what} on {link:?} after it drained");
        log
    }
}

impl Sink for Recorder {
    fn message(&mut self, link: LinkId, header: Header, payload: Payload<'_>) -> Flow {
        let log = self.event(link, "a message");
        assert!(!log.aborted, "a message on {link:?} after its abort");
        assert!(log.failure.is_none(), "a message on {link:?} after it failed");
        log.messages.push(Message { header, payload: payload.to_vec() });
        if self.pause { Flow::Pause } else { Flow::Continue }
    }

    fn incoming(&mut self, hello: Hello) -> Option<LinkId> {
        self.events += 1;
        let link = (!self.decline).then(|| self.new_link());
        self.incoming.push((hello, link));
        link
    }

    fn writable(&mut self, link: LinkId) {
        self.event(link, "writable").writable += 1;
    }

    fn completed(&mut self, link: LinkId, token: Token, result: Result<(), Error>) {
        // A flush of a link that has drained still completes, so this does not go through `event`.
        self.events += 1;
        let log = self.log_mut(link);
        assert!(log.open.remove(&token).is_some(), "{token:?} is not open on {link:?}");
        log.completed.insert(token, result);
    }

    fn failed(&mut self, link: LinkId, error: Error) {
        let earlier = self.event(link, "a failure").failure.replace(error);
        assert!(earlier.is_none(), "{link:?} failed twice: {earlier:?}, then {error}");
    }

    fn drained(&mut self, link: LinkId) {
        let log = self.event(link, "drained");
        assert!(log.aborted, "{link:?} drained without an abort");
        assert!(!log.open.values().any(|&early| early), "{link:?} drained with open tokens");
        log.drained = true;
        self.drained.push(link);
    }

    fn received_in_place(&mut self, link: LinkId, _: Header, _: usize) -> Flow {
        panic!("bytes were received in place on {link:?} without a buffer")
    }

    fn called(&mut self, listener: ListenerId, id: CallId, from: SocketAddr, data: &[u8]) {
        self.events += 1;
        assert!(self.requests.iter().all(|request| request.id != id), "{id:?} was used again");
        self.requests.push(ConnRequest {
            listener,
            id,
            from,
            private_data: data.to_vec(),
            disconnected: false,
        });
    }

    fn disconnected(&mut self, listener: ListenerId, id: CallId) {
        self.events += 1;
        let request = self
            .requests
            .iter_mut()
            .find(|request| (request.listener, request.id) == (listener, id));
        let request = request.unwrap_or_else(|| panic!("{id:?} disconnected, but sent no request"));
        assert!(!std::mem::replace(&mut request.disconnected, true), "{id:?} disconnected twice");
    }

    fn answered(&mut self, link: LinkId, data: &[u8]) {
        let log = self.event(link, "a reply");
        assert!(!log.aborted && log.failure.is_none(), "a reply on {link:?}, which has ended");
        assert!(log.messages.is_empty(), "a message on {link:?} came before its reply");
        assert!(log.answer.replace(data.to_vec()).is_none(), "{link:?} had two replies");
    }
}
