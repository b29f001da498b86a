//! TCP's handshakes and frames, forged by a proxy on loopback. What one read gives is a packet.

use std::io::{ErrorKind, Read, Write};
use std::net::{Ipv4Addr, SocketAddr, TcpListener, TcpStream};

use siphasher::sip::SipHasher13;
use ucx_facade::{Address, Builder, Context};

use super::{Forger, Network, entry_of, repack};

/// A worker's address up to the end of its first socket: version, host, family, 127.0.0.1 and port.
const PORT_AT: usize = 16;

pub(super) struct Tcp {
    forger: Forger,
    /// Each of our ports, and where it leads.
    ports: Vec<(TcpListener, SocketAddr)>,
    connections: Vec<[Half; 2]>,
    room: Vec<u8>,
}

struct Half {
    stream: TcpStream,
    unsent: Vec<u8>,
}

impl Half {
    fn new(stream: TcpStream) -> Self {
        stream.set_nonblocking(true).and_then(|()| stream.set_nodelay(true)).unwrap();
        Self { stream, unsent: Vec::new() }
    }
}

impl Tcp {
    pub(super) fn new(forger: &Forger) -> Self {
        let room = vec![0; 64 << 10];
        Self { forger: forger.clone(), ports: Vec::new(), connections: Vec::new(), room }
    }
}

impl Network for Tcp {
    fn settings(&mut self) -> Builder {
        Context::builder().transports("tcp").net_devices("lo")
    }

    fn detour(&mut self, address: &Address) -> Address {
        let mut entry = entry_of(address);
        assert_eq!(entry[PORT_AT - 5..PORT_AT], [4, 127, 0, 0, 1]);
        let port = u16::from_le_bytes([entry[PORT_AT], entry[PORT_AT + 1]]);
        entry.truncate(PORT_AT);
        entry.extend(
            self.detour_to_listener((Ipv4Addr::LOCALHOST, port).into()).port().to_le_bytes(),
        );
        entry.extend([0; 3]);
        entry.extend(SipHasher13::new().hash(&entry).to_le_bytes());
        repack(address, address.identity(), &entry)
    }

    fn listen_at(&self) -> Option<SocketAddr> {
        Some((Ipv4Addr::LOCALHOST, 0).into())
    }

    fn detour_to_listener(&mut self, address: SocketAddr) -> SocketAddr {
        let port = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).unwrap();
        port.set_nonblocking(true).unwrap();
        let detour = port.local_addr().unwrap();
        self.ports.push((port, address));
        detour
    }

    /// It would be dialled, wherever it led.
    fn reseal(&self, _: &mut [u8]) -> bool {
        false
    }

    fn step(&mut self) {
        for (port, target) in &self.ports {
            if let Ok((near, _)) = port.accept()
                && let Ok(far) = TcpStream::connect(target)
            {
                self.connections.push([near, far].map(Half::new));
            }
        }
        let (forger, room) = (&self.forger, &mut self.room);
        self.connections.retain_mut(|[near, far]| {
            relay(near, far, forger, room) & relay(far, near, forger, room)
        });
    }
}

/// Says whether the connection goes on.
fn relay(from: &mut Half, to: &mut Half, forger: &Forger, room: &mut [u8]) -> bool {
    match from.stream.read(room) {
        Ok(0) => return false,
        Ok(len) => to.unsent.extend(forger.pass(&room[..len]).concat()),
        Err(error) if error.kind() == ErrorKind::WouldBlock => {}
        Err(_) => return false,
    }
    if !to.unsent.is_empty() {
        let sent = to.stream.write(&to.unsent).unwrap_or(0);
        to.unsent.drain(..sent);
    }
    true
}
