//! Streams.

use std::ffi::c_uint;

use ucx_facade::raw::{self, Untyped};
use ucx_facade::{Cancel, Fill};

use crate::abi::*;
use crate::datatype::{Buffer, element_size};
use crate::endpoint::{Endpoint, on_endpoint};
use crate::failure::{Failure, Reply, Result, guard};
use crate::pointers::{Handle, Masked, Memory, Out, allocate, free};
use crate::request::{End, Kind, Options, operate};
use crate::worker::{Worker, on_worker};

#[inline(always)]
pub(crate) fn send(endpoint: &Endpoint, data: (Memory, usize), options: Options) -> Result<Reply> {
    endpoint.worker().send(
        options,
        Kind::Plain,
        data,
        #[inline(always)]
        |buffer, _| endpoint.engine().stream_send(buffer),
    )
}

#[inline(always)]
pub(crate) fn receive(
    endpoint: &Endpoint,
    (memory, count): (Memory, usize),
    length: Out<usize>,
    options: Options,
) -> Result<Reply> {
    let waits_for_all = options.flags() & UCP_STREAM_RECV_FLAG_WAITALL != 0;
    let mut data = Buffer::room(endpoint.worker(), options, memory, count)?;
    let (fill, needed) = match element_size(options.datatype()) {
        _ if waits_for_all => (Fill::All, data.len()),
        // Only whole elements are read: those that are there, or else the next one.
        Some(size @ 2..) => {
            data.truncate(size.max(raw::unread(endpoint.engine(), data.len()) / size * size));
            (Fill::All, data.len())
        }
        _ => (Fill::Some, data.len().min(1)),
    };
    endpoint.has_read.set(true);
    endpoint.listed.set(0);
    let request = endpoint.engine().stream_recv(data.raw(), fill);
    let (worker, kind) = (endpoint.worker(), Kind::Stream { needed });
    match raw::untyped(request) {
        Untyped::Started(read)
            if read.is_complete() || options.is_forced() && read.cancel() == Cancel::TooLate =>
        {
            let end = read.outcome(End::of);
            length.set_if_wanted(end.len);
            worker.conclude(options, kind, data.epilogue, end)
        }
        Untyped::Started(read) if options.is_forced() => {
            worker.follow(options, kind, data.epilogue, read.into_raw())
        }
        Untyped::Started(read) => {
            Ok(worker.hand_out(options, kind, data.epilogue, read.into_raw()))
        }
        Untyped::Immediate(_) => worker.conclude(options, kind, data.epilogue, End::new(UCS_OK, 0)),
    }
}

#[unsafe(no_mangle)]
extern "C" fn ucp_stream_send_nbx(
    endpoint: Handle<Endpoint>,
    buffer: Memory,
    count: usize,
    params: Masked<ucp_request_param_t>,
) -> Reply {
    operate(
        "ucp_stream_send_nbx",
        endpoint,
        count,
        params,
        #[inline(always)]
        move |endpoint, count, options| send(endpoint, (buffer, count), options),
    )
}

#[unsafe(no_mangle)]
extern "C" fn ucp_stream_recv_nbx(
    endpoint: Handle<Endpoint>,
    buffer: Memory,
    count: usize,
    length: Out<usize>,
    params: Masked<ucp_request_param_t>,
) -> Reply {
    on_endpoint("ucp_stream_recv_nbx", endpoint, |endpoint, _| {
        receive(endpoint, (buffer, count), length, Options::new(params)?)
    })
}

#[unsafe(no_mangle)]
extern "C" fn ucp_stream_recv_data_nb(endpoint: Handle<Endpoint>, length: Out<usize>) -> Reply {
    on_endpoint("ucp_stream_recv_data_nb", endpoint, |endpoint, worker| {
        let (set, len @ 1..) = (length.setter()?, raw::first_piece(endpoint.engine())) else {
            return Ok(Reply::DONE);
        };
        let piece = allocate(len)?;
        endpoint.listed.set(0);
        // The bytes are there, so it does not wait.
        if let Err(failed) = endpoint.engine().stream_recv(piece.buffer(len)?, Fill::All).wait() {
            return free(piece).and(Err(failed.error.into()));
        }
        worker.usage.receive(len);
        set(len);
        Ok(Reply(piece.as_ptr().cast()))
    })
}

#[unsafe(no_mangle)]
extern "C" fn ucp_stream_data_release(_: Handle<Endpoint>, data: Memory) {
    guard("ucp_stream_data_release", || free(data))
}

/// An endpoint is listed again only once more bytes have come, or a read has left some.
#[unsafe(no_mangle)]
extern "C" fn ucp_stream_worker_poll(
    worker: Handle<Worker>,
    entries: Memory,
    most: usize,
    flags: c_uint,
) -> isize {
    on_worker("ucp_stream_worker_poll", worker, |worker| {
        if flags != 0 {
            return Err(Failure::invalid("the flags are reserved, and must be 0"));
        }
        let pairs = raw::readable(&worker.engine).into_iter();
        let ready = pairs.filter_map(|pair| worker.endpoints.find(pair, |_| true));
        let mut count = 0;
        for endpoint in ready.filter(|endpoint| has_news(endpoint)).take(most) {
            let (ep, user_data) = (endpoint.handle(), endpoint.user_data.get());
            let entry = ucp_stream_poll_ep_t { ep, user_data, flags: 0, reserved: [0; 16] };
            entries.offset(count * size_of_val(&entry)).write(entry)?;
            count += 1;
        }
        Ok(count as isize)
    })
}

fn has_news(endpoint: &Endpoint) -> bool {
    let unread = raw::unread(endpoint.engine(), usize::MAX);
    endpoint.listed.replace(unread) != unread
}
