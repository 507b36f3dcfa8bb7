//! Soft actor-critic with two critics, n-step targets and a fixed temperature (Haarnoja et al., 2018).

use burn::tensor::Tensor;
use understudy_common::{Random, RunSpec};
use understudy_model::sac::{
    CRITIC, SquashedGaussian, critic_input, critic_network, policy_network,
};
use understudy_model::{
    Archive, ArchiveError, Compute, Mlp, POLICY, Trainable, Transitions, to_vec,
};

use super::{Update, Updated};

/// The names of each critic and its target.
const NAMES: [(&str, &str); 2] = [(CRITIC, "critic_target"), ("twin", "twin_target")];

pub(super) struct Sac {
    policy: Trainable,
    critics: [Trainable; 2],
    targets: [Mlp; 2],
    temperature: f64,
    target_mix: f64,
    cloning_weight: f64,
}

impl Sac {
    pub(super) fn new(spec: &RunSpec, random: &mut Random, compute: &Compute) -> Self {
        let settings = &spec.settings.learner;
        let targets = NAMES.map(|_| critic_network(spec).init(random, compute));
        Self {
            policy: Trainable::new(
                policy_network(spec).init(random, compute),
                settings.learning_rate,
            ),
            critics: targets.clone().map(|critic| Trainable::new(critic, settings.learning_rate)),
            targets,
            temperature: spec.settings.sac.temperature,
            target_mix: settings.target_mix,
            cloning_weight: spec.settings.cloning_weight(),
        }
    }
}

/// min(Q₁, Q₂)(s, a) - α ln π(a | s), for an action drawn from the policy.
fn soft_values(
    policy: SquashedGaussian,
    critics: [&Mlp; 2],
    observations: &Tensor<2>,
    temperature: f64,
    random: &mut Random,
) -> Tensor<2> {
    let sample = policy.sample(random);
    let input = critic_input(observations.clone(), sample.actions);
    let [first, second] = critics.map(|critic| critic.forward(input.clone()));
    first.min_pair(second) - sample.log_probs * temperature
}

impl Update for Sac {
    fn update(&mut self, batch: &Transitions, random: &mut Random) -> Updated {
        let next = &batch.next_observations;
        let next_values = soft_values(
            SquashedGaussian::new(self.policy.network(), next.clone()),
            self.targets.each_ref(),
            next,
            self.temperature,
            random,
        );
        let targets = batch.targets(next_values);

        let taken = critic_input(batch.observations.clone(), batch.actions.clone());
        let (mut errors, mut value_loss) = (vec![0.0; targets.dims()[0]], 0.0);
        for (critic, target) in self.critics.iter_mut().zip(&mut self.targets) {
            value_loss += critic.descend(|critic| {
                let error = targets.clone() - critic.forward(taken.clone());
                errors
                    .iter_mut()
                    .zip(to_vec(error.clone()))
                    .for_each(|(mean, error)| *mean += error / 2.0);
                batch.weighted_mean(error.square())
            });
            target.mix(critic.network(), self.target_mix);
        }

        let critics = self.critics.each_ref().map(Trainable::network);
        let policy_loss = self.policy.descend(|policy| {
            let policy = SquashedGaussian::new(policy, batch.observations.clone());
            let cloning = (!batch.cloned.is_empty()).then(|| {
                let shown = batch.cloned_rows(batch.actions.clone());
                (policy.best_actions(batch.cloned.clone()) - shown).square().mean()
                    * self.cloning_weight
            });
            let values =
                soft_values(policy, critics, &batch.observations, self.temperature, random);
            cloning.into_iter().fold(-batch.weighted_mean(values), |loss, more| loss + more)
        });
        Updated {
            errors,
            metrics: vec![("value_loss", value_loss / 2.0), ("policy_loss", policy_loss)],
        }
    }

    fn policy(&self) -> &Mlp {
        self.policy.network()
    }

    fn publish(&self, archive: &mut Archive) {
        self.critics[0].network().save(CRITIC, archive);
    }

    fn save(&self, archive: &mut Archive) {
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
        self.policy.restore(POLICY, archive)
    }
}
