//! The log is one for a process, so each test runs in a process of its own.

mod deferring;
mod forking;
mod writing;

use std::fmt::{self, Write};
use std::process::Command;
use std::sync::{Arc, Mutex};
use std::{env, thread};

use tracing::field::Field;
use tracing::{Event, Subscriber};
use tracing_subscriber::layer::{Context, Layer, SubscriberExt};

/// Runs `test` in a new process. In this one it returns that one's standard output and error.
fn alone(test: impl FnOnce()) -> Option<(String, String)> {
    if env::var_os("UCS_LOG_TEST_CHILD").is_some() {
        test();
        return None;
    }
    let mut command = Command::new(env::current_exe().unwrap());
    command.args(["--exact", thread::current().name().unwrap()]).env("UCS_LOG_TEST_CHILD", "y");
    let output = command.output().unwrap();
    let [out, errors] = [output.stdout, output.stderr].map(|it| String::from_utf8(it).unwrap());
    assert!(output.status.success() && out.contains("1 passed"), "{out}{errors}");
    Some((out, errors))
}

/// The events that a subscriber has had, each as `LEVEL target: message`.
#[derive(Clone, Default)]
struct Events(Arc<Mutex<Vec<String>>>);

impl Events {
    /// A subscriber that notes each event here, and then calls `hook` with its message.
    fn subscriber<F>(&self, hook: F) -> impl Subscriber + use<F>
    where
        F: Fn(&str) + Send + Sync + 'static,
    {
        tracing_subscriber::registry().with(Recorder(self.clone(), hook))
    }

    fn of_global(hook: impl Fn(&str) + Send + Sync + 'static) -> Self {
        let events = Self::default();
        tracing::subscriber::set_global_default(events.subscriber(hook)).unwrap();
        events
    }

    fn take(&self) -> Vec<String> {
        std::mem::take(&mut self.0.lock().unwrap())
    }

    fn take_messages(&self) -> Vec<String> {
        self.take().iter().map(|event| event.split_once(": ").unwrap().1.to_owned()).collect()
    }
}

struct Recorder<F>(Events, F);

impl<S: Subscriber, F: Fn(&str) + 'static> Layer<S> for Recorder<F> {
    fn on_event(&self, event: &Event<'_>, _: Context<'_, S>) {
        let mut message = String::new();
        event
            .record(&mut |_: &Field, value: &dyn fmt::Debug| write!(message, "{value:?}").unwrap());
        let (level, target) = (event.metadata().level(), event.metadata().target());
        self.0.0.lock().unwrap().push(format!("{level} {target}: {message}"));
        self.1(&message);
    }
}
