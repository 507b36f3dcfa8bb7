//! SAC's update.

use rand::SeedableRng;
use understudy_common::Random;
use understudy_common::settings::SacSettings;
use understudy_model::{
    Adam, Archive, ArchiveError, CRITIC, Mlp, Module, ResultReader, critic_network,
};

use crate::learning::actor::{Actor, objective};
use crate::learning::critic;
use crate::{Learner, LearnerSetup, TrainingBatch, Update};

const IS_CONTINUOUS: &str = "SAC acts only where actions are continuous";
const TEMPERATURE: &str = "temperature";
/// The stored names of each critic and its target.
const NAMES: [(&str, &str); 2] = [(CRITIC, "critic_target"), ("twin", "twin_target")];

pub(super) struct SacLearner {
    actor: Actor,
    critics: [Adam<Mlp>; 2],
    targets: [Mlp; 2],
    temperature: f64,
    settings: SacSettings,
    results: ResultReader<2, 5>,
}

impl SacLearner {
    pub(super) fn new(setup: LearnerSetup, random: &mut Random) -> Result<Self, ArchiveError> {
        let settings = &setup.spec.settings;
        let learning_rate = settings.learner.learning_rate;
        let actor = Actor::new(setup, settings.sac.fixed_std, random)?;
        let targets = NAMES.map(|_| critic_network(setup.spec).init(random, setup.compute));
        Ok(Self {
            actor,
            critics: targets.clone().map(|critic| Adam::new(critic, learning_rate)),
            targets,
            temperature: settings.sac.temperature,
            settings: settings.sac.clone(),
            results: ResultReader::new(setup.compute),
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
        let transitions = &batch.transitions();
        let temperature = self.temperature;
        // Each side reads the other's networks from before this update, so both can step at once.
        let old_policy = self.actor.policy().clone();
        let old_critics = self.critics.each_ref().map(|critic| critic.module().clone());
        let mut policy_random = random.fork();

        let step_critics = || {
            let next = &transitions.next_observations;
            let sample = old_policy
                .distribution_at(next.clone())
                .differentiable_draw(random)
                .expect(IS_CONTINUOUS);
            let log_prob = sample.log_probs.clone().mean();
            let values = critic::lowest_value(&self.targets, next, sample.actions);
            let soft_values = values - sample.log_probs * temperature;
            let targets = transitions.targets(critic::within_reach(soft_values, settings));
            let fits = self
                .critics
                .each_mut()
                .map(|critic| critic::fit(critic, transitions, &targets, batch.error_limit));
            for (target, critic) in self.targets.iter_mut().zip(&self.critics) {
                target.polyak_update(critic.module(), settings.learner.target_mix);
            }
            (fits, log_prob)
        };
        let step_policy = || {
            self.actor.step(batch, &mut policy_random, |policy, random| {
                let distribution = policy.distribution_at(transitions.observations.clone());
                // A fixed deviation must get no gradient, so the best action stands for the draws.
                let (actions, cost) = if self.settings.fixed_std > 0.0 {
                    (distribution.differentiable_best(random).expect(IS_CONTINUOUS), None)
                } else {
                    let sample = distribution.differentiable_draw(random).expect(IS_CONTINUOUS);
                    (sample.actions, Some(sample.log_probs * temperature))
                };
                -transitions.weighted_mean(objective(
                    &old_critics,
                    transitions,
                    actions,
                    cost,
                    settings,
                ))
            })
        };
        let (([first, twin], log_prob), losses) = compute.join(step_critics, step_policy);

        let Some(([errors, twin_errors], numbers)) = self.results.read(
            [first.errors, twin.errors],
            [first.loss, twin.loss, losses.policy, losses.inverse_model, log_prob],
        ) else {
            return Update::awaited();
        };
        let [value_loss, twin_loss, policy_loss, inverse_loss, log_prob] = numbers;
        if self.settings.learn_temperature {
            self.adapt_temperature(-log_prob, transitions.actions.dims()[1]);
        }
        let errors = errors.into_iter().zip(twin_errors).map(|(one, other)| one.midpoint(other));
        let mut metrics = vec![
            ("value_loss", value_loss.midpoint(twin_loss)),
            ("policy_loss", policy_loss),
            ("entropy", -log_prob),
            (TEMPERATURE, self.temperature as f32),
        ];
        metrics.extend(self.actor.infers_actions().then_some(("inverse_model_loss", inverse_loss)));
        let is_late = self.results.is_late();
        Update { errors: errors.collect(), metrics, is_late, ..Update::default() }
    }

    fn policy(&self) -> &dyn Module {
        self.actor.policy()
    }

    fn publish(&self, archive: &mut Archive) {
        self.critics[0].module().save(CRITIC, archive);
    }

    fn save(&self, archive: &mut Archive) {
        archive.set_note(TEMPERATURE, self.temperature);
        self.actor.save(archive);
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
        self.actor.restore(archive)
    }
}
