//! Soft actor-critic with two critics and n-step targets (Haarnoja et al., 2018).

use std::sync::Arc;

use burn::tensor::Tensor;
use rand::{RngExt, SeedableRng};
use rand_distr::StandardNormal;
use understudy_common::settings::SacSettings;
use understudy_common::{Random, RunSpec};
use understudy_model::continuous::{CRITIC, Gaussian, Sample, critic_input, critic_network};
use understudy_model::{
    Archive, ArchiveError, Mlp, Networks, POLICY, Trainable, Transitions, read_back,
};

use super::bc::squared_error;
use super::{Lesson, Update, Updated, fit_critic, with_cloning};

const TEMPERATURE: &str = "temperature";
/// The names of each critic and its target.
const NAMES: [(&str, &str); 2] = [(CRITIC, "critic_target"), ("twin", "twin_target")];

pub(super) struct Sac {
    policy: Trainable,
    critics: [Trainable; 2],
    targets: [Mlp; 2],
    temperature: f64,
    settings: SacSettings,
    target_mix: f64,
    cloning_weight: f64,
}

impl Sac {
    pub(super) fn new(spec: &RunSpec, policy: Networks, random: &mut Random) -> Self {
        let settings = &spec.settings.learner;
        let targets = NAMES.map(|_| critic_network(spec).init(random, policy.compute()));
        Self {
            policy: Trainable::new(policy, settings.learning_rate),
            critics: targets.clone().map(|critic| Trainable::new(critic, settings.learning_rate)),
            targets,
            temperature: spec.settings.sac.temperature,
            settings: spec.settings.sac.clone(),
            target_mix: settings.target_mix,
            cloning_weight: spec.settings.cloning_weight(),
        }
    }

    /// Gives the loss and errors of each critic, and the mean log-probability of the next actions.
    fn fit_critics(
        &mut self,
        batch: &Transitions,
        random: &mut Random,
    ) -> ([(Tensor<1>, Tensor<2>); 2], Tensor<1>) {
        let next = &batch.next_observations;
        let sample = Gaussian::new(self.policy.network(), next.clone())
            .squashed(|_| random.sample(StandardNormal));
        let log_prob = sample.log_probs.clone().mean();
        let targets = batch.targets(soft_values(sample, &self.targets, next, self.temperature));
        let fits = self.critics.each_mut().map(|critic| fit_critic(critic, batch, &targets));
        for (target, critic) in self.targets.iter_mut().zip(&self.critics) {
            target.mix(critic.network(), self.target_mix);
        }
        (fits, log_prob)
    }

    /// A job that gives the improved policy and its loss. It judges by the critics as they are now,
    /// so that it need not wait for their step.
    fn policy_step(
        &self,
        batch: Arc<Transitions>,
        mut random: Random,
    ) -> impl FnOnce() -> (Trainable, Tensor<1>) + use<> {
        let critics = self.critics.each_ref().map(|critic| critic.network().clone());
        let (mut policy, temperature, cloning_weight) =
            (self.policy.clone(), self.temperature, self.cloning_weight);
        move || {
            let loss = policy.descend(|policy| {
                let policy = Gaussian::new(policy, batch.observations.clone());
                let sample = policy.squashed(|_| random.sample(StandardNormal));
                let values = soft_values(sample, &critics, &batch.observations, temperature);
                let cloning = || squared_error(policy.best_actions(), &batch);
                let loss = with_cloning(-batch.weighted_mean(values), cloning_weight, cloning);
                (loss.clone(), loss)
            });
            (policy, loss)
        }
    }

    /// Moves ln α towards the value at which the policy's entropy is -1 for each dimension. The gap
    /// is clipped, so that the rate bounds each step.
    fn adapt_temperature(&mut self, entropy: f32, dimensions: usize) {
        let shortfall = (-(dimensions as f64) - f64::from(entropy)).clamp(-1.0, 1.0);
        let next = self.temperature * (self.settings.temperature_rate * shortfall).exp();
        self.temperature = next.clamp(1e-6, 1e3);
    }
}

/// min(Q₁, Q₂)(s, a) - α ln π(a | s), for actions drawn from the policy.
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

impl Update for Sac {
    fn update(&mut self, lesson: Lesson, random: &mut Random) -> Updated {
        let batch = Arc::new(lesson.transitions());
        let policy_step = self.policy_step(batch.clone(), random.fork());
        let ((fits, log_prob), (policy, policy_loss)) =
            lesson.compute.both(|| self.fit_critics(&batch, random), policy_step);
        self.policy = policy;
        let [(value_loss, errors), (twin_loss, twin_errors)] = fits;
        let ([errors, twin_errors], [value_loss, twin_loss, policy_loss, log_prob]) =
            read_back([errors, twin_errors], [value_loss, twin_loss, policy_loss, log_prob]);
        let errors =
            errors.into_iter().zip(twin_errors).map(|(one, other)| one.midpoint(other)).collect();
        if self.settings.learn_temperature {
            self.adapt_temperature(-log_prob, batch.actions.dims()[1]);
        }
        let metrics = vec![
            ("value_loss", value_loss.midpoint(twin_loss)),
            ("policy_loss", policy_loss),
            ("entropy", -log_prob),
            (TEMPERATURE, self.temperature as f32),
        ];
        Updated { errors, metrics }
    }

    fn policy(&self) -> Networks {
        self.policy.networks().clone()
    }

    fn publish(&self, archive: &mut Archive) {
        self.critics[0].network().save(CRITIC, archive);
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
