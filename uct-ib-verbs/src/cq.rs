//! CQs, and the descriptor to sleep on.

use std::ffi::c_int;
use std::mem::MaybeUninit;
use std::os::fd::{AsFd, BorrowedFd};
use std::sync::Arc;
use std::{io, ptr, slice};

use rdma_core_sys::*;
use ucs_async::{Interest, Notifier, Poller};
use uct_api::{Error, ErrorKind};
use uct_ib::verbs::{Completion, Health, QpNumber, Status};

use crate::device::Device;
use crate::events::WatchId;
use crate::handle::{Handle, check, configure, failure, pinning};

pub(crate) const POLL_FAILED: Error =
    Error::new(ErrorKind::System, "the RDMA completion queue cannot be polled");

/// How many completions one call of `ibv_poll_cq` takes.
const BATCH: usize = 32;

/// Whether several threads may use a CQ and its queues at once.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Sharing {
    Threads,
    None,
}

/// A promise to the provider that one thread at a time uses the queues that are made in it.
#[derive(Debug)]
struct ThreadDomain {
    parent: Handle<ibv_pd>,
    _thread: Handle<ibv_td>,
}

impl ThreadDomain {
    fn new(device: &Device) -> io::Result<Self> {
        let context = device.context.get();
        // SAFETY: the context is open, and both objects are new.
        unsafe {
            let thread = ibv_alloc_td(context, &mut ibv_td_init_attr { comp_mask: 0 });
            let thread = Handle::new(thread, ibv_dealloc_td)?;
            let (pd, td) = (device.pd.get(), thread.get());
            let mut attr = ibv_parent_domain_init_attr { pd, td, ..Default::default() };
            let parent = ibv_alloc_parent_domain(context, &mut attr);
            Ok(Self {
                parent: Handle::new(parent, device.verbs().ibv_dealloc_pd)?,
                _thread: thread,
            })
        }
    }
}

/// A queue's place among those that are told of the device's events.
#[derive(Debug)]
struct Watching {
    id: WatchId,
    device: Arc<Device>,
}

impl Drop for Watching {
    fn drop(&mut self) {
        self.device.events.unwatch(self.id);
    }
}

/// The part of a CQ that its QPs keep alive.
#[derive(Debug)]
pub(crate) struct Queue {
    handle: Handle<ibv_cq>,
    channel: Handle<ibv_comp_channel>,
    /// Providers without thread domains, or out of them, lock the queues instead.
    domain: Option<ThreadDomain>,
    watching: Watching,
}

impl Queue {
    pub(crate) fn get(&self) -> *mut ibv_cq {
        self.handle.get()
    }

    /// The protection domain for the queues that complete here.
    pub(crate) fn pd(&self) -> *mut ibv_pd {
        self.domain.as_ref().map_or(&self.device().pd, |domain| &domain.parent).get()
    }

    pub(crate) fn device(&self) -> &Device {
        &self.watching.device
    }

    pub(crate) fn id(&self) -> WatchId {
        self.watching.id
    }

    fn channel_fd(&self) -> BorrowedFd<'_> {
        // SAFETY: it is open for as long as the channel.
        unsafe { BorrowedFd::borrow_raw((*self.channel.get()).fd) }
    }
}

/// A CQ of a [`Card`](crate::Card).
#[derive(Debug)]
pub struct Cq {
    pub(crate) queue: Arc<Queue>,
    /// Whether it is an `ibv_cq_ex` for one thread. Only that kind of polling takes no lock.
    lock_free: bool,
    poller: Arc<Poller>,
}

impl Cq {
    pub(crate) fn new(device: &Arc<Device>, entries: u32, sharing: Sharing) -> Result<Self, Error> {
        let no_fd = |error| Error::os("making the descriptor of a completion queue", error);
        let (verbs, context) = (device.verbs(), device.context.get());
        let notifier = Arc::new(Notifier::new().map_err(no_fd)?);
        let watching =
            Watching { id: device.events.watch(notifier.clone()), device: device.clone() };
        // SAFETY: the context is open, and the channel is new.
        let channel = unsafe {
            Handle::new((verbs.ibv_create_comp_channel)(context), verbs.ibv_destroy_comp_channel)
        };
        let channel = channel.map_err(no_fd)?;
        let domain =
            (sharing == Sharing::None).then(|| ThreadDomain::new(device)).and_then(|made| {
                made.inspect_err(|error| ucs_log::debug!("there is no thread domain: {error}")).ok()
            });

        let entries = entries.clamp(1, c_int::MAX as u32);
        // SAFETY: the context is open.
        let vectors = unsafe { (*context).num_comp_vectors }.max(1).unsigned_abs();
        let mut attr = ibv_cq_init_attr_ex {
            cqe: entries,
            cq_context: watching.id.as_context(),
            channel: channel.get(),
            // The workers of a host spread their interrupts.
            comp_vector: std::process::id().wrapping_add(watching.id.as_context().addr() as u32)
                % vectors,
            wc_flags: (IBV_WC_EX_WITH_BYTE_LEN | IBV_WC_EX_WITH_QP_NUM).into(),
            comp_mask: IBV_CQ_INIT_ATTR_MASK_FLAGS,
            flags: IBV_CREATE_CQ_ATTR_SINGLE_THREADED,
            ..Default::default()
        };
        // SAFETY: the context and the channel are live, and the queue is new. An `ibv_cq_ex` starts as
        // an `ibv_cq` does.
        let (handle, lock_free) = unsafe {
            // A provider with no thread domains would lock this kind of queue too.
            let extended = domain.as_ref().map(|_| ibv_create_cq_ex(context, &mut attr));
            let extended = extended.filter(|queue| !queue.is_null());
            let plain = || {
                (verbs.ibv_create_cq)(
                    context,
                    entries as c_int,
                    attr.cq_context,
                    attr.channel,
                    attr.comp_vector as c_int,
                )
            };
            let queue = extended.map_or_else(plain, <*mut _>::cast);
            (Handle::new(queue, verbs.ibv_destroy_cq), extended.is_some())
        };
        let handle = handle.map_err(|error| {
            let short = "making a completion queue; raise the limit on locked memory (ulimit -l)";
            pinning("making a completion queue", short, error)
        })?;

        let queue = Arc::new(Queue { handle, channel, domain, watching });
        configure(queue.channel_fd()).map_err(no_fd)?;
        let poller = Poller::new().map_err(no_fd)?;
        for fd in [queue.channel_fd(), device.context.async_fd(), notifier.as_fd()] {
            poller.add(fd, 0, Interest::READ).map_err(no_fd)?;
        }
        Ok(Self { queue, lock_free, poller: Arc::new(poller) })
    }

