//! A figure against size, as an SVG with logarithmic axes.

use super::judge::Spread;
use super::model::{Contender, Size};
use anyhow::Result;
use plotters::prelude::*;
use std::path::Path;

/// One contender's figure at each size.
pub struct Line {
    pub contender: Contender,
    pub label: String,
    pub points: Vec<(usize, f64)>,
}

/// Okabe and Ito's colours, which colour-blind readers can tell apart.
fn colour(contender: Contender) -> RGBColor {
    match contender {
        Contender::Rust => RGBColor(0, 114, 178),
        Contender::Provider(_) => RGBColor(86, 180, 233),
        Contender::Fabric("tcp") => RGBColor(213, 94, 0),
        Contender::Fabric(_) => RGBColor(230, 159, 0),
        Contender::Mpi("muslin") => RGBColor(204, 121, 167),
        Contender::Mpi(_) => BLACK,
        _ => RGBColor(0, 158, 115),
    }
}

/// Draws the points that logarithmic axes can show, unless there are none.
pub fn draw(path: &Path, title: &str, lines: &[Line]) -> Result<()> {
    let shown = |line: &Line| -> Vec<(f64, f64)> {
        let points = line.points.iter().filter(|&&(size, value)| size > 0 && value > 0.0);
        points.map(|&(size, value)| ((size as f64).log2(), value)).collect()
    };
    let (powers, values) = lines.iter().flat_map(shown).unzip();
    let Some((powers, values)) = Spread::of(powers).zip(Spread::of(values)) else { return Ok(()) };

    let area = SVGBackend::new(path, (800, 480)).into_drawing_area();
    area.fill(&WHITE)?;
    let mut chart = ChartBuilder::on(&area)
        .caption(title, ("sans-serif", 22))
        .margin(20)
        .x_label_area_size(30)
        .y_label_area_size(60)
        .build_cartesian_2d(
            powers.min - 0.5..powers.max + 0.5,
            (values.min / 1.5..values.max * 1.5).log_scale(),
        )?;
    chart
        .configure_mesh()
        .max_light_lines(0)
        .label_style(("sans-serif", 15))
        .x_labels(13)
        .x_label_formatter(&|power| Size(power.exp2().round() as usize).to_string())
        .y_label_formatter(&|value| format!("{}", (value * 100.0).round() / 100.0))
        .draw()?;
    for line in lines.iter().filter(|line| !line.points.is_empty()) {
        let style = colour(line.contender).filled().stroke_width(2);
        chart
            .draw_series(LineSeries::new(shown(line), style).point_size(3))?
            .label(&line.label)
            .legend(move |(x, y)| PathElement::new([(x, y), (x + 20, y)], style));
    }
    chart
        .configure_series_labels()
        .position(SeriesLabelPosition::UpperLeft)
        .label_font(("sans-serif", 15))
        .background_style(WHITE.mix(0.8))
        .draw()?;
    area.present()?;
    eprintln!("Plotted {}.", path.display());
    Ok(())
}
