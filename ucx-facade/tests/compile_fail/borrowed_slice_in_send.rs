use ucx_facade::Endpoint;

fn send_a_local(endpoint: &Endpoint) {
    let data = [0_u8; 8];
    std::mem::forget(endpoint.send(1, &data[..]));
}

fn main() {}
