//! Pins buffers with `mlock`, and shows the cache noticing that one was freed.

use std::collections::HashMap;
use std::error::Error;
use std::sync::Mutex;
use std::{io, ptr, slice};

use ucs_rcache::{Access, Builder, Invalidation, Registrar, Span};

/// `mlock` does not nest, and registrations may overlap, so this counts those on each page.
struct Mlock {
    page_size: usize,
    users: Mutex<HashMap<usize, u32>>,
}

impl Mlock {
    fn pages(&self, span: Span) -> impl Iterator<Item = usize> {
        (span.start() - span.start() % self.page_size..span.end()).step_by(self.page_size)
    }
}

impl Registrar for Mlock {
    type Handle = ();
    type Error = io::Error;

    fn register(&self, span: Span, _: Access) -> io::Result<()> {
        // SAFETY: `mlock` changes no memory, and fails on an address that is not mapped.
        if unsafe { libc::mlock(span.start() as _, span.size()) } != 0 {
            return Err(io::Error::last_os_error());
        }
        let mut users = self.users.lock().unwrap();
        self.pages(span).for_each(|page| *users.entry(page).or_default() += 1);
        println!("  mlock   {span}");
        Ok(())
    }

    fn deregister(&self, (): (), span: Span) {
        let mut users = self.users.lock().unwrap();
        for page in self.pages(span) {
            match users.remove(&page) {
                Some(count) if count > 1 => _ = users.insert(page, count - 1),
                // SAFETY: `munlock` changes no memory. It fails harmlessly if the page has gone.
                _ => _ = unsafe { libc::munlock(page as _, self.page_size) },
            }
        }
        println!("  munlock {span}");
    }

    fn is_out_of_memory(&self, error: &io::Error) -> bool {
        matches!(error.raw_os_error(), Some(libc::ENOMEM | libc::EAGAIN))
    }
}

/// Maps fresh pages at `address`, or anywhere if that is null.
///
/// # Safety
///
/// Nothing refers to any memory that is at `address` now.
unsafe fn map(address: *mut u8, size: usize) -> io::Result<&'static mut [u8]> {
    let fixed = if address.is_null() { 0 } else { libc::MAP_FIXED };
    let flags = libc::MAP_PRIVATE | libc::MAP_ANONYMOUS | fixed;
    // SAFETY: the caller gives up whatever this replaces.
    match unsafe {
        libc::mmap(address.cast(), size, libc::PROT_READ | libc::PROT_WRITE, flags, -1, 0)
    } {
        libc::MAP_FAILED => Err(io::Error::last_os_error()),
        // SAFETY: the pages are new, zeroed and ours.
        start => Ok(unsafe { slice::from_raw_parts_mut(start.cast(), size) }),
    }
}

fn main() -> Result<(), Box<dyn Error>> {
    // SAFETY: `sysconf` takes no pointer.
    let page = unsafe { libc::sysconf(libc::_SC_PAGESIZE) } as usize;
    let registrar = Mlock { page_size: page, users: Mutex::default() };
    let cache = Builder::new(Invalidation::Userfaultfd).max_bytes(16 * page).build(registrar)?;
    if let Some(why) = cache.why_uncached() {
        println!("Every lookup will pin afresh: {why}.");
    }
    let pin = |bytes: &[u8]| -> Result<_, Box<dyn Error>> {
        Ok(cache.get(Span::of(bytes)?, Access::LOCAL_WRITE)?)
    };

    // SAFETY: the address is null.
    let buffer = unsafe { map(ptr::null_mut(), 8 * page) }?;
    println!("Three lookups of one buffer:");
    for _ in 0..3 {
        drop(pin(&buffer[..4 * page])?);
    }
    println!("A lookup that overlaps it:");
    drop(pin(&buffer[3 * page..])?);

    println!("New pages at the same address, with no word to the cache:");
    // SAFETY: the old slice is not used again.
    let buffer = unsafe { map(buffer.as_mut_ptr(), 8 * page) }?;
    let region = pin(buffer)?;

    let stats = cache.stats();
    println!("{} hits, {} misses, {} invalidated.", stats.hits, stats.misses, stats.invalidations);
    drop(cache);
    println!("The cache is gone, and the last guard unpins:");
    drop(region);
    Ok(())
}
