//! The cloning update.

use std::f64::consts::PI;

use burn::tensor::Tensor;
use understudy_common::{Random, Window, random_stream};
use understudy_model::{
    Adam, Archive, ArchiveError, GaussianNoise, Module, POLICY, PolicyModel, ResultReader,
    Sequences, to_vec,
};

use crate::learning::cloning::{demonstrated_mean, with_l1_penalty};
use crate::{Learner, LearnerSetup, TrainingBatch, Update};

/// A head is fitted to an even spread of this many demonstrated steps, or to fewer if those would
/// hold more than this many numbers.
const MOST_FITTED_STEPS: usize = 16_384;
const MOST_FITTED_NUMBERS: usize = 64_000_000;

pub(super) struct CloningLearner {
    policy: Adam<PolicyModel>,
    results: ResultReader<0, 1>,
}

/// The means over a batch's demonstrated steps.
struct Losses {
    cloning: Tensor<1>,
    /// The cloning loss, plus any other that the head trains on.
    total: Tensor<1>,
}

impl CloningLearner {
    pub(super) fn new(setup: LearnerSetup, random: &mut Random) -> Result<Self, ArchiveError> {
        let config = PolicyModel::config(setup.spec, GaussianNoise::AfterTanh);
        let policy = match setup.start {
            Some(archive) => config.load(POLICY, archive, setup.compute)?,
            None => fitted(config.init(random, setup.compute), setup),
        };
        Ok(Self {
            policy: Adam::new(policy, setup.spec.settings.learner.learning_rate),
            results: ResultReader::new(setup.compute),
        })
    }
}

impl Learner for CloningLearner {
    fn update(&mut self, batch: TrainingBatch, random: &mut Random) -> Update {
        let settings = &batch.spec.settings;
        if settings.bc.cosine_decay {
            let share = 0.5 * (1.0 + (PI * batch.progress).cos());
            self.policy.set_learning_rate(share * settings.learner.learning_rate);
        }
        let sequences = examples(batch);
        let loss = self.policy.step(|policy| {
            let Losses { cloning, total } = losses(policy, &sequences, batch, random);
            (with_l1_penalty(total, policy.main(), settings.bc.l1_weight), cloning)
        });
        let read = self.results.read([], [loss]);
        Update {
            errors: Vec::new(),
            metrics: Vec::from_iter(read.map(|([], [loss])| ("cloning_loss", loss))),
            is_late: self.results.is_late(),
            cloned_steps: sequences.rows.iter().map(|rows| rows.len() as u64).sum(),
        }
    }

    fn policy(&self) -> &dyn Module {
        self.policy.module()
    }

    fn validation_loss(&self, weights: &dyn Module, batch: TrainingBatch) -> Option<f32> {
        let mut policy = self.policy.module().clone();
        policy.copy_from(weights);
        // A flow's loss is an estimate, and the same noise makes one comparable with the next.
        let random = &mut random_stream(&[0]);
        Some(to_vec(losses(&policy, &examples(batch), batch, random).cloning)[0])
    }

    fn save(&self, archive: &mut Archive) {
        self.policy.save(POLICY, archive);
    }

    fn restore(&mut self, archive: &Archive) -> Result<(), ArchiveError> {
        self.policy.restore(POLICY, archive)
    }
}

/// Lets the policy's head take its statistics from the demonstrations.
fn fitted(mut policy: PolicyModel, setup: LearnerSetup) -> PolicyModel {
    let LearnerSetup { spec, encoder, compute, demos, .. } = setup;
    policy.fit_head(|| {
        let window = Window { context: 0, steps: spec.settings.network.chunk_steps };
        let numbers = (window.steps + 1) * spec.spaces.observation.features();
        let most = (MOST_FITTED_NUMBERS / numbers).clamp(64, MOST_FITTED_STEPS);
        Sequences::chunks(&demos.spread(window, most, most)[0], spec, encoder, compute)
    });
    policy
}

/// A policy that predicts chunks has one example in each window, and any other one in each step.
fn examples(batch: TrainingBatch) -> Sequences {
    if batch.spec.settings.network.chunk_steps > 1 {
        Sequences::chunks(batch.windows, batch.spec, batch.encoder, batch.compute)
    } else {
        batch.sequences()
    }
}

fn losses(
    policy: &PolicyModel,
    sequences: &Sequences,
    batch: TrainingBatch,
    random: &mut Random,
) -> Losses {
    let features = policy.features(&sequences.inputs);
    let distribution = policy.distribution(&sequences.inputs, &features);
    let each = distribution.cloning_loss(&sequences.actions, random);
    let cloning = demonstrated_mean(each.main, sequences, batch);
    let auxiliary = each.auxiliary.map(|losses| demonstrated_mean(losses, sequences, batch));
    let total = auxiliary.into_iter().fold(cloning.clone(), |sum, term| sum + term);
    Losses { cloning, total }
}
