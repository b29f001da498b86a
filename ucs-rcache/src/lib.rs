//! A memory registration cache for anything that pins memory.
//!
//! Registering memory with a device takes tens of microseconds or more, and programs use the same
//! buffers again and again. A [`Cache`] keeps the registrations that a [`Registrar`] makes, and
//! hands them out as [`Region`] guards. The hard part is knowing when an address stops meaning the
//! pages that were registered: [`Invalidation`] says how the cache finds out.
//!
//! # Invariants
//!
//! - A region covers the bytes and has the rights that were asked for, and stays registered while
//!   a guard for it lives.
//! - Every registration is deregistered exactly once, whatever the order of drops.
//! - A lookup never returns a region whose memory was invalidated before the lookup began. Where
//!   that is not certain, the region is not cached, and [`Region::why_uncached`] says why.
//! - Remote write and atomic rights reach only bytes that were asked for with them, and only
//!   callers who asked for them.
//! - A hit takes no lock and does not allocate, unless it has new reports of unmaps to apply.
//! - With [`Invalidation::Explicit`] there is no thread, clock or randomness: the same calls on
//!   the cache give the same calls on the registrar.
//!
//! # Example
//!
//! ```
//! use std::convert::Infallible;
//! use std::sync::atomic::{AtomicU32, Ordering};
//! use ucs_rcache::{Access, Builder, Invalidation, Registrar, Span};
//!
//! struct Keys(AtomicU32);
//!
//! impl Registrar for Keys {
//!     type Handle = u32;
//!     type Error = Infallible;
//!
//!     fn register(&self, _: Span, _: Access) -> Result<u32, Infallible> {
//!         Ok(self.0.fetch_add(1, Ordering::Relaxed))
//!     }
//!     fn deregister(&self, _key: u32, _: Span) {}
//!     fn is_out_of_memory(&self, _: &Infallible) -> bool {
//!         false
//!     }
//! }
//!
//! let cache = Builder::new(Invalidation::Explicit).max_regions(1024).build(Keys(7.into()))?;
//! let buffer = vec![0u8; 1 << 16];
//!
//! let whole = cache.get(Span::of(&buffer)?, Access::REMOTE_READ)?;
//! let part = cache.get(Span::of(&buffer[100..200])?, Access::REMOTE_READ)?;
//! assert_eq!((*whole.handle(), *part.handle()), (7, 7));
//! assert_eq!(cache.stats().hits, 1);
//!
//! // In this mode the owner tells the cache before it frees memory.
//! drop((whole, part));
//! cache.invalidate(Span::of(&buffer)?);
//! drop(buffer);
//! assert_eq!(cache.stats().registered.regions, 0);
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

#![cfg_attr(doctest, doc = include_str!("../README.md"))]
#![deny(unsafe_code)]

mod access;
mod arena;
mod builder;
mod cache;
mod error;
#[allow(unsafe_code)]
mod fork;
mod index;
mod invalidation;
mod locked;
mod recency;
#[allow(unsafe_code)]
mod region;
mod registrar;
mod reports;
mod shared;
#[allow(unsafe_code)]
mod slot;
mod span;
mod stats;
mod uffd;

pub use access::Access;
pub use builder::Builder;
pub use cache::Cache;
pub use error::{BuildError, Error};
pub use invalidation::{Invalidation, Uncached};
pub use locked::{COLLECT_BATCH, MAX_REGISTRATIONS};
pub use region::Region;
pub use registrar::Registrar;
pub use reports::{REPORT_CAPACITY, report_unmap};
pub use span::{Span, SpanError};
pub use stats::{Stats, Usage};
