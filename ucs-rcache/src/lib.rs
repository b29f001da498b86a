//! A memory registration cache.
