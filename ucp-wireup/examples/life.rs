//! The life of an endpoint whose peer stops answering, on a clock that this program moves.

use std::time::{Duration, Instant};

use ucp_wireup::{Event, Machine};

fn main() {
    let (start, second) = (Instant::now(), Duration::from_secs(1));
    let mut endpoint = Machine::connecting(Some(start + 5 * second));
    let mut feed = |event: Event, now: Instant| {
        let action = endpoint.handle(event, now);
        println!("{:?}: {action:?}, now {:?}", now - start, endpoint.state());
        endpoint.deadline()
    };

    feed(Event::Connected, start);
    let mut due = feed(Event::Close(Some(start + 3 * second)), start);
    feed(Event::ProbeDue, start + second);
    while let Some(now) = due {
        due = feed(Event::Timer, now);
    }
    feed(Event::Drained { lost_sends: true }, start + 3 * second);
    println!("the close reports {:?}", endpoint.outcome());
}
