//! The cache with explicit invalidation, on addresses that need not exist.

mod lifetime;
mod limits;
mod lookup;
mod model;
mod stress;
#[path = "../support/mod.rs"]
mod support;
