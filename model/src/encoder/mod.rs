//! Turns observations and actions into network inputs. Every path into a network goes through here,
//! so a discriminator cannot tell demonstrations from experience by their scaling.

mod moments;
mod shifts;
mod upload;

use understudy_common::{Argument, Branch, Column, DType, RunSpec, Space, UnitList};
use understudy_kernels::parallel;

use self::moments::{standardize, widen_unbounded};
pub use self::shifts::{has_large_picture, shift_images};
use crate::heads::ActionScale;
use crate::{Archive, ArchiveError};

const MEAN: &str = "normalizer.mean";
const DEVIATION: &str = "normalizer.std";

/// Flattens and scales a run's observations and actions. It is saved with the networks it feeds.
#[derive(Clone, Debug)]
pub struct Encoder {
    /// Only the parts that the run's networks read are here.
    observation: Vec<Part>,
    pub(crate) action: Vec<Part>,
    pub(crate) units: Option<UnitList>,
}

/// How much of what a trained policy will see the samples for [`Encoder::fit_to`] cover.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Coverage {
    /// Random play covers little of it, so unbounded numbers get a wider scale than was sampled.
    RandomPlay,
    /// Demonstrations cover it, so their scale is used as it is.
    Demonstrations,
}

/// One column flattened, with discrete values one-hot, and each feature as `(x - centre) / spread`.
#[derive(Clone, Debug)]
pub(crate) struct Part {
    pub(crate) column: usize,
    /// The values of a part that is encoded one-hot.
    pub(crate) branches: Vec<Branch>,
    /// A coordinate also sets the features below its own, so that near points look alike.
    pub(crate) is_coordinate: bool,
    pub(crate) centre: Vec<f32>,
    pub(crate) spread: Vec<f32>,
    /// The features of floating-point values are clipped to this size, which may be infinite.
    pub(crate) limit: f32,
}

/// A part, and the rows of its column to encode.
type Source<'a> = (&'a Part, &'a [usize]);

impl Encoder {
    /// Leaves observations as they are, and scales continuous actions to [-1, 1].
    pub fn new(spec: &RunSpec) -> Self {
        let action =
            spec.spaces.action.parts().into_iter().enumerate().map(|(column, (_, space))| {
                let (Space::Box(bounds), true) = (space, space.is_continuous()) else {
                    let is_call = !spec.spaces.functions.is_empty();
                    let is_coordinate = is_call && column > 0 && Argument::Point.fills(column);
                    return Part { is_coordinate, ..Part::one_hot(column, space) };
                };
                let ActionScale { centre, spread } = ActionScale::of(bounds);
                Part { centre: centre.to_vec(), spread: spread.to_vec(), ..Part::new(column, 0) }
            });
        let limit = spec.settings.network.input_limit as f32;
        let observation = spec.inputs().into_iter().map(|(column, _, space)| {
            if !space.choices().is_empty() {
                return Part::one_hot(column, space);
            }
            let limit = if space.is_continuous() && limit > 0.0 { limit } else { f32::INFINITY };
            Part { limit, ..Part::new(column, space.features()) }
        });
        Self {
            observation: observation.collect(),
            action: action.collect(),
            units: spec.spaces.unit_list(),
        }
    }

    /// Makes an encoder that also standardises observations. Each source is a list of runs of
    /// observations, and the sources count equally whatever their sizes.
    pub fn fit_to(spec: &RunSpec, sources: &[Vec<&[Column]>], coverage: Coverage) -> Self {
        let mut encoder = Self::new(spec);
        for (part, (column, _, space)) in encoder.observation.iter_mut().zip(spec.inputs()) {
            if let Space::Box(bounds) = space {
                let units = encoder.units.filter(|units| units.vectors == column);
                (part.centre, part.spread) = standardize(space, column, units, sources);
                if coverage == Coverage::RandomPlay && units.is_none() {
                    widen_unbounded(bounds, &mut part.spread);
                }
            }
        }
        encoder
    }

    /// Makes the encoder that [`Self::save`] stored.
    pub fn load(spec: &RunSpec, archive: &Archive) -> Result<Self, ArchiveError> {
        let mut encoder = Self::new(spec);
        let shape = [width(&encoder.observation)];
        let mut centres = archive.get(MEAN, &shape)?;
        let mut spreads = archive.get(DEVIATION, &shape)?;
        for Part { centre, spread, .. } in &mut encoder.observation {
            for (ours, stored) in [(centre, &mut centres), (spread, &mut spreads)] {
                let (share, rest) = stored.split_at(ours.len());
                ours.copy_from_slice(share);
                *stored = rest;
            }
        }
        Ok(encoder)
    }

