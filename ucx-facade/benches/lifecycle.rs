//! What starting, connecting and stopping cost.

use std::net::{Ipv4Addr, SocketAddr};
use std::thread;
use std::time::Duration;

use criterion::{Criterion, criterion_group, criterion_main};
use ucx_facade::{Context, Deadline};

const TIMEOUT: Duration = Duration::from_secs(10);

fn context(transports: &str) -> Context {
    Context::builder().transports(transports).net_devices("lo").build().unwrap()
}

fn start_and_stop(criterion: &mut Criterion) {
    criterion.bench_function("context_and_worker", |bencher| {
        bencher.iter(|| context("all").worker().unwrap());
    });
}

/// A client dials a listener on another thread, sends one message and closes gracefully.
fn dial_send_close(criterion: &mut Criterion) {
    let mut group = criterion.benchmark_group("dial_send_close");
    for transports in ["tcp", "all"] {
        let server = context(transports).shared_worker().unwrap();
        let listener = server.listen(SocketAddr::from((Ipv4Addr::LOCALHOST, 0))).unwrap();
        let (address, client) = (listener.address(), context(transports).worker().unwrap());
        thread::scope(|threads| {
            threads.spawn(|| {
                while let Ok(request) = listener.next_blocking(Deadline::NEVER) {
                    let endpoint = request.accept().unwrap();
                    server.recv_from(&endpoint, 1, Vec::with_capacity(8)).wait().unwrap();
                    endpoint.closed().wait().unwrap();
                }
            });
            group.bench_function(transports, |bencher| {
                bencher.iter(|| {
                    let endpoint = client.dial(address, &[], TIMEOUT).unwrap();
                    endpoint.send_sync_blocking(1, &[0; 8], TIMEOUT).unwrap();
                    endpoint.close(TIMEOUT).wait().unwrap();
                });
            });
            thread::sleep(Duration::from_millis(100));
            server.close(TIMEOUT).wait().unwrap();
        });
    }
}

criterion_group!(benches, start_and_stop, dial_send_close);
criterion_main!(benches);
