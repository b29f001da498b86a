//! `ucp_config_t`: settings between the environment and a context.

use std::cell::RefCell;
use std::ffi::c_uint;
use std::path::Path;
use std::sync::Once;

use ucx_facade::{Setting, Settings, SetupError};

use crate::abi::*;
use crate::failure::{Result, guard};
use crate::pointers::{Handle, Object, Out, Stream, Text, hand_out};

/// With `auto`, so many polls take some microseconds, of which a yield is a small part.
const IDLE_POLLS: u32 = 1024;

pub(crate) struct Config(RefCell<Settings>);

impl Object for Config {
    const NOUN: &str = "configuration";
}

/// Starts the log, unless that was done. A C program has no `tracing` subscriber, so lines are
/// written at once.
pub(crate) fn start_log() {
    static STARTED: Once = Once::new();
    // What is wrong with the settings is reported when the program reads them, and needs this log.
    STARTED.call_once(|| _ = Settings::read_for_libucp(None, None).unwrap_or_default().start_log());
}

/// The settings that a context is made with.
pub(crate) fn settings(config: Handle<Config>) -> Result<Settings> {
    match config.optional() {
        Some(config) => Ok(config.0.borrow().clone()),
        None => Ok(Settings::read_for_libucp(None, None)?),
    }
}

/// After how many idle polls in a row a worker yields.
pub(crate) fn idle_polls(settings: &Settings) -> u32 {
    settings.yield_when_idle().map_or(IDLE_POLLS, |yields| if yields { 1 } else { u32::MAX })
}

#[unsafe(no_mangle)]
extern "C" fn ucp_config_read(prefix: Text, file: Text, config: Out<Opaque>) -> Status {
    guard("ucp_config_read", || {
        start_log();
        let (set, prefix, file) = (config.setter()?, prefix.optional(), file.optional());
        let settings =
            Settings::read_for_libucp(prefix.as_deref(), file.as_deref().map(Path::new))?;
        set(hand_out(Config(RefCell::new(settings))));
        Ok(UCS_OK)
    })
}

#[unsafe(no_mangle)]
extern "C" fn ucp_config_release(config: Handle<Config>) {
    // SAFETY: this is the call that destroys it.
    guard("ucp_config_release", || unsafe { config.take() }.map(drop))
}

#[unsafe(no_mangle)]
extern "C" fn ucp_config_modify(config: Handle<Config>, name: Text, value: Text) -> Status {
    guard("ucp_config_modify", || {
        let (config, name, value) = (config.get()?, name.get()?, value.get()?);
        // Programs try names, and go by the status.
        match config.0.borrow_mut().set_as_in_c(&name, &value) {
            Err(error @ SetupError::Name { .. }) => {
                ucs_log::info!("ucp_config_modify: {error}");
                return Ok(UCS_ERR_INVALID_PARAM);
            }
            result => result?,
        }
        Ok(UCS_OK)
    })
}

#[unsafe(no_mangle)]
extern "C" fn ucp_config_print(config: Handle<Config>, stream: Stream, title: Text, flags: c_uint) {
    guard("ucp_config_print", || {
        let (settings, wants) = (config.get()?.0.borrow(), |flag| flags & flag != 0);
        if wants(UCS_CONFIG_PRINT_HEADER) {
            stream.print(&format!("#\n# {}\n#\n\n", title.optional().unwrap_or_default()))?;
        }
        for setting in settings.iter().filter(|_| wants(UCS_CONFIG_PRINT_CONFIG)) {
            let Setting { name, value, default, help, .. } = setting;
            if wants(UCS_CONFIG_PRINT_DOC) {
                stream.print(&format!("\n# {help}\n"))?;
            }
            let commented = wants(UCS_CONFIG_PRINT_COMMENT_DEFAULT) && value == default;
            stream.print(&format!("{}{name}={value}\n", if commented { "# " } else { "" }))?;
        }
        for (name, value) in settings.foreign().filter(|_| wants(UCS_CONFIG_PRINT_CONFIG)) {
            if wants(UCS_CONFIG_PRINT_DOC) {
                stream.print("\n# Only C UCX has this. It has no effect here.\n")?;
            }
            stream.print(&format!("{name}={value}\n"))?;
        }
        Ok(())
    })
}