    pub fn save(&self, archive: &mut Archive) {
        let parts = self.observation.iter();
        let shape = vec![width(&self.observation)];
        let centres = parts.clone().flat_map(|part| &part.centre).copied().collect();
        archive.insert(MEAN.to_owned(), shape.clone(), centres);
        archive.insert(
            DEVIATION.to_owned(),
            shape,
            parts.flat_map(|part| &part.spread).copied().collect(),
        );
    }

    /// The number of features in an encoded observation.
    pub fn features(&self) -> usize {
        width(&self.observation)
    }

    /// Encodes `rows` with every part side by side, with zeros for the slots that hold no unit.
    pub fn observations(&self, columns: &[Column], rows: &[usize]) -> Column {
        self.side_by_side(columns, &[rows], None, 1)
    }

    /// Encodes each of `rows` and the row after it side by side.
    pub fn transitions(&self, columns: &[Column], rows: &[usize]) -> Column {
        let next = Vec::from_iter(rows.iter().map(|row| row + 1));
        self.side_by_side(columns, &[rows, &next], None, 1)
    }

    /// Appends the vector of the unit in one slot of one row.
    pub(crate) fn push_unit(
        &self,
        units: UnitList,
        columns: &[Column],
        (row, slot): (usize, usize),
        out: &mut Vec<f32>,
    ) {
        let Part { centre, spread, limit, .. } = self.part(units.vectors);
        let vector = &columns[units.vectors].row::<f32>(row)[slot * units.width..][..units.width];
        out.extend(
            vector
                .iter()
                .zip(centre)
                .zip(spread)
                .map(|((value, centre), spread)| ((value - centre) / spread).clamp(-limit, *limit)),
        );
    }

    /// Encodes actions one-hot, or scaled to [-1, 1]. An absent argument has no feature set.
    pub fn actions(&self, columns: &[Column], rows: &[usize]) -> Column {
        encode(&Vec::from_iter(self.action.iter().map(|part| (part, rows))), columns, None, 1)
    }

    /// Clamps continuous actions to [-1, 1], and converts them to the environment's units.
    pub fn decode_actions(&self, actions: Vec<f32>) -> Column {
        let scale = self.action_scale();
        scale.decode(actions, scale.width())
    }

    /// Returns the log of the factor by which [`Self::decode_actions`] stretches volumes.
    pub fn log_action_scale(&self) -> f32 {
        self.action_scale().log_volume()
    }

    /// Encodes the observations at each list of `rows`, and then copies `added`, on up to `cores`. If
    /// that has more rows, their observations are zeros.
    pub(crate) fn side_by_side(
        &self,
        columns: &[Column],
        rows: &[&[usize]],
        added: Option<&Column>,
        cores: usize,
    ) -> Column {
        let mut encoded = encode(&self.sources(rows), columns, added, cores);
        let Some(units) = self.units else { return encoded };
        let before = self.observation.iter().take_while(|part| part.column != units.vectors);
        let starts = (width(before)..).step_by(self.features());
        let stride = encoded.width();
        for (start, rows) in starts.zip(rows) {
            for (features, &row) in encoded.values_mut::<f32>().chunks_exact_mut(stride).zip(*rows)
            {
                let slots =
                    features[start..].chunks_exact_mut(units.width).zip(units.flags(columns, row));
                slots.filter(|(_, flag)| **flag == 0).for_each(|(slot, _)| slot.fill(0.0));
            }
        }
        encoded
    }

    fn sources<'a>(&'a self, rows: &[&'a [usize]]) -> Vec<Source<'a>> {
        let each = rows.iter().map(|&rows| self.observation.iter().map(move |part| (part, rows)));
        each.flatten().collect()
    }

    /// Returns the observation's part in this column. Panics unless the networks read it.
    pub(crate) fn part(&self, column: usize) -> &Part {
        self.observation.iter().find(|part| part.column == column).expect("the part is an input")
    }

    /// Returns the centre and spread of continuous actions.
    fn action_scale(&self) -> ActionScale {
        let Part { centre, spread, .. } = &self.action[0];
        ActionScale { centre: centre[..].into(), spread: spread[..].into() }
    }
}

impl Part {
    fn one_hot(column: usize, space: &Space) -> Self {
        Self { branches: space.branches(), ..Self::new(column, space.action_features()) }
    }

