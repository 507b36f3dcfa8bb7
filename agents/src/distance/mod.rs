//! How far a policy's episodes are from the demonstrations, which needs no reward.

mod endings;
#[cfg(test)]
mod tests;

use understudy_common::message::Score;
use understudy_common::{Column, Done, History, RunSpec};
use understudy_model::{Archive, ArchiveError, Coverage, Encoder};

/// Nearest neighbours are found by brute force, among about this many states on each side, or
/// fewer if that would take more than this many multiplications.
const STATES_PER_SIDE: usize = 2_000;
const MOST_WORK: usize = 400_000_000;
const MOST_EPISODES: usize = 500;
/// A feature counts for at most this many standard deviations, so that one cannot decide alone.
const FEATURE_LIMIT: f64 = 10.0;
/// An episode's ending is its last state and the last one in this many before it. A lone state
/// would say little where the motion is a cycle.
const ENDING_PARTS: usize = 20;
/// The note in an archive that lists the number of rows of each stored array.
const ROWS: &str = "rows";
/// This note holds the steps of the shortest demonstration. Older archives lack it.
const SHORTEST: &str = "shortest";
/// This note holds the least distance of a fallen state. Older archives lack it too.
const FALL_DISTANCE: &str = "fall_distance";
/// Without this note, no termination is a failure.
const FAILURE_RADIUS: &str = "failure_radius";

/// The demonstrations' states, standardised, as a reference to measure episodes against.
pub struct Demonstrated {
    encoder: Encoder,
    episodes: Vec<States>,
    /// The steps of the shortest demonstration, or 0 if that is unknown.
    shortest: usize,
    /// A fallen state counts as at least this far away. It is 0 if falls cannot be told.
    fall_distance: f64,
    /// No termination this near the endings is a failure. It is infinite if none is punished.
    failure_radius: f64,
}

/// A sum of mean distances to the nearest neighbour, in standard deviations. Final states tell
/// whether a task was done, and the others how.
#[derive(Clone, Debug)]
pub struct Distance {
    /// The distance from each episode to the demonstrations.
    pub episodes: Vec<f64>,
    /// The distance from the demonstrations to the episodes, which is large if some are never
    /// approached.
    pub coverage: f64,
}

/// An even spread of one episode's states, and of its ending.
struct States {
    /// The episode's place among those that were given.
    episode: usize,
    spread: Column,
    /// The last row is the episode's last state.
    ending: Column,
}

impl Demonstrated {
    pub fn new(spec: &RunSpec, demos: &[History]) -> Self {
        let observations = demos.iter().map(|episode| &episode.observations[..]).collect();
        let encoder = Encoder::fit_to(&clipping(spec), &[observations], Coverage::Demonstrations);
        let shortest = demos.iter().map(History::len).min().unwrap_or(0);
        let episodes = States::of_each(demos, &encoder);
        // A file may only lack its flags, so it takes a shared length to show a time limit.
        let reach_time_limit =
            demos.len() > 1 && demos.iter().all(|demo| demo.len() == shortest && !terminates(demo));
        let judges = spec.settings.imitation.as_ref().is_none_or(|each| each.judge_endings);
        let fall_distance =
            if reach_time_limit && judges { typical_distance(&episodes) } else { 0.0 };
        let punishes = spec.settings.failure_penalty() > 0.0;
        let failure_radius =
            if punishes { endings::failure_radius(&episodes, demos) } else { f64::INFINITY };
        Self { encoder, episodes, shortest, fall_distance, failure_radius }
    }

    /// Makes the reference that [`Self::to_archive`] stored.
    pub fn load(spec: &RunSpec, archive: &Archive) -> Result<Self, ArchiveError> {
        let encoder = Encoder::load(&clipping(spec), archive)?;
        let width = encoder.features();
        let counts = archive.note::<String>(ROWS)?;
        let mut arrays = counts.split(' ').enumerate().map(|(index, rows)| {
            let shape = [rows.parse().unwrap_or(0), width];
            Ok(Column::new(width, archive.get(&format!("states.{index}"), &shape)?.to_vec()))
        });
        let mut episodes = Vec::new();
        while let (Some(spread), Some(ending)) = (arrays.next(), arrays.next()) {
            episodes.push(States { episode: episodes.len(), spread: spread?, ending: ending? });
        }
        let shortest = archive.note(SHORTEST).unwrap_or(0);
        let fall_distance = archive.note(FALL_DISTANCE).unwrap_or(0.0);
        let failure_radius = archive.note(FAILURE_RADIUS).unwrap_or(f64::INFINITY);
        Ok(Self { encoder, episodes, shortest, fall_distance, failure_radius })
    }

