//! Active messages: sending them, setting handlers, and taking their data.

mod arrival;

use std::ffi::c_uint;
use std::ptr::NonNull;

use ucx_facade::raw::{self, AmFlags};

pub(crate) use self::arrival::AmState;
use self::arrival::{Function, Handler, MAX_EAGER};
use crate::abi::*;
use crate::datatype::{self, Buffer};
use crate::endpoint::Endpoint;
use crate::failure::{Failure, Reply, Result};
use crate::pointers::{Handle, Masked, Memory};
use crate::request::{End, Kind, Options, operate};
use crate::worker::{Worker, on_worker};

#[inline(always)]
fn handler_id(id: c_uint) -> Result<u16> {
    id.try_into().map_err(|_| Failure::invalid("the id of an active message is above 65,535"))
}

#[inline(always)]
fn am_flags(options: Options) -> Result<AmFlags> {
    let (bits, mut am_flags) = (options.flags(), AmFlags::default());
    am_flags.reply = bits & UCP_AM_SEND_FLAG_REPLY != 0;
    am_flags.eager = bits & UCP_AM_SEND_FLAG_EAGER != 0;
    am_flags.rndv = bits & UCP_AM_SEND_FLAG_RNDV != 0;
    if am_flags.eager && am_flags.rndv {
        return Err(Failure::invalid("a message cannot be both eager and rendezvous"));
    }
    Ok(am_flags)
}

/// The header is always copied.
#[inline(always)]
pub(crate) fn send(
    endpoint: &Endpoint,
    id: u16,
    header: &[u8],
    data: (Memory, usize),
    options: Options,
) -> Result<Reply> {
    let am_flags = am_flags(options)?;
    endpoint.worker().send(
        options,
        Kind::Plain,
        data,
        #[inline(always)]
        |buffer, _| raw::send_active(endpoint.engine(), id, am_flags, header, buffer),
    )
}

fn set_handler(worker: &Worker, id: u16, function: Option<Function>, argument: Opaque) -> Result {
    let this = NonNull::from(worker);
    let handler = function.map(|function| Handler { function, argument });
    worker.am.set_handler(id, handler);
    raw::read_in_place(&worker.engine);
    raw::expect_eager(&worker.engine, MAX_EAGER, id, matches!(function, Some(Function::Old(_))));
    match handler {
        // SAFETY: the worker owns the engine, which runs handlers only within the worker's calls.
        Some(handler) => worker
            .engine
            .set_handler(id, move |message| unsafe { this.as_ref() }.arrive(handler, message)),
        None => worker.engine.clear_handler(id),
    }
    Ok(UCS_OK)
}

#[unsafe(no_mangle)]
extern "C" fn ucp_am_send_nbx(
    endpoint: Handle<Endpoint>,
    id: c_uint,
    header: Memory,
    header_len: usize,
    buffer: Memory,
    count: usize,
    params: Masked<ucp_request_param_t>,
) -> Reply {
    operate(
        "ucp_am_send_nbx",
        endpoint,
        count,
        params,
        #[inline(always)]
        move |endpoint, count, options| {
            send(endpoint, handler_id(id)?, header.bytes(header_len)?, (buffer, count), options)
        },
    )
}

/// Messages are always whole, and their data can always be kept, so the flags ask for nothing new.
#[unsafe(no_mangle)]
extern "C" fn ucp_worker_set_am_recv_handler(
    worker: Handle<Worker>,
    params: Masked<ucp_am_handler_param_t>,
) -> Status {
    on_worker("ucp_worker_set_am_recv_handler", worker, |worker| {
        let params = params.fields(HANDLER_PARAMS)?;
        let id = handler_id(required!(params, UCP_AM_HANDLER_PARAM_FIELD_ID, id)?)?;
        let function = required!(params, UCP_AM_HANDLER_PARAM_FIELD_CB, cb)?.map(Function::New);
        let argument = field!(params, UCP_AM_HANDLER_PARAM_FIELD_ARG, arg);
        set_handler(worker, id, function, argument.unwrap_or(std::ptr::null_mut()))
    })
}

#[unsafe(no_mangle)]
extern "C" fn ucp_worker_set_am_handler(
    worker: Handle<Worker>,
    id: u16,
    function: Option<OldActiveHandler>,
    argument: Opaque,
    _flags: u32,
) -> Status {
    on_worker("ucp_worker_set_am_handler", worker, |worker| {
        set_handler(worker, id, function.map(Function::Old), argument)
    })
}

#[unsafe(no_mangle)]
extern "C" fn ucp_am_recv_data_nbx(
    worker: Handle<Worker>,
    descriptor: Memory,
    buffer: Memory,
    count: usize,
    params: Masked<ucp_request_param_t>,
) -> Reply {
    on_worker("ucp_am_recv_data_nbx", worker, |worker| {
        let options = Options::new(params)?;
        let Some(len) = worker.am.bytes_here(descriptor) else {
            let data = Buffer::room(worker, options, buffer, count)?;
            let request = worker.am.take_rndv(descriptor)?.recv(data.raw());
            return worker.launch(options, Kind::Data, data.epilogue, request);
        };
        let status = datatype::deliver(descriptor.bytes(len)?, options, buffer, count)?;
        worker.am.take(descriptor)?;
        worker.conclude(options, Kind::Data, None, End::new(status, len))
    })
}

#[unsafe(no_mangle)]
extern "C" fn ucp_am_data_release(worker: Handle<Worker>, descriptor: Memory) {
    on_worker("ucp_am_data_release", worker, |worker| worker.am.take(descriptor).map(drop))
}
