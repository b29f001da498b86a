//! Reading settings as people write them.

use std::ops::RangeInclusive;
use std::time::Duration;

use crate::Error;

/// Why a context could not be made.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum SetupError {
    /// A setting has a value that cannot be used.
    #[error("{name}={value:?}: {problem}")]
    #[non_exhaustive]
    Setting {
        /// The setting's environment variable.
        name: &'static str,
        /// Its value.
        value: String,
        /// What is wrong, and what would be right.
        problem: String,
    },
    /// The settings contradict each other, or the system refused something.
    #[error(transparent)]
    Start(#[from] Error),
}

impl From<SetupError> for std::io::Error {
    fn from(error: SetupError) -> Self {
        match error {
            SetupError::Start(error) => error.into(),
            setting => Self::new(std::io::ErrorKind::InvalidInput, setting),
        }
    }
}

/// One setting's text, without the white space and quotes around it. Empty is the same as unset.
#[derive(Debug)]
pub(crate) struct Setting {
    name: &'static str,
    value: String,
}

impl Setting {
    pub(crate) fn new(name: &'static str, value: &str) -> Self {
        Self { name, value: value.trim().trim_matches(['"', '\'']).trim().to_owned() }
    }

    pub(crate) fn parse<T>(
        &self,
        parser: impl FnOnce(&str) -> Result<T, String>,
    ) -> Result<Option<T>, SetupError> {
        let value = Some(&self.value).filter(|value| !value.is_empty());
        value.map(|value| parser(value)).transpose().map_err(|problem| self.invalid(problem))
    }

    pub(crate) fn invalid(&self, problem: String) -> SetupError {
        SetupError::Setting { name: self.name, value: self.value.clone(), problem }
    }

    /// The setting as a list of names.
    pub(crate) fn list(&self) -> List<'_> {
        let (excludes, names) =
            self.value.strip_prefix('^').map_or((false, &*self.value), |rest| (true, rest));
        let names =
            names.split(|c: char| c == ',' || c.is_whitespace()).filter(|name| !name.is_empty());
        let names: Vec<&str> = names.collect();
        if names.is_empty() || names.iter().any(|name| name.eq_ignore_ascii_case("all")) {
            return List { excludes: !excludes || names.is_empty(), names: Vec::new() };
        }
        List { excludes, names }
    }
}

/// Names to use, or to leave out. Leaving out nothing is "all".
#[derive(Debug, PartialEq, Eq)]
pub(crate) struct List<'a> {
    pub(crate) excludes: bool,
    pub(crate) names: Vec<&'a str>,
}

impl List<'_> {
    /// Whether the list allows the thing that `names_it` recognises.
    pub(crate) fn allows(&self, names_it: impl Fn(&str) -> bool) -> bool {
        self.names.iter().any(|name| names_it(name)) != self.excludes
    }
}

/// Says that `name` is not one of `choices`, and which of them it is close to.
pub(crate) fn unknown(what: &str, name: &str, choices: &[&str]) -> String {
    let distance = |choice: &str| strsim::damerau_levenshtein(&name.to_lowercase(), choice);
    let nearest = choices.iter().min_by_key(|choice| distance(choice)).filter(|c| distance(c) <= 2);
    let hint = nearest.map(|choice| format!(" (did you mean {choice:?}?)")).unwrap_or_default();
    format!("there is no {what} {name:?}{hint}; the choices are {}", choices.join(", "))
}

/// A time such as `20s` or `500 ms`, in seconds if it has no unit. `inf` is for ever.
pub(crate) fn time(text: &str) -> Result<Option<Duration>, String> {
    let text = text.to_ascii_lowercase();
    if text == "inf" {
        return Ok(None);
    }
    let (number, unit) =
        text.split_at(text.trim_end_matches(|c: char| c.is_ascii_alphabetic()).len());
    let units = [
        ("ns", 1e-9),
        ("us", 1e-6),
        ("ms", 1e-3),
        ("", 1.0),
        ("s", 1.0),
        ("m", 60.0),
        ("h", 3600.0),
    ];
    let scale = units.iter().find(|known| known.0 == unit).map(|known| known.1);
    let seconds =
        number.trim().parse::<f64>().ok().zip(scale).map(|(number, scale)| number * scale);
    let time = seconds.and_then(|seconds| Duration::try_from_secs_f64(seconds).ok());
    time.map(Some).ok_or_else(|| "expected a time such as 20s or 500ms, or inf".to_owned())
}

/// A port, or a range such as `5000-5100`. `0` lets the system pick.
pub(crate) fn ports(text: &str) -> Result<RangeInclusive<u16>, String> {
    let (first, last) = text.split_once('-').unwrap_or((text, text));
    match (first.trim().parse(), last.trim().parse()) {
        (Ok(first), Ok(last)) if first <= last => Ok(first..=last),
        _ => Err("expected a port or a rising range of ports, such as 5000-5100".to_owned()),
    }
}

/// A decimal or hexadecimal number up to `max`, or `auto` for the default.
pub(crate) fn number(text: &str, max: u64) -> Result<Option<u64>, String> {
    let text = text.to_ascii_lowercase();
    let number = text.strip_prefix("0x").map_or(text.parse(), |hex| u64::from_str_radix(hex, 16));
    match number {
        Ok(number) if number <= max => Ok(Some(number)),
        _ if text == "auto" => Ok(None),
        _ => Err(format!("expected a number from 0 to {max}, or auto")),
    }
}

/// Whether a list of connection managers has `rdmacm` before `tcp`. `sockcm` is C UCX's old name for that.
pub(crate) fn prefers_rdmacm(text: &str) -> Result<bool, String> {
    let text = text.to_ascii_lowercase();
    let names: Vec<&str> = text.split([',', ' ']).filter(|name| !name.is_empty()).collect();
    match names.iter().find(|name| !["tcp", "rdmacm", "sockcm", "*"].contains(name)) {
        Some(name) => Err(unknown("connection manager", name, &["tcp", "rdmacm"])),
        None => Ok(names.first() == Some(&"rdmacm")),
    }
}

#[cfg(test)]
mod tests;
