//! What the RDMA transports share.

pub mod verbs;
