//! What "register" means.

use crate::{Access, Span};

/// Makes and ends the registrations that a [`Cache`](crate::Cache) keeps.
///
/// The cache calls these methods one at a time, under its lock, on a thread that is calling the
/// cache or dropping a guard. They may allocate, free and call [`report_unmap`](crate::report_unmap).
/// They must not call the same cache or drop one of its guards, which would deadlock. A panic
/// reaches the caller and leaves the cache usable.
///
/// Live registrations may overlap. A mechanism that does not nest, such as `mlock`, has to count.
#[doc(alias = "ucs_rcache_ops")]
pub trait Registrar: Send + Sync + 'static {
    /// One registration: a memory region with its keys, say, or a buffer index.
    type Handle: Send + Sync + 'static;
    /// Why a registration failed.
    type Error;

    /// Registers `span` with exactly the rights in `access`.
    ///
    /// The span is whatever safe code asked for, perhaps rounded and merged. It may not be mapped.
    ///
    /// # Errors
    /// If the memory cannot be registered.
    fn register(&self, span: Span, access: Access) -> Result<Self::Handle, Self::Error>;

    /// Ends the registration that was made for `span`. The memory may have been unmapped, and its
    /// addresses reused, since.
    fn deregister(&self, handle: Self::Handle, span: Span);

    /// Whether ending other registrations could cure `error`: it means that pinned memory, keys or
    /// table entries ran out. The cache then evicts idle regions and tries again.
    fn is_out_of_memory(&self, error: &Self::Error) -> bool;
}
