//! Unmaps that the kernel reports.

use std::os::fd::AsRawFd;
use std::sync::atomic::Ordering::SeqCst;
use std::{fs, thread};

use linux_raw_sys::{general as abi, ioctl};
use ucs_rcache::{Builder, Cache, Invalidation, REPORT_CAPACITY, Span, Uncached};

use crate::allocator::CALLS_BY_MONITOR;
use crate::alone;
use crate::memory::*;
use crate::support::*;

pub(crate) fn watching() -> (Cache<Mock>, Device) {
    let built = build(Builder::new(Invalidation::Userfaultfd));
    assert_eq!(built.0.why_uncached(), None);
    built
}

/// The process's only userfaultfd.
pub(crate) fn descriptor() -> Option<i32> {
    let paths = fs::read_dir("/proc/self/fd").unwrap().map(|entry| entry.unwrap().path());
    let mut found = paths
        .filter(|path| fs::read_link(path).is_ok_and(|to| to.ends_with("anon_inode:[userfaultfd]")))
        .map(|path| path.file_name().unwrap().to_str().unwrap().parse().unwrap());
    let first = found.next();
    assert_eq!(found.next(), None);
    first
}

fn forbid_descriptors() {
    let mut limit = libc::rlimit { rlim_cur: 0, rlim_max: 0 };
    // SAFETY: the pointers are to a local.
    unsafe {
        assert_eq!(libc::getrlimit(libc::RLIMIT_NOFILE, &mut limit), 0);
        limit.rlim_cur = 0;
        assert_eq!(libc::setrlimit(libc::RLIMIT_NOFILE, &limit), 0);
    }
}

fn why_uncached(cache: &Cache<Mock>, span: Span) -> Option<Uncached> {
    cache.get(span, READ).unwrap().why_uncached()
}

#[test]
fn a_refused_userfaultfd_turns_caching_off_and_says_why() {
    alone(|| {
        forbid_descriptors();
        let ((cache, device), memory) = (build(Builder::new(Invalidation::Userfaultfd)), map(1));
        let why = cache.why_uncached().unwrap();
        assert!(why.to_string().starts_with("cannot open a userfaultfd: "), "{why}");
        assert_eq!(why_uncached(&cache, memory), Some(why));
        assert_eq!((key(&cache, memory), device.live()), (1, vec![]));
    });
}

