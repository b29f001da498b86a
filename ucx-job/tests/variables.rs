//! Jobs that the four variables describe. Each test starts itself again as the ranks.

use std::env;
use std::net::TcpListener;
use std::process::{Child, Command, Stdio};
use std::sync::Arc;

use ucp_worker::{Config, Context};
use ucx_job::{Job, JobError, MAX_GATHERED};

/// In a rank: runs `body`, prints how that ended, and exits.
fn as_rank(body: impl FnOnce(Job) -> Result<(), JobError>) {
    if env::var_os("RANK").is_some() {
        let mut config = Config::default();
        config.transports = vec![Arc::new(uct_shm::Loopback::new()), Arc::new(uct_shm::Shm::new())];
        println!("\nended: {:?}", Job::join(Context::new(config).unwrap()).and_then(body));
        std::process::exit(0);
    }
}

/// Starts the ranks in this order, each with its further variables, and gives how they ended.
fn run(size: usize, ranks: &[(usize, &[(&str, &str)])]) -> Vec<String> {
    let port = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port();
    let start = |(rank, more): &(usize, &[(&str, &str)])| {
        let mut command = Command::new(env::current_exe().unwrap());
        command
            .args(["--exact", std::thread::current().name().unwrap(), "--nocapture"])
            .stdout(Stdio::piped());
        command.envs(
            [("RANK", *rank), ("WORLD_SIZE", size), ("MASTER_PORT", port.into())]
                .map(|(name, number)| (name, number.to_string())),
        );
        command.env("MASTER_ADDR", "localhost").envs(more.iter().copied()).spawn().unwrap()
    };
    let ending = |child: Child| {
        let output = String::from_utf8(child.wait_with_output().unwrap().stdout).unwrap();
        output.lines().find_map(|line| line.strip_prefix("ended: ")).unwrap_or_default().to_owned()
    };
    ranks.iter().map(start).collect::<Vec<_>>().into_iter().map(ending).collect()
}

#[track_caller]
fn assert_all_say(endings: &[String], words: &str) {
    assert!(endings.iter().all(|ending| ending.contains(words)), "{endings:#?}");
}

#[test]
fn ranks_that_start_in_any_order_gather_and_reach_each_other() {
    as_rank(|job| {
        // It would take the job's own messages, if they came to this worker.
        let any = job.worker().recv(ucp_worker::Selector::ANY, [0_u64]);
        let values = job.all_gather_blocking(&vec![job.rank() as u8; job.rank() * 20_000])?;
        assert!(
            values
                .iter()
                .enumerate()
                .all(|(rank, value)| *value == vec![rank as u8; rank * 20_000])
        );
        job.endpoint((job.rank() + 1) % 4)?.send(1, [job.rank() as u64]).wait().unwrap();
        assert_eq!(any.wait().unwrap().1, [(job.rank() as u64 + 3) % 4]);
        assert!(job.endpoint(4).is_err());
        let too_long =
            job.all_gather_blocking(&vec![0; if job.rank() == 2 { MAX_GATHERED + 1 } else { 1 }]);
        assert!(too_long.unwrap_err().to_string().contains("rank 2 gave"));
        job.barrier_blocking()
    });
    assert_all_say(&run(4, &[(3, &[]), (1, &[]), (2, &[]), (0, &[])]), "Ok");
}

#[test]
fn a_rank_that_never_comes_is_named() {
    as_rank(|_| Ok(()));
    let (brief, long) = (&[("UCX_JOB_TIMEOUT", "3")][..], &[][..]);
    assert_all_say(&run(3, &[(1, long), (0, brief)]), "rank 2 did not join");
    assert_all_say(&run(2, &[(1, &[("UCX_JOB_TIMEOUT", "0.1")])]), "rank 0 did not join");
}

#[test]
fn a_rank_that_dies_is_named() {
    as_rank(|job| {
        job.barrier_blocking()?;
        if env::var_os("DIES").is_some() {
            // SAFETY: it has no demands.
            unsafe { libc::raise(libc::SIGKILL) };
        }
        job.barrier_blocking()
    });
    let dies = &[("DIES", "y")][..];
    assert_all_say(&run(3, &[(2, dies), (0, &[]), (1, &[])])[1..], "rank 2 is lost");
    assert_all_say(&run(3, &[(0, dies), (1, &[]), (2, &[])])[1..], "rank 0 is lost");
}

#[test]
fn only_the_right_token_gets_the_address() {
    as_rank(|job| job.barrier_blocking());
    let (right, wrong) = (&[("UCX_JOB_TOKEN", "right")][..], &[("UCX_JOB_TOKEN", "wrong")][..]);
    let endings = run(2, &[(0, &[right[0], ("UCX_JOB_TIMEOUT", "3")]), (1, wrong)]);
    assert!(
        endings[0].contains("rank 1 did not join") && endings[1].contains("UCX_JOB_TOKEN is not"),
        "{endings:?}"
    );
    assert_all_say(&run(2, &[(0, right), (1, right)]), "Ok");
}

#[test]
fn wrong_variables_are_named() {
    as_rank(|_| Ok(()));
    for (variable, words) in [
        (("MASTER_ADDR", "192.0.2.1"), "set UCX_JOB_TOKEN"),
        (("MASTER_PORT", "x"), "MASTER_PORT"),
        (("RANK", "2"), "must be less"),
    ] {
        assert_all_say(&run(2, &[(0, &[variable])]), words);
    }
    assert_all_say(&run(3, &[(0, &[]), (1, &[]), (1, &[])]), "two processes have rank 1");
}
