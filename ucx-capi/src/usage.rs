//! The lines of `UCX_USAGE_LOG`, which show that a job has really used this library.

use std::cell::{Cell, RefCell};
use std::collections::BTreeSet;
use std::fmt;
use std::fs::OpenOptions;
use std::io::Write;
use std::path::{Path, PathBuf};

/// What one worker has done. Dropping this logs it.
pub(crate) struct Usage {
    log: Option<PathBuf>,
    sent: Cell<usize>,
    received: Cell<usize>,
    connected: Cell<bool>,
    transports: RefCell<BTreeSet<&'static str>>,
}

impl Usage {
    pub(crate) fn new(log: Option<&Path>) -> Self {
        let (sent, received, connected, transports) = Default::default();
        Self { log: log.map(Path::to_owned), sent, received, connected, transports }
    }

    #[inline(always)]
    pub(crate) fn send(&self, len: usize) {
        self.sent.set(self.sent.get().wrapping_add(len));
    }

    #[inline(always)]
    pub(crate) fn receive(&self, len: usize) {
        self.received.set(self.received.get().wrapping_add(len));
    }

    /// Notes an endpoint, whose transport may still be unsettled.
    pub(crate) fn connect(&self, transport: Option<&'static str>) {
        self.transports.borrow_mut().extend(transport);
        // A job that is killed destroys no worker.
        if !self.connected.replace(true) {
            append(self.log.as_deref(), format_args!("connected"));
        }
    }
}

impl Drop for Usage {
    fn drop(&mut self) {
        let transports: Vec<&str> = self.transports.get_mut().iter().copied().collect();
        let transports = if transports.is_empty() { "none".into() } else { transports.join(",") };
        let (sent, received) = (self.sent.get(), self.received.get());
        append(
            self.log.as_deref(),
            format_args!("sent {sent} received {received} transports {transports}"),
        );
    }
}

fn append(log: Option<&Path>, words: fmt::Arguments<'_>) {
    let Some(path) = log else { return };
    // One write, so that the lines of several processes do not mix.
    let line = format!("pid {} {words}\n", std::process::id());
    let file = OpenOptions::new().create(true).append(true).open(path);
    if let Err(error) = file.and_then(|mut file| file.write_all(line.as_bytes())) {
        ucs_log::warn!("UCX_USAGE_LOG={path:?} cannot be written: {error}");
    }
}
