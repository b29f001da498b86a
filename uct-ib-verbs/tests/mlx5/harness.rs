//! Building the stand-in, and running a test in a process that finds it in place of the libraries.

use std::ffi::{CStr, CString, c_char, c_int};
use std::net::Ipv6Addr;
use std::os::fd::AsRawFd;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::OnceLock;
use std::{env, fs, thread};

use libloading::Library;
use uct_ib::verbs::*;
use uct_ib_verbs::{Addressing, Ah, Card, Cq};

pub(crate) const PORT: &str = "mlx5_0:2";
pub(crate) const RETRIES: Retries = Retries { timeout: 18, count: 6, not_ready: 7, reads: 4 };
const CHILD: &str = "UCX_TEST_STAND_IN";

/// A folder with the two libraries, and with a sysfs that has a device.
fn build() -> PathBuf {
    let folder = Path::new(env!("CARGO_TARGET_TMPDIR")).join("mlx5-stand-in");
    for part in ["class/infiniband/mlx5_0", "class/infiniband_verbs/uverbs0"] {
        fs::create_dir_all(folder.join(part)).unwrap();
    }
    let verbs = folder.join("libibverbs.so.1");
    let libraries = [
        ("libibverbs.so.1", vec!["record.c", "device.c", "queues.c"]),
        ("libmlx5.so.1", vec!["mlx5.c", verbs.to_str().unwrap()]),
    ];
    for (name, inputs) in libraries {
        let status = Command::new(env::var_os("CC").unwrap_or_else(|| "cc".into()))
            .current_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/mlx5/stand_in"))
            .args(["-shared", "-fPIC", "-Wall", "-Werror", &format!("-Wl,-soname,{name}")])
            .args(inputs)
            .arg("-o")
            .arg(folder.join(name))
            .status();
        assert!(status.expect("there is no C compiler").success(), "{name} does not build");
    }
    folder
}

/// Runs the calling test again in a child process, and there runs `test`.
pub(crate) fn with_stand_in(test: impl FnOnce(&StandIn)) {
    if env::var_os(CHILD).is_some() {
        // SAFETY: the alarm only ends a test that blocks, and the stand-in has no initialiser.
        let library = unsafe {
            libc::alarm(60);
            Library::new("libibverbs.so.1")
        };
        return test(&StandIn(library.unwrap()));
    }
    static FOLDER: OnceLock<PathBuf> = OnceLock::new();
    let folder = FOLDER.get_or_init(build);
    let output = Command::new(env::current_exe().unwrap())
        .args(["--ignored", "--exact", thread::current().name().unwrap()])
        .envs([(CHILD, folder), ("LD_LIBRARY_PATH", folder), ("SYSFS_PATH", folder)])
        .output()
        .unwrap();
    let report = String::from_utf8_lossy(&output.stdout);
    assert!(output.status.success() && report.contains("1 passed"), "{}{report}", output.status);
    // The stand-in complains of misuse there. Our own log may tell of the faults that it was set to make.
    let errors = String::from_utf8_lossy(&output.stderr);
    let complaints: Vec<_> = errors.lines().filter(|line| !line.contains("] UCX ")).collect();
    assert_eq!(complaints, [""; 0]);
}

/// The controls of the stand-in.
pub(crate) struct StandIn(Library);

impl StandIn {
    /// Sets a property of the device, or the error number with which a function fails.
    pub(crate) fn set(&self, name: &str, value: c_int) {
        type Set = unsafe extern "C" fn(*const c_char, c_int);
        let name = CString::new(name).unwrap();
        // SAFETY: that is its type.
        unsafe { self.0.get::<Set>("stand_in_set").unwrap()(name.as_ptr(), value) }
    }

    pub(crate) fn raise(&self, event: u32, port: c_int) {
        // SAFETY: that is its type.
        unsafe {
            self.0.get::<unsafe extern "C" fn(u32, c_int)>("stand_in_raise").unwrap()(event, port)
        }
    }

    pub(crate) fn complete(&self, id: u32, status: Status) {
        type Complete = unsafe extern "C" fn(u32, u32);
        // SAFETY: that is its type.
        unsafe { self.0.get::<Complete>("stand_in_complete").unwrap()(id, status.0) }
    }

    /// The calls since the last look.
    pub(crate) fn calls(&self) -> Vec<String> {
        type Take = unsafe extern "C" fn() -> *const c_char;
        // SAFETY: that is its type, and the text is copied before the next call.
        let text = unsafe { CStr::from_ptr(self.0.get::<Take>("stand_in_take").unwrap()()) };
        text.to_str().unwrap().lines().map(String::from).collect()
    }

    #[track_caller]
    pub(crate) fn expect(&self, calls: &[&str]) {
        assert_eq!(self.calls(), calls);
    }

    /// A card and a CQ, whose making is left out of the record.
    pub(crate) fn open(&self) -> (Card, Cq) {
        let mut addressing = Addressing::default();
        (addressing.service_level, addressing.traffic_class) = (3, 96);
        let card = Card::open(PORT, &addressing).unwrap();
        let cq = lone_cq(&card, 64).unwrap();
        self.calls();
        (card, cq)
    }
}

pub(crate) fn location(gid: &str, lid: u16) -> Location {
    Location { gid: Gid(gid.parse::<Ipv6Addr>().unwrap().octets()), lid }
}

pub(crate) fn is_readable(card: &Card, cq: &Cq) -> bool {
    let mut entry =
        libc::pollfd { fd: card.event_fd(cq).as_raw_fd(), events: libc::POLLIN, revents: 0 };
    // SAFETY: there is one entry.
    unsafe { libc::poll(&mut entry, 1, 0) == 1 }
}

/// A request with no flags.
pub(crate) fn request<'a>(
    id: u64,
    operation: Operation,
    target: Target<'a, Ah>,
    segments: &'a [Segment],
) -> SendRequest<'a, Ah> {
    SendRequest { id, operation, target, segments, signalled: false, inline: false, fenced: false }
}

/// A CQ as the transports make one.
pub(crate) fn lone_cq(card: &Card, entries: u32) -> Result<uct_ib_verbs::Cq, uct_api::Error> {
    // SAFETY: each test has one thread.
    unsafe { card.create_lone_cq(entries) }
}
