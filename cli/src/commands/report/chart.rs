//! Draws one figure of several groups as SVG: a line for each mean, and a band over its seeds.

use anyhow::Result;
use plotters::prelude::*;

const SIZE: (u32, u32) = (480, 280);
/// A line has at most this many points.
const POINTS: usize = 200;
/// These are Okabe and Ito's colours, which stay apart under colour blindness.
const COLOURS: [RGBColor; 7] = [
    RGBColor(0, 114, 178),
    RGBColor(213, 94, 0),
    RGBColor(0, 158, 115),
    RGBColor(204, 121, 167),
    RGBColor(230, 159, 0),
    RGBColor(86, 180, 233),
    RGBColor(0, 0, 0),
];
/// Values are drawn within this size, because the axes need a range that is finite.
const LARGEST: f64 = 1e30;

/// The mean, lowest and highest value among a group's runs, at one count of steps or seconds.
#[derive(Debug, PartialEq)]
pub(super) struct Spread {
    at: f64,
    mean: f64,
    low: f64,
    high: f64,
}

pub(super) fn colour(group: usize) -> RGBColor {
    COLOURS[group % COLOURS.len()]
}

/// Combines runs, each interpolated between its own points and absent beyond them.
pub(super) fn band(runs: &[&[(f64, f64)]]) -> Vec<Spread> {
    let mut places = Vec::from_iter(runs.iter().copied().flatten().map(|&(at, _)| at));
    places.sort_by(f64::total_cmp);
    places.dedup();
    // Seeds start and end a little apart, and a band of fewer runs would jump there.
    let span = places.last().map_or(0.0, |last| last - places[0]);
    let value_at = |points: &[(f64, f64)], at: f64| {
        let next = points.partition_point(|&(own, _)| own < at);
        match (next.checked_sub(1).map(|before| points[before]), points.get(next)) {
            (Some((start, from)), Some(&(end, to))) => {
                Some(from + (to - from) * (at - start) / (end - start))
            }
            (Some((own, value)), None) | (None, Some(&(own, value))) => {
                ((own - at).abs() <= span / 20.0).then_some(value)
            }
            (None, None) => None,
        }
    };
    let kept = places.iter().rev().step_by(places.len().div_ceil(POINTS).max(1)).rev();
    let spreads = kept.map(|&at| {
        let values = runs.iter().filter_map(|points| value_at(points, at));
        let values = Vec::from_iter(values.map(|value| value.clamp(-LARGEST, LARGEST)));
        Spread {
            at: at.clamp(0.0, LARGEST),
            mean: values.iter().sum::<f64>() / values.len() as f64,
            low: values.iter().copied().fold(LARGEST, f64::min),
            high: values.iter().copied().fold(-LARGEST, f64::max),
        }
    });
    spreads.collect()
}

/// Draws a band for each group, and a grey line at each of `references`. No user's text is in it.
pub(super) fn draw(
    bands: &[Vec<Spread>],
    references: &[f64],
    unit: &'static str,
) -> Result<String> {
    let spreads = || bands.iter().flatten();
    let references = references.iter().map(|value| value.clamp(-LARGEST, LARGEST));
    let end = spreads().map(|each| each.at).fold(1.0, f64::max);
    let low = spreads().map(|each| each.low).chain(references.clone()).fold(LARGEST, f64::min);
    let high = spreads().map(|each| each.high).chain(references.clone()).fold(low, f64::max);
    let is_flat = high - low <= 1e-6 * high.abs();
    let margin = if is_flat { high.abs().max(1.0) } else { high - low } / 20.0;

    let mut svg = String::new();
    let area = SVGBackend::with_string(&mut svg, SIZE).into_drawing_area();
    let mut chart = ChartBuilder::on(&area)
        .margin(10)
        .margin_right(24)
        .x_label_area_size(40)
        .y_label_area_size(56)
        .build_cartesian_2d(0.0..end, low - margin..high + margin)?;
    chart
        .configure_mesh()
        .max_light_lines(0)
        .bold_line_style(BLACK.mix(0.08))
        .x_labels(6)
        .y_labels(6)
        .x_label_formatter(&tick)
        .y_label_formatter(&tick)
        .label_style(("sans-serif", 15))
        .x_desc(unit)
        .draw()?;
    for value in references {
        let style = BLACK.mix(0.5).stroke_width(2);
        chart.draw_series(DashedLineSeries::new([(0.0, value), (end, value)], 6, 5, style))?;
    }
    for (group, band) in bands.iter().enumerate().filter(|(_, band)| !band.is_empty()) {
        if band.iter().any(|each| each.low < each.high) {
            let upper = band.iter().map(|each| (each.at, each.high));
            let outline = upper.chain(band.iter().rev().map(|each| (each.at, each.low)));
            chart.draw_series([Polygon::new(Vec::from_iter(outline), colour(group).mix(0.2))])?;
        }
        let means = band.iter().map(|each| (each.at, each.mean));
        let line = LineSeries::new(means, colour(group).stroke_width(2));
        chart.draw_series(line.point_size(if band.len() == 1 { 3 } else { 0 }))?;
    }
    area.present()?;
    drop((chart, area));
    Ok(svg)
}

/// Writes a round number briefly, such as 0.25, 40k or 1.5M.
fn tick(value: &f64) -> String {
    // Single precision drops the noise that stepping between ticks leaves.
    let short = |value: f64| value as f32 + 0.0;
    match value.abs() {
        0.0..1e-12 => "0".to_owned(),
        1e-4..1e4 => short(*value).to_string(),
        1e4..1e6 => format!("{}k", short(value / 1e3)),
        1e6..1e9 => format!("{}M", short(value / 1e6)),
        _ => format!("{:e}", short(*value)),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_band_interpolates_each_run_and_leaves_out_one_that_has_ended() {
        let found = band(&[&[(0.0, 0.0), (10.0, 10.0), (20.0, 0.0)], &[(0.0, 4.0), (5.0, 1.0)]]);
        let expected = [
            (0.0, 2.0, 0.0, 4.0),
            (5.0, 3.0, 1.0, 5.0),
            (10.0, 10.0, 10.0, 10.0),
            (20.0, 0.0, 0.0, 0.0),
        ];
        assert_eq!(found, expected.map(|(at, mean, low, high)| Spread { at, mean, low, high }));
    }

    #[test]
    fn flat_lone_and_huge_values_draw() {
        for points in
            [&[(0.0, 0.0)][..], &[(1.0, 5.0), (2.0, 5.0)], &[(0.0, -1e308), (1e308, 1e308)]]
        {
            assert!(draw(&[band(&[points])], &[], "steps").unwrap().contains("steps"));
        }
    }
}
