//! RC: who hears whom, retries, and when memory is touched.

use std::time::Duration;

use uct_ib::verbs::*;
use uct_ib_sim::Faults;

use crate::rig::{Post, RETRIES};
use crate::{FLUSHED, OK, each_seed};

#[test]
fn memory_is_read_late_unless_the_request_is_inline() {
    each_seed(|_, a, b| {
        let (mut ours, _theirs) = a.pair(b, RETRIES);
        a.post(&mut ours, Post::write(1, a.put(0, "old"), b.place(0)));
        a.post(&mut ours, Post::write(2, a.put(0, "old"), b.place(3)).inline());
        a.put(0, "new");
        assert_eq!((a.outcomes(2), b.text(0, 6)), (vec![(1, OK), (2, OK)], "newold".into()));
    });
}

#[test]
fn ends_that_do_not_match_are_silent_for_the_whole_retry_time() {
    let changes: [fn(&mut Connection, Location); 3] = [
        |connection, _| connection.qp.0 ^= 1,
        |connection, _| connection.psn.0 += 1,
        |connection, elsewhere| connection.location = elsewhere,
    ];
    for change in changes {
        each_seed(|sim, a, b| {
            let (mut ours, mut theirs) = (a.unconnected(), b.unconnected());
            let mut wrong = a.connection(&ours);
            change(&mut wrong, b.verbs.port().location);
            a.connect(&mut ours, b.connection(&theirs), RETRIES);
            b.connect(&mut theirs, wrong, RETRIES);
            let start = sim.pace.now();
            a.post(&mut ours, Post::empty_write(1));
            assert_eq!(a.take(1)[0].status, Status::RETRIES_EXCEEDED);
            let beyond = sim.pace.now() - start - RETRIES.wait() * 8;
            assert!(beyond < Duration::from_micros(10), "{beyond:?}");
        });
    }
}

#[test]
fn ends_with_different_mtus_fail_at_the_first_long_message() {
    each_seed(|_, a, b| {
        let (mut ours, mut theirs) = (a.unconnected(), b.unconnected());
        a.connect(&mut ours, b.connection(&theirs), RETRIES);
        b.connect(&mut theirs, Connection { mtu: 256, ..a.connection(&ours) }, RETRIES);
        a.post(&mut ours, Post::write(1, a.segment(0, 256), b.place(0)));
        a.post(&mut ours, Post::write(2, a.segment(0, 257), b.place(0)));
        assert_eq!(a.outcomes(2), [(1, OK), (2, Status::REMOTE_INVALID)]);
    });
}

#[test]
fn a_request_beyond_the_longest_transfer_fails() {
    each_seed(|sim, _, b| {
        let mut a = sim.node_with(|port| port.max_transfer = 100);
        let (mut ours, _theirs) = a.pair(b, RETRIES);
        a.post(&mut ours, Post::read(1, a.segment(0, 100), b.place(0)));
        a.post(&mut ours, Post::read(2, a.segment(0, 101), b.place(0)));
        assert_eq!(a.outcomes(2), [(1, OK), (2, Status::LOCAL_LENGTH)]);
    });
}

#[test]
fn senders_that_wait_for_receives_cost_no_events_and_all_get_their_turn() {
    each_seed(|sim, a, b| {
        let mut pairs: Vec<_> = (0..4).map(|_| a.pair(b, RETRIES)).collect();
        for (id, (ours, _)) in (0..).zip(&mut pairs) {
            a.post(ours, Post::send(id, a.put(0, "x")));
        }
        sim.pace.pause();
        assert_eq!((sim.fabric.next_due(), a.verbs.stats().rnr_retries), (None, 4));
        // Whichever is first in line, one that has gone must not use up the others' turn.
        drop(pairs.remove(0).0);
        for id in 10..13 {
            b.share(id, 0, 8).unwrap();
            assert_eq!(b.outcomes(1), [(id, OK)]);
        }
        assert_eq!(a.drain().iter().filter(|sent| sent.status == OK).count(), 3);
    });
}

#[test]
fn a_waiting_sender_notices_every_way_of_losing_its_peer() {
    for way in 0..8 {
        each_seed(|sim, a, b| {
            let (mut ours, mut theirs) = a.pair(b, RETRIES);
            a.post(&mut ours, Post::send(1, a.put(0, "x")));
            sim.pace.pause();
            match way {
                0 => drop(theirs),
                1 => b.verbs.modify(&mut theirs, Transition::Error).unwrap(),
                2 => b.verbs.modify(&mut theirs, Transition::Reset).unwrap(),
                3 => b.verbs.kill(),
                4 => b.verbs.fail_fatally(),
                5 => b.verbs.set_port_down(true),
                6 => a.verbs.set_port_down(true),
                _ => sim.fabric.set_cut(&a.verbs, &b.verbs, true),
            }
            assert_eq!(a.outcomes(1), [(1, Status::RETRIES_EXCEEDED)], "way {way}");
        });
    }
}

