//! Double DQN (van Hasselt et al., 2016) and soft Q-learning (Haarnoja et al., 2017), with n-step
//! targets. They differ only in how they value the next observation.

use understudy_common::{Random, RunSpec};
use understudy_model::discrete::LegalValues;
use understudy_model::{
    Archive, ArchiveError, Mlp, Networks, POLICY, Trainable, Transitions, read_back,
};

use super::bc::cross_entropy;
use super::{Lesson, Update, Updated, with_cloning};

const TARGET: &str = "target";

pub(super) struct QLearning {
    online: Trainable,
    target: Mlp,
    backup: Backup,
    target_mix: f64,
    cloning_weight: f64,
}

pub(super) enum Backup {
    /// The online network picks the action, and the target network values it.
    Double,
    /// α ln Σ exp(Q / α) of the target network.
    Soft { temperature: f32 },
}

impl QLearning {
    pub(super) fn new(spec: &RunSpec, q: Networks, backup: Backup) -> Self {
        Self {
            online: Trainable::new(q.clone(), spec.settings.learner.learning_rate),
            target: q.main().clone(),
            backup,
            target_mix: spec.settings.learner.target_mix,
            cloning_weight: spec.settings.cloning_weight(),
        }
    }

    fn next_values(&self, batch: &Transitions) -> Vec<f32> {
        let ask = |q: &Mlp| q.forward(batch.next_observations.clone());
        match self.backup {
            Backup::Double => {
                let [target, online] = LegalValues::together(
                    [&self.target, self.online.network()].map(ask),
                    &batch.next_masks,
                );
                target
                    .rows()
                    .zip(online.rows())
                    .map(|(target, online)| target.value(online.best()))
                    .collect()
            }
            Backup::Soft { temperature } => {
                let target = LegalValues::new(ask(&self.target), &batch.next_masks);
                target.rows().map(|row| row.soft_value(temperature)).collect()
            }
        }
    }
}

impl Update for QLearning {
    fn update(&mut self, lesson: Lesson, _: &mut Random) -> Updated {
        let batch = &lesson.transitions();
        let targets = batch.targets(self.target.compute().column(self.next_values(batch)));
        let (loss, errors) = self.online.descend(|q| {
            let values = q.forward(batch.observations.clone());
            let errors = targets - (values.clone() * batch.actions.clone()).sum_dim(1);
            let loss = batch.weighted_mean(errors.clone().square());
            let loss = with_cloning(loss, self.cloning_weight, || cross_entropy(values, batch));
            (loss.clone(), (loss, errors))
        });
        self.target.mix(self.online.network(), self.target_mix);
        let ([errors], [loss]) = read_back([errors], [loss]);
        Updated { errors, metrics: vec![("value_loss", loss)] }
    }

    fn policy(&self) -> Networks {
        self.online.networks().clone()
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
