//! Where a record goes, and how it becomes a `tracing` event.

use std::fmt;

use tracing::dispatcher::{self, Dispatch};
use tracing::field::Value;
use tracing::level_filters::{LevelFilter, STATIC_MAX_LEVEL};
use tracing::subscriber::NoSubscriber;
use tracing::{Event, Level, Metadata};
use tracing_core::callsite::DefaultCallsite;
use tracing_core::metadata::Kind;

use crate::{output, queue};

static LOSS_CALLSITE: DefaultCallsite = DefaultCallsite::new(&LOSS);
static LOSS: Metadata<'static> = tracing_core::metadata! {
    name: "lost records",
    target: "ucs_log",
    level: Level::WARN,
    fields: &["message"],
    callsite: &LOSS_CALLSITE,
    kind: Kind::EVENT,
};

/// An event that waits for its subscriber.
pub(crate) struct Record {
    metadata: &'static Metadata<'static>,
    message: String,
    /// The logging thread's subscriber. The delivering thread may have another, or none.
    subscriber: Dispatch,
    /// How many records after this one found the queue full.
    pub(crate) lost_after: u64,
}

impl Record {
    pub(crate) fn size(&self) -> usize {
        size_of::<Self>() + self.message.len()
    }

    pub(crate) fn is_warning_or_error(&self) -> bool {
        *self.metadata.level() <= Level::WARN
    }

    /// Runs the subscriber.
    pub(crate) fn emit(self) {
        self.event(self.metadata, format_args!("{}", self.message));
        if self.lost_after > 0 {
            let lost = self.lost_after;
            self.event(&LOSS, format_args!("{lost} log records were lost: the queue was full"));
        }
    }

    /// `tracing::event!` would use this thread's subscriber, and cache its interest for all threads.
    fn event(&self, metadata: &'static Metadata<'static>, message: fmt::Arguments<'_>) {
        let interest = self.subscriber.register_callsite(metadata);
        if interest.is_never() || !self.subscriber.enabled(metadata) {
            return;
        }
        let fields = metadata.fields();
        if let Some(field) = fields.field("message") {
            let values = [(&field, Some(&message as &dyn Value))];
            self.subscriber.event(&Event::new(metadata, &fields.value_set(&values)));
        }
    }
}

/// Whether this thread has a `tracing` subscriber, global or scoped.
pub fn has_subscriber() -> bool {
    dispatcher::get_default(|current| !current.is::<NoSubscriber>())
}

/// See [`enabled!`](crate::enabled).
pub fn enabled(target: &str, level: Level) -> bool {
    let for_subscriber = level <= STATIC_MAX_LEVEL && level <= LevelFilter::current();
    let for_output = output::enabled(target, level);
    if for_subscriber == for_output {
        return for_output;
    }
    if has_subscriber() { for_subscriber } else { for_output }
}

/// Queues or writes a record that is [`enabled`].
#[cold]
pub fn log(metadata: &'static Metadata<'static>, message: fmt::Arguments<'_>) {
    let message = message.to_string();
    if has_subscriber() {
        let subscriber = dispatcher::get_default(Dispatch::clone);
        queue::push(Record { metadata, message, subscriber, lost_after: 0 });
    } else {
        output::write(*metadata.level(), &message);
    }
}
