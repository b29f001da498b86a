//! What the tests of clients and servers share.

use std::net::{Ipv4Addr, SocketAddr};
use std::sync::atomic::{AtomicU32, Ordering};
use std::time::Duration;

use rustix::net::{AddressFamily, SocketType, bind, socket, sockopt};
use ucx_facade::{Endpoint, Error, Listener, SharedWorker, Threading, Worker};

use crate::common::{Parent, Peer, TIMEOUT, builder, pattern, worker};

pub(crate) const ANY_PORT: SocketAddr =
    SocketAddr::new(std::net::IpAddr::V4(Ipv4Addr::LOCALHOST), 0);
/// Long enough for something that must not happen to show itself.
pub(crate) const A_WHILE: Duration = Duration::from_millis(100);
/// Sizes for every protocol.
pub(crate) const SIZES: [usize; 7] = [8, 1 << 20, 0, 5000, 300 << 10, 1, 100 << 10];

/// A client and a server, and their endpoints to each other.
pub(crate) struct Pair<M: Threading = ucx_facade::Local> {
    pub(crate) client: Worker<M>,
    pub(crate) server: Worker<M>,
    pub(crate) listener: Listener<M>,
    pub(crate) to_server: Endpoint<M>,
    pub(crate) to_client: Endpoint<M>,
}

impl Pair {
    pub(crate) fn new(transports: &str) -> Self {
        Self::of(worker(transports), worker(transports))
    }
}

impl<M: Threading> Pair<M> {
    pub(crate) fn of(client: Worker<M>, server: Worker<M>) -> Self {
        let listener = server.listen(ANY_PORT).unwrap();
        let to_server = dial(&client, listener.address());
        let to_client = accept(&listener);
        to_server.connected().wait_timeout(TIMEOUT).unwrap();
        to_client.connected().wait_timeout(TIMEOUT).unwrap();
        Self { client, server, listener, to_server, to_client }
    }

    pub(crate) fn assert_works(&self) {
        assert_carries(&self.to_server, &self.server);
        assert_carries(&self.to_client, &self.client);
    }

    #[track_caller]
    pub(crate) fn assert_uses(&self, transport: &str) {
        assert_eq!([self.to_server.transport(), self.to_client.transport()], [Some(transport); 2]);
    }
}

pub(crate) fn shared_worker(transports: &str) -> SharedWorker {
    builder(transports).build().unwrap().shared_worker().unwrap()
}

pub(crate) fn dial<M: Threading>(client: &Worker<M>, server: SocketAddr) -> Endpoint<M> {
    client.dial(server, &[], TIMEOUT).unwrap()
}

#[track_caller]
pub(crate) fn accept<M: Threading>(listener: &Listener<M>) -> Endpoint<M> {
    listener.next_blocking(TIMEOUT).unwrap().accept().unwrap()
}

/// Checks that messages of all sizes get from `endpoint` to `receiver`.
#[track_caller]
pub(crate) fn assert_carries<M: Threading>(endpoint: &Endpoint<M>, receiver: &Worker<M>) {
    for (tag, size) in (1000..).zip(SIZES) {
        let send = endpoint.send(tag, pattern(tag, size));
        let (_, bytes) =
            receiver.recv(tag, Vec::with_capacity(size)).wait_timeout(TIMEOUT).unwrap();
        assert!(bytes == send.wait_timeout(TIMEOUT).unwrap(), "{size} bytes arrived changed");
    }
}

/// Why an endpoint could not be made, whether that shows at once or later.
#[track_caller]
pub(crate) fn failure(endpoint: Result<Endpoint, Error>) -> Error {
    let connected = endpoint.and_then(|endpoint| {
        let connected = endpoint.connected();
        assert!(connected.completes_by(TIMEOUT), "the endpoint neither connects nor fails");
        connected.wait()
    });
    connected.expect_err("the endpoint connected")
}

/// A port that is free, and stays so: it is below those that the system hands out, and no other
/// test gets it.
pub(crate) fn spare_port() -> u16 {
    static NEXT: AtomicU32 = AtomicU32::new(0);
    let next =
        || 10_000 + (std::process::id() * 64 + NEXT.fetch_add(1, Ordering::Relaxed)) % 20_000;
    (0..1000).map(|_| next() as u16).find(|&port| is_free(port)).expect("a port is free")
}

/// The probe does not listen, so a copy of it in a process that is just starting blocks nobody.
fn is_free(port: u16) -> bool {
    let probe = socket(AddressFamily::INET, SocketType::STREAM, None).unwrap();
    sockopt::set_socket_reuseaddr(&probe, true).unwrap();
    bind(&probe, &loopback(port)).is_ok()
}

pub(crate) fn loopback(port: u16) -> SocketAddr {
    (Ipv4Addr::LOCALHOST, port).into()
}

/// A TCP worker that takes its peers at `port`.
pub(crate) fn worker_at(port: u16) -> Worker {
    builder("tcp").tcp_port_range(port..=port).build().unwrap().worker().unwrap()
}

/// Runs a test in a process where no other test uses the processor or copies descriptors by forking.
pub(crate) fn alone(test: impl FnOnce()) {
    match Parent::of_this_process() {
        Some(_) => test(),
        None => Peer::spawn("alone").finish(),
    }
}
