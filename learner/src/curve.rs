//! Draws a run's learning curve as SVG.

use std::error::Error;
use std::io::BufRead;

use plotters::prelude::*;
use serde::Deserialize;

use crate::Series;

const COLOURS: [RGBColor; 3] =
    [RGBColor(170, 190, 215), RGBColor(20, 80, 170), RGBColor(210, 110, 0)];

/// A run's returns over time. Each point is a count of steps and a mean return.
#[derive(Default)]
pub(crate) struct Curve {
    training: Series,
    evaluation: Series,
}

/// The fields that the curve needs from a line of `metrics.jsonl`.
#[derive(Deserialize)]
struct Line {
    env_steps: f64,
    #[serde(default)]
    cloned_steps: f64,
    train_return: Option<f64>,
    mean_return: Option<f64>,
}

impl Curve {
    /// Rebuilds the curve from `metrics.jsonl`. A line that a crash cut short adds no point.
    pub(crate) fn read(metrics: impl BufRead) -> Self {
        let mut curve = Self::default();
        metrics.split(b'\n').map_while(Result::ok).for_each(|line| curve.add(&line));
        curve
    }

    pub(crate) fn add(&mut self, line: &[u8]) {
        let Ok(Line { env_steps, cloned_steps, train_return, mean_return }) =
            serde_json::from_slice(line)
        else {
            return;
        };
        let now = env_steps + cloned_steps;
        for (points, value) in
            [(&mut self.training, train_return), (&mut self.evaluation, mean_return)]
        {
            value.into_iter().for_each(|value| points.push(now, value));
        }
    }

    pub(crate) fn to_svg(
        &self,
        env: &str,
        demo_return: Option<f64>,
    ) -> Result<String, Box<dyn Error>> {
        let points = || self.training.points().iter().chain(self.evaluation.points());
        let end = points().map(|&(steps, _)| steps).fold(1.0, f64::max);
        let returns = || points().map(|&(_, value)| value).chain(demo_return);
        let low = returns().reduce(f64::min).unwrap_or(0.0);
        let high = returns().reduce(f64::max).unwrap_or(0.0);
        let margin = if high > low { (high - low) / 20.0 } else { low.abs().max(1.0) / 20.0 };
        let demonstrations: Vec<_> =
            demo_return.into_iter().flat_map(|value| [(0.0, value), (end, value)]).collect();

        let mut svg = String::new();
        let area = SVGBackend::with_string(&mut svg, (800, 480)).into_drawing_area();
        area.fill(&WHITE)?;
        let mut chart = ChartBuilder::on(&area)
            .caption(env, ("sans-serif", 22))
            .margin(20)
            .margin_right(45)
            .x_label_area_size(45)
            .y_label_area_size(70)
            .build_cartesian_2d(0.0..end, low - margin..high + margin)?;
        chart
            .configure_mesh()
            .max_light_lines(0)
            .x_labels(8)
            .x_label_formatter(&|steps| format!("{steps:.0}"))
            .label_style(("sans-serif", 15))
            .x_desc("steps")
            .y_desc("mean return")
            .draw()?;
        let names = ["training", "evaluation", "demonstrations"];
        let series = [self.training.points(), self.evaluation.points(), &demonstrations]
            .into_iter()
            .zip(names);
        for ((points, name), colour) in
            series.zip(COLOURS).filter(|((points, _), _)| !points.is_empty())
        {
            let style = colour.stroke_width(2);
            let line = LineSeries::new(points.iter().copied(), style);
            chart
                .draw_series(line.point_size(if points.len() == 1 { 3 } else { 0 }))?
                .label(name)
                .legend(move |(x, y)| PathElement::new([(x, y), (x + 20, y)], style));
        }
        chart
            .configure_series_labels()
            .position(SeriesLabelPosition::LowerRight)
            .label_font(("sans-serif", 15))
            .background_style(WHITE.mix(0.8))
            .draw()?;
        area.present()?;
        drop((chart, area));
        Ok(svg)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_crash_rewinds_the_curve_and_a_long_run_is_thinned() {
        let line = |steps, value| format!("{{\"env_steps\":{steps},\"mean_return\":{value}}}\n");
        let metrics = [line(10, 1), line(20, 2), line(30, 3), "{\"env\n".into(), line(20, 4)];
        let mut curve = Curve::read(metrics.concat().as_bytes());
        assert_eq!(curve.evaluation.points(), [(10.0, 1.0), (20.0, 4.0)]);
        (21..=100_000).for_each(|steps| curve.add(line(steps, 5).as_bytes()));
        assert!(
            curve.evaluation.points().len() < 2_500
                && curve.evaluation.points().ends_with(&[(1e5, 5.0)])
        );
    }

    #[test]
    fn an_empty_curve_draws_and_its_title_stays_text() {
        let svg = Curve::default().to_svg("<script>", Some(3.0)).unwrap();
        assert!(svg.contains("&lt;script&gt;") && svg.contains("demonstrations"), "{svg}");
    }
}
