//! Bad input, wrong bytes and peers that go away.

use std::fs;
use std::io::{BufRead, BufReader, Write};
use std::net::{Ipv4Addr, TcpListener, TcpStream};

use rustix::process::{Pid, Signal, kill_process};
use ucx_facade::{Context, Selector};

use crate::{TIMEOUT, Tool, eventually};

#[test]
fn bad_arguments_name_their_cause() {
    for (args, cause) in [
        ("-l", "give -t"),
        ("-l -t put_bw", "not implemented here; the tests are tag_lat, tag_bw"),
        ("-l -t tag", "there is no test \"tag\""),
        ("-l -t tag_bw -s 1X", "such as 8, 64K"),
        ("-l -t tag_bw -s 18446744073709551615", "less than 8192G"),
        ("--local -t tag_bw -s 8000G", "not enough memory"),
        ("--local -t tag_bw -s 1G -O 1000000 --check", "lower -s or -O"),
        ("-l -t tag_bw -O 99999999999", "-O 99999999999 is too large"),
        ("-l -t tag_bw -c 99999", "cannot run on CPUs [99999]"),
        ("--local -c 0,1,2", "takes two CPUs"),
        ("-l -t tag_bw 127.0.0.1", "cannot be used with"),
    ] {
        Tool::start("all", args).fails_with(cause);
    }
    Tool::start("smh", "--local").fails_with("UCX_TLS");
}

#[test]
fn a_server_refuses_other_programs() {
    for (greeting, cause) in [
        (&[1, 0, 0, 0, 0xff][..], "is not ucx-perftest"),
        (b"GET / HTTP/1.1\r\n", "is not ucx-perftest"),
        (b"ucx-perftest-rs 999\n", "version \"999\""),
        (b"ucx-perftest-rs 2\nworker 00\n", "bad worker address"),
    ] {
        let (server, port) = Tool::server("shm");
        let mut socket = TcpStream::connect((Ipv4Addr::LOCALHOST, port)).unwrap();
        socket.write_all(greeting).unwrap();
        server.fails_with(cause);
    }
}

/// UCX's own server waits in silence for more than our greeting.
#[test]
fn a_client_gives_up_on_a_silent_server() {
    let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).unwrap();
    let port = listener.local_addr().unwrap().port();
    Tool::start("shm", &format!("127.0.0.1 -p {port} -t tag_lat")).fails_with("no greeting");
}

/// The test is the server here. It learns the right bytes from the client's own message.
#[test]
fn check_fails_on_one_wrong_byte() {
    let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).unwrap();
    let port = listener.local_addr().unwrap().port();
    let client =
        Tool::start("shm", &format!("127.0.0.1 -p {port} -t tag_lat -s 5000 -w 0 --check"));
    let socket = listener.accept().unwrap().0;
    socket.set_read_timeout(Some(TIMEOUT)).unwrap();

    let worker =
        Context::builder().transports("shm").net_devices("lo").build().unwrap().worker().unwrap();
    let address = worker.address();
    write!(&socket, "ucx-perftest-rs 2\nworker {address}\ncpu any\nready\nready\n").unwrap();
    let mut lines = BufReader::new(&socket).lines().map(Result::unwrap);
    let address = lines.find_map(|line| Some(line.strip_prefix("worker ")?.parse().unwrap()));
    let endpoint = worker.connect(&address.unwrap()).unwrap();
    let mut message = [0; 5000];
    for number in 0..4 {
        let envelope = worker.recv_blocking(Selector::ANY, &mut message, TIMEOUT).unwrap();
        message[4321] ^= u8::from(number == 3);
        endpoint.send_blocking(envelope.tag, &message, TIMEOUT).unwrap();
    }
    client.fails_with("check failed: byte 4321 of message 3 ");
    assert!(lines.any(|line| line.starts_with("failed check failed: byte 4321")));
}

#[test]
fn either_side_fails_when_the_other_is_killed() {
    for transport in ["shm", "tcp"] {
        for test in ["tag_lat", "tag_bw", "tag_bw -s 1M"] {
            for kill_server in [true, false] {
                let (server, port) = Tool::server(transport);
                let args = format!("127.0.0.1 -p {port} -t {test} -n 0 -w 0");
                let mut client = Tool::start(transport, &args);
                client.line_with("# iterations");
                // Usually that is well into the run, though any moment must do.
                std::thread::sleep(std::time::Duration::from_millis(30));
                let (victim, survivor) =
                    if kill_server { (server, client) } else { (client, server) };
                drop(victim);
                let (code, _, errors) = survivor.end();
                assert_eq!(code, Some(1), "{errors}");
                assert!(errors.contains("lost the") || errors.contains("peer failed"), "{errors}");
            }
        }
    }
}

#[test]
fn the_local_server_dies_with_its_parent_even_if_stopped() {
    let mut parent = Tool::start("shm", "--local -t tag_lat -n 0");
    parent.line_with("# iterations");
    let children = format!("/proc/{0}/task/{0}/children", parent.0.id());
    let child: i32 = fs::read_to_string(children).unwrap().trim().parse().unwrap();
    kill_process(Pid::from_raw(child).unwrap(), Signal::STOP).unwrap();
    drop(parent);
    eventually("the child is gone", || {
        !fs::read_to_string(format!("/proc/{child}/stat")).is_ok_and(|stat| !stat.contains(") Z "))
    });
}
