//! Delivering what was sent when the process ends without dropping its workers.
//!
//! The hook is an ELF destructor. One from `atexit` could run before the program's own, which may still
//! send. It leaves the workers usable, since other threads run until the very end.

use std::panic::catch_unwind;
use std::time::{Duration, Instant};

use rustix::event::{PollFd, PollFlags, Timespec, poll};

use crate::engine::Engine;

/// How long to wait for a thread to leave an engine. It may be the exiting one, in a signal handler.
const TIMEOUT: Duration = Duration::from_secs(1);

#[used]
#[unsafe(link_section = ".fini_array")]
static HOOK: extern "C" fn() = at_exit;

/// Makes sure that the linker keeps the hook.
pub(crate) fn install() {
    std::hint::black_box(&HOOK);
}

extern "C" fn at_exit() {
    // A panic could only abort a process that is ending well.
    let _ = catch_unwind(|| {
        let start = Instant::now();
        for visitor in crate::fork::own_engines() {
            if let Some(mut engine) = visitor.seize(TIMEOUT) {
                deliver(&mut engine, start);
            }
        }
    });
}

/// All workers share the linger that began at `start`.
fn deliver(engine: &mut Engine, start: Instant) {
    let (linger, bell) = (engine.config().linger, engine.bell());
    if !engine.config().clock.is_manual() {
        let flush = engine.flush_all(false);
        engine.catch_up();
        while let Some(left) = linger.checked_sub(start.elapsed()).filter(|_| !flush.is_complete())
        {
            if !engine.step_for_owner() && engine.arm_transports().is_ok() && !flush.is_complete() {
                let left = Timespec::try_from(left).ok();
                // An interruption is just an early wakeup.
                let _ = poll(&mut [PollFd::new(&bell.sources, PollFlags::IN)], left.as_ref());
                engine.catch_up();
            }
        }
        engine.requests().orphan(flush, None);
    }
    engine.interfaces.before_exit();
    engine.ring();
}
