//! Byte streams.

use std::future::poll_fn;
use std::io::{self, Read, Write};
use std::pin::Pin;

use tokio::io::{AsyncReadExt, AsyncWriteExt};
use ucx_facade::{Cancel, Endpoint, ErrorKind, Fill, Stream};

use crate::common::{TIMEOUT, builder, on_transports, pattern, seeded};
use crate::pair::{BRIEFLY, LONG, Pair, SHORT, assert_intact, failure, room};

on_transports!([shm, tcp, loopback, rdma]:
    bytes_keep_their_order_however_they_are_cut,
    a_read_for_all_waits_and_gives_its_bytes_back_if_cancelled,
    an_unread_stream_holds_up_only_its_writer,
    a_shutdown_ends_the_stream_behind_its_bytes,
);
on_transports!([shm, tcp, rdma]:
    a_close_ends_the_stream_and_a_forced_one_fails_it,
    a_late_write_goes_on_from_a_copy_but_does_not_succeed,

    how_the_writer_ended_decides_what_a_late_reader_gets,
    unread_writes_do_not_keep_dropped_endpoints_from_closing,
    the_blocking_traits_copy_a_stream,
    the_futures_traits_copy_a_stream,
    tokio_echoes_both_ways_at_once,
);

/// Less than a long write.
const BUDGET: usize = 512 << 10;

/// The pair, and the receiver's endpoint to the sender.
fn stepped(transport: &str) -> (Pair, Endpoint) {
    let pair = Pair::with(transport, crate::pair::stepped(transport).unexpected_budget(BUDGET));
    let reader = pair.reader();
    (pair, reader)
}

#[track_caller]
fn read(pair: &Pair, reader: &Endpoint, len: usize, fill: Fill) -> Vec<u8> {
    let (envelope, bytes) = pair.succeed(reader.stream_recv(room(len), fill));
    assert_eq!((envelope.len, envelope.source), (bytes.len(), pair.sender.id()));
    bytes
}

fn bytes_keep_their_order_however_they_are_cut(transport: &str) {
    const LEN: usize = 20 << 20;
    let ((pair, reader), mut random) = (stepped(transport), seeded());
    let (all, mut written, mut seen) = (pattern(1, LEN), 0, Vec::new());
    while seen.len() < LEN {
        let len = random.usize(..1 << 20) >> random.usize(..20);
        if random.bool() || written == seen.len() {
            let piece = &all[written..LEN.min(written + len)];
            written += piece.len();
            drop(pair.endpoint.stream_send(piece.to_vec()));
        } else {
            let (len, fill) =
                (len.min(written - seen.len()), [Fill::Some, Fill::All][random.usize(..2)]);
            let bytes = read(&pair, &reader, len, fill);
            assert!(bytes.len() == len || fill == Fill::Some && !bytes.is_empty());
            seen.extend(bytes);
        }
        pair.step(random.usize(..3));
    }
    assert!(seen == all);
    pair.assert_drained();
}

fn a_read_for_all_waits_and_gives_its_bytes_back_if_cancelled(transport: &str) {
    let (pair, reader) = stepped(transport);
    let (first, second) =
        (reader.stream_recv(room(6), Fill::All), reader.stream_recv(room(2), Fill::All));
    pair.succeed(pair.endpoint.stream_send("abcd"));
    pair.barrier();
    assert!(!first.is_complete() && !second.is_complete());
    assert_eq!(first.cancel(), Cancel::Cancelled);
    assert_eq!(pair.succeed(second).1, b"ab");
    assert_eq!(
        failure(reader.stream_recv_blocking(&mut [0; 3], Fill::All, BRIEFLY)),
        ErrorKind::TimedOut
    );
    drop(reader.stream_recv(room(3), Fill::All));
    pair.succeed(pair.endpoint.stream_send("e"));
    assert_eq!(read(&pair, &reader, 3, Fill::All), b"cde");
}

