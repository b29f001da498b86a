//! Mapped memory and its keys.

use std::ffi::c_uint;

use super::Opaque;
use crate::pointers::Memory;

definitions! {
    constants: c_uint {
        UCS_MEMORY_TYPE_HOST = 0,
        UCS_MEMORY_TYPE_UNKNOWN = 10,
    }
    constants: u64 as MAP_PARAMS {
        UCP_MEM_MAP_PARAM_FIELD_ADDRESS = 1 << 0,
        UCP_MEM_MAP_PARAM_FIELD_LENGTH = 1 << 1,
        UCP_MEM_MAP_PARAM_FIELD_FLAGS = 1 << 2,
        UCP_MEM_MAP_PARAM_FIELD_PROT = 1 << 3,
        UCP_MEM_MAP_PARAM_FIELD_MEMORY_TYPE = 1 << 4,
        UCP_MEM_MAP_PARAM_FIELD_EXPORTED_MEMH_BUFFER = 1 << 5,
    }
    constants: c_uint {
        UCP_MEM_MAP_ALLOCATE = 1 << 1,
        UCP_MEM_MAP_FIXED = 1 << 2,
    }
    constants: c_uint as PROTECTIONS {
        UCP_MEM_MAP_PROT_LOCAL_READ = 1 << 0,
        UCP_MEM_MAP_PROT_LOCAL_WRITE = 1 << 1,
        UCP_MEM_MAP_PROT_REMOTE_READ = 1 << 8,
        UCP_MEM_MAP_PROT_REMOTE_WRITE = 1 << 9,
    }
    constants: u64 as MEM_ATTRS {
        UCP_MEM_ATTR_FIELD_ADDRESS = 1 << 0,
        UCP_MEM_ATTR_FIELD_LENGTH = 1 << 1,
        UCP_MEM_ATTR_FIELD_MEM_TYPE = 1 << 2,
    }
    constants: u64 as ADVISE_PARAMS {
        UCP_MEM_ADVISE_PARAM_FIELD_ADDRESS = 1 << 0,
        UCP_MEM_ADVISE_PARAM_FIELD_LENGTH = 1 << 1,
        UCP_MEM_ADVISE_PARAM_FIELD_ADVICE = 1 << 2,
    }
    constants: c_uint {
        UCP_MADV_NORMAL = 0,
        UCP_MADV_WILLNEED = 1,
    }
    constants: u64 as PACK_PARAMS {
        UCP_MEMH_PACK_PARAM_FIELD_FLAGS = 1 << 0,
    }
    constants: u64 {
        UCP_MEMH_PACK_FLAG_EXPORT = 1 << 0,
    }

    struct ucp_mem_map_params_t {
        field_mask: u64,
        address: Memory,
        length: usize,
        flags: c_uint,
        prot: c_uint,
        memory_type: c_uint,
        exported_memh_buffer: Opaque,
    }
    struct ucp_mem_attr_t {
        field_mask: u64,
        address: Opaque,
        length: usize,
        mem_type: c_uint,
    }
    struct ucp_mem_advise_params_t {
        field_mask: u64,
        address: Opaque,
        length: usize,
        advice: c_uint,
    }
    struct ucp_memh_pack_params_t {
        field_mask: u64,
        flags: u64,
    }
    struct ucp_rkey_compare_params_t {
        field_mask: u64,
    }
}
