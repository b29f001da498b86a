//! Buffers of other elements than bytes, and messages of unknown length.

use std::sync::Arc;

use ucx_facade::{Blocks, ErrorKind, Fill, Iov, Rights, Typed};

use crate::common::{TIMEOUT, on_transports, pattern};
use crate::datatypes::{WAYS, carry, with_reader};
use crate::pair::{LENGTHS, LONG, Pair, SHORT, assert_intact, failure, room};

on_transports!([shm, tcp, loopback, device, rdma]:
    every_kind_of_buffer_goes_every_way,
    typed_and_registered_buffers_are_put_and_got);
on_transports!([shm, tcp]:
    a_length_that_is_no_multiple_of_the_element_is_an_error,
    a_read_of_a_stream_takes_whole_elements,
    a_block_outside_its_buffer_fails_only_its_operation,
    a_dropped_receive_into_pieces_gives_its_message_back,
    a_message_beyond_the_limit_stays_for_another_receive);

fn numbers(count: usize) -> Vec<f64> {
    (0..count).map(|n| n as f64 / 4.0).collect()
}

fn every_kind_of_buffer_goes_every_way(transport: &str) {
    let pair = with_reader(transport);
    for (way, len) in WAYS.into_iter().flat_map(|way| LENGTHS.map(|len| (way, len / 8))) {
        let (values, space) = (numbers(len), || Typed(Vec::<f64>::with_capacity(len)));
        assert!(carry(&pair, way, Typed(values.clone()), space()).0 == values);
        assert!(carry(&pair, way, Typed(Arc::<[f64]>::from(&values[..])), space()).0 == values);
        let boxed = Typed(vec![0.0_f64; len].into_boxed_slice());
        assert!(
            *carry(&pair, way, Arc::new(Typed(values.clone().into_boxed_slice())), boxed)
                == values[..]
        );

        let columns = Arc::new(([1_u16, 2, 3], "name", Iov::new([Typed(values.clone())])));
        let (key, name, Typed(got)) = carry(&pair, way, columns, ([0_u16; 3], vec![0; 4], space()));
        assert!((key, &name[..]) == ([1, 2, 3], b"name") && got == values);

        let registered = |values| pair.0.context.register(values).unwrap();
        assert!(
            *carry(&pair, way, registered(values.clone()), registered(vec![0.0; len]))
                == values[..]
        );
    }
    pair.0.assert_drained();
}

fn typed_and_registered_buffers_are_put_and_got(transport: &str) {
    let (pair, count) = (Pair::stepped(transport), LONG / 8);
    let window = pair.context.map_typed_window(vec![0.0_f64; count], Rights::ReadWrite).unwrap();
    let remote = pair.endpoint.remote_window(window.key()).unwrap();
    pair.succeed(remote.put(0, pair.context.register(numbers(count)).unwrap()));
    pair.endpoint.fence();

    assert_eq!(pair.succeed(remote.get(8, 16, [0.0_f64; 3])), [0.25, 0.5, 0.0]);
    let odd = Blocks::strided(Typed(vec![-1.0_f64; 6]), 1..2, 3, 2);
    assert_eq!(
        pair.succeed(remote.get(0, 24, odd)).into_inner().0,
        [-1.0, 0.0, -1.0, 0.25, -1.0, 0.5]
    );
    assert!(
        pair.succeed(remote.get(0, 8 * count, Typed(Vec::<f64>::with_capacity(count)))).0
            == numbers(count)
    );
    assert!(window.into_typed_vec::<f64>() == numbers(count));
}

fn a_length_that_is_no_multiple_of_the_element_is_an_error(transport: &str) {
    let pair = Pair::stepped(transport);
    pair.succeed(pair.endpoint.send(1, ([5_u32], "xy")));
    let failed =
        pair.finish(pair.receiver.recv(1, Typed(Vec::<u32>::with_capacity(9)))).unwrap_err();
    assert_eq!((failed.error.kind(), failed.buffer.0), (ErrorKind::InvalidInput, vec![5]));
    assert!(failed.error.to_string().contains("no multiple of the size"), "{}", failed.error);
}

fn a_read_of_a_stream_takes_whole_elements(transport: &str) {
    let (pair, reader) = with_reader(transport);
    let read = || reader.stream_recv(Typed(Vec::<u32>::with_capacity(9)), Fill::Some);
    pair.succeed(pair.endpoint.stream_send(([1_u32, 2], [3_u8; 2])));
    pair.barrier();
    assert_eq!(pair.succeed(read()).1.0, [1, 2]);
    let rest = read();
    pair.succeed(pair.endpoint.stream_send([3_u8; 2]));
    assert_eq!(pair.succeed(rest).1.0, [0x0303_0303]);
}

fn a_block_outside_its_buffer_fails_only_its_operation(transport: &str) {
    let pair = Pair::stepped(transport);
    drop(pair.send(1, SHORT));
    for (first, count, stride) in
        [(7..9, 1, 0), (0..1, 3, 4), (0..1, 3, usize::MAX), (0..8, usize::MAX, 0)]
    {
        let blocks = || Blocks::strided(vec![0; 8], first.clone(), count, stride);
        assert_eq!(failure(pair.finish(pair.endpoint.send(1, blocks()))), ErrorKind::InvalidInput);
        assert_eq!(failure(pair.finish(pair.receiver.recv(1, blocks()))), ErrorKind::InvalidInput);
    }
    pair.expect(1, 1, SHORT);
    pair.assert_drained();
}

fn a_dropped_receive_into_pieces_gives_its_message_back(transport: &str) {
    let pair = Pair::stepped(transport);
    for len in LENGTHS {
        let receive = pair.receiver.recv(1, Blocks::strided(vec![0; 2 * len], 0..10, len / 10, 20));
        pair.succeed(pair.send(1, len));
        pair.until(|| receive.is_complete());
        drop(receive);
        pair.expect(1, 1, len);
    }
}

fn a_message_beyond_the_limit_stays_for_another_receive(transport: &str) {
    let pair = Pair::new(transport);
    for len in LENGTHS {
        let send = pair.send(1, len);
        assert_eq!(failure(pair.receiver.recv_vec_blocking(1, len - 1, TIMEOUT)), ErrorKind::Limit);
        assert_intact(&pair.receiver.recv_vec_blocking(1, len, TIMEOUT).unwrap().1, 1, len);
        pair.succeed(send);
    }
    drop((pair.endpoint.send(1, Typed(numbers(3))), pair.endpoint.send(1, pattern(1, 9))));
    let runtime = tokio::runtime::Builder::new_current_thread().build().unwrap();
    assert_eq!(
        runtime.block_on(pair.receiver.recv_typed_vec::<f64>(1, SHORT)).unwrap().1,
        numbers(3)
    );
    assert_intact(&pair.succeed(pair.receiver.recv(1, room(9))).1, 1, 9);
}
