//! A flow-matching head (Lipman et al., 2023) that predicts a chunk of continuous actions, as
//! Diffusion Policy does (Chi et al., 2023).
//!
//! Where people act in several ways from one state, a regression learns their mean, which may be
//! none of them. A flow instead learns a velocity field that carries Gaussian noise to one of the
//! ways, and playing a whole chunk keeps the policy to that way.

use std::ops::Range;

use burn::tensor::Tensor;
use rand::RngExt;
use rand_distr::StandardNormal;
use understudy_common::{BoxSpace, Column, Random, RunSpec};

use super::ridge::{correlation_factor, regress, whitening};
use super::{
    ActionDistribution, ActionHead, ActionSampler, ActionScale, Choice, CloningLoss, HeadInput,
};
use crate::onnx::{Graph, HeadGraph, Type, network};
use crate::{Mlp, MlpConfig, Sample, Sequences, to_vec};

/// With more features than this, the baseline is only the mean chunk and nothing is whitened.
const MOST_REGRESSED_FEATURES: usize = 512;
/// This floor keeps a residual finite where the baseline fits exactly.
const SMALLEST_SPREAD: f32 = 1e-3;
/// The features are magnified, so that the network resolves nearby states early in its training.
const FEATURE_GAIN: f32 = 3.0;

/// The main network is the velocity field. It reads the features, a point on the way from noise to
/// a standardised chunk, and the time along that way, from 0 to 1.
#[derive(Clone, Debug)]
pub(super) struct FlowHead {
    /// A fixed linear layer, which gives the centre of each number of a chunk and then its spread.
    /// The flow models only the residual, so that it spends nothing on actions that follow the
    /// observation, as targets for a position do.
    baseline: Mlp,
    /// A fixed linear layer, which gives standard normal noise the correlations of the residuals.
    /// Chunks are smooth, so independent noise would spend the network on removing jitter.
    prior: Mlp,
    /// A fixed linear layer, which decorrelates the features. That brings out small differences
    /// between them, such as a hand's offset from what it pushes. Convolutions need their pixels in
    /// place, so a policy that has them goes without.
    whitening: Option<Mlp>,
    chunk_steps: usize,
    euler_steps: usize,
    scale: ActionScale,
    action_shape: Vec<usize>,
}

/// The distribution of chunks for some features. Its tensors have a row for each.
struct Flow {
    velocity: Mlp,
    prior: Mlp,
    features: Tensor<2>,
    centre: Tensor<2>,
    spread: Tensor<2>,
    euler_steps: usize,
    scale: ActionScale,
}

impl FlowHead {
    pub(super) fn new(bounds: &BoxSpace, features: usize, spec: &RunSpec) -> Self {
        let settings = &spec.settings.network;
        let has_convolutions = !MlpConfig::of_run(spec, 0, &[], 1).stems().is_empty();
        let is_whitened = features <= MOST_REGRESSED_FEATURES && !has_convolutions;
        let scale = ActionScale::of(bounds);
        let width = settings.chunk_steps * scale.width();
        Self {
            baseline: MlpConfig::new(features, &[], 2 * width).placeholder(),
            prior: MlpConfig::new(width, &[], width).placeholder(),
            whitening: is_whitened.then(|| MlpConfig::new(features, &[], features).placeholder()),
            chunk_steps: settings.chunk_steps,
            euler_steps: settings.flow_steps,
            scale,
            action_shape: bounds.shape.clone(),
        }
    }

    /// The number of values in a chunk.
    fn width(&self) -> usize {
        self.chunk_steps * self.scale.width()
    }
}

impl ActionHead for FlowHead {
    fn outputs(&self) -> Range<usize> {
        0..self.width()
    }

    fn extra_inputs(&self) -> usize {
        self.width() + 1
    }

    fn distribution(&self, input: &HeadInput) -> Box<dyn ActionDistribution> {
        let features = input.features.values.clone();
        let baseline = fixed(&self.baseline).forward(features.clone());
        let features = self.whitening.iter().fold(features, |raw, layer| fixed(layer).forward(raw));
        Box::new(Flow {
            velocity: input.main.clone(),
            prior: fixed(&self.prior),
            features: features * FEATURE_GAIN,
            centre: baseline.clone().narrow(1, 0, self.width()),
            spread: baseline.narrow(1, self.width(), self.width()),
            euler_steps: self.euler_steps,
            scale: self.scale.clone(),
        })
    }

