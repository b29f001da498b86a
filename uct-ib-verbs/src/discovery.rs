//! Finding the ports, or the reason why there are none.

use std::ffi::CStr;
use std::path::{Path, PathBuf};
use std::ptr::NonNull;
use std::{env, fs, io, slice};

use rdma_core_sys::{Ibverbs, ibv_device};
use uct_api::{Error, ErrorKind};

use crate::Addressing;
use crate::context::Context;

const NO_KERNEL: Error = absent(
    "the kernel has no RDMA support loaded; load the card's driver, or rdma_rxe for Soft-RoCE",
);
const NO_DEVICE: Error = absent(
    "there is no RDMA device; load the card's driver, or add Soft-RoCE with `rdma link add`",
);
const NO_UVERBS: Error =
    absent("the kernel does not offer its RDMA devices to programs; run `modprobe ib_uverbs`");
const NO_PROVIDER: Error = absent(
    "libibverbs can use none of the RDMA devices; install ibverbs-providers, and in a container \
     pass /dev/infiniband in",
);
const NO_SUCH_PORT: Error = Error::new(
    ErrorKind::InvalidInput,
    "no RDMA port has that name; in UCX_NET_DEVICES they look like mlx5_0:1",
);

const fn absent(cause: &'static str) -> Error {
    Error::new(ErrorKind::Unsupported, cause)
}

/// A port of this machine.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct PortInfo {
    /// The device's name and the port's number, such as `mlx5_0:1`.
    pub name: String,
    /// Why it cannot be opened now with the default [`Addressing`], if it cannot.
    pub usable: Result<(), Error>,
}

/// Lists the ports, of which there is at least one, or says why verbs is absent.
///
/// The error is [`Unsupported`](ErrorKind::Unsupported). On a machine with no RDMA device, no library is
/// opened. A device that cannot be opened shows as its first port.
///
/// # Errors
/// If verbs is absent, or has no port.
pub fn ports() -> Result<Vec<PortInfo>, Error> {
    let list = DeviceList::get()?;
    let mut ports = Vec::new();
    for (device, name) in list.iter() {
        let mut add =
            |port, usable| ports.push(PortInfo { name: format!("{name}:{port}"), usable });
        // SAFETY: the list is still there.
        match unsafe { Context::open(list.verbs, device) } {
            Ok(context) => {
                for port in 1..=context.limits.phys_port_cnt.max(1) {
                    add(port, context.survey(port, &Addressing::default()).map(drop));
                }
            }
            Err(error) => add(1, Err(error)),
        }
    }
    Ok(ports)
}

/// Opens the device that has the port of this name, and gives the port's number.
pub(crate) fn open(name: &str) -> Result<(Context, u8), Error> {
    let list = DeviceList::get()?;
    let (wanted, port) = name.rsplit_once(':').ok_or(NO_SUCH_PORT)?;
    let port = port.parse().map_err(|_| NO_SUCH_PORT)?;
    let (device, _) = list.iter().find(|(_, name)| name == wanted).ok_or(NO_SUCH_PORT)?;
    // SAFETY: the list is still there.
    let context = unsafe { Context::open(list.verbs, device) }?;
    if (1..=context.limits.phys_port_cnt).contains(&port) {
        Ok((context, port))
    } else {
        Err(NO_SUCH_PORT)
    }
}

/// Whether the kernel has a device for us. Loading libibverbs and its providers takes milliseconds, and
/// may print warnings.
fn kernel_has_device(sysfs: &Path) -> Result<(), Error> {
    let devices = fs::read_dir(sysfs.join("class/infiniband"));
    if devices.map_err(|_| NO_KERNEL)?.next().is_none() {
        return Err(NO_DEVICE);
    }
    let nodes = fs::read_dir(sysfs.join("class/infiniband_verbs")).map_err(|_| NO_UVERBS)?;
    let mut names = nodes.flatten().map(|node| node.file_name());
    names.any(|name| name.as_encoded_bytes().starts_with(b"uverbs")).then_some(()).ok_or(NO_UVERBS)
}

/// The devices that libibverbs has a provider for.
struct DeviceList {
    verbs: &'static Ibverbs,
    devices: NonNull<*mut ibv_device>,
    len: usize,
}

impl DeviceList {
    fn get() -> Result<Self, Error> {
        // libibverbs looks in the same place.
        let sysfs = env::var_os("SYSFS_PATH").map_or_else(|| "/sys".into(), PathBuf::from);
        kernel_has_device(&sysfs)?;
        let verbs = rdma_core_sys::ibverbs().map_err(|why| absent(why.as_str()))?;
        static PROTECT_FORK: std::sync::Once = std::sync::Once::new();
        PROTECT_FORK.call_once(|| {
            if let Err(error) = crate::handle::check(rdma_core_sys::protect_fork()) {
                ucs_log::warn!("ibv_fork_init has failed, so a fork may corrupt RDMA: {error}");
            }
        });
        let mut len = 0;
        // SAFETY: it only writes the length.
        let devices = NonNull::new(unsafe { (verbs.ibv_get_device_list)(&mut len) });
        let devices = devices.ok_or_else(|| {
            let doing = "listing the RDMA devices (is ib_uverbs loaded?)";
            Error::os(doing, io::Error::last_os_error()).with_kind(ErrorKind::Unsupported)
        })?;
        let list = Self { verbs, devices, len: len.try_into().unwrap_or(0) };
        if list.len == 0 { Err(NO_PROVIDER) } else { Ok(list) }
    }

    fn iter(&self) -> impl Iterator<Item = (*mut ibv_device, String)> {
        // SAFETY: the list has so many devices.
        let devices = unsafe { slice::from_raw_parts(self.devices.as_ptr(), self.len) };
        devices.iter().map(|&device| {
            // SAFETY: the list keeps the device, whose name is terminated.
            let name = unsafe { CStr::from_ptr((*device).name.as_ptr()) };
            (device, name.to_string_lossy().into_owned())
        })
    }
}

impl Drop for DeviceList {
    fn drop(&mut self) {
        // SAFETY: the list is ours. A device that has been opened outlives it.
        unsafe { (self.verbs.ibv_free_device_list)(self.devices.as_ptr()) }
    }
}

#[cfg(test)]
mod tests;
