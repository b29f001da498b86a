//! Clients and servers that meet through rdmacm.

use ucx_facade::{Endpoint, ErrorKind, Listener, Worker};

use crate::common::rdma::{name_of, settings};
use crate::common::{TIMEOUT, on_transports, pattern};

on_transports!([rdma]:
    a_client_is_accepted_with_its_private_data,
    a_rejected_client_fails_and_the_next_gets_in,
    a_port_that_nobody_listens_at_refuses,
    either_side_closes_alone,
    a_server_restarts_on_its_old_port,
);

fn meeting(transport: &str) -> (Worker, Worker, Listener) {
    let [(client, _), (server, address)] = [(); 2].map(|()| settings(transport, true));
    let [client, server] = [client, server].map(|side| side.build().unwrap().worker().unwrap());
    let listener = server.listen(address).unwrap();
    (client, server, listener)
}

fn connect(client: &Worker, listener: &Listener) -> [Endpoint; 2] {
    let to_server = client.dial(listener.address(), &pattern(1, 8192), TIMEOUT).unwrap();
    let request = listener.next_blocking(TIMEOUT).unwrap();
    assert!(request.private_data() == pattern(1, 8192));
    [to_server, request.accept().unwrap()]
}

fn a_client_is_accepted_with_its_private_data(transport: &str) {
    let (client, server, listener) = meeting(transport);
    let [to_server, to_client] = connect(&client, &listener);
    for (endpoint, receiver) in [(&to_client, &client), (&to_server, &server)] {
        for len in [8, 400_000] {
            let send = endpoint.send(1, pattern(2, len));
            let (_, bytes) = receiver.recv(1, vec![0; len]).wait_timeout(TIMEOUT).unwrap();
            assert!(bytes == send.wait_timeout(TIMEOUT).unwrap());
        }
        assert_eq!(endpoint.transport(), Some(name_of(transport)));
    }
}

fn a_rejected_client_fails_and_the_next_gets_in(transport: &str) {
    let (client, _server, listener) = meeting(transport);
    let unwanted = client.dial(listener.address(), &[], TIMEOUT).unwrap();
    listener.next_blocking(TIMEOUT).unwrap().reject();
    let error = unwanted.connected().wait_timeout(TIMEOUT).unwrap_err();
    assert_eq!(
        (error.kind(), error.peer()),
        (ErrorKind::Rejected, Some(listener.address().into()))
    );
    connect(&client, &listener)[0].connected().wait_timeout(TIMEOUT).unwrap();
}

fn a_port_that_nobody_listens_at_refuses(transport: &str) {
    let (client, _server, listener) = meeting(transport);
    let address = listener.address();
    drop(listener);
    let outcome =
        client.dial(address, &[], TIMEOUT).and_then(|endpoint| endpoint.connected().wait());
    assert_eq!(outcome.unwrap_err().kind(), ErrorKind::Refused);
}

fn either_side_closes_alone(transport: &str) {
    let (client, server, listener) = meeting(transport);
    for (closer, by_force) in [(0, false), (1, false), (0, true), (1, true)] {
        let ends = connect(&client, &listener);
        let (closing, watching, watcher) =
            (&ends[closer], &ends[1 - closer], [&server, &client][closer]);
        closing.send_blocking(1, b"last words", TIMEOUT).unwrap();
        closing.flush().wait_timeout(TIMEOUT).unwrap();
        let close = if by_force { closing.force_close() } else { closing.close(TIMEOUT) };
        close.wait_timeout(TIMEOUT).unwrap();
        let end = watching.closed().wait_timeout(TIMEOUT).map_err(|error| error.kind());
        assert_eq!(end, if by_force { Err(ErrorKind::Reset) } else { Ok(()) });
        let (_, bytes) = watcher.recv_from(watching, 1, vec![0; 16]).wait_timeout(TIMEOUT).unwrap();
        assert_eq!(bytes, b"last words");
    }
}

fn a_server_restarts_on_its_old_port(transport: &str) {
    let [(client, _), (server, any_port)] = [(); 2].map(|()| settings(transport, true));
    let (client, context) = (client.build().unwrap().worker().unwrap(), server.build().unwrap());
    let first = context.worker().unwrap();
    let listener = first.listen(any_port).unwrap();
    let (address, [old, _]) = (listener.address(), connect(&client, &listener));
    drop((listener, first));

    let second = context.worker().unwrap();
    let [new, _accepted] = connect(&client, &second.listen(address).unwrap());
    assert!(old.closed().completes_by(TIMEOUT) && old.try_send(1, b"late").is_err());
    new.send_blocking(1, b"again", TIMEOUT).unwrap();
    assert_eq!(second.recv(1, vec![0; 8]).wait_timeout(TIMEOUT).unwrap().1, b"again");
}
