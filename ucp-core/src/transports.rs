//! A worker's open transports, and the endpoints that use several.

use std::ops::{Deref, DerefMut};
use std::time::Instant;

use uct_api::{Sink, Transport, TransportId};

use crate::Interface;
use crate::multipath::{Demux, Multipaths};

/// The [`Interface`]s of a worker, by their ids.
#[derive(Debug, Default)]
pub struct Transports {
    pub(crate) all: Vec<Interface>,
    pub(crate) multipaths: Multipaths,
}

impl Transports {
    /// Whether any endpoint is multipath. If so, the transports must be polled through [`poll`](Self::poll).
    #[inline(always)]
    pub fn has_multipaths(&self) -> bool {
        !self.multipaths.is_empty()
    }

    /// Polls these transports, and then serves the multipath endpoints. `select` tells the sink whose events follow.
    pub fn poll<S: Sink>(
        &mut self,
        polled: &[TransportId],
        sink: &mut S,
        select: impl Fn(&mut S, TransportId),
    ) -> usize {
        self.demultiplex(polled.iter().copied(), sink, select, |transport, sink| {
            transport.poll(sink)
        })
    }

    /// The same with a [`tick`](Transport::tick) of every transport.
    pub fn tick<S: Sink>(
        &mut self,
        now: Instant,
        sink: &mut S,
        select: impl Fn(&mut S, TransportId),
    ) -> usize {
        let ids = (0..=u8::MAX).take(self.all.len()).map(TransportId);
        self.demultiplex(ids, sink, select, |transport, sink| transport.tick(now, sink))
    }

    fn demultiplex<S: Sink>(
        &mut self,
        ids: impl Iterator<Item = TransportId>,
        sink: &mut S,
        select: impl Fn(&mut S, TransportId),
        run: impl Fn(&mut dyn Transport, &mut dyn Sink) -> usize,
    ) -> usize {
        let mut events = 0;
        for id in ids {
            select(sink, id);
            let interface = &mut self.all[id.index()];
            events += match interface.attributes.within_host {
                true => run(&mut *interface.transport, sink),
                false => run(
                    &mut *interface.transport,
                    &mut Demux { multipaths: &mut self.multipaths, sink },
                ),
            };
        }
        events + self.multipaths.serve(&mut self.all, sink)
    }
}

impl From<Vec<Interface>> for Transports {
    fn from(all: Vec<Interface>) -> Self {
        Self { all, multipaths: Multipaths::default() }
    }
}

impl Deref for Transports {
    type Target = Vec<Interface>;

    #[inline(always)]
    fn deref(&self) -> &Vec<Interface> {
        &self.all
    }
}

impl DerefMut for Transports {
    #[inline(always)]
    fn deref_mut(&mut self) -> &mut Vec<Interface> {
        &mut self.all
    }
}
