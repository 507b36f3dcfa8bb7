//! The Q-learning update.

use burn::tensor::Tensor;
use understudy_common::Random;
use understudy_model::{
    Adam, Archive, ArchiveError, Mlp, Module, POLICY, PolicyModel, ResultReader, Transitions,
};

use super::Backup;
use crate::learning::cloning::{cross_entropy, with_cloning};
use crate::{Learner, LearnerSetup, TrainingBatch, Update};

const TARGET: &str = "target";
/// The values begin with this share of a starting policy's weights, and otherwise at random.
const INHERITED_SHARE: f64 = 0.1;

pub(super) struct QLearner {
    online: Adam<Mlp>,
    target: Mlp,
    backup: Backup,
    results: ResultReader<1, 1>,
}

impl QLearner {
    pub(super) fn new(
        setup: LearnerSetup,
        backup: Backup,
        random: &mut Random,
    ) -> Result<Self, ArchiveError> {
        let network = setup.policy_mlp(random)?;
        let online = Adam::new(network.clone(), setup.spec.settings.learner.learning_rate);
        Ok(Self { online, target: network, backup, results: ResultReader::new(setup.compute) })
    }

    /// A clone's logits are far too sharp to be retrained into values. Shrinking and perturbing the
    /// weights keeps most of their order, and lets them learn again (Ash and Adams, 2020).
    fn shrink_and_perturb(&mut self, batch: TrainingBatch, random: &mut Random) {
        let mut network = PolicyModel::mlp_config(batch.spec).init(random, batch.compute);
        network.polyak_update(self.online.module(), INHERITED_SHARE);
        self.online = Adam::new(network.clone(), batch.spec.settings.learner.learning_rate);
        self.target = network;
    }

    fn next_values(&self, batch: &Transitions) -> Tensor<2> {
        let next_q = |network: &Mlp| network.forward(batch.next_observations.clone());
        let target = next_q(&self.target);
        match self.backup {
            Backup::Double => {
                target.gather(1, batch.next_masked(next_q(self.online.module())).argmax(1))
            }
            Backup::Soft { temperature } => {
                let legal = batch.next_masked(target);
                let highest = legal.clone().max_dim(1);
                let exponentials = ((legal - highest.clone()) / temperature).exp();
                highest + exponentials.sum_dim(1).log() * temperature
            }
        }
    }
}

impl Learner for QLearner {
    fn update(&mut self, batch: TrainingBatch, random: &mut Random) -> Update {
        let settings = &batch.spec.settings;
        if batch.is_warm_up && self.online.steps() == 0 && settings.cloning_weight() > 0.0 {
            self.shrink_and_perturb(batch, random);
        }
        let error_limit = batch.error_limit;
        let batch = &batch.transitions();
        let targets = batch.targets(self.next_values(batch));
        let (loss, errors) = self.online.step(|network| {
            let values = network.forward(batch.observations.clone());
            let errors = targets - (values.clone() * batch.actions.clone()).sum_dim(1);
            let (objective, loss) = batch.bounded_square(errors.clone(), error_limit);
            let objective =
                with_cloning(objective, settings.cloning_weight(), || cross_entropy(values, batch));
            (objective, (loss, errors))
        });
        self.target.polyak_update(self.online.module(), settings.learner.target_mix);
        let Some(([errors], [loss])) = self.results.read([errors], [loss]) else {
            return Update::awaited();
        };
        let metrics = vec![("value_loss", loss)];
        Update { errors, metrics, is_late: self.results.is_late(), ..Update::default() }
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
