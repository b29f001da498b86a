//! A sweep as an SVG chart, with a panel for each test.

use std::path::Path;

use anyhow::{Context, Result};
use plotters::coord::Shift;
use plotters::prelude::*;

use super::cases::{Case, size_name};
use super::stats::Summary;

const PANEL: (u32, u32) = (480, 320);
const FONT: &str = "sans-serif";

type Rate = fn(&Summary) -> Option<f64>;

const CURVES: [(&str, RGBColor, u32, Rate); 4] = [
    ("No library", RGBColor(160, 160, 160), 1, |summary| summary.mark.map(|mark| mark.rate)),
    ("UCX, default", RGBColor(0, 114, 178), 2, |summary| Some(summary.default.rate)),
    ("UCX, tuned", RGBColor(86, 180, 233), 2, |summary| Some(summary.tuned.rate)),
    ("Ours", RGBColor(213, 94, 0), 3, |summary| Some(summary.ours)),
];

/// The points of each test must be neighbours, in the order of their sizes.
pub(super) fn draw(file: &Path, title: &str, points: &[(Case, Summary)]) -> Result<()> {
    let tests: Vec<_> = points.chunk_by(|a, b| a.0.test == b.0.test).collect();
    let rows = tests.len().div_ceil(2);
    let sheet = SVGBackend::new(file, (2 * PANEL.0, rows as u32 * PANEL.1)).into_drawing_area();
    sheet.fill(&WHITE)?;
    for (area, points) in sheet.split_evenly((rows, 2)).iter().zip(tests) {
        panel(area, title, points)?;
    }
    sheet.present().with_context(|| format!("cannot write {}", file.display()))
}

/// Sizes are by their exponents. So are latencies, which span six decades.
fn panel(
    area: &DrawingArea<SVGBackend<'_>, Shift>,
    title: &str,
    points: &[(Case, Summary)],
) -> Result<()> {
    let (first, last) = (points[0].0, points[points.len() - 1].0);
    let curve = |rate: Rate| {
        points.iter().filter_map(move |(case, summary)| {
            let (rate, size) = (rate(summary)?, case.size as f64);
            let height = if case.is_latency() {
                (1e6 / rate).log10()
            } else {
                rate * size / f64::from(1 << 30)
            };
            Some((case.size.ilog2(), height))
        })
    };
    let heights = || CURVES.iter().flat_map(|&(.., rate)| curve(rate)).map(|(_, height)| height);
    let (lowest, highest) = (heights().fold(0.0, f64::min), heights().fold(0.0, f64::max));
    let mut chart = ChartBuilder::on(area)
        .caption(format!("{}: {title}", first.test), (FONT, 18))
        .margin(12)
        .margin_right(24)
        .x_label_area_size(24)
        .y_label_area_size(56)
        .build_cartesian_2d(
            first.size.ilog2()..last.size.ilog2().max(first.size.ilog2() + 1),
            lowest.floor()..highest.ceil(),
        )?;
    let height_name = |&height: &f64| match first.is_latency() {
        true => format!("{:.*}", (-height).ceil().max(0.0) as usize, 10_f64.powf(height)),
        false => format!("{height}"),
    };
    chart
        .configure_mesh()
        // With none, plotters overflows on an axis of integers.
        .x_max_light_lines(1)
        .y_max_light_lines(0)
        .label_style((FONT, 13))
        .x_labels(7)
        .x_label_formatter(&|&exponent| size_name(1 << exponent))
        .y_labels(8)
        .y_label_formatter(&height_name)
        .y_desc(if first.is_latency() { "µs; lower is better" } else { "GiB/s; higher is better" })
        .draw()?;
    for (name, colour, width, rate) in CURVES {
        let style = colour.stroke_width(width);
        let line = chart.draw_series(LineSeries::new(curve(rate), style))?;
        line.label(name).legend(move |(x, y)| PathElement::new([(x, y), (x + 20, y)], style));
    }
    let mut legend = chart.configure_series_labels();
    Ok(legend.position(SeriesLabelPosition::UpperLeft).label_font((FONT, 13)).draw()?)
}
