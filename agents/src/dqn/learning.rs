//! The Q-learning update.

use understudy_common::Random;
use understudy_model::{
    Adam, Archive, ArchiveError, Choices, LegalValues, Mlp, Module, POLICY, Transitions, read_back,
};

use super::Backup;
use crate::learning::cloning::{cross_entropy, with_cloning};
use crate::{Learner, LearnerSetup, TrainingBatch, Update};

const TARGET: &str = "target";

pub(super) struct QLearner {
    online: Adam<Mlp>,
    target: Mlp,
    backup: Backup,
}

impl QLearner {
    pub(super) fn new(
        setup: LearnerSetup,
        backup: Backup,
        random: &mut Random,
    ) -> Result<Self, ArchiveError> {
        let network = setup.policy_mlp(random)?;
        let online = Adam::new(network.clone(), setup.spec.settings.learner.learning_rate);
        Ok(Self { online, target: network, backup })
    }

    fn next_values(&self, batch: &Transitions) -> Vec<f32> {
        let next_q = |network: &Mlp| network.forward(batch.next_observations.clone());
        // The online network chooses and the target network values. One that did both would
        // overrate whichever action its own errors favour.
        let both = [&self.target, self.online.module()].map(next_q);
        let [target, online] = LegalValues::together(both, &batch.next_masks);
        let value = |(target, online): (Choices, Choices)| match self.backup {
            Backup::Double => target.value(online.best()),
            Backup::Soft { temperature } => target.soft_value_under(online, temperature),
        };
        target.rows().zip(online.rows()).map(value).collect()
    }
}

impl Learner for QLearner {
    fn update(&mut self, batch: TrainingBatch, _: &mut Random) -> Update {
        let settings = &batch.spec.settings;
        let error_limit = batch.error_limit;
        let batch = &batch.transitions();
        let targets = batch.targets(self.target.compute().column(self.next_values(batch)));
        let (loss, errors) = self.online.step(|network| {
            let values = network.forward(batch.observations.clone());
            let errors = targets - (values.clone() * batch.actions.clone()).sum_dim(1);
            let (objective, loss) = batch.bounded_square(errors.clone(), error_limit);
            let objective =
                with_cloning(objective, settings.cloning_weight(), || cross_entropy(values, batch));
            (objective, (loss, errors))
        });
        self.target.polyak_update(self.online.module(), settings.learner.target_mix);
        let ([errors], [loss]) = read_back([errors], [loss]);
        Update { errors, metrics: vec![("value_loss", loss)], ..Update::default() }
    }

    fn policy(&self) -> &dyn Module {
        self.online.module()
    }

    fn save(&self, archive: &mut Archive) {
        self.online.save(POLICY, archive);
        self.target.save(TARGET, archive);
    }

    fn restore(&mut self, archive: &Archive) -> Result<(), ArchiveError> {
        self.online.restore(POLICY, archive)?;
        self.target.restore(TARGET, archive)
    }
}
