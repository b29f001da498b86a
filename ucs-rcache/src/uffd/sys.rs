//! The system calls behind the monitor.

use std::fs::File;
use std::os::fd::{AsRawFd, RawFd};
use std::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed};
use std::sync::atomic::{AtomicI32, AtomicPtr};
use std::time::Duration;
use std::{io, mem, ptr};

use libc::{c_int, c_void};
use linux_raw_sys::general as abi;
use linux_raw_sys::ioctl::{UFFDIO_API, UFFDIO_REGISTER, UFFDIO_WRITEPROTECT};

use super::maps::Mapping;
use crate::Span;

const PROCMAP_QUERY: u32 = libc::_IOWR::<abi::procmap_query>(b'f' as u32, 17) as u32;

pub(crate) fn page_size() -> usize {
    // SAFETY: `sysconf` takes no pointer.
    unsafe { libc::sysconf(libc::_SC_PAGESIZE) as usize }
}

fn check(result: c_int) -> io::Result<c_int> {
    if result < 0 { Err(io::Error::last_os_error()) } else { Ok(result) }
}

/// # Safety
///
/// `request` takes a pointer to a `T`, and changes no memory but that.
unsafe fn ioctl<T>(fd: RawFd, request: u32, argument: &mut T) -> io::Result<()> {
    // SAFETY: the pointer is valid for a `T`, which the caller promises is what the kernel expects.
    check(unsafe { libc::ioctl(fd, request as libc::Ioctl, ptr::from_mut(argument)) }).map(drop)
}

fn is_transient(error: &io::Error) -> bool {
    matches!(error.raw_os_error(), Some(libc::EINTR | libc::EAGAIN | libc::ENOMEM))
}

/// What happened to a range of pages.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Event {
    Unmapped,
    Moved,
    Discarded,
}

/// A userfaultfd, or -1 once closed. No method allocates.
pub(super) struct Userfaultfd(AtomicI32);

impl Userfaultfd {
    pub(super) fn open() -> io::Result<Self> {
        // Only the user-mode kind is open to unprivileged processes.
        let flags = libc::O_CLOEXEC | libc::O_NONBLOCK | abi::UFFD_USER_MODE_ONLY as c_int;
        // SAFETY: the call takes no pointer.
        let fd = check(unsafe { libc::syscall(libc::SYS_userfaultfd, flags) } as c_int)?;
        let this = Self(fd.into());
        let features = abi::UFFD_FEATURE_EVENT_UNMAP
            | abi::UFFD_FEATURE_EVENT_REMAP
            | abi::UFFD_FEATURE_EVENT_REMOVE;
        let mut api =
            abi::uffdio_api { api: abi::UFFD_API.into(), features: features.into(), ioctls: 0 };
        // SAFETY: the request takes a `uffdio_api`.
        unsafe { ioctl(fd, UFFDIO_API, &mut api) }?;
        Ok(this)
    }

    /// Async-signal-safe.
    pub(super) fn close(&self) {
        let fd = self.0.swap(-1, Relaxed);
        if fd >= 0 {
            // SAFETY: the descriptor is ours, and the swap lets only one caller have it.
            unsafe { libc::close(fd) };
        }
    }

    /// Asks for events about `pages`.
    pub(super) fn watch(&self, pages: Span) -> io::Result<()> {
        let range = abi::uffdio_range { start: pages.start() as u64, len: pages.size() as u64 };
        let mut register =
            abi::uffdio_register { range, mode: abi::UFFDIO_REGISTER_MODE_WP.into(), ioctls: 0 };
        // SAFETY: the request takes a `uffdio_register`. No page is ever protected, so the memory
        // behaves as before.
        unsafe { ioctl(self.fd(), UFFDIO_REGISTER, &mut register) }
    }

