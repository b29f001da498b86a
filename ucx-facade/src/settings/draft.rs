//! Gathering the text of each setting from its sources.

use std::collections::BTreeMap;
use std::io;
use std::path::{Path, PathBuf};

use super::file::{self, Line};
use super::names::{self, Meaning};
use super::variables::{PATH, VARIABLES};
use super::{Note, Origin, Settings, SetupError, Values, parse};

const SYSTEM_FOLDER: &str = "/etc/ucx";

/// The text of each variable that was given. What is added later replaces what is there.
#[derive(Clone, Debug, Default)]
pub(crate) struct Draft {
    given: BTreeMap<&'static str, (String, Origin)>,
    /// The other names that were given, so that each has one note.
    ignored: BTreeMap<String, Note>,
    /// The values of those that C UCX has.
    pub(super) foreign: BTreeMap<String, String>,
    notes: Vec<Note>,
    /// Whether a name in a list that nothing here has is only a warning, as in C UCX.
    pub(crate) is_for_libucp: bool,
}

impl Draft {
    /// Skips the working folder, which others may be able to write, unless `UCX_CONFIG_DIR` names
    /// it.
    pub(crate) fn of_rust_program(
        prefix: Option<&str>,
        file: Option<&Path>,
    ) -> Result<Self, SetupError> {
        let home = folder("HOME").filter(|home| home.is_absolute());
        let folders = [Some(SYSTEM_FOLDER.into()), home, folder("UCX_CONFIG_DIR")];
        let files = files_in(folders.into_iter().flatten());
        let mut draft = Self::of_this_process(&files, prefix, file)?;
        let named = file.and_then(|path| path.canonicalize().ok());
        if let Some(local) = files_in([".".into()]).pop()
            && !files.iter().chain(&named).any(|read| *read == local)
        {
            draft.note(Note::remark(format!(
                "{} is not read: only libucp looks in the working folder; set UCX_CONFIG_DIR=. to use it",
                local.display()
            )));
        }
        Ok(draft)
    }

    pub(super) fn of_libucp(prefix: Option<&str>, file: Option<&Path>) -> Result<Self, SetupError> {
        let folders = [Some(SYSTEM_FOLDER.into()), folder("HOME"), folder("UCX_CONFIG_DIR")];
        let files = files_in(folders.into_iter().flatten().chain([".".into()]));
        Ok(Self { is_for_libucp: true, ..Self::of_this_process(&files, prefix, file)? })
    }

    /// From the files that were `found`, the `file` that the program names, and the environment.
    fn of_this_process(
        found: &[PathBuf],
        prefix: Option<&str>,
        file: Option<&Path>,
    ) -> Result<Self, SetupError> {
        let mut draft = Self::default();
        for path in found {
            // This file was only found by a search, so failing to read it is a warning.
            if let Err(error) = draft.add_named_file(path, prefix) {
                draft.note(Note::mistake(error.to_string()));
            }
        }
        if let Some(path) = file {
            draft.add_named_file(path, prefix)?;
        }
        let lossy = |text: std::ffi::OsString| text.to_string_lossy().into_owned();
        draft.add_environment(std::env::vars_os().map(|(n, v)| (lossy(n), lossy(v))), prefix);
        Ok(draft)
    }

    pub(super) fn add_named_file(
        &mut self,
        path: &Path,
        prefix: Option<&str>,
    ) -> Result<(), SetupError> {
        match file::read(path) {
            Ok(text) => self.add_text(path, &text, prefix),
            Err(cause) if cause.kind() == io::ErrorKind::NotFound => {}
            Err(cause) => return Err(SetupError::File { path: path.to_owned(), cause }),
        }
        Ok(())
    }

    pub(super) fn add_text(&mut self, path: &Path, text: &str, prefix: Option<&str>) {
        let mut prefixed = Vec::new();
        for (number, line) in file::lines(text) {
            let origin = Origin::File(path.to_owned(), number);
            match line {
                Line::Setting(name, value) => match split_prefix(name) {
                    (None, name) => self.add(name, value, origin),
                    (its, name) if is_wanted(its, prefix) => prefixed.push((name, value, origin)),
                    _ => {}
                },
                Line::Conditional(name) => {
                    if let Meaning::Ours(name) = names::meaning(name) {
                        self.note(Note::remark(format!(
                            "{name} ({origin}) is skipped, as are all sections for one kind of machine"
                        )));
                    }
                }
                Line::Malformed(line) => self.note(Note::mistake(format!(
                    "{origin}: expected NAME=value, a [section] or a # comment, and found {line:?}"
                ))),
            }
        }
        for (name, value, origin) in prefixed {
            self.add(name, value, origin);
        }
    }

