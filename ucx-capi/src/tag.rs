//! Tagged messages.

use std::ffi::c_int;
use std::ptr::{self, NonNull};

use ucx_facade::{Message, Selector};

use crate::abi::*;
use crate::datatype::Data;
use crate::endpoint::{Endpoint, on_endpoint};
use crate::failure::{Failure, Reply, Result, Verdict};
use crate::pointers::{Handle, Masked, Memory, Object, Out, hand_out};
use crate::request::usual::{self, Usual};
use crate::request::{Kind, Options};
use crate::worker::{Worker, on_worker};

/// `ucp_tag_message_h`.
pub(crate) struct Probed(Message);

impl Object for Probed {
    const NOUN: &str = "message";
}

/// What a probe returns that leaves its message where it is.
const SEEN: Opaque = NonNull::<Probed>::dangling().as_ptr().cast();

#[inline(always)]
pub(crate) fn send(
    endpoint: &Endpoint,
    data: (Memory, usize),
    tag: u64,
    options: Options,
) -> Result<Reply> {
    endpoint.worker().send(
        options,
        data,
        #[inline(always)]
        |buffer| endpoint.engine.send(tag, buffer),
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
    endpoint.worker().send(options, data, |buffer| endpoint.engine.send_sync(tag, buffer))
}

#[inline(always)]
pub(crate) fn receive(
    worker: &Worker,
    (memory, count): (Memory, usize),
    selector: Selector,
    options: Options,
) -> Result<Reply> {
    let data = Data::room(options, memory, count)?;
    let request = worker.engine.recv(selector, data.buffer()?);
    worker.launch(options, Kind::Tagged, data.chore, request)
}

pub(crate) fn receive_probed(
    worker: &Worker,
    (memory, count): (Memory, usize),
    message: Handle<Probed>,
    options: Options,
) -> Result<Reply> {
    if message.address() == SEEN {
        return Err(Failure::invalid("the message was probed without being removed"));
    }
    let data = Data::room(options, memory, count)?;
    let buffer = data.buffer()?;
    // SAFETY: receiving a message destroys its handle.
    let request = unsafe { message.take() }?.0.recv(buffer);
    worker.launch(options, Kind::Tagged, data.chore, request)
}

#[unsafe(no_mangle)]
extern "C" fn ucp_tag_send_nbx(
    endpoint: Handle<Endpoint>,
    buffer: Memory,
    count: usize,
    tag: u64,
    params: Masked<ucp_request_param_t>,
) -> Reply {
    const NAME: &str = "ucp_tag_send_nbx";
    usual::first(
        NAME,
        #[inline(always)]
        move || {
            let (endpoint, usual) = Usual::outgoing(endpoint, (buffer, count), params)?;
            Some(usual.sent(endpoint.engine.send(tag, usual.buffer)))
        },
        move || {
            on_endpoint(NAME, endpoint, |endpoint, _| {
                send(endpoint, (buffer, count), tag, Options::new(params)?)
            })
        },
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
    const NAME: &str = "ucp_tag_send_sync_nbx";
    usual::first(
        NAME,
        #[inline(always)]
        move || {
            let (endpoint, usual) = Usual::outgoing(endpoint, (buffer, count), params)?;
            Some(usual.sent(endpoint.engine.send_sync(tag, usual.buffer)))
        },
        move || {
            on_endpoint(NAME, endpoint, |endpoint, _| {
                send_sync(endpoint, (buffer, count), tag, Options::new(params)?)
            })
        },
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
    const NAME: &str = "ucp_tag_recv_nbx";
    usual::first(
        NAME,
        #[inline(always)]
        move || {
            let usual = Usual::incoming(worker.optional()?, (buffer, count), params)?;
            usual.receive((tag, mask))
        },
        move || {
            on_worker(NAME, worker, |worker| {
                receive(worker, (buffer, count), Selector::masked(tag, mask), Options::new(params)?)
            })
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
) -> Opaque {
    on_worker("ucp_tag_probe_nb", worker, |worker| {
        let (selector, set) = (Selector::masked(tag, mask), info.setter()?);
        let found = match remove {
            0 => worker.engine.try_probe(selector).map(|envelope| (envelope, SEEN)),
            _ => worker
                .engine
                .try_claim(selector)
                .map(|message| (message.envelope(), hand_out(Probed(message)))),
        };
        let Some((envelope, message)) = found else { return Ok(ptr::null_mut()) };
        set(ucp_tag_recv_info_t { sender_tag: envelope.tag, length: envelope.len });
        Ok(message)
    })
}

#[unsafe(no_mangle)]
extern "C" fn ucp_tag_msg_recv_nbx(
    worker: Handle<Worker>,
    buffer: Memory,
    count: usize,
    message: Handle<Probed>,
    params: Masked<ucp_request_param_t>,
) -> Reply {
    on_worker("ucp_tag_msg_recv_nbx", worker, |worker| {
        receive_probed(worker, (buffer, count), message, Options::new(params)?)
    })
}