fn an_unread_stream_holds_up_only_its_writer(transport: &str) {
    let (pair, reader) = stepped(transport);
    let (write, next) =
        (pair.endpoint.stream_send(pattern(1, LONG)), pair.endpoint.stream_send("no"));
    let flush = pair.endpoint.flush();
    for len in [SHORT, LONG] {
        let _send = pair.send(2, len);
        pair.expect(2, 2, len);
    }
    pair.succeed(pair.endpoint.send_active(1, b"", "no handler needed"));
    pair.barrier();
    assert!(!write.is_complete() && !flush.is_complete());
    assert!(pair.receiver.unexpected_bytes() <= BUDGET);
    assert_eq!((write.cancel(), next.cancel()), (Cancel::TooLate, Cancel::Cancelled));
    assert_intact(&read(&pair, &reader, LONG, Fill::All), 1, LONG);
    pair.succeed(flush);
    pair.assert_drained();
}

fn a_shutdown_ends_the_stream_behind_its_bytes(transport: &str) {
    let (pair, reader) = stepped(transport);
    drop(pair.endpoint.stream_send(pattern(1, LONG)));
    pair.endpoint.stream_shutdown();
    assert_eq!(failure(pair.endpoint.stream_send("late").wait()), ErrorKind::Closed);
    assert_intact(&read(&pair, &reader, LONG + 1, Fill::All), 1, LONG);
    assert_eq!([Fill::Some, Fill::All].map(|fill| read(&pair, &reader, 1, fill).len()), [0, 0]);
    pair.assert_drained();
}

fn a_close_ends_the_stream_and_a_forced_one_fails_it(transport: &str) {
    let (pair, reader) = stepped(transport);
    drop(pair.endpoint.stream_send(pattern(1, LONG)));
    let close = pair.endpoint.close(TIMEOUT);
    assert_intact(&read(&pair, &reader, LONG + 1, Fill::All), 1, LONG);
    pair.succeed(close);

    let (pair, reader) = stepped(transport);
    pair.succeed(pair.endpoint.stream_send("last"));
    pair.succeed(pair.endpoint.flush());
    pair.succeed(pair.endpoint.force_close());
    assert_eq!(read(&pair, &reader, 5, Fill::All), b"last");
    assert_eq!(failure(pair.finish(reader.stream_recv(room(1), Fill::Some))), ErrorKind::Reset);
}

fn how_the_writer_ended_decides_what_a_late_reader_gets(transport: &str) {
    let (pair, reader) = stepped(transport);
    let waiting = reader.stream_recv(room(1), Fill::Some);
    pair.succeed(pair.endpoint.close(TIMEOUT));
    assert_eq!(pair.succeed(waiting).1, [], "the writer closed without writing");
    assert_eq!(read(&pair, &reader, 1, Fill::Some), []);

    for shut_down in [true, false] {
        let (pair, reader) = stepped(transport);
        pair.succeed(pair.endpoint.stream_send("last"));
        if shut_down {
            pair.endpoint.stream_shutdown();
        }
        pair.barrier();
        pair.succeed(pair.endpoint.force_close());
        pair.succeed(reader.close(TIMEOUT));
        assert_eq!(read(&pair, &reader, 5, Fill::All), b"last");
        for _ in 0..2 {
            let end = pair.finish(reader.stream_recv(room(1), Fill::Some));
            let end = end.map(|read| read.0.len).map_err(|failed| failed.error.kind());
            assert_eq!(end, if shut_down { Ok(0) } else { Err(ErrorKind::Reset) });
        }
    }
}

fn unread_writes_do_not_keep_dropped_endpoints_from_closing(transport: &str) {
    let (pair, _) = stepped(transport);
    let listener = pair.receiver.listen(([127, 0, 0, 1], 0).into()).unwrap();
    let (client, mut call) = (pair.sender.dial(listener.address(), &[], TIMEOUT).unwrap(), None);
    pair.until(|| {
        call = listener.try_next();
        call.is_some()
    });
    let ends = [client, call.unwrap().accept().unwrap()];
    let writes = ends.each_ref().map(|end| end.stream_send(pattern(1, LONG)));
    pair.step(100);
    drop(ends);
    pair.until(|| writes.iter().all(|write| write.is_complete()));
    pair.assert_drained();
}

