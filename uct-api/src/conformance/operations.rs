//! The calls of a transport, with the bookkeeping and the waiting that tests would repeat.

use std::net::SocketAddr;

use super::{ConnRequest, End, Message, Node, Rig};
use crate::{Busy, CallId, ConnectionManager, Error, Header, LinkId, Remote, Ticket, Token};

impl Rig {
    /// Starts a link to any identity and address.
    ///
    /// # Errors
    /// If it is clear at once that the peer cannot be reached, or a resource is lacking.
    pub fn try_connect(
        &mut self,
        from: Node,
        remote: Remote<'_>,
        ticket: Ticket,
    ) -> Result<End, Error> {
        self.open(from, |rig, link| rig.transport(from).connect(link, remote, ticket))
    }

    /// Starts a link between two workers. The ticket finds its [far end](Self::far_end).
    #[track_caller]
    pub fn connect(&mut self, from: Node, to: Node) -> (End, Ticket) {
        let (address, ticket) = (self.address(to), Ticket(self.serial()));
        let remote = Remote::new(self.identity(to), &address);
        (self.try_connect(from, remote, ticket).expect("connect"), ticket)
    }

    /// A worker's address.
    pub fn address(&self, node: Node) -> Vec<u8> {
        self.peek(node).address()
    }

    /// Waits for the link with this ticket to come in.
    #[track_caller]
    pub fn far_end(&mut self, node: Node, ticket: Ticket) -> End {
        self.wait_for("an incoming link", |rig| {
            let mut incoming = rig.recorder(node).incoming.iter().rev();
            let link = incoming.find(|(hello, _)| hello.ticket == ticket)?.1?;
            Some(End { node, link })
        })
    }

    /// Sets up a link, and returns the end at `from` and the end at `to`.
    #[track_caller]
    pub fn link(&mut self, from: Node, to: Node) -> (End, End) {
        let (near, ticket) = self.connect(from, to);
        let far = self.far_end(to, ticket);
        let token = self.flush(near);
        self.completion(near, token).expect("the flush of a new link");
        (near, far)
    }

    /// Sends one message, if the link has room.
    ///
    /// # Errors
    /// `Busy` if there is no room now. Nothing was sent.
    pub fn try_send(&mut self, end: End, message: &Message) -> Result<(), Busy> {
        self.transport(end.node).send(end.link, message.header, &message.payload)
    }

    /// Sends one message, and waits for room if it must.
    #[track_caller]
    pub fn send(&mut self, end: End, message: &Message) {
        self.retry(end, |rig| rig.try_send(end, message));
    }

    /// Repeats `attempt` after each [`Sink::writable`](crate::Sink::writable), until it is accepted.
    #[track_caller]
    pub fn retry<T>(
        &mut self,
        end: End,
        mut attempt: impl FnMut(&mut Self) -> Result<T, Busy>,
    ) -> T {
        let start = std::time::Instant::now();
        loop {
            if let Ok(value) = attempt(self) {
                return value;
            }
            assert!(start.elapsed() < Self::TIMEOUT, "{end:?} is writable, yet always busy");
            let seen = self.log(end).writable;
            self.until("writable after Busy", |rig| {
                assert_eq!(rig.log(end).failure, None, "{end:?} failed while it was busy");
                rig.log(end).writable > seen
            });
        }
    }

    /// Waits for at least `count` messages, and takes all that have arrived.
    #[track_caller]
    pub fn receive(&mut self, end: End, count: usize) -> Vec<Message> {
        self.until("messages", |rig| {
            let log = rig.log(end);
            assert!(log.messages.len() >= count || log.failure.is_none(), "{:?}", log.failure);
            log.messages.len() >= count
        });
        std::mem::take(&mut self.recorder(end.node).log_mut(end.link).messages)
    }

    /// Checks that a link carries a message each way.
    #[track_caller]
    pub fn exchange(&mut self, near: End, far: End) {
        for (from, to) in [(near, far), (far, near)] {
            let header = Header::new(7, self.serial());
            let message = Message { header, payload: b"are you there?".to_vec() };
            self.send(from, &message);
            assert_eq!(self.receive(to, 1), [message]);
        }
    }

    /// Starts a flush.
    pub fn flush(&mut self, end: End) -> Token {
        let token = Token(self.serial());
        self.recorder(end.node).expect(end.link, token);
        self.transport(end.node).flush(end.link, token);
        token
    }

    /// Aborts a link.
    pub fn abort(&mut self, end: End) {
        self.recorder(end.node).log_mut(end.link).aborted = true;
        self.transport(end.node).abort(end.link);
    }

    /// Aborts a link, and waits until it has drained.
    #[track_caller]
    pub fn drain(&mut self, end: End) {
        self.abort(end);
        self.until("drained", |rig| rig.log(end).drained);
    }

    /// Waits for a token's result.
    ///
    /// # Errors
    /// The token's.
    #[track_caller]
    pub fn completion(&mut self, end: End, token: Token) -> Result<(), Error> {
        self.wait_for("a completion", |rig| rig.log(end).completed.get(&token).copied())
    }

    /// Waits for a link to fail.
    #[track_caller]
    pub fn failure(&mut self, end: End) -> Error {
        self.wait_for("a failure", |rig| rig.log(end).failure)
    }

    /// A worker's connection manager.
    #[track_caller]
    pub fn manager(&mut self, node: Node) -> &mut dyn ConnectionManager {
        self.transport(node).manager().expect("the transport has a connection manager")
    }

    /// Sends a connection request to a listener.
    ///
    /// # Errors
    /// If it is clear at once that the server cannot be reached, or a resource is lacking.
    pub fn dial(&mut self, from: Node, server: SocketAddr, data: &[u8]) -> Result<End, Error> {
        self.open(from, |rig, link| rig.manager(from).dial(link, server, data))
    }

    /// Waits for the connection request with this private data.
    #[track_caller]
    pub fn request(&mut self, node: Node, data: &[u8]) -> ConnRequest {
        self.wait_for("a connection request", |rig| {
            rig.recorder(node).requests.iter().rev().find(|it| it.private_data == data).cloned()
        })
    }

    /// Accepts a connection request.
    ///
    /// # Errors
    /// If the client has gone, or a resource is lacking.
    pub fn accept(&mut self, node: Node, request: CallId, data: &[u8]) -> Result<End, Error> {
        self.open(node, |rig, link| rig.manager(node).accept(request, link, data))
    }

    /// Sets up a link through a listener, and returns the client's end and the server's.
    #[track_caller]
    pub fn link_by_request(
        &mut self,
        client: Node,
        server: Node,
        address: SocketAddr,
    ) -> (End, End) {
        let data = self.serial().to_le_bytes();
        let near = self.dial(client, address, &data).expect("dial");
        let request = self.request(server, &data);
        let far = self.accept(server, request.id, b"").expect("accept");
        self.until("the reply", |rig| rig.log(near).answer.is_some());
        (near, far)
    }

    /// Steps until `find` finds something.
    #[track_caller]
    pub fn wait_for<T>(&mut self, what: &str, mut find: impl FnMut(&mut Self) -> Option<T>) -> T {
        let mut found = None;
        self.until(what, |rig| {
            found = find(rig);
            found.is_some()
        });
        found.expect("the wait has ended")
    }

    fn open(
        &mut self,
        node: Node,
        open: impl FnOnce(&mut Self, LinkId) -> Result<(), Error>,
    ) -> Result<End, Error> {
        let link = self.recorder(node).new_link();
        open(self, link).inspect_err(|_| self.recorder(node).forget(link))?;
        Ok(End { node, link })
    }
}
