//! The lines of a `ucx.conf`.
//!
//! It looks like an INI file, but a section is only a scope for conditions, names may repeat, and a
//! shell's `export` and quotes are accepted.

use std::fs::File;
use std::io::{self, Read};
use std::path::Path;

use super::parse::QUOTES;

/// The longest file, in bytes. One with every setting of C UCX and its help has a fifth of that.
const MAX_LEN: u64 = 1 << 20;
/// Each makes the rest of its section apply only to some machines.
const CONDITIONS: [&str; 3] = ["CPU vendor", "CPU model", "Product name"];

#[derive(Debug, PartialEq, Eq)]
pub(super) enum Line<'a> {
    /// A name and a value.
    Setting(&'a str, &'a str),
    /// The name of a setting behind a condition.
    Conditional(&'a str),
    Malformed(&'a str),
}

pub(super) fn read(path: &Path) -> io::Result<String> {
    let mut bytes = Vec::new();
    if File::open(path)?.take(MAX_LEN + 1).read_to_end(&mut bytes)? as u64 > MAX_LEN {
        return Err(io::Error::new(io::ErrorKind::FileTooLarge, "it is longer than 1 MiB"));
    }
    let text = decode(&bytes);
    if text.contains('\0') {
        return Err(io::Error::new(io::ErrorKind::InvalidData, "it is not text; save it as UTF-8"));
    }
    Ok(text)
}

/// UTF-8, or what a byte order mark says. A comment may be in any encoding.
pub(super) fn decode(bytes: &[u8]) -> String {
    encoding_rs::UTF_8.decode(bytes).0.into_owned()
}

/// The lines that are not blank, comments or headings, with their numbers.
pub(super) fn lines(text: &str) -> impl Iterator<Item = (usize, Line<'_>)> {
    let mut conditional = false;
    (1..).zip(text.lines().flat_map(|line| line.split('\r'))).filter_map(move |(number, line)| {
        // Files that were joined have a byte order mark in the middle.
        let line = without_comment(line.trim_start_matches('\u{feff}')).trim();
        if line.is_empty() {
            return None;
        }
        if line.starts_with('[') && line.ends_with(']') {
            conditional = false;
            return None;
        }
        let Some((name, value)) = line.split_once(['=', ':']) else {
            return Some((number, Line::Malformed(line)));
        };
        let name = name.trim();
        if CONDITIONS.iter().any(|condition| condition.eq_ignore_ascii_case(name)) {
            conditional = true;
            return None;
        }
        let words: Vec<&str> = name.split_whitespace().collect();
        let name = match words[..] {
            [name] => name.trim_matches(QUOTES),
            [export, name] if export.eq_ignore_ascii_case("export") => name,
            _ => return Some((number, Line::Malformed(line))),
        };
        let line = if conditional { Line::Conditional(name) } else { Line::Setting(name, value) };
        Some((number, line))
    })
}

/// A comment starts with `#` or `;`, outside quotes and not within a word.
fn without_comment(line: &str) -> &str {
    let (mut quoted, mut previous) = (false, ' ');
    for (at, character) in line.char_indices() {
        let starts_word = previous.is_whitespace() || QUOTES.contains(&previous);
        if matches!(character, '#' | ';') && starts_word && !quoted {
            return &line[..at];
        }
        if QUOTES.contains(&character) {
            // An apostrophe within a word opens nothing.
            quoted = !quoted && !previous.is_alphanumeric();
        }
        previous = character;
    }
    line
}
