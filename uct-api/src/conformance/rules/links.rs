//! How links begin.

use super::{expect_numbered, numbered, pattern};
use crate::conformance::{Node, Rig, Subject};
use crate::{Attributes, Hello, Identity, Remote, Secret, Ticket, WorkerId};

/// The name, the address and the attributes are within their limits, and do not change.
pub fn attributes_are_sane(subject: &Subject) {
    let name = subject.component.name();
    assert!(name.is_ascii() && (1..=32).contains(&name.len()), "the name is {name:?}");
    let (mut rig, a, b) = Rig::pair(subject);
    let (attributes, address) = (rig.peek(a).attributes(), rig.address(a));
    assert!(attributes.max_message >= Attributes::MIN_MESSAGE);
    assert!(attributes.bandwidth > 0);
    assert!(address.len() <= 1024);
    rig.link(a, b);
    assert_eq!(format!("{attributes:?}"), format!("{:?}", rig.peek(a).attributes()));
    assert_eq!(address, rig.address(a));
}

/// Each connect gives one `incoming`, with the worker's id and its ticket.
pub fn hello_names_the_worker_and_ticket(subject: &Subject) {
    let (mut rig, a, b) = Rig::pair(subject);
    let (identity, address, from) = (rig.identity(b), rig.address(b), rig.identity(a).id);
    let tickets = [Ticket::NONE, Ticket(u64::MAX), Ticket(0x0102_0304_0506_0708)];
    for ticket in tickets {
        rig.try_connect(a, Remote::new(identity, &address), ticket).expect("connect");
        rig.far_end(b, ticket);
    }
    rig.settle();
    let heard: Vec<_> = rig.recorder(b).incoming.iter().map(|(hello, _)| *hello).collect();
    assert_eq!(heard, tickets.map(|ticket| Hello::new(from, ticket)));
}

/// A link can be used at once: what it accepts arrives, and if it is busy it becomes writable.
pub fn sends_right_after_connect_arrive(subject: &Subject) {
    let (mut rig, a, b) = Rig::pair(subject);
    let (near, ticket) = rig.connect(a, b);
    for number in 0..100 {
        rig.send(near, &numbered(number, 40));
    }
    let far = rig.far_end(b, ticket);
    expect_numbered(&mut rig, far, 100, 40);
}

/// A worker's own address is as good as any other.
pub fn a_worker_connects_to_itself(subject: &Subject) {
    let mut rig = Rig::new(subject);
    let node = rig.add();
    for (near, far) in [rig.link(node, node), rig.link(node, node)] {
        rig.exchange(near, far);
        rig.drain(near);
        rig.failure(far);
    }
}

/// Without the right id and secret a link fails unreported, even beside a good link.
pub fn a_wrong_identity_opens_nothing(subject: &Subject) {
    let (mut rig, a, b) = Rig::pair(subject);
    let (right, address) = (rig.identity(b), rig.address(b));
    let mut secret = right.secret.to_bytes();
    secret[15] ^= 0x80;
    let id = WorkerId::new(right.id.get() ^ 1).expect("another bit is set");
    for good_links in 0..2 {
        for wrong in [Identity { secret: Secret::new(secret), ..right }, Identity { id, ..right }] {
            if let Ok(near) = rig.try_connect(a, Remote::new(wrong, &address), Ticket::NONE) {
                let _ = rig.try_send(near, &numbered(0, 8));
                let token = rig.flush(near);
                rig.failure(near);
                assert!(rig.completion(near, token).is_err(), "a flush succeeded");
                rig.drain(near);
            }
        }
        rig.settle();
        assert_eq!(rig.recorder(b).incoming.len(), good_links);
        let (near, far) = rig.link(a, b);
        rig.exchange(near, far);
    }
}

/// A damaged address gives an error or, if the damage does not matter, a link. It never hangs.
pub fn damaged_addresses_give_errors(subject: &Subject) {
    let (mut rig, a, b) = Rig::pair(subject);
    let address = rig.address(b);
    for at in 0..address.len() {
        try_address(&mut rig, a, b, &address[..at]);
        for bits in [0x01, 0xff] {
            let mut flipped = address.clone();
            flipped[at] ^= bits;
            try_address(&mut rig, a, b, &flipped);
        }
    }
    for len in [1, 7, 64, 1024, 5000] {
        try_address(&mut rig, a, b, &pattern(len as u64, len));
        try_address(&mut rig, a, b, &[address.clone(), vec![0xff; len]].concat());
    }
    let (near, far) = rig.link(a, b);
    rig.exchange(near, far);
}

