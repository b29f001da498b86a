//! A flow: messages of one protocol from one rank to another, and how far they have come.

use std::cell::Cell;
use std::fmt;
use std::ops::Range;
use std::time::Duration;

use crate::blame::{Blame, Link};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Protocol {
    Tag,
    Active,
    Stream,
}

/// What the receiver does with a message.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Fate {
    Receive,
    /// A long tagged send that is never matched. It is the last of its flow.
    Unmatched,
    /// The rest are for active messages.
    Discard,
    Reject,
    Panic,
    NoHandler,
}

/// One send or write.
#[derive(Clone, Debug)]
pub(super) struct Item {
    /// Its part of the flow's bytes.
    pub(super) range: Range<usize>,
    pub(super) fate: Fate,
}

/// What a server does with a client.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Answer {
    Accept,
    /// It accepts by way of a referral.
    Refer,
    Reject,
}

/// How a flow gets a link of its own.
#[derive(Clone, Debug)]
pub(super) struct Call {
    pub(super) client: usize,
    pub(super) server: usize,
    pub(super) answer: Answer,
    /// It starts with the flow's id.
    pub(super) private_data: Vec<u8>,
}

/// What the sender does once it has started its last send.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Finish {
    Nothing,
    Flush,
    Close,
}

/// When the receiver begins. Times count from the start of the workload.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Gate {
    At(Duration),
    /// Once the flow at this position in the script is sent, and no earlier than this.
    Sent(usize, Duration),
    /// Once the sender is gone, and no later than this.
    Gone(Option<Duration>),
}

#[derive(Debug)]
pub(super) struct Flow {
    /// Unique in the job. It is the id of the flow's active messages, and the high half of its tags.
    pub(super) id: u16,
    pub(super) link: Link,
    pub(super) call: Option<Call>,
    pub(super) protocol: Protocol,
    pub(super) bytes: Vec<u8>,
    pub(super) items: Vec<Item>,
    /// When the sender begins.
    pub(super) start: Duration,
    /// Whether it waits for each send before it starts the next.
    pub(super) blocking: bool,
    pub(super) finish: Finish,
    pub(super) gate: Gate,
    /// Whether the receiver drops some of its requests.
    pub(super) drops: bool,
    /// Whether it takes the last tagged message first.
    pub(super) last_first: bool,
    pub(super) record: Record,
}

#[derive(Debug, Default)]
pub(super) struct Record {
    /// How many items the sender has started.
    pub(super) started: Cell<usize>,
    /// Whether the sender is through, well or not.
    pub(super) sent: Cell<bool>,
    /// Whether the receiver is.
    pub(super) received: Cell<bool>,
    /// Whether a flush or a close has succeeded that covers all that the receiver will take.
    pub(super) flushed: Cell<bool>,
}

impl Flow {
    pub(super) fn tag(&self, index: usize) -> u64 {
        u64::from(self.id) << 32 | index as u64
    }

    pub(super) fn data(&self, index: usize) -> &[u8] {
        &self.bytes[self.items[index].range.clone()]
    }

    pub(super) fn longest(&self) -> usize {
        self.items.iter().map(|item| item.range.len()).max().unwrap_or(0)
    }

    pub(super) fn is_rejected(&self) -> bool {
        self.call.as_ref().is_some_and(|call| call.answer == Answer::Reject)
    }

    pub(super) fn is_over(&self) -> bool {
        self.record.sent.get() && self.record.received.get()
    }

    /// Whether all must arrive, whatever becomes of the sender and the network. Only a fault of the
    /// receiver's own device can still lose what that device has acknowledged.
    pub(super) fn must_arrive(&self, blame: &Blame) -> bool {
        self.record.flushed.get() && blame.has_sound_device(self.link.way().to)
    }
}

impl fmt::Display for Flow {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { id, protocol, link, finish, gate, .. } = self;
        let (count, len) = (self.items.len(), self.bytes.len());
        write!(f, "flow {id} ({protocol:?}, {link}, {count} sends of {len} bytes in all")?;
        write!(f, ", {finish:?}, gate {gate:?}")?;
        let marks =
            [("blocking", self.blocking), ("drops", self.drops), ("last first", self.last_first)];
        for (name, _) in marks.into_iter().filter(|mark| mark.1) {
            write!(f, ", {name}")?;
        }
        f.write_str(")")
    }
}
