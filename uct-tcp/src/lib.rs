//! The TCP transport and its connection manager.
