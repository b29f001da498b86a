//! From the socket to the sink.

use uct_api::{Error, ErrorKind, Flow, Sink};

use super::Mux;
use super::connection::{Connection, Output, Phase};
use crate::limits::MAX_MESSAGE;
use crate::net::{ConnectionId, Received};
use crate::wire::frame::{self, Frame};

const ENDED: Error = Error::new(ErrorKind::Reset, "the peer's process or worker has gone");

impl Connection {
    /// Reads more of a chunk's body straight into its destination, if the sink names one.
    #[inline]
    fn recv_in_place(&mut self, sink: &mut dyn Sink) -> Option<(Received, Flow)> {
        let chunk = self.inbox.chunk?;
        let link = *self.channels.get(&chunk.channel)?;
        let mut target =
            sink.recv_in_place(link, chunk.header).filter(|target| !target.is_empty())?;
        let received = self.socket.read_scattered(target.take_up_to(chunk.len));
        let Received::Bytes(len) = received else { return Some((received, Flow::Continue)) };
        self.inbox.advance_chunk(len);
        Some((received, sink.received_in_place(link, chunk.header, len)))
    }
}

impl Mux {
    /// Epoll has found input, or its end.
    pub(crate) fn on_readable(&mut self, id: ConnectionId) {
        if let Some(connection) = self.connections.get_mut(id)
            && !std::mem::replace(&mut connection.is_ready, true)
        {
            self.ready.push_back(id);
        }
    }

    /// Whether frames that were read still wait for the sink.
    #[inline]
    pub(crate) fn is_paused(&self) -> bool {
        self.buffer.is_paused()
    }

    /// Resumes after a pause. Otherwise reads each ready connection once, and the hot one if it is
    /// out of the epoll set.
    #[inline]
    pub(crate) fn receive(&mut self, sink: &mut dyn Sink) {
        if let Some(id) = self.buffer.resume() {
            self.deliver(id, sink);
            return;
        }
        let had_events = !self.ready.is_empty();
        while let Some(id) = self.ready.pop_front() {
            if self.read(id, sink) == Flow::Pause {
                return;
            }
        }
        match self.hot.connection {
            Some(id) if self.hot.is_detached() => _ = self.read(id, sink),
            Some(id) if !had_events => self.note_miss(id),
            _ => {}
        }
    }

    fn read(&mut self, id: ConnectionId, sink: &mut dyn Sink) -> Flow {
        self.buffer.acquire(id, &mut self.connections, &mut self.pool);
        let Some(connection) = self.connections.get_mut(id) else { return Flow::Continue };
        connection.is_ready = false;
        let (received, in_place) = if connection.phase == Phase::Closing {
            (connection.socket.discard(), None)
        } else if let Some((received, flow)) = connection.recv_in_place(sink) {
            (received, Some(flow))
        } else {
            (self.buffer.fill(&connection.socket, &mut connection.inbox), None)
        };
        match (received, &connection.output) {
            (Received::Nothing, _) => self.note_miss(id),
            (Received::Bytes(_), _) if connection.phase == Phase::Closing => {}
            (Received::Bytes(_), _) => {
                if !(connection.waiting.is_empty() && connection.zcopy_queue.is_empty()) {
                    // The peer's rwnd may have opened, and its ack may be far behind these bytes.
                    connection.mark_dirty(&mut self.dirty);
                }
                self.note_hit(id);
                self.events += usize::from(in_place.is_some());
                return in_place.unwrap_or_else(|| self.deliver(id, sink));
            }
            (_, &Output::Broken(error)) => self.end_connection(id, error),
            (Received::End, _) => self.end_connection(id, ENDED),
            (Received::Failed(errno), _) => self.end_connection(id, Error::os("receiving", errno)),
        }
        Flow::Continue
    }

    /// Handles the frames in the buffer, which `id` owns. Those for links that have ended are dropped.
    fn deliver(&mut self, id: ConnectionId, sink: &mut dyn Sink) -> Flow {
        while let Some(connection) = self.connections.get_mut(id) {
            let unread = self.buffer.unread();
            let decoded = match connection.inbox.chunk {
                Some(_) if unread.is_empty() => break,
                Some(chunk) => {
                    let len = unread.len().min(chunk.len).min(MAX_MESSAGE);
                    connection.inbox.advance_chunk(len);
                    Ok(Some((Frame::Message(chunk.channel, chunk.header, &unread[..len]), len)))
                }
                None => frame::decode(unread),
            };
            match decoded {
                Ok(None) => break,
                Ok(Some((Frame::Message(channel, header, payload), len))) => {
                    let link = connection.channels.get(&channel);
                    let flow = link.map(|&link| sink.message(link, header, payload.into()));
                    self.events += usize::from(flow.is_some());
                    self.buffer.consume(len);
                    if flow == Some(Flow::Pause) {
                        self.buffer.pause();
                        return Flow::Pause;
                    }
                }
                Ok(Some((Frame::Chunk(chunk), len))) => {
                    connection.inbox.begin_chunk(chunk);
                    self.buffer.consume(len);
                }
                Ok(Some((Frame::Control(control), len))) => {
                    self.buffer.consume(len);
                    if let Err(error) = self.on_control(id, control, sink) {
                        self.end_connection(id, error);
                    }
                }
                Err(malformed) => self.end_connection(id, malformed.into()),
            }
        }
        Flow::Continue
    }
}
