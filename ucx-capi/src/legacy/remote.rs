//! The old forms of put, get and atomics.

use std::ffi::c_uint;

use super::Call;
use crate::abi::*;
use crate::endpoint::Endpoint;
use crate::failure::{Failure, Reply, Result};
use crate::memory::Rkey;
use crate::pointers::{Handle, Memory};
use crate::request::Options;
use crate::rma::{self, Target};

#[unsafe(no_mangle)]
extern "C" fn ucp_put(
    endpoint: Handle<Endpoint>,
    buffer: Memory,
    len: usize,
    address: u64,
    rkey: Handle<Rkey>,
) -> Status {
    let (call, target) = (Call::new("ucp_put"), Target { address, rkey });
    call.run(endpoint, |options| rma::put(endpoint.get()?, (buffer, len), target, options))
}

#[unsafe(no_mangle)]
extern "C" fn ucp_put_nbi(
    endpoint: Handle<Endpoint>,
    buffer: Memory,
    len: usize,
    address: u64,
    rkey: Handle<Rkey>,
) -> Status {
    let (call, target) = (Call::new("ucp_put_nbi"), Target { address, rkey });
    call.post(endpoint, |options| rma::put(endpoint.get()?, (buffer, len), target, options))
}

#[unsafe(no_mangle)]
extern "C" fn ucp_put_nb(
    endpoint: Handle<Endpoint>,
    buffer: Memory,
    len: usize,
    address: u64,
    rkey: Handle<Rkey>,
    callback: AnyCallback,
) -> Reply {
    let (call, target) = (Call::new("ucp_put_nb").callback(callback), Target { address, rkey });
    call.start(endpoint, |options| rma::put(endpoint.get()?, (buffer, len), target, options))
}

#[unsafe(no_mangle)]
extern "C" fn ucp_get(
    endpoint: Handle<Endpoint>,
    buffer: Memory,
    len: usize,
    address: u64,
    rkey: Handle<Rkey>,
) -> Status {
    let (call, target) = (Call::new("ucp_get"), Target { address, rkey });
    call.run(endpoint, |options| rma::get(endpoint.get()?, (buffer, len), target, options))
}

#[unsafe(no_mangle)]
extern "C" fn ucp_get_nbi(
    endpoint: Handle<Endpoint>,
    buffer: Memory,
    len: usize,
    address: u64,
    rkey: Handle<Rkey>,
) -> Status {
    let (call, target) = (Call::new("ucp_get_nbi"), Target { address, rkey });
    call.post(endpoint, |options| rma::get(endpoint.get()?, (buffer, len), target, options))
}

#[unsafe(no_mangle)]
extern "C" fn ucp_get_nb(
    endpoint: Handle<Endpoint>,
    buffer: Memory,
    len: usize,
    address: u64,
    rkey: Handle<Rkey>,
    callback: AnyCallback,
) -> Reply {
    let (call, target) = (Call::new("ucp_get_nb").callback(callback), Target { address, rkey });
    call.start(endpoint, |options| rma::get(endpoint.get()?, (buffer, len), target, options))
}

impl Call {
    fn word_size(self, size: usize) -> Self {
        self.datatype((size as u64) << UCP_DATATYPE_SHIFT)
    }
}

/// Starts an atomic whose operand is the low half of `value`, or all of it.
fn atomic(
    endpoint: Handle<Endpoint>,
    opcode: Option<c_uint>,
    value: u64,
    target: Target,
    options: Options,
) -> Result<Reply> {
    let opcode = opcode.ok_or_else(|| Failure::invalid("there is no such atomic operation"))?;
    let low = value as u32;
    // SAFETY: the operand is as wide as the datatype, and is read before the atomic starts.
    let operand = unsafe {
        if options.datatype() >> UCP_DATATYPE_SHIFT == 4 {
            Memory::new(&low)
        } else {
            Memory::new(&value)
        }
    };
    crate::atomic::atomic(endpoint.get()?, opcode, (operand, 1), target, options)
}

/// Waits for an atomic, and leaves the old value in `result`.
fn fetch<W: Copy + Into<u64>>(
    call: Call,
    endpoint: Handle<Endpoint>,
    (opcode, value, new): (c_uint, W, Option<W>),
    target: Target,
    result: Memory,
) -> Status {
    call.word_size(size_of::<W>()).reply_buffer(result).run(endpoint, |options| {
        new.map_or(Ok(()), |new| result.write(new))?;
        atomic(endpoint, Some(opcode), value.into(), target, options)
    })
}

#[unsafe(no_mangle)]
extern "C" fn ucp_atomic_post(
    endpoint: Handle<Endpoint>,
    opcode: c_uint,
    value: u64,
    size: usize,
    address: u64,
    rkey: Handle<Rkey>,
) -> Status {
    let opcode = match opcode {
        UCP_ATOMIC_POST_OP_ADD => Some(UCP_ATOMIC_OP_ADD),
        UCP_ATOMIC_POST_OP_AND => Some(UCP_ATOMIC_OP_AND),
        UCP_ATOMIC_POST_OP_OR => Some(UCP_ATOMIC_OP_OR),
        UCP_ATOMIC_POST_OP_XOR => Some(UCP_ATOMIC_OP_XOR),
        _ => None,
    };
    let (call, target) = (Call::new("ucp_atomic_post").word_size(size), Target { address, rkey });
    call.post(endpoint, |options| atomic(endpoint, opcode, value, target, options)).min(UCS_OK)
}

