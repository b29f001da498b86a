//! The parts of rdma-core that UCX in Rust calls: libibverbs, librdmacm and libmlx5.
//!
//! Nothing is linked. Each library is opened on first use and then stays, so a program builds and starts
//! on a machine that has none of them. The names, and the rules for calling, are those of the manual
//! pages. Exported functions are fields of a library's table. Those that the headers define inline are
//! free functions here, and go through the provider's operations as they do in C.
//!
//! ```
//! match rdma_core_sys::ibverbs() {
//!     Ok(_) => println!("verbs can be used"),
//!     Err(absent) => assert!(absent.to_string().contains("libibverbs1")),
//! }
//! ```

mod inline;
mod load;
mod zeroed;

#[allow(missing_docs, missing_debug_implementations, nonstandard_style)]
mod generated {
    pub(crate) mod ibverbs;
    pub(crate) mod mlx5;
    pub(crate) mod rdmacm;
    pub(crate) mod types;
}

pub use generated::ibverbs::Ibverbs;
pub use generated::mlx5::Mlx5;
pub use generated::rdmacm::Rdmacm;
pub use generated::types::*;
pub use inline::*;
pub use load::{Absent, ibverbs, mlx5, protect_fork, rdmacm};
