//! The head for any mix of choices, buttons and sticks, as a gamepad has.
//!
//! The branches are chosen in turn and the continuous parts last, each given those before it. One
//! small network serves every turn, as in NADE (Larochelle and Murray, 2011). Independent heads
//! could not learn that a button goes with one way of holding the stick, and not with the other.

use std::cell::RefCell;
use std::ops::Range;
use std::sync::Arc;

use burn::tensor::Tensor;
use burn::tensor::activation::log_softmax;
use understudy_common::{Branch, Column, DType, Random, Space};

use super::gaussian::GaussianHead;
use super::product::Factors;
use super::{
    ActionDistribution, ActionHead, ActionSampler, Choice, CloningLoss, GaussianNoise, HeadInput,
};
use crate::onnx::{Graph, HeadGraph, Type, masked, network};
use crate::{Compute, Mlp, MlpConfig, to_vec};

/// The main network describes the observation to the conditioner in this many numbers.
const CONTEXT_WIDTH: usize = 32;
const CONDITIONER_WIDTH: usize = 64;

/// The main network gives every branch's logits, each Gaussian's outputs, and then the context.
#[derive(Clone, Debug)]
pub(super) struct CompoundHead {
    branches: Arc<[Branch]>,
    gaussians: Arc<[GaussianHead]>,
    /// An empty column for each part of the action.
    blank: Arc<[Column]>,
    /// The number of logits of all branches.
    logits: usize,
    /// The number of logits and of the Gaussians' outputs.
    width: usize,
    /// It reads the context and the earlier choices, one-hot, and adds to the main network's
    /// outputs. An action that is chosen in one turn needs none.
    conditioner: Option<Mlp>,
}

struct Compound {
    head: CompoundHead,
    /// The main network's outputs.
    outputs: Tensor<2>,
    masks: Column,
    compute: Compute,
    /// A loss asks several things about the same actions, so the last answer is kept.
    latest: RefCell<Option<(Vec<Column>, Conditioned)>>,
}

/// The distributions of every part, given the parts before it in some actions.
#[derive(Clone)]
struct Conditioned {
    /// `[branches * rows, logits]`, with a probability of 0 outside each row's own branch.
    log_probs: Option<Tensor<2>>,
    /// The outputs that the Gaussians read, `[rows, width]`.
    last_outputs: Tensor<2>,
}

impl CompoundHead {
    pub(super) fn new(action: &Space, noise: GaussianNoise) -> Self {
        let branches = action.branches();
        let logits = branches.last().map_or(0, |last| last.flags().end);
        let mut width = logits;
        let mut gaussians = Vec::new();
        for (part, (_, space)) in action.parts().into_iter().enumerate() {
            if let Space::Box(bounds) = space
                && bounds.dtype == DType::F32
            {
                let gaussian = GaussianHead::new(part, width, bounds, noise);
                width = gaussian.outputs().end;
                gaussians.push(gaussian);
            }
        }
        let turns = branches.len() + usize::from(!gaussians.is_empty());
        let config = MlpConfig::new(CONTEXT_WIDTH + logits, &[CONDITIONER_WIDTH], width);
        Self {
            branches: branches.into(),
            gaussians: gaussians.into(),
            blank: action.columns().into(),
            logits,
            width,
            conditioner: (turns > 1).then(|| config.placeholder()),
        }
    }
}

impl ActionHead for CompoundHead {
    fn outputs(&self) -> Range<usize> {
        0..self.width + self.conditioner.as_ref().map_or(0, |_| CONTEXT_WIDTH)
    }

    fn distribution(&self, input: &HeadInput) -> Box<dyn ActionDistribution> {
        Box::new(Compound {
            head: self.clone(),
            outputs: input.outputs(self.outputs()),
            masks: input.inputs.masks().clone(),
            compute: input.compute().clone(),
            latest: RefCell::default(),
        })
    }

