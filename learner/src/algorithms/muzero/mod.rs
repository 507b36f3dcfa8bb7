//! MuZero's update: unroll the model along stored actions, and match what search and the game gave.

mod targets;

use burn::tensor::Tensor;
use understudy_common::{Random, RunSpec};
use understudy_model::{Archive, ArchiveError, Networks, POLICY, Trainable, World, to_vec};

use self::targets::Targets;
use super::{Lesson, Update, Updated};

const TARGET: &str = "target";
const MAX_GRADIENT_NORM: f64 = 5.0;

pub(super) struct Muzero {
    networks: Trainable,
    /// Values the observations that have no search value to bootstrap from.
    target: Networks,
}

impl Muzero {
    pub(super) fn new(spec: &RunSpec, networks: Networks) -> Self {
        let trainable = Trainable::new(networks.clone(), spec.settings.learner.learning_rate);
        Self {
            networks: trainable
                .with_weight_decay(spec.settings.muzero.weight_decay)
                .with_max_gradient_norm(MAX_GRADIENT_NORM),
            target: networks,
        }
    }
}

impl Update for Muzero {
    fn update(&mut self, lesson: Lesson, random: &mut Random) -> Updated {
        let (spec, windows) = (lesson.spec, lesson.batch.len());
        let [latest, target] =
            [self.networks.networks(), &self.target].map(|networks| World { spec, networks });
        let Targets { actions, distributions, first_values } =
            Targets::new(lesson, latest, target, random);
        let (losses, values) = self.networks.descend_together(|networks| {
            let world = World { spec, networks };
            let starts =
                Vec::from_iter((0..windows).map(|window| lesson.batch.observation_row(window, 0)));
            let mut states = vec![world.represent(lesson.observations(&starts))];
            for (step, actions) in actions.iter().enumerate() {
                let state = states[step].clone();
                let state = if step == 0 { state } else { with_half_the_gradient(state) };
                states.push(world.advance(state, actions.iter().copied()));
            }
            let logits = world.predict(Tensor::cat(states, 0));
            let values =
                world.decode(logits.clone().without_autodiff().narrow(0, 0, windows)).values;
            let losses = world.cross_entropy(logits, distributions).sum_dim(0) / windows as f64;
            (losses.clone().sum(), (losses, values))
        });
        self.target.mix(self.networks.networks(), spec.settings.learner.target_mix);
        Updated {
            errors: first_values.iter().zip(values).map(|(target, value)| target - value).collect(),
            metrics: ["policy_loss", "value_loss", "reward_loss"]
                .into_iter()
                .zip(to_vec(losses))
                .collect(),
        }
    }

    fn policy(&self) -> Networks {
        self.networks.networks().clone()
    }

    fn save(&self, archive: &mut Archive) {
        self.networks.save(POLICY, archive);
        self.target.save(TARGET, archive);
    }

    fn restore(&mut self, archive: &Archive) -> Result<(), ArchiveError> {
        self.networks.restore(POLICY, archive)?;
        self.target.restore(TARGET, archive)
    }
}

fn with_half_the_gradient(state: Tensor<2>) -> Tensor<2> {
    (state.clone() + state.without_autodiff()) * 0.5
}