    pub(crate) fn poller(&self) -> Arc<Poller> {
        self.poller.clone()
    }

    pub(crate) fn event_fd(&self) -> BorrowedFd<'_> {
        self.poller.as_fd()
    }

    #[inline]
    pub(crate) fn poll<'r>(
        &mut self,
        room: &'r mut [MaybeUninit<Completion>],
    ) -> Result<&'r [Completion], Error> {
        let taken = if self.lock_free { self.poll_in_place(room) } else { self.poll_copies(room) };
        match taken {
            // SAFETY: so many have been written.
            Some(taken) => Ok(unsafe { slice::from_raw_parts(room.as_ptr().cast(), taken) }),
            None => {
                self.queue.device().events.fail(Some(self.queue.id()), POLL_FAILED);
                Err(POLL_FAILED)
            }
        }
    }

    #[inline]
    fn poll_copies(&mut self, room: &mut [MaybeUninit<Completion>]) -> Option<usize> {
        let mut batch = [const { MaybeUninit::<ibv_wc>::uninit() }; BATCH];
        let mut taken = 0;
        for part in room.chunks_mut(BATCH) {
            // SAFETY: the queue is live, and the batch has room for so many.
            let count = unsafe {
                ibv_poll_cq(self.queue.get(), part.len() as c_int, batch.as_mut_ptr().cast())
            };
            let count = usize::try_from(count).ok()?.min(part.len());
            for (slot, found) in part.iter_mut().zip(&batch[..count]) {
                let found = found.as_ptr();
                // SAFETY: these three are written in every completion, and the length in a receive's.
                slot.write(unsafe {
                    let status = Status((*found).status);
                    let received = status == Status::SUCCESS && (*found).opcode & IBV_WC_RECV != 0;
                    let len = if received { (*found).byte_len } else { 0 };
                    Completion { id: (*found).wr_id, status, qp: QpNumber((*found).qp_num), len }
                });
            }
            taken += count;
            if count < BATCH {
                break;
            }
        }
        Some(taken)
    }

    #[inline]
    fn poll_in_place(&mut self, room: &mut [MaybeUninit<Completion>]) -> Option<usize> {
        let queue = self.queue.get().cast::<ibv_cq_ex>();
        if room.is_empty() {
            return Some(0);
        }
        // SAFETY: the queue is live, and was made as this type with these fields. A poll that has
        // started is ended, and a completion is read only after a step has found it.
        unsafe {
            let mut code = ibv_start_poll(queue, &mut ibv_poll_cq_attr { comp_mask: 0 });
            let mut taken = 0;
            while code == 0 {
                let (id, status) = ((*queue).wr_id, Status((*queue).status));
                let len = if status == Status::SUCCESS { ibv_wc_read_byte_len(queue) } else { 0 };
                let qp = QpNumber(ibv_wc_read_qp_num(queue));
                room[taken].write(Completion { id, status, qp, len });
                taken += 1;
                code = if taken < room.len() { ibv_next_poll(queue) } else { libc::ENOENT };
            }
            if taken > 0 {
                ibv_end_poll(queue);
            }
            (code == libc::ENOENT).then_some(taken)
        }
    }

    pub(crate) fn arm(&mut self) -> Result<(), Error> {
        // SAFETY: the queue is live.
        match unsafe { ibv_req_notify_cq(self.queue.get(), 0) } {
            0 => Ok(()),
            code => Err(Error::os("arming a completion queue", failure(code))),
        }
    }

    pub(crate) fn take_events(&mut self) -> Health {
        let (queue, device) = (&self.queue, self.queue.device());
        let verbs = device.verbs();
        let (mut fired, mut context) = (ptr::null_mut(), ptr::null_mut());
        // SAFETY: the channel is live, and has only this queue. Each event is acknowledged here, since
        // destroying the queue would wait for that.
        unsafe {
            while check((verbs.ibv_get_cq_event)(queue.channel.get(), &mut fired, &mut context))
                .is_ok()
            {
                (verbs.ibv_ack_cq_events)(fired, 1);
            }
        }
        let health = device.events.take(&device.context, queue.id());
        if matches!(health, Health::Fatal(_)) {
            // The descriptors of a device that is gone stay ready for ever. A second removal fails.
            let _ = self.poller.remove(queue.channel_fd());
            let _ = self.poller.remove(device.context.async_fd());
        }
        health
    }
}