    fn new(column: usize, width: usize) -> Self {
        Self {
            column,
            branches: Vec::new(),
            is_coordinate: false,
            centre: vec![0.0; width],
            spread: vec![1.0; width],
            limit: f32::INFINITY,
        }
    }

    /// Writes one row's features into `out`, which must hold zeros.
    fn write(&self, columns: &[Column], row: usize, out: &mut [f32]) {
        let column = &columns[self.column];
        match (self.branches.first(), column.dtype()) {
            (Some(_), _) => {
                for branch in &self.branches {
                    if let Some(choice) = branch.choice(column, row) {
                        let first = if self.is_coordinate { 0 } else { choice };
                        out[branch.flags()][first..=choice].fill(1.0);
                    }
                }
            }
            (None, DType::F32) => self.scale(column.row::<f32>(row), out, |value| value),
            (None, DType::U8) => self.scale(column.row::<u8>(row), out, f32::from),
            (None, DType::I32) => self.scale(column.row::<i32>(row), out, |value| value as f32),
        }
    }

    fn scale<T: Copy>(&self, values: &[T], out: &mut [f32], convert: impl Fn(T) -> f32) {
        let scales = self.centre.iter().zip(&self.spread);
        for ((out, &value), (centre, spread)) in out.iter_mut().zip(values).zip(scales) {
            *out = ((convert(value) - centre) / spread).clamp(-self.limit, self.limit);
        }
    }
}

fn width<'a>(parts: impl IntoIterator<Item = &'a Part>) -> usize {
    parts.into_iter().map(|part| part.centre.len()).sum()
}

/// Encodes the sources side by side, and then copies `added`, which may have more rows.
fn encode(sources: &[Source], columns: &[Column], added: Option<&Column>, cores: usize) -> Column {
    let count =
        added.map_or_else(|| sources.first().map_or(0, |(_, rows)| rows.len()), Column::rows);
    let encoded = width(sources.iter().map(|&(part, _)| part));
    let stride = encoded + added.map_or(0, Column::width);
    let mut values = vec![0.0; count * stride];
    let share = parallel::job_size(count, values.len(), cores);
    let jobs = values.chunks_mut((share * stride).max(1)).zip((0..).step_by(share));
    parallel::map(jobs.collect(), |(values, top): (&mut [f32], usize)| {
        let mut start = 0;
        for (part, rows) in sources {
            for (out, &row) in values.chunks_exact_mut(stride).zip(rows.iter().skip(top)) {
                part.write(columns, row, &mut out[start..]);
            }
            start += part.centre.len();
        }
        if let Some(added) = added {
            for (out, row) in values.chunks_exact_mut(stride).zip(top..) {
                out[encoded..].copy_from_slice(added.row(row));
            }
        }
    });
    Column::new(stride, values)
}

#[cfg(test)]
mod tests {
    use understudy_common::Spaces;

    use super::*;
    use crate::layers::convolution::tests::bytes;
    use crate::test_spec;

    #[test]
    fn sources_count_equally_and_constants_stay_finite() {
        let spaces = Spaces::new(Space::vector(&[0.0; 2], &[1e4; 2]), Space::Discrete(2));
        let few = [Column::new(2, vec![90.0f32, 7.0])];
        let many = [Column::new(2, [110.0f32, 7.0].repeat(99))];
        let encoder =
            Encoder::fit_to(&test_spec(spaces), &[vec![&few], vec![&many]], Coverage::RandomPlay);
        assert_eq!(encoder.observations(&few, &[0]).values::<f32>(), [-1.0, 0.0]);
        assert_eq!(encoder.observations(&many, &[98]).values::<f32>(), [1.0, 0.0]);
    }

    #[test]
    fn random_play_leaves_room_for_an_unbounded_number() {
        let space =
            Space::vector(&[-1.0, f32::NEG_INFINITY, 0.0], &[1.0, f32::INFINITY, f32::INFINITY]);
        let seen = [Column::new(3, vec![0.25f32, 0.25, 1.0 / 512.0, -0.25, -0.25, 0.0])];
        let spec = test_spec(Spaces::new(space, Space::Discrete(2)));
        let encoder = Encoder::fit_to(&spec, &[vec![&seen]], Coverage::RandomPlay);
        assert_eq!(encoder.observations(&seen, &[0]).values::<f32>(), [1.0, 0.25, 1.0 / 16.0]);
    }

