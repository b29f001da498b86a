//! Contenders that take turns every few milliseconds, so that all see the same machine.

use std::time::{Duration, Instant};

use anyhow::{Context, Result};

use super::cases::Case;
use super::contender::{Contender, Entry};
use super::placement::Placement;
use super::stats::Round;
use super::table::Row;

/// A case stops after this long in all, once it has a few rounds.
const SLOW_CASE: Duration = Duration::from_secs(5);
const FEW_ROUNDS: usize = 3;
/// How many rounds of a case run before the next case. A placement can last for minutes, so each case should get
/// some rounds from all of the time.
const VISIT: usize = 4;

/// Runs `rounds` rounds of each case. All have the same job.
pub(super) fn compare(mut entries: Vec<Entry>, cases: &[Case], rounds: usize) -> Result<Vec<Row>> {
    let names: Vec<_> = entries.iter().map(|entry| entry.name).collect();
    let mut rows: Vec<_> =
        cases.iter().map(|&case| (Row::new(case, &names), Duration::ZERO)).collect();
    for done in (0..rounds).step_by(VISIT) {
        let wanted = rounds.min(done + VISIT);
        if rows.iter().all(|(row, spent)| has_enough(row, wanted, *spent)) {
            break;
        }
        // New jobs for each pass: where a job's pages happen to lie changes its latency by a tenth.
        let start = |entry| Contender::start(entry, cases[0].ranks);
        let mut contenders = entries.iter_mut().map(start).collect::<Result<Vec<_>>>()?;
        for (row, spent) in &mut rows {
            visit(&mut contenders, row, wanted, spent).with_context(|| row.case.name())?;
        }
        contenders.into_iter().try_for_each(Contender::finish)?;
    }
    Ok(rows.into_iter().map(|(row, _)| row).collect())
}

fn has_enough(row: &Row, wanted: usize, spent: Duration) -> bool {
    row.rounds.len() >= wanted || row.rounds.len() >= FEW_ROUNDS && spent > SLOW_CASE
}

fn visit(
    contenders: &mut [Contender],
    row: &mut Row,
    wanted: usize,
    spent: &mut Duration,
) -> Result<()> {
    if has_enough(row, wanted, *spent) {
        return Ok(());
    }
    let count = |placement| row.rounds.iter().filter(|it| it.placement == Some(placement)).count();
    Placement::BOTH.into_iter().min_by_key(|&it| count(it)).map_or(Ok(()), Placement::seek)?;
    contenders.iter_mut().try_for_each(|contender| contender.prepare(&row.case))?;
    while !has_enough(row, wanted, *spent) {
        let start = Instant::now();
        let mut placement = Some(Placement::now()?);
        let mut rates = vec![0.0; contenders.len()];
        for turn in 0..contenders.len() {
            let at = (row.rounds.len() + turn) % contenders.len();
            rates[at] = contenders[at].turn(&row.case)?;
            if placement != Some(Placement::now()?) {
                placement = None;
            }
            // Idle rings shrink, so this must follow a turn at once.
            if row.case.ranks > 2 {
                row.shared_memory[at] = contenders[at].shared_memory()?.max(row.shared_memory[at]);
            }
        }
        row.rounds.push(Round { placement, rates });
        *spent += start.elapsed();
    }
    Ok(())
}
