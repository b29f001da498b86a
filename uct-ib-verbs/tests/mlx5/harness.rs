//! Running a test on the rig, and its controls.

use std::ffi::{CString, c_char, c_int, c_long};
use std::process::Command;
use std::{env, thread};

const CHILD: &str = "UCX_TEST_ON_RIG";

/// Runs the calling test again in a child process that has these devices, and there runs `test`.
pub(crate) fn on_rig(devices: &str, test: impl FnOnce(&Rig)) {
    if env::var_os(CHILD).is_some() {
        // SAFETY: the alarm only ends a test that blocks.
        unsafe { libc::alarm(60) };
        return test(&Rig(()));
    }
    let output =
        Command::new(concat!(env!("CARGO_MANIFEST_DIR"), "/../uct-ib-verbs/tests/mlx5/rig/run"))
            .arg(devices)
            .arg(env::current_exe().unwrap())
            .args(["--ignored", "--exact", thread::current().name().unwrap()])
            .env(CHILD, "1")
            .output()
            .unwrap();
    let [report, errors] =
        [&output.stdout, &output.stderr].map(|bytes| String::from_utf8_lossy(bytes));
    assert!(
        output.status.success() && report.contains("1 passed"),
        "{}{report}{errors}",
        output.status
    );
}

/// The variables are listed in `rig/control.c`.
pub(crate) struct Rig(());

impl Rig {
    /// Sets a variable, and returns what it was.
    pub(crate) fn set(&self, name: &str, value: impl Into<c_long>) -> c_long {
        let name = CString::new(name).unwrap();
        // SAFETY: the rig is loaded, and that is the function's type.
        unsafe {
            let swap: unsafe extern "C" fn(*const c_char, c_long) -> c_long =
                std::mem::transmute(libc::dlsym(libc::RTLD_DEFAULT, c"rig_swap".as_ptr()));
            swap(name.as_ptr(), value.into())
        }
    }

    /// Reads a variable, and sets it to zero.
    pub(crate) fn take(&self, name: &str) -> c_long {
        self.set(name, 0)
    }

    pub(crate) fn raise(&self, device: c_int, event: Event) {
        // SAFETY: the rig is loaded, and that is the function's type.
        unsafe {
            let raise: unsafe extern "C" fn(c_int, Event) =
                std::mem::transmute(libc::dlsym(libc::RTLD_DEFAULT, c"rig_raise".as_ptr()));
            raise(device, event);
        }
    }
}

/// Values of `ibv_event_type`.
#[derive(Clone, Copy)]
#[repr(C)]
#[allow(dead_code, reason = "each test binary uses some")]
pub(crate) enum Event {
    CqError = 0,
    DeviceFatal = 8,
    PortActive = 9,
    PortError = 10,
    LidChange = 11,
    SrqError = 14,
}
