//! `cargo xtask graph`: the layering of the crates, as a check.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};

use crate::cargo::{self, Package};

/// Which of our crates each may depend on, outside its tests. A final `*` stands for any ending.
const ALLOWED: &[(&str, &[&str])] = &[
    ("ucx-rdma-core-sys", &[]),
    ("ucs-async", &[]),
    ("ucs-callbackq", &[]),
    ("ucs-log", &[]),
    ("ucs-rcache", &[]),
    ("uct-api", &[]),
    ("uct-ib", &["uct-api", "ucs-rcache", "ucs-async", "ucs-log"]),
    ("uct-ib-verbs", &["uct-ib", "uct-api", "ucs-async", "ucs-log", "ucx-rdma-core-sys"]),
    ("uct-shm", &["uct-api", "ucs-async", "ucs-log"]),
    ("uct-tcp", &["uct-api", "ucs-async", "ucs-log"]),
    ("uct-ib-sim", &["uct-ib", "uct-api", "ucs-async"]),
    ("uct-ib-dc", &["uct-ib", "uct-ib-rc", "uct-api", "ucs-async", "ucs-log"]),
    ("uct-ib-rc", &["uct-ib", "uct-api", "ucs-async", "ucs-log"]),
    ("uct-ib-ud", &["uct-ib", "uct-api", "ucs-async", "ucs-log"]),
    ("ucp-core", &["uct-api"]),
    ("ucp-wireup", &["uct-api"]),
    ("ucp-tag", &["ucp-core", "uct-api"]),
    ("ucp-rndv", &["ucp-core", "uct-api"]),
    ("ucp-rma", &["ucp-core", "uct-api"]),
    ("ucp-am", &["ucp-core", "uct-api"]),
    ("ucp-worker", &["ucp-*", "ucs-*", "uct-api"]),
    ("ucx-job", &["ucp-worker"]),
    ("ucx-facade", &["ucp-*", "ucs-*", "uct-*", "ucx-job"]),
    ("ucx-capi", &["ucx-facade", "ucs-async", "ucs-log"]),
    ("ucx-sim", &["ucx-facade", "uct-ib*"]),
    ("ucx-tools", &["ucx-facade"]),
    ("xtask", &[]),
];

pub(crate) fn run() -> Result<()> {
    let packages = cargo::workspace()?.packages;
    let names = packages.iter().map(|package| package.name.as_str());
    let transports: Vec<&str> =
        names.filter(|name| name.starts_with("uct-") && *name != "uct-api").collect();
    let mut problems = forbidden_edges(&packages);
    for package in &packages {
        let folder = package.manifest_path.parent().context("a manifest has no folder")?;
        if has_target(package, "lib") {
            let (manifest, readme) = (read(&package.manifest_path)?, folder.join("README.md"));
            problems.extend(missing_parts(package, &manifest, readme.is_file()));
        }
        if package.name.starts_with("ucp-") {
            for file in sources(&folder.join("src"))? {
                if let Some((line, name)) = transport_named(&read(&file)?, &transports) {
                    problems.push(format!("{}:{line} names the transport {name}", file.display()));
                }
            }
        }
    }
    ensure!(problems.is_empty(), "the crates break the rules:\n  {}", problems.join("\n  "));
    println!("All {} crates keep to the graph.", packages.len());
    Ok(())
}

fn forbidden_edges(packages: &[Package]) -> Vec<String> {
    let mut problems = Vec::new();
    for Package { name: from, dependencies, .. } in packages {
        let Some((_, allowed)) = ALLOWED.iter().find(|(name, _)| name == from) else {
            problems.push(format!("{from} has no row in the table in {}", file!()));
            continue;
        };
        for dependency in dependencies.iter().filter(|d| d.kind.as_deref() != Some("dev")) {
            let to = &dependency.name;
            let ours = packages.iter().any(|package| package.name == *to);
            if ours && !allowed.iter().any(|pattern| matches(pattern, to)) {
                problems.push(format!("{from} must not depend on {to}; it may on {allowed:?}"));
            }
        }
    }
    problems
}

fn matches(pattern: &str, name: &str) -> bool {
    pattern.strip_suffix('*').map_or(pattern == name, |prefix| name.starts_with(prefix))
}

fn has_target(package: &Package, kind: &str) -> bool {
    package.targets.iter().flat_map(|target| &target.kind).any(|found| found.ends_with(kind))
}

/// What a library lacks to be published and used alone.
fn missing_parts(package: &Package, manifest: &str, has_readme: bool) -> Vec<String> {
    // Cargo's metadata shows an inherited version as if it were the package's own.
    let section = manifest.lines().skip_while(|line| line.trim() != "[package]").skip(1);
    let mut section = section.take_while(|line| !line.starts_with('['));
    let has_version = section.any(|line| line.replace(' ', "").starts_with("version=\""));
    let parts = [
        (has_version, "version of its own"),
        (has_readme, "README.md"),
        // A Rust example cannot use a library that is only for C.
        (has_target(package, "example") || has_target(package, "cdylib"), "example"),
    ];
    let missing = parts.iter().filter(|(present, _)| !present);
    missing.map(|(_, part)| format!("{} has no {part}", package.name)).collect()
}

/// The Rust files under `folder`, other than `tests.rs` and those in `tests` folders.
fn sources(folder: &Path) -> Result<Vec<PathBuf>> {
    let mut files = Vec::new();
    for entry in
        fs::read_dir(folder).with_context(|| format!("cannot list {}", folder.display()))?
    {
        let path = entry?.path();
        if path.file_stem().is_some_and(|stem| stem == "tests") {
            continue;
        }
        if path.is_dir() {
            files.extend(sources(&path)?);
        } else if path.extension().is_some_and(|extension| extension == "rs") {
            files.push(path);
        }
    }
    Ok(files)
}

/// The first line that names one of `transports`, outside doc comments and an inline test module.
fn transport_named<'a>(source: &str, transports: &[&'a str]) -> Option<(usize, &'a str)> {
    let mut in_tests = false;
    for (index, line) in source.lines().enumerate() {
        in_tests = if in_tests { line != "}" } else { line == "mod tests {" };
        if in_tests || ["///", "//!"].iter().any(|doc| line.trim_start().starts_with(doc)) {
            continue;
        }
        let line = line.replace('_', "-");
        if let Some(name) = transports.iter().find(|name| line.contains(**name)) {
            return Some((index + 1, name));
        }
    }
    None
}

fn read(file: &Path) -> Result<String> {
    fs::read_to_string(file).with_context(|| format!("cannot read {}", file.display()))
}

#[cfg(test)]
mod tests;
