//! The library, its settings and its contexts.

use std::ffi::{c_int, c_uint};

use super::{Name, Opaque};
use crate::pointers::Text;

pub(crate) type RequestHook = Option<extern "C" fn(Opaque)>;

definitions! {
    constants: c_uint {
        UCP_API_MAJOR = 1,
        UCP_API_MINOR = 22,
    }
    constants: c_uint {
        UCS_THREAD_MODE_SINGLE = 0,
        UCS_THREAD_MODE_SERIALIZED = 1,
        UCS_THREAD_MODE_MULTI = 2,
    }
    constants: u64 as PARAMS {
        UCP_PARAM_FIELD_FEATURES = 1 << 0,
        UCP_PARAM_FIELD_REQUEST_SIZE = 1 << 1,
        UCP_PARAM_FIELD_REQUEST_INIT = 1 << 2,
        UCP_PARAM_FIELD_REQUEST_CLEANUP = 1 << 3,
        UCP_PARAM_FIELD_TAG_SENDER_MASK = 1 << 4,
        UCP_PARAM_FIELD_MT_WORKERS_SHARED = 1 << 5,
        UCP_PARAM_FIELD_ESTIMATED_NUM_EPS = 1 << 6,
        UCP_PARAM_FIELD_ESTIMATED_NUM_PPN = 1 << 7,
        UCP_PARAM_FIELD_NAME = 1 << 8,
        UCP_PARAM_FIELD_NODE_LOCAL_ID = 1 << 9,
    }
    constants: u64 as FEATURES {
        UCP_FEATURE_TAG = 1 << 0,
        UCP_FEATURE_RMA = 1 << 1,
        UCP_FEATURE_AMO32 = 1 << 2,
        UCP_FEATURE_AMO64 = 1 << 3,
        UCP_FEATURE_WAKEUP = 1 << 4,
        UCP_FEATURE_STREAM = 1 << 5,
        UCP_FEATURE_AM = 1 << 6,
        UCP_FEATURE_EXPORTED_MEMH = 1 << 7,
        UCP_FEATURE_DEVICE = 1 << 8,
    }
    constants: u64 as LIB_ATTRS {
        UCP_LIB_ATTR_FIELD_MAX_THREAD_LEVEL = 1 << 0,
    }
    constants: u64 as CONTEXT_ATTRS {
        UCP_ATTR_FIELD_REQUEST_SIZE = 1 << 0,
        UCP_ATTR_FIELD_THREAD_MODE = 1 << 1,
        UCP_ATTR_FIELD_MEMORY_TYPES = 1 << 2,
        UCP_ATTR_FIELD_NAME = 1 << 3,
        UCP_ATTR_FIELD_DEVICE_COUNTER_SIZE = 1 << 4,
    }
    constants: c_uint {
        UCS_CONFIG_PRINT_CONFIG = 1 << 0,
        UCS_CONFIG_PRINT_HEADER = 1 << 1,
        UCS_CONFIG_PRINT_DOC = 1 << 2,
        UCS_CONFIG_PRINT_COMMENT_DEFAULT = 1 << 4,
    }
    constants: c_int {
        UCM_EVENT_VM_UNMAPPED = 1 << 17,
    }

    struct ucp_params_t {
        field_mask: u64,
        features: u64,
        request_size: usize,
        request_init: RequestHook,
        request_cleanup: RequestHook,
        tag_sender_mask: u64,
        mt_workers_shared: c_int,
        estimated_num_eps: usize,
        estimated_num_ppn: usize,
        name: Text,
        node_local_id: usize,
    }
    struct ucp_lib_attr_t {
        field_mask: u64,
        max_thread_level: c_uint,
    }
    struct ucp_context_attr_t {
        field_mask: u64,
        request_size: usize,
        thread_mode: c_uint,
        memory_types: u64,
        name: Name,
        device_counter_size: usize,
    }
}