#[test]
fn delayed_messages_keep_their_order_and_complete_after_their_receives() {
    let lags = each_seed(|sim, a, b| {
        sim.fabric.set_faults(Faults::new().reliable_delay(0.3, Duration::from_millis(1)));
        let (mut ours, _theirs) = a.pair(b, RETRIES);
        let start = sim.pace.now();
        for id in 0..16 {
            b.share(id, id as usize, 1).unwrap();
            a.post(&mut ours, Post::send(id, a.put(id as usize, [id as u8])));
        }
        let (mut sent, mut received, mut lag) = (0, 0, 0);
        sim.pace.until(|| {
            (sent, received) = (sent + a.drain().len(), received + b.drain().len());
            lag = lag.max(received.checked_sub(sent).expect("a send completes too early"));
            (sent == 16).then_some(())
        });
        assert_eq!((sent, b.bytes(0, 16)), (16, (0..16).collect()));
        assert!(sim.pace.now() - start > Duration::from_micros(100));
        lag
    });
    assert!(lags.last() > Some(&1));
}

#[test]
fn only_an_unfenced_request_overtakes_a_read() {
    let race = |fenced: bool| {
        each_seed(|_, a, b| {
            let (mut ours, _theirs) = a.pair(b, RETRIES);
            b.put(0, "old");
            let write = Post::write(2, a.put(8, "new"), b.place(0));
            let write = if fenced { write.fenced() } else { write };
            a.try_post(&mut ours, &[Post::read(1, a.segment(0, 3), b.place(0)), write]).unwrap();
            assert_eq!(a.outcomes(2), [(1, OK), (2, OK)]);
            a.text(0, 3)
        })
    };
    assert_eq!(race(false), ["new", "old"]);
    assert_eq!(race(true), ["old"]);
}

#[test]
fn remote_keys_are_checked_when_the_request_arrives() {
    for way in 0..3 {
        each_seed(|_, a, b| {
            let (mut ours, _theirs) = a.pair(b, RETRIES);
            let (region, keys) = b.register(0, 8, Access::all()).unwrap();
            let key = [keys.remote, RemoteKey(b.keys.local.0), a.keys.remote][way];
            a.post(&mut ours, Post::write(1, a.put(0, "x"), RemotePlace { key, ..b.place(0) }));
            a.post(&mut ours, Post::empty_write(2).unsignalled());
            drop(region);
            let _successor = b.register(0, 8, Access::all()).unwrap();
            assert_eq!(a.outcomes(2), [(1, Status::REMOTE_ACCESS), (2, FLUSHED)]);
            assert_eq!(b.text(0, 1), ".");
        });
    }
}

#[test]
fn a_read_of_memory_that_is_gone_gives_junk() {
    each_seed(|_, a, b| {
        let (mut ours, _theirs) = a.pair(b, RETRIES);
        // Unlike one that was unmapped, the second page cannot be mapped by a test that runs alongside.
        let span = Span::new(4096, 64).unwrap();
        // SAFETY: peers only read.
        let (_region, keys) = unsafe { b.verbs.register(span, Access::REMOTE_READ) }.unwrap();
        let place = RemotePlace { address: 4096, key: keys.remote };
        a.post(&mut ours, Post::read(1, a.segment(0, 64), place));
        assert_eq!(a.outcomes(1), [(1, OK)]);
        assert!(!a.bytes(0, 64).contains(&0));
        assert_eq!(a.text(64, 1), ".");
    });
}

#[test]
fn a_lost_acknowledgement_is_repeated_or_fails_a_request_that_has_run() {
    for heals in [false, true] {
        let statuses = each_seed(|sim, a, b| {
            let (mut ours, _theirs) = a.pair(b, RETRIES);
            (8..10).for_each(|id| b.share(id, 0, 8).unwrap());
            a.post(&mut ours, Post::send(1, a.put(0, "x")));
            assert_eq!(b.take(1).len(), 1);
            sim.fabric.set_cut(&a.verbs, &b.verbs, true);
            sim.pace.pass(RETRIES.wait() * 3);
            sim.fabric.set_cut(&a.verbs, &b.verbs, !heals);
            let status = a.take(1)[0].status;
            assert_eq!(b.settle(0), []);
            status.0
        });
        // Some complete at the very moment of their arrival, before the cut.
        assert_eq!(statuses, if heals { &[OK.0][..] } else { &[OK.0, Status::RETRIES_EXCEEDED.0] });
    }
}

#[test]
fn a_queue_pair_can_be_its_own_peer_and_fail_itself() {
    each_seed(|_, a, _| {
        let mut qp = a.unconnected();
        let itself = a.connection(&qp);
        a.connect(&mut qp, itself, RETRIES);
        a.post(&mut qp, Post::write(1, a.put(0, "abc"), a.place(1)));
        assert_eq!((a.outcomes(1), a.text(0, 4)), (vec![(1, OK)], "aabc".into()));
        a.post(&mut qp, Post::read(2, a.segment(0, 1), RemotePlace::default()));
        assert_eq!(a.outcomes(1), [(2, FLUSHED)]);
    });
}
