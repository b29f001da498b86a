//! The peer's side.

use std::os::fd::{AsRawFd, OwnedFd};
use std::ptr::NonNull;
use std::sync::Arc;

use rustix::fs::{self, Mode, OFlags};
use rustix::mm::ProtFlags;
use rustix::process::Pid;
use uct_api::{Mapped, Reach, Rights};
use zerocopy::{FromBytes, IntoBytes};

use super::Directories;
use super::{FILE_NAME, Header, Key, RIGHTS};
use crate::mapping::SharedDoorbell;
use crate::mapping::{self, Mapping, page_size};

/// The process that has a window.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Owner {
    Ourselves,
    Other(Pid),
}

/// Unpacks a window's rkey, and maps or attaches the window if it can.
pub(crate) fn reach(owner: Owner, directories: &mut Directories, key: &[u8]) -> Reach {
    let reach = match Key::read_from_bytes(key) {
        Ok(key) => open(owner, key.descriptor, Some(key.nonce)).map(Reach::Mapped),
        Err(_) => directories.attach(owner, key).map(Reach::Attached),
    };
    reach.unwrap_or(Reach::Messages)
}

/// Maps the owner's `descriptor`, if that is a valid window and has the given `nonce`, if any.
pub(crate) fn open(owner: Owner, descriptor: u64, nonce: Option<u64>) -> Option<Mapped> {
    let file = open_file(owner, descriptor, FILE_NAME)?;
    let mut header = Header::default();
    rustix::io::pread(&file, header.as_mut_bytes(), 0).ok()?;
    let rights = *RIGHTS.get(usize::try_from(header.rights).ok()?)?;
    let (page, len) = (page_size(), usize::try_from(header.len).ok()?);
    let end = page.checked_add(len)?;
    if header.nonce == 0
        || nonce.is_some_and(|n| n != header.nonce)
        || !mapping::is_sealed_at(&file, end)
    {
        return None;
    }
    let write = if rights == Rights::Read { ProtFlags::empty() } else { ProtFlags::WRITE };
    let file = if write.is_empty() { file } else { reopen(&file, OFlags::RDWR)? };
    let mapping = Mapping::map_part(&file, 0..end, ProtFlags::READ | write, None).ok()?;
    let (validity, memory) =
        (mapping.at(0).cast(), NonNull::slice_from_raw_parts(mapping.at(page), len));
    // SAFETY: both lie in a mapping with these rights, of a file that cannot shrink.
    Some(unsafe { Mapped::new(memory, rights, (validity, header.nonce), Arc::new(mapping)) })
}

/// Maps a peer's doorbell with no help from it.
pub(crate) fn open_doorbell(pid: Pid, descriptor: i32) -> Option<SharedDoorbell> {
    let file =
        open_file(Owner::Other(pid), descriptor.try_into().ok()?, SharedDoorbell::FILE_NAME)?;
    SharedDoorbell::adopt(reopen(&file, OFlags::RDWR)?).ok()
}

/// In a PID namespace that has kept the outer `/proc`, a peer's pid names another process there.
pub(super) fn proc_has_our_pids() -> bool {
    // The line has our pid in each namespace, from that of `/proc` down to our own.
    let status = std::fs::read("/proc/self/status").unwrap_or_default();
    let numbers =
        status.split(|&byte| byte == b'\n').find_map(|line| line.strip_prefix(b"NSpid:\t"));
    numbers.is_some_and(|numbers| !numbers.contains(&b'\t'))
}

/// The descriptor number came from a peer, and opening a device or a pipe could block or have an
/// effect. So the file is looked at first, through a handle that does not open it.
fn open_file(owner: Owner, descriptor: u64, wanted: &str) -> Option<OwnedFd> {
    let path = match owner {
        Owner::Ourselves => format!("/proc/thread-self/fd/{descriptor}"),
        Owner::Other(_) if !proc_has_our_pids() => return None,
        Owner::Other(pid) => format!("/proc/{}/fd/{descriptor}", pid.as_raw_nonzero()),
    };
    let handle = fs::open(path, OFlags::PATH | OFlags::CLOEXEC, Mode::empty()).ok()?;
    let name = fs::readlink(own_path(&handle), Vec::new()).ok()?;
    let is_wanted = name.as_bytes() == format!("/memfd:{wanted} (deleted)").as_bytes();
    is_wanted.then(|| reopen(&handle, OFlags::RDONLY))?
}

fn reopen(file: &OwnedFd, access: OFlags) -> Option<OwnedFd> {
    fs::open(own_path(file), access | OFlags::CLOEXEC, Mode::empty()).ok()
}

fn own_path(file: &OwnedFd) -> String {
    format!("/proc/thread-self/fd/{}", file.as_raw_fd())
}
