//! The `ud` transport: the [reliability](crate::reliability) machine for each link, on one UD QP.

mod receiving;
#[allow(unsafe_code)]
mod sending;
mod state;
mod timers;
mod wire;
#[allow(unsafe_code)]
mod zcopy;

use std::collections::VecDeque;
use std::time::Duration;

use uct_api::BufferDesc;
use uct_api::{Attributes, Busy, Error, Header, LinkId, Payload, Refusal, Sink, Slot, Token};
use uct_ib::Rdma;
use uct_ib::ops::{
    Frame, Iface, Needs, OTHER_MTU, Peer, QpParams, ReceiveBuffers, Time, TransportOps,
};
use uct_ib::verbs::{Port, Verbs};
use zerocopy::transmute;

use self::state::{Goal, Marks, Packet, State, Wait};
use self::timers::Timers;
use self::wire::{HEADER, UdParams};
use crate::reliability::{Serial, Storage};

/// The component. Make one with [`Rdma::new`].
pub type IbUd<V> = Rdma<V, UdOps<V>>;

type Link<V> = uct_ib::ops::Link<V, State<V>>;
type Links<V> = uct_ib::ops::Links<V, State<V>>;

/// From this length on, registering a message beats copying it.
const ZCOPY_FROM: usize = 64 << 10;

/// One worker's UD protocol.
#[derive(Debug)]
pub struct UdOps<V: Verbs> {
    /// The longest payload of a packet.
    max_payload: usize,
    timers: Timers,
    /// Links that wait for room in the send queue, or for a buffer.
    starved: VecDeque<LinkId>,
    /// Links that owe an acknowledgement now.
    acks_due: VecDeque<LinkId>,
    /// Links that wait for the device to be done with a zero-copy send.
    draining: Vec<LinkId>,
    /// The bytes of packets that have come early.
    kept: usize,
    /// Room for packets, from links that have gone idle.
    spare_storage: Vec<Storage<Packet>>,
    device: std::marker::PhantomData<fn() -> V>,
}

#[allow(unsafe_code)]
// SAFETY: a zero-copy send's memory is only read, by packets that are gone before its token completes,
// and that also waits until the last posting of any of them is over.
unsafe impl<V: Verbs> TransportOps<V> for UdOps<V> {
    type State = State<V>;

    const NAME: &'static str = "ud";
    const CODE: u8 = 2;
    const RELIABLE: bool = false;

    fn needs(port: &Port, receives: ReceiveBuffers) -> Needs {
        // Twice as many, because packets are smaller than RC's, and one that finds no receive is lost.
        let datagram_receives = (2 * receives.initial).min(port.max_entries / 2);
        Needs { datagram: port.mtu.into(), datagram_receives, completions: 0 }
    }

    fn new(iface: &mut Iface<V>, _: ReceiveBuffers) -> Result<Self, Error> {
        Ok(Self {
            max_payload: usize::from(iface.verbs().port().mtu) - HEADER,
            timers: Timers::default(),
            starved: VecDeque::new(),
            acks_due: VecDeque::new(),
            draining: Vec::new(),
            kept: 0,
            spare_storage: Vec::new(),
            device: std::marker::PhantomData,
        })
    }

    fn attributes(&self, iface: &Iface<V>) -> Attributes {
        // The receiver copies every byte, a packet at a time.
        let bandwidth = iface.verbs().port().bandwidth.min(5 << 30);
        let mut attributes = Attributes::new(
            self.max_payload,
            iface.verbs().port().latency() + Duration::from_nanos(300),
            bandwidth,
        );
        attributes.zcopy_from = Some(ZCOPY_FROM);
        attributes
    }

    fn open(&mut self, _: &mut Iface<V>) -> Result<State<V>, Error> {
        Ok(State::new())
    }

    fn qp_params(&mut self, iface: &mut Iface<V>, _: &mut Link<V>) -> QpParams {
        let (mtu, window) = (iface.verbs().port().mtu, iface.ud_qp.depth().div_ceil(2) as u16);
        transmute!(UdParams { mtu: mtu.into(), window: window.into(), unused: [0; 36] })
    }

    fn establish(
        &mut self,
        iface: &mut Iface<V>,
        state: &mut State<V>,
        _: &Peer<V>,
        qp_params: &QpParams,
    ) -> Result<(), Error> {
        let params: UdParams = transmute!(*qp_params);
        state.sender.set_limit(params.window.get().into());
        if params.mtu == iface.verbs().port().mtu { Ok(()) } else { Err(OTHER_MTU) }
    }

    #[inline(always)]
    fn send(
        &mut self,
        iface: &mut Iface<V>,
        link: &mut Link<V>,
        frame: Frame,
        capacity: usize,
        fill: impl FnOnce(&mut Slot<'_>),
    ) -> Result<(), Busy> {
        self.send_copy(iface, link, frame, capacity, fill)
    }

    unsafe fn send_zcopy(
        &mut self,
        iface: &mut Iface<V>,
        link: &mut Link<V>,
        header: Header,
        source: BufferDesc,
        token: Token,
    ) -> Result<(), Refusal> {
        // SAFETY: the caller's promise.
        unsafe { self.start_zcopy(iface, link, header, source, token) }
    }

    fn flush(&mut self, iface: &mut Iface<V>, link: &mut Link<V>, token: Token) {
        let end = link.state.end_of_accepted(self.max_payload);
        if link.state.sender.has_delivered(end) {
            return iface.complete(link.id(), token, Ok(()));
        }
        let waits = &mut link.state.bulk.get_or_insert_default().waits;
        waits.push_back(Wait { token, end, goal: Goal::Flush, failure: None });
        if link.state.sender.needs_ack_request() {
            link.state.marks |= Marks::ACK_REQUEST;
            self.ack_now(link);
        }
    }

    fn final_ack(&self, state: &State<V>) -> u32 {
        state.receiver.next().0
    }

    fn on_final_ack(&mut self, iface: &mut Iface<V>, link: &mut Link<V>, word: u32) {
        self.on_delivered(iface, link, Serial(word));
    }

    fn stop(&mut self, iface: &mut Iface<V>, link: &mut Link<V>) {
        self.kept -= link.state.receiver.abandon().map(|early| early.cost()).sum::<usize>();
        self.cancel_sends(iface, link);
    }

    fn halt(&mut self, iface: &mut Iface<V>, link: &mut Link<V>) {
        self.cancel_by_force(iface, link);
    }

    #[inline]
    fn on_datagram(
        &mut self,
        iface: &mut Iface<V>,
        links: &mut Links<V>,
        datagram: Payload<'_>,
        sink: &mut dyn Sink,
    ) {
        if let Err(mishap) = self.receive(iface, links, datagram, sink) {
            iface.note(mishap);
        }
    }

    #[inline]
    fn catch_up(&mut self, iface: &mut Iface<V>, links: &mut Links<V>) {
        if self.acks_due.len() | self.starved.len() | self.draining.len() != 0 {
            self.serve_links(iface, links);
        }
    }

    #[inline]
    fn is_behind(&mut self, iface: &mut Iface<V>) -> bool {
        self.acks_due.len() | self.starved.len() != 0
            && iface.ud_qp.room() > 0
            && (!self.acks_due.is_empty() || iface.ud_qp.has_buffer())
    }

    fn tick(&mut self, iface: &mut Iface<V>, links: &mut Links<V>) {
        self.run_timers(iface, links);
    }

    fn deadline(&self) -> Time {
        self.timers.next_due()
    }
}
