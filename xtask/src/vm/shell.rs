//! Commands as text for a guest's shell.

use std::ffi::OsStr;
use std::path;
use std::process::Command;

use anyhow::{Context, Result};

/// A subshell that runs `command`: its program, arguments, folder and the variables that it sets.
/// The folder is ours unless it names another.
pub(crate) fn script(command: &Command) -> Result<String> {
    let word = |text: &OsStr| {
        text.to_str().map(quote).with_context(|| format!("{} is not UTF-8", text.display()))
    };
    let folder = path::absolute(command.get_current_dir().unwrap_or(".".as_ref()))?;
    let mut text = format!("(cd {}", word(folder.as_os_str())?);
    for (name, value) in command.get_envs() {
        if let Some(value) = value {
            text += &format!(" && export {}={}", word(name)?, word(value)?);
        }
    }
    let words = [command.get_program()].into_iter().chain(command.get_args()).map(word);
    Ok(format!("{text} && exec {})", words.collect::<Result<Vec<_>>>()?.join(" ")))
}

pub(super) fn quote(word: &str) -> String {
    format!("'{}'", word.replace('\'', r"'\''"))
}

#[cfg(test)]
mod tests;
