//! Streams between two workers in memory.

use ucp_am::{Fill, Streams};
use ucp_core::testing::{ATTRIBUTES, Request, Rig, Side};
use ucp_core::{Direction, Limits};
use uct_api::{Error, ErrorKind, PairId};

fn write(side: &mut Side<Streams>, bytes: &[u8]) -> Request {
    // SAFETY: each test keeps its rig for as long as its requests.
    unsafe {
        side.start(Direction::Out, bytes, |side, op| {
            side.protocols.write(&mut side.core, side.ep, op, 0)
        })
    }
}

fn read(side: &mut Side<Streams>, number: u32, len: usize) -> Request {
    let pair = PairId { number, ..side.core.endpoints.get(side.ep).unwrap().pair() };
    // SAFETY: as in `write`.
    unsafe {
        side.start(Direction::In, &vec![0; len], |side, op| {
            side.protocols.read(&mut side.core, pair, op, Fill::All, None)
        })
    }
}

#[test]
fn a_writer_waits_for_its_reader_and_a_flush_for_the_writer() {
    let mut limits = Limits::default();
    limits.unexpected_bytes = 128 << 10;
    let mut rig = Rig::with(ATTRIBUTES, limits, Streams::default);
    let bytes: Vec<u8> = (0..1_000_000).map(|at| (at % 251) as u8).collect();
    let write = write(&mut rig.a, &bytes);
    // SAFETY: as in `write`.
    let flush = unsafe { rig.a.start(Direction::None, &[], Side::flush) };
    rig.settle();
    assert!(rig.b.core.endpoints.held_bytes() < 256 << 10);
    assert_eq!([write.outcome(), flush.outcome()], [None; 2]);
    let read = read(&mut rig.b, 0, bytes.len());
    rig.settle();
    assert!(read.received() == bytes);
    assert_eq!([write.outcome(), flush.outcome()], [Some(Ok(())); 2]);
}

#[test]
fn only_its_own_pair_gets_the_bytes_and_a_cancelled_read_gives_them_back() {
    let mut rig = Rig::new(Streams::default);
    let (other, cancelled) = (read(&mut rig.b, 1, 2), read(&mut rig.b, 0, 9));
    write(&mut rig.a, b"abc");
    rig.settle();
    assert!(rig.b.cancel(&cancelled));
    assert_eq!((other.outcome(), read(&mut rig.b, 0, 3).received()), (None, &b"abc"[..]));
}

#[test]
fn the_bytes_come_before_the_end_which_is_an_error_unless_the_writer_shut_down() {
    for (shuts_down, end) in [(true, Ok(())), (false, Err(ErrorKind::Reset))] {
        let mut rig = Rig::new(Streams::default);
        write(&mut rig.a, b"last");
        if shuts_down {
            rig.a.protocols.shut_down(&mut rig.a.core, rig.a.ep);
        }
        rig.settle();
        rig.b.kill(Error::new(ErrorKind::Reset, "gone"));
        assert_eq!(read(&mut rig.b, 0, 9).received(), b"last");
        assert_eq!(read(&mut rig.b, 0, 9).outcome(), Some(end));
    }
}
