//! Which transport a client and a server end up on.

use std::time::Instant;

use ucx_facade::transport::{Component, Identity, Params, Secret, Transport};
use ucx_facade::{Error, ErrorKind, WorkerId};

use crate::common::{Parent, Peer, TIMEOUT, builder, on_transports, worker};
use crate::ordering::{receive_all, send_all};
use crate::support::{ANY_PORT, Pair, accept, dial, failure};

#[test]
fn both_ends_take_the_best_transport_that_both_allow() {
    for (client, server, best) in [
        ("all", "all", "shm"),
        ("all", "shm", "shm"),
        ("shm", "all", "shm"),
        ("shm", "shm", "shm"),
        ("all", "tcp", "tcp"),
        ("tcp", "all", "tcp"),
        ("tcp", "tcp", "tcp"),
    ] {
        let pair = Pair::of(worker(client), worker(server));
        pair.assert_uses(best);
        pair.assert_works();
    }
}

#[test]
fn a_client_that_allows_only_shm_says_why_it_cannot_use_a_tcp_server() {
    let (client, server) = (worker("shm"), worker("tcp"));
    let listener = server.listen(ANY_PORT).unwrap();
    let to_server = dial(&client, listener.address());
    let to_client = accept(&listener);
    assert_blames_the_setting(failure(Ok(to_server)));
    assert_eq!(to_client.closed().wait_timeout(TIMEOUT).unwrap_err().kind(), ErrorKind::Reset);
}

#[test]
fn a_server_that_allows_only_shm_says_why_it_cannot_accept_a_tcp_client() {
    let (client, server) = (worker("tcp"), worker("shm"));
    let listener = server.listen(ANY_PORT).unwrap();
    let to_server = dial(&client, listener.address());
    assert_blames_the_setting(failure(listener.next_blocking(TIMEOUT).unwrap().accept()));
    assert_eq!(failure(Ok(to_server)).kind(), ErrorKind::Rejected);
}

#[test]
fn workers_with_no_transport_in_common_say_so() {
    let (ours, theirs) = (worker("tcp"), worker("shm"));
    assert_blames_the_setting(failure(ours.connect(theirs.address())));
}

#[track_caller]
fn assert_blames_the_setting(error: Error) {
    assert_eq!(error.kind(), ErrorKind::Unreachable, "{error}");
    assert!(error.to_string().contains("UCX_TLS") && error.peer().is_some(), "{error}");
}

/// Shared memory under another identity than the worker's, so that no link to it can be made.
#[derive(Clone, Copy, Debug)]
struct Broken(fn(&mut Identity));

impl Component for Broken {
    fn name(&self) -> &'static str {
        "broken"
    }

    fn open(&self, params: &Params) -> Result<Box<dyn Transport>, Error> {
        let mut params = *params;
        self.0(&mut params.identity);
        uct_shm::Shm::new().open(&params)
    }
}

#[test]
fn both_ends_fall_back_to_tcp_when_the_better_link_fails() {
    let wrong_secret = Broken(|identity| identity.secret = Secret::new([7; 16]));
    let wrong_id = Broken(|identity| identity.id = WorkerId::new(!identity.id.get()).unwrap());
    for broken in [wrong_secret, wrong_id] {
        let context = builder("broken,tcp").component(broken).build().unwrap();
        let (client, server) = (context.worker().unwrap(), context.worker().unwrap());
        let listener = server.listen(ANY_PORT).unwrap();
        let to_server = dial(&client, listener.address());
        drop(send_all(&to_server, 0));
        let to_client = accept(&listener);
        drop(send_all(&to_client, 0));

        receive_all(&server, 0);
        receive_all(&client, 0);
        assert_eq!([to_server.transport(), to_client.transport()], [Some("tcp"); 2]);
        to_client.close(TIMEOUT).wait().unwrap();
        to_server.closed().wait_timeout(TIMEOUT).unwrap();
    }
}

on_transports!([all, tcp, shm]: a_killed_client_is_noticed, a_killed_server_is_noticed);

fn a_killed_client_is_noticed(transports: &str) {
    let ours = worker(transports);
    if let Some(mut parent) = Parent::of_this_process() {
        let _to_server = dial(&ours, parent.lines.hear());
        return parent.lines.expect("nothing");
    }
    let (listener, mut client) = (ours.listen(ANY_PORT).unwrap(), Peer::spawn("client"));
    client.lines.say(listener.address());
    assert_death_is_noticed(&accept(&listener), client, transports);
}

fn a_killed_server_is_noticed(transports: &str) {
    let ours = worker(transports);
    if let Some(mut parent) = Parent::of_this_process() {
        let listener = ours.listen(ANY_PORT).unwrap();
        parent.lines.say(listener.address());
        let _to_client = accept(&listener);
        return parent.lines.expect("nothing");
    }
    let mut server = Peer::spawn("server");
    assert_death_is_noticed(&dial(&ours, server.lines.hear()), server, transports);
}

fn assert_death_is_noticed(endpoint: &ucx_facade::Endpoint, mut peer: Peer, transports: &str) {
    endpoint.connected().wait_timeout(TIMEOUT).unwrap();
    assert_eq!(endpoint.transport(), Some(if transports == "tcp" { "tcp" } else { "shm" }));
    peer.kill();
    let killed = Instant::now();
    let error = endpoint.closed().wait_timeout(TIMEOUT).unwrap_err();
    assert_eq!(error.kind(), ErrorKind::Reset, "{error}");
    assert!(killed.elapsed() < TIMEOUT / 3, "it took the keepalive to notice");
}
