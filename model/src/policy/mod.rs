//! The model that chooses actions, for every algorithm but MuZero: a torso, a main network and an
//! action head.
//!
//! At its simplest the torso is empty, and the main network is a ReLU network from observations to
//! the head's outputs. With a memory or a unit list, the main network is only the last layer:
//!
//! ```text
//! screen, scalars ── encoder ─┐
//! units ── attention ── sum ──┼── body ──┬──────────┬── main ── function, x, y
//! previous function ──────────┘          └── LSTM ──┘    └───── pointer over the units
//! ```

pub(crate) mod critic;
mod inputs;
#[cfg(test)]
pub(crate) mod tests;
pub(crate) mod torso;
pub(crate) mod values;

use burn::tensor::Tensor;
use understudy_common::RunSpec;

use self::torso::Torso;
use crate::heads::{self, ActionHead, HeadInput};
use crate::{ActionDistribution, GaussianNoise, Mlp, MlpConfig, Module, ModuleConfig, Sequences};

pub use self::inputs::Inputs;
pub(crate) use self::inputs::Packing;
pub use self::torso::Features;

#[derive(Clone, Debug)]
pub struct PolicyModel {
    pub(crate) main: Mlp,
    pub(crate) torso: Torso,
    pub(crate) head: Box<dyn ActionHead>,
}

impl PolicyModel {
    /// The shapes do not depend on `noise`, so one algorithm can start from another's policy.
    pub fn config(spec: &RunSpec, noise: GaussianNoise) -> ModuleConfig<Self> {
        let torso = Torso::placeholder(spec);
        let observed = spec.inputs().iter().map(|(.., part)| part.features()).sum();
        let head = heads::for_run(spec, torso.width().unwrap_or(observed), noise);
        let main = Self::reader_config(spec, &torso, head.extra_inputs(), head.outputs().end);
        ModuleConfig::new(Self { main: main.placeholder(), torso, head })
    }

    /// The shape of the main network, which is the whole policy if the run has no memory.
    pub fn mlp_config(spec: &RunSpec) -> MlpConfig {
        Self::config(spec, GaussianNoise::BeforeTanh).shapes().main.config.clone()
    }

    /// The shape of a network that values [`Features::values`].
    pub fn value_config(spec: &RunSpec) -> MlpConfig {
        Self::reader_config(spec, &Torso::placeholder(spec), 0, 1)
    }

    /// Shrinks the last layer, so that a policy that explores by its own head tries everything.
    pub fn nearly_uniform(mut self) -> Self {
        self.main.start_near(|output| self.head.exploring_bias(output));
        self
    }

    /// Gives a Gaussian head the same deviation in every state. Other heads stay as they are.
    pub fn with_fixed_std(mut self, std: f64) -> Self {
        if let Some((outputs, value)) = self.head.outputs_for_std(std as f32) {
            self.main.fix_outputs(outputs, value);
        }
        self
    }

    /// Lets the head take any fixed statistics from demonstrated chunks.
    pub fn fit_head(&mut self, demonstrations: impl Fn() -> Sequences) {
        self.head.fit(&demonstrations);
    }

    pub fn main(&self) -> &Mlp {
        &self.main
    }

    pub fn features(&self, inputs: &Inputs) -> Features {
        self.torso.forward(inputs)
    }

    pub fn distribution(
        &self,
        inputs: &Inputs,
        features: &Features,
    ) -> Box<dyn ActionDistribution> {
        self.head.distribution(&HeadInput::new(&self.main, inputs, features))
    }

    /// The distribution of a policy without a memory, for observations that are already encoded.
    pub fn distribution_at(&self, observations: Tensor<2>) -> Box<dyn ActionDistribution> {
        let inputs = Inputs::encoded(observations);
        self.distribution(&inputs, &self.features(&inputs))
    }

    /// A network that reads the torso's features. Behind an empty torso it has the hidden layers.
    fn reader_config(spec: &RunSpec, torso: &Torso, more: usize, outputs: usize) -> MlpConfig {
        match torso.width() {
            Some(width) => MlpConfig::new(width + more, &[], outputs),
            None => MlpConfig::of_run(spec, more, &spec.settings.network.hidden, outputs),
        }
    }
}

impl Module for PolicyModel {
    fn parts(&self) -> Vec<(&'static str, &Mlp)> {
        [("", &self.main)].into_iter().chain(self.torso.parts()).chain(self.head.parts()).collect()
    }

    fn parts_mut(&mut self) -> Vec<(&'static str, &mut Mlp)> {
        let main = [("", &mut self.main)].into_iter();
        main.chain(self.torso.parts_mut()).chain(self.head.parts_mut()).collect()
    }
}
