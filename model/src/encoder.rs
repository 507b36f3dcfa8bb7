//! Turns observations and actions into network inputs. Every path into a network goes through here,
//! so a discriminator cannot tell demonstrations from experience by their scaling.

use understudy_common::{Column, DType, Space, Spaces};

use crate::convolution::Image;
use crate::{Archive, ArchiveError};

const MEAN: &str = "normalizer.mean";
const DEVIATION: &str = "normalizer.std";
/// A feature that varies less than this is constant, and is left unscaled.
const SMALLEST_DEVIATION: f64 = 1e-6;

#[derive(Clone, Debug)]
pub struct Encoder {
    observation: Features,
    action: Features,
}

/// A space flattened, with discrete parts one-hot, and each feature as `(x - centre) / spread`.
#[derive(Clone, Debug)]
struct Features {
    /// For each column that is discrete, the number of choices of each of its values.
    choices: Vec<Vec<usize>>,
    centre: Vec<f32>,
    spread: Vec<f32>,
}

impl Encoder {
    /// Leaves observations as they are, and scales continuous actions to [-1, 1].
    pub fn new(spaces: &Spaces) -> Self {
        let mut action = Features::new(&spaces.action);
        let mut start = 0;
        for (_, part) in spaces.action.parts() {
            if let Space::Box(bounds) = part {
                for (index, (low, high)) in bounds.low.iter().zip(&bounds.high).enumerate() {
                    action.centre[start + index] = low.midpoint(*high);
                    action.spread[start + index] = ((high - low) / 2.0).max(f32::MIN_POSITIVE);
                }
            }
            start += part.features();
        }
        Self { observation: Features::new(&spaces.observation), action }
    }

    /// Also standardises observations. Each source is a list of runs of observations, and the sources
    /// count equally whatever their sizes. One-hot features stay as they are, since a rare one would
    /// be blown up, and an image has one scale for all its pixels.
    pub fn fit(spaces: &Spaces, sources: &[Vec<&[Column]>]) -> Self {
        let mut encoder = Self::new(spaces);
        let width = encoder.observation_width();
        let (mut means, mut squares) = (vec![0.0; width], vec![0.0; width]);
        for source in sources {
            let count: usize = source.iter().map(|columns| columns[0].rows()).sum();
            let weight = 1.0 / (count * sources.len()) as f64;
            for columns in source {
                for row in 0..columns[0].rows() {
                    let features = encoder.observations(columns, &[row]);
                    let row = features.values::<f32>();
                    for ((mean, square), &value) in means.iter_mut().zip(&mut squares).zip(row) {
                        *mean += weight * f64::from(value);
                        *square += weight * f64::from(value).powi(2);
                    }
                }
            }
        }
        let mut start = 0;
        for (_, part) in spaces.observation.parts() {
            let range = start..start + part.features();
            for (moments, neutral) in [(&mut means, 0.0), (&mut squares, 1.0)] {
                let moments = &mut moments[range.clone()];
                if Image::of(part).is_some() {
                    moments.fill(moments.iter().sum::<f64>() / range.len() as f64);
                } else if !part.choices().is_empty() {
                    moments.fill(neutral);
                }
            }
            start = range.end;
        }
        for (index, (mean, square)) in means.into_iter().zip(squares).enumerate() {
            let deviation = (square - mean * mean).max(0.0).sqrt();
            let varies = deviation > SMALLEST_DEVIATION * mean.abs().max(1.0);
            encoder.observation.centre[index] = mean as f32;
            encoder.observation.spread[index] = if varies { deviation as f32 } else { 1.0 };
        }
        encoder
    }

    pub fn load(spaces: &Spaces, archive: &Archive) -> Result<Self, ArchiveError> {
        let mut encoder = Self::new(spaces);
        let shape = [encoder.observation_width()];
        encoder.observation.centre = archive.get(MEAN, &shape)?.to_vec();
        encoder.observation.spread = archive.get(DEVIATION, &shape)?.to_vec();
        Ok(encoder)
    }

    pub fn save(&self, archive: &mut Archive) {
        let shape = vec![self.observation_width()];
        archive.insert(MEAN.to_owned(), shape.clone(), self.observation.centre.clone());
        archive.insert(DEVIATION.to_owned(), shape, self.observation.spread.clone());
    }

    pub fn observations(&self, columns: &[Column], rows: &[usize]) -> Column {
        self.observation.encode(columns, rows)
    }

    pub(crate) fn actions(&self, columns: &[Column], rows: &[usize]) -> Column {
        self.action.encode(columns, rows)
    }

    /// Continuous actions clamped to [-1, 1], and back in the environment's units.
    pub fn decode_actions(&self, mut actions: Vec<f32>) -> Column {
        let Features { centre, spread, .. } = &self.action;
        for (action, (centre, spread)) in actions.iter_mut().zip(centre.iter().zip(spread).cycle())
        {
            *action = centre + spread * action.clamp(-1.0, 1.0);
        }
        Column::new(centre.len(), actions)
    }

    /// The log of the factor by which [`Self::decode_actions`] stretches volumes.
    pub fn log_action_scale(&self) -> f32 {
        self.action.spread.iter().map(|spread| spread.ln()).sum()
    }

