//! What `libucs` and `libuct` need of this library, and the one function of theirs that clients look for here.

use std::ffi::{CStr, CString, c_char, c_int, c_uint};
use std::sync::OnceLock;

use ucs_log::Level;

use crate::abi::{Opaque, Status, UCS_OK};
use crate::failure::guard;
use crate::info::{c_name, devices, lasting};
use crate::pointers::{Handle, Text};

/// Is shown a level of UCX's and a message, and says whether that is to be written.
type LogFilter = extern "C" fn(c_int, *const c_char) -> c_int;

static LOG_FILTER: OnceLock<LogFilter> = OnceLock::new();

#[unsafe(no_mangle)]
extern "C" fn ucp_rs_filter_log(filter: LogFilter) {
    LOG_FILTER.get_or_init(|| filter);
    ucs_log::set_filter(|level, message| {
        let level = match level {
            Level::ERROR => 1,
            Level::WARN => 2,
            Level::INFO => 4,
            Level::DEBUG => 5,
            _ => 6,
        };
        let message = CString::new(message.replace('\0', "")).unwrap_or_default();
        LOG_FILTER.get().is_none_or(|filter| filter(level, message.as_ptr()) != 0)
    });
}

/// Shows `visit` each transport and device that a context would have. The names last as long as the process.
#[unsafe(no_mangle)]
extern "C" fn ucp_rs_list_resources(
    visit: extern "C" fn(Opaque, *const c_char, *const c_char),
    argument: Opaque,
) -> Status {
    guard("listing the transports", || {
        crate::config::start_log();
        let settings = crate::config::settings(Handle::NULL)?;
        for presence in ucx_facade::Context::builder().settings(settings).build()?.transports() {
            for device in devices(presence) {
                visit(
                    argument,
                    lasting(c_name(presence.transport)).as_ptr(),
                    lasting(device).as_ptr(),
                );
            }
        }
        Ok(UCS_OK)
    })
}

/// Defines it with so many arguments of each kind.
macro_rules! log_dispatch {
    ($($word:ident)*; $($float:ident)*) => {
        /// It is variadic, which stable Rust cannot define. But on Linux such arguments are passed like any others. So
        /// this takes 16 integers or pointers and 8 doubles, and `snprintf` reads those that the format names.
        #[unsafe(no_mangle)]
        extern "C" fn ucs_log_dispatch(
            _file: Text, _line: c_uint, _function: Text, level: c_int, _component: Opaque, format: *const c_char,
            $($word: usize,)* $($float: f64,)*
        ) {
            let mut text = [0_u8; 2048];
            // SAFETY: the caller has passed what its format names, and the text has so much room.
            unsafe { libc::snprintf(text.as_mut_ptr().cast(), text.len(), format, $($word,)* $($float,)*) };
            log(level, &CStr::from_bytes_until_nul(&text).unwrap_or_default().to_string_lossy());
        }
    };
}

log_dispatch!(a b c d e f g h i j k l m n o p; q r s t u v w x);

fn log(level: c_int, text: &str) {
    guard("ucs_log_dispatch", || {
        crate::config::start_log();
        match level {
            ..=1 => ucs_log::error!("{text}"),
            2 => ucs_log::warn!("{text}"),
            3 | 4 => ucs_log::info!("{text}"),
            _ => ucs_log::debug!("{text}"),
        }
        Ok(())
    })
}
