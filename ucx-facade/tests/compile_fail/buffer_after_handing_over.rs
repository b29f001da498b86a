use ucx_facade::{Endpoint, Worker};

fn change_while_sending(endpoint: &Endpoint, mut buffer: Vec<u8>) {
    let _send = endpoint.send(1, buffer);
    buffer.clear();
}

fn read_while_receiving(worker: &Worker, buffer: Vec<u8>) -> u8 {
    let _receive = worker.recv(1, buffer);
    buffer[0]
}

fn main() {}
