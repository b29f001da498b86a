//! Datatypes. The engine takes only contiguous bytes, so the others go through a copy.

use parking_lot::RwLock;
use slab::Slab;
use ucx_facade::raw::RawBuffer;
use ucx_facade::{Operation, Request};

use crate::abi::*;
use crate::failure::{Failure, Reply, Result, Verdict, guard};
use crate::pointers::{Array, Masked, Memory, Out};
use crate::request::{End, Epilogue, Kind, Options};
use crate::worker::Worker;

/// The longest send that `UCP_OP_ATTR_FLAG_FORCE_IMM_CMPL` tries.
const MAX_FORCED: usize = 8 << 10;

/// Their handles are small numbers, because MPICH does not destroy one that has bit 31 set.
static GENERICS: RwLock<Slab<Generic>> = RwLock::new(Slab::new());

#[derive(Clone, Copy)]
struct Generic {
    operations: ucp_generic_dt_ops_t,
    context: Opaque,
}

// SAFETY: the context is only passed back to the program, which says what threads may use the datatype.
unsafe impl Send for Generic {}
// SAFETY: as above.
unsafe impl Sync for Generic {}

fn missing(function: &str) -> Failure {
    Failure::invalid(format_args!("the generic datatype has no {function} function"))
}

/// A generic datatype's state. Dropping it finishes it.
struct State {
    operations: ucp_generic_dt_ops_t,
    state: Opaque,
}

