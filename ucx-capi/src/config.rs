//! `ucp_config_t`: settings between the environment and a context.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::ffi::c_uint;
use std::{fs, io};

use ucx_facade::{Builder, Variable};

use crate::abi::*;
use crate::failure::{Failure, Result, guard};
use crate::pointers::{Handle, Object, Out, Stream, Text, hand_out};

const YIELD: &str = "UCX_YIELD_WHEN_IDLE";
const YIELD_HELP: &str = "Whether progress that finds nothing yields the processor: y, n or auto.";
/// With `auto`, so many polls take some microseconds, of which a yield is a small part.
const IDLE_POLLS: u32 = 1024;

/// The values that were given, by their names with `UCX_`.
pub(crate) struct Config(RefCell<BTreeMap<&'static str, String>>);

impl Object for Config {
    const NOUN: &str = "configuration";
}

/// The name, default and meaning of every setting.
fn settings() -> impl Iterator<Item = (&'static str, &'static str, &'static str)> {
    let common = Variable::ALL.iter().map(|v| (v.name(), v.default_value(), v.help()));
    common.chain([(YIELD, "auto", YIELD_HELP)])
}

fn tidy(value: &str) -> String {
    value.trim().trim_matches(['"', '\'']).trim().to_owned()
}

pub(crate) fn environment(name: &str) -> Option<String> {
    Some(tidy(&std::env::var_os(name)?.to_string_lossy()))
}

fn idle_polls(value: &str) -> Result<u32> {
    match &*value.to_ascii_lowercase() {
        "y" | "yes" | "on" | "1" => Ok(1),
        "n" | "no" | "off" | "0" => Ok(u32::MAX),
        "auto" | "" => Ok(IDLE_POLLS),
        _ => Err(Failure::invalid(format_args!("{YIELD}={value:?}: expected y, n or auto"))),
    }
}

impl Config {
    /// Each setting comes from the variable with the prefix, else the one without, else the file.
    pub(crate) fn read(prefix: Option<&str>, file: &str) -> Result<Self> {
        let config = Self(RefCell::default());
        let lines = file.trim_start_matches('\u{feff}').lines();
        let pairs = lines.filter_map(|line| line.split(['#', ';']).next()?.split_once('='));
        let filed: BTreeMap<&str, &str> = pairs.map(|(name, value)| (name.trim(), value)).collect();
        for (name, ..) in settings() {
            let prefixed = prefix.and_then(|prefix| environment(&format!("{prefix}_{name}")));
            let value = prefixed.or_else(|| environment(name));
            if let Some(value) = value.as_deref().or(filed.get(name).copied()) {
                config.set(name, value)?;
            }
        }
        Ok(config)
    }

    fn set(&self, name: &'static str, value: &str) -> Result<()> {
        let value = tidy(value);
        match Variable::ALL.iter().find(|variable| variable.name() == name) {
            Some(variable) => variable.check(&value)?,
            None => _ = idle_polls(&value)?,
        }
        self.0.borrow_mut().insert(name, value);
        Ok(())
    }

    pub(crate) fn builder(&self) -> Builder {
        let values = self.0.borrow();
        Variable::ALL.iter().fold(Builder::default(), |builder, variable| {
            builder.set(variable, values.get(variable.name()).map_or("", String::as_str))
        })
    }

    /// After how many idle polls in a row a worker yields.
    pub(crate) fn idle_polls(&self) -> Result<u32> {
        idle_polls(self.0.borrow().get(YIELD).map_or("", String::as_str))
    }
}

#[unsafe(no_mangle)]
extern "C" fn ucp_config_read(prefix: Text, file: Text, config: Out<Opaque>) -> Status {
    guard("ucp_config_read", || {
        crate::log::start();
        let set = config.setter()?;
        let contents = match file.optional().map(|name| (fs::read(&*name), name)) {
            Some((Err(error), name)) if error.kind() != io::ErrorKind::NotFound => {
                return Err(Failure::new(UCS_ERR_IO_ERROR, format_args!("{name}: {error}")));
            }
            file => file.and_then(|(contents, _)| contents.ok()).unwrap_or_default(),
        };
        let contents = String::from_utf8_lossy(&contents);
        set(hand_out(Config::read(prefix.optional().as_deref(), &contents)?));
        Ok(UCS_OK)
    })
}

#[unsafe(no_mangle)]
extern "C" fn ucp_config_release(config: Handle<Config>) {
    // SAFETY: this is the call that destroys it.
    guard("ucp_config_release", || unsafe { config.take() }.map(drop))
}

/// Clients tune settings of C UCX that we do not have, and must go on.
#[unsafe(no_mangle)]
extern "C" fn ucp_config_modify(config: Handle<Config>, name: Text, value: Text) -> Status {
    guard("ucp_config_modify", || {
        let (config, name, value) = (config.get()?, name.get()?, value.get()?);
        match settings().find(|(known, ..)| known.strip_prefix("UCX_") == Some(&name)) {
            Some((name, ..)) => config.set(name, &value)?,
            None => tracing::info!("the setting {name} has no effect in this library"),
        }
        Ok(UCS_OK)
    })
}

#[unsafe(no_mangle)]
extern "C" fn ucp_config_print(config: Handle<Config>, stream: Stream, title: Text, flags: c_uint) {
    guard("ucp_config_print", || {
        let (values, wants) = (config.get()?.0.borrow(), |flag| flags & flag != 0);
        if wants(UCS_CONFIG_PRINT_HEADER) {
            stream.print(&format!("#\n# {}\n#\n\n", title.optional().unwrap_or_default()))?;
        }
        for (name, default, help) in settings().filter(|_| wants(UCS_CONFIG_PRINT_CONFIG)) {
            if wants(UCS_CONFIG_PRINT_DOC) {
                stream.print(&format!("\n# {help}\n"))?;
            }
            let value = values.get(name).map_or(default, String::as_str);
            let commented = wants(UCS_CONFIG_PRINT_COMMENT_DEFAULT) && value == default;
            stream.print(&format!("{}{name}={value}\n", if commented { "# " } else { "" }))?;
        }
        Ok(())
    })
}
