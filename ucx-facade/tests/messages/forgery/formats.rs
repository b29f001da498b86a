//! Packed addresses, keys and clients' private data, with checksums that are right.

use std::sync::LazyLock;

use ucp_rma::Key;
use ucp_wireup::ClientData;
use ucx_facade::transport::{Identity, Secret};
use ucx_facade::{Address, Context, ErrorKind, Rights, WorkerId};

use super::forger::{Edit, Input};
use super::seal;

static ADDRESS: LazyLock<Address> = LazyLock::new(|| {
    let identity = Identity { id: WorkerId::new(7).unwrap(), secret: Secret::new([9; 16]) };
    Address::pack(identity, 1, [("one", &[1, 2, 3][..]), ("other", &[])]).unwrap()
});

static KEY: LazyLock<Vec<u8>> = LazyLock::new(|| {
    let context = Context::builder().transports("shm").net_devices("lo").build().unwrap();
    context.allocate_window(64, Rights::Read).unwrap().key().to_vec()
});

/// Damages one of them as the input says, and tells whether it was accepted.
pub(crate) fn formats(input: &[u8]) -> bool {
    let mut input = Input(input);
    match input.below(3) {
        0 => check_address(&forge(ADDRESS.as_bytes(), Some(6), &mut input)),
        1 => check_key(&forge_key(&KEY, &mut input)),
        _ => {
            let private_data = vec![5; input.one_of(&[0, 3, 8 << 10])];
            let data = ClientData::new(1, ADDRESS.clone(), private_data);
            check_client_data(&forge(&data.pack().unwrap(), None, &mut input))
        }
    }
}

pub(super) fn forge_key(key: &[u8], input: &mut Input<'_>) -> Vec<u8> {
    forge(key, Some(1), input)
}

/// Mostly it also mends the 16-bit length at `len_at`, and the checksum.
pub(super) fn forge(original: &[u8], len_at: Option<usize>, input: &mut Input<'_>) -> Vec<u8> {
    let (mut bytes, mends) = (original.to_vec(), input.below(8) > 0);
    (0..=input.below(4)).for_each(|_| Edit::read(input).apply(&mut bytes, &[]));
    let len = (bytes.len() as u16).to_le_bytes();
    if let Some(field) = len_at.filter(|_| mends).and_then(|at| bytes.get_mut(at..at + 2)) {
        field.copy_from_slice(&len);
        seal(&mut bytes);
    }
    bytes
}

fn check_address(bytes: &[u8]) -> bool {
    let from_text = String::from_utf8_lossy(bytes).parse::<Address>();
    assert!(from_text.is_err() || bytes.is_ascii());
    let Ok(address) = Address::from_bytes(bytes) else { return false };
    assert!(bytes.starts_with(address.as_bytes()));
    assert_eq!(Address::packed_len(bytes), Ok(address.as_bytes().len()));
    assert_eq!(address.to_string().parse().as_ref(), Ok(&address));
    assert_eq!(address.without(&[]), address);
    assert!(address.without(&["one"]).transports().all(|name| name != "one"));
    assert!(!format!("{address:?}").is_empty());
    true
}

fn check_key(bytes: &[u8]) -> bool {
    match Key::unpack(bytes) {
        Ok(key) => {
            let len = Key::plausible_len(*bytes.first_chunk().unwrap()).unwrap();
            let within = |entry: &[u8]| entry.as_ptr_range().end <= bytes[len - 4..].as_ptr();
            assert!(key.entries().map(|entry| entry.1).all(within));
            true
        }
        Err(error) => {
            assert!(matches!(error.kind(), ErrorKind::Access | ErrorKind::Incompatible), "{error}");
            false
        }
    }
}

fn check_client_data(bytes: &[u8]) -> bool {
    let Ok(data) = ClientData::unpack(bytes, 1) else { return false };
    assert_eq!(data.pack().unwrap()[1..], bytes[1..]);
    true
}