#[unsafe(no_mangle)]
extern "C" fn ucp_atomic_fetch_nb(
    endpoint: Handle<Endpoint>,
    opcode: c_uint,
    value: u64,
    result: Memory,
    size: usize,
    address: u64,
    rkey: Handle<Rkey>,
    callback: AnyCallback,
) -> Reply {
    let opcode = match opcode {
        UCP_ATOMIC_FETCH_OP_FADD => Some(UCP_ATOMIC_OP_ADD),
        UCP_ATOMIC_FETCH_OP_SWAP => Some(UCP_ATOMIC_OP_SWAP),
        UCP_ATOMIC_FETCH_OP_CSWAP => Some(UCP_ATOMIC_OP_CSWAP),
        UCP_ATOMIC_FETCH_OP_FAND => Some(UCP_ATOMIC_OP_AND),
        UCP_ATOMIC_FETCH_OP_FOR => Some(UCP_ATOMIC_OP_OR),
        UCP_ATOMIC_FETCH_OP_FXOR => Some(UCP_ATOMIC_OP_XOR),
        _ => None,
    };
    let call =
        Call::new("ucp_atomic_fetch_nb").word_size(size).reply_buffer(result).callback(callback);
    call.start(endpoint, |options| {
        atomic(endpoint, opcode, value, Target { address, rkey }, options)
    })
}

#[unsafe(no_mangle)]
extern "C" fn ucp_atomic_add32(
    endpoint: Handle<Endpoint>,
    value: u32,
    address: u64,
    rkey: Handle<Rkey>,
) -> Status {
    let (call, target) = (Call::new("ucp_atomic_add32").word_size(4), Target { address, rkey });
    call.post(endpoint, |options| {
        atomic(endpoint, Some(UCP_ATOMIC_OP_ADD), value.into(), target, options)
    })
    .min(UCS_OK)
}

#[unsafe(no_mangle)]
extern "C" fn ucp_atomic_fadd32(
    endpoint: Handle<Endpoint>,
    value: u32,
    address: u64,
    rkey: Handle<Rkey>,
    result: Memory,
) -> Status {
    let (call, target) = (Call::new("ucp_atomic_fadd32"), Target { address, rkey });
    fetch(call, endpoint, (UCP_ATOMIC_OP_ADD, value, None), target, result)
}

#[unsafe(no_mangle)]
extern "C" fn ucp_atomic_swap32(
    endpoint: Handle<Endpoint>,
    value: u32,
    address: u64,
    rkey: Handle<Rkey>,
    result: Memory,
) -> Status {
    let (call, target) = (Call::new("ucp_atomic_swap32"), Target { address, rkey });
    fetch(call, endpoint, (UCP_ATOMIC_OP_SWAP, value, None), target, result)
}

#[unsafe(no_mangle)]
extern "C" fn ucp_atomic_cswap32(
    endpoint: Handle<Endpoint>,
    expected: u32,
    new: u32,
    address: u64,
    rkey: Handle<Rkey>,
    result: Memory,
) -> Status {
    let (call, target) = (Call::new("ucp_atomic_cswap32"), Target { address, rkey });
    fetch(call, endpoint, (UCP_ATOMIC_OP_CSWAP, expected, Some(new)), target, result)
}

#[unsafe(no_mangle)]
extern "C" fn ucp_atomic_add64(
    endpoint: Handle<Endpoint>,
    value: u64,
    address: u64,
    rkey: Handle<Rkey>,
) -> Status {
    let (call, target) = (Call::new("ucp_atomic_add64").word_size(8), Target { address, rkey });
    call.post(endpoint, |options| atomic(endpoint, Some(UCP_ATOMIC_OP_ADD), value, target, options))
        .min(UCS_OK)
}

#[unsafe(no_mangle)]
extern "C" fn ucp_atomic_fadd64(
    endpoint: Handle<Endpoint>,
    value: u64,
    address: u64,
    rkey: Handle<Rkey>,
    result: Memory,
) -> Status {
    let (call, target) = (Call::new("ucp_atomic_fadd64"), Target { address, rkey });
    fetch(call, endpoint, (UCP_ATOMIC_OP_ADD, value, None), target, result)
}

#[unsafe(no_mangle)]
extern "C" fn ucp_atomic_swap64(
    endpoint: Handle<Endpoint>,
    value: u64,
    address: u64,
    rkey: Handle<Rkey>,
    result: Memory,
) -> Status {
    let (call, target) = (Call::new("ucp_atomic_swap64"), Target { address, rkey });
    fetch(call, endpoint, (UCP_ATOMIC_OP_SWAP, value, None), target, result)
}

#[unsafe(no_mangle)]
extern "C" fn ucp_atomic_cswap64(
    endpoint: Handle<Endpoint>,
    expected: u64,
    new: u64,
    address: u64,
    rkey: Handle<Rkey>,
    result: Memory,
) -> Status {
    let (call, target) = (Call::new("ucp_atomic_cswap64"), Target { address, rkey });
    fetch(call, endpoint, (UCP_ATOMIC_OP_CSWAP, expected, Some(new)), target, result)
}
