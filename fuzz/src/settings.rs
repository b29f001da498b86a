//! The settings: a whole file, and each variable's value.

use std::os::fd::AsRawFd;
use std::path::Path;

use rustix::fs::{MemfdFlags, memfd_create};
use ucx_facade::{Settings, SetupError};

pub(crate) fn check(input: &[u8]) {
    match input.split_first() {
        Some((0, bytes)) => check_file(bytes),
        Some((&index, bytes)) => check_value(index.into(), &String::from_utf8_lossy(bytes)),
        None => {}
    }
}

fn check_file(bytes: &[u8]) {
    let file = memfd_create("ucx.conf", MemfdFlags::CLOEXEC).unwrap();
    rustix::io::write(&file, bytes).unwrap();
    let path = format!("/proc/self/fd/{}", file.as_raw_fd());
    match Settings::read_with(None, Some(Path::new(&path))) {
        Ok(settings) => settings.iter().for_each(|it| {
            Settings::default().set(it.name, it.value).expect("a value in force is valid");
        }),
        Err(SetupError::File { .. }) => {}
        Err(error) => assert!(error.to_string().starts_with("UCX_"), "{error}"),
    }
}

fn check_value(index: usize, value: &str) {
    let mut settings = Settings::default();
    let name = settings.iter().nth(index % settings.iter().count()).unwrap().name;
    if let Err(error) = settings.set(name, value) {
        assert!(error.to_string().starts_with(name), "{error}");
    }
}
