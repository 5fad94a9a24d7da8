//! Resident memory over jobs.

use std::path::Path;

use plotters::prelude::*;

use super::Sample;

pub fn draw(path: &Path, with_hooks: &[Sample], without_hooks: &[Sample]) -> anyhow::Result<()> {
    let point = |sample: &Sample| {
        (
            sample.jobs as f64,
            sample.footprint.resident_bytes as f64 / f64::from(1 << 20),
        )
    };
    let (jobs, mebibytes) = with_hooks
        .iter()
        .chain(without_hooks)
        .map(point)
        .fold((10.0, 1.0), |(x, y), (jobs, size)| (jobs.max(x), size.max(y)));

    let canvas = SVGBackend::new(path, (720, 320)).into_drawing_area();
    canvas.fill(&WHITE)?;
    let mut chart = ChartBuilder::on(&canvas)
        .margin(16)
        .x_label_area_size(40)
        .y_label_area_size(56)
        .build_cartesian_2d((1.0..jobs).log_scale(), 0.0..mebibytes * 1.05)?;
    let whole = |value: &f64| format!("{value:.0}");
    let mut mesh = chart.configure_mesh();
    mesh.x_desc("jobs in one process")
        .y_desc("resident memory, MiB")
        .x_label_formatter(&whole)
        .y_label_formatter(&whole);
    mesh.label_style(("sans-serif", 15))
        .max_light_lines(0)
        .y_labels(6)
        .draw()?;

    for (label, samples, color) in [
        ("without hooks", without_hooks, RGBColor(213, 94, 0)),
        ("with hooks", with_hooks, RGBColor(0, 114, 178)),
    ] {
        if !samples.is_empty() {
            let line = chart.draw_series(LineSeries::new(samples.iter().map(point), color.stroke_width(3)))?;
            line.label(label)
                .legend(move |(x, y)| PathElement::new([(x, y), (x + 20, y)], color.stroke_width(3)));
        }
    }
    chart
        .configure_series_labels()
        .position(SeriesLabelPosition::UpperRight)
        .label_font(("sans-serif", 15))
        .background_style(WHITE)
        .draw()?;
    Ok(canvas.present()?)
}
