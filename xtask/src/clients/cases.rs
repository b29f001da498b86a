//! Which cases there are, and which of them CI runs.

use anyhow::Result;

use super::bench::Bench;
use super::job::{self, Program};
use super::launcher::Mpi;
use super::{api, guests, mpi4py, namespaces, packaged};

/// A value of `UCX_TLS`, and the transports that must then carry the bytes between processes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Transport {
    pub(super) setting: &'static str,
    pub(super) carriers: &'static [&'static str],
}

pub(super) const SHM: Transport = Transport { setting: "shm,self", carriers: &["shm"] };
const TCP: Transport = Transport { setting: "tcp", carriers: &["tcp"] };
const RC: Transport = Transport { setting: "rc,sm", carriers: &["rc", "shm"] };
const UD: Transport = Transport { setting: "ud", carriers: &["ud"] };

const DEBIAN: [Mpi; 2] = [Mpi::Open, Mpi::Mpich];
const CHECKED: [Program; 3] = [Program::PointToPoint, Program::Collective, Program::OneSided];

const IN_GUESTS: [Program; 4] =
    [Program::PointToPoint, Program::Collective, Program::OneSided, Program::Cuts];
/// One of each family, since `ucx_perftest` takes a second to start.
const QUICK_PERFTESTS: [(&str, Transport); 5] = [
    ("tag_lat", SHM),
    ("ucp_put_bw", SHM),
    ("ucp_am_bw", SHM),
    ("stream_bw", TCP),
    ("ucp_fadd", TCP),
];

type Run = Box<dyn Fn(&mut Bench) -> Result<()>>;

pub(super) struct Case {
    pub(super) name: String,
    pub(super) quick: bool,
    pub(super) run: Run,
}

fn case(name: String, quick: bool, run: impl Fn(&mut Bench) -> Result<()> + 'static) -> Case {
    Case { name, quick, run: Box::new(run) }
}

pub(super) fn all() -> Result<Vec<Case>> {
    let mut cases = vec![
        case("exports".into(), true, api::exports),
        case("headers".into(), true, api::headers),
        case("thread sanitizer".into(), true, |bench| api::under_sanitizer(bench, SHM)),
        case("beside ucx".into(), true, |bench| super::differential::run(bench, SHM)),
    ];
    for transport in [SHM, TCP] {
        let mut group = Vec::new();
        for test in api::tests()? {
            let name = format!("api {test}");
            group.push(case(name, true, move |bench| api::run(bench, &test, transport)));
        }
        group.extend(debian(transport));
        group.extend(packaged(transport));
        for module in mpi4py::MODULES {
            let name = format!("mpi4py {module}");
            group.push(case(name, false, move |bench| mpi4py::run(bench, module, transport)));
        }
        for script in super::python::SCRIPTS {
            group.push(case(script.into(), false, move |bench| {
                super::python::run(bench, script, transport)
            }));
        }
        for mut case in group {
            case.name += &format!(" {}", transport.carriers[0]);
            cases.push(case);
        }
    }
    cases.extend(several_hosts());
    Ok(cases)
}

/// CI runs four ranks over shared memory and two over TCP.
fn debian(transport: Transport) -> Vec<Case> {
    let mut cases = Vec::new();
    let mut add = |mpi: Mpi, program: Program, ranks: usize, quick: bool| {
        let run = move |bench: &mut Bench| job::run(bench, mpi, program, ranks, transport);
        cases.push(case(format!("{mpi} {program} {ranks} ranks"), quick, run));
    };
    for mpi in DEBIAN {
        add(mpi, Program::NetPipe, 2, true);
    }
    for ranks in [2, 4] {
        let quick = (ranks == 4) == (transport == SHM);
        for mpi in DEBIAN {
            CHECKED.into_iter().for_each(|program| add(mpi, program, ranks, quick));
        }
        add(Mpi::OpenShmem, Program::PingPong, ranks, quick);
    }
    for mpi in DEBIAN {
        let run = move |bench: &mut Bench| job::run_without_preload(bench, mpi, transport);
        cases.push(case(format!("{mpi} without preload"), transport == SHM, run));
    }
    cases
}

fn packaged(transport: Transport) -> Vec<Case> {
    let mut cases = Vec::new();
    for test in packaged::TESTS.into_iter().chain(packaged::VARIANTS) {
        let quick = QUICK_PERFTESTS.contains(&(test, transport));
        let run = move |bench: &mut Bench| packaged::perftest(bench, test, transport);
        cases.push(case(format!("perftest {test}"), quick, run));
    }
    for mode in packaged::HELLO_MODES {
        let run = move |bench: &mut Bench| packaged::hello_world(bench, mode, transport);
        cases.push(case(format!("ucp_hello_world {mode}"), true, run));
    }
    for api in packaged::CLIENT_APIS {
        let run = move |bench: &mut Bench| packaged::client_server(bench, api, transport);
        cases.push(case(format!("ucp_client_server {api}"), transport == TCP, run));
    }
    cases
}

fn several_hosts() -> Vec<Case> {
    let mut cases = Vec::new();
    for mpi in DEBIAN {
        let run = move |bench: &mut Bench| namespaces::run_with_cuts(bench, mpi);
        cases.push(case(format!("namespaces {mpi} cuts"), mpi == Mpi::Open, run));
        for program in CHECKED {
            let run = move |bench: &mut Bench| namespaces::run(bench, mpi, program);
            let quick = program == Program::PointToPoint;
            cases.push(case(format!("namespaces {mpi} {program}"), quick, run));
        }
    }
    for transport in [RC, UD] {
        for program in CHECKED {
            let run = move |bench: &mut Bench| guests::run(bench, &IN_GUESTS, program, transport);
            cases.push(case(format!("guests openmpi {program} {}", transport.setting), false, run));
        }
    }
    cases.push(case("guests openmpi cuts".into(), false, |bench| {
        guests::run_with_cuts(bench, &IN_GUESTS)
    }));
    cases
}
