//! UCX in Rust: fast messaging between processes that never hangs or aborts.
