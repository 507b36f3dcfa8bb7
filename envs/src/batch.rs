//! Runs a built-in environment, or its controller, over a batch of rows.

use understudy_common::{ABSENT, Column, DType, Done, Spaces};

use crate::canvas::Canvas;
use crate::checks::{check_reset, check_step};
use crate::numpy_random::NumpyRandom;
use crate::rules::{Rules, Snapshot};
use crate::{Controller, EnvError, Environments, Picture, Timestep};

/// Copies of a built-in environment, stepped in turn on the caller's thread.
pub(crate) struct Batch<R: Rules> {
    id: &'static str,
    rules: R,
    spaces: Spaces,
    /// An environment has no episode before its first reset.
    episodes: Vec<Option<Episode<R::State>>>,
    timestep: Timestep,
}

/// The state and elapsed steps of one copy.
struct Episode<State> {
    state: State,
    steps: usize,
}

/// The scripted controller of a built-in environment.
pub(crate) struct Scripted<R> {
    pub(crate) rules: R,
    pub(crate) blank: Vec<Column>,
}

impl<R: Rules> Batch<R> {
    pub(crate) fn new(id: &'static str, rules: R, count: usize) -> Self {
        let spaces = rules.spaces();
        let mut timestep = Timestep::before_reset(&spaces, count, R::LIVES);
        if R::SHAPED {
            timestep.shaped_rewards.clone_from(&timestep.rewards);
        }
        Self { id, rules, spaces, episodes: (0..count).map(|_| None).collect(), timestep }
    }

    fn write_timestep(&mut self, index: usize, reward: f32, done: Done) {
        let rows = index * self.spaces.seats..(index + 1) * self.spaces.seats;
        if let Some(Episode { state, steps }) = &self.episodes[index] {
            self.rules.observe(state, *steps, &mut self.timestep, rows.start);
        }
        self.timestep.rewards[rows.clone()].fill(reward);
        self.timestep.dones[rows].fill(done);
    }
}

impl<R: Rules> Environments for Batch<R> {
    fn spaces(&self) -> &Spaces {
        &self.spaces
    }

    fn reset(&mut self, starts: &[(usize, u64)]) -> Result<(), EnvError> {
        check_reset(self.episodes.len(), starts)?;
        for &(index, seed) in starts {
            let state = self.rules.start(NumpyRandom::new(seed));
            self.episodes[index] = Some(Episode { state, steps: 0 });
            self.write_timestep(index, 0.0, Done::No);
        }
        Ok(())
    }

    fn step_only(&mut self, envs: &[usize], actions: &[Column]) -> Result<(), EnvError> {
        check_step(self.id, &self.spaces, &self.timestep, envs, actions)?;
        for &index in envs {
            let Some(episode) = &mut self.episodes[index] else { continue };
            let outcome = self.rules.step(&mut episode.state, actions, index * self.spaces.seats);
            episode.steps += 1;
            let done = if outcome.terminated {
                Done::Terminated
            } else if episode.steps >= self.rules.max_steps() {
                Done::Truncated
            } else {
                Done::No
            };
            self.write_timestep(index, outcome.reward as f32, done);
        }
        Ok(())
    }

    fn timestep(&self) -> &Timestep {
        &self.timestep
    }

    fn snapshot(&self, env: usize) -> Option<Vec<u8>> {
        let Episode { state, steps } =
            self.episodes.get(env)?.as_ref().filter(|_| R::State::WORDS > 0)?;
        Some(
            [*steps as u64]
                .into_iter()
                .chain(state.to_words())
                .flat_map(u64::to_le_bytes)
                .collect(),
        )
    }

    fn restore(&mut self, env: usize, snapshot: &[u8]) -> Result<(), EnvError> {
        check_reset(self.episodes.len(), &[(env, 0)])?;
        let ([steps, words @ ..], []) = snapshot.as_chunks() else {
            return Err(EnvError::Snapshot);
        };
        let state =
            R::State::from_words(&Vec::from_iter(words.iter().copied().map(u64::from_le_bytes)));
        let steps = self.rules.max_steps().min(u64::from_le_bytes(*steps) as usize);
        self.episodes[env] = Some(Episode { state: state.ok_or(EnvError::Snapshot)?, steps });
        self.write_timestep(env, 0.0, Done::No);
        Ok(())
    }

    fn draw(&mut self) -> Result<Picture, EnvError> {
        let first =
            self.episodes.iter().flatten().next().ok_or(EnvError::NeedsReset { index: 0 })?;
        let mut canvas = Canvas::new();
        self.rules.draw(&first.state, &mut canvas);
        Ok(canvas.into_picture(R::FRAME_SECONDS))
    }
}

