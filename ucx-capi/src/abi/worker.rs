//! Workers, their addresses and their handlers.

use std::ffi::{c_int, c_uint};

use super::{Name, Opaque, Status};
use crate::pointers::Text;

pub(crate) type ActiveHandler =
    extern "C" fn(Opaque, *const u8, usize, *const u8, usize, &ucp_am_recv_param_t) -> Status;
pub(crate) type OldActiveHandler =
    extern "C" fn(Opaque, *const u8, usize, Opaque, c_uint) -> Status;

definitions! {
    constants: u64 as WORKER_PARAMS {
        UCP_WORKER_PARAM_FIELD_THREAD_MODE = 1 << 0,
        UCP_WORKER_PARAM_FIELD_CPU_MASK = 1 << 1,
        UCP_WORKER_PARAM_FIELD_EVENTS = 1 << 2,
        UCP_WORKER_PARAM_FIELD_USER_DATA = 1 << 3,
        UCP_WORKER_PARAM_FIELD_EVENT_FD = 1 << 4,
        UCP_WORKER_PARAM_FIELD_FLAGS = 1 << 5,
        UCP_WORKER_PARAM_FIELD_NAME = 1 << 6,
        UCP_WORKER_PARAM_FIELD_AM_ALIGNMENT = 1 << 7,
        UCP_WORKER_PARAM_FIELD_CLIENT_ID = 1 << 8,
    }
    constants: u64 as WORKER_ATTRS {
        UCP_WORKER_ATTR_FIELD_THREAD_MODE = 1 << 0,
        UCP_WORKER_ATTR_FIELD_ADDRESS = 1 << 1,
        UCP_WORKER_ATTR_FIELD_ADDRESS_FLAGS = 1 << 2,
        UCP_WORKER_ATTR_FIELD_MAX_AM_HEADER = 1 << 3,
        UCP_WORKER_ATTR_FIELD_NAME = 1 << 4,
        UCP_WORKER_ATTR_FIELD_MAX_INFO_STRING = 1 << 5,
    }
    constants: u64 as ADDRESS_ATTRS {
        UCP_WORKER_ADDRESS_ATTR_FIELD_UID = 1 << 0,
    }
    constants: u32 {
        UCP_WORKER_ADDRESS_FLAG_NET_ONLY = 1 << 0,
    }
    constants: c_uint {
        UCP_WAKEUP_EDGE = 1 << 16,
    }
    constants: u64 as HANDLER_PARAMS {
        UCP_AM_HANDLER_PARAM_FIELD_ID = 1 << 0,
        UCP_AM_HANDLER_PARAM_FIELD_FLAGS = 1 << 1,
        UCP_AM_HANDLER_PARAM_FIELD_CB = 1 << 2,
        UCP_AM_HANDLER_PARAM_FIELD_ARG = 1 << 3,
    }
    constants: u32 {
        UCP_AM_SEND_FLAG_REPLY = 1 << 0,
        UCP_AM_SEND_FLAG_EAGER = 1 << 1,
        UCP_AM_SEND_FLAG_RNDV = 1 << 2,

    }
    constants: u64 {
        UCP_AM_RECV_ATTR_FIELD_REPLY_EP = 1 << 0,
        UCP_AM_RECV_ATTR_FLAG_DATA = 1 << 16,
        UCP_AM_RECV_ATTR_FLAG_RNDV = 1 << 17,
    }
    constants: c_uint {
        UCP_CB_PARAM_FLAG_DATA = 1 << 0,
    }

    struct ucp_worker_params_t {
        field_mask: u64,
        thread_mode: c_uint,
        cpu_mask: [u64; 16],
        events: c_uint,
        user_data: Opaque,
        event_fd: c_int,
        flags: u64,
        name: Text,
        am_alignment: usize,
        client_id: u64,
    }
    struct ucp_worker_attr_t {
        field_mask: u64,
        thread_mode: c_uint,
        address_flags: u32,
        address: Opaque,
        address_length: usize,
        max_am_header: usize,
        name: Name,
        max_debug_string: usize,
    }
    struct ucp_worker_address_attr_t {
        field_mask: u64,
        worker_uid: u64,
    }
    struct ucp_am_handler_param_t {
        field_mask: u64,
        id: c_uint,
        flags: u32,
        cb: Option<ActiveHandler>,
        arg: Opaque,
    }
    struct ucp_am_recv_param_t {
        recv_attr: u64,
        reply_ep: Opaque,
    }
    struct ucp_stream_poll_ep_t {
        ep: Opaque,
        user_data: Opaque,
        flags: c_uint,
        reserved: [u8; 16],
    }
}
