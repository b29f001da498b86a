//! Each rank of a job on one host sends its number to the next: `mpirun -n 4 target/debug/examples/ring`.

use std::sync::Arc;

use ucp_worker::{Config, Context};
use ucx_job::Job;

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let mut config = Config::default();
    config.transports = vec![Arc::new(uct_shm::Loopback::new()), Arc::new(uct_shm::Shm::new())];
    let job = Job::join(Context::new(config)?)?;
    let (rank, size) = (job.rank(), job.size());

    job.endpoint((rank + 1) % size)?.send(1, [rank as u64]).wait()?;
    let (envelope, [previous]) = job.worker().recv(1, [0_u64]).wait()?;
    assert_eq!(job.rank_of(envelope.source), Some(previous as usize));
    job.barrier_blocking()?;
    println!("rank {rank} of {size} follows rank {previous}");
    Ok(())
}
