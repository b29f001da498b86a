//! A sweep as an SVG chart: our speed over each rival's, by size, with a panel for each kind.

use std::path::Path;

use anyhow::{Context, Result};
use plotters::coord::Shift;
use plotters::prelude::*;

use super::cases::size_name;
use super::placement::Placement;
use super::stats::Summary;
use super::table::Row;

const PANEL: (u32, u32) = (340, 230);
const COLUMNS: usize = 3;
const FONT: &str = "sans-serif";
/// By placement, for the first rival and for the second.
const COLOURS: [[RGBColor; 2]; 2] = [
    [RGBColor(213, 94, 0), RGBColor(240, 180, 130)],
    [RGBColor(0, 114, 178), RGBColor(150, 200, 235)],
];

/// The rows of each kind must be neighbours, in the order of their sizes.
pub(super) fn draw(file: &Path, rows: &[Row]) -> Result<()> {
    let kinds: Vec<_> = rows.chunk_by(|a, b| a.case.kind == b.case.kind).collect();
    let lines = kinds.len().div_ceil(COLUMNS);
    let size = (COLUMNS as u32 * PANEL.0, lines as u32 * PANEL.1);
    let sheet = SVGBackend::new(file, size).into_drawing_area();
    sheet.fill(&WHITE)?;
    for (at, (area, rows)) in sheet.split_evenly((lines, COLUMNS)).iter().zip(kinds).enumerate() {
        panel(area, rows, at == 0)?;
    }
    sheet.present().with_context(|| format!("cannot write {}", file.display()))
}

/// Both axes are of exponents of two.
fn panel(area: &DrawingArea<SVGBackend<'_>, Shift>, rows: &[Row], has_legend: bool) -> Result<()> {
    let mut curves = Vec::new();
    for (placement, colours) in Placement::BOTH.into_iter().zip(COLOURS) {
        for (rival, (name, colour)) in rows[0].contenders[1..].iter().zip(colours).enumerate() {
            let point = |row: &Row| {
                let ratio = Summary::new(&row.rounds, Some(placement))?.ratios[rival];
                Some(((row.case.size as f64).log2(), ratio.log2()))
            };
            let points: Vec<_> = rows.iter().filter_map(point).collect();
            curves.push((format!("{name}, {}", placement.title()), colour, points));
        }
    }
    let heights = curves.iter().flat_map(|(.., points)| points).map(|&(_, height)| height);
    let highest = heights.fold(3.0, f64::max).ceil();
    let (first, last) = (rows[0].case, rows[rows.len() - 1].case);
    let sizes =
        f64::from(first.size.ilog2())..f64::from(last.size.ilog2().max(first.size.ilog2() + 1));
    let mut chart = ChartBuilder::on(area)
        .caption(format!("{} {}", first.transport.name(), first.kind), (FONT, 16))
        .margin(8)
        .margin_right(20)
        .x_label_area_size(20)
        .y_label_area_size(40)
        .build_cartesian_2d(sizes.clone(), -1.0..highest)?;
    chart
        .configure_mesh()
        .x_max_light_lines(0)
        .y_max_light_lines(0)
        .label_style((FONT, 12))
        .x_labels(6)
        .x_label_formatter(&|&exponent: &f64| size_name(exponent.exp2().round() as usize))
        .y_labels(highest as usize + 2)
        .y_label_formatter(&|&exponent: &f64| format!("{}x", exponent.exp2()))
        .draw()?;
    chart.draw_series(LineSeries::new([(sizes.start, 0.0), (sizes.end, 0.0)], BLACK))?;
    for (label, colour, points) in curves {
        let style = colour.stroke_width(2);
        let line = chart.draw_series(LineSeries::new(points, style))?;
        line.label(label).legend(move |(x, y)| PathElement::new([(x, y), (x + 20, y)], style));
    }
    if has_legend {
        let mut legend = chart.configure_series_labels();
        legend.position(SeriesLabelPosition::UpperLeft).label_font((FONT, 12)).draw()?;
    }
    Ok(())
}
