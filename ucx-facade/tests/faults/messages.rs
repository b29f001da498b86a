//! Messages at the edges: empty, too long for their buffer, withdrawn, vast, and remapped.

use std::ptr::null_mut;
use std::sync::Mutex;

use rustix::mm::{MapFlags, ProtFlags, mmap_anonymous, munmap};
use ucx_facade::raw::RawBuffer;
use ucx_facade::{Cancel, ErrorKind, Selector};

use crate::cast::{as_peer, with_peer};
use crate::common::{TIMEOUT, builder, on_transports, pattern};
use crate::traffic::{EAGER, FRAGMENTED, PROTOCOLS, RENDEZVOUS};
use crate::traffic::{assert_fails, outcome, receive, send};

on_transports!([shm, tcp, cards]:
    empty_messages_with_null_buffers_are_matched_like_any_other,
    a_short_buffer_gets_the_front_and_the_real_length,
    a_cancelled_send_is_never_received,
    memory_that_was_mapped_afresh_is_sent_with_its_current_bytes,
);

fn empty_messages_with_null_buffers_are_matched_like_any_other(transport: &str) {
    // SAFETY: there are no bytes.
    let null = unsafe { RawBuffer::new(null_mut(), 0) };
    if let Some((_parent, _worker, endpoint)) = as_peer(builder(transport)) {
        outcome(endpoint.send(1, null)).unwrap();
        send(&endpoint, 2, EAGER);
        outcome(endpoint.send_sync(3, null)).unwrap();
        return;
    }
    let (peer, worker, endpoint) = with_peer(builder(transport), "sender");
    for tag in [3, 1] {
        let (envelope, _) = outcome(worker.recv(tag, null)).unwrap();
        assert_eq!((envelope.tag, envelope.len, envelope.source), (tag, 0, endpoint.peer()));
    }
    receive(&worker, &endpoint, 2, EAGER);
    peer.finish();
}

fn a_short_buffer_gets_the_front_and_the_real_length(transport: &str) {
    let rooms = |len| [0, 1, len / 2, len - 1].map(|room| (len, room));
    let cases = || PROTOCOLS.into_iter().flat_map(rooms).flat_map(|c| [(c, false), (c, true)]);
    if let Some((mut parent, _worker, endpoint)) = as_peer(builder(transport)) {
        for ((len, _), _) in cases() {
            parent.lines.expect("send");
            send(&endpoint, 1, len);
            send(&endpoint, 2, len);
        }
        return;
    }
    let (mut peer, worker, endpoint) = with_peer(builder(transport), "sender");
    for ((len, room), unexpected) in cases() {
        let mut buffer = vec![0xee; len];
        if unexpected {
            peer.lines.say("send");
            worker.probe(1).wait_timeout(TIMEOUT).unwrap();
        }
        // SAFETY: the buffer is left alone until the receive is over.
        let request = worker.recv(1, unsafe { RawBuffer::new(buffer.as_mut_ptr(), room) });
        if !unexpected {
            peer.lines.say("send");
        }
        let error = request.wait_timeout(TIMEOUT).unwrap_err().error;

        assert_eq!((error.kind(), error.message_len()), (ErrorKind::Truncated, Some(len)));
        assert!(buffer[..room] == pattern(1, len)[..room], "{room} of {len}: the front is wrong");
        assert!(buffer[room..].iter().all(|&byte| byte == 0xee), "{room} of {len}: an overrun");
        receive(&worker, &endpoint, 2, len);
    }
    peer.finish();
}

fn a_cancelled_send_is_never_received(transport: &str) {
    if let Some((mut parent, worker, endpoint)) = as_peer(builder(transport)) {
        parent.lines.expect("cancelled");
        receive(&worker, &endpoint, 2, EAGER);
        assert_eq!(worker.try_probe(Selector::ANY), None);
        return assert_eq!(worker.unexpected_bytes(), 0);
    }
    let (mut peer, _worker, endpoint) = with_peer(builder(transport), "receiver");
    for len in [0, EAGER, FRAGMENTED, RENDEZVOUS] {
        let request = match len {
            RENDEZVOUS => endpoint.send(1, pattern(1, len)),
            _ => endpoint.send_sync(1, pattern(1, len)),
        };
        outcome(endpoint.flush()).unwrap();
        assert_ne!(request.cancel(), Cancel::TooLate);
        assert_fails(outcome(request), ErrorKind::Cancelled);
    }
    send(&endpoint, 2, EAGER);
    peer.lines.say("cancelled");
    peer.finish();
}

/// The sender is the peer, where no other test's thread can take the address while it is free.
fn memory_that_was_mapped_afresh_is_sent_with_its_current_bytes(transport: &str) {
    let messages = || (0..).zip(PROTOCOLS.repeat(4));
    if let Some((_parent, _worker, endpoint)) = as_peer(builder(transport)) {
        let (mut address, mut flags) = (null_mut(), MapFlags::PRIVATE);
        for (tag, len) in messages() {
            // SAFETY: the mapping replaces nothing, is ours alone, and stays until the send is over.
            unsafe {
                let access = ProtFlags::READ | ProtFlags::WRITE;
                address = mmap_anonymous(address, RENDEZVOUS, access, flags).unwrap();
                address.cast::<u8>().copy_from(pattern(tag, len).as_ptr(), len);
                outcome(endpoint.send(tag, RawBuffer::new(address.cast(), len))).unwrap();
                munmap(address, RENDEZVOUS).unwrap();
            }
            flags |= MapFlags::FIXED_NOREPLACE;
        }
        return;
    }
    let (peer, worker, endpoint) = with_peer(builder(transport), "sender");
    messages().for_each(|(tag, len)| receive(&worker, &endpoint, tag, len));
    peer.finish();
}

#[test]
#[ignore = "needs 11 GiB of memory"]
fn messages_of_2_and_5_gib_arrive_whole_on_shm() {
    send_vast_messages("shm");
}

#[test]
#[ignore = "needs 11 GiB of memory"]
fn messages_of_2_and_5_gib_arrive_whole_on_tcp() {
    send_vast_messages("tcp");
}

fn send_vast_messages(transport: &str) {
    const LENGTHS: [usize; 2] = [1 << 31, 5 << 30];
    const PIECE: usize = 1 << 20;
    static ONE_AT_A_TIME: Mutex<()> = Mutex::new(());
    if let Some((_parent, _worker, endpoint)) = as_peer(builder(transport)) {
        for len in LENGTHS {
            let mut data = Vec::with_capacity(len);
            (0..len / PIECE).for_each(|n| data.extend_from_slice(&pattern(n as u64, PIECE)));
            endpoint.send_blocking(1, &data, 10 * TIMEOUT).unwrap();
        }
        return;
    }
    let _memory = ONE_AT_A_TIME.lock();
    let (peer, worker, endpoint) = with_peer(builder(transport), "sender");
    for len in LENGTHS {
        let request = worker.recv_from(&endpoint, 1, Vec::with_capacity(len));
        let (envelope, data) = request.wait_timeout(10 * TIMEOUT).unwrap();
        assert_eq!((envelope.len, data.len()), (len, len));
        for (n, piece) in (0..).zip(data.chunks(PIECE)) {
            assert!(piece == pattern(n, PIECE), "MiB {n} of {len} bytes is wrong");
        }
    }
    peer.finish();
}
