//! Tells whether an episode that stops has succeeded or failed, by the demonstrations' endings.

use understudy_common::{Column, History};

use super::{Demonstrated, States, nearest, rows, terminates};

/// A success is at most this share as far from the demonstrations' endings as from their beginnings.
const SUCCESS_RATIO: f64 = 0.6;
/// A state is on the demonstrations' path if it is at most this share as far from it as from its end.
const ON_PATH_RATIO: f64 = 0.25;
/// A failure is this many times as far from the demonstrations' endings as any of theirs is from
/// the others. At 1, a tenth of Acrobot's successes would be failures, and at 2 none is.
const FAILURE_MARGIN: f64 = 2.0;
/// Fewer terminations do not show how much they vary.
const FEWEST_TERMINATIONS: usize = 3;

impl Demonstrated {
    /// Whether an episode that stops at this row has got where the demonstrations were going.
    pub fn is_success(&self, observations: &[Column], row: usize) -> bool {
        let state = self.encoder.observations(observations, &[row]);
        self.arrives(state.values(), to_ending(state.values(), self.episodes.iter()))
    }

    /// Whether a termination at this row is to be punished by `imitation.failure_penalty`.
    pub fn is_failure(&self, observations: &[Column], row: usize) -> bool {
        if self.failure_radius.is_infinite() {
            return false;
        }
        let state = self.encoder.observations(observations, &[row]);
        let to_ending = to_ending(state.values(), self.episodes.iter());
        to_ending > self.failure_radius && !self.arrives(state.values(), to_ending)
    }

    /// A state must be within a deviation of the endings, and clearly nearer those than the first thirds.
    /// Demonstrations that arrive early and wait have no such place, so it may instead lie on their
    /// path, clearly nearer their endings than their starts. A fall lies on no path of theirs.
    fn arrives(&self, state: &[f32], to_ending: f64) -> bool {
        let to_first = |count: fn(usize) -> usize| {
            let spreads = self.episodes.iter().map(|each| &each.spread);
            nearest(state, spreads.flat_map(|spread| rows(spread).take(count(spread.rows()))))
        };
        let is_on_path = || to_first(|all| all) < ON_PATH_RATIO * to_ending;
        to_ending <= (state.len() as f64).sqrt()
            && (to_ending < SUCCESS_RATIO * to_first(|all| all.div_ceil(3))
                || (to_ending < SUCCESS_RATIO * to_first(|_| 1) && is_on_path()))
    }
}

/// Returns the distance from the endings beyond which a termination may be a failure. It is large
/// where they vary, as when the goal moves, so that a new kind of success is not punished.
pub(super) fn failure_radius(episodes: &[States], demos: &[History]) -> f64 {
    let ended = episodes.iter().filter(|own| terminates(&demos[own.episode]));
    if ended.clone().count() < FEWEST_TERMINATIONS {
        return f64::INFINITY;
    }
    let distances = ended.map(|own| {
        to_ending(own.last(), episodes.iter().filter(|other| other.episode != own.episode))
    });
    FAILURE_MARGIN * distances.fold(0.0, f64::max)
}

pub(super) fn to_ending<'a>(state: &[f32], demos: impl Iterator<Item = &'a States>) -> f64 {
    nearest(state, demos.flat_map(|each| rows(&each.ending)))
}

#[cfg(test)]
mod tests {
    use understudy_common::{Done, Space, Spaces};

    use super::*;
    use crate::bc::Cloning;
    use crate::default_spec;
    use crate::dqn::Dqn;

    /// The demonstrations walk from x = 0 to x = 1 within 0.01 of the line y = 0, and then wait.
    #[test]
    fn only_a_stop_where_the_demonstrations_were_going_is_a_success() {
        let spaces = Spaces::new(Space::vector(&[-9.0; 2], &[9.0; 2]), Space::Discrete(1));
        let spec = default_spec("test", spaces.clone(), &Cloning, true);
        for steps in [40, 200] {
            let walk = |y: f32| {
                let mut episode = History::new(&spaces);
                for step in 0..=steps {
                    episode.observations[0].push(&[step.min(40) as f32 / 40.0, y]);
                }
                episode.dones.push(&vec![0u8; steps]);
                episode
            };
            let reference = Demonstrated::new(&spec, &[-0.01, 0.0, 0.01].map(walk));
            let stops = [[0.9f32, 0.0], [0.4, 0.0], [1.0, 0.1], [3.0, 0.0]];
            let judged =
                stops.map(|stop| reference.is_success(&[Column::new(2, stop.to_vec())], 0));
            assert_eq!(judged, [true, false, false, false], "{steps}");
        }
    }

    /// Each demonstration walks from 0 to its goal, and terminates there.
    #[test]
    fn failures_are_told_only_from_three_demonstrations_that_end_alike() {
        let spaces = Spaces::new(Space::vector(&[-9.0], &[9.0]), Space::Discrete(1));
        let mut spec = default_spec("test", spaces.clone(), &Dqn, true);
        let mut failures = |goals: &[f32], penalty| {
            let demos = Vec::from_iter(goals.iter().map(|goal| {
                let mut episode = History::new(&spaces);
                (0..=10u8).for_each(|step| {
                    episode.observations[0].push(&[goal * f32::from(step) / 10.0])
                });
                episode.dones.push(&[Done::No as u8; 9]);
                episode.dones.push(&[Done::Terminated as u8]);
                episode
            }));
            spec.settings.imitation.as_mut().unwrap().failure_penalty = penalty;
            let stored = Demonstrated::new(&spec, &demos).to_archive();
            let reference = Demonstrated::load(&spec, &stored).unwrap();
            [1f32, 0.1].map(|stop| reference.is_failure(&[Column::new(1, vec![stop])], 0))
        };
        assert_eq!(failures(&[0.9, 1.0, 1.1], 3.0), [false, true]);
        assert_eq!(failures(&[0.9, 1.0, 1.1], 0.0), [false, false]);
        assert_eq!(failures(&[1.0, 1.1], 3.0), [false, false]);
        assert_eq!(failures(&[0.6, 1.0, 1.5], 3.0), [false, false]);
    }
}
