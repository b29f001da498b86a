//! ucx-perftest: latency and bandwidth tests for UCX in Rust.
