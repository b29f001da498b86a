//! New programs on our crates, and the installed tools.

use std::fs;
use std::path::PathBuf;
use std::process::Command;

use anyhow::{Result, ensure};

use super::{Bench, Source};
use crate::{cargo, process};

struct Program {
    name: &'static str,
    /// Its `main.rs` and then its modules, in the checkout.
    files: &'static [&'static str],
    /// Which of our crates it names.
    uses: &'static [&'static str],
    /// Which others of ours those may bring. `None` allows all.
    brings: Option<&'static [&'static str]>,
    /// More of its manifest, in the section for dependencies.
    extra: &'static str,
}

const PROGRAMS: [Program; 7] = [
    Program {
        name: "on-the-facade",
        files: &["ucx-facade/examples/hello.rs"],
        uses: &["ucx-facade"],
        brings: None,
        extra: "",
    },
    Program {
        name: "on-async",
        files: &["ucs-async/examples/stand_in.rs"],
        uses: &["ucs-async"],
        brings: Some(&[]),
        extra: "",
    },
    Program {
        name: "on-callbackq",
        files: &["ucs-callbackq/examples/progress_loop.rs"],
        uses: &["ucs-callbackq"],
        brings: Some(&[]),
        extra: "",
    },
    Program {
        name: "on-log",
        files: &["ucs-log/examples/deferred.rs"],
        uses: &["ucs-log"],
        brings: Some(&[]),
        extra: "tracing-subscriber = \"0.3\"",
    },
    Program {
        name: "on-rcache",
        files: &["ucs-rcache/examples/mlock_cache.rs"],
        uses: &["ucs-rcache"],
        brings: Some(&[]),
        extra: "libc = \"0.2\"",
    },
    Program {
        name: "on-shm",
        files: &["uct-shm/examples/link.rs"],
        uses: &["uct-shm", "uct-api"],
        brings: Some(&["ucs-async", "ucs-log"]),
        extra: "fastrand = \"2\"",
    },
    Program {
        name: "own-transport",
        files: &["xtask/dist/plug_in.rs", "uct-api/examples/channel/transport.rs"],
        uses: &["ucx-facade", "uct-api"],
        brings: None,
        extra: "",
    },
];

pub(super) fn check(bench: &Bench, source: &Source) -> Result<()> {
    let (origin, home) = match source {
        Source::Packages(home) => ("the packages", home.clone()),
        Source::Git(_) => ("git", bench.path("git")),
    };
    for program in &PROGRAMS {
        println!("== {}, from {origin}", program.name);
        let folder = program.write(bench, source, home.join(program.name))?;
        process::show(&mut bench.cargo(&folder, "run"))?;
        let tree =
            process::run(bench.cargo(&folder, "tree").args(["--prefix=none", "--edges=normal"]))?;
        for line in tree.lines() {
            let name = line.split(' ').next().unwrap_or_default();
            if bench.find(name).is_ok() {
                program
                    .check_dependency(name, line.contains(&*bench.path("").to_string_lossy()))?;
            }
        }
    }

    println!("== cargo install, from {origin}");
    let mut install = bench.cargo(&home, "install");
    install.args(["--debug", "--root"]).arg(home.join("installed"));
    match source {
        Source::Packages(home) => {
            install.arg("--path").arg(home.join(bench.find("ucx-tools")?.stem()))
        }
        Source::Git(url) => install.args(["--git", url, "ucx-tools"]),
    };
    process::show(&mut install)?;
    let mut perftest = Command::new(home.join("installed/bin/ucx-perftest"));
    process::forget_variables(&mut perftest, &["UCX_"]);
    process::show(perftest.arg("--local").env("UCX_NET_DEVICES", "lo").current_dir(&home))
}

impl Program {
    fn write(&self, bench: &Bench, source: &Source, folder: PathBuf) -> Result<PathBuf> {
        fs::create_dir_all(folder.join("src"))?;
        for (index, file) in self.files.iter().enumerate() {
            let name = file.rsplit('/').next().filter(|_| index > 0).unwrap_or("main.rs");
            fs::copy(cargo::root().join(file), folder.join("src").join(name))?;
        }
        let Self { name, extra, .. } = self;
        let mut manifest = format!(
            "[package]\nname = {name:?}\nedition = \"2024\"\n[workspace]\n[dependencies]\n{extra}\n"
        );
        for name in self.uses {
            manifest += &match source {
                Source::Packages(_) => format!("{name} = {:?}\n", bench.find(name)?.version),
                Source::Git(url) => format!("{name} = {{ git = {url:?} }}\n"),
            };
        }
        fs::write(folder.join("Cargo.toml"), manifest)?;
        Ok(folder)
    }

    fn check_dependency(&self, name: &str, is_our_copy: bool) -> Result<()> {
        ensure!(is_our_copy, "{} got {name} from somewhere else", self.name);
        let allowed =
            self.uses.contains(&name) || self.brings.is_none_or(|all| all.contains(&name));
        ensure!(allowed, "{} should not need {name}", self.name);
        Ok(())
    }
}
