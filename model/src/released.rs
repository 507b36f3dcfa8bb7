//! The names of the first release, kept so that programs written against it still compile.
//! Each is an alias of its replacement or a thin wrapper over it.

#![allow(deprecated)]

use std::ops::{Index, Range};

use burn::tensor::Tensor;
use understudy_common::settings::ImitationSettings;
use understudy_common::{Algorithm, Batch, Column, History, Random, RunSpec, Space};

use crate::{
    ActionDistribution, ActionSampler, Adam, Archive, ArchiveError, Choice, Compute, Coverage,
    DeviceChoice, DeviceError, DiscriminatorModel, Encoder, Examples, Features, Gaussian,
    GaussianNoise, Inputs, Mlp, MlpConfig, Module, ModuleConfig, MuzeroModel, Parameters,
    PolicyModel, Predictions, SearchResult, Sequences,
};

#[deprecated(note = "these names are at the crate's root")]
pub mod continuous {
    pub use crate::{CRITIC, Gaussian, Sample, critic_input, critic_network};
}

#[deprecated(note = "these names are at the crate's root")]
pub mod discrete {
    pub use crate::{Choices, LegalValues};
}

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

#[deprecated(note = "use `PolicyModel`")]
#[derive(Clone, Copy)]
pub struct PolicyNetwork<'a> {
    pub spec: &'a RunSpec,
    pub networks: &'a Networks,
}

impl PolicyNetwork<'_> {
    pub fn blueprint(spec: &RunSpec) -> Blueprint {
        ModuleConfig::new(match spec.algo {
            Algorithm::Muzero => MuzeroModel::config(spec).shapes().parameters(),
            _ => PolicyModel::config(spec, GaussianNoise::BeforeTanh).shapes().parameters(),
        })
    }

    pub fn init(spec: &RunSpec, random: &mut Random, compute: &Compute) -> Networks {
        let config = PolicyModel::config(spec, GaussianNoise::BeforeTanh);
        match spec.algo {
            Algorithm::Muzero => MuzeroModel::init(spec, random, compute).parameters(),
            Algorithm::Vtrace => config.init(random, compute).nearly_uniform().parameters(),
            _ => config.init(random, compute).parameters(),
        }
    }

    pub fn value_network(spec: &RunSpec) -> MlpConfig {
        PolicyModel::value_config(spec)
    }

    pub fn forward(self, inputs: &Inputs) -> Output {
        let mut model = PolicyModel::config(self.spec, GaussianNoise::BeforeTanh).shapes().clone();
        for (suffix, part) in model.parts_mut() {
            part.clone_from(&self.networks[suffix]);
        }
        let torso = model.features(inputs);
        let features = torso.values.clone();
        Output { scores: model.main().forward(features.clone()), features, torso, model }
    }
}

#[deprecated(note = "use `Features`")]
pub struct Output {
    pub scores: Tensor<2>,
    pub features: Tensor<2>,
    torso: Features,
    model: PolicyModel,
}

impl Output {
    pub fn memories(&self, spec: &RunSpec, actions: &[Column]) -> Column {
        self.torso.memories(spec, actions)
    }
}

#[deprecated(note = "use `PolicyModel::distribution`")]
pub enum Distribution {
    Continuous(Box<Gaussian>),
    Discrete(Vec<Head>),
}

/// One of these stands for all the parts of a discrete action.
#[deprecated(note = "use `ActionDistribution`")]
pub struct Head {
    distribution: Box<dyn ActionDistribution>,
    rows: usize,
}

impl Distribution {
    pub fn new(spec: &RunSpec, inputs: &Inputs, output: &Output, compute: &Compute) -> Self {
        if let Space::Box(_) = spec.spaces.action {
            return Self::Continuous(Gaussian::from_output(output.scores.clone(), compute).into());
        }
        let distribution = output.model.distribution(inputs, &output.torso);
        Self::Discrete(vec![Head { distribution, rows: output.scores.dims()[0] }])
    }

    pub fn log_probs(&self, actions: &[Column], encoder: &Encoder) -> Tensor<2> {
        match self {
            Self::Continuous(gaussian) => {
                let scaled = encoder.actions(actions, &Vec::from_iter(0..actions[0].rows()));
                gaussian.squashed_log_probs(scaled.values()) - encoder.log_action_scale()
            }
            Self::Discrete(heads) => heads[0].distribution.log_probs(actions).expect(DISCRETE),
        }
    }

    pub fn entropy(&self) -> Tensor<2> {
        match self {
            Self::Continuous(gaussian) => gaussian.entropy(),
            Self::Discrete(heads) => heads[0].distribution.entropy(&[]).expect(DISCRETE),
        }
    }
}

impl Head {
    pub fn choose(
        heads: &[Self],
        parts: usize,
        pick: impl FnMut(usize, &[f32]) -> usize,
    ) -> (Vec<Column>, Column) {
        let mut choice = Choice::blank(heads[0].rows, parts);
        heads[0].distribution.choose(&mut Picker(pick), &mut choice);
        (choice.actions, choice.probabilities)
    }
}

const DISCRETE: &str = "a discrete head has a likelihood, and draws no normal numbers";

struct Picker<F>(F);

impl<F: FnMut(usize, &[f32]) -> usize> ActionSampler for Picker<F> {
    fn is_greedy(&self) -> bool {
        false
    }

    fn pick(&mut self, row: usize, log_probs: &[f32]) -> usize {
        self.0(row, log_probs)
    }

    fn normal(&mut self, _: usize) -> f32 {
        unreachable!("{DISCRETE}")
    }
}

impl Sequences {
    #[deprecated(note = "use `Encoder::actions`")]
    pub fn scaled_actions(&self, encoder: &Encoder) -> Column {
        encoder.actions(&self.actions, &Vec::from_iter(0..self.size()))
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
