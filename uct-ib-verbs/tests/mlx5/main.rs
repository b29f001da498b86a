//! The real back end against a recording stand-in for libibverbs and libmlx5, for what Soft-RoCE cannot
//! show: DC, InfiniBand, thread domains and a failing device.
//!
//! It shows which calls are made and with what, and not that a card accepts them. The expected masks are
//! those that the kernel's mlx5 driver demands.

mod dc;
mod faults;
mod harness;
mod infiniband;
mod windows;
