//! The private data of SIDR requests and answers. The kernel pads it with zeros.

use uct_api::{Error, ErrorKind};

use uct_ib::verbs::SidrReply;

/// What all of it starts with: a mark, and a version in the last byte.
pub(super) const HEADER: [u8; 8] = *b"ucx-rcm\x01";

const NOBODY: Error = Error::new(ErrorKind::Refused, "nothing listens at the RDMA address");
const REFUSED: Error = Error::new(ErrorKind::Refused, "the RDMA listener has refused us");
const STRANGER: Error =
    Error::new(ErrorKind::Incompatible, "another program listens at the RDMA address");
const OTHER_VERSION: Error =
    Error::new(ErrorKind::Incompatible, "the RDMA listener is of another version of this library");

/// The statuses of a `SIDR_REP` that say that a program listens: it rejects, or lacks room.
const REJECTIONS: [i32; 2] = [2, 3];

pub(super) fn is_ours(data: &[u8]) -> bool {
    data.starts_with(&HEADER)
}

pub(super) fn answer(record: &SidrReply) -> Vec<u8> {
    [&HEADER[..], record].concat()
}

pub(super) fn read_answer(data: &[u8]) -> Result<SidrReply, Error> {
    let body = data.strip_prefix(&HEADER).ok_or_else(|| foreign(data))?;
    body.first_chunk().copied().ok_or(STRANGER)
}

/// What a reply with a status other than success means.
pub(super) fn read_refusal(status: i32, data: &[u8]) -> Error {
    if !REJECTIONS.contains(&status) {
        NOBODY
    } else if is_ours(data) || data.iter().all(|&byte| byte == 0) {
        // The kernel rejects with no data for a listener that stops, dies or is far behind.
        REFUSED
    } else {
        foreign(data)
    }
}

fn foreign(data: &[u8]) -> Error {
    if data.starts_with(&HEADER[..HEADER.len() - 1]) { OTHER_VERSION } else { STRANGER }
}

#[cfg(test)]
mod tests;
