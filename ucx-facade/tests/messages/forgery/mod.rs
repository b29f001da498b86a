//! Fuzz targets. The program in `fuzz/` compiles this folder too, so it uses nothing else of the tests.
//!
//! Random bytes would not get past a handshake. So real workers talk, a [`Network`] passes what they say
//! through a [`Forger`], and the input picks both their calls and the damage.

mod forger;
mod formats;
mod messages;
mod rdma;
mod script;
mod shm;
mod tcp;

use std::net::SocketAddr;

use forger::{Forger, Input};
pub(crate) use formats::formats;
use ucx_facade::sim::Clock;
use ucx_facade::transport::Identity;
use ucx_facade::{Address, Builder};

/// What a run has done.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Tally {
    /// Packets that were changed.
    pub(crate) forged: usize,
    /// Receives that succeeded.
    pub(crate) received: usize,
}

/// Runs one input on the network of this name, and panics if a worker misbehaves.
pub(crate) fn traffic(network: &str, input: &[u8]) -> Option<Tally> {
    let (forger, clock) = (Forger::default(), Clock::manual());
    let mut network: Box<dyn Network> = match network {
        "messages" => Box::new(messages::Messages(forger.clone())),
        "shm" => Box::new(shm::Shm::new(&forger)),
        "tcp" => Box::new(tcp::Tcp::new(&forger)),
        "rc" | "ud" | "dc" => Box::new(rdma::Rdma::new(network, &forger, &clock)),
        _ => return None,
    };
    Some(script::run(&mut *network, &forger, &clock, Input(input)))
}

/// One transport, with a forger on the way.
trait Network {
    /// The settings of another host.
    fn settings(&mut self) -> Builder;

    /// Whether a worker can reach only itself.
    fn is_within_one_worker(&self) -> bool {
        false
    }

    /// An address that leads to this one by way of the forger.
    fn detour(&mut self, address: &Address) -> Address {
        address.clone()
    }

    /// Where the host that was made last listens, if it can.
    fn listen_at(&self) -> Option<SocketAddr> {
        None
    }

    /// A socket address that leads to this listener by way of the forger.
    fn detour_to_listener(&mut self, address: SocketAddr) -> SocketAddr {
        address
    }

    /// Makes the transport's part of an address pass its own checksum again. False if a forged one
    /// could lead outside the test.
    fn reseal(&self, _entry: &mut [u8]) -> bool {
        true
    }

    /// Moves what is under way.
    fn step(&mut self) {}
}

/// `address` with another identity, or another part for its last transport, which is the one under test.
fn repack(address: &Address, identity: Identity, entry: &[u8]) -> Address {
    let name = address.transports().last().expect("it has a transport");
    Address::pack(identity, address.wire_version(), [(name, entry)]).unwrap()
}

/// The part for the address's last transport.
fn entry_of(address: &Address) -> Vec<u8> {
    address.entries().last().expect("it has a transport").1.to_vec()
}

/// Ends `bytes` with the CRC-32 of the rest.
fn seal(bytes: &mut [u8]) {
    if let Some((body, sum)) = bytes.split_last_chunk_mut() {
        *sum = crc32fast::hash(body).to_le_bytes();
    }
}
