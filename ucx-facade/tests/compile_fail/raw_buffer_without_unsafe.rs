use ucx_facade::raw::RawBuffer;

fn main() {
    let _ = RawBuffer::new(std::ptr::null_mut(), 8);
}
