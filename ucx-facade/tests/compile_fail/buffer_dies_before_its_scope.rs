use ucx_facade::{Deadline, Endpoint, Worker};

fn receive_into_a_local(worker: &Worker) {
    let _ = worker.scope(Deadline::NEVER, |scope| {
        let mut buffer = [0; 8];
        scope.recv(1, &mut buffer);
    });
}

fn send_a_local(worker: &Worker, endpoint: &Endpoint) {
    let _ = worker.scope(Deadline::NEVER, |scope| {
        let data = [0; 8];
        scope.send(endpoint, 1, &data);
    });
}

fn main() {}
