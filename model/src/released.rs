//! The names of the first release, kept so that programs written against it still compile.
//! Each is an alias of its replacement or a thin wrapper over it.

#![allow(deprecated)]

use std::ops::{Index, Range};

use burn::tensor::Tensor;
use understudy_common::settings::ImitationSettings;
use understudy_common::{Batch, Column, History, Random, RunSpec};

use crate::{
    Adam, Archive, ArchiveError, Compute, Coverage, DeviceChoice, DeviceError, DiscriminatorModel,
    Encoder, Examples, Mlp, Module, ModuleConfig, MuzeroModel, Parameters, PolicyNetwork,
    Predictions, SearchResult,
};

#[deprecated(note = "use `Parameters`, or a struct that implements `Module`")]
pub type Networks = Parameters;

#[deprecated(note = "use `ModuleConfig`")]
pub type Blueprint = ModuleConfig<Parameters>;

#[deprecated(note = "use `SearchResult`")]
pub type Found = SearchResult;

impl Parameters {
    #[deprecated(note = "use a field of the model, or `Module::parts`")]
    pub fn main(&self) -> &Mlp {
        &self.0[0].1
    }

    #[deprecated(note = "use a field of the model, or `Module::parts`")]
    pub fn part(&self, suffix: &str) -> Option<&Mlp> {
        self.0.iter().find(|(own, _)| *own == suffix).map(|(_, part)| part)
    }

    #[deprecated(note = "use a struct that implements `Module`")]
    pub fn with(mut self, suffix: &'static str, part: Mlp) -> Self {
        self.0.push((suffix, part));
        self
    }

    #[deprecated(note = "use a struct that implements `Module`")]
    pub fn without(&self, suffix: &str) -> Self {
        Self(self.0.iter().filter(|(own, _)| *own != suffix).cloned().collect())
    }

    #[deprecated(note = "use `Module::polyak_update`")]
    pub fn mix(&mut self, source: &Self, share: f64) {
        self.polyak_update(source, share);
    }

    // The next three serve callers that do not import `Module`. They hide the trait's methods of
    // the same names, so deprecating them would warn its users too.

    pub fn compute(&self) -> &Compute {
        self.main().compute()
    }

    pub fn save(&self, name: &str, archive: &mut Archive) {
        Module::save(self, name, archive);
    }

    pub fn restore(&mut self, name: &str, archive: &Archive) -> Result<(), ArchiveError> {
        Module::restore(self, name, archive)
    }
}

impl From<Mlp> for Parameters {
    fn from(main: Mlp) -> Self {
        Self(vec![("", main)])
    }
}

impl Index<&str> for Parameters {
    type Output = Mlp;

    fn index(&self, suffix: &str) -> &Mlp {
        self.part(suffix).expect("the networks were built from a blueprint with this part")
    }
}

#[deprecated(note = "use `Adam`")]
#[derive(Clone)]
pub struct Trainable(Adam<Parameters>);

impl Trainable {
    pub fn new(networks: impl Into<Networks>, learning_rate: f64) -> Self {
        Self(Adam::new(networks.into(), learning_rate))
    }

    pub fn with_max_gradient_norm(self, norm: f64) -> Self {
        Self(self.0.with_max_gradient_norm(norm))
    }

    pub fn with_weight_decay(self, weight_decay: f64) -> Self {
        Self(self.0.with_weight_decay(weight_decay))
    }

    pub fn networks(&self) -> &Networks {
        self.0.module()
    }

    pub fn network(&self) -> &Mlp {
        self.networks().main()
    }

    pub fn descend<R>(&mut self, loss: impl FnOnce(&Mlp) -> (Tensor<1>, R)) -> R {
        self.0.step(|networks| loss(networks.main()))
    }

    pub fn descend_together<R>(&mut self, loss: impl FnOnce(&Networks) -> (Tensor<1>, R)) -> R {
        self.0.step(loss)
    }

    pub fn save(&self, name: &str, archive: &mut Archive) {
        self.0.save(name, archive);
    }

    pub fn restore(&mut self, name: &str, archive: &Archive) -> Result<(), ArchiveError> {
        self.0.restore(name, archive)
    }
}

#[deprecated(note = "use `MuzeroModel`")]
#[derive(Clone, Copy)]
pub struct World<'a> {
    pub spec: &'a RunSpec,
    pub networks: &'a Networks,
}

