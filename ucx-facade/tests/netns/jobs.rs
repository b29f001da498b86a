//! A job whose ranks are on two hosts, as in Kubernetes.

use std::env;

use ucx_facade::{Context, Job};

use crate::host::Host;

#[test]
#[ignore = "needs root and iproute2"]
fn a_job_forms_across_two_hosts() {
    if env::var_os("RANK").is_some() {
        let job = Job::join(Context::builder().transports("tcp").build().unwrap()).unwrap();
        job.endpoint(1 - job.rank()).unwrap().send(1, [job.rank() as u64]).wait().unwrap();
        assert_eq!(job.worker().recv(1, [9_u64]).wait().unwrap().1, [1 - job.rank() as u64]);
        return assert_eq!(job.all_gather_blocking(&[job.rank() as u8]).unwrap(), [[0], [1]]);
    }
    let (a, b) = Host::pair("10.0.0.1/24", "10.0.0.2/24");
    let ranks = [(&b, "1"), (&a, "0")].map(|(host, rank)| {
        let mut command = host.command();
        command.arg(env::current_exe().unwrap()).args([
            "--ignored",
            "--exact",
            std::thread::current().name().unwrap(),
        ]);
        command.envs([
            ("RANK", rank),
            ("WORLD_SIZE", "2"),
            ("MASTER_ADDR", "10.0.0.1"),
            ("MASTER_PORT", "29500"),
        ]);
        command.envs([
            ("UCX_JOB_TOKEN", "secret"),
            ("UCX_JOB_TIMEOUT", "30"),
            ("UCX_NET_DEVICES", "all"),
        ]);
        command.spawn().unwrap()
    });
    assert_eq!(ranks.map(|mut rank| rank.wait().unwrap().success()), [true; 2]);
}
