//! What involves the whole process: the host's reports, userfaultfd and `fork`.

mod allocator;
mod fork;
mod host;
mod memory;
mod stop;
#[path = "../support/mod.rs"]
mod support;
mod userfaultfd;

use std::process::Command;
use std::{env, thread};

/// Runs the calling test in a process of its own, which is killed if it hangs.
fn alone(test: impl FnOnce()) {
    const MARK: &str = "UCS_RCACHE_TEST_ALONE";
    if env::var_os(MARK).is_some() {
        // SAFETY: `alarm` takes no pointer.
        unsafe { libc::alarm(120) };
        return test();
    }
    let mut command = Command::new(env::current_exe().unwrap());
    command.args([
        thread::current().name().unwrap(),
        "--exact",
        "--include-ignored",
        "--nocapture",
    ]);
    let output = command.env(MARK, "1").output().unwrap();
    let [out, errors] = [&output.stdout, &output.stderr].map(|text| String::from_utf8_lossy(text));
    assert!(output.status.success() && out.contains("1 passed"), "{}{out}{errors}", output.status);
}
