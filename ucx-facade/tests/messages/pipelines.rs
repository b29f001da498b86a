//! Values that are packed and unpacked while their message moves.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::thread::{self, ThreadId};
use std::time::Duration;

use ucx_facade::{Error, ErrorKind, Fill, Pack, Pipelined, Unpack};

use crate::common::{TIMEOUT, builder, on_transports};
use crate::datatypes::{WAYS, Way, start, with_reader};
use crate::pair::{LONG, Pair, SHORT, failure, room};

on_transports!([shm, tcp, loopback, device, rdma]:
    a_sender_stays_within_4_mib_of_the_unpack_function,
    a_failure_midway_ends_only_its_message,
    nothing_follows_a_part_of_a_write,
    a_dropped_receive_that_has_unpacked_fails_the_next);
on_transports!([shm, tcp]: the_functions_never_run_on_the_helper, futures_finish_with_no_other_call);

const HUGE: usize = 24 << 20;
const BROKEN: Error = Error::new(ErrorKind::InvalidInput, "this datatype fails on purpose");

/// Each byte follows from its offset. It packs only whole elements of 24 bytes, as MPI's datatypes may.
#[derive(Clone, Debug)]
struct Counting {
    len: usize,
    done: Arc<AtomicUsize>,
    thread: ThreadId,
    fault: Option<(usize, fn() -> Error)>,
}

fn counting(len: usize) -> Pipelined<Counting> {
    Pipelined(Counting { len, done: Arc::default(), thread: thread::current().id(), fault: None })
}

fn failing_at(offset: usize, fault: fn() -> Error) -> Pipelined<Counting> {
    Pipelined(Counting { fault: Some((offset, fault)), ..counting(LONG).0 })
}

fn byte_at(offset: usize) -> u8 {
    (offset % 251) as u8
}

impl Counting {
    fn go_on(&mut self, offset: usize, len: usize) -> Result<(), Error> {
        assert_eq!(
            (offset, thread::current().id()),
            (self.done.fetch_add(len, Relaxed), self.thread)
        );
        self.fault.filter(|fault| offset + len > fault.0).map_or(Ok(()), |fault| Err(fault.1()))
    }
}

impl Pack for Counting {
    fn packed_len(&self) -> usize {
        self.len
    }

    fn pack(&mut self, offset: usize, piece: &mut [u8]) -> Result<usize, Error> {
        let len =
            if offset + piece.len() == self.len { piece.len() } else { piece.len() / 24 * 24 };
        for (byte, offset) in piece[..len].iter_mut().zip(offset..) {
            *byte = byte_at(offset);
        }
        self.go_on(offset, len).map(|()| len)
    }
}

impl Unpack for Counting {
    fn capacity(&self) -> usize {
        self.len
    }

    fn unpack(&mut self, offset: usize, piece: &[u8]) -> Result<(), Error> {
        assert!(piece.iter().zip(offset..).all(|(&byte, offset)| byte == byte_at(offset)));
        self.go_on(offset, piece.len())
    }
}

fn a_sender_stays_within_4_mib_of_the_unpack_function(transport: &str) {
    let pair = with_reader(transport);
    for way in [Way::Tag, Way::Active] {
        let (source, target) = (counting(HUGE), counting(HUGE));
        let (packed, unpacked) = (source.0.done.clone(), target.0.done.clone());
        let (send, receive) = start(&pair, way, source, target);
        pair.0.until(|| {
            for _ in 0..20 {
                pair.0.sender.progress();
            }
            assert!(packed.load(Relaxed) - unpacked.load(Relaxed) <= 4 << 20);
            receive.is_complete()
        });
        pair.0.succeed(send);
        assert_eq!((receive.wait().unwrap().0.len, unpacked.load(Relaxed)), (HUGE, HUGE));
    }
}

