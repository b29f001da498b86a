//! The one configuration: from the program, the environment and files, in that order of precedence.
//!
//! Every source gives text. A [`Draft`] keeps the text that wins for each variable, and only that is
//! parsed, into [`Values`]. So a bad value that something else replaces is no error.

mod draft;
mod error;
mod file;
mod foreign;
pub(crate) mod list;
pub(crate) mod names;
mod parse;
mod values;
mod variables;

use std::fmt;
use std::path::{Path, PathBuf};

pub(crate) use self::draft::Draft;
pub use self::error::SetupError;
pub(crate) use self::values::{LogSettings, Values};
use self::variables::{VARIABLES, Variable};

/// All settings, checked, each with where it came from. The default is that of every setting, whatever
/// the environment says.
///
/// ```
/// use ucx_facade::{Context, Settings};
///
/// let mut settings = Settings::default();
/// settings.set("UCX_TLS", "shm")?;
/// assert!(settings.set("UCX_RNDV_THRESH", "big").is_err());
/// let context = Context::builder().settings(settings).build()?;
/// # Ok::<(), ucx_facade::SetupError>(())
/// ```
#[derive(Clone, Debug)]
pub struct Settings {
    pub(crate) draft: Draft,
    pub(crate) values: Values,
    pub(crate) notes: Vec<Note>,
}

impl Default for Settings {
    fn default() -> Self {
        Draft::default().finish().expect("the defaults are valid")
    }
}

impl Settings {
    /// Reads the `UCX_*` variables of the environment and, for what they leave unset, `ucx.conf` in
    /// `$UCX_CONFIG_DIR`, `$HOME` and `/etc/ucx`. One in the working folder is not read, since it could send
    /// the log into any file.
    ///
    /// # Errors
    /// If a setting has a bad value, or a file cannot be read. The error names it.
    pub fn read() -> Result<Self, SetupError> {
        Self::read_with(None, None)
    }

    /// Like [`read`](Self::read), but a variable such as `<prefix>_UCX_TLS` comes before `UCX_TLS`, and
    /// `file`, if it exists, before the other files.
    ///
    /// # Errors
    /// If a setting has a bad value, or a file cannot be read. The error names it.
    pub fn read_with(prefix: Option<&str>, file: Option<&Path>) -> Result<Self, SetupError> {
        Draft::of_rust_program(prefix, file)?.finish()
    }

    /// Like [`read_with`](Self::read_with), but with the working folder's `ucx.conf` too, as in C UCX.
    #[doc(hidden)]
    pub fn read_for_libucp(prefix: Option<&str>, file: Option<&Path>) -> Result<Self, SetupError> {
        Draft::of_libucp(prefix, file)?.finish()
    }

    /// Gives a variable the value that it would have in the environment. One that only C UCX has gets a
    /// [note](Self::notes). After an error nothing has changed.
    ///
    /// # Errors
    /// If no UCX has that name, or the value is bad.
    pub fn set(&mut self, name: &str, value: &str) -> Result<(), SetupError> {
        let mut draft = self.draft.clone();
        draft.set(name, value)?;
        *self = draft.finish()?;
        Ok(())
    }

    /// Every setting.
    pub fn iter(&self) -> impl Iterator<Item = Setting<'_>> {
        VARIABLES.iter().map(|&Variable { name, default, syntax, help, .. }| {
            let (value, origin) = self.draft.get(name).unwrap_or((default, &Origin::Default));
            Setting { name, value, origin, default, syntax, help }
        })
    }

    /// The names and values of what was given and only C UCX has.
    #[doc(hidden)]
    pub fn foreign(&self) -> impl Iterator<Item = (&str, &str)> {
        self.draft.foreign.iter().map(|(name, value)| (&**name, &**value))
    }

    /// Like [`set`](Self::set), and a value that C UCX would refuse is an error too.
    #[doc(hidden)]
    pub fn set_as_in_c(&mut self, name: &str, value: &str) -> Result<(), SetupError> {
        let name = format!("UCX_{name}");
        foreign::check(&name["UCX_".len()..], parse::unquoted(value)).map_err(|problem| {
            SetupError::Name { problem: format!("{name}={value:?}: {problem}"), name: name.clone() }
        })?;
        self.set(&name, value)
    }

    /// What was given and has no effect, or not all of it. A context logs each once in a process.
    pub fn notes(&self) -> &[Note] {
        &self.notes
    }

    /// `UCX_YIELD_WHEN_IDLE`, unless it is `auto`: for a progress loop such as libucp's.
    #[doc(hidden)]
    pub fn yield_when_idle(&self) -> Option<bool> {
        self.values.yield_when_idle
    }

    /// `UCX_USAGE_LOG`, which libucp writes.
    #[doc(hidden)]
    pub fn usage_log(&self) -> Option<&Path> {
        self.values.usage_log.as_deref().map(Path::new)
    }

    /// Logs as `UCX_LOG_LEVEL` and `UCX_LOG_FILE` say from now on, in the whole process. A `tracing`
    /// subscriber takes precedence, whenever it is installed.
    ///
    /// Making a context does this only if a setting asks for a log.
    ///
    /// # Errors
    /// If the log's file cannot be opened.
    pub fn start_log(&self) -> Result<(), SetupError> {
        crate::log::start(&self.values.log).map_err(|why| self.invalid("UCX_LOG_FILE", why))
    }

    /// The error for a value that has the right form, and still cannot be used.
    pub(crate) fn invalid(&self, name: &'static str, problem: String) -> SetupError {
        let (value, origin) = self.draft.get(name).unwrap_or_else(|| {
            let variable = VARIABLES.iter().find(|variable| variable.name == name);
            (variable.map_or("", |variable| variable.default), &Origin::Default)
        });
        SetupError::Setting { name, value: value.to_owned(), origin: origin.clone(), problem }
    }
}

/// One of the [`Settings`].
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Setting<'a> {
    /// Its variable, such as `UCX_TLS`.
    pub name: &'static str,
    /// The value in force, as it was written but without quotes.
    pub value: &'a str,
    /// Where that came from.
    pub origin: &'a Origin,
    /// The value that means the same as leaving it unset.
    pub default: &'static str,
    /// The form of its values.
    pub syntax: &'static str,
    /// What it means.
    pub help: &'static str,
}

/// Where a value came from.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Origin {
    /// Nothing has set it.
    Default,
    /// A file, and the number of a line.
    File(PathBuf, usize),
    /// An environment variable.
    Environment,
    /// The builder, or [`Settings::set`].
    Program,
}

impl fmt::Display for Origin {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Default => f.write_str("default"),
            Self::File(path, line) => write!(f, "{}:{line}", path.display()),
            Self::Environment => f.write_str("environment"),
            Self::Program => f.write_str("program"),
        }
    }
}

/// Something that was given and has no effect, or not all of it. It is no reason to stop a job.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Note {
    text: String,
    is_mistake: bool,
}

impl Note {
    pub(crate) fn remark(text: String) -> Self {
        Self { text, is_mistake: false }
    }

    pub(crate) fn mistake(text: String) -> Self {
        Self { text, is_mistake: true }
    }

    /// Whether it would be wrong for C UCX too, as a misspelt name is.
    pub fn is_mistake(&self) -> bool {
        self.is_mistake
    }
}

impl fmt::Display for Note {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.text)
    }
}

#[cfg(test)]
mod tests;