    fn export(&self, graph: &mut Graph, values: &mut HeadGraph) {
        let direct = values.outputs(graph, &(0..self.width));
        let context = values.outputs(graph, &(self.width..self.outputs().end));
        let outputs_given = |graph: &mut Graph, chosen: &String| {
            let Some(conditioner) = &self.conditioner else { return direct.clone() };
            let input = graph.side_by_side(&[context.clone(), chosen.clone()]);
            let change = network(graph, conditioner, &input);
            graph.apply("Add", &[&direct, &change])
        };
        let logits = graph.columns(&direct, &(0..self.logits));
        let mut chosen = graph.apply("Sub", &[&logits, &logits]);
        let mut numbers = vec![Vec::new(); self.blank.len()];
        for branch in self.branches.iter() {
            let outputs = outputs_given(graph, &chosen);
            let mut logits = graph.columns(&outputs, &branch.flags());
            if let Some(mask) = &values.mask {
                let flags = graph.columns(mask, &branch.flags());
                logits = masked(graph, &logits, &flags);
            }
            let best = graph.reduce("ArgMax", &logits, 1, true);
            numbers[branch.part].push(graph.plus(&best, branch.start.into()));

            let place = graph.plus(&best, branch.offset as i64);
            let places = graph.integers(0..self.logits);
            let one_hot = graph.apply("Equal", &[&place, &places]);
            let one_hot = graph.cast(&one_hot, Type::Float);
            chosen = graph.apply("Add", &[&chosen, &one_hot]);
        }
        for (part, numbers) in numbers.iter().enumerate().filter(|(_, each)| !each.is_empty()) {
            values.actions[part] = Some(graph.side_by_side(numbers));
        }
        let outputs = outputs_given(graph, &chosen);
        self.gaussians.iter().for_each(|head| head.export_from(graph, &outputs, values));
    }

    fn boxed_clone(&self) -> Box<dyn ActionHead> {
        Box::new(self.clone())
    }

    fn exploring_bias(&self, output: usize) -> f32 {
        let owner = self.gaussians.iter().find(|head| head.outputs().contains(&output));
        owner.map_or(0.0, |head| head.exploring_bias(output))
    }

    fn parts(&self) -> Vec<(&'static str, &Mlp)> {
        self.conditioner.iter().map(|network| ("_conditioner", network)).collect()
    }

    fn parts_mut(&mut self) -> Vec<(&'static str, &mut Mlp)> {
        self.conditioner.iter_mut().map(|network| ("_conditioner", network)).collect()
    }
}

impl Compound {
    fn rows(&self) -> usize {
        self.outputs.dims()[0]
    }

    /// The outputs at some turns, `[turns * rows, width]`. Turn t knows the first t branches of
    /// `actions`.
    fn outputs_at(&self, turns: Range<usize>, actions: &[Column]) -> Tensor<2> {
        let CompoundHead { ref branches, logits, width, ref conditioner, .. } = self.head;
        let Some(conditioner) = conditioner else { return self.outputs.clone() };
        let rows = self.rows();
        let mut chosen = vec![0f32; turns.len() * rows * logits];
        for (turn, block) in turns.clone().zip(chosen.chunks_exact_mut(rows * logits)) {
            for (row, one_hot) in block.chunks_exact_mut(logits).enumerate() {
                for branch in &branches[..turn] {
                    one_hot[place(*branch, actions, row)] = 1.0;
                }
            }
        }
        let repeated = Tensor::cat(vec![self.outputs.clone(); turns.len()], 0);
        let context = repeated.clone().narrow(1, width, CONTEXT_WIDTH);
        let chosen = self.compute.matrix(Column::new(logits, chosen));
        repeated.narrow(1, 0, width) + conditioner.forward(Tensor::cat(vec![context, chosen], 1))
    }

