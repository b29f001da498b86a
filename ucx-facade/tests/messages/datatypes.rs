//! Iov and generic datatypes, and buffers that the library allocates.

use std::cell::RefCell;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::rc::Rc;
use std::sync::Arc;

use ucx_facade::{Endpoint, Error, ErrorKind, Fill, Iov, Pack, Packed, RecvBuffer, SendBuffer};
use ucx_facade::{RecvRequest, SendRequest};
use ucx_facade::{Unpack, Unpacking};

use crate::common::{on_transports, pattern};
use crate::pair::{LENGTHS, LONG, Pair, SHORT, assert_intact, failure, room};

on_transports!([shm, tcp, loopback, device, rdma]:
    every_pairing_works_in_every_protocol,
    a_state_is_finished_once_on_every_path,
    a_failing_pack_or_unpack_function_fails_only_its_operation,
    allocated_buffers_are_sent_and_received_like_any_other,
);

const BROKEN: Error = Error::new(ErrorKind::InvalidInput, "this datatype fails on purpose");

/// Keeps its bytes inverted, and packs them in odd pieces. The count of `states` shows its drop.
#[derive(Debug)]
struct Inverted {
    bytes: Vec<u8>,
    fault: Option<fn() -> Result<usize, Error>>,
    _state: Arc<()>,
}

fn inverted(bytes: &[u8], states: &Arc<()>) -> Inverted {
    Inverted {
        bytes: bytes.iter().map(|byte| !byte).collect(),
        fault: None,
        _state: states.clone(),
    }
}

impl Pack for Inverted {
    fn packed_len(&self) -> usize {
        self.bytes.len()
    }

    fn pack(&mut self, offset: usize, piece: &mut [u8]) -> Result<usize, Error> {
        let pairs = piece.iter_mut().zip(&self.bytes[offset..]).take(9973);
        let count = pairs.map(|(to, from)| *to = !from).count();
        self.fault.map_or(Ok(count), |fault| fault())
    }
}

impl Unpack for Inverted {
    fn capacity(&self) -> usize {
        self.bytes.len()
    }

    fn unpack(&mut self, offset: usize, piece: &[u8]) -> Result<(), Error> {
        self.bytes[offset..].iter_mut().zip(piece).for_each(|(to, from)| *to = !from);
        self.fault.map_or(Ok(()), |fault| fault().map(drop))
    }
}

/// `bytes` in entries of many lengths, with empty ones among them.
fn iov(bytes: &[u8], cut: usize) -> Iov<Vec<u8>> {
    let entries = bytes.chunks(cut).flat_map(|chunk| {
        let (front, back) = chunk.split_at(chunk.len() / 3);
        [&[], front, &[], &[], back].map(<[u8]>::to_vec)
    });
    Iov::new(entries.chain([Vec::new()]))
}

#[derive(Clone, Copy, Debug)]
pub(crate) enum Way {
    Tag,
    SyncTag,
    Active,
    Stream,
}

pub(crate) fn with_reader(transport: &str) -> (Pair, Endpoint) {
    let pair = Pair::stepped(transport);
    let reader = pair.reader();
    (pair, reader)
}

/// Starts both ends of a message. The endpoint is the one that reads the stream.
pub(crate) fn start<S: SendBuffer, R: RecvBuffer>(
    (pair, reader): &(Pair, Endpoint),
    way: Way,
    source: S,
    target: R,
) -> (SendRequest<S>, RecvRequest<R>) {
    let (endpoint, receiver) = (&pair.endpoint, &pair.receiver);
    match way {
        Way::Tag => (endpoint.send(1, source), receiver.recv(1, target)),
        Way::SyncTag => (endpoint.send_sync(1, source), receiver.recv(1, target)),
        Way::Stream => (endpoint.stream_send(source), reader.stream_recv(target, Fill::All)),
        Way::Active => {
            let slot = Rc::new(RefCell::new(None));
            let kept = slot.clone();
            receiver.set_handler(1, move |message| drop(kept.replace(Some(message))));
            let send = endpoint.send_active(1, b"header", source);
            pair.until(|| slot.borrow().is_some());
            (send, slot.take().unwrap().recv(target))
        }
    }
}

pub(crate) fn carry<R: RecvBuffer>(
    pair: &(Pair, Endpoint),
    way: Way,
    source: impl SendBuffer,
    target: R,
) -> R {
    let (send, receive) = start(pair, way, source, target);
    pair.0.succeed(send);
    pair.0.succeed(receive).1
}

