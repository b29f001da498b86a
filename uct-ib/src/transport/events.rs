//! Acting on the events of links, and reporting them to the sink.

#![forbid(unsafe_code)]

use uct_api::{Error, LinkId, Sink};

use super::IbTransport;
use super::retry::Task;
use crate::iface::Event;
use crate::link::Phase;
use crate::ops::LINK_ENDED;
use crate::ops::TransportOps;
use crate::verbs::Verbs;

impl<V: Verbs, C: TransportOps<V>> IbTransport<V, C> {
    #[inline(never)]
    pub(super) fn report(&mut self, sink: &mut dyn Sink) {
        while let Some((id, event)) = self.iface.events.pop_front() {
            let reported = match event {
                Event::Completed(token, result) => {
                    sink.completed(id, token, result);
                    true
                }
                Event::Writable => {
                    let has_room = self.push_held(id).is_ok() && self.links.open(id).is_some();
                    has_room.then(|| sink.writable(id)).is_some()
                }
                Event::Failed(error) => self.report_failure(id, error, sink),
                Event::PingWanted => {
                    self.ping(id);
                    false
                }
                Event::Stopped => {
                    self.on_stopped(id);
                    false
                }
                Event::Drained => self.links.0.remove(id).map(|_| sink.drained(id)).is_some(),
            };
            self.iface.reported += usize::from(reported);
        }
    }

    fn report_failure(&mut self, id: LinkId, error: Error, sink: &mut dyn Sink) -> bool {
        let Some(link) = self.links.get(id).filter(|link| !link.aborted) else { return false };
        let error = self.monitor.explain(error);
        sink.failed(
            id,
            match link.retry.as_ref().map(|retry| &retry.task) {
                Some(&Task::Dial { server, .. }) => error.with_peer(server),
                _ => error,
            },
        );
        self.stop_link(id);
        true
    }

    fn on_stopped(&mut self, id: LinkId) {
        if let Some(link) = self.links.get(id).filter(|link| link.phase == Phase::Stopping) {
            link.phase = Phase::Stopped;
            link.retry = None;
            if let Some(zcopy) = link.held.take().and_then(|held| held.zcopy) {
                self.iface.complete(id, zcopy.token, Err(LINK_ENDED));
            }
            self.ops.on_drained(&mut self.iface, link);
            // Behind the completions of any flushes that were started meanwhile.
            if link.aborted {
                self.iface.events.push_back((id, Event::Drained));
            }
        }
    }
}