    /// Takes a softmax over the legal choices of each turn's own branch.
    fn log_softmax(&self, turns: Range<usize>, outputs: Tensor<2>) -> Tensor<2> {
        let logits = self.head.logits;
        let rows = self.rows();
        let mut flags = vec![0u8; turns.len() * rows * logits];
        for (index, flags) in flags.chunks_exact_mut(logits).enumerate() {
            let own = self.head.branches[turns.start + index / rows].flags();
            if self.masks.is_absent() {
                flags[own].fill(1);
            } else {
                flags[own.clone()].copy_from_slice(&self.masks.row(index % rows)[own]);
            }
        }
        let shape = [turns.len() * rows, logits];
        let scores = outputs.narrow(0, 0, shape[0]).narrow(1, 0, logits);
        log_softmax(scores + self.compute.mask(&flags, shape), 1)
    }

    fn gaussians(&self, outputs: &Tensor<2>) -> Option<Factors> {
        let each = self.head.gaussians.iter().map(|head| head.over(outputs, &self.compute));
        Some(Factors(each.collect())).filter(|factors| !factors.0.is_empty())
    }

    fn given(&self, actions: &[Column]) -> Conditioned {
        let mut latest = self.latest.borrow_mut();
        latest.take_if(|(known, _)| known != actions);
        let (_, conditioned) = latest.get_or_insert_with(|| {
            let branches = self.head.branches.len();
            let turns = branches + usize::from(!self.head.gaussians.is_empty());
            let outputs = self.outputs_at(0..turns, actions);
            let last_outputs = outputs.clone().narrow(0, (turns - 1) * self.rows(), self.rows());
            let log_probs = (branches > 0).then(|| self.log_softmax(0..branches, outputs));
            (actions.to_vec(), Conditioned { log_probs, last_outputs })
        });
        conditioned.clone()
    }

    /// Adds up a column that has a block of rows for each branch, into `[rows, 1]`.
    fn sum_over_branches(&self, each: Tensor<2>) -> Tensor<2> {
        each.reshape([self.head.branches.len(), self.rows()]).sum_dim(0).reshape([self.rows(), 1])
    }

    fn discrete_log_probs(&self, given: &Conditioned, actions: &[Column]) -> Option<Tensor<2>> {
        let all = given.log_probs.clone()?;
        let branches = self.head.branches.iter();
        let taken =
            branches.flat_map(|&each| (0..self.rows()).map(move |row| place(each, actions, row)));
        let taken = self.compute.indices(taken).reshape([all.dims()[0], 1]);
        Some(self.sum_over_branches(all.gather(1, taken)))
    }
}

impl ActionDistribution for Compound {
    fn choose(&self, sampler: &mut dyn ActionSampler, choice: &mut Choice) {
        let CompoundHead { ref branches, ref blank, logits, .. } = self.head;
        choice.actions = blank.iter().map(|column| column.zeros_like(self.rows())).collect();
        choice.probabilities = Column::new(logits, vec![0f32; self.rows() * logits]);
        for (turn, branch) in branches.iter().enumerate() {
            let outputs = self.outputs_at(turn..turn + 1, &choice.actions);
            let all = to_vec(self.log_softmax(turn..turn + 1, outputs));
            for (row, log_probs) in all.chunks_exact(logits).enumerate() {
                let log_probs = &log_probs[branch.flags()];
                let picked = sampler.pick(row, log_probs);
                branch.set_choice(&mut choice.actions[branch.part], row, picked);
                choice.log_probs[row] += log_probs[picked];
                let own = &mut choice.probabilities.row_mut::<f32>(row)[branch.flags()];
                own.iter_mut().zip(log_probs).for_each(|(own, log_prob)| *own = log_prob.exp());
            }
        }
        if !self.head.gaussians.is_empty() {
            let outputs = self.outputs_at(branches.len()..branches.len() + 1, &choice.actions);
            self.gaussians(&outputs).iter().for_each(|each| each.choose(sampler, choice));
        }
    }

    fn log_probs(&self, actions: &[Column]) -> Option<Tensor<2>> {
        let given = self.given(actions);
        let continuous = match self.gaussians(&given.last_outputs) {
            Some(gaussians) => Some(gaussians.log_probs(actions)?),
            None => None,
        };
        add(self.discrete_log_probs(&given, actions), continuous)
    }