    fn export(&self, graph: &mut Graph, values: &mut HeadGraph) {
        let width = self.width();
        let baseline = network(graph, &self.baseline, &values.features);
        let centre = graph.columns(&baseline, &(0..width));
        let spread = graph.columns(&baseline, &(width..2 * width));

        // The optional input defaults to NaN, which stands for noise that the graph draws itself.
        let given = graph.optional_input("noise", &[width], f32::NAN);
        let drawn = graph.apply("RandomNormalLike", &[&centre]);
        let is_missing = graph.apply("IsNaN", &[&given]);
        let noise = graph.apply("Where", &[&is_missing, &drawn, &given]);
        let mut point = network(graph, &self.prior, &noise);

        let gain = graph.floats(&[], &[FEATURE_GAIN]);
        let raw = values.features.clone();
        let features = self.whitening.iter().fold(raw, |raw, layer| network(graph, layer, &raw));
        let features = graph.apply("Mul", &[&features, &gain]);
        let first_spread = graph.columns(&spread, &(0..1));
        let zeros = graph.apply("Sub", &[&first_spread, &first_spread]);
        let step_size = graph.floats(&[], &[(self.euler_steps as f32).recip()]);
        for step in 0..self.euler_steps {
            let time = graph.floats(&[], &[step as f32 / self.euler_steps as f32]);
            let times = graph.apply("Add", &[&zeros, &time]);
            let input = graph.side_by_side(&[features.clone(), point.clone(), times]);
            let velocity = network(graph, values.main, &input);
            let change = graph.apply("Mul", &[&velocity, &step_size]);
            point = graph.apply("Add", &[&point, &change]);
        }

        let residual = graph.apply("Mul", &[&point, &spread]);
        let chunk = graph.apply("Add", &[&centre, &residual]);
        let low = graph.floats(&[], &[-1.0]);
        let high = graph.floats(&[], &[1.0]);
        let chunk = graph.apply("Clip", &[&chunk, &low, &high]);
        let chunk = graph.reshape(&chunk, &[self.chunk_steps, self.scale.width()]);
        let chunk = self.scale.export(graph, &chunk);
        values.actions[0] = Some(graph.columns(&chunk, &(0..1)));

        let shape = [&[self.chunk_steps], &self.action_shape[..]].concat();
        let chunk = graph.reshape(&chunk, &shape);
        values.extra_outputs.push(("action_chunk", chunk, Type::Float, shape));
    }

    fn boxed_clone(&self) -> Box<dyn ActionHead> {
        Box::new(self.clone())
    }

    fn fit(&mut self, demonstrations: &dyn Fn() -> Sequences) {
        let Sequences { inputs, actions, .. } = demonstrations();
        let features = inputs.surroundings.expect("a flow policy reads no unit list");
        let count = features.dims()[1];
        let used = if count <= MOST_REGRESSED_FEATURES { count } else { 0 };
        let chunks = self.scale.encode(&actions[0]);
        let features = Column::new(count, to_vec(features));
        let fitted = regress(&features, used, &chunks);
        if let Some(layer) = &mut self.whitening {
            set_parameters(layer, [whitening(&features), vec![0.0; count]].concat());
        }

        let spreads = Vec::from_iter(fitted.deviations().map(|size| size.max(SMALLEST_SPREAD)));
        let factor = correlation_factor(&fitted.covariance, &spreads);
        let zeros = vec![0.0; self.width()];
        set_parameters(&mut self.prior, [&factor[..], &zeros].concat());

        // No feature moves a spread, so its weights are 0.
        let rows = fitted.weights.chunks_exact(zeros.len());
        let weights = rows.flat_map(|weights| weights.iter().chain(&zeros)).copied();
        set_parameters(
            &mut self.baseline,
            weights.chain(fitted.intercepts).chain(spreads).collect(),
        );
    }

    fn parts(&self) -> Vec<(&'static str, &Mlp)> {
        let mut parts = vec![("_baseline", &self.baseline), ("_prior", &self.prior)];
        parts.extend(self.whitening.as_ref().map(|layer| ("_whitening", layer)));
        parts
    }

    fn parts_mut(&mut self) -> Vec<(&'static str, &mut Mlp)> {
        let mut parts = vec![("_baseline", &mut self.baseline), ("_prior", &mut self.prior)];
        parts.extend(self.whitening.as_mut().map(|layer| ("_whitening", layer)));
        parts
    }
}

/// Gives a layer through which no gradient reaches its parameters.
fn fixed(layer: &Mlp) -> Mlp {
    layer.with_parameters(layer.parameters.clone().without_autodiff())
}

fn set_parameters(layer: &mut Mlp, parameters: Vec<f32>) {
    let shape = [parameters.len()];
    layer.parameters = layer.compute().tensor(parameters, shape);
}

impl Flow {
    fn velocity_at(&self, points: Tensor<2>, times: Tensor<2>) -> Tensor<2> {
        self.velocity.forward(Tensor::cat(vec![self.features.clone(), points, times], 1))
    }

