use std::sync::atomic::AtomicBool;

use super::*;

fn span(n: usize) -> Span {
    Span::new(n * 1000, n + 1).unwrap()
}

fn replay<const N: usize>(log: &Log<N>, from: u64) -> Result<Vec<Span>, Lost> {
    let mut spans = Vec::new();
    log.replay(from..log.count(), |span| spans.push(span)).map(|()| spans)
}

#[test]
fn exactly_the_capacity_is_remembered() {
    let log = Log::<4>::new();
    (0..6).for_each(|n| log.append(span(n)));
    assert_eq!(replay(&log, 2), Ok((2..6).map(span).collect()));
    assert_eq!(replay(&log, 1), Err(Lost));
    assert_eq!(log.replay(1..2, |_| ()), Err(Lost));
}

#[test]
fn a_stalled_writer_costs_reports_but_never_falsifies_one() {
    let log = Log::<2>::new();
    let stalled = log.count.fetch_add(1, Relaxed);
    assert_eq!(replay(&log, 0), Err(Lost));
    (1..3).for_each(|n| log.append(span(n)));
    log.write(stalled, span(0));
    assert_eq!(replay(&log, 1), Ok(vec![span(1), span(2)]));
}

#[test]
fn a_writer_never_waits_for_one_that_is_inside_its_entry() {
    let log = Log::<2>::new();
    (0..2).for_each(|n| log.append(span(n)));
    log.entry(0).version.store(finished(0) - 1, Relaxed);
    log.append(span(2));
    log.entry(0).version.store(finished(0), Relaxed);
    assert_eq!(replay(&log, 2), Err(Lost));
    (3..5).for_each(|n| log.append(span(n)));
    assert_eq!(replay(&log, 3), Ok(vec![span(3), span(4)]));
}

#[test]
fn racing_writers_never_tear_a_report() {
    let (log, stop) = (Log::<4>::new(), AtomicBool::new(false));
    let mut seen = Vec::new();
    thread::scope(|scope| {
        for first in 0..2 {
            let numbers = (first..1000).step_by(2).cycle();
            let numbers = numbers.take_while(|_| !stop.load(Relaxed));
            scope.spawn(|| numbers.for_each(|n| log.append(span(n))));
        }
        while seen.len() < 20_000 {
            seen.extend(replay(&log, log.count().saturating_sub(3)).unwrap_or_default());
        }
        stop.store(true, Relaxed);
    });
    assert_eq!(seen.iter().find(|found| **found != span(found.start() / 1000)), None);
}
