//! Listeners, and what a server can do with a client's request.

use std::net::{SocketAddr, TcpListener};
use std::time::Instant;

use ucx_facade::{ErrorKind, PeerName, Selector};

use crate::common::{TIMEOUT, on_transports, pattern, progress_until, rdma, worker};
use crate::support::{A_WHILE, ANY_PORT, Pair, accept, assert_carries, dial, failure};

on_transports!([all, tcp, shm, rdma]:
    an_accepted_client_talks_both_ways,
    the_server_sees_the_clients_address,
    private_data_arrives_unchanged,
    too_much_private_data_is_refused,
    a_rejected_client_is_told_so,
    dropping_a_request_rejects_the_client,
    dropping_a_listener_rejects_those_who_wait,
    endpoints_outlive_their_listener,
    an_accepted_client_outlives_the_listener_at_once,
    a_dial_ends_at_its_deadline_if_the_server_never_decides,
    a_dial_ends_at_its_deadline_if_the_server_never_speaks,
    an_unaccepted_client_delivers_nothing,
    a_worker_can_dial_itself,
    a_crowd_of_clients_is_accepted,
    a_referred_client_is_accepted_by_any_worker_or_rejected,
);

fn an_accepted_client_talks_both_ways(transports: &str) {
    let pair = Pair::new(transports);
    pair.assert_works();
    pair.to_server.close(TIMEOUT).wait().unwrap();
    pair.to_client.closed().wait_timeout(TIMEOUT).unwrap();
}

fn the_server_sees_the_clients_address(transports: &str) {
    let (client, server) = (worker(transports), worker(transports));
    for any_port in [ANY_PORT, "[::1]:0".parse::<SocketAddr>().unwrap()] {
        let listener = server.listen(any_port).unwrap();
        let to_server = dial(&client, listener.address());
        let request = listener.next_blocking(TIMEOUT).unwrap();
        let from = request.client_address();
        assert_eq!(from.ip(), any_port.ip());
        assert!(![0, listener.address().port()].contains(&from.port()));

        let to_client = request.accept().unwrap();
        to_client.connected().wait_timeout(TIMEOUT).unwrap();
        to_server.force_close().wait().unwrap();
        let error = to_client.closed().wait_timeout(TIMEOUT).unwrap_err();
        assert_eq!(error.peer(), Some(PeerName::from(from)), "{error}");
    }
}

fn private_data_arrives_unchanged(transports: &str) {
    let Pair { client, listener, server: _server, .. } = Pair::new(transports);
    for data in [0, 1, 8 << 10].map(|len| pattern(1, len)) {
        let to_server = client.dial(listener.address(), &data, TIMEOUT).unwrap();
        assert_eq!(listener.next_blocking(TIMEOUT).unwrap().private_data(), data);
        to_server.force_close().wait().unwrap();
    }
}

fn too_much_private_data_is_refused(transports: &str) {
    let pair = Pair::new(transports);
    let error = pair.client.dial(pair.listener.address(), &[0; 8193], TIMEOUT).unwrap_err();
    assert_eq!(error.kind(), ErrorKind::InvalidInput);
    assert!(error.to_string().contains("8 KiB"), "{error}");
}

fn a_rejected_client_is_told_so(transports: &str) {
    let pair = Pair::new(transports);
    let second = dial(&pair.client, pair.listener.address());
    let send = second.send(1, "hello");
    pair.listener.next_blocking(TIMEOUT).unwrap().reject();
    assert_eq!(send.wait_timeout(TIMEOUT).unwrap_err().error.kind(), ErrorKind::Rejected);
    assert_eq!(second.try_send(1, b"again").unwrap_err().kind(), ErrorKind::Rejected);
    pair.assert_works();
}

fn dropping_a_request_rejects_the_client(transports: &str) {
    let pair = Pair::new(transports);
    let second = dial(&pair.client, pair.listener.address());
    drop(pair.listener.next_blocking(TIMEOUT).unwrap());
    assert_eq!(failure(Ok(second)).kind(), ErrorKind::Rejected);
}

fn dropping_a_listener_rejects_those_who_wait(transports: &str) {
    let pair = Pair::new(transports);
    let second = dial(&pair.client, pair.listener.address());
    assert!(!second.connected().completes_by(A_WHILE));
    drop(pair.listener);
    // On a slow machine the client may not have got as far as its request.
    let kind = failure(Ok(second)).kind();
    assert!(matches!(kind, ErrorKind::Rejected | ErrorKind::Refused | ErrorKind::Reset), "{kind}");
}

fn endpoints_outlive_their_listener(transports: &str) {
    let pair = Pair::new(transports);
    drop(pair.listener);
    assert_carries(&pair.to_server, &pair.server);
    assert_carries(&pair.to_client, &pair.client);
}

fn an_accepted_client_outlives_the_listener_at_once(transports: &str) {
    let (client, server) = (worker(transports), worker(transports));
    for _ in 0..10 {
        let listener = server.listen(ANY_PORT).unwrap();
        let to_server = dial(&client, listener.address());
        let to_client = accept(&listener);
        drop(listener);
        to_server.connected().wait_timeout(TIMEOUT).unwrap();
        to_client.connected().wait_timeout(TIMEOUT).unwrap();
    }
}

fn assert_dial_times_out(transports: &str, server: SocketAddr) {
    let (client, start) = (worker(transports), Instant::now());
    let to_server = client.dial(server, &[], A_WHILE).unwrap();
    let send = to_server.send(1, "hello");
    let error = failure(Ok(to_server));
    assert_eq!((error.kind(), error.peer()), (ErrorKind::TimedOut, Some(server.into())));
    assert!(start.elapsed() >= A_WHILE);
    assert_eq!(send.wait_timeout(TIMEOUT).unwrap_err().error, error);
}

