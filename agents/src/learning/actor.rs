//! The policy of an off-policy actor-critic: it follows its critics, and copies demonstrations.

use burn::tensor::Tensor;
use understudy_common::settings::{ContinuousHead, Settings};
use understudy_common::{Batch, History, Random, Window};
use understudy_model::{
    Adam, Archive, ArchiveError, GaussianNoise, Mlp, POLICY, PolicyModel, Sequences, Transitions,
    critic_input,
};

use super::cloning::with_l1_penalty;
use super::inverse::InverseModel;
use super::{DemoSampler, LearnerSetup, TrainingBatch};

/// A policy for continuous actions, its optimiser, and the demonstrations that it is held to.
pub(crate) struct Actor {
    policy: Adam<PolicyModel>,
    demos: DemoSampler,
    inverse_model: Option<InverseModel>,
}

/// The losses of one step. Each is 0 where it does not apply.
pub(crate) struct ActorLosses {
    pub(crate) policy: Tensor<1>,
    pub(crate) inverse_model: Tensor<1>,
}

impl Actor {
    /// A Gaussian head keeps the deviation `fixed_std`, unless that is 0.
    pub(crate) fn new(
        setup: LearnerSetup,
        fixed_std: f64,
        random: &mut Random,
    ) -> Result<Self, ArchiveError> {
        let settings = &setup.spec.settings;
        let config = PolicyModel::config(setup.spec, GaussianNoise::BeforeTanh);
        let mut policy = match setup.start {
            Some(archive) => config.load(POLICY, archive, setup.compute)?,
            None => config.init(random, setup.compute),
        };
        if fixed_std > 0.0 {
            policy = policy.with_fixed_std(fixed_std);
        }
        let learning_rate = settings.learner.learning_rate * settings.learner.policy_rate_share;
        let infers_actions = settings.imitation.as_ref().is_some_and(|each| each.inverse_model);
        Ok(Self {
            policy: Adam::new(policy, learning_rate),
            demos: setup.demos.clone().mixing(settings.bc.mixing, setup.encoder),
            inverse_model: infers_actions.then(|| InverseModel::new(setup, random)),
        })
    }

    pub(crate) fn policy(&self) -> &PolicyModel {
        self.policy.module()
    }

    /// Takes one step on `loss` plus the cloning loss, unless the critics are still warming up.
    pub(crate) fn step(
        &mut self,
        batch: TrainingBatch,
        random: &mut Random,
        loss: impl FnOnce(&PolicyModel, &mut Random) -> Tensor<1>,
    ) -> ActorLosses {
        let settings = &batch.spec.settings;
        let zero = || batch.compute.tensor(vec![0.0], [1]);
        let inverse_model =
            self.inverse_model.as_mut().map_or_else(zero, |model| model.train(batch));
        if batch.is_warm_up {
            return ActorLosses { policy: zero(), inverse_model };
        }
        let weight = self.cloning_weight(settings);
        let examples = (weight > 0.0).then(|| self.examples(batch, random));
        let policy = self.policy.step(|policy| {
            let mut loss = loss(policy, random);
            if let Some(examples) = &examples {
                let cloning = cloning_loss(policy, examples, random);
                loss =
                    loss + with_l1_penalty(cloning, policy.main(), settings.bc.l1_weight) * weight;
            }
            if let Some((tried, weight)) = tried_chunks(batch) {
                loss = loss + cloning_loss(policy, &tried, random) * weight;
            }
            (loss.clone(), loss)
        });
        ActorLosses { policy, inverse_model }
    }

    pub(crate) fn infers_actions(&self) -> bool {
        self.inverse_model.is_some()
    }

    pub(crate) fn save(&self, archive: &mut Archive) {
        self.policy.save(POLICY, archive);
        self.inverse_model.iter().for_each(|model| model.save(archive));
    }

    pub(crate) fn restore(&mut self, archive: &Archive) -> Result<(), ArchiveError> {
        self.inverse_model.iter_mut().try_for_each(|model| model.restore(archive))?;
        self.policy.restore(POLICY, archive)
    }

    /// Inferred actions are copied although no demonstrations join the critics' batches.
    fn cloning_weight(&self, settings: &Settings) -> f64 {
        let inferring = settings.imitation.as_ref().filter(|_| self.infers_actions());
        inferring.map_or(settings.cloning_weight(), |imitation| imitation.cloning_weight)
    }

    fn examples(&self, batch: TrainingBatch, random: &mut Random) -> Sequences {
        let TrainingBatch { spec, encoder, compute, .. } = batch;
        let window = Window { context: 0, steps: spec.settings.network.chunk_steps };
        let size = spec.settings.learner.batch_size;
        let mut windows = Batch::new(&History::new(&spec.spaces), window, size);
        self.demos.draw(&mut windows, size, 1.0, random);
        self.inverse_model.iter().for_each(|model| model.label(&mut windows, encoder));
        Sequences::chunks(&windows, spec, encoder, compute)
    }
}

fn cloning_loss(policy: &PolicyModel, examples: &Sequences, random: &mut Random) -> Tensor<1> {
    let Sequences { inputs, actions, .. } = examples;
    let distribution = policy.distribution(inputs, &policy.features(inputs));
    distribution.cloning_loss(actions, random).main.mean()
}

