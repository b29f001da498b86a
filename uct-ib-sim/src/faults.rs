//! What goes wrong at random.

use std::time::Duration;

/// A kind of QP.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum QueueKind {
    /// UD.
    Datagram,
    /// RC.
    Connected,
    /// A DC initiator.
    Dci,
    /// A DC target.
    Dct,
}

impl QueueKind {
    pub(crate) const COUNT: usize = Self::Dct as usize + 1;
}

/// A method of [`Verbs`](uct_ib::verbs::Verbs) that can be made to fail.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Call {
    /// `register`.
    Register,
    /// `create_ah`.
    CreateAh,
    /// `create_cq`.
    CreateCq,
    /// `create_srq`.
    CreateSrq,
    /// `create_qp`.
    CreateQp,
    /// `create_cm`.
    CreateCm,
    /// `modify`, to any state.
    Modify,
    /// `post_send`. Some requests of the chain may be posted, but never the last.
    PostSend,
    /// `post_recv`, likewise.
    PostRecv,
    /// `post_shared_recv`, likewise.
    PostSharedRecv,
    /// `create_mw`.
    CreateMw,
    /// `bind` and `unbind`. The window stays as it was.
    Bind,
    /// `arm`.
    Arm,
}

impl Call {
    pub(crate) const COUNT: usize = Self::Arm as usize + 1;
}

/// The random faults of a whole fabric. Each rate is a probability, from 0 to 1. The default is none.
///
/// ```
/// use uct_ib_sim::{Call, Faults};
///
/// let faults = Faults::new().loss(0.02).failing_calls(0.001).failing_call(Call::PostSend, 0.0);
/// assert_ne!(faults, Faults::default());
/// ```
#[derive(Clone, Copy, Debug, Default, PartialEq)]
#[must_use]
pub struct Faults {
    pub(crate) loss: f64,
    pub(crate) duplication: f64,
    pub(crate) reordering: Delay,
    pub(crate) reliable_delay: Delay,
    pub(crate) send_errors: [f64; QueueKind::COUNT],
    pub(crate) failing_calls: [f64; Call::COUNT],
}

/// How often something is held back, and for how long at most.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(crate) struct Delay {
    pub(crate) rate: f64,
    pub(crate) longest: Duration,
}

impl Faults {
    /// No faults.
    pub fn new() -> Self {
        Self::default()
    }

    /// What a reliable transport must hide: 2% each of loss, duplication, reordering and delay.
    pub fn bad_network() -> Self {
        let late = Duration::from_micros(300);
        Self::new().loss(0.02).duplication(0.02).reordering(0.02, late).reliable_delay(0.02, late)
    }

    /// Loses datagrams, and SIDR requests and replies.
    pub fn loss(self, rate: f64) -> Self {
        Self { loss: rate, ..self }
    }

    /// Delivers datagrams a second time, a little later.
    pub fn duplication(self, rate: f64) -> Self {
        Self { duplication: rate, ..self }
    }

    /// Holds datagrams back for up to `longest`, while later ones pass.
    pub fn reordering(self, rate: f64, longest: Duration) -> Self {
        Self { reordering: Delay { rate, longest }, ..self }
    }

    /// Holds RC and DC requests, and their acknowledgements, back for up to `longest`. They stay in
    /// order, and the delay uses up no retries.
    pub fn reliable_delay(self, rate: f64, longest: Duration) -> Self {
        Self { reliable_delay: Delay { rate, longest }, ..self }
    }

    /// Fails requests on QPs of this kind. Half of the reliable ones run at the target first.
    pub fn send_errors(mut self, kind: QueueKind, rate: f64) -> Self {
        self.send_errors[kind as usize] = rate;
        self
    }

    /// Fails every kind of [`Call`].
    pub fn failing_calls(self, rate: f64) -> Self {
        Self { failing_calls: [rate; Call::COUNT], ..self }
    }

    /// Fails one kind of call.
    pub fn failing_call(mut self, call: Call, rate: f64) -> Self {
        self.failing_calls[call as usize] = rate;
        self
    }
}
