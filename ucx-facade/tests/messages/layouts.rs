//! Random layouts on both sides of a message, a put and a get, against a flat copy.

use std::ops::Range;

use fastrand::Rng;
use ucx_facade::{
    Blocks, Cancel, Endpoint, ErrorKind, Iov, Pipelined, RecvBuffer, Rights, SendBuffer,
};

use crate::common::{on_transports, pattern, seeded};
use crate::datatypes::{WAYS, Way, start, with_reader};
use crate::pair::{FRAGMENTED, LONG, Pair, SHORT, failure};

on_transports!([shm, tcp, loopback, device, rdma]:
    any_layout_arrives_as_a_flat_copy_would,
    any_layout_is_put_and_got_as_a_flat_copy_would,
    a_cancelled_receive_leaves_its_pieces_alone);

const GAP: u8 = 0xa5;

/// Where the bytes of a message lie in a larger buffer.
#[derive(Clone, Debug)]
struct Layout {
    ranges: Vec<Range<usize>>,
    extent: usize,
    /// Whether it is cut into buffers of their own, or goes through pack and unpack functions.
    form: Form,
}

#[derive(Clone, Copy, Debug)]
enum Form {
    Blocks,
    Iov,
    Pipelined,
}

impl Layout {
    /// Pieces of `len` bytes in all: some empty, some adjacent, sometimes evenly spaced or more than `IOV_MAX`.
    fn random(rng: &mut Rng, len: usize) -> Self {
        let longest =
            [len.div_ceil(3000), 100, 3000, 100_000, len][rng.usize(..5)].max(len / 20_000).max(1);
        let (is_even, mut ranges, mut extent, mut left) = (rng.bool(), Vec::new(), 0, len);
        while left > 0 {
            let (piece, gap) =
                if is_even { (longest, 5) } else { (rng.usize(..=longest), rng.usize(..3)) };
            let piece = if is_even || rng.u8(..8) > 0 { piece.min(left) } else { 0 };
            ranges.push(extent + gap..extent + gap + piece);
            extent += gap + piece;
            left -= piece;
        }
        if !is_even {
            rng.shuffle(&mut ranges);
        }
        Self { ranges, extent, form: [Form::Blocks, Form::Iov, Form::Pipelined][rng.usize(..3)] }
    }

    /// The larger buffer, with as much of `bytes` as fits in its place.
    fn spread(&self, bytes: &[u8]) -> Vec<u8> {
        let mut whole = vec![GAP; self.extent];
        for (at, &byte) in self.ranges.iter().cloned().flatten().zip(bytes) {
            whole[at] = byte;
        }
        whole
    }

    fn cut(&self, whole: &[u8]) -> Iov<Box<[u8]>> {
        Iov::new(self.ranges.iter().map(|range| whole[range.clone()].into()))
    }

    fn remote(&self) -> impl Iterator<Item = Range<u64>> {
        self.ranges.iter().map(|range| range.start as u64..range.end as u64)
    }

    /// Has `user` send `bytes` in this layout.
    fn send<U: Sender>(&self, bytes: &[u8], user: U) -> U::Output {
        let whole = self.spread(bytes);
        match self.form {
            Form::Blocks => user.send(Blocks::new(whole, self.ranges.clone())),
            Form::Iov => user.send(self.cut(&whole)),
            Form::Pipelined => user.send(Pipelined(self.cut(&whole))),
        }
    }

    /// Has `user` receive in this layout, and gives the larger buffer.
    fn receive(&self, user: impl Receiver) -> Vec<u8> {
        let whole = self.spread(&[]);
        match self.form {
            Form::Blocks => user.receive(Blocks::new(whole, self.ranges.clone())).into_inner(),
            Form::Iov => self.spread(&user.receive(self.cut(&whole)).into_entries().concat()),
            Form::Pipelined => {
                self.spread(&user.receive(Pipelined(self.cut(&whole))).0.into_entries().concat())
            }
        }
    }
}

trait Sender {
    type Output;

    fn send(self, buffer: impl SendBuffer) -> Self::Output;
}

trait Receiver {
    fn receive<R: RecvBuffer>(self, buffer: R) -> R;
}

/// One message. `S` is its source, once there is one.
struct Message<'a, S> {
    pair: &'a (Pair, Endpoint),
    way: Way,
    len: usize,
    target: (&'a Layout, usize),
    source: S,
}

impl Sender for Message<'_, ()> {
    type Output = Vec<u8>;

    fn send(self, source: impl SendBuffer) -> Vec<u8> {
        let Self { pair, way, len, target, .. } = self;
        target.0.receive(Message { pair, way, len, target, source })
    }
}

