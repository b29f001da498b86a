//! `cargo xtask capi`: installs the C libraries, what builds against them, and the tools.

mod build_files;
#[cfg(test)]
mod tests;

use std::fs::{self, Permissions};
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::{self, Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, ensure};

use crate::{cargo, process};

/// Programs name these beside libucp. Each has its source in `ucx-capi/companions`, or else is empty.
const COMPANIONS: [&str; 3] = ["ucs", "uct", "ucm"];

/// What MPI libraries and our libucs import, and so libucp must have.
const BORROWED_SYMBOLS: [&str; 7] = [
    "ucp_rs_filter_log",
    "ucs_log_dispatch",
    "ucs_status_string",
    "ucm_set_external_event",
    "ucm_test_events",
    "ucm_test_external_events",
    "ucm_vm_munmap",
];

#[derive(Debug, clap::Args)]
pub(crate) struct Options {
    /// Where to install; files go into its lib, include and bin
    #[arg(long, value_name = "DIR")]
    prefix: PathBuf,

    /// Install this build of libucp.so, and build nothing: the tools are left out
    #[arg(long, value_name = "FILE")]
    library: Option<PathBuf>,
}

pub(crate) fn run(options: &Options) -> Result<()> {
    let installed = Installation::new(&options.prefix, options.library.as_deref())?;
    for tool in ["ucx-info", "ucx-perftest"].into_iter().filter(|_| options.library.is_none()) {
        let program = fs::read(cargo::build_release("ucx-tools", tool)?)?;
        replace(&installed.prefix.join("bin").join(tool.replace('-', "_")), |new| {
            write_executable(new, &program)
        })?;
    }
    println!("Installed {}", installed.library().display());
    println!("Run a job on it with: {} mpirun ...", installed.ucx_run().display());
    Ok(())
}

pub(crate) struct Installation {
    prefix: PathBuf,
}

impl Installation {
    /// Installs `library`, or else a release build.
    pub(crate) fn new(prefix: &Path, library: Option<&Path>) -> Result<Self> {
        let library = match library {
            Some(library) => library.to_owned(),
            None => cargo::build_release_library("ucx-capi")?,
        };
        check(&library).with_context(|| format!("cannot install {}", library.display()))?;

        let this = Self { prefix: path::absolute(prefix)? };
        let lib = this.lib();
        replace(&this.library(), |new| write_executable(new, &fs::read(&library)?))?;
        copy_tree(&cargo::root().join("ucx-capi/include"), &this.include())?;
        for name in COMPANIONS {
            replace(&lib.join(format!("lib{name}.so.0")), |new| this.link_companion(name, new))?;
        }
        for name in ["ucp"].into_iter().chain(COMPANIONS) {
            let link = lib.join(format!("lib{name}.so"));
            replace(&link, |new| Ok(symlink(format!("lib{name}.so.0"), new)?))?;
        }
        for (file, text) in build_files::all(&this.prefix) {
            replace(&lib.join(file), |new| Ok(fs::write(new, text)?))?;
        }
        replace(&this.ucx_run(), |new| write_executable(new, include_bytes!("ucx-run.sh")))?;
        Ok(this)
    }

    pub(crate) fn lib(&self) -> PathBuf {
        self.prefix.join("lib")
    }

    pub(crate) fn library(&self) -> PathBuf {
        self.lib().join("libucp.so.0")
    }

    pub(crate) fn ucx_run(&self) -> PathBuf {
        self.prefix.join("bin/ucx-run")
    }

    pub(crate) fn include(&self) -> PathBuf {
        self.prefix.join("include")
    }

    fn link_companion(&self, name: &str, path: &Path) -> Result<()> {
        let (source, mut cc) =
            (cargo::root().join(format!("ucx-capi/companions/{name}.c")), Command::new("cc"));
        cc.args(["-shared", &format!("-Wl,-soname,lib{name}.so.0"), "-o"]).arg(path);
        if source.exists() {
            cc.args(["-O2", "-fPIC", "-pthread", "-Wl,-rpath,$ORIGIN", "-I"]).args([
                self.include(),
                source,
                self.library(),
            ]);
        } else {
            cc.args(["-nostdlib", "-x", "c", "/dev/null"]);
        }
        process::run(&mut cc).map(drop)
    }
}

/// The names that a shared library defines.
pub(crate) fn exports(library: &Path) -> Result<Vec<String>> {
    let list = process::run(Command::new("nm").args(["--dynamic", "--defined-only"]).arg(library))?;
    Ok(list.lines().filter_map(|line| line.split_whitespace().last()).map(str::to_owned).collect())
}

/// Whether the library can stand in for UCX's three, and be preloaded into any program.
fn check(library: &Path) -> Result<()> {
    let section = process::run(Command::new("readelf").arg("--dynamic").arg(library))?;
    let named = |line: &str| line.contains("(SONAME)") && line.ends_with("[libucp.so.0]");
    ensure!(section.lines().any(named), "its SONAME is not libucp.so.0");

    let exports = exports(library)?;
    for name in ["ucp_init_version"].into_iter().chain(BORROWED_SYMBOLS) {
        ensure!(exports.iter().any(|export| export == name), "it does not export {name}");
    }
    let is_ours = |name: &str| ["ucp_", "ucs_", "ucm_"].iter().any(|start| name.starts_with(start));
    let foreign: Vec<_> = exports.iter().filter(|name| !is_ours(name)).collect();
    ensure!(foreign.is_empty(), "it exports {foreign:?}, which would replace a program's own");
    Ok(())
}

/// Has `make` write a new file, which then takes the place of `path`. Writing over a library
/// would crash the programs that have it mapped.
fn replace(path: &Path, make: impl FnOnce(&Path) -> Result<()>) -> Result<()> {
    let attempt = || {
        fs::create_dir_all(path.parent().context("it is in no folder")?)?;
        let new = path.with_extension(format!("new{}", std::process::id()));
        make(&new)?;
        anyhow::Ok(fs::rename(new, path)?)
    };
    attempt().with_context(|| format!("cannot write {}", path.display()))
}

pub(crate) fn write_executable(path: &Path, contents: &[u8]) -> Result<()> {
    fs::write(path, contents)?;
    Ok(fs::set_permissions(path, Permissions::from_mode(0o755))?)
}

fn copy_tree(from: &Path, to: &Path) -> Result<()> {
    if from.is_file() {
        return replace(to, |new| Ok(fs::copy(from, new).map(drop)?));
    }
    fs::read_dir(from)?.try_for_each(|entry| {
        let name = entry?.file_name();
        copy_tree(&from.join(&name), &to.join(name))
    })
}
