//! Times the learner's update alone, on random data.

use std::sync::Arc;
use std::time::{Duration, Instant};

use rand::RngExt;
use understudy_agents::reward;
use understudy_common::{
    Batch, Column, DType, Done, History, Random, RunSpec, Window, random_stream,
};
use understudy_model::{Compute, read_back_count};

use crate::LearnerError;
use crate::trainer::{Setup, Trainer};

const EPISODE_STEPS: usize = 200;
const BATCHES: usize = 16;
/// The first updates are not timed, because wgpu compiles each kernel on its first use.
const FIRST_UPDATES: usize = 10;

/// What updates cost, each from a sampled batch to its new errors.
pub struct UpdateCosts {
    pub updates_per_s: f64,
    pub read_backs_per_update: f64,
}

/// Returns the updates per second.
pub fn benchmark(
    spec: &RunSpec,
    compute: &Compute,
    duration: Duration,
) -> Result<f64, LearnerError> {
    Ok(measure_updates(spec, compute, |_, time| time >= duration)?.updates_per_s)
}

/// Measures updates until `is_enough` says so of their number and their time.
pub fn measure_updates(
    spec: &RunSpec,
    compute: &Compute,
    is_enough: impl Fn(u64, Duration) -> bool,
) -> Result<UpdateCosts, LearnerError> {
    let data = Synthetic::new(spec, compute)?;
    let mut trainer = data.trainer();
    (0..FIRST_UPDATES).try_for_each(|_| data.update(&mut trainer))?;
    let earlier_read_backs = read_back_count();
    let start = Instant::now();
    let mut updates = 0;
    while !is_enough(updates, start.elapsed()) {
        data.update(&mut trainer)?;
        updates += 1;
    }
    Ok(UpdateCosts {
        updates_per_s: updates as f64 / start.elapsed().as_secs_f64(),
        read_backs_per_update: (read_back_count() - earlier_read_backs) as f64 / updates as f64,
    })
}

/// Random demonstrations and batches in a run's shapes, which stand in for replay.
pub(crate) struct Synthetic {
    pub(crate) setup: Setup,
    pub(crate) batches: Vec<Batch>,
    /// Uniformly sampled single steps, for the normaliser and the discriminator.
    pub(crate) uniform: Vec<Batch>,
}

impl Synthetic {
    pub(crate) fn new(spec: &RunSpec, compute: &Compute) -> Result<Self, LearnerError> {
        let mut setup = Setup::new(spec, Arc::default(), compute)?;
        let random = &mut random_stream(&[spec.seed]);
        let demonstration = episode(&setup, random);
        let experience = episode(&setup, random);
        let mut batches = |window: Window, size: usize| {
            let batch = |_| {
                let mut batch = Batch::new(&experience, window, size);
                (0..size).for_each(|_| {
                    batch.push(&experience, random.random_range(0..EPISODE_STEPS), 1.0)
                });
                batch
            };
            (0..BATCHES).map(batch).collect()
        };
        let reward_draw = reward::experience_draw(spec);
        let needs_experience = setup.builder.needs_experience();
        if reward_draw.is_some() || !needs_experience {
            setup.demos = [demonstration].into();
        }
        let window = setup.table.window;
        Ok(Self {
            batches: batches(window, if needs_experience { setup.table.batch_windows } else { 0 }),
            uniform: batches(
                Window { steps: 1, ..window },
                reward_draw.map_or(1, |draw| draw.size),
            ),
            setup,
        })
    }

    pub(crate) fn trainer(&self) -> Trainer {
        Trainer::start(&self.setup, Some(&self.uniform[0]))
    }

    pub(crate) fn update(&self, trainer: &mut Trainer) -> Result<(), LearnerError> {
        let index = trainer.updates() as usize % BATCHES;
        let uniform = trainer.wants_uniform_batch().then(|| self.uniform[index].clone());
        trainer.update(self.batches[index].clone(), uniform, 0.0).map(drop)
    }
}

fn episode(setup: &Setup, random: &mut Random) -> History {
    let mut episode = setup.table.blank_history(&setup.spec.spaces);
    let mut fill = |column: &mut Column, rows: usize| {
        for _ in 0..rows * column.width() {
            match column.dtype() {
                DType::F32 => column.push(&[random.random_range(-1.0f32..1.0)]),
                DType::U8 => column.push(&[random.random::<u8>()]),
                DType::I32 => column.push(&[random.random_range(0..2)]),
            }
        }
    };
    episode.observations.iter_mut().for_each(|column| fill(column, EPISODE_STEPS + 1));
    let History { actions, rewards, log_probs, root_values, steps, to_play, .. } = &mut episode;
    let columns = actions.iter_mut().chain([rewards, log_probs, root_values, steps, to_play]);
    columns.for_each(|column| fill(column, EPISODE_STEPS));
    let choices = episode.child_visits.width();
    episode.child_visits.push(&vec![(choices as f32).recip(); EPISODE_STEPS * choices]);
    episode.dones.push(&[Done::No as u8; EPISODE_STEPS - 1]);
    episode.dones.push(&[Done::Terminated as u8]);
    episode
}