    pub fn to_archive(&self) -> Archive {
        let mut archive = Archive::default();
        self.encoder.save(&mut archive);
        let mut counts = Vec::new();
        let arrays = self.episodes.iter().flat_map(|states| [&states.spread, &states.ending]);
        for (index, array) in arrays.enumerate() {
            let shape = vec![array.rows(), array.width()];
            archive.insert(format!("states.{index}"), shape, array.values().to_vec());
            counts.push(array.rows().to_string());
        }
        archive.set_note(ROWS, counts.join(" "));
        archive.set_note(SHORTEST, self.shortest);
        archive.set_note(FALL_DISTANCE, self.fall_distance);
        archive.set_note(FAILURE_RADIUS, self.failure_radius);
        archive
    }

    /// Measures whole episodes, and takes none of them for a fall.
    pub fn distance(&self, played: &[History]) -> Distance {
        self.measure(played, &Vec::from_iter(played.iter().map(History::len)), |_| false)
    }

    /// Measures an evaluation by `samples`, an even spread of the steps of each of its episodes.
    ///
    /// A fall can end an episode while its state is still near the demonstrations', so the states
    /// alone would rank a policy that often falls above a steady one with another gait. A fall that
    /// is far already costs no more, or standing still would beat running.
    pub fn distance_of_evaluation(&self, samples: &[History], score: &Score) -> Distance {
        self.measure(samples, &score.episode_lengths, |episode| {
            let sample = &samples[episode];
            self.fall_distance > 0.0
                && terminates(sample)
                && score.episode_lengths.get(episode).is_some_and(|&steps| steps < self.shortest)
                && score.episode_successes.get(episode) != Some(&true)
                && !self.is_success(&sample.observations, sample.len())
        })
    }

    /// An episode that is shorter than every demonstration spends the missing steps in its last
    /// state. An early fall is then farther than a late one, and an early success loses nothing.
    fn measure(
        &self,
        samples: &[History],
        lengths: &[usize],
        falls: impl Fn(usize) -> bool,
    ) -> Distance {
        let played = States::of_each(samples, &self.encoder);
        let each = played.iter().map(|states| {
            let steps = lengths.get(states.episode).copied().unwrap_or(self.shortest);
            let missing = self.shortest.saturating_sub(steps) as f64 / self.shortest.max(1) as f64;
            let least = if falls(states.episode) { self.fall_distance } else { 0.0 };
            states.distance(self.episodes.iter(), missing, least)
        });
        let coverage = self.episodes.iter().map(|states| states.covered_by(&played));
        Distance { episodes: each.collect(), coverage: mean(coverage) }
    }

    /// The mean distance from one demonstration to the others, which a perfect copy of the
    /// demonstrator would have too. It is `None` for a lone demonstration.
    pub fn own_distance(&self) -> Option<f64> {
        let each = self.episodes.iter().enumerate().map(|(index, states)| {
            let others = self.episodes[..index].iter().chain(&self.episodes[index + 1..]);
            states.distance(others, 0.0, 0.0)
        });
        (self.episodes.len() > 1).then(|| mean(each))
    }
}

impl Distance {
    /// The mean distance from an episode to the demonstrations.
    pub fn outward(&self) -> f64 {
        mean(self.episodes.iter().copied())
    }

    /// The mean of both directions.
    pub fn mean(&self) -> f64 {
        self.outward().midpoint(self.coverage)
    }

    /// Whether it is below `other` by a fifth, and by two standard errors. Both must have played
    /// from the same start states.
    pub fn is_clearly_below(&self, other: &Self) -> bool {
        let pairs = self.episodes.iter().zip(&other.episodes);
        let gaps = Vec::from_iter(pairs.map(|(ours, theirs)| theirs - ours));
        let gap = mean(gaps.iter().copied());
        let variance = mean(gaps.iter().map(|each| (each - gap).powi(2)));
        let standard_error = (variance / (gaps.len() - 1).max(1) as f64).sqrt();
        gap > 2.0 * standard_error && self.mean() < 0.8 * other.mean()
    }
}

