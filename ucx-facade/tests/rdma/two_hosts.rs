//! Two machines with a lossy link between them. Both run these tests at once, and have `HOST` (1 or 2),
//! `ADDR`, and a folder `COMMON` that they share: `cargo xtask vm` sets that up.

use std::net::SocketAddr;
use std::path::PathBuf;
use std::time::{Duration, Instant};
use std::{env, fs, thread};

use uct_ib::{Device, Mishap};
use uct_ib_verbs::Card;
use ucx_facade::{Atomic, Endpoint, Fill, Rights, Worker};

use crate::common::rdma::on_device;
use crate::common::{TIMEOUT, pattern};

/// Short, so that a device is quick to send a lost packet again.
const KEEPALIVE: Duration = Duration::from_secs(4);
const LONG: usize = 300_000;

#[test]
#[ignore = "needs two hosts with RDMA devices and a lossy link"]
fn every_protocol_over_rc() {
    every_protocol("rc");
}

#[test]
#[ignore = "needs two hosts with RDMA devices and a lossy link"]
fn every_protocol_over_ud() {
    let device = every_protocol("ud");
    assert!(device.count_of(Mishap::Resent) > 0, "the link has lost nothing");
}

/// Leaves a note for the other host, and returns its note of the same name.
fn swap_notes(name: &str, ours: &str) -> String {
    let (host, common) = (env::var("HOST").unwrap(), PathBuf::from(env::var("COMMON").unwrap()));
    fs::write(common.join(format!("{name}.{host}")), format!("{ours}\n")).unwrap();
    let (theirs, start) =
        (common.join(format!("{name}.{}", if host == "1" { 2 } else { 1 })), Instant::now());
    loop {
        if let Some(note) = fs::read_to_string(&theirs).unwrap_or_default().strip_suffix('\n') {
            return note.to_owned();
        }
        assert!(start.elapsed() < 4 * TIMEOUT, "the other host has not come to {name}");
        thread::sleep(Duration::from_millis(20));
    }
}

fn every_protocol(transport: &str) -> Device<Card> {
    let device = Device::new(Card::first().unwrap()).unwrap();
    let context = on_device(transport, &device, true).keepalive(KEEPALIVE).build().unwrap();
    let worker = context.worker().unwrap();
    let peer = swap_notes(transport, &worker.address().to_string()).parse().unwrap();
    let endpoint = worker.connect(&peer).unwrap();
    tags_and_streams(&worker, &endpoint);

    let window = context.map_window(vec![0; 8 + LONG], Rights::ReadWrite).unwrap();
    endpoint.send_blocking(1, window.key(), TIMEOUT).unwrap();
    let (_, key) = worker.recv(1, Vec::with_capacity(1024)).wait_timeout(TIMEOUT).unwrap();
    let remote = endpoint.remote_window(&key).unwrap();
    remote.put_blocking(8, &pattern(1, LONG), TIMEOUT).unwrap();
    endpoint.fence();
    assert!(remote.get(8, LONG, vec![0; LONG]).wait_timeout(TIMEOUT).unwrap() == pattern(1, LONG));
    for count in 0..50 {
        assert_eq!(remote.fetch(0, Atomic::Add(1_u64)).wait_timeout(TIMEOUT), Ok(count));
    }

    let (arrivals, arrived) = std::sync::mpsc::channel();
    worker.set_handler(7, move |message| arrivals.send(message).unwrap());
    swap_notes(&format!("{transport}-handler"), "set");
    let send = endpoint.send_active(7, b"header", pattern(2, LONG));
    worker.handle_next_blocking(TIMEOUT).unwrap();
    let message = arrived.try_recv().unwrap();
    assert_eq!(message.header(), b"header");
    assert!(message.recv(vec![0; LONG]).wait_timeout(TIMEOUT).unwrap().1 == pattern(2, LONG));
    send.wait_timeout(TIMEOUT).unwrap();

    swap_notes(&format!("{transport}-done"), "done");
    endpoint.close(TIMEOUT).wait().unwrap();
    each_dials_the_other(transport, &context.worker().unwrap());
    swap_notes(&format!("{transport}-closed"), "closed");
    device
}

fn tags_and_streams(worker: &Worker, endpoint: &Endpoint) {
    let plan = || (100..).zip([0, 8, 3000, 70_000, LONG].repeat(5));
    let sends: Vec<_> = plan().map(|(tag, len)| endpoint.send(tag, pattern(tag, len))).collect();
    let write = endpoint.stream_send(pattern(3, LONG));
    for (tag, len) in plan() {
        let any = ucx_facade::Selector::ANY;
        let (envelope, bytes) =
            worker.recv(any, Vec::with_capacity(len)).wait_timeout(TIMEOUT).unwrap();
        assert!(envelope.tag == tag && bytes == pattern(tag, len), "message {tag}");
    }
    let (_, bytes) = endpoint.stream_recv(vec![0; LONG], Fill::All).wait_timeout(TIMEOUT).unwrap();
    assert!(bytes == write.wait_timeout(TIMEOUT).unwrap());
    sends.into_iter().for_each(|send| drop(send.wait_timeout(TIMEOUT).unwrap()));
}

fn each_dials_the_other(transport: &str, worker: &Worker) {
    let listener =
        worker.listen(SocketAddr::new(env::var("ADDR").unwrap().parse().unwrap(), 0)).unwrap();
    let server = swap_notes(&format!("{transport}-listener"), &listener.address().to_string());
    let to_server = worker.dial(server.parse().unwrap(), b"hello", TIMEOUT).unwrap();
    let send = to_server.send_sync(1, "dialled");
    let to_client = listener.next_blocking(TIMEOUT).unwrap().accept().unwrap();
    let (_, bytes) = worker.recv_from(&to_client, 1, vec![0; 8]).wait_timeout(TIMEOUT).unwrap();
    assert_eq!(bytes, send.wait_timeout(TIMEOUT).unwrap().as_bytes());
    swap_notes(&format!("{transport}-dialled"), "dialled");
}
