//! An inverse dynamics model, which infers the actions that demonstrations lack from the policy's
//! own experience (Torabi et al., 2018; Zhu et al., 2020).

use burn::tensor::Tensor;
use understudy_common::{Batch, Random};
use understudy_model::{Adam, Archive, ArchiveError, Encoder, Mlp, MlpConfig, to_vec};

use super::{LearnerSetup, TrainingBatch};

const NAME: &str = "inverse_model";

/// Predicts a continuous action from an observation and its change over the step.
pub(super) struct InverseModel(Adam<Mlp>);

impl InverseModel {
    pub(super) fn new(setup: LearnerSetup, random: &mut Random) -> Self {
        let spec = setup.spec;
        let hidden = &spec.settings.network.hidden;
        let config = MlpConfig::of_several(spec, 2, 0, hidden, spec.spaces.action.features());
        Self(Adam::new(config.init(random, setup.compute), spec.settings.learner.learning_rate))
    }

    /// Takes one step on the first step of each window of experience, and returns the loss.
    pub(super) fn train(&mut self, batch: TrainingBatch) -> Tensor<1> {
        let TrainingBatch { windows, first_demo, encoder, compute, .. } = batch;
        let steps = Vec::from_iter((0..first_demo).map(|window| windows.step_row(window, 0)));
        let actions = compute.matrix(encoder.actions(&windows.rows.actions, &steps));
        let input = self.input(windows, first_demo, encoder);
        self.0.step(|network| {
            let loss = (network.forward(input).tanh() - actions).square().mean();
            (loss.clone(), loss)
        })
    }

    /// Fills in the actions of windows of one step.
    pub(super) fn label(&self, windows: &mut Batch, encoder: &Encoder) {
        let actions = self.0.module().forward(self.input(windows, windows.len(), encoder)).tanh();
        windows.rows.actions[0] = encoder.decode_actions(to_vec(actions));
    }

    pub(super) fn save(&self, archive: &mut Archive) {
        self.0.save(NAME, archive);
    }

    pub(super) fn restore(&mut self, archive: &Archive) -> Result<(), ArchiveError> {
        self.0.restore(NAME, archive)
    }

    /// The next observation is given as a change, because an action explains only that.
    fn input(&self, windows: &Batch, count: usize, encoder: &Encoder) -> Tensor<2> {
        let rows = Vec::from_iter((0..count).map(|window| windows.observation_row(window, 0)));
        let mut pairs = encoder.transitions(&windows.rows.observations, &rows);
        let width = pairs.width();
        for pair in pairs.values_mut::<f32>().chunks_exact_mut(width) {
            let (before, after) = pair.split_at_mut(width / 2);
            after.iter_mut().zip(before).for_each(|(after, before)| *after -= *before);
        }
        self.0.module().compute().matrix(pairs)
    }
}