    pub(super) fn add_environment(
        &mut self,
        variables: impl Iterator<Item = (String, String)>,
        prefix: Option<&str>,
    ) {
        let mut ours: Vec<_> = variables
            .filter_map(|(name, value)| {
                let (its, name) = split_prefix(&name);
                let is_ucx = name.get(..4)?.eq_ignore_ascii_case("UCX_");
                let rank = (its.is_some(), !name.contains(char::is_lowercase));
                (is_ucx && (its.is_none() || is_wanted(its, prefix)))
                    .then(|| (rank, name.to_owned(), value))
            })
            .collect();
        // A prefix wins, and then the usual spelling. The order of the environment does not count.
        ours.sort();
        for (_, name, value) in &ours {
            self.add(name, value, Origin::Environment);
        }
    }

    /// An unknown name from the program is a bug, so it is an error and not a note.
    pub(crate) fn set(&mut self, name: &str, value: &str) -> Result<(), SetupError> {
        if let Meaning::Unknown(nearest) = names::meaning(name) {
            let problem = names::no_such_setting(name, nearest.as_deref());
            return Err(SetupError::Name { name: name.to_owned(), problem });
        }
        self.add(name, value, Origin::Program);
        Ok(())
    }

    fn add(&mut self, name: &str, value: &str, origin: Origin) {
        let note = match names::meaning(name) {
            Meaning::Ours(name) => {
                self.given.insert(name, (parse::unquoted(value).to_owned(), origin));
                return;
            }
            Meaning::VariableOnly if origin == Origin::Environment => return,
            Meaning::VariableOnly => {
                Note::remark(format!("{name} ({origin}) has an effect only in the environment"))
            }
            Meaning::Foreign(instead) => {
                self.foreign
                    .insert(name.trim().to_ascii_uppercase(), parse::unquoted(value).to_owned());
                let hint = instead.map(|ours| format!("; use {ours}")).unwrap_or_default();
                Note::remark(format!("{name} ({origin}) has no effect in this library{hint}"))
            }
            // Module files and other software have variables such as UCX_HOME.
            Meaning::Unknown(None) if origin == Origin::Environment => {
                Note::remark(format!("{name} ({origin}) is no setting"))
            }
            Meaning::Unknown(nearest) => Note::mistake(format!(
                "{origin}: {}",
                names::no_such_setting(name, nearest.as_deref())
            )),
        };
        self.ignored.insert(name.trim().to_ascii_uppercase(), note);
    }

    /// Two of the folders may be the same, and its file is then read twice.
    fn note(&mut self, note: Note) {
        if !self.notes.contains(&note) {
            self.notes.push(note);
        }
    }

    /// The variable's text and its origin, unless it has its default. An empty text asks for that.
    pub(super) fn get(&self, name: &str) -> Option<(&str, &Origin)> {
        let (text, origin) = self.given.get(name)?;
        (!text.is_empty()).then_some((text, origin))
    }

    /// Parses what was gathered.
    pub(crate) fn finish(self) -> Result<Settings, SetupError> {
        let mut values = Values::default();
        for variable in VARIABLES {
            let (text, origin) = self.get(variable.name).unwrap_or(("", &Origin::Default));
            let is_auto = text.eq_ignore_ascii_case("auto") && variable.syntax != PATH;
            let meant = if is_auto || text.is_empty() { variable.default } else { text };
            (variable.store)(&mut values, meant).map_err(|problem| SetupError::Setting {
                name: variable.name,
                value: text.to_owned(),
                origin: origin.clone(),
                problem,
            })?;
        }
        let notes = self.notes.iter().chain(self.ignored.values()).cloned();
        let notes = notes.chain(values.remarks()).collect();
        values.log.is_asked_for = values.log.proto_info == Some(true)
            || values.dump_after.is_some()
            || ["UCX_LOG_LEVEL", "UCX_LOG_FILE"].iter().any(|name| self.get(name).is_some());
        Ok(Settings { draft: self, values, notes })
    }
}

/// The folder that an environment variable names.
fn folder(variable: &str) -> Option<PathBuf> {
    std::env::var_os(variable).filter(|path| !path.is_empty()).map(PathBuf::from)
}

/// The `ucx.conf` of each folder that has one.
fn files_in(folders: impl IntoIterator<Item = PathBuf>) -> Vec<PathBuf> {
    let paths = folders.into_iter().map(|folder| folder.join("ucx.conf"));
    paths.filter(|path| path.is_file()).map(|path| path.canonicalize().unwrap_or(path)).collect()
}

/// Splits `MPI_UCX_TLS` into `MPI` and `UCX_TLS`.
fn split_prefix(name: &str) -> (Option<&str>, &str) {
    match name.to_ascii_uppercase().find("_UCX_") {
        Some(at) => (Some(&name[..at]), &name[at + 1..]),
        None => (None, name),
    }
}

fn is_wanted(found: Option<&str>, prefix: Option<&str>) -> bool {
    found.zip(prefix).is_some_and(|(found, prefix)| found.eq_ignore_ascii_case(prefix))
}
