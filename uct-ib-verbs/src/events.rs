//! The asynchronous events of a device.
//!
//! They come on one descriptor, which the poller of every CQ watches. Whichever thread
//! reads an event takes it from all the others, so it writes the news down here and wakes them. It also
//! acknowledges the event at once: destroying an object waits for that.

use std::collections::{BTreeMap, BTreeSet};
use std::ffi::c_void;
use std::io;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use rdma_core_sys::{IBV_EVENT_QP_LAST_WQE_REACHED, *};
use ucs_async::Notifier;
use uct_api::{Error, ErrorKind};
use uct_ib::verbs::{Health, QpNumber};

use crate::context::Context;
use crate::handle::check;

const DEVICE_FAILED: Error = Error::new(ErrorKind::System, "the RDMA device has failed or is gone");
const CQ_FAILED: Error =
    Error::new(ErrorKind::System, "the RDMA completion queue has overflowed or failed");
const SRQ_FAILED: Error = Error::new(ErrorKind::System, "an RDMA shared receive queue has failed");

/// Names a CQ. It is the context of that queue and of its SRQs, and no
/// pointer, so an event of a queue that could not be destroyed does no harm.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct WatchId(usize);

impl WatchId {
    pub(crate) fn as_context(self) -> *mut c_void {
        std::ptr::without_provenance_mut(self.0)
    }
}

struct Watch {
    notifier: Arc<Notifier>,
    failure: Option<Error>,
}

#[derive(Default)]
struct State {
    port_down: bool,
    failure: Option<Error>,
    watches: BTreeMap<WatchId, Watch>,
    watches_made: usize,
    /// The QPs that have had `LAST_WQE_REACHED`, until they are destroyed.
    past_last_wqe: BTreeSet<QpNumber>,
}

impl State {
    fn fail_queue(&mut self, id: WatchId, error: Error) {
        if let Some(watch) = self.watches.get_mut(&id) {
            watch.failure.get_or_insert(error);
        }
    }

    fn wake_all(&self) {
        self.watches.values().for_each(|watch| watch.notifier.notify());
    }
}

/// The health of a port and of its CQs.
pub(crate) struct Events {
    port: u8,
    state: Mutex<State>,
}

impl Events {
    pub(crate) fn new(port: u8) -> Self {
        Self { port, state: Mutex::default() }
    }

    fn lock(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Has `notifier` told of each change, starting with bad news that is known already.
    pub(crate) fn watch(&self, notifier: Arc<Notifier>) -> WatchId {
        let mut state = self.lock();
        if state.port_down || state.failure.is_some() {
            notifier.notify();
        }
        state.watches_made += 1;
        let id = WatchId(state.watches_made);
        state.watches.insert(id, Watch { notifier, failure: None });
        id
    }

    pub(crate) fn unwatch(&self, id: WatchId) {
        self.lock().watches.remove(&id);
    }

    pub(crate) fn has_reached_last_wqe(&self, qp: QpNumber) -> bool {
        self.lock().past_last_wqe.contains(&qp)
    }

    pub(crate) fn forget(&self, qp: QpNumber) {
        self.lock().past_last_wqe.remove(&qp);
    }

    /// Ends one CQ, or with `None` all of them.
    #[cold]
    pub(crate) fn fail(&self, queue: Option<WatchId>, error: Error) {
        let mut state = self.lock();
        match queue {
            Some(id) => state.fail_queue(id, error),
            None => _ = state.failure.get_or_insert(error),
        }
        state.wake_all();
    }

    /// Reads the device's events, clears the notifier of one queue, and says how that is.
    pub(crate) fn take(&self, context: &Context, id: WatchId) -> Health {
        // The lock is held while reading, or two threads could note "down" and "up" out of order.
        let mut state = self.lock();
        let mut changed = false;
        loop {
            let mut event = ibv_async_event::default();
            // SAFETY: the context is open.
            match check(unsafe { (context.verbs.ibv_get_async_event)(context.get(), &mut event) }) {
                Ok(()) => {
                    // SAFETY: the event is new, and is acknowledged once, after its last use.
                    unsafe {
                        changed |= self.note(&mut state, &event);
                        (context.verbs.ibv_ack_async_event)(&mut event);
                    }
                }
                Err(error) if error.kind() == io::ErrorKind::WouldBlock => break,
                Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
                Err(error) => {
                    changed |= state.failure.is_none();
                    state.failure.get_or_insert(Error::os("the RDMA device is gone", error));
                    break;
                }
            }
        }
        if changed {
            state.wake_all();
        }
        let own_failure = state.watches.get(&id).and_then(|watch| {
            watch.notifier.clear();
            watch.failure
        });
        match state.failure.or(own_failure) {
            Some(error) => Health::Fatal(error),
            None if state.port_down => Health::PortDown,
            None => Health::Up,
        }
    }

    /// Writes an event down, and returns whether any worker may have something to do.
    ///
    /// # Safety
    /// The event must not have been acknowledged: until then its object cannot be destroyed.
    unsafe fn note(&self, state: &mut State, event: &ibv_async_event) -> bool {
        let (kind, element) = (event.event_type, &event.element);
        // SAFETY: it is called only for events of a port.
        let is_ours = || unsafe { element.port_num } == i32::from(self.port);
        match kind {
            IBV_EVENT_PORT_ACTIVE | IBV_EVENT_PORT_ERR if is_ours() => {
                let down = kind == IBV_EVENT_PORT_ERR;
                ucs_log::info!("RDMA port {} is {}", self.port, if down { "down" } else { "up" });
                return std::mem::replace(&mut state.port_down, down) != down;
            }
            IBV_EVENT_DEVICE_FATAL => _ = state.failure.get_or_insert(DEVICE_FAILED),
            IBV_EVENT_CQ_ERR => {
                // SAFETY: the event is of a CQ, which is still there.
                state.fail_queue(WatchId(unsafe { (*element.cq).cq_context }.addr()), CQ_FAILED);
            }
            IBV_EVENT_SRQ_ERR => {
                // SAFETY: the event is of a shared queue, which is still there.
                state.fail_queue(WatchId(unsafe { (*element.srq).srq_context }.addr()), SRQ_FAILED);
            }
            IBV_EVENT_QP_LAST_WQE_REACHED => {
                // SAFETY: the event is of a QP, which is still there.
                state.past_last_wqe.insert(QpNumber(unsafe { (*element.qp).qp_num }));
            }
            IBV_EVENT_QP_FATAL | IBV_EVENT_QP_REQ_ERR | IBV_EVENT_QP_ACCESS_ERR => {
                // SAFETY: the event is of a QP, which is still there.
                let qp = unsafe { (*element.qp).qp_num };
                ucs_log::debug!("queue pair {qp} has failed with event {kind}");
                return false;
            }
            IBV_EVENT_LID_CHANGE | IBV_EVENT_GID_CHANGE | IBV_EVENT_PKEY_CHANGE if is_ours() => {
                ucs_log::info!(
                    "the addresses of RDMA port {} have changed (event {kind})",
                    self.port
                );
                return false;
            }
            _ => {
                ucs_log::trace!("event {kind} of the RDMA device is ignored");
                return false;
            }
        }
        true
    }
}