    fn entropy(&self, actions: &[Column]) -> Option<Tensor<2>> {
        let Conditioned { log_probs, last_outputs } = self.given(actions);
        let terms = log_probs.map(|log_probs| -(log_probs.clone().exp() * log_probs).sum_dim(1));
        let continuous = self.gaussians(&last_outputs).and_then(|each| each.entropy(actions));
        add(terms.map(|terms| self.sum_over_branches(terms)), continuous)
    }

    fn cloning_loss(&self, actions: &[Column], random: &mut Random) -> CloningLoss {
        let given = self.given(actions);
        let gaussians = self.gaussians(&given.last_outputs);
        let continuous = gaussians.map(|gaussians| gaussians.cloning_loss(actions, random));
        let (main, auxiliary) = continuous.map(|loss| (loss.main, loss.auxiliary)).unzip();
        let discrete = self.discrete_log_probs(&given, actions).map(|log_probs| -log_probs);
        let main = add(discrete, main).expect("an action has a part");
        CloningLoss { main, auxiliary: auxiliary.flatten() }
    }
}

/// The place, among all logits, of a branch's choice in one row of `actions`.
fn place(branch: Branch, actions: &[Column], row: usize) -> usize {
    branch.offset + branch.choice(&actions[branch.part], row).unwrap_or(0)
}

fn add(first: Option<Tensor<2>>, second: Option<Tensor<2>>) -> Option<Tensor<2>> {
    first.into_iter().chain(second).reduce(|total, term| total + term)
}

#[cfg(test)]
mod tests {
    use understudy_common::{BoxSpace, Spaces, random_stream};

    use super::*;
    use crate::{Encoder, Inputs, PolicyModel, test_spec};

    /// Every action of a turn from -1 to 1 and two buttons gets a row, all in the same state. The
    /// mask forbids turning left.
    #[test]
    fn joint_probabilities_sum_to_one_over_the_legal_actions_and_give_the_entropy() {
        let turn = BoxSpace { dtype: DType::I32, shape: vec![], low: vec![-1.0], high: vec![1.0] };
        let action = Space::named([("0", Space::Box(turn)), ("1", Space::bytes(&[2], 1))]);
        let spaces = Spaces { masked: true, ..Spaces::new(Space::vector(&[0.0], &[1.0]), action) };
        let spec = test_spec(spaces);
        let compute = Compute::cpu();
        let config = PolicyModel::config(&spec, GaussianNoise::BeforeTanh);
        let model = config.init(&mut random_stream(&[1]), &compute);

        let seen = [Column::new(1, vec![0.5f32; 12])];
        let masks = Column::new(7, [0u8, 1, 1, 1, 1, 1, 1].repeat(12));
        let inputs = Inputs::step(
            &spec,
            &Encoder::new(&spec),
            (&seen, &masks),
            &Column::default(),
            &compute,
        );
        let actions = [
            Column::new(1, (0..12).map(|row| row / 4 - 1).collect::<Vec<i32>>()),
            Column::new(2, (0..12u8).flat_map(|row| [row / 2 % 2, row % 2]).collect()),
        ];
        let distribution = model.distribution(&inputs, &model.features(&inputs));
        let log_probs = to_vec(distribution.log_probs(&actions).unwrap());
        let shares = Vec::from_iter(log_probs.iter().map(|log_prob| log_prob.exp()));
        assert_eq!(shares[..4], [0.0; 4]);
        assert!((shares.iter().sum::<f32>() - 1.0).abs() < 1e-5, "{shares:?}");
        let odds = |row: usize| shares[row] / shares[row + 1];
        assert!((odds(4) - odds(10)).abs() > 1e-3, "the last button ignores the earlier choices");

        let mean = |each: &[f32]| shares.iter().zip(each).map(|(share, x)| share * x).sum::<f32>();
        let entropy = mean(&to_vec(distribution.entropy(&actions).unwrap()));
        assert!((entropy + mean(&log_probs)).abs() < 1e-5, "{entropy}");
    }
}