impl<S: SendBuffer> Receiver for Message<'_, S> {
    fn receive<R: RecvBuffer>(self, buffer: R) -> R {
        let (send, receive) = start(self.pair, self.way, self.source, buffer);
        self.pair.0.succeed(send);
        let (len, buffer) = match self.pair.0.finish(receive) {
            Ok((envelope, buffer)) => (Ok(envelope.len), buffer),
            Err(failed) => (Err(failed.error.message_len()), failed.buffer),
        };
        assert_eq!(len, if self.len <= self.target.1 { Ok(self.len) } else { Err(Some(self.len)) });
        buffer
    }
}

fn random_len(rng: &mut Rng) -> usize {
    let longest = [SHORT, 20_000, FRAGMENTED, LONG, 3 * LONG][rng.usize(..5)];
    rng.usize(..=longest)
}

fn any_layout_arrives_as_a_flat_copy_would(transport: &str) {
    let (pair, mut rng) = (with_reader(transport), seeded());
    for round in 0..48 {
        let (way, len) = (WAYS[round % 4], random_len(&mut rng));
        let capacity = match (way, rng.u8(..4)) {
            (Way::Stream, _) | (_, 2..) => len,
            (_, 0) => rng.usize(..=len),
            (_, 1) => len + random_len(&mut rng),
        };
        let (bytes, source, target) = (
            pattern(round as u64, len),
            Layout::random(&mut rng, len),
            Layout::random(&mut rng, capacity),
        );
        println!("{way:?}: {len} bytes as {:?} into {capacity} as {:?}", source.form, target.form);
        let got = source.send(
            &bytes,
            Message { pair: &pair, way, len, target: (&target, capacity), source: () },
        );
        assert!(got == target.spread(&bytes), "the buffer differs in round {round}");
    }
    pair.0.assert_drained();
}

struct Access<'a>(&'a Pair, &'a ucx_facade::RemoteWindow, &'a Layout);

impl Sender for Access<'_> {
    type Output = ();

    fn send(self, buffer: impl SendBuffer) {
        self.0.succeed(self.1.put_blocks(self.2.remote(), buffer, None));
    }
}

impl Receiver for Access<'_> {
    fn receive<R: RecvBuffer>(self, buffer: R) -> R {
        self.0.succeed(self.1.get_blocks(self.2.remote(), buffer, None))
    }
}

fn any_layout_is_put_and_got_as_a_flat_copy_would(transport: &str) {
    let (pair, mut rng) = (Pair::stepped(transport), seeded());
    for round in 0..24 {
        let len = random_len(&mut rng);
        let [source, places, target] = [(); 3].map(|()| Layout::random(&mut rng, len));
        println!(
            "{len} bytes from {:?} to {} places, and into {:?}",
            source.form,
            places.ranges.len(),
            target.form
        );
        let window = match round % 2 {
            0 => pair.context.map_window(vec![0; places.extent], Rights::ReadWrite),
            _ => pair.context.allocate_window(places.extent, Rights::ReadWrite),
        };
        let (window, bytes) = (window.unwrap(), pattern(round, len));
        window.write(0, &places.spread(&[])).unwrap();
        let remote = pair.endpoint.remote_window(window.key()).unwrap();

        source.send(&bytes, Access(&pair, &remote, &places));
        pair.endpoint.fence();
        let got = target.receive(Access(&pair, &remote, &places));
        assert!(got == target.spread(&bytes), "the buffer differs in round {round}");
        assert!(window.into_vec() == places.spread(&bytes), "the window differs in round {round}");
    }
    pair.succeed(pair.endpoint.flush());
}

fn a_cancelled_receive_leaves_its_pieces_alone(transport: &str) {
    struct Cancelled<'a>(&'a Pair);

    impl Receiver for Cancelled<'_> {
        fn receive<R: RecvBuffer>(self, buffer: R) -> R {
            let receive = self.0.receiver.recv(1, buffer);
            assert_eq!(receive.cancel(), Cancel::Cancelled);
            receive.wait().err().expect("it was cancelled").buffer
        }
    }

    impl Sender for Cancelled<'_> {
        type Output = ErrorKind;

        fn send(self, buffer: impl SendBuffer) -> ErrorKind {
            let send = self.0.endpoint.send_sync(1, buffer);
            send.cancel();
            failure(self.0.finish(send))
        }
    }

    let (pair, mut rng) = (Pair::stepped(transport), seeded());
    for _ in 0..12 {
        let len = random_len(&mut rng);
        let layout = Layout::random(&mut rng, len);
        assert!(layout.receive(Cancelled(&pair)).iter().all(|&byte| byte == GAP));
        assert_eq!(layout.send(&pattern(1, len), Cancelled(&pair)), ErrorKind::Cancelled);
    }
    pair.assert_drained();
}
