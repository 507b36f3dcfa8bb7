//! MuZero's update: unroll the model along stored actions, and match the search and the game.

use burn::tensor::Tensor;
use understudy_common::Random;
use understudy_model::{Adam, Archive, ArchiveError, Module, MuzeroModel, POLICY, to_vec};

use super::targets::Targets;
use crate::{Learner, LearnerSetup, TrainingBatch, Update};

const TARGET: &str = "target";
const MAX_GRADIENT_NORM: f64 = 5.0;

pub(super) struct MuzeroLearner {
    model: Adam<MuzeroModel>,
    /// The target network values the observations that have no search value to bootstrap from.
    target: MuzeroModel,
}

impl MuzeroLearner {
    pub(super) fn new(setup: LearnerSetup, random: &mut Random) -> Result<Self, ArchiveError> {
        let settings = &setup.spec.settings;
        let target = match setup.start {
            Some(archive) => {
                MuzeroModel::config(setup.spec).load(POLICY, archive, setup.compute)?
            }
            None => MuzeroModel::init(setup.spec, random, setup.compute),
        };
        let model = Adam::new(target.clone(), settings.learner.learning_rate)
            .with_weight_decay(settings.muzero.weight_decay)
            .with_max_gradient_norm(MAX_GRADIENT_NORM);
        Ok(Self { model, target })
    }
}

impl Learner for MuzeroLearner {
    fn update(&mut self, batch: TrainingBatch, random: &mut Random) -> Update {
        let windows = batch.windows.len();
        let Targets { actions, distributions, first_values } =
            Targets::new(batch, self.model.module(), &self.target, random);
        let starts = (0..windows).map(|window| batch.windows.observation_row(window, 0));
        let observations = batch.observations(&starts.collect::<Vec<_>>());
        let (losses, values) = self.model.step(|model| {
            let mut states = vec![model.represent(observations)];
            for (step, actions) in actions.iter().enumerate() {
                let state = states[step].clone();
                let state = if step == 0 { state } else { with_half_the_gradient(state) };
                states.push(model.advance(state, actions.iter().copied()));
            }
            let logits = model.predict(Tensor::cat(states, 0));
            let first_logits = logits.clone().without_autodiff().narrow(0, 0, windows);
            let values = model.decode(first_logits).values;
            let losses = model.cross_entropy(logits, distributions).sum_dim(0) / windows as f64;
            (losses.clone().sum(), (losses, values))
        });
        self.target.polyak_update(self.model.module(), batch.spec.settings.learner.target_mix);
        let errors = first_values.iter().zip(values).map(|(target, value)| target - value);
        let metrics = ["policy_loss", "value_loss", "reward_loss"].into_iter().zip(to_vec(losses));
        Update { errors: errors.collect(), metrics: metrics.collect(), ..Update::default() }
    }

    fn policy(&self) -> &dyn Module {
        self.model.module()
    }

    fn save(&self, archive: &mut Archive) {
        self.model.save(POLICY, archive);
        self.target.save(TARGET, archive);
    }

    fn restore(&mut self, archive: &Archive) -> Result<(), ArchiveError> {
        self.model.restore(POLICY, archive)?;
        self.target.restore(TARGET, archive)
    }
}

fn with_half_the_gradient(state: Tensor<2>) -> Tensor<2> {
    (state.clone() + state.without_autodiff()) * 0.5
}