pub(crate) const WAYS: [Way; 4] = [Way::Tag, Way::SyncTag, Way::Active, Way::Stream];

fn every_pairing_works_in_every_protocol(transport: &str) {
    fn into_each<S: SendBuffer>(
        pair: &(Pair, Endpoint),
        way: Way,
        len: usize,
        source: impl Fn() -> S,
    ) {
        assert_intact(&carry(pair, way, source(), room(len)), 1, len);
        let scattered =
            carry(pair, way, source(), Unpacking::new(iov(&vec![0; len], 70_001)).unwrap());
        assert_intact(&scattered.into_inner().into_entries().concat(), 1, len);
        let generic = Unpacking::new(inverted(&vec![0; len], &Arc::new(()))).unwrap();
        let generic = carry(pair, way, source(), generic).into_inner();
        assert_intact(&inverted(&generic.bytes, &Arc::new(())).bytes, 1, len);
    }
    let pair = with_reader(transport);
    for way in WAYS {
        for len in [0].into_iter().chain(LENGTHS) {
            println!("{way:?}, {len} bytes");
            let bytes = pattern(1, len);
            into_each(&pair, way, len, || bytes.clone());
            into_each(&pair, way, len, || Packed::new(iov(&bytes, 37)).unwrap());
            into_each(&pair, way, len, || Packed::new(inverted(&bytes, &Arc::new(()))).unwrap());
        }
    }
    pair.0.assert_drained();
}

fn a_state_is_finished_once_on_every_path(transport: &str) {
    let (pair, states) = (Pair::stepped(transport), Arc::new(()));
    let source = |len| Packed::new(inverted(&pattern(1, len), &states)).unwrap();
    let target = |len| Unpacking::new(inverted(&vec![0; len], &states)).unwrap();
    let assert_open = |count: usize| pair.until(|| Arc::strong_count(&states) == 1 + count);
    for len in LENGTHS {
        drop(pair.endpoint.send(1, source(len)));
        let truncated = pair.finish(pair.receiver.recv(1, target(10))).unwrap_err();
        assert_eq!(truncated.error.message_len(), Some(len));
        assert!(
            truncated
                .buffer
                .into_inner()
                .bytes
                .iter()
                .map(|b| !b)
                .eq(pattern(1, len)[..10].to_vec())
        );
        drop(pair.receiver.recv(2, target(len)));
        assert_open(0);
    }
    let (cancelled, cut_off) =
        (pair.endpoint.send(3, source(LONG)), pair.endpoint.send(4, source(LONG)));
    cancelled.cancel();
    assert_eq!(failure(pair.finish(cancelled)), ErrorKind::Cancelled);
    drop(cut_off);
    pair.barrier();
    assert_open(1);
    pair.succeed(pair.endpoint.force_close());
    assert_open(0);
}

fn a_failing_pack_or_unpack_function_fails_only_its_operation(transport: &str) {
    let (pair, states) = (Pair::stepped(transport), Arc::new(()));
    let faulty = |fault| Inverted { fault: Some(fault), ..inverted(&[0; SHORT], &states) };
    assert_eq!(Packed::new(faulty(|| Err(BROKEN))).unwrap_err().error, BROKEN);
    assert_eq!(failure(Packed::new(faulty(|| Ok(0)))), ErrorKind::InvalidInput);
    assert_eq!(failure(Packed::new(faulty(|| Ok(SHORT + 1)))), ErrorKind::InvalidInput);

    let receive = |fault| {
        drop(pair.send(1, SHORT));
        pair.finish(pair.receiver.recv(1, Unpacking::new(faulty(fault)).unwrap()))
            .map_err(Error::from)
    };
    assert_eq!(receive(|| Err(BROKEN)).unwrap_err(), BROKEN);
    assert!(catch_unwind(AssertUnwindSafe(|| receive(|| panic!("on purpose")))).is_err());
    assert_eq!(Arc::strong_count(&states), 1);
    pair.assert_drained();
}

fn allocated_buffers_are_sent_and_received_like_any_other(transport: &str) {
    let pair = with_reader(transport);
    // Each round's buffers take the descriptors of the last round's.
    for (seed, len) in (0..).zip([0, SHORT, LONG, LONG, 9 << 20, LONG]) {
        let [mut source, target] = [(); 2].map(|()| pair.0.context.allocate_buffer(len).unwrap());
        assert!(source.iter().all(|&byte| byte == 0));
        source.copy_from_slice(&pattern(seed, len));
        assert_intact(&carry(&pair, Way::Tag, source, target), seed, len);
    }
}
