//! Requests, lanes, pending queues and flow control, shared by all UCX protocols.
