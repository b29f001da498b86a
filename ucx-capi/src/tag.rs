//! Tagged messages.

use std::ffi::c_int;

use ucx_facade::raw::Receipt;
use ucx_facade::{Selector, raw};

use crate::abi::*;
use crate::datatype::Buffer;
use crate::endpoint::Endpoint;
use crate::failure::{Failure, Reply, Result, Verdict};
use crate::pointers::{Handle, Masked, Memory, Out};
use crate::request::{End, Kind, Options, operate};
use crate::worker::{Worker, on_worker};

/// `ucp_tag_message_h`. Beyond these two values, it counts the keys of the worker's removed messages.
#[derive(Clone, Copy, PartialEq, Eq)]
#[repr(transparent)]
pub(crate) struct Probed(usize);

impl Probed {
    const NONE: Self = Self(0);
    /// What a probe returns that leaves its message where it is.
    const SEEN: Self = Self(1);
    const FIRST_KEY: usize = 2;
}

impl Verdict for Probed {
    fn failed(_: Status) -> Self {
        Self::NONE
    }
}

#[inline(always)]
pub(crate) fn send(
    endpoint: &Endpoint,
    data: (Memory, usize),
    tag: u64,
    options: Options,
) -> Result<Reply> {
    endpoint.worker().send(
        options,
        Kind::Send,
        data,
        #[inline(always)]
        |buffer, _| endpoint.engine().send(tag, buffer),
    )
}

#[inline(always)]
pub(crate) fn send_sync(
    endpoint: &Endpoint,
    data: (Memory, usize),
    tag: u64,
    options: Options,
) -> Result<Reply> {
    if options.is_forced() {
        return Ok(Reply::failed(UCS_ERR_NO_RESOURCE));
    }
    endpoint.worker().send(
        options,
        Kind::Send,
        data,
        #[inline(always)]
        |buffer, _| endpoint.engine().send_sync(tag, buffer),
    )
}

#[inline(always)]
pub(crate) fn receive(
    worker: &Worker,
    (memory, count): (Memory, usize),
    selector: Selector,
    options: Options,
) -> Result<Reply> {
    let data = Buffer::tagged_room(worker, options, memory, count)?;
    let is_tracked = !options.is_forced() && (options.needs_tracking() || data.epilogue.is_some());
    match raw::recv(&worker.engine, selector, data.raw(), |raw| {
        is_tracked.then(|| options.cookie(raw))
    }) {
        Receipt::Now(envelope) => {
            worker.conclude(options, Kind::Tagged, data.epilogue, End::received(envelope))
        }
        Receipt::Posted(raw) if is_tracked => {
            Ok(worker.open(options, Kind::Tagged, data.epilogue, Some(raw)).reply())
        }
        Receipt::Posted(raw) if !options.is_forced() => Ok(worker.untracked(Kind::Tagged, raw)),
        Receipt::Posted(raw) | Receipt::Started(raw) => {
            raw::out_of_line(move || worker.follow(options, Kind::Tagged, data.epilogue, raw))
        }
    }
}

pub(crate) fn receive_probed(
    worker: &Worker,
    (memory, count): (Memory, usize),
    message: Probed,
    options: Options,
) -> Result<Reply> {
    if message == Probed::SEEN {
        return Err(Failure::invalid("the message was probed without being removed"));
    }
    let data = Buffer::tagged_room(worker, options, memory, count)?;

    let key = message.0.checked_sub(Probed::FIRST_KEY);
    let message = key.and_then(|key| worker.probed.borrow_mut().try_remove(key));
    let message = message.ok_or_else(|| {
        Failure::invalid("the message is null, or not one that a probe has removed")
    })?;
    let request = message.recv(data.raw());
    worker.launch(options, Kind::Tagged, data.epilogue, request)
}

#[unsafe(no_mangle)]
extern "C" fn ucp_tag_send_nbx(
    endpoint: Handle<Endpoint>,
    buffer: Memory,
    count: usize,
    tag: u64,
    params: Masked<ucp_request_param_t>,
) -> Reply {
    operate(
        "ucp_tag_send_nbx",
        endpoint,
        count,
        params,
        #[inline(always)]
        move |endpoint, count, options| send(endpoint, (buffer, count), tag, options),
    )
}

#[unsafe(no_mangle)]
extern "C" fn ucp_tag_send_sync_nbx(
    endpoint: Handle<Endpoint>,
    buffer: Memory,
    count: usize,
    tag: u64,
    params: Masked<ucp_request_param_t>,
) -> Reply {
    operate(
        "ucp_tag_send_sync_nbx",
        endpoint,
        count,
        params,
        #[inline(always)]
        move |endpoint, count, options| send_sync(endpoint, (buffer, count), tag, options),
    )
}

#[unsafe(no_mangle)]
extern "C" fn ucp_tag_recv_nbx(
    worker: Handle<Worker>,
    buffer: Memory,
    count: usize,
    tag: u64,
    mask: u64,
    params: Masked<ucp_request_param_t>,
) -> Reply {
    operate(
        "ucp_tag_recv_nbx",
        worker,
        count,
        params,
        #[inline(always)]
        move |worker, count, options| {
            receive(worker, (buffer, count), Selector::masked(tag, mask), options)
        },
    )
}

#[unsafe(no_mangle)]
extern "C" fn ucp_tag_probe_nb(
    worker: Handle<Worker>,
    tag: u64,
    mask: u64,
    remove: c_int,
    info: Out<ucp_tag_recv_info_t>,
) -> Probed {
    on_worker("ucp_tag_probe_nb", worker, |worker| {
        let (selector, set) = (Selector::masked(tag, mask), info.setter()?);
        let found = match remove {
            0 => worker.engine.try_probe(selector).map(|envelope| (envelope, Probed::SEEN)),
            _ => worker.engine.try_claim(selector).map(|message| {
                (
                    message.envelope(),
                    Probed(worker.probed.borrow_mut().insert(message) + Probed::FIRST_KEY),
                )
            }),
        };
        let Some((envelope, message)) = found else { return Ok(Probed::NONE) };
        set(ucp_tag_recv_info_t { sender_tag: envelope.tag, length: envelope.len });
        Ok(message)
    })
}

#[unsafe(no_mangle)]
extern "C" fn ucp_tag_msg_recv_nbx(
    worker: Handle<Worker>,
    buffer: Memory,
    count: usize,
    message: Probed,
    params: Masked<ucp_request_param_t>,
) -> Reply {
    on_worker("ucp_tag_msg_recv_nbx", worker, |worker| {
        receive_probed(worker, (buffer, count), message, Options::new(params)?)
    })
}