fn a_dial_ends_at_its_deadline_if_the_server_never_decides(transports: &str) {
    let server = worker(transports);
    assert_dial_times_out(transports, server.listen(ANY_PORT).unwrap().address());
}

fn a_dial_ends_at_its_deadline_if_the_server_never_speaks(transports: &str) {
    let mute = TcpListener::bind(ANY_PORT).unwrap();
    assert_dial_times_out(transports, mute.local_addr().unwrap());
}

fn an_unaccepted_client_delivers_nothing(transports: &str) {
    let (client, server) = (worker(transports), worker(transports));
    let listener = server.listen(ANY_PORT).unwrap();
    let to_server = dial(&client, listener.address());
    let send = to_server.send(1, "too early");
    let request = listener.next_blocking(TIMEOUT).unwrap();

    let arrival = server.probe(Selector::ANY);
    assert!(!arrival.completes_by(A_WHILE));
    assert!(!send.is_complete());
    assert_eq!(to_server.transport(), None);

    request.reject();
    send.wait_timeout(TIMEOUT).unwrap_err();
    assert!(!arrival.completes_by(A_WHILE));
}

fn a_worker_can_dial_itself(transports: &str) {
    let both = worker(transports);
    let pair = Pair::of(both.clone(), both);
    pair.assert_works();
    pair.to_client.close(TIMEOUT).wait().unwrap();
    pair.to_server.closed().wait_timeout(TIMEOUT).unwrap();
}

fn a_crowd_of_clients_is_accepted(transports: &str) {
    let (client, server) = (worker(transports), worker(transports));
    let listener = server.listen(ANY_PORT).unwrap();
    let dialled: Vec<_> = (0..40).map(|_| dial(&client, listener.address())).collect();
    let accepted: Vec<_> = dialled.iter().map(|_| accept(&listener)).collect();
    let sends: Vec<_> = dialled.iter().map(|to_server| to_server.send_sync(1, "hello")).collect();
    for to_client in &accepted {
        server.recv_from(to_client, 1, Vec::with_capacity(5)).wait_timeout(TIMEOUT).unwrap();
    }
    progress_until(&[&client, &server], || sends.iter().all(|send| send.is_complete()));
    assert!(sends.into_iter().all(|send| send.wait().is_ok()));
}

fn a_referred_client_is_accepted_by_any_worker_or_rejected(transports: &str) {
    let [client, server, other] = [(); 3].map(|()| worker(transports));
    let listener = server.listen(ANY_PORT).unwrap();
    for acceptor in [&server, &other] {
        let to_server = dial(&client, listener.address());
        let referral = listener.next_blocking(TIMEOUT).unwrap().refer();
        let to_client = acceptor.accept(referral).unwrap();
        assert_carries(&to_client, &client);
        assert_carries(&to_server, acceptor);
        to_server.close(TIMEOUT).wait().unwrap();
        to_client.closed().wait_timeout(TIMEOUT).unwrap();
    }
    let to_server = dial(&client, listener.address());
    listener.reject(listener.next_blocking(TIMEOUT).unwrap().refer());
    assert_eq!(failure(Ok(to_server)).kind(), ErrorKind::Rejected);
}

#[test]
fn a_referred_client_moves_to_the_best_transport_of_the_worker_that_accepts_it() {
    let (client, server) = (worker("all"), worker("tcp"));
    let listener = server.listen(ANY_PORT).unwrap();
    for (transports, best) in [("tcp", "tcp"), ("shm", "shm"), ("all", "shm")] {
        let (acceptor, to_server) = (worker(transports), dial(&client, listener.address()));
        let to_client = acceptor.accept(listener.next_blocking(TIMEOUT).unwrap().refer()).unwrap();
        assert_carries(&to_server, &acceptor);
        assert_eq!([to_server.transport(), to_client.transport()], [Some(best); 2]);
        assert_carries(&client.connect(server.address()).unwrap(), &server);
    }
}

#[test]
fn a_referred_client_is_rejected_when_the_referral_or_the_listeners_worker_is_dropped() {
    let [client, server, other] = [(); 3].map(|()| worker("tcp"));
    let listener = server.listen(ANY_PORT).unwrap();
    let to_server = dial(&client, listener.address());
    drop(listener.next_blocking(TIMEOUT).unwrap().refer());
    assert_eq!(failure(Ok(to_server)).kind(), ErrorKind::Rejected);

    let to_server = dial(&client, listener.address());
    let referral = listener.next_blocking(TIMEOUT).unwrap().refer();
    drop(server);
    assert_eq!(failure(Ok(to_server)).kind(), ErrorKind::Rejected);
    assert_eq!(other.accept(referral).unwrap_err().kind(), ErrorKind::Closed);
}

#[test]
fn a_client_that_came_through_rdmacm_is_called_back_by_another_worker() {
    let [(client, _), (server, at), (other, _)] = [(); 3].map(|()| {
        let (builder, at) = rdma::settings("rc", true);
        (builder.transports("rc,shm,tcp").build().unwrap().worker().unwrap(), at)
    });
    let listener = server.listen(at).unwrap();
    let to_server = dial(&client, listener.address());
    let to_client = other.accept(listener.next_blocking(TIMEOUT).unwrap().refer()).unwrap();
    assert_carries(&to_client, &client);
    assert_carries(&to_server, &other);
    assert_eq!(to_server.transport(), Some("shm"));
    let explanation = to_client.explain().to_string();
    assert!(explanation.contains("not tcp: the peer does not offer it"), "{explanation}");
}
