//! An open device, and what it says about its ports.

use std::ffi::{CStr, OsStr};
use std::fs;
use std::os::fd::BorrowedFd;
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;

use rdma_core_sys::*;
use uct_api::{Error, ErrorKind};
use uct_ib::verbs::{Gid, LinkLayer, Location};

use crate::addressing::{self, Addressing, GidEntry, Source};
use crate::handle::{Handle, check, configure, pinning};
use crate::limits;

const NOT_INFINIBAND: Error = Error::new(
    ErrorKind::Unsupported,
    "the device speaks iWARP or another protocol that is neither InfiniBand nor RoCE",
);

const MANAGEMENT_ONLY: Error = Error::new(
    ErrorKind::Unsupported,
    "the device is an SMI one, which serves only the subnet manager",
);

/// A device context.
pub(crate) struct Context {
    handle: Handle<ibv_context>,
    pub(crate) verbs: &'static Ibverbs,
    pub(crate) limits: ibv_device_attr,
}

impl Context {
    /// # Safety
    /// `device` must be from a list that has not been freed.
    pub(crate) unsafe fn open(
        verbs: &'static Ibverbs,
        device: *mut ibv_device,
    ) -> Result<Self, Error> {
        // SAFETY: the device is live, and the context is new.
        let handle =
            unsafe { Handle::new((verbs.ibv_open_device)(device), verbs.ibv_close_device) };
        let handle = handle.map_err(|error| match error.raw_os_error() {
            Some(libc::EPERM | libc::EACCES | libc::ENOENT) => {
                Error::os("opening the RDMA device, which needs access to /dev/infiniband", error)
            }
            _ => {
                let short = "opening the RDMA device; raise the limit on locked memory (ulimit -l)";
                pinning("opening the RDMA device", short, error)
            }
        })?;
        let mut context = Self { handle, verbs, limits: ibv_device_attr::default() };
        // SAFETY: the context is open.
        check(unsafe { (verbs.ibv_query_device)(context.get(), &mut context.limits) })
            .and_then(|()| configure(context.async_fd()))
            .map_err(|error| Error::os("querying the RDMA device", error))?;
        Ok(context)
    }

    pub(crate) fn get(&self) -> *mut ibv_context {
        self.handle.get()
    }

    pub(crate) fn device(&self) -> *mut ibv_device {
        // SAFETY: the context is open.
        unsafe { (*self.get()).device }
    }

    /// The device's folder in sysfs.
    pub(crate) fn folder(&self) -> PathBuf {
        // SAFETY: an open context keeps its device, whose path is terminated.
        OsStr::from_bytes(
            unsafe { CStr::from_ptr((*self.device()).ibdev_path.as_ptr()) }.to_bytes(),
        )
        .into()
    }

    /// The descriptor for the events of the whole device.
    pub(crate) fn async_fd(&self) -> BorrowedFd<'_> {
        // SAFETY: it is open for as long as the context.
        unsafe { BorrowedFd::borrow_raw((*self.get()).async_fd) }
    }

    /// Checks that a port can be used, and chooses its address.
    pub(crate) fn survey(
        &self,
        port: u8,
        addressing: &Addressing,
    ) -> Result<(ibv_port_attr, Source), Error> {
        // SAFETY: an open context keeps its device.
        if unsafe { (*self.device()).transport_type } != IBV_TRANSPORT_IB {
            return Err(NOT_INFINIBAND);
        }
        if self.folder().file_name().is_some_and(|name| name.as_bytes().starts_with(b"smi")) {
            return Err(MANAGEMENT_ONLY);
        }
        let mut attr = ibv_port_attr::default();
        // SAFETY: the context is open, and the call fills in the front of this struct.
        check(unsafe { (self.verbs.ibv_query_port)(self.get(), port, (&raw mut attr).cast()) })
            .map_err(|error| Error::os("querying the RDMA port", error))?;
        limits::usable(&attr)?;
        addressing.validate()?;

        let ethernet = u32::from(attr.link_layer) == IBV_LINK_LAYER_ETHERNET;
        let indices = (0..=u8::MAX).take_while(|&index| i32::from(index) < attr.gid_tbl_len);
        let gids = indices.filter_map(|index| self.gid(port, index, ethernet));
        let gid = addressing::choose_gid(gids, addressing.gid_index)?;
        let pkeys = (0..attr.pkey_tbl_len).map(|index| (index, self.pkey(port, index)));
        let (pkey_index, pkey) = addressing::choose_pkey(pkeys, addressing.pkey)?;
        let default_class = || {
            addressing::traffic_class(
                gid.link_layer,
                &fs::read_to_string(self.folder().join(format!("tc/{port}/traffic_class")))
                    .unwrap_or_default(),
            )
        };
        let source = Source {
            port,
            location: Location { gid: gid.gid, lid: if ethernet { 0 } else { attr.lid } },
            link_layer: gid.link_layer,
            gid_index: gid.index,
            interface: gid.interface,
            pkey_index,
            pkey,
            always_global: ethernet || u32::from(attr.flags) & IB_UVERBS_QPF_GRH_REQUIRED != 0,
            service_level: addressing.service_level,
            traffic_class: addressing.traffic_class.unwrap_or_else(default_class),
        };
        Ok((attr, source))
    }

    fn gid(&self, port: u8, index: u8, ethernet: bool) -> Option<GidEntry> {
        let mut entry = ibv_gid_entry::default();
        let (query, size) = (self.verbs._ibv_query_gid_ex, size_of_val(&entry));
        // SAFETY: the context is open, and the entry has this size.
        check(unsafe { query(self.get(), port.into(), index.into(), &mut entry, 0, size) }).ok()?;
        let link_layer = match entry.gid_type {
            IBV_GID_TYPE_ROCE_V2 => LinkLayer::RoceV2,
            _ if ethernet => LinkLayer::RoceV1,
            _ => LinkLayer::InfiniBand,
        };
        // SAFETY: both views of a GID are plain bytes.
        let gid = Gid(unsafe { entry.gid.raw });
        Some(GidEntry { index, gid, link_layer, interface: entry.ndev_ifindex })
    }

    /// A partition key, or zero for an entry that is empty or cannot be read.
    fn pkey(&self, port: u8, index: u16) -> u16 {
        let mut key = 0;
        // SAFETY: the context is open.
        let code = unsafe { (self.verbs.ibv_query_pkey)(self.get(), port, index.into(), &mut key) };
        if code == 0 { u16::from_be(key) } else { 0 }
    }
}
