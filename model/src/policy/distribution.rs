//! The chances that a policy gives to actions. Actors and learner get log-probabilities only here.

use std::ops::Range;

use burn::tensor::Tensor;
use burn::tensor::activation::log_softmax;
use understudy_common::{ABSENT, Argument, Column, RunSpec, Space};

use super::{Inputs, Output};
use crate::continuous::Gaussian;
use crate::{Compute, Encoder, to_vec};

pub enum Distribution {
    /// Whose draws pass through a tanh.
    Continuous(Box<Gaussian>),
    /// A head for the choice or function, and then those of the arguments.
    Discrete(Vec<Head>),
}

/// A softmax over one part of the action, for each function that takes it.
pub struct Head {
    part: usize,
    /// Those functions. Empty for the first head, whose one softmax always applies.
    owners: Vec<usize>,
    /// `[rows, softmaxes, choices]`
    log_chances: Tensor<3>,
    compute: Compute,
}

/// How the main network's outputs are shared out: the functions' logits, those of x for each point
/// function, those of y, and the pointer's query.
pub(crate) struct Heads<'a> {
    spec: &'a RunSpec,
    /// Of x and of y: the action's part, and its outputs.
    pub(crate) axes: Vec<(usize, Range<usize>)>,
    pub(crate) width: usize,
}

impl<'a> Heads<'a> {
    pub(crate) fn of(spec: &'a RunSpec) -> Self {
        let (action, mut heads) = (&spec.spaces.action, Self { spec, axes: Vec::new(), width: 0 });
        let parts = action.parts();
        heads.width = parts[0].1.features() * if matches!(action, Space::Box(_)) { 2 } else { 1 };
        let points = heads.owners(Argument::Point).len();
        for part in (1..parts.len()).filter(|&part| points > 0 && Argument::Point.fills(part)) {
            let outputs = heads.width..heads.width + points * parts[part].1.features();
            heads.width = outputs.end;
            heads.axes.push((part, outputs));
        }
        if !heads.owners(Argument::Unit).is_empty() {
            heads.width += spec.settings.network.unit_width;
        }
        heads
    }

    /// The functions that take this argument.
    pub(crate) fn owners(&self, argument: Argument) -> Vec<usize> {
        let functions = &self.spec.spaces.functions;
        (0..functions.len()).filter(|&function| functions[function] == argument).collect()
    }

    pub(crate) fn query(&self) -> Range<usize> {
        self.width - self.spec.settings.network.unit_width..self.width
    }
}

impl Distribution {
    pub fn new(spec: &RunSpec, inputs: &Inputs, output: &Output, compute: &Compute) -> Self {
        if let Space::Box(_) = spec.spaces.action {
            return Self::Continuous(Gaussian::from_output(output.scores.clone(), compute).into());
        }
        let (layout, rows) = (Heads::of(spec), output.scores.dims()[0]);
        let head = |part, owners, logits| Head {
            part,
            owners,
            log_chances: log_softmax(logits, 2),
            compute: compute.clone(),
        };
        let logits = |outputs: Range<usize>, softmaxes: usize| {
            let shape = [rows, softmaxes, outputs.len() / softmaxes];
            output.scores.clone().slice([0..rows, outputs]).reshape(shape)
        };
        let choices = spec.spaces.action.parts()[0].1.features();
        let mut first = logits(0..choices, 1);
        if !inputs.masks.is_absent() {
            first = first + compute.mask(inputs.masks.values(), [rows, 1, choices]);
        }
        let mut heads = vec![head(0, Vec::new(), first)];
        if let Some((scores, units)) = output.unit_scores.clone().zip(inputs.units.as_ref()) {
            let held = compute.mask(&units.flags, [rows, 1, scores.dims()[1]]);
            heads.push(head(1, layout.owners(Argument::Unit), scores.swap_dims(1, 2) + held));
        }
        for (part, outputs) in layout.axes.clone() {
            let owners = layout.owners(Argument::Point);
            let logits = logits(outputs, owners.len());
            heads.push(head(part, owners, logits));
        }
        Self::Discrete(heads)
    }

    /// Of each row's whole action in the environment's units, `[rows, 1]`. A head that the action
    /// does not use adds nothing, and gets no gradient.
    pub fn log_probs(&self, actions: &[Column], encoder: &Encoder) -> Tensor<2> {
        match self {
            Self::Continuous(gaussian) => {
                let scaled = encoder.actions(actions, &Vec::from_iter(0..actions[0].rows()));
                gaussian.squashed_log_probs(scaled.values()) - encoder.log_action_scale()
            }
            Self::Discrete(heads) => sum(heads.iter().map(|head| head.log_probs(actions))),
        }
    }

    /// `[rows, 1]`. Each argument's counts by the chance of its function.
    pub fn entropy(&self) -> Tensor<2> {
        let heads = match self {
            Self::Continuous(gaussian) => return gaussian.entropy(),
            Self::Discrete(heads) => heads,
        };
        let functions: Tensor<2> = heads[0].log_chances.clone().exp().squeeze_dim(1);
        sum(heads.iter().map(|Head { owners, log_chances, compute, .. }| {
            let each: Tensor<2> =
                -(log_chances.clone().exp() * log_chances.clone()).sum_dim(2).squeeze_dim(2);
            if owners.is_empty() {
                return each;
            }
            (each * functions.clone().select(1, compute.indices(owners.clone()))).sum_dim(1)
        }))
    }
}

impl Head {
    /// `parts` columns of actions, and the chances of the first. `pick` chooses for a row among
    /// log-probabilities: first its function, and then what that takes.
    pub fn choose(
        heads: &[Self],
        parts: usize,
        mut pick: impl FnMut(usize, &[f32]) -> usize,
    ) -> (Vec<Column>, Column) {
        let rows = heads[0].log_chances.dims()[0];
        let (mut actions, mut chances) = (vec![vec![ABSENT; rows]; parts], Column::default());
        for head in heads {
            let ([_, softmaxes, choices], all) =
                (head.log_chances.dims(), to_vec(head.log_chances.clone()));
            for row in 0..rows {
                if let Some(softmax) = head.softmax_for(actions[0][row]) {
                    let own = &all[(row * softmaxes + softmax) * choices..][..choices];
                    actions[head.part][row] = pick(row, own) as i32;
                }
            }
            if head.owners.is_empty() {
                chances = Column::new(choices, all.into_iter().map(f32::exp).collect());
            }
        }
        (actions.into_iter().map(|part| Column::new(1, part)).collect(), chances)
    }

    fn softmax_for(&self, function: i32) -> Option<usize> {
        let own = self.owners.iter().position(|&owner| owner as i32 == function);
        own.or(self.owners.is_empty().then_some(0))
    }

    fn log_probs(&self, actions: &[Column]) -> Tensor<2> {
        let [rows, softmaxes, choices] = self.log_chances.dims();
        let calls = actions[0].values::<i32>().iter().zip(actions[self.part].values::<i32>());
        let (places, used): (Vec<usize>, Vec<f32>) = calls
            .map(|(&function, &value)| match self.softmax_for(function) {
                Some(softmax) if value != ABSENT => (softmax * choices + value as usize, 1.0),
                _ => (0, 0.0),
            })
            .unzip();
        let all = self.log_chances.clone().reshape([rows, softmaxes * choices]);
        all.gather(1, self.compute.indices(places).reshape([rows, 1])) * self.compute.column(used)
    }
}

fn sum(terms: impl Iterator<Item = Tensor<2>>) -> Tensor<2> {
    terms.reduce(|total, term| total + term).expect("there is a first head")
}