fn try_address(rig: &mut Rig, from: Node, to: Node, address: &[u8]) {
    let (remote, ticket) = (Remote::new(rig.identity(to), address), Ticket(rig.serial()));
    let Ok(near) = rig.try_connect(from, remote, ticket) else { return };
    let token = rig.flush(near);
    if rig.completion(near, token).is_ok() {
        let far = rig.far_end(to, ticket);
        rig.drain(far);
    }
    rig.failure(near);
    rig.drain(near);
}

/// A link that the sink rejects fails, and so does its flush.
pub fn a_declined_link_fails(subject: &Subject) {
    let (mut rig, a, b) = Rig::pair(subject);
    for _ in 0..2 {
        rig.recorder(b).decline = true;
        let (near, _) = rig.connect(a, b);
        let _ = rig.try_send(near, &numbered(0, 8));
        let token = rig.flush(near);
        rig.failure(near);
        assert!(rig.completion(near, token).is_err(), "a flush succeeded");
        rig.drain(near);

        rig.recorder(b).decline = false;
        let (near, far) = rig.link(a, b);
        rig.exchange(near, far);
    }
}

/// Links between one pair keep their messages apart, and outlive each other.
pub fn links_are_independent(subject: &Subject) {
    let (mut rig, a, b) = Rig::pair(subject);
    let mut links: Vec<_> =
        [(a, b), (b, a), (a, b), (b, a), (a, b)].map(|(from, to)| rig.link(from, to)).into();
    while let Some((doomed, its_peer)) = links.pop() {
        for number in 0..20 {
            rig.send(doomed, &numbered(number, 99));
            rig.send(its_peer, &numbered(number, 99));
            for (len, &(near, _)) in links.iter().enumerate() {
                rig.send(near, &numbered(number, len));
            }
        }
        rig.drain(doomed);
        rig.failure(its_peer);
        for (len, &(near, far)) in links.iter().enumerate() {
            expect_numbered(&mut rig, far, 20, len);
            rig.exchange(near, far);
        }
    }
}

/// Two workers that connect to each other get two links, however their steps interleave.
pub fn simultaneous_connects_work(subject: &Subject) {
    for head_start in [0, 0, 0, 0, 1, 1, 1, 1, 2, 2, 3, 3] {
        let (mut rig, a, b) = Rig::pair(subject);
        let (from_a, ticket_a) = rig.connect(a, b);
        for _ in 0..head_start {
            rig.step();
        }
        let (from_b, ticket_b) = rig.connect(b, a);
        let (at_b, at_a) = (rig.far_end(b, ticket_a), rig.far_end(a, ticket_b));
        rig.exchange(from_a, at_b);
        rig.exchange(from_b, at_a);
    }
}

/// A new link works though the last one between the two workers ends at the same moment.
pub fn a_connect_survives_the_end_of_the_last_link(subject: &Subject) {
    for aborter_connects in [false, true] {
        let (mut rig, a, b) = Rig::pair(subject);
        let (old, _) = rig.link(a, b);
        rig.freeze(b);
        rig.drain(old);
        let (from, to) = if aborter_connects { (a, b) } else { (b, a) };
        let (near, ticket) = rig.connect(from, to);
        rig.thaw(b);
        let far = rig.far_end(to, ticket);
        rig.exchange(near, far);
    }
}

/// A worker that defers listening can connect, and is reached at its first address once published.
pub fn an_unpublished_worker_connects_and_keeps_its_address(subject: &Subject) {
    let Some((mut rig, a, b)) = super::two_workers(subject) else { return };
    let hidden = rig.add_with(&*subject.component, |params| params.defer_listen = true);
    let address = rig.address(hidden);
    let (near, far) = rig.link(hidden, a);
    rig.exchange(near, far);

    rig.transport(hidden).publish();
    rig.transport(hidden).publish();
    assert!(rig.peek(hidden).is_listening());
    assert_eq!(rig.address(hidden), address);
    let (near, far) = rig.link(b, hidden);
    rig.exchange(near, far);
}