fn a_late_write_goes_on_from_a_copy_but_does_not_succeed(transport: &str) {
    let (pair, reader) = stepped(transport);
    let mut bytes = pattern(1, LONG);
    let error = pair.endpoint.stream_send_blocking(&bytes, BRIEFLY).unwrap_err();
    assert!(error.kind() == ErrorKind::TimedOut && error.may_yet_happen(), "{error}");
    bytes.fill(0);
    assert_intact(&read(&pair, &reader, LONG, Fill::All), 1, LONG);
}

/// Runs `client` and `server` on two threads, with the ends of one connection.
fn converse(
    transport: &str,
    client: fn(Stream<ucx_facade::Shared>),
    server: fn(Stream<ucx_facade::Shared>),
) {
    let context = builder(transport).build().unwrap();
    let [near, far] = [(); 2].map(|()| context.shared_worker().unwrap());
    let listener = far.listen(([127, 0, 0, 1], 0).into()).unwrap();
    let dialled = near.dial(listener.address(), &[], TIMEOUT).unwrap();
    let accepted = listener.next_blocking(TIMEOUT).unwrap().accept().unwrap();
    std::thread::scope(|threads| {
        threads.spawn(|| server(accepted.into()));
        client(dialled.into());
    });
}

fn block_on<T>(future: impl Future<Output = T>) -> T {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_time().build().unwrap();
    runtime.block_on(async { tokio::time::timeout(TIMEOUT, future).await }).unwrap()
}

fn the_blocking_traits_copy_a_stream(transport: &str) {
    converse(
        transport,
        |mut stream| {
            io::copy(&mut &pattern(1, LONG)[..], &mut stream).unwrap();
            Write::flush(&mut stream).unwrap();
        },
        |mut stream| {
            let mut bytes = Vec::new();
            Read::read_to_end(&mut stream, &mut bytes).unwrap();
            assert_intact(&bytes, 1, LONG);
        },
    );
}

fn the_futures_traits_copy_a_stream(transport: &str) {
    use futures_io::{AsyncRead, AsyncWrite};
    converse(
        transport,
        |mut stream| {
            let (all, mut stream, mut sent) = (pattern(1, LONG), Pin::new(&mut stream), 0);
            while sent < LONG {
                sent +=
                    block_on(poll_fn(|cx| stream.as_mut().poll_write(cx, &all[sent..]))).unwrap();
            }
            block_on(poll_fn(|cx| stream.as_mut().poll_flush(cx))).unwrap();
            block_on(poll_fn(|cx| stream.as_mut().poll_close(cx))).unwrap();
        },
        |mut stream| {
            let (mut bytes, mut piece) = (Vec::new(), [0; 10_000]);
            let mut read = |piece: &mut [u8]| {
                block_on(poll_fn(|cx| Pin::new(&mut stream).poll_read(cx, piece)))
            };
            while let len @ 1.. = read(&mut piece).unwrap() {
                bytes.extend(&piece[..len]);
            }
            assert_intact(&bytes, 1, LONG);
        },
    );
}

fn tokio_echoes_both_ways_at_once(transport: &str) {
    const LEN: usize = 12 << 20;
    converse(
        transport,
        |stream| {
            let ((mut input, mut output), mut echo) = (tokio::io::split(stream), Vec::new());
            let write = async {
                output.write_all(&pattern(1, LEN)).await?;
                output.shutdown().await
            };
            block_on(async { tokio::try_join!(write, input.read_to_end(&mut echo)) }).unwrap();
            assert_intact(&echo, 1, LEN);
        },
        |stream| {
            let (mut input, mut output) = tokio::io::split(stream);
            assert_eq!(block_on(tokio::io::copy(&mut input, &mut output)).unwrap(), LEN as u64);
        },
    );
}
