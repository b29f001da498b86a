//! The operations of `ucp_compat.h`, as calls of the current ones.

mod messages;
mod remote;

use std::ffi::c_uint;
use std::ptr;

use crate::abi::*;
use crate::endpoint::{self, Endpoint};
use crate::failure::{Reply, Result, guard};
use crate::pointers::{Handle, Memory};
use crate::request::{self, Options, Request};
use crate::worker::Worker;

/// The parameters that an old function's arguments stand for.
#[derive(Clone, Copy)]
struct Call(&'static str, ucp_request_param_t);

impl Call {
    #[inline(always)]
    fn new(function: &'static str) -> Self {
        let params = ucp_request_param_t {
            op_attr_mask: UCP_OP_ATTR_FIELD_CALLBACK
                | UCP_OP_ATTR_FIELD_DATATYPE
                | UCP_OP_ATTR_FIELD_FLAGS,
            flags: 0,
            request: ptr::null_mut(),
            cb: None,
            datatype: 1 << UCP_DATATYPE_SHIFT,
            user_data: ptr::null_mut(),
            reply_buffer: Memory::NULL,
            memory_type: UCS_MEMORY_TYPE_HOST,
            recv_info: Memory::NULL,
            memh: Handle::NULL,
            remote_datatype: 0,
            remote: Memory::NULL.masked(),
            remote_count: 0,
        };
        Self(function, params)
    }

    #[inline(always)]
    fn callback(self, cb: AnyCallback) -> Self {
        Self(self.0, ucp_request_param_t { cb, ..self.1 })
    }

    #[inline(always)]
    fn datatype(self, datatype: u64) -> Self {
        Self(self.0, ucp_request_param_t { datatype, ..self.1 })
    }

    #[inline(always)]
    fn flags(self, flags: u32) -> Self {
        Self(self.0, ucp_request_param_t { flags, ..self.1 })
    }

    #[inline(always)]
    fn request(self, request: Opaque) -> Self {
        Self(self.0, ucp_request_param_t { request, ..self.1 }).with(UCP_OP_ATTR_FIELD_REQUEST)
    }

    #[inline(always)]
    fn reply_buffer(self, reply_buffer: Memory) -> Self {
        Self(self.0, ucp_request_param_t { reply_buffer, ..self.1 })
            .with(UCP_OP_ATTR_FIELD_REPLY_BUFFER)
    }

    /// The function returns a request even if the operation is over.
    #[inline(always)]
    fn always_a_request(self) -> Self {
        self.with(UCP_OP_ATTR_FLAG_NO_IMM_CMPL)
    }

    #[inline(always)]
    fn with(mut self, bit: u32) -> Self {
        self.1.op_attr_mask |= bit;
        self
    }

    /// Starts the operation on a worker, or on an endpoint's.
    #[inline(always)]
    fn start(self, on: impl HasWorker, operation: impl FnOnce(Options) -> Result<Reply>) -> Reply {
        guard(self.0, || {
            let _lock = on.worker()?.lock.hold();
            // SAFETY: the parameters outlive the operation's call, and all they hold is the program's.
            operation(unsafe { Options::old(&self.1) }?)
        })
    }

    /// Starts it, and leaves it to a flush.
    #[inline(always)]
    fn post(self, on: impl HasWorker, operation: impl FnOnce(Options) -> Result<Reply>) -> Status {
        let reply = self.start(on, operation);
        // SAFETY: it has just come from the operation.
        let let_go =
            || request::free(unsafe { Request::new(reply) }, false).map(|()| UCS_INPROGRESS);
        reply.status().unwrap_or_else(|| guard(self.0, let_go))
    }

    /// Starts it, and makes progress until it is over.
    fn run(self, on: impl HasWorker, operation: impl FnOnce(Options) -> Result<Reply>) -> Status {
        guard(self.0, || {
            // A close frees its endpoint.
            let worker = on.worker()?;
            let reply = self.start(on, operation);
            // SAFETY: it has just come from the operation.
            let request = unsafe { Request::new(reply) };
            loop {
                if let Some(status) = reply.status() {
                    return Ok(status);
                }
                if let Some(end) = request.end()? {
                    return request::free(request, false).map(|()| end.status);
                }
                worker.progress();
            }
        })
    }
}

trait HasWorker: Copy {
    fn worker<'a>(self) -> Result<&'a Worker>;
}

impl HasWorker for Handle<Worker> {
    #[inline(always)]
    fn worker<'a>(self) -> Result<&'a Worker> {
        self.get()
    }
}

impl HasWorker for Handle<Endpoint> {
    #[inline(always)]
    fn worker<'a>(self) -> Result<&'a Worker> {
        Ok(self.get()?.worker())
    }
}

#[unsafe(no_mangle)]
extern "C" fn ucp_ep_close_nb(endpoint: Handle<Endpoint>, mode: c_uint) -> Reply {
    let flags = if mode == UCP_EP_CLOSE_MODE_FORCE { UCP_EP_CLOSE_FLAG_FORCE } else { 0 };
    Call::new("ucp_ep_close_nb")
        .flags(flags)
        .start(endpoint, |options| endpoint::close(endpoint, options))
}

#[unsafe(no_mangle)]
extern "C" fn ucp_disconnect_nb(endpoint: Handle<Endpoint>) -> Reply {
    Call::new("ucp_disconnect_nb").start(endpoint, |options| endpoint::close(endpoint, options))
}

#[unsafe(no_mangle)]
extern "C" fn ucp_ep_destroy(endpoint: Handle<Endpoint>) {
    Call::new("ucp_ep_destroy").run(endpoint, |options| endpoint::close(endpoint, options));
}

#[unsafe(no_mangle)]
extern "C" fn ucp_ep_flush_nb(
    endpoint: Handle<Endpoint>,
    _flags: c_uint,
    callback: AnyCallback,
) -> Reply {
    let call = Call::new("ucp_ep_flush_nb").callback(callback);
    call.start(endpoint, |options| endpoint::flush(endpoint.get()?, options))
}

#[unsafe(no_mangle)]
extern "C" fn ucp_ep_flush(endpoint: Handle<Endpoint>) -> Status {
    Call::new("ucp_ep_flush").run(endpoint, |options| endpoint::flush(endpoint.get()?, options))
}

fn flush(worker: Handle<Worker>, options: Options) -> Result<Reply> {
    crate::rma::flush(worker.get()?, options)
}

#[unsafe(no_mangle)]
extern "C" fn ucp_worker_flush_nb(
    worker: Handle<Worker>,
    _flags: c_uint,
    callback: AnyCallback,
) -> Reply {
    Call::new("ucp_worker_flush_nb")
        .callback(callback)
        .start(worker, |options| flush(worker, options))
}

#[unsafe(no_mangle)]
extern "C" fn ucp_worker_flush(worker: Handle<Worker>) -> Status {
    Call::new("ucp_worker_flush").run(worker, |options| flush(worker, options))
}