    /// Each observation row and, if there are actions, its action row, followed by `spare` zeros.
    pub(crate) fn pairs(
        &self,
        observations: (&[Column], &[usize]),
        actions: Option<(&[Column], &[usize])>,
        spare: usize,
    ) -> Column {
        let split = self.observation_width();
        let width = split + actions.map_or(0, |_| self.action.centre.len()) + spare;
        let mut values = vec![0.0; observations.1.len() * width];
        self.observation.write(observations.0, observations.1, &mut values, width, 0);
        if let Some((columns, rows)) = actions {
            self.action.write(columns, rows, &mut values, width, split);
        }
        Column::new(width, values)
    }

    /// The centres and the spreads.
    pub(crate) fn observation_scale(&self) -> [&[f32]; 2] {
        [&self.observation.centre, &self.observation.spread]
    }

    pub(crate) fn action_scale(&self) -> [&[f32]; 2] {
        [&self.action.centre, &self.action.spread]
    }

    fn observation_width(&self) -> usize {
        self.observation.centre.len()
    }
}

impl Features {
    fn new(space: &Space) -> Self {
        let choices = space.parts().into_iter().map(|(_, part)| part.choices().to_vec());
        let width = space.features();
        Self { choices: choices.collect(), centre: vec![0.0; width], spread: vec![1.0; width] }
    }

    fn encode(&self, columns: &[Column], rows: &[usize]) -> Column {
        let width = self.centre.len();
        let mut values = vec![0.0; rows.len() * width];
        self.write(columns, rows, &mut values, width, 0);
        Column::new(width, values)
    }

    /// Writes into zeroed rows of `stride` numbers, from position `first` of each.
    fn write(
        &self,
        columns: &[Column],
        rows: &[usize],
        out: &mut [f32],
        stride: usize,
        first: usize,
    ) {
        let mut start = first;
        for (column, choices) in columns.iter().zip(&self.choices) {
            let targets = out.chunks_exact_mut(stride).map(|row| &mut row[start..]).zip(rows);
            let width = column.width();
            match (choices.first(), column.dtype()) {
                (Some(_), _) => targets.for_each(|(mut target, &row)| {
                    for (&value, &count) in column.row::<i32>(row).iter().zip(choices) {
                        target[value as usize] = 1.0;
                        target = &mut target[count..];
                    }
                }),
                (None, DType::F32) => copy(targets, column.values::<f32>(), width, |value| value),
                (None, DType::U8) => copy(targets, column.values::<u8>(), width, f32::from),
                (None, DType::I32) => {
                    copy(targets, column.values::<i32>(), width, |value| value as f32)
                }
            }
            start += if choices.is_empty() { width } else { choices.iter().sum() };
        }
        for row in out.chunks_exact_mut(stride) {
            for ((value, centre), spread) in
                row[first..].iter_mut().zip(&self.centre).zip(&self.spread)
            {
                *value = (*value - centre) / spread;
            }
        }
    }
}

fn copy<'a, T: Copy>(
    targets: impl Iterator<Item = (&'a mut [f32], &'a usize)>,
    values: &[T],
    width: usize,
    convert: impl Fn(T) -> f32,
) {
    for (target, row) in targets {
        for (target, &value) in target.iter_mut().zip(&values[row * width..][..width]) {
            *target = convert(value);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::convolution::tests::bytes;

    #[test]
    fn sources_count_equally_and_constants_stay_finite() {
        let spaces = Spaces::new(Space::vector(&[0.0; 2], &[200.0; 2]), Space::Discrete(2));
        let few = [Column::new(2, vec![90.0f32, 7.0])];
        let many = [Column::new(2, [110.0f32, 7.0].repeat(99))];
        let encoder = Encoder::fit(&spaces, &[vec![&few], vec![&many]]);
        assert_eq!(encoder.observations(&few, &[0]).values::<f32>(), [-1.0, 0.0]);
        assert_eq!(encoder.observations(&many, &[98]).values::<f32>(), [1.0, 0.0]);
    }

    #[test]
    fn an_image_has_one_scale_and_discrete_values_have_none() {
        let parts = [("a", Space::MultiDiscrete(vec![2, 3])), ("b", bytes(&[8, 8]))];
        let observation = Space::Dict(parts.map(|(name, part)| (name.to_owned(), part)).into());
        let columns = [Column::new(2, vec![1, 2]), Column::new(64, [10u8, 30].repeat(32))];
        let encoder =
            Encoder::fit(&Spaces::new(observation, Space::Discrete(2)), &[vec![&columns]]);
        let features = encoder.observations(&columns, &[0]);
        assert_eq!(features.values::<f32>()[..8], [0., 1., 0., 0., 1., -1., 1., -1.]);
    }

    #[test]
    fn actions_are_scaled_or_one_hot() {
        let observation = Space::vector(&[0.0], &[1.0]);
        let encoder = Encoder::new(&Spaces::new(
            observation.clone(),
            Space::vector(&[-2.0, 0.0], &[2.0, 10.0]),
        ));
        let actions = Column::new(2, vec![1.0f32, 0.0, -2.0, 7.5]);
        let scaled = encoder.actions(std::slice::from_ref(&actions), &[0, 1]);
        assert_eq!(scaled.values::<f32>(), [0.5, -1.0, -1.0, 0.5]);
        assert_eq!(encoder.decode_actions(scaled.values().to_vec()), actions);

        let encoder = Encoder::new(&Spaces::new(observation, Space::Discrete(3)));
        let one_hot = encoder.actions(&[Column::new(1, vec![2, 0])], &[1, 0]);
        assert_eq!(one_hot.values::<f32>(), [1.0, 0.0, 0.0, 0.0, 0.0, 1.0]);
    }
}