impl<R: Rules> Controller for Scripted<R> {
    fn act(&mut self, timestep: &Timestep) -> Result<Vec<Column>, EnvError> {
        let mut actions = self.blank.clone();
        (0..timestep.dones.len()).for_each(|row| self.rules.control(timestep, row, &mut actions));
        let is_stuck = actions[0].dtype() == DType::I32 && actions[0].values().contains(&ABSENT);
        if is_stuck { Err(EnvError::NoMove) } else { Ok(actions) }
    }

    fn best_moves(&self, timestep: &Timestep, row: usize) -> Vec<usize> {
        self.rules.best_moves(timestep, row)
    }
}

#[cfg(test)]
mod tests {
    use understudy_common::Space;

    use super::*;
    use crate::rules::Outcome;
    use crate::tasks::{Pendulum, Task, TaskRules};

    /// Shows its step count, pays 1 a step, and terminates on action 1.
    struct Counter;

    impl Snapshot for f64 {}

    impl Task for Counter {
        const ID: &'static str = "Counter";
        const MAX_STEPS: usize = 2;
        const FRAME_SECONDS: f64 = 1.0;
        type State = f64;
        type Action = i32;

        fn spaces() -> Spaces {
            Spaces::new(Space::vector(&[0.0], &[2.0]), Space::Discrete(2))
        }

        fn start(_: &mut NumpyRandom) -> f64 {
            0.0
        }

        fn step(count: &mut f64, action: i32) -> Outcome {
            *count += 1.0;
            Outcome { reward: 1.0, terminated: action == 1 }
        }

        fn observe(&count: &f64) -> impl AsRef<[f64]> + use<> {
            [count]
        }

        fn control(_: &[f32]) -> i32 {
            0
        }

        fn draw(_: &f64, _: &mut Canvas) {}
    }

    fn two_counters() -> Batch<TaskRules<Counter>> {
        let mut batch = Batch::new("Counter", TaskRules::default(), 2);
        batch.reset(&[(0, 0), (1, 0)]).unwrap();
        batch
    }

    fn choices(actions: &[i32]) -> [Column; 1] {
        [Column::new(1, actions.to_vec())]
    }

    #[test]
    fn termination_wins_over_the_time_limit_and_the_last_observation_stays() {
        let mut batch = two_counters();
        batch.step(&choices(&[0, 0])).unwrap();
        batch.step(&choices(&[0, 1])).unwrap();
        assert_eq!(batch.timestep.dones, [Done::Truncated, Done::Terminated]);
        assert_eq!(batch.timestep.observations[0].values::<f32>(), [2.0, 2.0]);
    }

    #[test]
    fn a_reset_restarts_only_its_own_row_and_clock() {
        let mut batch = two_counters();
        batch.step(&choices(&[0, 1])).unwrap();
        batch.reset(&[(1, 0)]).unwrap();
        assert_eq!(batch.timestep.observations[0].values::<f32>(), [1.0, 0.0]);
        assert_eq!(batch.timestep.rewards, [1.0, 0.0]);
        batch.step(&choices(&[0, 0])).unwrap();
        assert_eq!(batch.timestep.dones, [Done::Truncated, Done::No]);
    }

    #[test]
    fn new_and_ended_environments_refuse_to_step() {
        let refusal =
            Batch::new("Counter", TaskRules::<Counter>::default(), 2).step(&choices(&[0, 0]));
        assert!(matches!(refusal, Err(EnvError::NeedsReset { index: 0 })));
        let mut batch = two_counters();
        batch.step(&choices(&[0, 1])).unwrap();
        assert!(matches!(batch.step(&choices(&[0, 0])), Err(EnvError::NeedsReset { index: 1 })));
    }

    #[test]
    fn bad_requests_are_refused_and_change_nothing() {
        let mut batch = two_counters();
        let before = batch.timestep.clone();
        for actions in [&[][..], &choices(&[0]), &[Column::new(1, vec![0.0f32; 2])]] {
            assert!(matches!(batch.step(actions), Err(EnvError::ActionLayout { .. })));
        }
        assert_eq!(
            batch.step(&choices(&[0, 2])).unwrap_err().to_string(),
            "the action for environment 1 is 2, but Counter takes Discrete(2)"
        );
        assert!(matches!(batch.reset(&[(2, 0)]), Err(EnvError::NoSuchIndex { .. })));
        assert_eq!(batch.timestep, before);

        let mut pendulum = Batch::new("Pendulum", TaskRules::<Pendulum>::default(), 1);
        pendulum.reset(&[(0, 0)]).unwrap();
        let refusal = pendulum.step(&[Column::new(1, vec![f32::NAN])]);
        assert!(matches!(refusal, Err(EnvError::IllegalAction { .. })));
    }
}