    #[test]
    fn an_image_has_one_scale_and_discrete_values_have_none() {
        let parts = [("a", Space::MultiDiscrete(vec![2, 3])), ("b", bytes(&[8, 8]))];
        let observation = Space::Dict(parts.map(|(name, part)| (name.to_owned(), part)).into());
        let columns = [Column::new(2, vec![1, 2]), Column::new(64, [10u8, 30].repeat(32))];
        let spec = test_spec(Spaces::new(observation, Space::Discrete(2)));
        let encoder = Encoder::fit_to(&spec, &[vec![&columns]], Coverage::RandomPlay);
        let features = encoder.observations(&columns, &[0]);
        assert_eq!(features.values::<f32>()[..8], [0., 1., 0., 0., 1., -1., 1., -1.]);
    }

    #[test]
    fn cores_share_a_large_batch_and_rows_past_the_observations_are_zeros() {
        let spec = test_spec(Spaces::new(bytes(&[300, 400]), Space::Discrete(2)));
        let columns = [Column::new(120_000, [[1u8; 120_000], [2; 120_000]].concat())];
        let added = Column::new(1, vec![5f32, 6.0, 7.0]);
        for cores in [1, 3] {
            let both = Encoder::new(&spec).side_by_side(
                &columns,
                &[&[0, 1], &[1, 0]],
                Some(&added),
                cores,
            );
            let found =
                [0, 1, 2].map(|row| [0, 239_999, 240_000].map(|at| both.row::<f32>(row)[at]));
            assert_eq!(found, [[1.0, 2.0, 5.0], [2.0, 1.0, 6.0], [0.0, 0.0, 7.0]]);
        }
    }

    #[test]
    fn a_wild_value_leaves_the_scale_alone_and_is_clipped() {
        let spaces = Spaces::new(Space::vector(&[-9.0; 2], &[9.0; 2]), Space::Discrete(2));
        let mut spec = test_spec(spaces);
        spec.settings.network.input_limit = 5.0;
        for wild in [1e4, -1e30, f32::MAX] {
            let mut seen = [Column::new(2, [0.5f32, 0.25, -0.5, 0.25].repeat(500))];
            seen[0].push(&[wild; 2]);
            let encoder = Encoder::fit_to(&spec, &[vec![&seen]], Coverage::Demonstrations);
            let features = encoder.observations(&seen, &[0, 1_000]).into_values::<f32>();
            assert_eq!(features, [1.0, 0.0, 5f32.copysign(wild), 5f32.copysign(wild)]);
        }
    }

    #[test]
    fn a_rare_flag_is_not_blown_up() {
        let spaces = Spaces::new(Space::bytes(&[1], 1), Space::Discrete(2));
        let flags = [Column::new(1, (0..10_000).map(|row| u8::from(row == 0)).collect())];
        let encoder = Encoder::fit_to(&test_spec(spaces), &[vec![&flags]], Coverage::RandomPlay);
        assert!((encoder.observations(&flags, &[0]).values::<f32>()[0] - 2.0).abs() < 1e-3);
    }

    #[test]
    fn actions_are_scaled_or_one_hot() {
        let observation = Space::vector(&[0.0], &[1.0]);
        let encoder = Encoder::new(&test_spec(Spaces::new(
            observation.clone(),
            Space::vector(&[-2.0, 0.0], &[2.0, 10.0]),
        )));
        let actions = Column::new(2, vec![1.0f32, 0.0, -2.0, 7.5]);
        let scaled = encoder.actions(std::slice::from_ref(&actions), &[0, 1]);
        assert_eq!(scaled.values::<f32>(), [0.5, -1.0, -1.0, 0.5]);
        assert_eq!(encoder.decode_actions(scaled.values().to_vec()), actions);

        let encoder = Encoder::new(&test_spec(Spaces::new(observation, Space::Discrete(3))));
        let one_hot = encoder.actions(&[Column::new(1, vec![2, 0])], &[1, 0]);
        assert_eq!(one_hot.values::<f32>(), [1.0, 0.0, 0.0, 0.0, 0.0, 1.0]);
    }
}
