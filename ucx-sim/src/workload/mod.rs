//! What a small job does between its all-to-all and its teardown.
//!
//! A [`Workload`] becomes a [`Script`]: a few [flows](flow::Flow) of messages, each over one link. Each rank
//! that a script names runs its [`Part`]. A barrier lies between two workloads.
//!
//! The two ends of a flow share its record. That stands for the launcher: a receiver can hold off until its
//! sender is through or gone, with no message that the library would have to carry.

mod active;
mod budget;
mod calls;
mod exit;
mod flow;
mod limits;
mod part;
mod receiver;
mod script;
mod sender;
mod turn;

pub(crate) use self::limits::Limits;
pub(crate) use self::part::Part;
pub(crate) use self::script::Script;

/// A pattern of traffic that a small job may run after its all-to-all. They run in this order.
#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
#[non_exhaustive]
pub enum Workload {
    /// Clients dial a listener, which accepts or rejects them.
    Clients,
    /// Handlers receive, discard or reject active messages, or panic, or are missing.
    Handlers,
    /// Receives and stream reads are dropped before they give their results.
    Drops,
    /// Senders flood a rank that does not receive.
    Flood,
    /// Each rank of a ring sends all that it has before it receives.
    Ring,
    /// A rank sends, flushes or closes, and is gone.
    Exit,
}

impl Workload {
    /// All of them.
    pub const ALL: [Self; 6] =
        [Self::Clients, Self::Handlers, Self::Drops, Self::Flood, Self::Ring, Self::Exit];

    /// Its name on the command line.
    pub fn name(self) -> &'static str {
        match self {
            Self::Clients => "clients",
            Self::Handlers => "handlers",
            Self::Drops => "drops",
            Self::Flood => "flood",
            Self::Ring => "ring",
            Self::Exit => "exit",
        }
    }
}