impl States {
    fn of_each(episodes: &[History], encoder: &Encoder) -> Vec<Self> {
        let budget = STATES_PER_SIDE.min((MOST_WORK / encoder.features().max(1)).isqrt()).max(1);
        let stride = episodes.len().div_ceil(MOST_EPISODES.min(budget)).max(1);
        let episodes = episodes.iter().enumerate().step_by(stride);
        let most = budget / episodes.len().max(1);
        let states = |(number, episode): (usize, &History)| {
            let steps = episode.len();
            let count = steps.min(most);
            let spread = (0..count).map(|index| (2 * index + 1) * steps / (2 * count));
            let tail = steps / ENDING_PARTS;
            let count = tail.min(most / 4);
            let ending = (0..count).map(|index| steps - tail + index * tail / count).chain([steps]);
            Self {
                episode: number,
                spread: encoder.observations(&episode.observations, &Vec::from_iter(spread)),
                ending: encoder.observations(&episode.observations, &Vec::from_iter(ending)),
            }
        };
        episodes.map(states).collect()
    }

    fn last(&self) -> &[f32] {
        self.ending.row(self.ending.rows() - 1)
    }

    /// The share `resting` of the episode's time counts as spent in its last state, which counts as
    /// at least `least` away.
    fn distance<'a>(
        &self,
        others: impl Iterator<Item = &'a Self> + Clone,
        resting: f64,
        least: f64,
    ) -> f64 {
        let to_all = |state| nearest(state, others.clone().flat_map(|other| rows(&other.spread)));
        let last = self.last();
        let to_ending = endings::to_ending(last, others.clone()).max(least);
        let moving = mean(rows(&self.spread).map(to_all));
        (1.0 - resting) * moving + resting * to_ending.min(to_all(last).max(least)) + to_ending
    }

    /// The distance from this demonstration's states, and again from its ending's, to any played
    /// state. The played endings alone would be too few, and in a gait they share one phase.
    fn covered_by(&self, played: &[Self]) -> f64 {
        let all = || played.iter().flat_map(|other| rows(&other.spread).chain(rows(&other.ending)));
        let from = |states: &Column| mean(rows(states).map(|state| nearest(state, all())));
        from(&self.spread) + from(&self.ending)
    }
}

/// Describes the run with inputs that are clipped as distances need, whatever its networks do.
fn clipping(spec: &RunSpec) -> RunSpec {
    let mut spec = spec.clone();
    spec.settings.network.input_limit = FEATURE_LIMIT;
    spec
}

/// The root mean square distance between two unrelated states, which follows from the variances.
fn typical_distance(episodes: &[States]) -> f64 {
    let states = Vec::from_iter(episodes.iter().flat_map(|each| rows(&each.spread)));
    let variance = |feature: usize| {
        let values = states.iter().map(|state| f64::from(state[feature]));
        let centre = mean(values.clone());
        mean(values.map(|value| (value - centre).powi(2)))
    };
    let features = states.first().map_or(0, |state| state.len());
    (2.0 * (0..features).map(variance).sum::<f64>()).sqrt()
}

fn terminates(episode: &History) -> bool {
    !episode.is_empty() && episode.done(episode.len() - 1) == Done::Terminated
}

fn rows(states: &Column) -> impl ExactSizeIterator<Item = &[f32]> {
    states.values().chunks_exact(states.width())
}

/// The Euclidean distance from `state` to the nearest of `others`.
fn nearest<'a>(state: &[f32], others: impl Iterator<Item = &'a [f32]>) -> f64 {
    let each = others.map(|other| squared_distance(state, other));
    f64::from(each.fold(f32::INFINITY, f32::min)).sqrt()
}

/// The sum is kept in several lanes, so that the compiler can vectorise it.
pub(crate) fn squared_distance(first: &[f32], second: &[f32]) -> f32 {
    const LANES: usize = 8;
    let (first_blocks, first_rest) = first.as_chunks::<LANES>();
    let (second_blocks, second_rest) = second.as_chunks::<LANES>();
    let mut sum: f32 = first_rest.iter().zip(second_rest).map(|(a, b)| (a - b) * (a - b)).sum();
    if !first_blocks.is_empty() {
        let mut lanes = [0.0; LANES];
        for (a, b) in first_blocks.iter().zip(second_blocks) {
            (0..LANES).for_each(|lane| lanes[lane] += (a[lane] - b[lane]) * (a[lane] - b[lane]));
        }
        sum += lanes.iter().sum::<f32>();
    }
    sum
}

fn mean(values: impl ExactSizeIterator<Item = f64>) -> f64 {
    let count = values.len() as f64;
    values.sum::<f64>() / count
}