fn a_failure_midway_ends_only_its_message(transport: &str) {
    let pair = with_reader(transport);
    let faults: [fn() -> Error; 2] = [|| BROKEN, || panic!("on purpose")];
    for (way, fault, offset) in WAYS.into_iter().flat_map(|way| {
        faults.into_iter().zip([0, LONG / 2]).map(move |(fault, offset)| (way, fault, offset))
    }) {
        let (send, receive) = start(&pair, way, counting(LONG), failing_at(offset, fault));
        pair.0.succeed(send);
        assert_eq!(failure(pair.0.finish(receive)), ErrorKind::InvalidInput);
        if !matches!(way, Way::Stream) {
            let (send, receive) = start(&pair, way, failing_at(offset, fault), room(LONG));
            assert_eq!(failure(pair.0.finish(send)), ErrorKind::InvalidInput);
            let error = pair.0.finish(receive).unwrap_err().error;
            assert!(error.to_string().contains("the sender's pack function has failed"), "{error}");
        }
    }
    pair.0.assert_drained();
    assert_eq!(pair.0.sender.open_requests() + pair.0.receiver.open_requests(), 0);
}

fn nothing_follows_a_part_of_a_write(transport: &str) {
    let (pair, reader) = with_reader(transport);
    let (broken, later) = (
        pair.endpoint.stream_send(failing_at(LONG / 2, || BROKEN)),
        pair.endpoint.stream_send("later"),
    );
    let (_, bytes) = pair.succeed(reader.stream_recv(room(LONG), Fill::All));
    assert!(
        (1..=LONG / 2).contains(&bytes.len())
            && bytes.iter().zip(0..).all(|(&byte, offset)| byte == byte_at(offset))
    );
    assert_eq!(
        (pair.finish(broken).unwrap_err().error, pair.finish(later).unwrap_err().error),
        (BROKEN, BROKEN)
    );
}

fn a_dropped_receive_that_has_unpacked_fails_the_next(transport: &str) {
    let pair = Pair::stepped(transport);
    for (len, is_given_back) in [(SHORT, true), (LONG, false)] {
        let (send, receive) =
            (pair.endpoint.send(1, counting(len)), pair.receiver.recv(1, counting(len)));
        pair.succeed(send);
        pair.until(|| receive.is_complete());
        drop(receive);
        let next = pair.finish(pair.receiver.recv(1, counting(len)));
        assert_eq!(
            next.map(|it| it.0.len).map_err(|it| it.error.kind()),
            if is_given_back { Ok(len) } else { Err(ErrorKind::Cancelled) }
        );
    }
    pair.assert_drained();
}

fn the_functions_never_run_on_the_helper(transport: &str) {
    let pair = Pair::new(transport);
    let (send, receive) =
        (pair.endpoint.send(1, counting(HUGE)), pair.receiver.recv(1, counting(HUGE)));
    for _ in 0..5 {
        pair.step(2);
        // Long enough for the helper to take both workers over. A call on its thread fails the message.
        thread::sleep(Duration::from_millis(10));
    }
    pair.succeed(send);
    assert_eq!(pair.succeed(receive).1.0.done.load(Relaxed), HUGE);
}

fn futures_finish_with_no_other_call(transport: &str) {
    let context = builder(transport).build().unwrap();
    let (sender, receiver) = (context.shared_worker().unwrap(), context.shared_worker().unwrap());
    let endpoint = sender.connect(receiver.address()).unwrap();
    let runtime = || tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
    thread::scope(|threads| {
        threads.spawn(|| {
            runtime().block_on(async {
                tokio::time::timeout(TIMEOUT, endpoint.send(1, counting(HUGE)))
                    .await
                    .unwrap()
                    .unwrap()
            })
        });
        let (envelope, _) = runtime().block_on(async {
            tokio::time::timeout(TIMEOUT, receiver.recv(1, counting(HUGE))).await.unwrap().unwrap()
        });
        assert_eq!(envelope.len, HUGE);
    });
}
