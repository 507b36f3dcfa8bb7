//! The actor-critic's update.

use burn::tensor::Tensor;
use understudy_common::Random;
use understudy_model::{
    Adam, Archive, ArchiveError, GaussianNoise, Mlp, Module, POLICY, PolicyModel, Sequences,
    read_back,
};

use super::targets::{LARGEST_LOG_RATIO, Targets, ValueScale};
use crate::learning::cloning::{demonstrated_mean, with_cloning};
use crate::{Learner, LearnerSetup, TrainingBatch, Update};

const VALUE_SCALE: &str = "value_scale";
const LOSSES: [&str; 3] = ["policy_loss", "value_loss", "entropy"];
const HAS_LIKELIHOOD: &str = "a head without a likelihood is refused before the run starts";

pub(super) struct VtraceLearner {
    networks: Adam<ActorCritic>,
    scale: ValueScale,
    /// The last pass's [`LOSSES`]. They are read with the next pass's values, to save a wait.
    unread_losses: Option<Tensor<2>>,
}

/// The policy and the value network learn together, as they may share a torso.
#[derive(Clone)]
struct ActorCritic {
    policy: PolicyModel,
    value: Mlp,
}

impl VtraceLearner {
    pub(super) fn new(setup: LearnerSetup, random: &mut Random) -> Result<Self, ArchiveError> {
        let settings = &setup.spec.settings;
        let config = PolicyModel::config(setup.spec, GaussianNoise::BeforeTanh);
        let policy = match setup.start {
            Some(archive) => config.load(POLICY, archive, setup.compute)?,
            None => config.init(random, setup.compute).nearly_uniform(),
        };
        let value = PolicyModel::value_config(setup.spec).init(random, setup.compute);
        let networks = Adam::new(ActorCritic { policy, value }, settings.learner.learning_rate)
            .with_max_gradient_norm(settings.vtrace.max_gradient_norm);
        Ok(Self { networks, scale: ValueScale::default(), unread_losses: None })
    }

    /// Takes one optimiser step on the batch.
    fn pass(&mut self, batch: TrainingBatch, sequences: &Sequences, random: &mut Random) -> Update {
        let compute = batch.compute;
        let settings = &batch.spec.settings.vtrace;
        let mut metrics = Vec::new();
        let (targets, values) = self.networks.step(|networks| {
            let features = networks.policy.features(&sequences.inputs);
            let policy = networks.policy.distribution(&sequences.inputs, &features);
            let log_probs = policy.log_probs(&sequences.actions).expect(HAS_LIKELIHOOD);
            let scaled_values = networks.value.forward(features.values);
            let has_losses = self.unread_losses.is_some();
            let losses = self.unread_losses.take().unwrap_or_else(|| compute.column(vec![0.0]));
            let ([values, own, losses], []) =
                read_back([scaled_values.clone(), log_probs.clone(), losses], []);
            metrics.extend(LOSSES.into_iter().zip(losses).filter(|_| has_losses));
            let values = self.scale.undo(values);
            let targets = Targets::new(batch, sequences, &values, &own, settings.lambda as f32);
            self.scale.follow(&targets);

            let mean = |each: Tensor<2>| (each * compute.column(targets.shares.clone())).sum();
            let advantages = compute.column(targets.standardized_advantages());
            let objective = if settings.clip > 0.0 {
                let log_ratios = log_probs - compute.column(targets.behaviour_log_probs.clone());
                let ratios = log_ratios.clamp_max(LARGEST_LOG_RATIO).exp();
                let clipped = ratios.clone().clamp(1.0 - settings.clip, 1.0 + settings.clip);
                (ratios * advantages.clone()).min_pair(clipped * advantages)
            } else {
                let truncated = targets.ratios.iter().map(|ratio| ratio.min(1.0));
                log_probs * compute.column(truncated.collect()) * advantages
            };
            let policy_loss = -mean(objective);
            let entropy = mean(policy.entropy(&sequences.actions).expect(HAS_LIKELIHOOD));
            let scaled_targets = compute.column(self.scale.apply(&targets.values));
            let value_loss = mean((scaled_values - scaled_targets).square());

            let losses =
                [&policy_loss, &value_loss, &entropy].map(|each| each.clone().without_autodiff());
            self.unread_losses = Some(Tensor::stack(losses.into(), 0));
            let loss = policy_loss + value_loss * settings.value_weight
                - entropy * settings.entropy_weight;
            let loss = with_cloning(loss, batch.spec.settings.cloning_weight(), || {
                let losses = policy.cloning_loss(&sequences.actions, random).main;
                demonstrated_mean(losses, sequences, batch)
            });
            (loss, (targets, values))
        });
        metrics.push(("log_ratio", targets.mean_log_ratio()));
        // A wild value overflows this at once, while the batch that holds it can still be named.
        metrics.push(("target_variance", self.scale.variance));
        let starts = sequences.rows[..batch.first_demo].iter().map(|rows| rows[0]);
        let errors = starts.map(|row| targets.values[row] - values[row]).collect();
        Update { errors, metrics, ..Update::default() }
    }
}

impl Learner for VtraceLearner {
    fn update(&mut self, batch: TrainingBatch, random: &mut Random) -> Update {
        let sequences = batch.sequences();
        let first = self.pass(batch, &sequences, random);
        for _ in 1..batch.spec.settings.vtrace.passes {
            self.pass(batch, &sequences, random);
        }
        first
    }

    fn policy(&self) -> &dyn Module {
        &self.networks.module().policy
    }

    fn save(&self, archive: &mut Archive) {
        let ValueScale { mean, variance, batches } = self.scale;
        archive.insert(VALUE_SCALE.to_owned(), vec![3], vec![mean, variance, batches]);
        self.networks.save(POLICY, archive);
    }

    fn restore(&mut self, archive: &Archive) -> Result<(), ArchiveError> {
        let stored = archive.get(VALUE_SCALE, &[3])?;
        self.scale = ValueScale { mean: stored[0], variance: stored[1], batches: stored[2] };
        self.networks.restore(POLICY, archive)
    }
}

impl Module for ActorCritic {
    fn parts(&self) -> Vec<(&'static str, &Mlp)> {
        let mut parts = self.policy.parts();
        parts.push(("_value", &self.value));
        parts
    }

    fn parts_mut(&mut self) -> Vec<(&'static str, &mut Mlp)> {
        let mut parts = self.policy.parts_mut();
        parts.push(("_value", &mut self.value));
        parts
    }
}
