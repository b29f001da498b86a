//! Real mappings, which the tests change but never read.

use std::io;

use ucs_rcache::Span;

pub(crate) const PRIVATE: i32 = libc::MAP_PRIVATE | libc::MAP_ANONYMOUS;

pub(crate) fn page_size() -> usize {
    // SAFETY: `sysconf` takes no pointer.
    unsafe { libc::sysconf(libc::_SC_PAGESIZE) as usize }
}

/// The `index`th page of `span`.
pub(crate) fn page_of(span: Span, index: usize) -> Span {
    Span::new(span.start() + index * page_size(), page_size()).unwrap()
}

fn mmap(address: usize, size: usize, flags: i32, fd: i32) -> Span {
    let rights = libc::PROT_READ | libc::PROT_WRITE;
    // SAFETY: the address is free, or in a mapping from this module, to which nothing refers.
    let start = unsafe { libc::mmap(address as _, size, rights, flags, fd, 0) };
    assert_ne!(start, libc::MAP_FAILED, "{}", io::Error::last_os_error());
    Span::new(start as usize, size).unwrap()
}

pub(crate) fn map(pages: usize) -> Span {
    mmap(0, pages * page_size(), PRIVATE, -1)
}

pub(crate) fn map_over(span: Span, flags: i32, fd: i32) {
    mmap(span.start(), span.size(), flags | libc::MAP_FIXED, fd);
}

pub(crate) fn map_again(span: Span) {
    mmap(span.start(), span.size(), PRIVATE | libc::MAP_FIXED_NOREPLACE, -1);
}

/// A raw system call, which no hook in the C library would see.
pub(crate) fn unmap(span: Span) {
    // SAFETY: the span is in a mapping from this module, to which nothing refers.
    assert_eq!(unsafe { libc::syscall(libc::SYS_munmap, span.start(), span.size()) }, 0);
}

pub(crate) fn advise(span: Span, advice: i32) {
    // SAFETY: the span is in a mapping from this module, to which nothing refers.
    assert_eq!(unsafe { libc::madvise(span.start() as _, span.size(), advice) }, 0);
}

pub(crate) fn move_onto(from: Span, to: Span, flags: i32) {
    let flags = flags | libc::MREMAP_MAYMOVE | libc::MREMAP_FIXED;
    // SAFETY: both spans are in mappings from this module, to which nothing refers.
    let moved =
        unsafe { libc::mremap(from.start() as _, from.size(), to.size(), flags, to.start()) };
    assert_ne!(moved, libc::MAP_FAILED, "{}", io::Error::last_os_error());
}
