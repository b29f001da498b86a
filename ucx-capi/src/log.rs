//! The log on standard error. A C program has no subscriber of its own for `tracing`.

use std::fmt;
use std::sync::Once;

use tracing::level_filters::LevelFilter;
use tracing_subscriber::fmt::format::Writer;

/// Starts to log as `UCX_LOG_LEVEL` says, unless that was done.
pub(crate) fn start() {
    static STARTED: Once = Once::new();
    STARTED.call_once(|| {
        let setting = crate::config::environment("UCX_LOG_LEVEL").unwrap_or_default();
        let level = level(&setting.to_ascii_lowercase());
        let origin: fn(&mut Writer<'_>) -> fmt::Result =
            |line| write!(line, "[{}] UCX", std::process::id());
        let log = tracing_subscriber::fmt().with_writer(std::io::stderr).with_timer(origin);
        let log = log.with_target(false).with_max_level(level.unwrap_or(LevelFilter::WARN));
        // It fails only if there is a subscriber already, which then gets the lines.
        let _ = tracing::subscriber::set_global_default(log.finish());
        if level.is_none() {
            let choices = "fatal, error, warn, diag, info, debug and trace";
            tracing::warn!("UCX_LOG_LEVEL={setting:?} is ignored; the choices are {choices}");
        }
    });
}

fn level(name: &str) -> Option<LevelFilter> {
    Some(match name {
        "fatal" => LevelFilter::OFF,
        "error" => LevelFilter::ERROR,
        "" | "warn" => LevelFilter::WARN,
        "diag" | "info" => LevelFilter::INFO,
        "debug" => LevelFilter::DEBUG,
        "trace" | "req" | "data" | "async" | "func" | "poll" => LevelFilter::TRACE,
        _ => return None,
    })
}
