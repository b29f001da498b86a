//! The log of a program that has no `tracing` subscriber of its own.

use std::collections::BTreeSet;
use std::fmt;
use std::fs::OpenOptions;
use std::io::{self, Write};
use std::sync::{LazyLock, Mutex, PoisonError};
use std::time::SystemTime;

use tracing::level_filters::LevelFilter;
use tracing::subscriber::NoSubscriber;
use tracing_subscriber::filter::Targets;
use tracing_subscriber::fmt::format::Writer;
use tracing_subscriber::layer::SubscriberExt;
use tracing_subscriber::{Registry, reload};
use ucp_worker::REPORT_TARGET;

use crate::settings::{LogSettings, Note};

/// Changes the filter of our subscriber. It is `None` if the program's was there first.
static FILTER: LazyLock<Option<reload::Handle<Targets, Registry>>> = LazyLock::new(install);
/// Where lines go, if not to standard error.
static FILE: Mutex<Option<Box<dyn Write + Send>>> = Mutex::new(None);

fn install() -> Option<reload::Handle<Targets, Registry>> {
    let (filter, handle) = reload::Layer::new(Targets::new());
    let origin: fn(&mut Writer<'_>) -> fmt::Result = |line| {
        let time = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_secs_f64();
        write!(line, "[{time:.6}] [{}:{}] UCX", host_name(), std::process::id())
    };
    let lines = tracing_subscriber::fmt::layer().with_writer(|| Sink).with_timer(origin);
    // Another crate may enable colours, and a report of a failed write could itself fail and panic.
    let lines = lines.with_target(false).with_ansi(false).log_internal_errors(false);
    let subscriber = Registry::default().with(filter).with(lines);
    tracing::subscriber::set_global_default(subscriber).is_ok().then_some(handle)
}

/// Each event is one write, so that those of several processes do not mix.
struct Sink;

impl Write for Sink {
    fn write(&mut self, event: &[u8]) -> io::Result<usize> {
        match &mut *FILE.lock().unwrap_or_else(PoisonError::into_inner) {
            Some(file) => file.write(event),
            None => io::stderr().write(event),
        }
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

/// The error is that of the file. Until there is one, lines go where they went before.
pub(crate) fn start(settings: &LogSettings) -> Result<(), String> {
    let Some(filter) = &*FILTER else { return Ok(()) };
    let level = settings.level.unwrap_or(LevelFilter::WARN);
    // Reports come at `INFO` and above only if a setting has asked for them.
    let reports = match settings.proto_info {
        Some(false) => LevelFilter::INFO,
        _ => level.max(LevelFilter::INFO),
    };
    // It fails only without its subscriber, which is global and so is never dropped.
    let _ = filter.reload(Targets::new().with_default(level).with_target(REPORT_TARGET, reports));
    let file = match settings.file.as_deref() {
        None | Some("stderr") => None,
        Some("stdout") => Some(Box::new(io::stdout()) as _),
        Some(name) => Some(open(name)?),
    };
    *FILE.lock().unwrap_or_else(PoisonError::into_inner) = file;
    Ok(())
}

fn open(name: &str) -> Result<Box<dyn Write + Send>, String> {
    let path = name.strip_prefix("file:").unwrap_or(name);
    let path = path.replace("%p", &std::process::id().to_string()).replace("%h", &host_name());
    match OpenOptions::new().create(true).append(true).open(&path) {
        Ok(file) => Ok(Box::new(file)),
        Err(error) => Err(format!("{path} cannot be written: {error}")),
    }
}

fn host_name() -> String {
    rustix::system::uname().nodename().to_string_lossy().into_owned()
}

/// Logs the notes that this process has not logged yet.
pub(crate) fn once(notes: &[Note], settings: &LogSettings) {
    static LOGGED: Mutex<BTreeSet<String>> = Mutex::new(BTreeSet::new());
    for note in notes {
        if !LOGGED.lock().unwrap_or_else(PoisonError::into_inner).insert(note.to_string()) {
            continue;
        }
        if !(note.is_mistake() && settings.warns_of_mistakes) {
            tracing::info!("{note}");
        } else if tracing::dispatcher::get_default(|current| current.is::<NoSubscriber>()) {
            // Whoever starts the program has made the mistake, and would never hear of it.
            let _ = io::stderr().write_all(format!("UCX WARN {note}\n").as_bytes());
        } else {
            tracing::warn!("{note}");
        }
    }
}