#[test]
#[ignore = "needs userfaultfd, which a container may deny"]
fn every_way_to_replace_a_page_invalidates_it_in_every_cache() {
    type Way = (&'static str, fn(Span));
    let ways: [Way; 8] = [
        ("munmap", |page| {
            unmap(page);
            map_again(page);
        }),
        ("mmap over it", |page| map_over(page, PRIVATE, -1)),
        ("another thread", |page| {
            thread::spawn(move || map_over(page, PRIVATE, -1)).join().unwrap();
        }),
        ("MADV_DONTNEED", |page| advise(page, libc::MADV_DONTNEED)),
        ("MADV_FREE", |page| advise(page, libc::MADV_FREE)),
        ("mremap onto it", |page| move_onto(map(1), page, 0)),
        ("mremap away", |page| {
            move_onto(page, map(1), 0);
            map_again(page);
        }),
        ("MREMAP_DONTUNMAP", |page| move_onto(page, map(1), libc::MREMAP_DONTUNMAP)),
    ];
    alone(|| {
        for (name, replace) in ways {
            let (caches, memory) = ([watching().0, watching().0], map(4));
            let spans = [Span::new(memory.start(), 3 * page_size()).unwrap(), page_of(memory, 3)];
            for round in [0, 2, 3] {
                for cache in caches.iter().chain(&caches) {
                    assert_eq!(spans.map(|span| key(cache, span)), [round, 1], "{name}");
                }
                replace(page_of(memory, 1));
            }
        }
        assert!(descriptor().is_some());
    });
}

#[test]
#[ignore = "needs userfaultfd, which a container may deny"]
fn a_shrinking_heap_invalidates_its_pages() {
    alone(|| {
        let ((cache, _), size) = (watching(), 4 * page_size());
        // SAFETY: only the main thread's allocations use the break, and that thread is idle.
        let move_break = |by: isize| unsafe { libc::sbrk(by) } as usize;
        let memory = Span::new(move_break(size as isize), size).unwrap();
        assert_eq!((key(&cache, memory), key(&cache, memory)), (0, 0));
        move_break(-(size as isize));
        assert_eq!((move_break(size as isize), key(&cache, memory)), (memory.start(), 1));
    });
}

#[test]
#[ignore = "needs userfaultfd, which a container may deny"]
fn only_private_anonymous_memory_is_cached() {
    alone(|| {
        let (cache, _) = watching();
        let file = fs::File::open(std::env::current_exe().unwrap()).unwrap();
        // SAFETY: the name is a C string.
        let memfd = unsafe { libc::memfd_create(c"test".as_ptr(), 0) };
        let spoilers: [&dyn Fn(Span); 5] = [
            &unmap,
            &|page| map_over(page, libc::MAP_SHARED | libc::MAP_ANONYMOUS, -1),
            &|page| map_over(page, libc::MAP_SHARED, memfd),
            &|page| map_over(page, libc::MAP_PRIVATE, memfd),
            &|page| map_over(page, libc::MAP_PRIVATE, file.as_raw_fd()),
        ];
        for spoil in spoilers {
            let memory = map(3);
            spoil(page_of(memory, 1));
            assert_eq!(why_uncached(&cache, memory), Some(Uncached::NotPrivateAnonymous));
            assert_eq!(why_uncached(&cache, page_of(memory, 2)), None);
        }
        let (heap, stack) = (vec![0u8; 100], [0u8; 100]);
        assert_eq!(why_uncached(&cache, Span::of(&heap).unwrap()), None);
        assert_eq!(why_uncached(&cache, Span::of(&stack).unwrap()), None);
    });
}

#[test]
#[ignore = "needs userfaultfd, which a container may deny"]
fn memory_that_another_userfaultfd_has_is_not_cached() {
    alone(|| {
        let ((cache, _), memory) = (watching(), map(1));
        let mut api = abi::uffdio_api { api: abi::UFFD_API.into(), features: 0, ioctls: 0 };
        let range = abi::uffdio_range { start: memory.start() as u64, len: memory.size() as u64 };
        let mode = abi::UFFDIO_REGISTER_MODE_WP.into();
        let mut register = abi::uffdio_register { range, mode, ioctls: 0 };
        // SAFETY: each request gets the structure that it takes.
        unsafe {
            let other = libc::syscall(libc::SYS_userfaultfd, abi::UFFD_USER_MODE_ONLY) as i32;
            assert_eq!(libc::ioctl(other, ioctl::UFFDIO_API as _, &mut api), 0);
            assert_eq!(libc::ioctl(other, ioctl::UFFDIO_REGISTER as _, &mut register), 0);
        }
        assert_eq!(
            why_uncached(&cache, memory),
            Some(Uncached::Unwatchable { errno: libc::EBUSY })
        );
    });
}

#[test]
#[ignore = "needs userfaultfd, which a container may deny"]
fn watching_does_not_split_a_mapping() {
    alone(|| {
        let ((cache, _), memory) = (watching(), map(2000));
        let mappings = || fs::read_to_string("/proc/self/maps").unwrap().lines().count();
        let before = mappings();
        assert!((0..1000).all(|n| why_uncached(&cache, page_of(memory, 2 * n)).is_none()));
        assert!(mappings() < before + 10);
        move_onto(memory, map(4000), 0);
    });
}

#[test]
#[ignore = "needs userfaultfd, which a container may deny"]
fn the_monitor_never_allocates_or_deregisters_even_when_the_log_overflows() {
    alone(|| {
        let ((cache, device), memory) = (watching(), map(2));
        let calls = CALLS_BY_MONITOR.load(SeqCst);
        key(&cache, page_of(memory, 0));
        advise(page_of(memory, 0), libc::MADV_DONTNEED);
        (0..REPORT_CAPACITY).for_each(|_| advise(page_of(memory, 1), libc::MADV_DONTNEED));
        assert_eq!((device.live(), CALLS_BY_MONITOR.load(SeqCst)), (vec![0], calls));
        assert_eq!((key(&cache, page_of(memory, 0)), cache.stats().overflows), (1, 1));
    });
}

#[test]
#[ignore = "needs userfaultfd, which a container may deny"]
fn threads_that_reuse_each_others_addresses_never_get_a_stale_region() {
    alone(|| {
        let (cache, device) = watching();
        let work = || {
            for round in 0..3000 {
                let (memory, oldest) = (map(1 + round % 3), device.books().next);
                assert!(key(&cache, memory) >= oldest && key(&cache, memory) >= oldest);
                unmap(memory);
                // Large enough for the C library to unmap or trim it, from inside `free`.
                let mut buffer = Vec::<u8>::with_capacity(1 << (17 + round % 10));
                key(&cache, Span::of(&buffer.spare_capacity_mut()[..64]).unwrap());
            }
        };
        thread::scope(|scope| (0..3).for_each(|_| drop(scope.spawn(work))));
        let stats = cache.stats();
        assert!(stats.hits > 0 && stats.invalidations > 0, "{stats:?}");
    });
}

#[test]
#[ignore = "needs userfaultfd, which a container may deny"]
fn a_host_that_closes_the_descriptor_only_turns_caching_off() {
    alone(|| {
        let ((cache, device), memory) = (watching(), map(1));
        key(&cache, memory);
        // SAFETY: closing what it does not own is the host's mistake under test.
        unsafe { libc::close(descriptor().unwrap()) };
        map_over(memory, PRIVATE, -1);
        assert_eq!(why_uncached(&cache, memory), Some(Uncached::MonitorLost));
        assert_eq!((cache.why_uncached(), device.live()), (Some(Uncached::MonitorLost), vec![]));
    });
}

#[test]
#[ignore = "needs userfaultfd, which a container may deny"]
fn a_monitor_that_can_no_longer_poll_does_not_hold_up_unmaps() {
    alone(|| {
        let ((cache, _), memory) = (watching(), map(2));
        key(&cache, memory);
        forbid_descriptors();
        (0..2).for_each(|n| map_over(page_of(memory, n), PRIVATE, -1));
        assert_eq!(why_uncached(&cache, memory), Some(Uncached::MonitorLost));
    });
}

#[test]
#[ignore = "needs userfaultfd, which a container may deny"]
fn it_needs_no_privilege_and_takes_no_signals() {
    alone(|| {
        // SAFETY: `setuid` takes no pointer. It fails if there is no privilege to give up.
        unsafe { libc::setuid(65534) };
        let ((cache, _), memory) = (watching(), map(1));
        assert_eq!((key(&cache, memory), key(&cache, memory)), (0, 0));
        let tasks = fs::read_dir("/proc/self/task").unwrap();
        let mut statuses =
            tasks.filter_map(|task| fs::read_to_string(task.unwrap().path().join("status")).ok());
        let status = statuses.find(|status| status.contains("rcache-monitor")).unwrap();
        let blocked = status.lines().find_map(|line| line.strip_prefix("SigBlk:\t")).unwrap();
        assert_ne!(u64::from_str_radix(blocked, 16).unwrap() & 1 << (libc::SIGTERM - 1), 0);
    });
}
