//! RDMA for tests. `rc`, `ud` and `dc` run on the software device, and `card_rc` and so on on the
//! machine's first port.

use std::net::SocketAddr;
use std::sync::LazyLock;
use std::time::Duration;

use uct_ib::Device;
use uct_ib::verbs::Verbs;
use uct_ib_sim::{Audit, Fabric, Host};
use uct_ib_verbs::Card;
use ucx_facade::sim::Clock;
// It has compiled the transports for the software device, which saves each test binary doing so.
use ucx_facade::{Builder, Context, Endpoint, ErrorKind, Operation, Request, Worker};
use ucx_sim as _;

/// The network of all software devices that tests do not make themselves.
static FABRIC: LazyLock<Fabric> = LazyLock::new(|| Fabric::new(1, Clock::system()));

/// Tests with real processes wait this long to hear of a death.
const CARD_KEEPALIVE: Duration = Duration::from_secs(4);

/// The name in `UCX_TLS` of a transport under test.
pub fn name_of(transport: &str) -> &str {
    transport.strip_prefix("card_").unwrap_or(transport)
}

pub fn is_rdma(transport: &str) -> bool {
    matches!(name_of(transport), "rc" | "ud" | "dc")
}

/// Whether a device accesses windows and long messages, with no help from their owner.
pub fn has_remote_access(transport: &str) -> bool {
    matches!(name_of(transport), "rc" | "dc")
}

/// Settings for a transport on this device, which listens and dials if it `manages`.
pub fn on_device<V: Verbs>(transport: &str, device: &Device<V>, manages: bool) -> Builder {
    let (name, device) = (name_of(transport), device.clone());
    let builder = Context::builder().transports(name).net_devices("lo");
    match name {
        "rc" => builder.component(uct_ib_rc::IbRc::new(device).connection_manager(manages)),
        "ud" => builder.component(uct_ib_ud::IbUd::new(device).connection_manager(manages)),
        _ => builder.component(uct_ib_dc::IbDc::new(device).connection_manager(manages)),
    }
}

/// Settings for an RDMA transport, and an address to listen at, through rdmacm or else through TCP.
pub fn settings(transport: &str, by_rdmacm: bool) -> (Builder, SocketAddr) {
    let (builder, port) = if transport.starts_with("card_") {
        let port = Card::first().unwrap().port().clone();
        let builder = Context::builder().transports(name_of(transport));
        let builder = builder.connection_managers(if by_rdmacm { "rdmacm" } else { "tcp" });
        (builder.net_devices(format!("lo,{}", port.name)).keepalive(CARD_KEEPALIVE), port)
    } else {
        let host: Host = FABRIC.add_host();
        (on_device(transport, &Device::new(host.clone()).unwrap(), by_rdmacm), host.port().clone())
    };
    (builder, (if by_rdmacm { port.location.gid.ip() } else { [127, 0, 0, 1].into() }, 0).into())
}

/// What a worker hears of a peer that was killed. A device has nobody to tell it, so it times out.
pub fn death_on(transport: &str) -> ErrorKind {
    if is_rdma(transport) { ErrorKind::TimedOut } else { ErrorKind::Reset }
}

/// A worker that moves only when it is called, with all that it was made from.
pub struct Rank<V: Verbs = Host> {
    pub worker: Worker,
    pub context: Context,
    pub device: Device<V>,
}

impl<V: Verbs> Rank<V> {
    pub fn new(transport: &str, port: V, adjust: impl FnOnce(Builder) -> Builder) -> Self {
        Self::on(transport, Device::new(port).unwrap(), adjust)
    }

    pub fn on(transport: &str, device: Device<V>, adjust: impl FnOnce(Builder) -> Builder) -> Self {
        let context = adjust(super::stepped(on_device(transport, &device, false))).build().unwrap();
        Self { worker: context.worker().unwrap(), context, device }
    }

    /// An endpoint that `peer` has accepted.
    pub fn connect(&self, peer: &Self) -> Endpoint {
        let endpoint = self.worker.connect(peer.worker.address()).unwrap();
        finish(&[self, peer], endpoint.connected()).unwrap();
        endpoint
    }

    /// Checks that messages of every protocol get from an endpoint of ours to its `peer`.
    #[track_caller]
    pub fn assert_reaches(&self, endpoint: &Endpoint, peer: &Self) {
        for (tag, len) in (1 << 40..).zip([0, 8, 3000, 100_000, 600_000]) {
            let send = endpoint.send(tag, super::pattern(tag, len));
            let received = finish(&[self, peer], peer.worker.recv(tag, Vec::with_capacity(len)));
            assert!(received.unwrap().1 == finish(&[self, peer], send).unwrap(), "{len} bytes");
        }
    }
}

/// Makes progress on `ranks` until the operation is over.
#[track_caller]
pub fn finish<V: Verbs, O: Operation>(
    ranks: &[&Rank<V>],
    request: Request<O>,
) -> Result<O::Output, O::Error> {
    let workers: Vec<&Worker> = ranks.iter().map(|rank| &rank.worker).collect();
    super::progress_until(&workers, || request.is_complete());
    request.wait()
}

/// A network of its own, which is checked for misuse and leaks at the end of the test.
pub fn fabric() -> Audit {
    Fabric::new(super::seeded().u64(..), Clock::system()).audited()
}
