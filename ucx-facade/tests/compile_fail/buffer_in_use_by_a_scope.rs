use ucx_facade::{Deadline, Endpoint, Worker};

fn change_while_sending(worker: &Worker, endpoint: &Endpoint, mut data: [u8; 8]) {
    let _ = worker.scope(Deadline::NEVER, |scope| {
        scope.send(endpoint, 1, &data);
        data[0] = 1;
    });
}

fn read_while_receiving(worker: &Worker, mut buffer: [u8; 8]) {
    let _ = worker.scope(Deadline::NEVER, |scope| {
        std::mem::forget(scope.recv(1, &mut buffer));
        buffer[0]
    });
}

fn receive_twice(worker: &Worker, mut buffer: [u8; 8]) {
    let _ = worker.scope(Deadline::NEVER, |scope| {
        scope.recv(1, &mut buffer);
        scope.recv(2, &mut buffer);
    });
}

fn free_while_receiving(worker: &Worker, mut buffer: Vec<u8>) {
    let _ = worker.scope(Deadline::NEVER, |scope| {
        scope.recv(1, &mut buffer);
        drop(buffer);
    });
}

fn main() {}
