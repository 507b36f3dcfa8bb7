//! How far a policy's episodes are from the demonstrations, which needs no reward.

use understudy_common::{Column, History, RunSpec};
use understudy_model::{Coverage, Encoder};

/// Nearest neighbours are found by brute force, among about this many states on each side.
const STATES_PER_SIDE: usize = 2_000;
const MOST_EPISODES: usize = 500;
/// A feature counts for at most this many standard deviations, so that one cannot decide alone.
const FEATURE_LIMIT: f32 = 10.0;

/// The demonstrations' states, standardised, as a reference to measure episodes against.
pub struct Demonstrated {
    encoder: Encoder,
    episodes: Vec<States>,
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

/// An even spread of one episode's states, and its last.
struct States {
    spread: Column,
    last: Column,
}

impl Demonstrated {
    pub fn new(spec: &RunSpec, demos: &[History]) -> Self {
        let observations = demos.iter().map(|episode| &episode.observations[..]).collect();
        let encoder = Encoder::fit_to(spec, &[observations], Coverage::Demonstrations);
        Self { episodes: States::of_each(demos, &encoder), encoder }
    }

    pub fn distance(&self, played: &[History]) -> Distance {
        let played = States::of_each(played, &self.encoder);
        Distance {
            episodes: played.iter().map(|states| states.distance(self.episodes.iter())).collect(),
            coverage: mean(self.episodes.iter().map(|states| states.distance(played.iter()))),
        }
    }

    /// The mean distance from one demonstration to the others, which a perfect copy of the
    /// demonstrator would have too. It is `None` for a lone demonstration.
    pub fn own_distance(&self) -> Option<f64> {
        let each = self.episodes.iter().enumerate().map(|(index, states)| {
            states.distance(self.episodes[..index].iter().chain(&self.episodes[index + 1..]))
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
        let episodes = episodes.iter().step_by(episodes.len().div_ceil(MOST_EPISODES).max(1));
        let most = STATES_PER_SIDE / episodes.len().max(1);
        let states = |episode: &History| {
            let encode = |rows: &[usize]| {
                let mut states = encoder.observations(&episode.observations, rows);
                for value in states.values_mut::<f32>() {
                    *value = value.clamp(-FEATURE_LIMIT, FEATURE_LIMIT);
                }
                states
            };
            let count = episode.len().min(most);
            let rows = (0..count).map(|index| (2 * index + 1) * episode.len() / (2 * count));
            Self { spread: encode(&Vec::from_iter(rows)), last: encode(&[episode.len()]) }
        };
        episodes.map(states).collect()
    }

    fn distance<'a>(&self, others: impl Iterator<Item = &'a Self> + Clone) -> f64 {
        let to_all = |state| nearest(state, others.clone().flat_map(|other| rows(&other.spread)));
        let lasts = others.clone().map(|other| other.last.values());
        mean(rows(&self.spread).map(to_all)) + nearest(self.last.values(), lasts)
    }
}

fn rows(states: &Column) -> impl ExactSizeIterator<Item = &[f32]> {
    states.values().chunks_exact(states.width())
}

/// The Euclidean distance from `state` to the nearest of `others`.
fn nearest<'a>(state: &[f32], others: impl Iterator<Item = &'a [f32]>) -> f64 {
    let squared = |other: &[f32]| state.iter().zip(other).map(|(a, b)| (a - b) * (a - b)).sum();
    f64::from(others.map(squared).fold(f32::INFINITY, f32::min)).sqrt()
}

fn mean(values: impl ExactSizeIterator<Item = f64>) -> f64 {
    let count = values.len() as f64;
    values.sum::<f64>() / count
}

#[cfg(test)]
mod tests {
    use understudy_common::{Space, Spaces};

    use super::*;
    use crate::bc::Cloning;
    use crate::default_spec;

    fn spaces() -> Spaces {
        Spaces::new(Space::vector(&[-1e3], &[1e3]), Space::Discrete(1))
    }

    /// An episode of one step, between two positions.
    fn episode(from: f32, to: f32, reward: f32) -> History {
        let mut episode = History::new(&spaces());
        episode.observations[0].push(&[from, to]);
        episode.rewards.push(&[reward]);
        episode.dones.push(&[1u8]);
        episode
    }

    /// The demonstrations' positions have a mean of 0 and a deviation of 2.5.
    #[test]
    fn distances_have_their_known_values_whatever_the_rewards() {
        let demos = [episode(-2.5, 2.5, 0.0), episode(2.5, -2.5, 0.0)];
        let reference = Demonstrated::new(&default_spec("test", spaces(), &Cloning, true), &demos);
        assert_eq!(reference.own_distance(), Some(4.0));
        assert_eq!(reference.distance(&demos).mean(), 0.0);
        for reward in [0.0, 1e6] {
            let found = reference.distance(&[episode(-2.5, 5.0, reward)]);
            assert_eq!(found.episodes, [1.0]);
            assert_eq!(found.coverage, 3.0);
        }
    }

    #[test]
    fn luck_in_a_few_episodes_is_no_clear_gain() {
        let distance = |episodes: &[f64]| Distance { episodes: episodes.to_vec(), coverage: 1.0 };
        let incumbent = distance(&[2.0, 2.1, 9.0, 1.9]);
        assert!(!distance(&[2.1, 2.0, 2.0, 2.0]).is_clearly_below(&incumbent));
        assert!(distance(&[1.0, 1.0, 7.5, 1.0]).is_clearly_below(&incumbent));
        assert!(!distance(&[1.9, 2.0, 8.9, 1.8]).is_clearly_below(&incumbent));
    }
}
