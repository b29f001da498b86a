//! Scripts that run on the software device and on a driver, which must see the same.
//!
//! A script notes what it observes, and only what the specification fixes. The runs on a driver are
//! ignored by default. They use the first usable port, and need its IP address in `ADDR` unless it is
//! RoCE v2. `cargo xtask vm --only agreement` runs them on Soft-RoCE.

mod connected;
mod datagram;
mod errors;
mod events;
#[path = "../rig/mod.rs"]
mod rig;

use std::fmt::Display;

use rig::{Node, Pace};
use ucs_async::Clock;
use uct_ib::verbs::{Completion, Status, Verbs};
use uct_ib_sim::{Fabric, Host};
use uct_ib_verbs::{Addressing, Card};

/// What a script has observed.
#[derive(Default)]
struct Trace(Vec<String>);

impl Trace {
    fn note(&mut self, what: &str, value: impl Display) {
        self.0.push(format!("{what}: {value}"));
    }

    fn call<T, E>(&mut self, what: &str, result: Result<T, E>) {
        self.note(what, if result.is_ok() { "accepted" } else { "refused" });
    }

    /// Waits for so many completions of send queues, and notes them with any that follow.
    fn sends<V: Verbs>(&mut self, what: &str, node: &mut Node<V>, count: usize) {
        self.list(what, node.settle(count).iter().map(outcome));
    }

    /// The same for receives, with their lengths.
    fn receives<V: Verbs>(&mut self, what: &str, node: &mut Node<V>, count: usize) {
        let describe = |completion: &Completion| match completion.status {
            Status::SUCCESS => format!("{} of {} bytes", completion.id, completion.len),
            _ => outcome(completion),
        };
        self.list(what, node.settle(count).iter().map(describe));
    }

    fn list(&mut self, what: &str, items: impl Iterator<Item = String>) {
        let text = items.collect::<Vec<_>>().join(", ");
        self.note(what, if text.is_empty() { "nothing" } else { &text });
    }
}

fn outcome(completion: &Completion) -> String {
    let name = match completion.status {
        Status::SUCCESS => "ok",
        Status::LOCAL_LENGTH => "local length",
        Status::LOCAL_OPERATION => "local operation",
        Status::LOCAL_PROTECTION => "local protection",
        Status::FLUSHED => "flushed",
        Status::REMOTE_INVALID => "remote invalid",
        Status::REMOTE_ACCESS => "remote access",
        Status::REMOTE_OPERATION => "remote operation",
        Status::RETRIES_EXCEEDED => "retries exceeded",
        Status::NOT_READY => "not ready",
        other => return format!("{} {other:?}", completion.id),
    };
    format!("{} {name}", completion.id)
}

type Script<V> = fn(&mut Node<V>, &mut Node<V>, &mut Trace);

/// What a script must observe.
struct Expected {
    trace: &'static [&'static str],
    /// Lines that Soft-RoCE may give in place of those with the same label. Each script says why.
    soft_roce: &'static [&'static str],
    /// How often the script misuses the device on purpose.
    violations: usize,
}

impl Expected {
    const fn trace(trace: &'static [&'static str]) -> Self {
        Self { trace, soft_roce: &[], violations: 0 }
    }

    const fn or_on_soft_roce(self, soft_roce: &'static [&'static str]) -> Self {
        Self { soft_roce, ..self }
    }

    const fn with_violations(self, violations: usize) -> Self {
        Self { violations, ..self }
    }

    fn check_software(&self, script: Script<Host>) {
        for seed in 0..64 {
            let (clock, mut trace) = (Clock::manual(), Trace::default());
            let fabric = Fabric::new(seed, clock.clone());
            let pace = Pace::Manual(fabric.clone(), clock);
            let node = |host: Host| Node::new(host.clone(), host.ip(), pace.clone());
            script(&mut node(fabric.add_host()), &mut node(fabric.add_host()), &mut trace);
            assert_eq!(trace.0, self.trace, "seed {seed}");
            let violations = fabric.violations();
            assert_eq!(violations.len(), self.violations, "seed {seed}: {violations:?}");
        }
    }

    fn check_driver(&self, script: Script<Card>) {
        let ports = uct_ib_verbs::ports().unwrap();
        let name = &ports.iter().find(|port| port.usable.is_ok()).expect("no port is usable").name;
        let node = || {
            let card = Card::open(name, &Addressing::default()).unwrap();
            let own = card.port().location.gid.ip();
            let ip = std::env::var("ADDR").map_or(own, |text| text.parse().unwrap());
            Node::new(card, ip, Pace::Real)
        };
        let mut trace = Trace::default();
        script(&mut node(), &mut node(), &mut trace);
        for (line, usual) in trace.0.iter_mut().zip(self.trace) {
            let is_counterpart = line.split(':').next() == usual.split(':').next();
            if name.starts_with("rxe") && is_counterpart && self.soft_roce.contains(&line.as_str())
            {
                println!("Soft-RoCE departs: \"{line}\" for \"{usual}\"");
                *line = (*usual).into();
            }
        }
        assert_eq!(trace.0, self.trace);
    }
}

/// Makes a script's two tests.
macro_rules! agree {
    ($script:ident, $expected:expr) => {
        mod $script {
            use $crate::Expected;

            const EXPECTED: Expected = $expected;

            #[test]
            fn on_the_software_device() {
                EXPECTED.check_software(super::$script);
            }

            #[test]
            #[ignore = "needs an RDMA device"]
            fn on_the_driver() {
                EXPECTED.check_driver(super::$script);
            }
        }
    };
}
use agree;
