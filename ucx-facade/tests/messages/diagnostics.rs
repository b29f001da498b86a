//! Explanations, dumps and counters.

use std::net::SocketAddr;

use ucx_facade::{Fill, Selector, Worker};

use crate::common::{TIMEOUT, builder, on_transports, progress_until, worker};
use crate::pair::{FRAGMENTED, LONG, Pair, SHORT, room, stepped};

on_transports!([shm, tcp, rc]:
    a_dump_lists_receives_messages_and_sends_that_wait,
    the_counters_of_two_peers_agree,
);

#[track_caller]
fn assert_has(text: impl ToString, parts: &[&str]) {
    let text = text.to_string();
    parts.iter().for_each(|part| assert!(text.contains(part), "{part:?} is not in:\n{text}"));
}

#[test]
fn an_endpoint_says_why_it_has_its_transport_and_no_other() {
    let ours = worker("all");
    let explain = |theirs: &Worker| ours.connect(theirs.address()).unwrap().explain();
    let near = worker("all");
    assert_has(
        explain(&near),
        &[
            &format!("endpoint to worker {} over shm\n", near.id()),
            "\n  0 to 16384 bytes: eager, in one piece\n  16385 to 262144 bytes: eager, in fragments",
            "\n  from 262145 bytes: rendezvous, copied through the transport, or read by the receiver",
            "\n  not self: unreachable: ",
            "\n  not tcp: it is no faster: ",
            "\n  not rc: unsupported: ",
            "\n  not dc: unsupported: it is used only if it is named",
        ],
    );
    assert_has(
        explain(&worker("tcp")),
        &[
            " over tcp\n",
            "bytes: rendezvous, sent from where it is",
            "not shm: the peer does not offer it",
        ],
    );
    assert_has(explain(&ours), &[" over self\n", "rendezvous, read by the receiver"]);
    let alone = worker("tcp");
    assert_has(
        alone.connect(near.address()).unwrap().explain(),
        &["not shm: unsupported: UCX_TLS leaves"],
    );
}

#[test]
fn a_client_and_its_server_explain_themselves_from_start_to_end() {
    let [client, server] = [(); 2].map(|()| stepped("shm,tcp").build().unwrap().worker().unwrap());
    let listener = server.listen(SocketAddr::from(([127, 0, 0, 1], 0))).unwrap();
    let dialled = client.dial(listener.address(), b"", TIMEOUT).unwrap();
    assert_has(dialled.explain(), &[&format!("{} has no transport", listener.address())]);
    let mut request = None;
    progress_until(&[&client, &server], || {
        request = listener.try_next();
        request.is_some()
    });
    let accepted = request.unwrap().accept().unwrap();
    progress_until(&[&client, &server], || dialled.transport().and(accepted.transport()).is_some());
    assert_has(dialled.explain(), &[" over shm\n", "not tcp: the peer has chosen"]);
    assert_has(accepted.explain(), &[" over shm\n", "not tcp: it is no faster"]);
    drop(listener);
    _ = server.close(std::time::Duration::ZERO).wait();
    progress_until(&[&client], || dialled.error().is_some());
    assert_has(accepted.explain(), &["\n  ended: "]);
    assert_has(dialled.explain(), &[&format!("\n  ended: {}", dialled.error().unwrap())]);
}

fn a_dump_lists_receives_messages_and_sends_that_wait(transport: &str) {
    let pair = Pair::stepped(transport);
    assert_has(pair.receiver.dump(), &["no receive, message or link waits"]);
    let back = pair.reversed();
    let _receives = [
        pair.receiver.recv(0x10, room(64)),
        pair.receiver.recv_from(&back.endpoint, Selector::masked(0xa00, 0xf00), room(8)),
    ];
    let _read = back.endpoint.stream_recv(room(8), Fill::All);
    let _sends = [pair.send(0x20, SHORT), pair.send(0x21, LONG)];
    pair.barrier();
    back.barrier();

    let (sender, receiver) = (pair.sender.id(), pair.receiver.id());
    let expected = format!(
        "
  posted receives:
    tag 0x10 from anyone, up to 64 bytes
    tag 0xa00 under mask 0xf00 from worker {sender}, up to 8 bytes
  unexpected messages:
    tag 0x20 from worker {sender}, {SHORT} bytes
    tag 0x21 from worker {sender}, {LONG} bytes, still with the sender
  streams that reads wait for:
    1 read from worker {sender}
  messages by peer:
    worker {sender}: sent 1 (0 bytes), arrived 4 ({} bytes)",
        SHORT + LONG
    );
    assert_has(pair.receiver.dump(), &[&expected]);
    let waiting = format!("open; 1 send that no receive has matched (tag 0x21, {LONG} bytes)");
    assert_has(pair.sender.dump(), &[&format!("to worker {receiver} over {transport}: {waiting}")]);

    let _close = pair.endpoint.close(TIMEOUT);
    assert_has(
        pair.sender.dump(),
        &["closing 1", ": closing, once the peer has everything; 1 send"],
    );
}

#[test]
fn a_dump_is_short_however_much_waits_and_tells_of_flow_control() {
    let pair = Pair::with("shm", stepped("shm").unexpected_budget(0));
    let _receives: Vec<_> = (1000..2000).map(|tag| pair.receiver.recv(tag, room(0))).collect();
    let _sends: Vec<_> = (0..100).map(|tag| pair.send(tag, 4000)).collect();
    assert_has(pair.sender.dump(), &["operations queued for "]);
    pair.barrier();

    let dump = pair.receiver.dump().to_string();
    assert!(dump.lines().count() < 50, "{dump}");
    let oldest = "posted receives:\n    tag 0x3e8 ";
    assert_has(dump, &[oldest, "and 984 more", "and 84 more", "so the peer keeps further ones"]);
    assert_has(pair.sender.dump(), &["so all sends wait for receives"]);
}

fn the_counters_of_two_peers_agree(transport: &str) {
    let pair = Pair::with(transport, builder(transport));
    let (other, lengths) = (pair.another_sender(), [0, 8, SHORT, FRAGMENTED, LONG]);
    pair.receiver.set_handler(1, |message| drop(message.recv(room(LONG))));
    for len in lengths {
        let (receive, send) = (pair.receiver.recv(1, room(len)), pair.send(1, len));
        let active = pair.endpoint.send_active(1, b"", vec![0; len]);
        pair.succeed(send);
        pair.succeed(receive);
        pair.succeed(active);
    }
    pair.barrier();
    other.barrier();

    let with = |worker: &Worker, peer: &Worker| {
        let counters = worker.counters().into_iter().find(|it| it.peer == peer.id()).unwrap();
        [
            counters.messages_sent,
            counters.bytes_sent,
            counters.messages_arrived,
            counters.bytes_arrived,
        ]
    };
    // Each barrier is an empty message.
    let (messages, bytes) =
        (2 * lengths.len() as u64 + 2, 2 * lengths.iter().sum::<usize>() as u64);
    assert_eq!(with(&pair.sender, &pair.receiver), [messages, bytes, 0, 0]);
    assert_eq!(with(&pair.receiver, &pair.sender), [0, 0, messages, bytes]);
    assert_eq!(with(&pair.receiver, &other.sender), [0, 0, 1, 0]);
}