    /// Carries standard normal noise to standardised chunks. Returns the points before each Euler
    /// step, and after the last.
    fn path(&self, noise: Vec<f32>) -> Vec<Tensor<2>> {
        let velocity = fixed(&self.velocity);
        let step_size = (self.euler_steps as f32).recip();
        let mut path =
            vec![self.prior.forward(velocity.compute().tensor(noise, self.centre.dims()))];
        for step in 0..self.euler_steps {
            let input = vec![self.features.clone(), path[step].clone(), self.times(step)];
            path.push(path[step].clone() + velocity.forward(Tensor::cat(input, 1)) * step_size);
        }
        path
    }

    fn times(&self, step: usize) -> Tensor<2> {
        let rows = self.centre.dims()[0];
        self.velocity.compute().column(vec![step as f32 / self.euler_steps as f32; rows])
    }

    fn chunks(&self, path: &[Tensor<2>]) -> Tensor<2> {
        self.centre.clone() + path[self.euler_steps].clone() * self.spread.clone()
    }
}

impl ActionDistribution for Flow {
    fn choose(&self, sampler: &mut dyn ActionSampler, choice: &mut Choice) {
        let [rows, width] = self.centre.dims();
        // Even the best action is a draw. With less noise, a policy repeats itself and gets stuck.
        let noise = (0..rows * width).map(|index| sampler.normal(index / width));
        let chunks = self.chunks(&self.path(noise.collect()));
        choice.actions[0] = self.scale.decode(to_vec(chunks), width);
    }

    fn log_probs(&self, _: &[Column]) -> Option<Tensor<2>> {
        None
    }

    fn entropy(&self, _: &[Column]) -> Option<Tensor<2>> {
        None
    }

    /// The velocity at a random point of the line from noise to the chunk should be their difference.
    fn cloning_loss(&self, actions: &[Column], random: &mut Random) -> CloningLoss {
        let compute = self.velocity.compute();
        let shape @ [rows, width] = self.centre.dims();
        let chunks = compute.matrix(self.scale.encode(&actions[0]));
        let residuals = (chunks - self.centre.clone()) / self.spread.clone();
        let noise = (0..rows * width).map(|_| random.sample::<f32, _>(StandardNormal)).collect();
        let noise = self.prior.forward(compute.tensor(noise, shape));
        let times = compute.column((0..rows).map(|_| random.random()).collect());
        let targets = residuals - noise.clone();
        let points = noise + targets.clone() * times.clone();
        let main = (self.velocity_at(points, times) - targets).square().mean_dim(1);
        CloningLoss { main, auxiliary: None }
    }

    /// Raising the velocity all along the way raises the chunk alike. So the gradient goes straight
    /// to the velocity at one random time, and not back through every Euler step. An action that is
    /// past its bound gets none, because a critic would push it further for ever.
    fn differentiable_draw(&self, random: &mut Random) -> Option<Sample> {
        let [rows, width] = self.centre.dims();
        let path = self.path((0..rows * width).map(|_| random.sample(StandardNormal)).collect());
        let step = random.random_range(0..self.euler_steps);
        let velocity = self.velocity_at(path[step].clone(), self.times(step));
        let zeros = velocity.clone() - velocity.without_autodiff();
        let log_probs = self.velocity.compute().column(vec![0.0; rows]);
        Some(Sample { actions: (zeros + self.chunks(&path)).clamp(-1.0, 1.0), log_probs })
    }
}

#[cfg(test)]
mod tests {
    use understudy_common::{Space, random_stream};

    use super::*;
    use crate::{Adam, Compute};

    #[test]
    fn an_action_that_is_past_its_bound_is_pushed_no_further() {
        let compute = Compute::cpu();
        let random = &mut random_stream(&[0]);
        let Space::Box(bounds) = Space::vector(&[-1.0; 2], &[1.0; 2]) else { unreachable!() };
        let prior = MlpConfig::new(2, &[], 2).init(random, &compute);
        let mut velocity = Adam::new(MlpConfig::new(4, &[], 2).init(random, &compute), 0.1);
        let before = to_vec(velocity.module().parameters.clone());
        velocity.step(|velocity| {
            let flow = Flow {
                velocity: velocity.clone(),
                prior,
                features: compute.column(vec![1.0]),
                centre: compute.tensor(vec![0.0, 5.0], [1, 2]),
                spread: compute.tensor(vec![0.01; 2], [1, 2]),
                euler_steps: 2,
                scale: ActionScale::of(&bounds),
            };
            (-flow.differentiable_draw(random).unwrap().actions.sum(), ())
        });
        let after = to_vec(velocity.module().parameters.clone());
        // The last two parameters are the biases of the two actions.
        assert!(after[8] > before[8] && after[9] == before[9], "{before:?} became {after:?}");
    }
}
