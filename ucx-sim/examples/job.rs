//! Runs a job of 16 ranks with faults on each transport, and prints what it has cost.

use ucx_sim::{Failure, Scenario, Transport};

fn main() -> Result<(), Failure> {
    for transport in Transport::ALL {
        let scenario = Scenario::new(transport, 16, 1).with_faults(true);
        println!("{scenario}\n{}\n", scenario.run()?);
    }
    Ok(())
}
