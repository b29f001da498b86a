//! The installation and `ucx-run`, around a small C library that only says which one it is.

use std::env;
use std::io::{BufRead, BufReader};
use std::os::unix::process::CommandExt;
use std::process::{Output, Stdio};

use rustix::process::{Pid, Signal, kill_process};

use super::*;
use crate::scratch::Scratch;

const WARNING: &str = "ucx-run: warning: no process";
const CONNECT: &str = r#"echo "pid $$ connected" >>"$UCX_USAGE_LOG""#;

struct Fixture {
    folder: Scratch,
    installed: Installation,
}

impl Fixture {
    fn new() -> Self {
        let folder = Scratch::new(&env::temp_dir().join("ucx-xtask")).unwrap();
        let library = libucp(folder.path(), "ours.so", 1, "");
        let installed = Installation::new(&folder.path().join("prefix"), Some(&library)).unwrap();
        Self { folder, installed }
    }

    fn ucx_run(&self, args: &[&str]) -> Command {
        let mut command = Command::new(self.installed.ucx_run());
        process::forget_variables(&mut command, &["UCX_", "OMPI_", "MPIR_", "LD_"]);
        command.current_dir(self.folder.path()).env("TMPDIR", self.folder.path()).args(args);
        command
    }

    /// A launcher called `mpirun` that has this version and prints its arguments.
    fn launcher(&self, version: &str) {
        let script = format!(
            "#!/bin/sh\n[ \"$1\" != --version ] || exec echo '{version}'\n\
             echo \"$*|$OMPI_MCA_mca_base_env_list\"\n"
        );
        // Written by a child, since a file that a forking thread holds open cannot be run.
        let mut command = Command::new("sh");
        command.args(["-c", r#"printf %s "$0" >mpirun && chmod +x mpirun"#, &script]);
        process::run(command.current_dir(self.folder.path())).unwrap();
    }
}

fn compile(folder: &Path, name: &str, source: &str, flags: &str) -> PathBuf {
    fs::write(folder.join("source.c"), source).unwrap();
    let mut command = Command::new("cc");
    command.current_dir(folder).args(["source.c", "-o", name]).args(flags.split_whitespace());
    process::run(&mut command).unwrap();
    folder.join(name)
}

fn libucp(folder: &Path, name: &str, number: u8, more: &str) -> PathBuf {
    let borrowed = BORROWED_SYMBOLS.map(|name| format!("void {name}(void) {{}}")).concat();
    let source = format!("int ucp_init_version(void) {{ return {number}; }} {borrowed} {more}");
    compile(folder, name, &source, "-shared -fPIC -Wl,-soname,libucp.so.0")
}

fn outcome(command: &mut Command) -> (Option<i32>, String, String) {
    let Output { status, stdout, stderr } = command.output().unwrap();
    (status.code(), String::from_utf8(stdout).unwrap(), String::from_utf8(stderr).unwrap())
}

#[test]
fn a_library_that_cannot_stand_in_is_refused() {
    let fixture = Fixture::new();
    let folder = fixture.folder.path();
    let error = |library: PathBuf| check(&library).unwrap_err().to_string();
    assert!(error(compile(folder, "a.so", "", "-shared")).contains("SONAME"));
    let empty = compile(folder, "b.so", "", "-shared -Wl,-soname,libucp.so.0");
    assert!(error(empty).contains("does not export ucp_init_version"));
    assert!(error(libucp(folder, "c.so", 1, "void helper(void) {}")).contains("helper"));
}

#[test]
fn a_program_links_to_the_three_libraries_and_runs_on_them_alone() {
    let fixture = Fixture::new();
    let source = "int ucp_init_version(void); int main(void) { return ucp_init_version(); }";
    let flags = "-Wl,--no-as-needed -Lprefix/lib -lucp -lucs -lucm";
    compile(fixture.folder.path(), "program", source, flags);
    assert_eq!(outcome(&mut fixture.ucx_run(&["./program"])).0, Some(1));
    let (_, loaded, _) = outcome(&mut fixture.ucx_run(&["ldd", "./program"]));
    for name in ["libucp.so.0", "libucs.so.0", "libucm.so.0"] {
        assert!(loaded.contains(fixture.installed.lib().join(name).to_str().unwrap()), "{loaded}");
    }
}

#[test]
fn an_installed_ucx_loses_its_libucp_and_keeps_its_internals() {
    let fixture = Fixture::new();
    let folder = fixture.folder.path();
    libucp(folder, "libucp.so.0", 2, "");
    let internals = "int ucs_internal(void) { return 40; }";
    compile(folder, "libucs.so.0", internals, "-shared -fPIC -Wl,-soname,libucs.so.0");
    let source = "int ucp_init_version(void), ucs_internal(void);
                  int main(void) { return ucs_internal() + ucp_init_version(); }";
    // The loader searches an RPATH before LD_LIBRARY_PATH, and a RUNPATH after it.
    for tags in ["--disable-new-dtags", "--enable-new-dtags"] {
        let flags = format!("libucp.so.0 libucs.so.0 -Wl,{tags},-rpath,$ORIGIN");
        let program = compile(folder, "program", source, &flags);
        assert_eq!(outcome(&mut Command::new(program)).0, Some(42));
        assert_eq!(outcome(&mut fixture.ucx_run(&["env", "./program"])).0, Some(41));
        let hidden = ["--beside", "sh", "-c", "exec ./program"];
        assert_eq!(outcome(&mut fixture.ucx_run(&hidden)).0, Some(41));
    }
}

#[test]
fn the_users_settings_stay() {
    let fixture = Fixture::new();
    let script = "echo $OMPI_MCA_pml $OMPI_MCA_osc $MPIR_CVAR_NOLOCAL $LD_PRELOAD $LD_LIBRARY_PATH";
    let mut command = fixture.ucx_run(&["--no-local", "sh", "-c", script]);
    command.env("OMPI_MCA_osc", "rdma").env("LD_PRELOAD", "libm.so.6");
    let (_, stdout, _) = outcome(command.env("LD_LIBRARY_PATH", "/mine"));
    let lib = fixture.installed.lib().display().to_string();
    assert_eq!(stdout, format!("ucx rdma 1 libm.so.6:{lib}/libucp.so.0 /mine:{lib}\n"));
}

#[test]
fn mpich_keeps_its_idea_of_hosts_by_default() {
    let script = "echo ${MPIR_CVAR_NOLOCAL-unset}";
    assert_eq!(outcome(&mut Fixture::new().ucx_run(&["sh", "-c", script])).1, "unset\n");
}

#[test]
fn only_open_mpi_is_told_to_forward_and_in_the_way_that_the_user_chose() {
    let fixture = Fixture::new();
    let launch = |args: &str, list: &str| {
        let mut command = fixture.ucx_run(&args.split(' ').collect::<Vec<_>>());
        outcome(command.env("UCX_TLS", "tcp").env("OMPI_MCA_mca_base_env_list", list)).1
    };
    fixture.launcher("mpirun (Open MPI) 4.1.4");
    let x = "-x LD_PRELOAD -x LD_LIBRARY_PATH -x UCX_TLS -x UCX_USAGE_LOG";
    assert_eq!(launch("env ./mpirun -x A a : b", ""), format!("{x} -x A a : {x} b|\n"));
    let list = "LD_PRELOAD;LD_LIBRARY_PATH;UCX_TLS;UCX_USAGE_LOG;A";
    assert_eq!(launch("./mpirun a", "A"), format!("a|{list}\n"));
    let given = launch("./mpirun --mca mca_base_env_list A a", "");
    assert_eq!(given, format!("--mca mca_base_env_list {list} a|\n"));
    fixture.launcher("HYDRA build details:");
    assert_eq!(launch("./mpirun a : b", ""), "a : b|\n");
}

#[test]
fn it_warns_only_about_a_job_that_did_not_connect() {
    let fixture = Fixture::new();
    let warns = |script: &str, log: &str| {
        let mut command = fixture.ucx_run(&["sh", "-c", script]);
        outcome(command.env("UCX_USAGE_LOG", log)).2.contains(WARNING)
    };
    for log in ["", "log"] {
        assert!(warns("true", log));
        assert!(!warns(&format!("cd prefix && {CONNECT}"), log));
        assert!(warns("true", log), "an earlier job's line counted");
    }
    assert!(!warns(CONNECT, "/dev/stderr"));
    let names = fs::read_dir(fixture.folder.path()).unwrap().map(|e| e.unwrap().file_name());
    assert!(!names.into_iter().any(|name| name.to_string_lossy().starts_with("ucx-run")));
}

#[test]
fn input_and_the_exit_status_pass_through() {
    let fixture = Fixture::new();
    let input = fixture.folder.path().join("input");
    fs::write(&input, "7\n").unwrap();
    let mut command = fixture.ucx_run(&["sh", "-c", "read status; exit $status"]);
    assert_eq!(outcome(command.stdin(fs::File::open(input).unwrap())).0, Some(7));
    assert_eq!(outcome(&mut fixture.ucx_run(&["sh", "-c", "kill -KILL $$"])).0, Some(137));
    let (status, _, errors) = outcome(&mut fixture.ucx_run(&["./absent"]));
    assert_eq!((status, errors.contains(WARNING)), (Some(127), false));
    assert_eq!(outcome(&mut fixture.ucx_run(&[])).0, Some(125));
    assert_eq!(outcome(&mut fixture.ucx_run(&["--unknown", "true"])).0, Some(125));
}

#[test]
fn a_signal_reaches_the_command_which_decides_how_to_end() {
    let fixture = Fixture::new();
    let source = "#include <signal.h>\n#include <stdio.h>\n#include <unistd.h>
        static void leave(int number) { _exit(number); }
        int main(void) {
            /* Like a shell, it leaves ignored what it finds ignored. */
            for (int n = 1; n <= SIGTERM; n++) if (signal(n, leave) == SIG_IGN) signal(n, SIG_IGN);
            puts(\"ready\"), fflush(stdout), sleep(20);
        }";
    compile(fixture.folder.path(), "program", source, "");
    for signal in [Signal::INT, Signal::TERM, Signal::USR1] {
        // A shell starts its background jobs, which these tests may be, with SIGINT ignored.
        let mut command = Command::new("env");
        command.arg("--default-signal").arg(fixture.installed.ucx_run()).arg("./program");
        command.current_dir(fixture.folder.path()).stdout(Stdio::piped()).stderr(Stdio::null());
        let mut child = command.process_group(0).spawn().unwrap();
        BufReader::new(child.stdout.take().unwrap()).read_line(&mut String::new()).unwrap();
        kill_process(Pid::from_child(&child), signal).unwrap();
        assert_eq!(child.wait().unwrap().code(), Some(signal.as_raw()));
    }
}
