//! One message between two processes: `cargo run --example hello`.

use std::{env, error::Error, process::Command, time::Duration};

fn main() -> Result<(), Box<dyn Error>> {
    let worker = ucx_facade::Context::new()?.worker()?;
    if let Some(address) = env::args().nth(1) {
        // The child: connect to the address that the parent passed, and send with tag 42.
        let parent = worker.connect(&address.parse()?)?;
        parent.send(42, "hello from the child").wait()?;
        return Ok(());
    }
    let mut child = Command::new(env::current_exe()?).arg(worker.address().to_string()).spawn()?;
    let receive = worker.recv(42, Vec::with_capacity(64));
    let (envelope, text) = receive.wait_timeout(Duration::from_secs(10))?;
    println!("tag {}: {}", envelope.tag, String::from_utf8(text)?);
    child.wait()?;
    Ok(())
}
