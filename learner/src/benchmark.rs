//! Times the learner's update alone, on random data.

use std::sync::Arc;
use std::time::{Duration, Instant};

use rand::RngExt;
use understudy_common::{
    Batch, Column, DType, Done, History, Random, RunSpec, Window, random_stream,
};
use understudy_model::Compute;

use crate::LearnerError;
use crate::trainer::Trainer;

const EPISODE_STEPS: usize = 200;
const BATCHES: usize = 16;
/// The first updates are not timed, because wgpu compiles each kernel on its first use.
const FIRST_UPDATES: usize = 4;

/// Returns the updates per second, each timed from a sampled batch to its new errors.
pub fn benchmark(
    spec: &RunSpec,
    compute: &Compute,
    duration: Duration,
) -> Result<f64, LearnerError> {
    let data = Synthetic::new(spec);
    let mut trainer = data.trainer(compute);
    (0..FIRST_UPDATES).try_for_each(|_| data.update(&mut trainer))?;
    let start = Instant::now();
    let mut updates = 0.0;
    while start.elapsed() < duration {
        data.update(&mut trainer)?;
        updates += 1.0;
    }
    Ok(updates / start.elapsed().as_secs_f64())
}

/// Random demonstrations and batches in a run's shapes, which stand in for replay.
pub(crate) struct Synthetic {
    pub(crate) spec: RunSpec,
    pub(crate) demos: Arc<[History]>,
    pub(crate) batches: Vec<Batch>,
    /// Uniformly sampled single steps, for the normaliser and the discriminator.
    pub(crate) uniform: Vec<Batch>,
}

impl Synthetic {
    pub(crate) fn new(spec: &RunSpec) -> Self {
        let random = &mut random_stream(&[spec.seed]);
        let demonstration = episode(spec, random);
        let experience = episode(spec, random);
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
        let imitation = spec.settings.imitation.as_ref();
        let cloning = !spec.algo.needs_experience();
        Self {
            spec: spec.clone(),
            demos: (imitation.is_some() || cloning).then_some(demonstration).into_iter().collect(),
            batches: batches(
                spec.window(),
                if cloning { 0 } else { spec.settings.replay_windows() },
            ),
            uniform: batches(
                Window { steps: 1, ..spec.window() },
                imitation.map_or(1, |imitation| imitation.batch_size),
            ),
        }
    }

    pub(crate) fn trainer(&self, compute: &Compute) -> Trainer {
        Trainer::start(&self.spec, self.demos.clone(), Some(&self.uniform[0]), compute)
    }

    pub(crate) fn update(&self, trainer: &mut Trainer) -> Result<(), LearnerError> {
        let index = trainer.updates() as usize % BATCHES;
        let uniform = trainer.wants_uniform_batch().then(|| &self.uniform[index]);
        trainer.update(self.batches[index].clone(), uniform).map(drop)
    }
}

fn episode(spec: &RunSpec, random: &mut Random) -> History {
    let mut episode = spec.blank_history();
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
