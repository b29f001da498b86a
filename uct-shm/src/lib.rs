//! The shared-memory and loopback transports.
