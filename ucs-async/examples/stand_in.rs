//! An engine keeps up its heartbeat while its owner polls it, and while its owner is away.

use std::sync::Arc;
use std::time::{Duration, Instant};

use ucs_async::{Clock, Helper, Next, Task, Timers, Visitor, handoff};

const PERIOD: Duration = Duration::from_millis(1);
const HEARTBEAT: Duration = Duration::from_millis(10);
const PHASE: Duration = Duration::from_millis(35);

#[derive(Default)]
struct Engine {
    heartbeats: Timers<u32>,
}

impl Engine {
    fn tick(&mut self, now: Instant, who: &str) {
        while let Some(number) = self.heartbeats.pop_due(now) {
            println!("heartbeat {number}, from the {who}");
            self.heartbeats.insert(now + HEARTBEAT, number + 1);
        }
    }
}

struct StandIn(Visitor<Engine>);

impl Task for StandIn {
    fn run(&self, now: Instant, _: bool) -> Next {
        if let Some(mut engine) = self.0.visit() {
            engine.tick(now, "helper");
        }
        Next::After(PERIOD)
    }
}

fn main() -> std::io::Result<()> {
    let mut engine = Engine::default();
    engine.heartbeats.insert(Instant::now(), 1);
    let (owner, visitor) = handoff(engine);
    let helper = Helper::spawn(Clock::system())?;
    let _stand_in = helper.add(Arc::new(StandIn(visitor)), None)?;

    println!("the owner polls");
    let end = Instant::now() + PHASE;
    while Instant::now() < end {
        // The closure runs about once a period, so timers cost the other entries nothing.
        let _engine = owner.enter(|engine, _| engine.tick(Instant::now(), "owner"));
    }

    println!("the owner goes away");
    std::thread::sleep(PHASE);
    drop(owner.enter(|_, why| println!("the owner is back: {why:?}")));
    Ok(())
}
