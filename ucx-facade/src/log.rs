//! The log settings, which apply to a program that has no `tracing` subscriber.

use std::collections::BTreeSet;
use std::fs::OpenOptions;
use std::sync::{Mutex, PoisonError};
use std::thread;

use ucs_log::{LevelFilter, Output};

use crate::settings::{LogSettings, Note};

/// The error is that of the file. Until there is one, lines go where they went before.
pub(crate) fn start(settings: &LogSettings) -> Result<(), String> {
    let level = settings.level.unwrap_or(LevelFilter::WARN);
    // Reports come at `INFO` and above only if a setting has asked for them.
    let reports = match settings.proto_info {
        Some(false) => LevelFilter::INFO,
        _ => level.max(LevelFilter::INFO),
    };
    ucs_log::set_levels(level, reports);
    let name = settings.file.as_deref().unwrap_or("stderr");
    let output = match name {
        "stderr" => Output::Stderr,
        "stdout" => Output::Stdout,
        // The file would stay empty.
        _ if has_global_subscriber() => return Ok(()),
        _ => open(name)?,
    };
    ucs_log::set_output(output).map_err(|error| format!("{name} cannot be written: {error}"))
}

/// Only a thread without a scoped subscriber can tell.
fn has_global_subscriber() -> bool {
    ucs_log::has_subscriber()
        && thread::Builder::new()
            .spawn(ucs_log::has_subscriber)
            .is_ok_and(|thread| thread.join().unwrap_or(false))
}

fn open(name: &str) -> Result<Output, String> {
    let path = name.strip_prefix("file:").unwrap_or(name);
    let path = path.replace("%p", &std::process::id().to_string());
    let path = path.replace("%h", &ucs_log::host_name());
    match OpenOptions::new().create(true).append(true).open(&path) {
        Ok(file) => Ok(Output::File(file)),
        Err(error) => Err(format!("{path} cannot be written: {error}")),
    }
}

/// Logs the notes that this process has not logged yet, and delivers all that is queued.
pub(crate) fn once(notes: &[Note], settings: &LogSettings) {
    static LOGGED: Mutex<BTreeSet<String>> = Mutex::new(BTreeSet::new());
    for note in notes {
        if !LOGGED.lock().unwrap_or_else(PoisonError::into_inner).insert(note.to_string()) {
            continue;
        }
        if note.is_mistake() && settings.warns_of_mistakes {
            ucs_log::warn!("{note}");
        } else {
            ucs_log::info!("{note}");
        }
    }
    ucs_log::deliver();
}

/// Returns `result` once the subscriber has had what was logged on the way to it.
pub(crate) fn delivered<T>(result: T) -> T {
    ucs_log::deliver();
    result
}