/// A pull towards one action would rob a flow of its variety. So for its `imitation.trust_radius`
/// it copies the batch's chunks, with the weight that balances the critics at that distance.
fn tried_chunks(batch: TrainingBatch) -> Option<(Sequences, f64)> {
    let TrainingBatch { windows, spec, encoder, compute, .. } = batch;
    let is_flow = spec.settings.network.head == ContinuousHead::Flow;
    let imitation =
        spec.settings.imitation.as_ref().filter(|each| is_flow && each.trust_radius > 0.0)?;
    let chunks = Sequences::chunks(windows, spec, encoder, compute);
    let width = chunks.actions[0].width() as f64;
    Some((chunks, imitation.value_weight * width / (2.0 * imitation.trust_radius)))
}

/// Returns what the policy should raise in each row: the critics' value of its `actions`, less
/// `cost`.
///
/// Values grow with the rewards and the horizon, and would swamp any fixed weight of cloning. With
/// an `imitation.value_weight`, the objective is scaled so that its gradient at the actions has
/// that size, as a root mean square over the batch.
///
/// A critic knows only the actions that were tried, so `imitation.trust_radius` pulls a Gaussian
/// head to the batch's action, which balances that gradient at that distance (Fujimoto and Gu, 2021).
pub(crate) fn objective(
    critics: &[Mlp],
    batch: &Transitions,
    actions: Tensor<2>,
    cost: Option<Tensor<2>>,
    settings: &Settings,
) -> Tensor<2> {
    let observations = &batch.observations;
    let less_cost = |values: Tensor<2>| cost.into_iter().fold(values, |values, cost| values - cost);
    let Some(imitation) = settings.imitation.as_ref().filter(|each| each.value_weight > 0.0) else {
        return less_cost(super::critic::lowest_value(critics, observations, actions));
    };
    let input = critic_input(observations.clone(), actions.clone().without_autodiff());
    let each = critics.iter().map(|critic| {
        critic.input_gradient(input.clone()).narrow(1, observations.dims()[1], actions.dims()[1])
    });
    let gradient =
        each.reduce(|sum, next| sum + next).expect("there is a critic") / critics.len() as f64;
    let size = gradient.clone().square().sum_dim(1).mean_dim(0).sqrt() + 1e-12;
    let mut scaled = less_cost((actions.clone() * gradient).sum_dim(1)) / size;
    if imitation.trust_radius > 0.0 && settings.network.head == ContinuousHead::Gaussian {
        let moved = (actions - batch.actions.clone()).square().sum_dim(1);
        scaled = scaled - moved / (2.0 * imitation.trust_radius);
    }
    scaled * imitation.value_weight
}

#[cfg(test)]
mod tests {
    use understudy_common::settings::ImitationSettings;
    use understudy_common::{NStep, Space, Spaces, random_stream};
    use understudy_model::{Compute, Encoder, MlpConfig, to_vec};

    use super::*;

    #[test]
    fn the_scaled_objective_does_not_depend_on_the_size_of_the_values() {
        let compute = Compute::cpu();
        let imitation = ImitationSettings {
            value_weight: 0.1,
            trust_radius: 0.5,
            ..ImitationSettings::default()
        };
        let settings = Settings { imitation: Some(imitation), ..Settings::default() };
        let spaces =
            Spaces::new(Space::vector(&[0.0], &[1.0]), Space::vector(&[-1.0; 2], &[1.0; 2]));
        let mut step = History::new(&spaces);
        step.observations[0].push(&[0.5f32; 2]);
        step.actions[0].push(&[0f32; 2]);
        step.rewards.push(&[0f32]);
        step.dones.push(&[0u8]);
        let windows = Batch::gather(&step, Window { context: 0, steps: 1 }, &[(&step, 0); 2]);
        let encoder = Encoder::new(&crate::default_spec("test", spaces, &crate::sac::Sac, false));
        let batch = Transitions::new(
            &windows,
            NStep { discount: 0.0, absorbing_reward: 0.0 },
            &encoder,
            &compute,
        );
        for size in [1e-3, 1e4] {
            // The value is `size` times 7 s + 3 a₁ - 4 a₂.
            let mut archive = Archive::default();
            archive.insert(
                "q.0.weight".into(),
                vec![3, 1],
                vec![7.0 * size, 3.0 * size, -4.0 * size],
            );
            archive.insert("q.0.bias".into(), vec![1], vec![0.0]);
            let mut critic = MlpConfig::new(3, &[], 1).init(&mut random_stream(&[0]), &compute);
            critic.restore("q", &archive).unwrap();
            let actions = compute.tensor(vec![1.0, 0.0, 0.0, 1.0], [2, 2]);
            let found = to_vec(objective(&[critic], &batch, actions, None, &settings));
            // The unit gradient is (0.6, -0.8), and each action pays 1 for having moved by 1.
            assert!((found[0] + 0.04).abs() < 1e-6 && (found[1] + 0.18).abs() < 1e-6, "{found:?}");
        }
    }
}
