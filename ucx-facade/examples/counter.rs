//! An active message asks for a window, and atomics count in it: `cargo run --example counter`.

use std::sync::atomic::Ordering;
use std::thread;
use std::time::Duration;

use ucx_facade::{Address, Atomic, Context, Error, Rights};

const ASK: u16 = 1;
const KEY: u64 = 1;
const CLIENTS: u64 = 3;
const TIMEOUT: Duration = Duration::from_secs(30);

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let context = Context::builder().net_devices("lo").build()?;
    let (server, counter) = (context.worker()?, context.allocate_window(8, Rights::ReadWrite)?);
    let key = counter.key().to_vec();
    server.set_handler(ASK, move |message| drop(message.reply_endpoint().send(KEY, key.clone())));

    let clients: Vec<_> = (0..CLIENTS)
        .map(|_| (context.clone(), server.address().clone()))
        .map(|(context, server)| thread::spawn(move || draw_ticket(&context, &server)))
        .collect();
    while !clients.iter().all(|client| client.is_finished()) {
        server.wait(Duration::from_millis(10));
        server.progress();
        server.check_handlers()?;
    }
    for client in clients {
        println!("a client drew ticket {}", client.join().expect("it does not panic")?);
    }
    assert_eq!(counter.atomic_u64(0)?.load(Ordering::Relaxed), CLIENTS);
    Ok(())
}

fn draw_ticket(context: &Context, server: &Address) -> Result<u64, Error> {
    let worker = context.worker()?;
    let server = worker.connect(server)?;
    server.send_active_blocking(ASK, b"", b"", TIMEOUT)?;
    let (_, key) = worker.recv(KEY, Vec::with_capacity(1024)).wait_timeout(TIMEOUT)?;
    server.remote_window(&key)?.fetch(0, Atomic::Add(1_u64)).wait_timeout(TIMEOUT)
}
