//! Endpoints and listeners.

use std::ffi::{c_char, c_uint};

use libc::{sockaddr_storage, socklen_t};

use super::{Name, Opaque, Status};
use crate::listener::ConnRequest;
use crate::pointers::{Handle, Memory, Text};

pub(crate) type ListenerHook = Option<extern "C" fn(Opaque, Opaque)>;

definitions! {
    constants: u64 as EP_PARAMS {
        UCP_EP_PARAM_FIELD_REMOTE_ADDRESS = 1 << 0,
        UCP_EP_PARAM_FIELD_ERR_HANDLING_MODE = 1 << 1,
        UCP_EP_PARAM_FIELD_ERR_HANDLER = 1 << 2,
        UCP_EP_PARAM_FIELD_USER_DATA = 1 << 3,
        UCP_EP_PARAM_FIELD_SOCK_ADDR = 1 << 4,
        UCP_EP_PARAM_FIELD_FLAGS = 1 << 5,
        UCP_EP_PARAM_FIELD_CONN_REQUEST = 1 << 6,
        UCP_EP_PARAM_FIELD_NAME = 1 << 7,
        UCP_EP_PARAM_FIELD_LOCAL_SOCK_ADDR = 1 << 8,
    }
    constants: c_uint {
        UCP_EP_PARAMS_FLAGS_CLIENT_SERVER = 1 << 0,
        UCP_EP_PARAMS_FLAGS_NO_LOOPBACK = 1 << 1,
        UCP_EP_PARAMS_FLAGS_SEND_CLIENT_ID = 1 << 2,
    }
    constants: c_uint {
        UCP_ERR_HANDLING_MODE_NONE = 0,
        UCP_ERR_HANDLING_MODE_PEER = 1,
        UCP_ERR_HANDLING_MODE_FAILOVER = 2,
    }
    constants: u32 {
        UCP_EP_CLOSE_FLAG_FORCE = 1 << 0,
    }
    constants: c_uint {
        UCP_EP_CLOSE_MODE_FORCE = 0,
    }
    constants: u64 as EP_ATTRS {
        UCP_EP_ATTR_FIELD_NAME = 1 << 0,
        UCP_EP_ATTR_FIELD_LOCAL_SOCKADDR = 1 << 1,
        UCP_EP_ATTR_FIELD_REMOTE_SOCKADDR = 1 << 2,
        UCP_EP_ATTR_FIELD_TRANSPORTS = 1 << 3,
        UCP_EP_ATTR_FIELD_USER_DATA = 1 << 4,
    }
    constants: u64 as PERF_PARAMS {
        UCP_EP_PERF_PARAM_FIELD_MESSAGE_SIZE = 1 << 0,
    }
    constants: u64 as PERF_ATTRS {
        UCP_EP_PERF_ATTR_FIELD_ESTIMATED_TIME = 1 << 0,
    }
    constants: u64 as LISTENER_PARAMS {
        UCP_LISTENER_PARAM_FIELD_SOCK_ADDR = 1 << 0,
        UCP_LISTENER_PARAM_FIELD_ACCEPT_HANDLER = 1 << 1,
        UCP_LISTENER_PARAM_FIELD_CONN_HANDLER = 1 << 2,
    }
    constants: u64 as LISTENER_ATTRS {
        UCP_LISTENER_ATTR_FIELD_SOCKADDR = 1 << 0,
    }
    constants: u64 as CALL_ATTRS {
        UCP_CONN_REQUEST_ATTR_FIELD_CLIENT_ADDR = 1 << 0,
        UCP_CONN_REQUEST_ATTR_FIELD_CLIENT_ID = 1 << 1,
    }

    struct ucs_sock_addr_t {
        addr: Memory,
        addrlen: socklen_t,
    }
    struct ucp_err_handler_t {
        cb: Option<extern "C" fn(Opaque, Opaque, Status)>,
        arg: Opaque,
    }
    struct ucp_ep_params_t {
        field_mask: u64,
        address: Memory,
        err_mode: c_uint,
        err_handler: ucp_err_handler_t,
        user_data: Opaque,
        flags: c_uint,
        sockaddr: ucs_sock_addr_t,
        conn_request: Handle<ConnRequest>,
        name: Text,
        local_sockaddr: ucs_sock_addr_t,
    }
    struct ucp_transport_entry_t {
        transport_name: *const c_char,
        device_name: *const c_char,
    }
    struct ucp_transports_t {
        entries: Memory,
        num_entries: c_uint,
        entry_size: usize,
    }
    struct ucp_ep_attr_t {
        field_mask: u64,
        name: Name,
        local_sockaddr: sockaddr_storage,
        remote_sockaddr: sockaddr_storage,
        transports: ucp_transports_t,
        user_data: Opaque,
    }
    struct ucp_ep_evaluate_perf_param_t {
        field_mask: u64,
        message_size: usize,
    }
    struct ucp_ep_evaluate_perf_attr_t {
        field_mask: u64,
        estimated_time: f64,
    }
    struct ucp_listener_accept_handler_t {
        cb: ListenerHook,
        arg: Opaque,
    }
    struct ucp_listener_conn_handler_t {
        cb: ListenerHook,
        arg: Opaque,
    }
    struct ucp_listener_params_t {
        field_mask: u64,
        sockaddr: ucs_sock_addr_t,
        accept_handler: ucp_listener_accept_handler_t,
        conn_handler: ucp_listener_conn_handler_t,
    }
    struct ucp_listener_attr_t {
        field_mask: u64,
        sockaddr: sockaddr_storage,
    }
    struct ucp_conn_request_attr_t {
        field_mask: u64,
        client_address: sockaddr_storage,
        client_id: u64,
    }
}
