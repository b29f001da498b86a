//! A hash shuffle of two typed columns, on any number of ranks: `mpirun -n 4 target/debug/examples/shuffle [ROWS]`.
//!
//! Each rank makes rows, and ends with those whose keys hash to it. It exits with 0 only if it has exactly those.

use std::error::Error;

use ucx_facade::{Context, Job, JobError, Selector, Typed};

const KEYS: u64 = 1;
const PRICES: u64 = 2;

#[derive(Clone, Default)]
struct Table {
    keys: Vec<u64>,
    prices: Vec<f64>,
}

fn owner(key: u64, ranks: usize) -> usize {
    (key.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 32) as usize % ranks
}

fn price(key: u64) -> f64 {
    key as f64 / 4.0
}

fn shuffle(job: &Job, table: Table) -> Result<Table, JobError> {
    let mut parts = vec![Table::default(); job.size()];
    for (key, price) in table.keys.into_iter().zip(table.prices) {
        let part = &mut parts[owner(key, job.size())];
        part.keys.push(key);
        part.prices.push(price);
    }
    let mut sends = Vec::new();
    for (rank, part) in parts.into_iter().enumerate() {
        let endpoint = job.endpoint(rank)?;
        sends.push((
            endpoint.send(KEYS, Typed(part.keys)),
            endpoint.send(PRICES, Typed(part.prices)),
        ));
    }
    let mut ours = Table::default();
    for rank in 0..job.size() {
        // A receive that names its sender fails if that rank dies.
        let (worker, endpoint) = (job.worker(), job.endpoint(rank)?);
        let column = |tag| Selector::from(tag).sent_by(&endpoint);
        let rows = worker.probe(column(KEYS)).wait().map_err(|error| job.blame(error))?.len
            / size_of::<u64>();
        let keys = worker.recv(column(KEYS), Typed(Vec::<u64>::with_capacity(rows)));
        let prices = worker.recv(column(PRICES), Typed(Vec::<f64>::with_capacity(rows)));
        ours.keys.extend(keys.wait().map_err(|error| job.blame(error))?.1.0);
        ours.prices.extend(prices.wait().map_err(|error| job.blame(error))?.1.0);
    }
    for (keys, prices) in sends {
        keys.wait().map_err(|error| job.blame(error))?;
        prices.wait().map_err(|error| job.blame(error))?;
    }
    Ok(ours)
}

fn main() -> Result<(), Box<dyn Error>> {
    let rows: u64 = std::env::args().nth(1).map_or(Ok(200_000), |rows| rows.parse())?;
    let job = Job::join(Context::new()?)?;
    let (rank, size) = (job.rank(), job.size());

    let keys: Vec<u64> = (rank as u64 * rows..(rank as u64 + 1) * rows).collect();
    let ours = shuffle(&job, Table { prices: keys.iter().copied().map(price).collect(), keys })?;

    let expected = (0..size as u64 * rows).filter(|&key| owner(key, size) == rank);
    let is_right = ours.keys.iter().copied().eq(expected)
        && ours.keys.iter().map(|&key| price(key)).eq(ours.prices);
    if job.all_gather_blocking(&[is_right.into()])?.iter().any(|verdict| verdict != &[1]) {
        return Err("a rank has the wrong rows".into());
    }
    println!("rank {rank} of {size} has its {} rows", ours.keys.len());
    Ok(())
}
