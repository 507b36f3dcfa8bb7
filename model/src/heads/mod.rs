//! Action heads, which turn a policy's features into a distribution over actions.
//!
//! A head covers one part of the action space, and [`Product`] composes several. Each has its own
//! range of the main network's outputs.

mod argument;
mod categorical;
mod compound;
mod flow;
pub(crate) mod gaussian;
mod product;
mod ridge;
mod scale;

use std::cell::OnceCell;
use std::fmt::Debug;
use std::ops::Range;

use burn::tensor::Tensor;
use understudy_common::settings::ContinuousHead;
use understudy_common::{ABSENT, Argument, Column, Random, RunSpec, Space};

use self::argument::ArgumentHead;
use self::categorical::CategoricalHead;
use self::compound::CompoundHead;
use self::flow::FlowHead;
use self::gaussian::GaussianHead;
use self::product::Product;
use crate::onnx::{Graph, HeadGraph};
use crate::policy::{Features, Inputs};
use crate::{Compute, Mlp, Sequences};

pub use self::categorical::argmax;
pub use self::gaussian::{Gaussian, GaussianNoise, Sample};
pub(crate) use self::scale::ActionScale;

pub(crate) trait ActionHead: Debug + Send + Sync {
    /// The outputs of the main network that this head reads.
    fn outputs(&self) -> Range<usize>;

    fn distribution(&self, input: &HeadInput) -> Box<dyn ActionDistribution>;

    /// Adds its best action to an ONNX graph.
    fn export(&self, graph: &mut Graph, values: &mut HeadGraph);

    fn boxed_clone(&self) -> Box<dyn ActionHead>;

    /// The number of inputs that it feeds the main network after the features.
    fn extra_inputs(&self) -> usize {
        0
    }

    /// The value of one of the main network's outputs at which the head explores widely.
    fn exploring_bias(&self, _output: usize) -> f32 {
        0.0
    }

    /// The outputs of the main network that set deviations, and their value for a deviation of `std`.
    fn outputs_for_std(&self, _std: f32) -> Option<(Range<usize>, f32)> {
        None
    }

    /// Takes any fixed statistics from demonstrated chunks, which are gathered only on demand.
    fn fit(&mut self, _demonstrations: &dyn Fn() -> Sequences) {}

    /// Its own networks, as for [`Module::parts`](crate::Module::parts).
    fn parts(&self) -> Vec<(&'static str, &Mlp)> {
        Vec::new()
    }

    fn parts_mut(&mut self) -> Vec<(&'static str, &mut Mlp)> {
        Vec::new()
    }
}

/// A distribution over actions for each row of a batch. Its methods take and give actions in the
/// environment's units, with a column for each part of the action space.
pub trait ActionDistribution {
    /// Draws an action for each row, or takes the best. Earlier parts of `choice` are filled in.
    fn choose(&self, sampler: &mut dyn ActionSampler, choice: &mut Choice);

    /// The log-probability of each row's action, `[rows, 1]`, if there is a likelihood.
    fn log_probs(&self, actions: &[Column]) -> Option<Tensor<2>>;

    /// Each row's entropy, `[rows, 1]`, if there is a likelihood. A part that depends on earlier
    /// ones may take those from `actions`, which gives an unbiased estimate.
    fn entropy(&self, actions: &[Column]) -> Option<Tensor<2>>;

    fn cloning_loss(&self, actions: &[Column], random: &mut Random) -> CloningLoss;

    /// Draws continuous actions in [-1, 1], through which a critic's gradient reaches the policy.
    fn differentiable_draw(&self, _random: &mut Random) -> Option<Sample> {
        None
    }

    /// As [`Self::differentiable_draw`], but gives the actions that an evaluation would play.
    fn differentiable_best(&self, random: &mut Random) -> Option<Tensor<2>> {
        Some(self.differentiable_draw(random)?.actions)
    }
}

/// The randomness of each row of a batch.
pub trait ActionSampler {
    /// Whether the best action is wanted, and not a draw.
    fn is_greedy(&self) -> bool;

    /// Draws an index by its log-probability or, if greedy, takes the likeliest.
    fn pick(&mut self, row: usize, log_probs: &[f32]) -> usize;

    /// Draws a standard normal number, greedy or not.
    fn normal(&mut self, row: usize) -> f32;
}

