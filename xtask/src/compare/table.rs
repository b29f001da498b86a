//! The results as Markdown.

use super::cases::Case;
use super::placement::Placement;
use super::stats::{Round, Summary, geometric_mean};

const LEGEND: &str = "Rates are medians. Each ratio is the median of the rounds' ratios: above 1, the first \
                      contender is faster. A round in which the CPUs moved counts only under \"any\".";

/// All that was measured of one case.
pub(super) struct Row {
    pub(super) case: Case,
    pub(super) contenders: Vec<&'static str>,
    pub(super) rounds: Vec<Round>,
    /// The most bytes that each contender had, in a job of many ranks.
    pub(super) shared_memory: Vec<f64>,
}

impl Row {
    pub(super) fn new(case: Case, contenders: &[&'static str]) -> Self {
        let shared_memory = vec![0.0; contenders.len()];
        Self { case, contenders: contenders.to_vec(), rounds: Vec::new(), shared_memory }
    }

    /// A line for each placement that was measured, or else one for all rounds.
    fn render(&self) -> String {
        let placed = Placement::BOTH.into_iter().filter_map(|placement| {
            Some((placement.title(), Summary::new(&self.rounds, Some(placement))?))
        });
        let mut summaries: Vec<_> = placed.collect();
        if summaries.is_empty() {
            summaries.extend(Summary::new(&self.rounds, None).map(|summary| ("any", summary)));
        }
        let line = |(title, summary): (&str, Summary)| {
            let figures = summary.rates.iter().zip(&self.shared_memory).map(|(&rate, &bytes)| {
                let mib = bytes / f64::from(1 << 20);
                self.case.show(rate)
                    + &if mib > 0.0 { format!(", {mib:.0} MiB") } else { String::new() }
            });
            let front = [self.case.name(), title.to_owned(), summary.rounds.to_string()];
            cells(front.into_iter().chain(figures).chain(summary.ratios.iter().map(ratio)))
        };
        summaries.into_iter().map(line).collect()
    }
}

fn cells(texts: impl Iterator<Item = String>) -> String {
    format!("| {} |\n", texts.collect::<Vec<_>>().join(" | "))
}

fn ratio(ratio: &f64) -> String {
    if *ratio < 0.995 { format!("**{ratio:.2}**") } else { format!("{ratio:.2}") }
}

fn header(front: [&str; 3], figures: &[&str], rivals: &[&str]) -> String {
    let titles = front.iter().chain(figures).map(|&title| title.to_owned());
    let rule = format!("|---|---|{}\n", "--:|".repeat(1 + figures.len() + rivals.len()));
    cells(titles.chain(rivals.iter().map(|rival| format!("vs {rival}")))) + &rule
}

/// All rows have the same contenders.
pub(super) fn render(rows: &[Row]) -> String {
    let contenders = &rows[0].contenders;
    let mut text = header(["Case", "Placement", "Rounds"], contenders, &contenders[1..]);
    text.extend(rows.iter().map(Row::render));
    text + &format!("\n{LEGEND}\n")
}

/// The geometric means of the ratios, by transport and placement.
pub(super) fn render_means(rows: &[Row]) -> String {
    let rivals = &rows[0].contenders[1..];
    let mut text = header(["Geometric mean", "Placement", "Cases"], &[], rivals);
    for rows in rows.chunk_by(|a, b| a.case.transport == b.case.transport) {
        for placement in Placement::BOTH {
            let summaries =
                rows.iter().filter_map(|row| Summary::new(&row.rounds, Some(placement)));
            let summaries: Vec<_> = summaries.collect();
            if summaries.is_empty() {
                continue;
            }
            let mean = |rival: usize| {
                let ratios: Vec<_> = summaries.iter().map(|it| it.ratios[rival]).collect();
                ratio(&geometric_mean(&ratios))
            };
            let count = format!("{} of {}", summaries.len(), rows.len());
            let front = [rows[0].case.transport.name(), placement.title().to_owned(), count];
            text += &cells(front.into_iter().chain((0..rivals.len()).map(mean)));
        }
    }
    text
}
