//! Runs a task, or its controller, over a batch of rows.

use std::borrow::Cow;
use std::marker::PhantomData;

use understudy_common::{Column, DType, Done, Spaces};

use crate::canvas::Canvas;
use crate::checks::{check_reset, check_step};
use crate::numpy_random::NumpyRandom;
use crate::tasks::Task;
use crate::{Controller, EnvError, Environments, Picture, Timestep};

pub(crate) struct Batch<T: Task> {
    spaces: Spaces,
    episodes: Vec<Episode<T::State>>,
    timestep: Timestep,
}

#[derive(Clone, Default)]
struct Episode<State> {
    state: State,
    steps: usize,
}

impl<T: Task> Batch<T> {
    pub(crate) fn new(count: usize) -> Self {
        let spaces = T::spaces();
        let timestep = Timestep::before_reset(&spaces, count);
        Self { spaces, episodes: vec![Episode::default(); count], timestep }
    }

    fn show(&mut self, index: usize, reward: f32, done: Done) {
        let observation = T::observe(&self.episodes[index].state);
        let observation = observation.as_ref();
        let (column, start) = (&mut self.timestep.observations[0], index * observation.len());
        match column.dtype() {
            DType::U8 => store(observation, &mut column.values_mut()[start..], |value| value as u8),
            _ => store(observation, &mut column.values_mut()[start..], |value| value as f32),
        }
        self.timestep.rewards[index] = reward;
        self.timestep.dones[index] = done;
    }
}

impl<T: Task> Environments for Batch<T> {
    fn spaces(&self) -> &Spaces {
        &self.spaces
    }

    fn reset(&mut self, starts: &[(usize, u64)]) -> Result<(), EnvError> {
        check_reset(&self.timestep, starts)?;
        for &(index, seed) in starts {
            let state = T::start(&mut NumpyRandom::new(seed));
            self.episodes[index] = Episode { state, steps: 0 };
            self.show(index, 0.0, Done::No);
        }
        Ok(())
    }

    fn step(&mut self, actions: &[Column]) -> Result<(), EnvError> {
        check_step(T::ID, &self.spaces.action, &self.timestep, actions)?;
        for (index, &action) in actions[0].values().iter().enumerate() {
            let episode = &mut self.episodes[index];
            let outcome = T::step(&mut episode.state, action);
            episode.steps += 1;
            let done = if outcome.terminated {
                Done::Terminated
            } else if episode.steps >= T::MAX_STEPS {
                Done::Truncated
            } else {
                Done::No
            };
            self.show(index, outcome.reward as f32, done);
        }
        Ok(())
    }

    fn timestep(&self) -> &Timestep {
        &self.timestep
    }

    fn draw(&mut self) -> Result<Picture, EnvError> {
        let first = self.episodes.first().ok_or(EnvError::NoSuchIndex { index: 0, count: 0 })?;
        let mut canvas = Canvas::new();
        T::draw(&first.state, &mut canvas);
        Ok(canvas.into_picture(T::FRAME_SECONDS))
    }
}

pub(crate) struct Scripted<T>(PhantomData<T>);

impl<T> Scripted<T> {
    pub(crate) fn new() -> Self {
        Self(PhantomData)
    }
}

impl<T: Task> Controller for Scripted<T> {
    fn act(&mut self, timestep: &Timestep) -> Result<Vec<Column>, EnvError> {
        let observations = &timestep.observations[0];
        let actions = (0..observations.rows()).map(|row| T::control(&numbers(observations, row)));
        Ok(vec![Column::new(1, actions.collect())])
    }
}

/// A row of a task's observations, which are bytes or floats.
pub(crate) fn numbers(observations: &Column, row: usize) -> Cow<'_, [f32]> {
    match observations.dtype() {
        DType::U8 => observations.row::<u8>(row).iter().map(|&byte| f32::from(byte)).collect(),
        _ => observations.row(row).into(),
    }
}

fn store<T>(values: &[f64], slots: &mut [T], convert: impl Fn(f64) -> T) {
    slots.iter_mut().zip(values).for_each(|(slot, &value)| *slot = convert(value));
}

#[cfg(test)]
mod tests {
    use understudy_common::Space;

    use super::*;
    use crate::tasks::{Outcome, Pendulum};

    /// Shows its step count, pays 1 a step, and terminates on action 1.
    struct Counter;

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

    fn two_counters() -> Batch<Counter> {
        let mut batch = Batch::new(2);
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
        let refusal = Batch::<Counter>::new(2).step(&choices(&[0, 0]));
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

        let mut pendulum = Batch::<Pendulum>::new(1);
        pendulum.reset(&[(0, 0)]).unwrap();
        let refusal = pendulum.step(&[Column::new(1, vec![f32::NAN])]);
        assert!(matches!(refusal, Err(EnvError::IllegalAction { .. })));
    }
}
