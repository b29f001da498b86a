//! A folder that lasts no longer than its use.

use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicU32, Ordering};
use std::{fs, process};

use anyhow::{Context, Result};

/// It is called `scratch-PID-NUMBER`.
pub(crate) struct Scratch(PathBuf);

impl Scratch {
    /// Makes an empty folder in `home`, and removes those that killed processes left there.
    pub(crate) fn new(home: &Path) -> Result<Self> {
        static COUNT: AtomicU32 = AtomicU32::new(0);
        for entry in fs::read_dir(home).into_iter().flatten().flatten() {
            let owner = entry.file_name().to_str().and_then(owner);
            if owner.is_some_and(|pid| !Path::new(&format!("/proc/{pid}")).exists()) {
                drop(Self(entry.path()));
            }
        }
        let number = COUNT.fetch_add(1, Ordering::Relaxed);
        let path = home.join(format!("scratch-{}-{number}", process::id()));
        // An earlier process may have had our id.
        drop(Self(path.clone()));
        fs::create_dir_all(&path).with_context(|| format!("cannot make {}", path.display()))?;
        Ok(Self(path))
    }

    pub(crate) fn path(&self) -> &Path {
        &self.0
    }
}

impl Drop for Scratch {
    fn drop(&mut self) {
        // What cannot be removed now is tried again by the next process.
        let _ = fs::remove_dir_all(&self.0);
    }
}

fn owner(name: &str) -> Option<u32> {
    name.strip_prefix("scratch-")?.split_once('-')?.0.parse().ok()
}

#[cfg(test)]
mod tests;
