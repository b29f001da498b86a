//! The old forms of tagged messages, active messages and streams.

use std::ffi::c_uint;

use ucx_facade::Selector;

use super::Call;
use crate::abi::*;
use crate::endpoint::Endpoint;
use crate::failure::Reply;
use crate::pointers::{Handle, Memory, Out};
use crate::tag::Probed;
use crate::worker::Worker;
use crate::{active, stream, tag};

#[unsafe(no_mangle)]
extern "C" fn ucp_tag_send_nb(
    endpoint: Handle<Endpoint>,
    buffer: Memory,
    count: usize,
    datatype: u64,
    tag: u64,
    callback: AnyCallback,
) -> Reply {
    let call = Call::new("ucp_tag_send_nb").datatype(datatype).callback(callback);
    call.start(endpoint, |options| tag::send(endpoint.get()?, (buffer, count), tag, options))
}

#[unsafe(no_mangle)]
extern "C" fn ucp_tag_send_nbr(
    endpoint: Handle<Endpoint>,
    buffer: Memory,
    count: usize,
    datatype: u64,
    tag: u64,
    request: Opaque,
) -> Status {
    let call = Call::new("ucp_tag_send_nbr").datatype(datatype).request(request);
    let reply =
        call.start(endpoint, |options| tag::send(endpoint.get()?, (buffer, count), tag, options));
    reply.status().unwrap_or(UCS_INPROGRESS)
}

#[unsafe(no_mangle)]
extern "C" fn ucp_tag_send_sync_nb(
    endpoint: Handle<Endpoint>,
    buffer: Memory,
    count: usize,
    datatype: u64,
    tag: u64,
    callback: AnyCallback,
) -> Reply {
    let call =
        Call::new("ucp_tag_send_sync_nb").datatype(datatype).callback(callback).always_a_request();
    call.start(endpoint, |options| tag::send_sync(endpoint.get()?, (buffer, count), tag, options))
}

#[unsafe(no_mangle)]
extern "C" fn ucp_tag_recv_nb(
    worker: Handle<Worker>,
    buffer: Memory,
    count: usize,
    datatype: u64,
    tag: u64,
    mask: u64,
    callback: AnyCallback,
) -> Reply {
    let call =
        Call::new("ucp_tag_recv_nb").datatype(datatype).callback(callback).always_a_request();
    let selector = Selector::masked(tag, mask);
    call.start(worker, |options| tag::receive(worker.get()?, (buffer, count), selector, options))
}

#[unsafe(no_mangle)]
extern "C" fn ucp_tag_recv_nbr(
    worker: Handle<Worker>,
    buffer: Memory,
    count: usize,
    datatype: u64,
    tag: u64,
    mask: u64,
    request: Opaque,
) -> Status {
    let call = Call::new("ucp_tag_recv_nbr").datatype(datatype).request(request).always_a_request();
    let selector = Selector::masked(tag, mask);
    let reply = call
        .start(worker, |options| tag::receive(worker.get()?, (buffer, count), selector, options));
    reply.status().unwrap_or(UCS_OK)
}

#[unsafe(no_mangle)]
extern "C" fn ucp_tag_msg_recv_nb(
    worker: Handle<Worker>,
    buffer: Memory,
    count: usize,
    datatype: u64,
    message: Probed,
    callback: AnyCallback,
) -> Reply {
    let call =
        Call::new("ucp_tag_msg_recv_nb").datatype(datatype).callback(callback).always_a_request();
    call.start(worker, |options| {
        tag::receive_probed(worker.get()?, (buffer, count), message, options)
    })
}

#[unsafe(no_mangle)]
extern "C" fn ucp_am_send_nb(
    endpoint: Handle<Endpoint>,
    id: u16,
    buffer: Memory,
    count: usize,
    datatype: u64,
    callback: AnyCallback,
    flags: c_uint,
) -> Reply {
    let call = Call::new("ucp_am_send_nb")
        .datatype(datatype)
        .callback(callback)
        .flags(flags | UCP_AM_SEND_FLAG_EAGER);
    call.start(endpoint, |options| active::send(endpoint.get()?, id, &[], (buffer, count), options))
}

#[unsafe(no_mangle)]
extern "C" fn ucp_stream_send_nb(
    endpoint: Handle<Endpoint>,
    buffer: Memory,
    count: usize,
    datatype: u64,
    callback: AnyCallback,
    _flags: c_uint,
) -> Reply {
    let call = Call::new("ucp_stream_send_nb").datatype(datatype).callback(callback);
    call.start(endpoint, |options| stream::send(endpoint.get()?, (buffer, count), options))
}

#[unsafe(no_mangle)]
extern "C" fn ucp_stream_recv_nb(
    endpoint: Handle<Endpoint>,
    buffer: Memory,
    count: usize,
    datatype: u64,
    callback: AnyCallback,
    length: Out<usize>,
    flags: c_uint,
) -> Reply {
    let call = Call::new("ucp_stream_recv_nb").datatype(datatype).callback(callback).flags(flags);
    call.start(endpoint, |options| {
        stream::receive(endpoint.get()?, (buffer, count), length, options)
    })
}
