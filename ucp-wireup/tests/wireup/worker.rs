//! A wireup with two transports, and ways to bring an endpoint to each stage.

use std::net::SocketAddr;
use std::time::{Duration, Instant};

use ucp_wireup::{Address, ClientData, Command, ConnRequest, Input, Pairing, State, Wireup};
use uct_api::{
    Attributes, CallId, EndpointId, Error, ErrorKind, Identity, PairId, Path, Remote, Secret,
    TransportId, WorkerId,
};

pub(crate) const VERSION: u8 = 7;
pub(crate) const FAST: TransportId = TransportId(0);
/// The slower one, which has the connection manager and needs keepalives.
pub(crate) const NET: TransportId = TransportId(1);
pub(crate) const EP: EndpointId = EndpointId::new(0, 0);
pub(crate) const RESET: Error = Error::new(ErrorKind::Reset, "reset");
pub(crate) const ENDED: Input = Input::Ended { lost_sends: false, cause: RESET };
pub(crate) const SECOND: Duration = Duration::from_secs(1);
pub(crate) const US: u64 = 1;
pub(crate) const PEER: u64 = 2;

pub(crate) fn id(bits: u64) -> WorkerId {
    WorkerId::new(bits).unwrap()
}

pub(crate) fn socket() -> SocketAddr {
    ([192, 0, 2, 1], 7000).into()
}

pub(crate) fn address(worker: u64, transports: &[&str]) -> Address {
    let identity = Identity { id: id(worker), secret: Secret::new([3; 16]) };
    Address::pack(identity, VERSION, transports.iter().map(|&name| (name, &[9][..]))).unwrap()
}

pub(crate) fn one_path(_: TransportId, remote: Remote<'_>) -> Result<Vec<Path>, Error> {
    Ok(vec![Path::new(remote.address.to_vec(), 1 << 30)])
}

pub(crate) struct Worker {
    pub(crate) wireup: Wireup,
    pub(crate) now: Instant,
}

impl Worker {
    pub(crate) fn new() -> Self {
        Self::with(true)
    }

    pub(crate) fn with(net_carries_data: bool) -> Self {
        let mut wireup = Wireup::new(id(US), VERSION, Some(20 * SECOND));
        let mut fast = Attributes::new(256, Duration::from_nanos(100), 1 << 33);
        fast.within_host = true;
        wireup.add_transport("fast", fast, true);
        let mut net = Attributes::new(256, Duration::from_micros(10), 1 << 30);
        net.needs_keepalive = true;
        wireup.add_transport("net", net, net_carries_data);
        Self { wireup, now: Instant::now() }
    }

    pub(crate) fn commands(&mut self) -> Vec<Command> {
        std::iter::from_fn(|| self.wireup.poll_action()).collect()
    }

    /// The names of the commands, but for those that only concern polling and keepalives.
    pub(crate) fn names(&mut self) -> String {
        let names = self
            .commands()
            .into_iter()
            .map(|it| format!("{it:?}").split('(').next().unwrap().to_owned());
        names.filter(|name| name != "Poll" && name != "PlanKeepalive").collect::<Vec<_>>().join(" ")
    }

    pub(crate) fn feed(&mut self, input: Input) -> String {
        self.wireup.handle(EP, input, self.now);
        self.names()
    }

    pub(crate) fn state(&self) -> State {
        self.wireup.connection(EP).unwrap().state()
    }

    pub(crate) fn error(&self) -> Option<ErrorKind> {
        Some(self.wireup.connection(EP)?.outcome()?.err()?.kind())
    }

    pub(crate) fn connect(
        &mut self,
        ep: EndpointId,
        address: &Address,
        pairing: Pairing,
    ) -> PairId {
        let pair = self.wireup.next_pair(address.worker(), pairing);
        self.wireup.connect((ep, pair), address, false, &mut one_path, self.now);
        pair
    }

    /// With a deadline in a second.
    pub(crate) fn dial(&mut self) {
        let data = ClientData::new(5, address(US, &["fast"]), b"hello".to_vec());
        let (new, deadline) = ((EP, PairId::first(id(99))), Some(self.now + SECOND));
        self.wireup.dial(new, (NET, socket()), data, deadline, self.now);
    }

    /// The request of a client that has these transports besides the manager's.
    pub(crate) fn request(&mut self, transports: &[&str]) -> ConnRequest {
        let packed = ClientData::new(5, address(PEER, transports), Vec::new()).pack().unwrap();
        let listener = self.wireup.listeners.add(NET);
        self.wireup
            .listeners
            .on_request((listener, CallId(4)), socket(), &packed, VERSION)
            .unwrap();
        self.wireup.listeners.next_request(listener).unwrap()
    }

    pub(crate) fn accept(&mut self, transports: &[&str]) {
        let request = self.request(transports);
        self.wireup.accept((EP, PairId::first(id(99))), request, Ok(()), &mut one_path, self.now);
    }
}
