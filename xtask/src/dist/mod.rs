//! `cargo xtask dist-check`: what a stranger gets, from the packaged crates and from a git URL.

mod programs;

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, ensure};
use serde::Deserialize;

use crate::scratch::Scratch;
use crate::{cargo, process};

/// What every package must contain.
const FILES: [&str; 3] = ["README.md", "LICENSE-MIT", "LICENSE-APACHE"];

/// One of our crates.
#[derive(Debug, Deserialize)]
struct Crate {
    name: String,
    version: String,
    /// The registries that it may go to, unless any will do.
    publish: Option<Vec<String>>,
    features: BTreeMap<String, Vec<String>>,
    description: Option<String>,
    license: Option<String>,
    rust_version: Option<String>,
    keywords: Vec<String>,
    categories: Vec<String>,
}

impl Crate {
    fn stem(&self) -> String {
        format!("{}-{}", self.name, self.version)
    }
}

/// Where a program gets our crates.
enum Source {
    /// The folder with the unpacked archives, whose Cargo settings put them in the registry's place.
    Packages(PathBuf),
    Git(String),
}

/// A folder outside the checkout.
struct Bench {
    scratch: Scratch,
    crates: Vec<Crate>,
}

pub(crate) fn run() -> Result<()> {
    #[derive(Deserialize)]
    struct Metadata {
        packages: Vec<Crate>,
    }
    let mut crates = cargo::metadata::<Metadata>()?.packages;
    let private: Vec<_> = crates.extract_if(.., |item| item.publish.is_some()).collect();
    let bench =
        Bench { scratch: Scratch::new(&std::env::temp_dir().join("ucx-dist-check"))?, crates };
    bench.check_features()?;
    for source in [bench.package(&private)?, bench.commit()?] {
        programs::check(&bench, &source)?;
    }
    println!("All {} crates work outside the checkout.", bench.crates.len());
    Ok(())
}

impl Bench {
    fn path(&self, name: &str) -> PathBuf {
        self.scratch.path().join(name)
    }

    /// All builds are unoptimised, and share a folder.
    fn cargo(&self, folder: &Path, task: &str) -> Command {
        let mut command = cargo::command(folder);
        process::forget_variables(&mut command, &["UCX_"]);
        command.env("UCX_NET_DEVICES", "lo").env("CARGO_TARGET_DIR", self.path("target"));
        command.env("CARGO_PROFILE_DEV_OPT_LEVEL", "0").env("CARGO_PROFILE_DEV_DEBUG", "false");
        command.env("CARGO_INCREMENTAL", "0").args([task, "--quiet"]);
        command
    }

    fn check_features(&self) -> Result<()> {
        for item in self.crates.iter().filter(|item| !item.features.is_empty()) {
            for feature in item.features.keys().map(String::as_str).chain([""]) {
                println!("== {} with the features [{feature}]", item.name);
                let mut check = self.cargo(cargo::root(), "clippy");
                check.args(["-p", &item.name, "--no-default-features", "--features", feature]);
                process::show(check.args(["--", "-D", "warnings"]))?;
            }
        }
        Ok(())
    }

    fn package(&self, private: &[Crate]) -> Result<Source> {
        println!("== cargo package");
        let mut package = self.cargo(cargo::root(), "package");
        package.args(["--workspace", "--allow-dirty"]);
        process::show(package.args(private.iter().flat_map(|item| ["--exclude", &item.name])))?;

        let (home, mut patches) = (self.path("packages"), String::from("[patch.crates-io]\n"));
        fs::create_dir_all(home.join(".cargo"))?;
        for item in &self.crates {
            let archive = self.path(&format!("target/package/{}.crate", item.stem()));
            process::run(Command::new("tar").arg("-xf").arg(archive).current_dir(&home))?;
            let folder = home.join(item.stem());
            check_contents(item, &folder)?;
            patches += &format!("{} = {{ path = {folder:?} }}\n", item.name);
        }
        fs::write(home.join(".cargo/config.toml"), patches)?;
        Ok(Source::Packages(home))
    }

    /// Makes a repository of the files as they are now, committed or not.
    fn commit(&self) -> Result<Source> {
        let repository = self.path("repository");
        process::run(Command::new("git").args(["init", "--quiet", "--bare"]).arg(&repository))?;
        for task in [&["add", "--all"][..], &["commit", "--quiet", "--message=A copy"]] {
            let mut git = Command::new("git");
            git.current_dir(cargo::root()).env("GIT_DIR", &repository).env("GIT_WORK_TREE", ".");
            git.args([
                "-c",
                "user.name=dist-check",
                "-c",
                "user.email=",
                "-c",
                "commit.gpgSign=false",
            ]);
            process::run(git.args(task))?;
        }
        Ok(Source::Git(format!("file://{}", repository.display())))
    }

    fn find(&self, name: &str) -> Result<&Crate> {
        let found = self.crates.iter().find(|item| item.name == name);
        found.with_context(|| format!("{name} is not among the crates to publish"))
    }
}

fn check_contents(item: &Crate, folder: &Path) -> Result<()> {
    let fields = [
        ("description", item.description.is_some()),
        ("license", item.license.is_some()),
        ("rust-version", item.rust_version.is_some()),
        ("keywords", !item.keywords.is_empty()),
        ("categories", !item.categories.is_empty()),
    ];
    let files = FILES.map(|name| (name, folder.join(name).is_file()));
    let missing: Vec<_> =
        fields.iter().chain(&files).filter(|part| !part.1).map(|part| part.0).collect();
    ensure!(missing.is_empty(), "the package {} has no {}", item.name, missing.join(", "));
    Ok(())
}