    /// Whether some thread has changed a watched mapping and still waits for its event to be read.
    ///
    /// The kernel checks that before it looks at the range. An empty range therefore gets the
    /// answer without the address space's lock or a walk of page tables.
    pub(super) fn has_outstanding_event(&self) -> io::Result<bool> {
        let range = abi::uffdio_range { start: 0, len: 0 };
        let mut nothing = abi::uffdio_writeprotect { range, mode: 0 };
        // SAFETY: the request takes a `uffdio_writeprotect`, and the range is empty.
        match unsafe { ioctl(self.fd(), UFFDIO_WRITEPROTECT, &mut nothing) } {
            Err(error) if error.raw_os_error() == Some(libc::EAGAIN) => Ok(true),
            Err(error) if error.raw_os_error() != Some(libc::EINVAL) => Err(error),
            _ => Ok(false),
        }
    }

    /// Waits for an event, and says whether there is one. It may return early.
    pub(super) fn wait(&self, timeout: Option<Duration>) -> io::Result<bool> {
        let mut poll = libc::pollfd { fd: self.fd(), events: libc::POLLIN, revents: 0 };
        let timeout = timeout.map_or(-1, |timeout| timeout.as_millis() as c_int);
        // SAFETY: the pointer is to one `pollfd`.
        match check(unsafe { libc::poll(&mut poll, 1, timeout) }) {
            Err(error) if !is_transient(&error) => Err(error),
            _ if poll.revents & !libc::POLLIN != 0 => {
                Err(io::Error::from_raw_os_error(libc::EBADF))
            }
            _ => Ok(poll.revents != 0),
        }
    }

    /// Reads one event, if there is one. That lets the thread which caused it go on.
    pub(super) fn read(&self, on_event: impl FnOnce(Event, Span)) -> io::Result<()> {
        // If the host has closed the descriptor and reused its number, the data is not ours.
        self.has_outstanding_event()?;
        // SAFETY: the message is plain integers.
        let mut message: abi::uffd_msg = unsafe { mem::zeroed() };
        // SAFETY: the buffer is the message, with its own size.
        let read =
            unsafe { libc::read(self.fd(), (&raw mut message).cast(), size_of_val(&message)) };
        match check(read as c_int) {
            Err(error) if is_transient(&error) => return Ok(()),
            other => other?,
        };
        // SAFETY: every variant is plain integers, and all of the union is initialised.
        let (gone, moved) = unsafe { (message.arg.remove, message.arg.remap) };
        let (event, start, end) = match u32::from(message.event) {
            abi::UFFD_EVENT_UNMAP => (Event::Unmapped, gone.start, gone.end),
            abi::UFFD_EVENT_REMOVE => (Event::Discarded, gone.start, gone.end),
            abi::UFFD_EVENT_REMAP => {
                (Event::Moved, moved.from, moved.from.saturating_add(moved.len))
            }
            _ => return Ok(()),
        };
        if let Some(span) = Span::between(start as usize, end as usize) {
            on_event(event, span);
        }
        Ok(())
    }

    fn fd(&self) -> RawFd {
        self.0.load(Relaxed)
    }
}

impl Drop for Userfaultfd {
    fn drop(&mut self) {
        self.close();
    }
}

/// The mapping that holds `address`, from an open `maps` file of `/proc`.
pub(super) fn query_mapping(maps: &File, address: usize) -> io::Result<Option<Mapping>> {
    // SAFETY: the query is plain integers.
    let mut query: abi::procmap_query = unsafe { mem::zeroed() };
    query.size = size_of_val(&query) as u64;
    query.query_addr = address as u64;
    // SAFETY: the request takes a `procmap_query`, and this one names no buffer for the kernel.
    match unsafe { ioctl(maps.as_raw_fd(), PROCMAP_QUERY, &mut query) } {
        Err(error) if error.raw_os_error() == Some(libc::ENOENT) => return Ok(None),
        other => other?,
    }
    let shared = query.vma_flags & abi::procmap_query_flags::PROCMAP_QUERY_VMA_SHARED as u64 != 0;
    let private_anonymous = !shared && (query.dev_major, query.dev_minor, query.inode) == (0, 0, 0);
    let span = Span::between(query.vma_start as usize, query.vma_end as usize);
    Ok(span.map(|span| Mapping { span, private_anonymous }))
}

