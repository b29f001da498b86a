use ucx_facade::{Deadline, Endpoint, Worker};

fn returned(worker: &Worker, endpoint: &Endpoint) {
    let _ = worker.scope(Deadline::NEVER, |scope| scope.send(endpoint, 1, b"data"));
}

fn stored(worker: &Worker, endpoint: &Endpoint) {
    let mut outside = None;
    let _ = worker.scope(Deadline::NEVER, |scope| outside = Some(scope.send(endpoint, 1, b"data")));
}

fn the_scope_itself(worker: &Worker) {
    let mut outside = None;
    let _ = worker.scope(Deadline::NEVER, |scope| outside = Some(scope));
}

fn main() {}
