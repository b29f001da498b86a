//! The log output of a program that has no subscriber.
//!
//! Nothing here takes a lock, not even that of `std::io::stderr`, which a fork could leave held.

use std::fs::File;
use std::io;
use std::mem::ManuallyDrop;
use std::os::fd::{AsRawFd, BorrowedFd, FromRawFd, IntoRawFd, OwnedFd, RawFd};
use std::sync::OnceLock;
use std::sync::atomic::{AtomicI32, AtomicUsize, Ordering};
use std::time::SystemTime;

use rustix::io::{DupFlags, Errno};
use rustix::stdio::{raw_stderr, raw_stdout};
use tracing::Level;
use tracing::level_filters::LevelFilter;

/// The target of reports that a user asks for. It has a [level](set_levels) of its own.
pub const REPORT_TARGET: &str = "ucx::report";

const LEVELS: [Level; 5] = [Level::ERROR, Level::WARN, Level::INFO, Level::DEBUG, Level::TRACE];
const NO_FILE: RawFd = -1;

/// How many of `LEVELS` are written.
static LEVEL: AtomicUsize = AtomicUsize::new(2);
static REPORT_LEVEL: AtomicUsize = AtomicUsize::new(2);
/// Standard error, standard output or `FILE`.
static OUTPUT: AtomicI32 = AtomicI32::new(raw_stderr());
/// It is never closed, since a thread may be writing. Later files take over its number.
static FILE: AtomicI32 = AtomicI32::new(NO_FILE);

static FILTER: OnceLock<fn(Level, &str) -> bool> = OnceLock::new();

/// Where lines go without a subscriber.
#[derive(Debug)]
pub enum Output {
    /// Standard error, which is the default.
    Stderr,
    /// Standard output.
    Stdout,
    /// A file. Processes can share one that is open for appending.
    File(File),
}

/// Sets what is written without a subscriber: `reports` for [`REPORT_TARGET`], and `level` for all
/// other targets. Both are `WARN` by default.
pub fn set_levels(level: LevelFilter, reports: LevelFilter) {
    let count = |filter: LevelFilter| LEVELS.iter().filter(|&&level| level <= filter).count();
    LEVEL.store(count(level), Ordering::Relaxed);
    REPORT_LEVEL.store(count(reports), Ordering::Relaxed);
}

/// Sets where lines go without a subscriber. After an error they go where they went before.
///
/// # Errors
/// If the file cannot be opened.
pub fn set_output(output: Output) -> io::Result<()> {
    let fd = match output {
        Output::Stderr => raw_stderr(),
        Output::Stdout => raw_stdout(),
        Output::File(file) => keep(file)?,
    };
    // Released to `write`.
    OUTPUT.store(fd, Ordering::Release);
    Ok(())
}

fn keep(file: File) -> io::Result<RawFd> {
    match FILE.compare_exchange(NO_FILE, file.as_raw_fd(), Ordering::AcqRel, Ordering::Acquire) {
        Ok(_) => Ok(file.into_raw_fd()),
        Err(kept) => {
            // SAFETY: `FILE` owns the descriptor, and this does not close it.
            let mut fd = ManuallyDrop::new(unsafe { OwnedFd::from_raw_fd(kept) });
            rustix::io::dup3(&file, &mut fd, DupFlags::CLOEXEC)?;
            Ok(kept)
        }
    }
}

/// Shows `passes` each message that has no subscriber, on the thread that logs it. Only those for which it gives true
/// are written. The first call counts.
pub fn set_filter(passes: fn(Level, &str) -> bool) {
    FILTER.get_or_init(|| passes);
}

/// The name of this host, as each line gives it.
pub fn host_name() -> String {
    rustix::system::uname().nodename().to_string_lossy().into_owned()
}

pub(crate) fn enabled(target: &str, level: Level) -> bool {
    let count = if target == REPORT_TARGET { &REPORT_LEVEL } else { &LEVEL };
    LEVELS[..count.load(Ordering::Relaxed)].contains(&level)
}

/// Each record is one write, so that those of several threads and processes do not mix.
pub(crate) fn write(level: Level, message: &str) {
    if FILTER.get().is_some_and(|passes| !passes(level, message)) {
        return;
    }
    let line = line(level, message);
    // SAFETY: it is a standard stream or `FILE`, which stay open.
    let fd = unsafe { BorrowedFd::borrow_raw(OUTPUT.load(Ordering::Acquire)) };
    let mut rest = line.as_bytes();
    while !rest.is_empty() {
        match rustix::io::write(fd, rest) {
            Err(Errno::INTR) => {}
            // There is nowhere to report it.
            Ok(0) | Err(_) => return,
            Ok(written) => rest = &rest[written..],
        }
    }
}

fn line(level: Level, message: &str) -> String {
    let time = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_secs_f64();
    let mut line = format!("[{time:.6}] [{}:{}] UCX {level:>5} ", host_name(), std::process::id());
    for character in message.chars() {
        // A message may quote a peer, which must not send escape codes to the terminal.
        if character.is_control() && !matches!(character, '\n' | '\t') {
            line.extend(character.escape_default());
        } else {
            line.push(character);
        }
    }
    line.push('\n');
    line
}
