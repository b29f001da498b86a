//! What the settings do to a device, on the software one.

#![allow(unsafe_code)]

use std::ptr::NonNull;

use ucs_async::Clock;
use ucs_rcache::{Access, Span, Stats};
use uct_ib_sim::{Fabric, Host};
// It has compiled the transports for the software device.
use ucx_sim as _;

use super::{receive_buffers, *};

const PAGE: usize = 4096;

fn settings(name: &str, value: &str) -> Settings {
    let mut settings = Settings::default();
    settings.set(name, value).unwrap();
    settings
}

fn device(settings: &Settings) -> Device<Host> {
    let host = Fabric::new(1, Clock::system()).add_host();
    // SAFETY: the software device pins no pages, so a region of it is never stale.
    unsafe { Device::with_cache_unchecked(host, cache(&settings.values, true)) }.unwrap()
}

/// The cache after 40 separate pages were used, and again after they were unmapped.
fn after_use(name: &str, value: &str) -> [Stats; 2] {
    let (device, memory) = (device(&settings(name, value)), vec![0u8; 81 * PAGE]);
    let pages = &memory[memory.as_ptr().align_offset(PAGE)..];
    for pair in pages.chunks_exact(2 * PAGE) {
        // SAFETY: the memory is borrowed.
        drop(unsafe { device.pin(NonNull::from(&pair[..PAGE]), Access::empty()) }.unwrap());
    }
    let used = device.cache_stats();
    device.invalidate(Span::of(pages).unwrap());
    [used, device.cache_stats()]
}

#[test]
fn the_cache_keeps_what_its_settings_allow() {
    for (name, value, regions) in [
        ("UCX_RCACHE_ENABLE", "try", 40),
        ("UCX_RCACHE_ENABLE", "n", 0),
        ("UCX_RCACHE_MAX_REGIONS", "7", 7),
        ("UCX_IB_RCACHE_MAX_REGIONS", "9", 9),
        ("UCX_RCACHE_MAX_SIZE", "20K", 5),
    ] {
        assert_eq!(after_use(name, value)[0].registered.regions, regions, "{name}={value}");
    }
    let unreleased = |value| after_use("UCX_RCACHE_MAX_UNRELEASED", value)[1].registered.regions;
    assert_eq!(["inf", "8K", "0"].map(unreleased), [40 - ucs_rcache::COLLECT_BATCH, 2, 0]);
}

#[test]
fn insisting_on_a_cache_that_cannot_be_had_is_an_error() {
    let uncached = device(&settings("UCX_RCACHE_ENABLE", "n"));
    let (insists, tries) = (settings("UCX_RCACHE_ENABLE", "y"), Settings::default());
    let error = check_cache(&uncached, &insists).unwrap_err().to_string();
    assert!(error.starts_with("UCX_RCACHE_ENABLE=\"y\""), "{error}");
    check_cache(&uncached, &tries).unwrap();
    check_cache(&device(&insists), &insists).unwrap();
}

#[test]
fn the_length_of_the_receive_queue_decides_what_a_worker_pins() {
    let pinned = |count| {
        let settings = settings("UCX_IB_RX_QUEUE_LEN", count);
        let device = device(&settings);
        let mut config = ucp_worker::Config::default();
        config.transports.push(set_up(
            uct_ib_rc::IbRc::new(device.clone()),
            receive_buffers("rc", true, &settings.values),
            false,
        ));
        let _worker = ucp_worker::Context::new(config).unwrap().worker().unwrap();
        device.cache_stats().registered.bytes
    };
    assert_eq!((pinned("192") - pinned("64")) >> 20, 1);
}

#[test]
fn the_addressing_is_what_was_set() {
    let mut settings = settings("UCX_IB_GID_INDEX", "3");
    for (name, value) in [("SL", "5"), ("TRAFFIC_CLASS", "106"), ("PKEY", "0X7fFf")] {
        settings.set(&format!("UCX_IB_{name}"), value).unwrap();
    }
    let Addressing { gid_index, service_level, traffic_class, pkey, .. } =
        addressing(&settings.values);
    assert_eq!(
        (gid_index, service_level, traffic_class, pkey),
        (Some(3), 5, Some(106), Some(0x7fff))
    );
}
