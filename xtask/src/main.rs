//! Development tasks, run as `cargo xtask TASK`.

#![forbid(unsafe_code)]

mod bindings;
mod capi;
mod cargo;
mod clients;
mod compare;
mod dist;
mod fuzz;
mod graph;
mod instructions;
mod mlx5;

mod netns;
mod packages;
mod process;
mod scratch;
mod sim;
mod suite;
mod ucx;
mod vm;

use std::process::ExitCode;

use clap::Parser;

/// Development tasks for this workspace.
#[derive(Debug, Parser)]
#[command(bin_name = "cargo xtask")]
enum Task {
    /// Generate the bindings of rdma-core-sys again, from the system's headers
    Bindings,
    /// Install the C library libucp, and ucx-run to start programs on it
    Capi(capi::Options),
    /// Package the crates, and use them from outside the checkout
    DistCheck,
    /// Fuzz the parsers, and workers whose traffic is forged
    Fuzz(fuzz::Options),
    /// Check the dependencies between our crates, and that each library can stand alone
    Graph,
    /// Count the instructions of a short message through libucp, and on RC, UD and DC
    Instructions(instructions::Options),
    /// Measure this stack beside UCX, in alternating turns
    Compare(compare::Options),
    /// Run MPI libraries, OpenSHMEM, NIXL, UCXX, Dask and UCX's own programs on our libucp
    #[command(visible_alias = "mpi")]
    Clients(clients::Options),
    /// Run the tests for a card on the real libmlx5, above a mock kernel and card
    Mlx5,
    /// Run the multi-host tests, in network namespaces
    Netns,
    /// Run a whole job on the software RDMA device and a virtual clock
    Sim(sim::Options),
    /// Run mixed traffic while peers are killed, and check that nothing grows
    Soak(suite::Soak),
    /// Run the tests as a user with no privileges
    Unprivileged(suite::Options),
    /// Run the tests of the unsafe code under valgrind
    Valgrind(suite::Options),
    /// Run the RDMA tests, or a command, on Soft-RoCE in QEMU guests
    Vm(vm::Options),
}

fn main() -> ExitCode {
    let result = match Task::parse() {
        Task::Bindings => bindings::run(),
        Task::Capi(options) => capi::run(&options),
        Task::DistCheck => dist::run(),
        Task::Fuzz(options) => fuzz::run(&options),
        Task::Graph => graph::run(),
        Task::Instructions(options) => instructions::run(&options),
        Task::Compare(options) => compare::run(&options),
        Task::Clients(options) => clients::run(&options),
        Task::Mlx5 => mlx5::run(),
        Task::Netns => netns::run(),
        Task::Sim(options) => sim::run(&options),
        Task::Soak(options) => suite::soak(&options),
        Task::Unprivileged(options) => suite::unprivileged(&options),
        Task::Valgrind(options) => suite::valgrind(&options),
        Task::Vm(options) => vm::run(&options),
    };
    let Err(error) = result else { return ExitCode::SUCCESS };
    eprintln!("xtask: {error:#}");
    ExitCode::FAILURE
}