impl Drop for State {
    fn drop(&mut self) {
        self.operations.finish.inspect(|finish| finish(self.state));
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Way {
    Pack,
    Unpack,
}

/// Data that is not contiguous.
enum Scattered {
    Iov(Vec<ucp_dt_iov_t>),
    Generic(State),
}

impl Scattered {
    fn new(datatype: u64, buffer: Memory, count: usize, way: Way) -> Result<Self> {
        match datatype & UCP_DATATYPE_CLASS_MASK {
            UCP_DATATYPE_IOV => {
                let entries = (0..count).map(|index| Array::from(buffer).at(index));
                entries.collect::<Result<_>>().map(Self::Iov)
            }
            UCP_DATATYPE_GENERIC => {
                let generic =
                    GENERICS.read().get((datatype >> UCP_DATATYPE_SHIFT) as usize).copied();
                let Generic { operations, context } =
                    generic.ok_or_else(|| Failure::invalid("there is no such generic datatype"))?;
                let start =
                    if way == Way::Pack { operations.start_pack } else { operations.start_unpack };
                let state = start.ok_or_else(|| missing("start"))?(context, buffer, count);
                Ok(Self::Generic(State { operations, state }))
            }
            _ => Err(Failure::invalid("this operation takes no such datatype")),
        }
    }

    fn len(&self) -> Result<usize> {
        match self {
            Self::Iov(entries) => entries.iter().try_fold(0_usize, |sum, entry| {
                Ok(sum.saturating_add(entry.buffer.buffer(entry.length).map(|_| entry.length)?))
            }),
            Self::Generic(State { operations, state }) => {
                Ok(operations.packed_size.ok_or_else(|| missing("packed_size"))?(*state))
            }
        }
    }

    fn pack(self) -> Result<Vec<u8>> {
        let len = self.len()?;
        let mut bytes = reserve(len)?;
        match &self {
            Self::Iov(entries) => {
                for entry in entries {
                    bytes.extend_from_slice(entry.buffer.bytes(entry.length)?);
                }
            }
            Self::Generic(State { operations, state }) => {
                let pack = operations.pack.ok_or_else(|| missing("pack"))?;
                while let left @ 1.. = len - bytes.len() {
                    let room = bytes.spare_capacity_mut().as_mut_ptr().cast();
                    let written = pack(*state, bytes.len(), room, left);
                    if !(1..=left).contains(&written) {
                        return Err(Failure::invalid(
                            "pack wrote nothing, or more than it had room for",
                        ));
                    }
                    // SAFETY: the program has written so many bytes, within the capacity.
                    unsafe { bytes.set_len(bytes.len() + written) };
                }
            }
        }
        Ok(bytes)
    }

    fn unpack(self, mut bytes: &[u8]) -> Result {
        match &self {
            Self::Iov(entries) => {
                for entry in entries {
                    let piece;
                    (piece, bytes) = bytes.split_at(entry.length.min(bytes.len()));
                    entry.buffer.fill(piece)?;
                }
                Ok(UCS_OK)
            }
            Self::Generic(_) if bytes.is_empty() => Ok(UCS_OK),
            Self::Generic(State { operations, state }) => {
                let unpack = operations.unpack.ok_or_else(|| missing("unpack"))?;
                Ok(unpack(*state, 0, bytes.as_ptr(), bytes.len()).min(UCS_OK))
            }
        }
    }
}

pub(crate) fn reserve(len: usize) -> Result<Vec<u8>> {
    let mut bytes = Vec::new();
    bytes.try_reserve_exact(len).map_err(|_| Failure::no_memory(len))?;
    Ok(bytes)
}

/// The size of an element, if the datatype is contiguous.
#[inline(always)]
pub(crate) fn element_size(datatype: u64) -> Option<usize> {
    let is_contiguous = datatype & UCP_DATATYPE_CLASS_MASK == UCP_DATATYPE_CONTIG;
    is_contiguous.then_some((datatype >> UCP_DATATYPE_SHIFT) as usize)
}

/// An operation's contiguous bytes, and what keeps them if they are a copy.
pub(crate) struct Data {
    pub(crate) memory: Memory,
    pub(crate) len: usize,
    pub(crate) epilogue: Option<Epilogue>,
}

impl Data {
    #[inline(always)]
    fn new(options: Options, memory: Memory, count: usize, way: Way) -> Result<Self> {
        let datatype = options.datatype();
        match element_size(datatype) {
            Some(size) => Ok(Self { memory, len: count.saturating_mul(size), epilogue: None }),
            None => Self::stage(Scattered::new(datatype, memory, count, way)?, way),
        }
    }

    /// The room for a receive or a get.
    #[inline(always)]
    pub(crate) fn room(options: Options, memory: Memory, count: usize) -> Result<Self> {
        Self::new(options, memory, count, Way::Unpack)
    }

    #[inline(never)]
    fn stage(data: Scattered, way: Way) -> Result<Self> {
        if let Scattered::Iov(entries) = &data
            && let [only] = entries[..]
        {
            return Ok(Self { memory: only.buffer, len: only.length, epilogue: None });
        }
        let (start, len, epilogue): (_, _, Epilogue) = if way == Way::Pack {
            let mut bytes = data.pack()?;
            (bytes.as_mut_ptr(), bytes.len(), Box::new(move |_, _| drop(bytes)))
        } else {
            let len = data.len()?;
            let mut room = reserve(len)?;
            (room.as_mut_ptr(), len, Box::new(move |_, end| deliver(data, room, len, end)))
        };
        // SAFETY: the epilogue keeps the vector until the operation is over.
        Ok(Self { memory: unsafe { Memory::new(start) }, len, epilogue: Some(epilogue) })
    }

    #[inline(always)]
    pub(crate) fn buffer(&self) -> Result<RawBuffer> {
        self.memory.buffer(self.len)
    }
}

/// Unpacks what a receive has left in `room`: of a truncated message, all that fits.
fn deliver(data: Scattered, mut room: Vec<u8>, capacity: usize, end: &mut End) {
    if matches!(end.status, UCS_OK | UCS_ERR_MESSAGE_TRUNCATED) {
        // SAFETY: the operation has written so many bytes.
        unsafe { room.set_len(end.len.min(capacity)) };
        match data.unpack(&room).unwrap_or_else(|failure| failure.report("unpacking")) {
            UCS_OK => {}
            failed => end.status = failed,
        }
    }
}

impl Worker {
    /// Has `start` send the program's data, and makes the reply.
    #[inline(always)]
    pub(crate) fn send<O: Operation>(
        &self,
        options: Options,
        (memory, count): (Memory, usize),
        start: impl FnOnce(RawBuffer) -> Request<O>,
    ) -> Result<Reply> {
        let data = Data::new(options, memory, count, Way::Pack)?;
        if options.is_forced() && data.len > MAX_FORCED {
            return Ok(Reply::failed(UCS_ERR_NO_RESOURCE));
        }
        let request = start(data.buffer()?);
        self.usage.send(data.len);
        self.launch(options, Kind::Plain, data.epilogue, request)
    }
}

#[unsafe(no_mangle)]
extern "C" fn ucp_dt_create_generic(
    operations: Memory,
    context: Opaque,
    datatype: Out<u64>,
) -> Status {
    guard("ucp_dt_create_generic", || {
        let (set, generic) =
            (datatype.setter()?, Generic { operations: operations.read()?, context });
        set((GENERICS.write().insert(generic) as u64) << UCP_DATATYPE_SHIFT | UCP_DATATYPE_GENERIC);
        Ok(UCS_OK)
    })
}

#[unsafe(no_mangle)]
extern "C" fn ucp_dt_destroy(datatype: u64) {
    guard("ucp_dt_destroy", || {
        if datatype & UCP_DATATYPE_CLASS_MASK == UCP_DATATYPE_GENERIC {
            let removed = GENERICS.write().try_remove((datatype >> UCP_DATATYPE_SHIFT) as usize);
            removed.ok_or_else(|| Failure::invalid("there is no such generic datatype"))?;
        }
        Ok(())
    })
}

#[unsafe(no_mangle)]
extern "C" fn ucp_dt_query(datatype: u64, attr: Masked<ucp_datatype_attr_t>) -> Status {
    guard("ucp_dt_query", || {
        let attr = attr.fields(DATATYPE_ATTRS)?;
        let count = field!(attr, UCP_DATATYPE_ATTR_FIELD_COUNT, count).unwrap_or(1);
        answer!(
            attr,
            UCP_DATATYPE_ATTR_FIELD_PACKED_SIZE,
            packed_size = match element_size(datatype) {
                Some(size) => count.saturating_mul(size),
                None => {
                    let buffer = required!(attr, UCP_DATATYPE_ATTR_FIELD_BUFFER, buffer)?;
                    Scattered::new(datatype, buffer, count, Way::Pack)?.len()?
                }
            }
        );
        Ok(UCS_OK)
    })
}
