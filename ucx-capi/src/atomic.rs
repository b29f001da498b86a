//! Atomics on a peer's memory.

use std::ffi::c_uint;

use ucx_facade::{Atomic, AtomicWord, raw};

use crate::abi::*;
use crate::datatype::element_size;
use crate::endpoint::Endpoint;
use crate::failure::{Failure, Reply, Result, Verdict, guard_hot};
use crate::memory::Rkey;
use crate::pointers::{Handle, Masked, Memory};
use crate::request::{Kind, Options};
use crate::rma::Target;

#[inline(always)]
pub(crate) fn atomic(
    endpoint: &Endpoint,
    opcode: c_uint,
    (operand, count): (Memory, usize),
    target: Target,
    options: Options,
) -> Result<Reply> {
    let datatype = required!(options.fields, UCP_OP_ATTR_FIELD_DATATYPE, datatype)?;
    match (element_size(datatype), count) {
        (Some(4), 1) => update::<u32>(endpoint, opcode, operand, target, options, Kind::Fetch32),
        (Some(8), 1) => update::<u64>(endpoint, opcode, operand, target, options, Kind::Fetch64),
        _ => Err(Failure::invalid("an atomic takes one contiguous element of 4 or 8 bytes")),
    }
}

#[inline(always)]
fn describe<W: AtomicWord>(
    opcode: c_uint,
    operand: Memory,
    reply: Option<Memory>,
) -> Result<Atomic<W>> {
    let operand = operand.read()?;
    Ok(match (opcode, reply) {
        (_, Some(Memory::NULL)) => return Err(Failure::invalid("the reply buffer is null")),
        (UCP_ATOMIC_OP_ADD, _) => Atomic::Add(operand),
        (UCP_ATOMIC_OP_AND, _) => Atomic::And(operand),
        (UCP_ATOMIC_OP_OR, _) => Atomic::Or(operand),
        (UCP_ATOMIC_OP_XOR, _) => Atomic::Xor(operand),
        (UCP_ATOMIC_OP_SWAP, Some(_)) => Atomic::Swap(operand),
        (UCP_ATOMIC_OP_CSWAP, Some(new)) => {
            Atomic::CompareSwap { expected: operand, new: new.read()? }
        }
        (UCP_ATOMIC_OP_SWAP | UCP_ATOMIC_OP_CSWAP, None) => {
            return Err(Failure::invalid("UCP_OP_ATTR_FIELD_REPLY_BUFFER is not set"));
        }
        _ => return Err(Failure::invalid("there is no such atomic operation")),
    })
}

#[inline(always)]
fn update<W: AtomicWord>(
    endpoint: &Endpoint,
    opcode: c_uint,
    operand: Memory,
    target: Target,
    options: Options,
    fetch: fn(Memory) -> Kind,
) -> Result<Reply> {
    let reply = field!(options.fields, UCP_OP_ATTR_FIELD_REPLY_BUFFER, reply_buffer);
    let atomic = describe::<W>(opcode, operand, reply)?;
    let worker = endpoint.worker();
    worker.usage.send(size_of::<W>());
    target.reach(
        endpoint,
        #[inline(always)]
        |window, offset| match reply {
            None => worker.launch(options, Kind::Plain, None, window.post(offset, atomic)),
            Some(_) if options.is_forced() && raw::mapped(window).is_none() => {
                Ok(Reply::failed(UCS_ERR_NO_RESOURCE))
            }
            Some(reply) => worker.launch(options, fetch(reply), None, window.fetch(offset, atomic)),
        },
    )
}

#[unsafe(no_mangle)]
extern "C" fn ucp_atomic_op_nbx(
    endpoint: Handle<Endpoint>,
    opcode: c_uint,
    operand: Memory,
    count: usize,
    address: u64,
    rkey: Handle<Rkey>,
    params: Masked<ucp_request_param_t>,
) -> Reply {
    guard_hot(
        "ucp_atomic_op_nbx",
        #[inline(always)]
        || {
            let endpoint = endpoint.get()?;
            let _lock = endpoint.worker().lock.hold();
            atomic(
                endpoint,
                opcode,
                (operand, count),
                Target { address, rkey },
                Options::new(params)?,
            )
        },
    )
}
