//! One metric over a run, thinned so that a long run takes little memory.

/// Points nearer than this share of the run so far would overlap in a picture.
const SPACING: f64 = 1.0 / 300.0;

/// Each point is a count of steps or seconds, and a value. The counts rise.
#[derive(Clone, Default)]
pub struct Series(Vec<(f64, f64)>);

impl Series {
    pub fn push(&mut self, now: f64, value: f64) {
        let points = &mut self.0;
        // After a crash the count steps back, and what came later no longer happened.
        points.truncate(points.partition_point(|&(count, _)| count < now));
        if let [.., (before, _), (last, _)] = points[..]
            && last - before < SPACING * last
        {
            points.pop();
        }
        points.push((now, value));
    }

    pub fn points(&self) -> &[(f64, f64)] {
        &self.0
    }
}
