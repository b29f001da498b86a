//! A peer that writes its bytes by hand, which also pins the wire format.

use std::io::{ErrorKind, Read, Write};
use std::net::{SocketAddr, TcpStream};

use uct_api::conformance::{End, Node, Rig};

pub(crate) const MAGIC: &[u8] = b"UCXr\r\n\r\n";
pub(crate) const VERSION: u16 = 4;

pub(crate) fn prefix(version: u16, step: u16, len: u32) -> Vec<u8> {
    [MAGIC, &version.to_le_bytes(), &step.to_le_bytes(), &len.to_le_bytes()].concat()
}

/// A client's hello to a listener.
pub(crate) fn hello() -> Vec<u8> {
    [prefix(VERSION, 0, 32), vec![7; 24], vec![0; 8]].concat()
}

pub(crate) fn request(data: &[u8]) -> Vec<u8> {
    [&prefix(VERSION, 2, 32 + data.len() as u32), &[0; 32][..], data].concat()
}

pub(crate) fn frame(class: u32, kind: u8, channel: u32, len: u32, body: &[u8]) -> Vec<u8> {
    let first = u32::from(kind) | class << 8 | len << 10;
    [&first.to_le_bytes()[..], &channel.to_le_bytes(), &[0; 8], body].concat()
}

pub(crate) struct Raw {
    pub(crate) stream: TcpStream,
    pub(crate) received: Vec<u8>,
}

impl Raw {
    pub(crate) fn new(stream: TcpStream) -> Self {
        stream.set_nonblocking(true).unwrap();
        stream.set_nodelay(true).unwrap();
        Self { stream, received: Vec::new() }
    }

    pub(crate) fn connect(to: SocketAddr, bytes: &[u8]) -> Self {
        let mut raw = Self::new(TcpStream::connect(to).unwrap());
        raw.send(bytes);
        raw
    }

    /// A client that the server has accepted, and the server's end of its link.
    pub(crate) fn accepted(rig: &mut Rig, server: Node, address: SocketAddr) -> (Self, End) {
        let data = format!("raw {}", rig.recorder(server).requests.len()).into_bytes();
        let raw = Self::connect(address, &[hello(), request(&data)].concat());
        let call = rig.request(server, &data);
        (raw, rig.accept(server, call.id, b"").unwrap())
    }

    pub(crate) fn send(&mut self, bytes: &[u8]) {
        self.stream.write_all(bytes).unwrap();
    }

    /// Reads what has come, and says whether the connection has ended.
    pub(crate) fn has_ended(&mut self) -> bool {
        !self
            .stream
            .read_to_end(&mut self.received)
            .is_err_and(|e| e.kind() == ErrorKind::WouldBlock)
    }
}
