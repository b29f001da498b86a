//! Handshake messages over one socket.

use std::sync::Arc;

use ucs_async::Interest;
use uct_api::{Error, ErrorKind};

use super::Established;
use crate::net::{Reactor, Received, Socket, Source};
use crate::session::Peer;
use crate::wire::frame::Control;
use crate::wire::handshake::{Decoded, Reason, Step};

pub(super) const CLOSED: Error =
    Error::new(ErrorKind::Reset, "the peer closed the connection during the handshake");

pub(super) struct Exchange {
    pub(super) socket: Socket,
    source: Source,
    input: Vec<u8>,
    output: Vec<u8>,
    /// Reported only once the input has ended, for that may hold the peer's reason.
    write_error: Option<Error>,
}

impl Exchange {
    pub(super) fn new(socket: Socket, source: Source) -> Self {
        Self { socket, source, input: Vec::new(), output: Vec::new(), write_error: None }
    }

    /// Has the socket's events reported by another transport, as those of `source`.
    pub(super) fn move_to(&mut self, reactor: &Arc<Reactor>, source: Source) -> Result<(), Error> {
        self.source = source;
        self.socket.move_to(reactor).map_err(|error| Error::os("setting a socket up", error))
    }

    /// Sends a message, now or as soon as the socket takes it.
    pub(super) fn send(&mut self, step: &Step) -> Result<(), Error> {
        step.encode(&mut self.output);
        self.resume()
    }

    /// Goes on writing, and has the socket's next event reported.
    pub(super) fn resume(&mut self) -> Result<(), Error> {
        self.write();
        let interest = if self.output.is_empty() { Interest::READ } else { Interest::READ_WRITE };
        self.socket.watch(self.source, Some(interest))
    }

    fn write(&mut self) {
        if self.output.is_empty() {
            return;
        }
        match self.socket.write(&self.output) {
            Ok(len) => self.output = self.output.split_off(len),
            Err(errno) => {
                self.write_error.get_or_insert(Error::os("connecting", errno));
                self.output.clear();
            }
        }
    }

    /// The peer's next message, once it is whole. Nothing beyond it is read: that may be frames.
    pub(super) fn receive(&mut self) -> Result<Option<Step>, Error> {
        self.resume()?;
        let mut piece = [0; 2048];
        loop {
            let len = match Step::decode(&self.input)? {
                Decoded::Missing(len) => len.min(piece.len()),
                Decoded::Step(step) => {
                    self.input = Vec::new();
                    return Ok(Some(step));
                }
            };
            match self.socket.read(&mut piece[..len]) {
                Received::Bytes(len) => self.input.extend_from_slice(&piece[..len]),
                Received::Nothing => return self.write_error.map_or(Ok(None), Err),
                Received::End => return Err(self.write_error.unwrap_or(CLOSED)),
                Received::Failed(errno) => return Err(Error::os("connecting", errno)),
            }
        }
    }

    /// Whether the peer has closed the connection, or has sent bytes out of turn.
    pub(super) fn has_input(&self) -> bool {
        !matches!(self.socket.discard(), Received::Nothing)
    }

    /// Closes the socket, and tells the dialler why if that can be done at once.
    pub(super) fn refuse(mut self, reason: Reason) {
        Step::Refusal(reason).encode(&mut self.output);
        self.write();
    }

    /// Closes a socket that the acceptor may already count as established.
    pub(super) fn withdraw(mut self) {
        Control::Fin.encode(&mut self.output);
        self.write();
    }

    /// Ends the handshake, with a last message if it is our turn.
    pub(super) fn finish(mut self, peer: Peer, last: Option<&Step>) -> Established {
        if let Some(step) = last {
            step.encode(&mut self.output);
        }
        Established { socket: self.socket, peer, unsent: self.output }
    }
}
