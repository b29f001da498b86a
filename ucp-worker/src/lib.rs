//! The progress engine and safe API of UCX in Rust, over any transport.