/// The actions that heads have chosen, with a row for each observation.
pub struct Choice {
    /// A column for each part of the action. A continuous one holds a whole chunk in each row.
    pub actions: Vec<Column>,
    /// The probabilities of the choices that a mask has flags for.
    pub probabilities: Column,
    /// Each head adds its own log-probability, unless it has no likelihood.
    pub log_probs: Vec<f32>,
}

/// Each row's loss for copying an action, `[rows, 1]`.
pub struct CloningLoss {
    /// The loss that measures how well the action is copied.
    pub main: Tensor<2>,
    /// A weighted loss that trains the rest of the head, such as its deviations.
    pub auxiliary: Option<Tensor<2>>,
}

/// What heads read.
pub(crate) struct HeadInput<'a> {
    main: &'a Mlp,
    inputs: &'a Inputs,
    features: &'a Features,
    /// The main network runs once for all heads, and not at all for one that feeds it itself.
    outputs: OnceCell<Tensor<2>>,
}

/// The head for a run's action space. `features` is the width of what the torso gives.
pub(crate) fn for_run(
    spec: &RunSpec,
    features: usize,
    noise: GaussianNoise,
) -> Box<dyn ActionHead> {
    let action = &spec.spaces.action;
    match action {
        Space::Box(bounds) if action.is_continuous() => match spec.settings.network.head {
            ContinuousHead::Gaussian => Box::new(GaussianHead::new(0, 0, bounds, noise)),
            ContinuousHead::Flow => Box::new(FlowHead::new(bounds, features, spec)),
        },
        Space::Discrete(choices) => Box::new(CategoricalHead::new(0, 0..*choices)),
        _ if spec.spaces.functions.is_empty() => Box::new(CompoundHead::new(action, noise)),
        _ => Box::new(function_call(spec)),
    }
}

/// A function, and then the arguments that it takes.
fn function_call(spec: &RunSpec) -> Product {
    let functions = &spec.spaces.functions;
    let parts = spec.spaces.action.parts();
    let function = CategoricalHead::new(0, 0..functions.len());
    let takers = |argument| {
        Vec::from_iter((0..functions.len()).filter(|&function| functions[function] == argument))
    };
    let parts_of = |argument: Argument| {
        let is_taken = functions.contains(&argument);
        (1..parts.len()).filter(move |&part| is_taken && argument.fills(part))
    };

    // Stored weights have the coordinates' outputs before the pointer's.
    let mut next_output = functions.len();
    let mut arguments = Vec::new();
    for part in parts_of(Argument::Point) {
        let choices = parts[part].1.features();
        let head = ArgumentHead::categorical(
            part,
            &function,
            takers(Argument::Point),
            next_output,
            choices,
        );
        next_output = head.outputs().end;
        arguments.push((part, head));
    }
    for part in parts_of(Argument::Unit) {
        let width = spec.settings.network.unit_width;
        let head =
            ArgumentHead::pointer(part, &function, takers(Argument::Unit), next_output, width);
        next_output = head.outputs().end;
        arguments.push((part, head));
    }
    arguments.sort_by_key(|&(part, _)| part);
    let arguments = arguments.into_iter().map(|(_, head)| Box::new(head) as Box<dyn ActionHead>);
    Product([function.boxed_clone()].into_iter().chain(arguments).collect())
}

impl Choice {
    /// A choice in which every part of every row is absent.
    pub fn blank(rows: usize, parts: usize) -> Self {
        Self {
            actions: vec![Column::new(1, vec![ABSENT; rows]); parts],
            probabilities: Column::default(),
            log_probs: vec![0.0; rows],
        }
    }
}

impl<'a> HeadInput<'a> {
    pub(crate) fn new(main: &'a Mlp, inputs: &'a Inputs, features: &'a Features) -> Self {
        Self { main, inputs, features, outputs: OnceCell::new() }
    }

    /// These columns of the main network's output.
    fn outputs(&self, columns: Range<usize>) -> Tensor<2> {
        let all = self.outputs.get_or_init(|| self.main.forward(self.features.values.clone()));
        if columns.len() == all.dims()[1] {
            return all.clone();
        }
        all.clone().narrow(1, columns.start, columns.len())
    }

    fn compute(&self) -> &Compute {
        self.main.compute()
    }
}

impl Clone for Box<dyn ActionHead> {
    fn clone(&self) -> Self {
        self.boxed_clone()
    }
}
