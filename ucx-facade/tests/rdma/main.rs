//! What only RDMA has: devices that access memory, limits on locked memory, rdmacm, and peers whose
//! death nothing announces.

#[path = "../common/mod.rs"]
mod common;

mod choice;
mod limits;
mod listening;
mod memory;
mod paths;
mod peers;
mod sends;
mod two_hosts;
