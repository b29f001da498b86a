//! Starting processes that have endpoints to each other.

use ucx_facade::{Address, Builder, Endpoint, Worker};

use crate::common::{Parent, Peer, TIMEOUT};

/// In a peer: its worker, and an endpoint to whomever the test has paired it with.
pub(crate) fn as_peer(settings: Builder) -> Option<(Parent, Worker, Endpoint)> {
    let mut parent = Parent::of_this_process()?;
    let worker = settings.build().unwrap().worker().unwrap();
    let endpoint = meet(&mut parent, &worker);
    Some((parent, worker, endpoint))
}

/// The peer's half of being paired.
pub(crate) fn meet(parent: &mut Parent, worker: &Worker) -> Endpoint {
    parent.lines.say(worker.address());
    let endpoint = connect(worker, &parent.lines.hear());
    parent.lines.say("connected");
    parent.lines.expect("go");
    endpoint
}

/// Makes a worker, and pairs it with a new peer.
pub(crate) fn with_peer(settings: Builder, role: &str) -> (Peer, Worker, Endpoint) {
    let worker = settings.build().unwrap().worker().unwrap();
    let (peer, endpoint) = add_peer(&worker, role);
    (peer, worker, endpoint)
}

/// Pairs `worker` with a new peer.
pub(crate) fn add_peer(worker: &Worker, role: &str) -> (Peer, Endpoint) {
    let mut peer = Peer::spawn(role);
    let endpoint = connect(worker, &peer.lines.hear());
    peer.lines.say(worker.address());
    peer.lines.expect("connected");
    peer.lines.say("go");
    (peer, endpoint)
}

/// Pairs two new peers with each other, for tests that have to stop or watch both sides.
pub(crate) fn two_peers(roles: [&str; 2]) -> [Peer; 2] {
    let mut peers = roles.map(Peer::spawn);
    pair(&mut peers);
    peers
}

/// Pairs two peers that have just started.
pub(crate) fn pair(peers: &mut [Peer; 2]) {
    let addresses: [Address; 2] = peers.each_mut().map(|peer| peer.lines.hear());
    peers.iter_mut().zip(addresses.iter().rev()).for_each(|(peer, other)| peer.lines.say(other));
    peers.iter_mut().for_each(|peer| peer.lines.expect("connected"));
    peers.iter_mut().for_each(|peer| peer.lines.say("go"));
}

/// An endpoint that its peer has accepted.
pub(crate) fn connect(worker: &Worker, address: &Address) -> Endpoint {
    let endpoint = worker.connect(address).unwrap();
    endpoint.connected().wait_timeout(TIMEOUT).unwrap();
    endpoint
}

/// Makes no further call to the library.
pub(crate) fn await_death(mut parent: Parent) {
    parent.lines.expect("nothing");
}

/// Stops this process at an exact point of its script. See [`Peer::wait_until_stopped`].
pub(crate) fn stop_here() {
    // A signal to the process could go to another thread, and this one would run on meanwhile.
    // SAFETY: the call takes no memory.
    assert_eq!(unsafe { libc::raise(libc::SIGSTOP) }, 0);
}
