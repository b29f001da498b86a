//! Proof at start-up that this kernel does what the monitor relies on.
//!
//! A second thread discards, moves and unmaps scratch pages. Each step must raise its event, and
//! the kernel must report an outstanding event before every read. A move raises two events, which
//! catches kernels before 5.15: they keep a flag, not a count, and the first read clears it.

use std::time::Duration;
use std::{io, thread};

use super::sys::{self, Event, Scratch, Userfaultfd};
use super::{maps, not_started};
use crate::Uncached;

pub(super) fn run(fd: &Userfaultfd) -> Result<(), Uncached> {
    match passes(fd) {
        Ok(true) => Ok(()),
        Ok(false) => Err(Uncached::SelfTestFailed),
        Err(error) if error.kind() == io::ErrorKind::InvalidInput => {
            Err(Uncached::NoWriteProtection)
        }
        Err(error) => Err(not_started(error)),
    }
}

fn passes(fd: &Userfaultfd) -> io::Result<bool> {
    let scratch = Scratch::new()?;
    let (first, second) = (scratch.page(0), scratch.page(1));
    if maps::private_anonymous(first)?.is_none() {
        return Ok(false);
    }
    let (mut events, mut reported) = (Vec::new(), true);
    thread::scope(|scope| {
        let disturb = || fd.watch(first.hull(second)).and_then(|()| scratch.disturb());
        let other =
            sys::with_signals_blocked(|| thread::Builder::new().spawn_scoped(scope, disturb))?;
        let mut observe = || {
            while !other.is_finished() {
                if fd.wait(Some(Duration::from_millis(1)))? {
                    reported &= matches!(fd.has_outstanding_event(), Ok(true));
                    fd.read(|event, span| events.push((event, span)))?;
                }
            }
            Ok(())
        };
        // Closing releases the other thread from an event that will never be read.
        observe().inspect_err(|_: &io::Error| fd.close())?;
        other.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
    })?;
    let expected = [
        (Event::Discarded, first),
        (Event::Moved, second),
        (Event::Unmapped, second),
        (Event::Unmapped, first),
    ];
    let complete = expected.iter().all(|event| events.contains(event));
    Ok(complete && reported && matches!(fd.has_outstanding_event(), Ok(false)))
}
