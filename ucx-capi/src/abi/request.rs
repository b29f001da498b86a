//! Operations and their datatypes.

use std::ffi::c_uint;

use super::{Opaque, Status};
use crate::memory::Mapping;
use crate::memory::Rkey;
use crate::pointers::{Array, Handle, Masked, Memory};

/// One of several function types. The operation that it is passed to says which.
pub(crate) type AnyCallback = Option<unsafe extern "C" fn()>;

definitions! {
    constants: u32 as OP_ATTRS {
        UCP_OP_ATTR_FIELD_REQUEST = 1 << 0,
        UCP_OP_ATTR_FIELD_CALLBACK = 1 << 1,
        UCP_OP_ATTR_FIELD_USER_DATA = 1 << 2,
        UCP_OP_ATTR_FIELD_DATATYPE = 1 << 3,
        UCP_OP_ATTR_FIELD_FLAGS = 1 << 4,
        UCP_OP_ATTR_FIELD_REPLY_BUFFER = 1 << 5,
        UCP_OP_ATTR_FIELD_MEMORY_TYPE = 1 << 6,
        UCP_OP_ATTR_FIELD_RECV_INFO = 1 << 7,
        UCP_OP_ATTR_FIELD_MEMH = 1 << 8,
        UCP_OP_ATTR_FIELD_REMOTE_DATATYPE = 1 << 9,
        UCP_OP_ATTR_FIELD_REMOTE = 1 << 10,
        UCP_OP_ATTR_FIELD_REMOTE_COUNT = 1 << 11,
        UCP_OP_ATTR_FLAG_NO_IMM_CMPL = 1 << 16,
        UCP_OP_ATTR_FLAG_FAST_CMPL = 1 << 17,
        UCP_OP_ATTR_FLAG_FORCE_IMM_CMPL = 1 << 18,
        UCP_OP_ATTR_FLAG_MULTI_SEND = 1 << 19,
    }
    constants: u64 as REQUEST_ATTRS {
        UCP_REQUEST_ATTR_FIELD_INFO_STRING = 1 << 0,
        UCP_REQUEST_ATTR_FIELD_INFO_STRING_SIZE = 1 << 1,
        UCP_REQUEST_ATTR_FIELD_STATUS = 1 << 2,
        UCP_REQUEST_ATTR_FIELD_MEM_TYPE = 1 << 3,
    }
    constants: u32 {
        UCP_STREAM_RECV_FLAG_WAITALL = 1 << 0,
    }
    constants: c_uint {
        UCP_ATOMIC_OP_ADD = 0,
        UCP_ATOMIC_OP_SWAP = 1,
        UCP_ATOMIC_OP_CSWAP = 2,
        UCP_ATOMIC_OP_AND = 3,
        UCP_ATOMIC_OP_OR = 4,
        UCP_ATOMIC_OP_XOR = 5,
    }
    constants: c_uint {
        UCP_ATOMIC_POST_OP_ADD = 0,
        UCP_ATOMIC_POST_OP_AND = 1,
        UCP_ATOMIC_POST_OP_OR = 2,
        UCP_ATOMIC_POST_OP_XOR = 3,
    }
    constants: c_uint {
        UCP_ATOMIC_FETCH_OP_FADD = 0,
        UCP_ATOMIC_FETCH_OP_SWAP = 1,
        UCP_ATOMIC_FETCH_OP_CSWAP = 2,
        UCP_ATOMIC_FETCH_OP_FAND = 3,
        UCP_ATOMIC_FETCH_OP_FOR = 4,
        UCP_ATOMIC_FETCH_OP_FXOR = 5,
    }
    constants: u64 {
        UCP_DATATYPE_CONTIG = 0,
        UCP_DATATYPE_IOV = 2,
        UCP_DATATYPE_SGL = 4,
        UCP_DATATYPE_GENERIC = 7,
        UCP_DATATYPE_SHIFT = 3,
        UCP_DATATYPE_CLASS_MASK = 7,
    }
    constants: u64 as DATATYPE_ATTRS {
        UCP_DATATYPE_ATTR_FIELD_PACKED_SIZE = 1 << 0,
        UCP_DATATYPE_ATTR_FIELD_BUFFER = 1 << 1,
        UCP_DATATYPE_ATTR_FIELD_COUNT = 1 << 2,
    }
    constants: u64 as LOCAL_LIST_FIELDS {
        UCP_DT_LOCAL_SGL_FIELD_BUFFERS = 1 << 0,
        UCP_DT_LOCAL_SGL_FIELD_LENGTHS = 1 << 1,
        UCP_DT_LOCAL_SGL_FIELD_MEMHS = 1 << 2,
        UCP_DT_LOCAL_SGL_FIELD_COUNTS = 1 << 3,
        UCP_DT_LOCAL_SGL_FIELD_STRIDES = 1 << 4,
    }
    constants: u64 as REMOTE_LIST_FIELDS {
        UCP_DT_REMOTE_SGL_FIELD_REMOTE_ADDRS = 1 << 0,
        UCP_DT_REMOTE_SGL_FIELD_LENGTHS = 1 << 1,
        UCP_DT_REMOTE_SGL_FIELD_RKEYS = 1 << 2,
    }

    struct ucp_request_param_t {
        op_attr_mask: u32,
        flags: u32,
        request: Opaque,
        cb: AnyCallback,
        datatype: u64,
        user_data: Opaque,
        reply_buffer: Memory,
        memory_type: c_uint,
        recv_info: Memory,
        memh: Handle<Mapping>,
        remote_datatype: u64,
        remote: Masked<ucp_dt_remote_sgl_t>,
        remote_count: usize,
    }
    struct ucp_tag_recv_info_t {
        sender_tag: u64,
        length: usize,
    }
    struct ucp_request_attr_t {
        field_mask: u64,
        debug_string: Memory,
        debug_string_size: usize,
        status: Status,
        mem_type: c_uint,
    }
    struct ucp_dt_iov_t {
        buffer: Memory,
        length: usize,
    }
    struct ucp_generic_dt_ops_t {
        start_pack: Option<extern "C" fn(Opaque, Memory, usize) -> Opaque>,
        start_unpack: Option<extern "C" fn(Opaque, Memory, usize) -> Opaque>,
        packed_size: Option<extern "C" fn(Opaque) -> usize>,
        pack: Option<extern "C" fn(Opaque, usize, *mut u8, usize) -> usize>,
        unpack: Option<extern "C" fn(Opaque, usize, *const u8, usize) -> Status>,
        finish: Option<extern "C" fn(Opaque)>,
    }
    struct ucp_datatype_attr_t {
        field_mask: u64,
        packed_size: usize,
        buffer: Memory,
        count: usize,
    }
    struct ucp_dt_local_sgl_t {
        field_mask: u64,
        buffers: Array<Memory>,
        lengths: Array<usize>,
        memhs: Array<Handle<Mapping>>,
        counts: Array<usize>,
        strides: Array<usize>,
    }
    struct ucp_dt_remote_sgl_t {
        field_mask: u64,
        remote_addrs: Array<u64>,
        lengths: Array<usize>,
        rkeys: Array<Handle<Rkey>>,
    }
}
