//! One worker holds 10,000 TCP endpoints, each of which has carried a message.

use std::time::{Duration, Instant};

use ucx_facade::{Address, Endpoint, Selector, Worker};

use crate::common::{self, Parent, Peer, TIMEOUT, builder, pattern};
use crate::procfs::{allow_descriptors, memory_kib};

const ENDPOINTS: usize = 10_000;
const MAX_BYTES_EACH: usize = 8 << 10;
const LEN: usize = 1024;

#[test]
fn endpoints_to_one_address_take_under_8_kib_each() {
    by_address(1, 1);
}

#[test]
#[ignore = "needs 16,000 descriptors in each of 11 processes"]
fn endpoints_to_as_many_workers_take_under_8_kib_each() {
    by_address(10, ENDPOINTS / 10);
}

/// The endpoints are spread over the workers of several other processes.
fn by_address(processes: usize, workers_each: usize) {
    let workers = processes * workers_each;
    if let Some(mut parent) = Parent::of_this_process() {
        if workers > 1 {
            allow_descriptors(16_000);
        }
        return match parent.role.as_str() {
            "holder" => {
                let addresses: Vec<Address> = (0..workers).map(|_| parent.lines.hear()).collect();
                let worker = common::worker("tcp");
                hold(parent, |n| greet(worker.connect(&addresses[n % workers]).unwrap()));
            }
            _ => host(parent, workers_each, ENDPOINTS / workers),
        };
    }
    let mut holder = Peer::spawn("holder");
    let mut hosts: Vec<_> = (0..processes).map(|_| Peer::spawn("host")).collect();
    for host in &mut hosts {
        (0..workers_each).for_each(|_| holder.lines.say(host.lines.hear::<Address>()));
    }
    assert_small(&mut holder, "by address");
    for mut host in hosts {
        host.lines.say("count");
        host.lines.expect("all have arrived");
    }
    leave(holder);
}

#[test]
#[ignore = "needs 11,000 descriptors"]
fn dialled_and_accepted_endpoints_take_under_8_kib_each() {
    if let Some(mut parent) = Parent::of_this_process() {
        allow_descriptors(ENDPOINTS + 1000);
        let worker = common::worker("tcp");
        if let Ok(server) = parent.role.parse() {
            return hold(parent, |_| greet(worker.dial(server, &[], TIMEOUT).unwrap()));
        }
        let listener = worker.listen(([127, 0, 0, 1], 0).into()).unwrap();
        parent.lines.say(listener.address());
        return hold(parent, |_| {
            let endpoint = listener.next_blocking(TIMEOUT).unwrap().accept().unwrap();
            expect_greeting(&worker, Selector::ANY.sent_by(&endpoint));
            endpoint
        });
    }
    let mut server = Peer::spawn("server");
    let mut client = Peer::spawn(&server.lines.hear::<String>());
    assert_small(&mut client, "dialled");
    assert_small(&mut server, "accepted");
    leave(client);
    leave(server);
}

fn greet(endpoint: Endpoint) -> Endpoint {
    endpoint.send_blocking(1, &pattern(1, LEN), TIMEOUT).unwrap();
    endpoint
}

fn expect_greeting(worker: &Worker, from: Selector) {
    let (_, bytes) = worker.recv(from, vec![0; LEN]).wait_timeout(TIMEOUT).unwrap();
    assert!(bytes == pattern(1, LEN));
}

/// Has workers for the holder to send to. Their helper thread takes the messages in.
fn host(mut parent: Parent, workers: usize, messages_each: usize) {
    let context = builder("tcp").build().unwrap();
    let workers: Vec<_> = (0..workers).map(|_| context.worker().unwrap()).collect();
    workers.iter().for_each(|worker| parent.lines.say(worker.address()));
    parent.lines.expect("count");
    for worker in &workers {
        (0..messages_each).for_each(|_| expect_greeting(worker, Selector::ANY));
    }
    parent.lines.say("all have arrived");
}

/// Opens the endpoints, and reports by how much each has grown the process.
fn hold(mut parent: Parent, open: impl FnMut(usize) -> Endpoint) {
    let before = memory_kib("self", "Anonymous");
    let endpoints: Vec<_> = (0..ENDPOINTS).map(open).collect();
    endpoints.iter().for_each(|endpoint| endpoint.flush().wait_timeout(TIMEOUT).unwrap());
    std::thread::sleep(Duration::from_millis(200));
    assert!(endpoints.iter().all(|e| e.error().is_none() && e.transport() == Some("tcp")));
    parent.lines.say((memory_kib("self", "Anonymous") - before) * 1024 / ENDPOINTS);
    parent.lines.expect("leave");
}

#[track_caller]
fn assert_small(holder: &mut Peer, kind: &str) {
    let bytes: usize = holder.lines.hear();
    println!("an idle endpoint, {kind}, takes {bytes} bytes");
    assert!(bytes < MAX_BYTES_EACH, "an idle endpoint, {kind}, takes {bytes} bytes");
}

#[track_caller]
fn leave(mut holder: Peer) {
    let start = Instant::now();
    holder.lines.say("leave");
    holder.finish();
    println!("dropping them all took {:?}", start.elapsed());
}