/// Runs `spawn` with every signal blocked, which the threads that it starts inherit.
pub(super) fn with_signals_blocked<T>(spawn: impl FnOnce() -> T) -> T {
    // SAFETY: a signal set is plain integers, and the pointers are to these two locals.
    let before = unsafe {
        let (mut all, mut before) = (mem::zeroed(), mem::zeroed());
        libc::sigfillset(&mut all);
        libc::pthread_sigmask(libc::SIG_SETMASK, &all, &mut before);
        before
    };
    let spawned = spawn();
    // SAFETY: the pointer is to the mask saved above.
    unsafe { libc::pthread_sigmask(libc::SIG_SETMASK, &before, ptr::null_mut()) };
    spawned
}

/// Three private pages for the self-test, to which there is no reference.
pub(super) struct Scratch {
    base: usize,
    mapped: [bool; 3],
}

impl Scratch {
    pub(super) fn new() -> io::Result<Self> {
        let (size, rights) = (3 * page_size(), libc::PROT_READ | libc::PROT_WRITE);
        let flags = libc::MAP_PRIVATE | libc::MAP_ANONYMOUS;
        // SAFETY: the kernel picks a free address.
        let base = unsafe { libc::mmap(ptr::null_mut(), size, rights, flags, -1, 0) };
        if base == libc::MAP_FAILED {
            return Err(io::Error::last_os_error());
        }
        // SAFETY: the pages are ours. After `mlockall` they are locked, and could not be discarded.
        unsafe { libc::munlock(base, size) };
        Ok(Self { base: base.expose_provenance(), mapped: [true; 3] })
    }

    pub(super) fn page(&self, index: usize) -> Span {
        Span::new(self.base + index * page_size(), page_size()).expect("the page was mapped")
    }

    /// Discards the first page, moves the second onto the third, and unmaps what is left.
    pub(super) fn disturb(mut self) -> io::Result<()> {
        let (size, flags) = (page_size(), libc::MREMAP_MAYMOVE | libc::MREMAP_FIXED);
        // SAFETY: the page is ours.
        check(unsafe { libc::madvise(self.pointer(0), size, libc::MADV_DONTNEED) })?;
        // SAFETY: both pages are ours.
        let moved = unsafe { libc::mremap(self.pointer(1), size, size, flags, self.pointer(2)) };
        if moved == libc::MAP_FAILED {
            // The target may have been unmapped first, and be someone else's by now.
            self.mapped[2] = false;
            return Err(io::Error::last_os_error());
        }
        self.mapped[1] = false;
        Ok(())
    }

    fn pointer(&self, index: usize) -> *mut c_void {
        ptr::with_exposed_provenance_mut(self.page(index).start())
    }
}

impl Drop for Scratch {
    fn drop(&mut self) {
        for index in (0..3).filter(|&index| self.mapped[index]) {
            // SAFETY: the page is still ours.
            unsafe { libc::munmap(self.pointer(index), page_size()) };
        }
    }
}

/// A lazy static that a forked child can start afresh, whatever state the fork caught it in.
pub(super) struct PerProcess<T>(AtomicPtr<T>);

impl<T: Default + Sync + 'static> PerProcess<T> {
    pub(super) const fn new() -> Self {
        Self(AtomicPtr::new(ptr::null_mut()))
    }

    pub(super) fn get(&self) -> &'static T {
        let mut value = self.0.load(Acquire);
        if value.is_null() {
            // The loser of a race leaks its default.
            let new = Box::into_raw(Box::default());
            value = self.0.compare_exchange(value, new, AcqRel, Acquire).err().unwrap_or(new);
        }
        // SAFETY: every pointer that is stored comes from a box that is never freed.
        unsafe { &*value }
    }

    /// Async-signal-safe.
    pub(super) fn take(&self) -> Option<&'static T> {
        // SAFETY: the pointer is null, or comes from a box that is never freed.
        unsafe { self.0.swap(ptr::null_mut(), AcqRel).as_ref() }
    }
}