impl World<'_> {
    pub fn can_convolve(spec: &RunSpec) -> bool {
        MuzeroModel::can_convolve(spec)
    }

    pub fn heads(spec: &RunSpec) -> [Range<usize>; 3] {
        MuzeroModel::heads(spec)
    }

    pub fn represent(self, observations: Tensor<2>) -> Tensor<2> {
        self.model().represent(observations)
    }

    pub fn first_states(self, raw: Tensor<2>) -> Tensor<2> {
        self.model().first_states(raw)
    }

    pub fn advance(
        self,
        states: Tensor<2>,
        actions: impl ExactSizeIterator<Item = usize>,
    ) -> Tensor<2> {
        self.model().advance(states, actions)
    }

    pub fn predict(self, states: Tensor<2>) -> Tensor<2> {
        self.model().predict(states)
    }

    pub fn cross_entropy(self, logits: Tensor<2>, targets: Column) -> Tensor<2> {
        self.model().cross_entropy(logits, targets)
    }

    pub fn decode(self, logits: Tensor<2>) -> Predictions {
        self.model().decode(logits)
    }

    pub fn search(
        self,
        states: Tensor<2>,
        masks: &Column,
        simulations: usize,
        noise: &mut [&mut Random],
    ) -> Vec<Found> {
        self.model().search(states, masks, simulations, noise)
    }

    fn model(self) -> MuzeroModel {
        let parts = ["", MuzeroModel::DYNAMICS, MuzeroModel::PREDICTION];
        MuzeroModel::from_parts(self.spec, parts.map(|suffix| self.networks[suffix].clone()))
    }
}

#[deprecated(note = "use `DiscriminatorModel`")]
#[derive(Clone, Copy)]
pub struct Discriminator<'a> {
    pub settings: &'a ImitationSettings,
    pub networks: &'a Networks,
    pub encoder: &'a Encoder,
}

impl Discriminator<'_> {
    pub const NAME: &'static str = DiscriminatorModel::NAME;

    pub fn blueprint(spec: &RunSpec, settings: &ImitationSettings) -> Blueprint {
        let config = DiscriminatorModel::config(spec, settings, &Encoder::new(spec));
        ModuleConfig::new(config.shapes().parameters())
    }

    pub fn relabel(self, batch: &mut Batch) -> f32 {
        self.model().relabel(batch)
    }

    pub fn score(self, episode: &History) -> Vec<f32> {
        self.model().score(episode)
    }

    pub fn examples(self, batch: &Batch) -> Examples {
        self.model().examples(batch)
    }

    pub fn features(self, examples: &Examples, dropout: Option<&mut Random>) -> Tensor<2> {
        self.model().features(examples, dropout)
    }

    pub fn head(&self) -> &Mlp {
        self.networks.main()
    }

    fn model(self) -> DiscriminatorModel {
        let lstm = self.networks.part(DiscriminatorModel::LSTM).cloned();
        DiscriminatorModel::from_parts(self.head().clone(), lstm, self.settings, self.encoder)
    }
}

impl Compute {
    #[deprecated(note = "use `Compute::for_work`")]
    pub fn open(choice: DeviceChoice, spec: &RunSpec, rows: usize) -> Result<Self, DeviceError> {
        Self::for_work(choice, rows * PolicyNetwork::blueprint(spec).multiply_adds())
    }

    #[deprecated(note = "use `Compute::join`")]
    pub fn both<A, B: Send + 'static>(
        &self,
        first: impl FnOnce() -> A,
        second: impl FnOnce() -> B + Send + 'static,
    ) -> (A, B) {
        self.join(first, second)
    }
}

impl Encoder {
    #[deprecated(note = "use `Encoder::fit_to`")]
    pub fn fit(spec: &RunSpec, sources: &[Vec<&[Column]>]) -> Self {
        let is_random = spec.algo.needs_experience() && spec.settings.imitation.is_none();
        let coverage = if is_random { Coverage::RandomPlay } else { Coverage::Demonstrations };
        Self::fit_to(spec, sources, coverage)
    }
}

impl Mlp {
    #[deprecated(note = "use `Mlp::polyak_update`")]
    pub fn mix(&mut self, source: &Self, share: f64) {
        self.polyak_update(source, share);
    }
}
