//! Datatypes: what a buffer and a count stand for.

mod converter;
mod generic;

use std::ptr::NonNull;
use std::rc::Rc;
use ucx_facade::Unpack;
use ucx_facade::raw::{Data, RawData};
use ucx_facade::transport::{BufferDesc, Scatter, Sgl};
use ucx_facade::{Operation, Request};

pub(crate) use self::converter::Converters;
use self::generic::{State, Way};
use crate::abi::*;
use crate::failure::{Failure, Reply, Result, Verdict, guard};
use crate::pointers::{Array, Masked, Memory};
use crate::request::{Epilogue, Kind, Options};
use crate::worker::Worker;

/// The longest send that `UCP_OP_ATTR_FLAG_FORCE_IMM_CMPL` tries.
const MAX_FORCED: usize = 8 << 10;

fn list_iov(entries: Memory, count: usize) -> Result<Sgl> {
    let mut list = Sgl::default();
    for index in 0..count {
        let entry: ucp_dt_iov_t = Array::from(entries).at(index)?;
        list.push(entry.buffer.piece(entry.length)?)?;
    }
    Ok(list)
}

/// What the program has described.
enum Described {
    Contiguous(NonNull<[u8]>),
    Listed(Sgl),
    Generic(State),
}

impl Described {
    fn new(datatype: u64, memory: Memory, count: usize, way: Way) -> Result<Self> {
        Ok(match (element_size(datatype), datatype & UCP_DATATYPE_CLASS_MASK) {
            (Some(size), _) => Self::Contiguous(memory.piece(count.saturating_mul(size))?),
            (_, UCP_DATATYPE_IOV) => Self::Listed(list_iov(memory, count)?),
            (_, UCP_DATATYPE_GENERIC) => Self::Generic(State::start(datatype, memory, count, way)?),
            _ => return Err(Failure::invalid("this operation takes no such datatype")),
        })
    }

    fn len(&self) -> usize {
        match self {
            Self::Contiguous(bytes) => bytes.len(),
            Self::Listed(list) => list.len(),
            Self::Generic(state) => state.len,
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

/// An operation's buffer, and what keeps its list or its state.
pub(crate) struct Buffer {
    data: Data,
    pub(crate) epilogue: Option<Epilogue>,
}

impl Buffer {
    #[inline(always)]
    fn new(
        worker: &Worker,
        options: Options,
        memory: Memory,
        count: usize,
        way: Way,
    ) -> Result<Self> {
        if options.fields.has(UCP_OP_ATTR_FIELD_DATATYPE | UCP_OP_ATTR_FIELD_MEMH) {
            return Self::described(worker, options, memory, count, way);
        }
        Ok(Self { data: memory.piece(count)?.into(), epilogue: None })
    }

    fn described(
        worker: &Worker,
        options: Options,
        memory: Memory,
        count: usize,
        way: Way,
    ) -> Result<Self> {
        let described = Described::new(options.datatype(), memory, count, way)?;
        let (mapping, mut list) = (options.mapping(described.len()), Sgl::default());
        match described {
            Described::Contiguous(bytes)
                if mapping.is_some_and(|mapping| mapping.lend_to(&mut list)) =>
            {
                list.push(bytes)?;
                Ok(Self::of_list(list))
            }
            Described::Contiguous(bytes) => Ok(Self { data: bytes.into(), epilogue: None }),
            Described::Listed(list) => Ok(Self::of_list(list)),
            Described::Generic(state) => {
                let (data, epilogue) = worker.converters.start(state, way)?;
                Ok(Self { data, epilogue: Some(epilogue) })
            }
        }
    }

    /// The room for a receive or a get.
    #[inline(always)]
    pub(crate) fn room(
        worker: &Worker,
        options: Options,
        memory: Memory,
        count: usize,
    ) -> Result<Self> {
        Self::new(worker, options, memory, count, Way::Unpack)
    }

    /// The same for a tagged receive.
    #[inline(always)]
    pub(crate) fn tagged_room(
        worker: &Worker,
        options: Options,
        memory: Memory,
        count: usize,
    ) -> Result<Self> {
        Self::new(worker, options, memory, count, Way::UnpackTagged)
    }

    /// The program must leave the list's bytes to the operation.
    pub(crate) fn of_list(list: Sgl) -> Self {
        let list = Rc::new(list);
        let data = Data::of_list(&list);
        Self {
            data,
            epilogue: data.flat().is_none().then(|| Epilogue::new(move |_, _| drop(list))),
        }
    }

    pub(crate) fn len(&self) -> usize {
        self.data.len()
    }

    /// Leaves out all but the first `len` bytes of a contiguous buffer.
    pub(crate) fn truncate(&mut self, len: usize) {
        self.data = self.data.prefix(len);
    }

    /// For the one operation that gets the epilogue.
    #[inline]
    pub(crate) fn raw(&self) -> RawData {
        // SAFETY: the program leaves its bytes to us until the operation is over, and the epilogue keeps the rest.
        unsafe { RawData::new(self.data) }
    }
}

/// Copies as much of `bytes` as fits to the program's buffer, and gives the status of that receive.
pub(crate) fn deliver(bytes: &[u8], options: Options, memory: Memory, count: usize) -> Result {
    let described = Described::new(options.datatype(), memory, count, Way::Unpack)?;
    let fitting = &bytes[..bytes.len().min(described.len())];
    match described {
        Described::Contiguous(_) => memory.fill(fitting)?,
        Described::Listed(list) => {
            // SAFETY: the program has room there, and the list outlives the copy.
            _ = unsafe { Scatter::new(BufferDesc::of_list(&list)) }.fill(fitting.into())
        }
        Described::Generic(_) if fitting.is_empty() => {}
        Described::Generic(mut state) => match state.unpack(0, fitting) {
            Err(_) if state.status != UCS_OK => return Ok(state.status),
            unpacked => unpacked?,
        },
    }
    Ok(if fitting.len() < bytes.len() { UCS_ERR_MESSAGE_TRUNCATED } else { UCS_OK })
}

impl Worker {
    /// Has `start` send the program's data, which has so many bytes, and makes the reply.
    #[inline(always)]
    pub(crate) fn send<O: Operation>(
        &self,
        options: Options,
        kind: Kind,
        (memory, count): (Memory, usize),
        start: impl FnOnce(RawData, usize) -> Request<O>,
    ) -> Result<Reply> {
        let data = Buffer::new(self, options, memory, count, Way::Pack)?;
        if options.is_forced() && data.len() > MAX_FORCED {
            return Ok(Reply::failed(UCS_ERR_NO_RESOURCE));
        }
        self.usage.send(data.len());
        let request = start(data.raw(), data.len());
        self.launch(options, kind, data.epilogue, request)
    }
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
                    Described::new(datatype, buffer, count, Way::Pack)?.len()
                }
            }
        );
        Ok(UCS_OK)
    })
}
