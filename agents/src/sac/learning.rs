//! SAC's update.

use burn::tensor::Tensor;
use rand::{RngExt, SeedableRng};
use rand_distr::StandardNormal;
use understudy_common::Random;
use understudy_common::settings::SacSettings;
use understudy_model::{
    Adam, Archive, ArchiveError, CRITIC, Gaussian, Mlp, Module, POLICY, Sample, critic_input,
    critic_network, read_back,
};

use crate::learning::cloning::{squared_error, with_cloning};
use crate::learning::critic;
use crate::{Learner, LearnerSetup, TrainingBatch, Update};

const TEMPERATURE: &str = "temperature";
/// The stored names of each critic and its target.
const NAMES: [(&str, &str); 2] = [(CRITIC, "critic_target"), ("twin", "twin_target")];

pub(super) struct SacLearner {
    policy: Adam<Mlp>,
    critics: [Adam<Mlp>; 2],
    targets: [Mlp; 2],
    temperature: f64,
    settings: SacSettings,
}

impl SacLearner {
    pub(super) fn new(setup: LearnerSetup, random: &mut Random) -> Result<Self, ArchiveError> {
        let settings = &setup.spec.settings;
        let learning_rate = settings.learner.learning_rate;
        let policy = setup.policy_mlp(random)?;
        let targets = NAMES.map(|_| critic_network(setup.spec).init(random, setup.compute));
        Ok(Self {
            policy: Adam::new(policy, learning_rate),
            critics: targets.clone().map(|critic| Adam::new(critic, learning_rate)),
            targets,
            temperature: settings.sac.temperature,
            settings: settings.sac.clone(),
        })
    }

    /// Moves ln α towards the value at which the policy's entropy is -1 for each dimension. The gap
    /// is clipped, so that the rate bounds each step.
    fn adapt_temperature(&mut self, entropy: f32, dimensions: usize) {
        let shortfall = (-(dimensions as f64) - f64::from(entropy)).clamp(-1.0, 1.0);
        let next = self.temperature * (self.settings.temperature_rate * shortfall).exp();
        self.temperature = next.clamp(1e-6, 1e3);
    }
}

impl Learner for SacLearner {
    fn update(&mut self, batch: TrainingBatch, random: &mut Random) -> Update {
        let settings = &batch.spec.settings;
        let compute = batch.compute;
        let batch = &batch.transitions();
        let temperature = self.temperature;
        // Each side reads the other's networks from before this update, so both can step at once.
        let old_policy = self.policy.module().clone();
        let old_critics = self.critics.each_ref().map(|critic| critic.module().clone());
        let mut policy_random = random.fork();

        let step_critics = || {
            let next = &batch.next_observations;
            let sample = Gaussian::new(&old_policy, next.clone())
                .squashed(|_| random.sample(StandardNormal));
            let log_prob = sample.log_probs.clone().mean();
            let targets = batch.targets(soft_values(sample, &self.targets, next, temperature));
            let fits = self.critics.each_mut().map(|critic| critic::fit(critic, batch, &targets));
            for (target, critic) in self.targets.iter_mut().zip(&self.critics) {
                target.polyak_update(critic.module(), settings.learner.target_mix);
            }
            (fits, log_prob)
        };
        let step_policy = || {
            self.policy.step(|policy| {
                let policy = Gaussian::new(policy, batch.observations.clone());
                let sample = policy.squashed(|_| policy_random.sample(StandardNormal));
                let values = soft_values(sample, &old_critics, &batch.observations, temperature);
                let cloning = || squared_error(policy.best_actions(), batch);
                let loss =
                    with_cloning(-batch.weighted_mean(values), settings.cloning_weight(), cloning);
                (loss.clone(), loss)
            })
        };
        let (([first, twin], log_prob), policy_loss) = compute.join(step_critics, step_policy);

        let ([errors, twin_errors], [value_loss, twin_loss, policy_loss, log_prob]) =
            read_back([first.errors, twin.errors], [first.loss, twin.loss, policy_loss, log_prob]);
        if self.settings.learn_temperature {
            self.adapt_temperature(-log_prob, batch.actions.dims()[1]);
        }
        let errors = errors.into_iter().zip(twin_errors).map(|(one, other)| one.midpoint(other));
        let metrics = vec![
            ("value_loss", value_loss.midpoint(twin_loss)),
            ("policy_loss", policy_loss),
            ("entropy", -log_prob),
            (TEMPERATURE, self.temperature as f32),
        ];
        Update { errors: errors.collect(), metrics, ..Update::default() }
    }

    fn policy(&self) -> &dyn Module {
        self.policy.module()
    }

    fn publish(&self, archive: &mut Archive) {
        self.critics[0].module().save(CRITIC, archive);
    }

    fn save(&self, archive: &mut Archive) {
        archive.set_note(TEMPERATURE, self.temperature);
        self.policy.save(POLICY, archive);
        for (index, (critic, target)) in NAMES.into_iter().enumerate() {
            self.critics[index].save(critic, archive);
            self.targets[index].save(target, archive);
        }
    }

    fn restore(&mut self, archive: &Archive) -> Result<(), ArchiveError> {
        for (index, (critic, target)) in NAMES.into_iter().enumerate() {
            self.critics[index].restore(critic, archive)?;
            self.targets[index].restore(target, archive)?;
        }
        if self.settings.learn_temperature {
            self.temperature = archive.note::<f64>(TEMPERATURE)?.max(1e-6);
        }
        self.policy.restore(POLICY, archive)
    }
}

/// The soft value min(Q₁, Q₂)(s, a) - α ln π(a | s), for actions drawn from the policy.
fn soft_values(
    sample: Sample,
    critics: &[Mlp; 2],
    observations: &Tensor<2>,
    temperature: f64,
) -> Tensor<2> {
    let input = critic_input(observations.clone(), sample.actions);
    let [first, second] = critics.each_ref().map(|critic| critic.forward(input.clone()));
    first.min_pair(second) - sample.log_probs * temperature
}
