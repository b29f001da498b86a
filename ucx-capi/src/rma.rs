//! Put and get, and what orders accesses.

mod list;

use ucx_facade::{RemoteWindow, raw};

use crate::abi::*;
use crate::datatype::Buffer;
use crate::endpoint::Endpoint;
use crate::failure::{Reply, Result, Verdict};
use crate::memory::Rkey;
use crate::pointers::{Handle, Masked, Memory};
use crate::request::{End, Epilogue, Kind, Options, operate};
use crate::worker::{Worker, on_worker};

/// A place in a peer's memory.
#[derive(Clone, Copy)]
pub(crate) struct Target {
    pub(crate) address: u64,
    pub(crate) rkey: Handle<Rkey>,
}

impl Target {
    /// Shows `access` the window and the offset.
    #[inline(always)]
    pub(crate) fn reach<T>(
        self,
        endpoint: &Endpoint,
        access: impl FnOnce(&RemoteWindow, u64) -> Result<T>,
    ) -> Result<T> {
        let (rkey, reopened);
        rkey = self.rkey.get()?;
        let window = if rkey.endpoint == endpoint.serial.get() {
            &rkey.window
        } else {
            // Programs share an rkey among their endpoints to one peer, and UCX lets them.
            reopened = endpoint.engine().remote_window(&rkey.packed)?;
            &reopened
        };
        access(window, self.address.wrapping_sub(window.address()))
    }
}

/// Open MPI uses one rkey for an access that goes on into the next mapping. Only the target knows if there is one.
#[inline(always)]
fn within_reach<T>(
    window: &RemoteWindow,
    offset: u64,
    len: usize,
    access: impl FnOnce(&RemoteWindow) -> T,
) -> T {
    let widened;
    access(if offset.wrapping_add(len as u64) > window.len() {
        widened = raw::widened(window);
        &widened
    } else {
        window
    })
}

/// An access of no bytes succeeds whatever its address and rkey are.
#[inline(always)]
fn nothing(worker: &Worker, options: Options) -> Result<Reply> {
    worker.conclude(options, Kind::Plain, None, End::new(UCS_OK, 0))
}

#[inline(always)]
pub(crate) fn put(
    endpoint: &Endpoint,
    data: (Memory, usize),
    target: Target,
    options: Options,
) -> Result<Reply> {
    let worker = endpoint.worker();
    if data.1 == 0 {
        return nothing(worker, options);
    }
    if options.datatype() == UCP_DATATYPE_SGL {
        return list::access(endpoint, data, options, |window, ranges, buffer| {
            worker.usage.send(buffer.len());
            window.put_blocks(ranges, buffer.raw(), None)
        });
    }
    target.reach(
        endpoint,
        #[inline(always)]
        |window, offset| {
            worker.send(
                options,
                Kind::Plain,
                data,
                #[inline(always)]
                |buffer, len| {
                    within_reach(
                        window,
                        offset,
                        len,
                        #[inline(always)]
                        |window| window.put(offset, buffer),
                    )
                },
            )
        },
    )
}

#[inline(always)]
pub(crate) fn get(
    endpoint: &Endpoint,
    (memory, count): (Memory, usize),
    target: Target,
    options: Options,
) -> Result<Reply> {
    let worker = endpoint.worker();
    if count == 0 {
        return nothing(worker, options);
    }
    if options.datatype() == UCP_DATATYPE_SGL {
        return list::access(endpoint, (memory, count), options, |window, ranges, buffer| {
            worker.usage.receive(buffer.len());
            window.get_blocks(ranges, buffer.raw(), None)
        });
    }
    target.reach(
        endpoint,
        #[inline(always)]
        |window, offset| {
            if options.is_forced() && raw::mapped(window).is_none() {
                return Ok(Reply::failed(UCS_ERR_NO_RESOURCE));
            }
            let data = Buffer::room(worker, options, memory, count)?;
            let len = data.len();
            let request = within_reach(
                window,
                offset,
                len,
                #[inline(always)]
                |window| window.get(offset, len, data.raw()),
            );
            worker.usage.receive(len);
            let epilogue = data.epilogue.map(|unpack| {
                Epilogue::new(move |worker, end| {
                    end.len = len;
                    unpack.run(worker, end);
                })
            });
            worker.launch(options, Kind::Plain, epilogue, request)
        },
    )
}

#[unsafe(no_mangle)]
extern "C" fn ucp_put_nbx(
    endpoint: Handle<Endpoint>,
    buffer: Memory,
    count: usize,
    address: u64,
    rkey: Handle<Rkey>,
    params: Masked<ucp_request_param_t>,
) -> Reply {
    operate(
        "ucp_put_nbx",
        endpoint,
        count,
        params,
        #[inline(always)]
        move |endpoint, count, options| {
            put(endpoint, (buffer, count), Target { address, rkey }, options)
        },
    )
}

#[unsafe(no_mangle)]
extern "C" fn ucp_get_nbx(
    endpoint: Handle<Endpoint>,
    buffer: Memory,
    count: usize,
    address: u64,
    rkey: Handle<Rkey>,
    params: Masked<ucp_request_param_t>,
) -> Reply {
    operate(
        "ucp_get_nbx",
        endpoint,
        count,
        params,
        #[inline(always)]
        move |endpoint, count, options| {
            get(endpoint, (buffer, count), Target { address, rkey }, options)
        },
    )
}

#[unsafe(no_mangle)]
extern "C" fn ucp_worker_fence(worker: Handle<Worker>) -> Status {
    on_worker("ucp_worker_fence", worker, |worker| {
        worker.engine.fence();
        Ok(UCS_OK)
    })
}

#[unsafe(no_mangle)]
extern "C" fn ucp_worker_flush_nbx(
    worker: Handle<Worker>,
    params: Masked<ucp_request_param_t>,
) -> Reply {
    on_worker("ucp_worker_flush_nbx", worker, |worker| flush(worker, Options::new(params)?))
}

pub(crate) fn flush(worker: &Worker, options: Options) -> Result<Reply> {
    worker.endpoints.await_wireup();
    // A client or a server flushes to learn that it is connected.
    let flush = if worker.endpoints.has_sockets() {
        worker.engine.flush()
    } else {
        raw::flush_used(&worker.engine)
    };
    worker.launch_last(options, None, flush)
}
