//! Who takes part in each suite, and building them.

use crate::compare::Transport;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::Result;

use super::cases::{Case, Settings, Suite};
use super::contender::Entry;
use crate::capi::Installation;
use crate::{cargo, clients, process};

const ON_UCX: Settings = &[
    ("OMPI_MCA_pml", "ucx"),
    ("OMPI_MCA_btl", "self"),
    ("OMPI_MCA_opal_common_ucx_tls", "any"),
    ("OMPI_MCA_opal_common_ucx_devices", "any"),
];
const ON_ITS_OWN: Settings = &[("OMPI_MCA_pml", "ob1"), ("OMPI_MCA_btl", "self,sm")];
const ON_ITS_OWN_TCP: Settings =
    &[("OMPI_MCA_pml", "ob1"), ("OMPI_MCA_btl", "self,tcp"), ("OMPI_MCA_btl_tcp_if_include", "lo")];

/// The libraries, and where the programs for them go.
pub(super) struct Field {
    /// The root of UCX's installation.
    pub(super) ucx: PathBuf,
    pub(super) ours: Installation,
    /// Another build of ours, which takes the place of all rivals.
    pub(super) against: Option<Installation>,
    pub(super) out: PathBuf,
}

impl Field {
    /// The contenders for the job of `case`, ours first.
    pub(super) fn entries(&self, suite: Suite, case: &Case) -> Result<Vec<Entry>> {
        let transport = case.transport;
        let program = match suite {
            Suite::Mpi => self.mpi_job()?,
            _ => self.ucp_job()?,
        };
        let entry = |name, program: &[PathBuf], library: Option<PathBuf>, settings: Settings| {
            let mut command = Command::new(&program[0]);
            process::forget_variables(command.args(&program[1..]), &["UCX_", "OMPI_", "LD_"]);
            command.env("UCX_NET_DEVICES", "lo").env("COMPARE_WORKER", case.style.name());
            command.envs([ON_UCX, transport.selection(), settings].concat());
            command.envs((suite == Suite::Blocks).then_some(("COMPARE_RMA", "y")));
            command.envs(library.iter().map(|library| ("LD_PRELOAD", library)));
            Entry { name, command, library }
        };
        let ours = |name, build: &Installation| entry(name, &program, Some(build.library()), &[]);
        let ucx = |name, settings| {
            entry(name, &program, Some(self.ucx.join("lib/libucp.so.0")), settings)
        };
        let rust = || {
            let benchmark = cargo::build_benchmark("ucx-tools", "turns")?;
            anyhow::Ok(entry("Rust", &[benchmark], None, &[]))
        };
        let libucp = ours("libucp", &self.ours);
        Ok(match (suite, &self.against) {
            (Suite::Rust, _) => vec![rust()?, libucp],
            (Suite::Threads, _) => vec![rust()?, ucx("UCX", &[])],
            (_, Some(other)) => vec![libucp, ours("other build", other)],
            (Suite::Blocks, None) => {
                vec![rust()?, ucx("UCX", &[]), ucx("tuned", transport.tuning()), libucp]
            }
            (Suite::Mpi, None) => vec![
                libucp,
                ucx("UCX", &[]),
                ucx("ob1", if transport == Transport::Tcp { ON_ITS_OWN_TCP } else { ON_ITS_OWN }),
            ],
            (_, None) => vec![libucp, ucx("UCX", &[]), ucx("tuned", transport.tuning())],
        })
    }

    fn ucp_job(&self) -> Result<Vec<PathBuf>> {
        let (mut cc, lib) = (Command::new("cc"), self.ucx.join("lib"));
        cc.arg("-isystem").arg(self.ucx.join("include")).arg("-L").arg(&lib);
        cc.arg(format!("-Wl,-rpath,{}", lib.display()));
        Ok(vec![self.compile(&mut cc, "ucp", &["-lucp"])?])
    }

    fn mpi_job(&self) -> Result<Vec<PathBuf>> {
        let bin = clients::open_mpi_5(&cargo::workspace()?.target_directory)?.join("bin");
        let program =
            self.compile(Command::new(bin.join("mpicc")).env("OMPI_CC", "cc"), "mpi", &[])?;
        let flags = ["--allow-run-as-root", "-n", "2", "--bind-to", "core"].map(PathBuf::from);
        Ok([&[bin.join("mpirun")], &flags[..], &[program]].concat())
    }

    /// Builds the workloads over one of their two back ends.
    fn compile(&self, cc: &mut Command, back_end: &str, libraries: &[&str]) -> Result<PathBuf> {
        let sources = Path::new(env!("CARGO_MANIFEST_DIR")).join("src/compare/programs");
        let program = self.out.join(format!("workloads-{back_end}"));
        fs::create_dir_all(&self.out)?;
        cc.args(["-std=gnu2x", "-O2", "-flto", "-Wall", "-Wextra", "-Werror", "-o"]).arg(&program);
        cc.args([sources.join("workloads.c"), sources.join(format!("{back_end}.c"))]);
        process::run(cc.args(libraries).arg("-ldl")).map(|_| program)
    }
}
