//! The ReLU network that policies, critics and discriminators are made of, with convolutions in
//! front for any images.

use std::ops::Range;
use std::sync::Arc;

use burn::tensor::Tensor;
use burn::tensor::activation::relu;
use rand::RngExt;
use understudy_common::{Random, RunSpec, Space};
use understudy_kernels::{ConvNet, Dense, Layer, Quantity};

use super::convolution::{Convolution, Image, ImageKind, Stem};
#[cfg(feature = "wgpu")]
use crate::device::shaders;
use crate::device::{apply, fused};
use crate::{Archive, ArchiveError, Compute, to_vec};

/// A multilayer perceptron with its weights.
///
/// All parameters lie in one flat tensor, so that a kernel or an optimiser takes them in one pass.
#[derive(Clone, Debug)]
pub struct Mlp {
    pub(crate) config: MlpConfig,
    pub(crate) parameters: Tensor<1>,
    pub(crate) compute: Compute,
}

/// The shape of an [`Mlp`]. In the flat tensor, the dense layers come before the convolutions.
#[derive(Clone, Debug)]
pub struct MlpConfig {
    layers: Arc<[Layer]>,
    /// There are no stems unless an input is an image.
    stems: Arc<[Stem]>,
}

impl Mlp {
    /// Maps `[rows, inputs]` to `[rows, outputs]`.
    pub fn forward(&self, input: Tensor<2>) -> Tensor<2> {
        if let Some(output) = self.fused(Quantity::Output, &input) {
            return output;
        }
        if let Some((dense, convolutions)) = self.split() {
            let features = self
                .config
                .stems
                .iter()
                .map(|stem| stem.forward(&convolutions, &input, &self.compute).0);
            let features = Tensor::cat(features.collect(), 1);
            return dense.into_iter().fold(features, |features, dense| dense.forward(features));
        }
        let (first, rest) = self.config.layers.split_first().expect("a network has a layer");
        rest.iter().fold(self.linear(first, input), |sums, layer| self.linear(layer, relu(sums)))
    }

    /// Returns the gradient of the summed outputs at each row of `input`: `[rows, inputs]`.
    ///
    /// Burn has no second-order gradients, so this is written out as products with the ReLU masks,
    /// which a loss can then differentiate with respect to the parameters.
    pub fn input_gradient(&self, input: Tensor<2>) -> Tensor<2> {
        if let Some(gradient) = self.fused(Quantity::InputGradient, &input) {
            return gradient;
        }
        if let Some((dense, convolutions)) = self.split() {
            let frozen = convolutions.clone().without_autodiff();
            let input = input.without_autodiff();
            let stems = &self.config.stems;
            let (features, activations): (Vec<_>, Vec<_>) =
                stems.iter().map(|stem| stem.forward(&frozen, &input, &self.compute)).unzip();
            let gradient = dense
                .expect("a discriminator has dense layers")
                .input_gradient(Tensor::cat(features, 1));
            let by_stem = gradient.split_with_sizes(stems.iter().map(Stem::outputs).collect(), 1);
            let at_inputs = stems.iter().zip(by_stem).zip(activations).map(
                |((stem, gradient), activations)| {
                    stem.backpropagate(&convolutions, gradient, activations)
                },
            );
            return Tensor::cat(at_inputs.collect(), 1);
        }
        let (last, inner) = self.config.layers.split_last().expect("a network has a layer");
        let frozen = self.with_parameters(self.parameters.clone().without_autodiff());
        let ones = Tensor::<2>::ones([input.dims()[0], last.outputs], &self.compute.device);
        let mut hidden = input.without_autodiff();
        let mut masks = Vec::new();
        for layer in inner {
            hidden = relu(frozen.linear(layer, hidden));
            masks.push(hidden.clone().sign());
        }
        let top = ones.matmul(self.weight(last).transpose());
        let layers = inner.iter().zip(masks).rev();
        layers
            .fold(top, |above, (layer, mask)| (above * mask).matmul(self.weight(layer).transpose()))
    }

    /// Moves the parameters the fraction `tau` of the way to those of `source`.
    pub fn polyak_update(&mut self, source: &Self, tau: f64) {
        let source = source.parameters.clone();
        // Taking the tensor out lets the update write to it in place.
        let target = std::mem::replace(&mut self.parameters, source.clone());
        self.parameters = match self.compute.kernels {
            Some(arch) => {
                fused::polyak_update((arch, self.compute.cores), target, source, tau as f32)
            }
            #[cfg(feature = "wgpu")]
            None if self.compute.is_gpu() => shaders::polyak_update(target, source, tau as f32),
            None => target.clone() + (source - target) * tau,
        };
    }

    /// Shrinks the last layer's weights, so that every output starts near its `bias`.
    pub(crate) fn start_near(&mut self, bias: impl Fn(usize) -> f32) {
        const SHRINK: f32 = 0.01;
        let last = self.config.layers.last().expect("a network has a layer");
        let mut parameters = to_vec(self.parameters.clone());
        parameters[last.weight()].iter_mut().for_each(|weight| *weight *= SHRINK);
        parameters[last.bias()]
            .iter_mut()
            .enumerate()
            .for_each(|(output, old)| *old = bias(output));
        *self = self.config.build(parameters, &self.compute);
    }

    /// Makes these outputs the constant `value`, whatever the input.
    pub(crate) fn fix_outputs(&mut self, outputs: Range<usize>, value: f32) {
        let last = self.config.layers.last().expect("a network has a layer");
        let mut parameters = to_vec(self.parameters.clone());
        let rows = parameters[last.weight()].chunks_exact_mut(last.outputs);
        rows.for_each(|weights| weights[outputs.clone()].fill(0.0));
        parameters[last.bias()][outputs].fill(value);
        *self = self.config.build(parameters, &self.compute);
    }

    /// Sums the sizes of the first dense layer's weights. As a penalty, it drops the inputs that
    /// explain nothing.
    pub fn first_layer_l1(&self) -> Tensor<1> {
        self.parameters.clone().slice([self.config.layers[0].weight()]).abs().sum()
    }

    pub fn compute(&self) -> &Compute {
        &self.compute
    }

    /// Stores a `weight` and a `bias` under each `NAME.LAYER` and `NAME.conv.LAYER`.
    pub fn save(&self, name: &str, archive: &mut Archive) {
        let parameters = to_vec(self.parameters.clone());
        for (name, shape, range) in self.config.entries(name) {
            archive.insert(name, shape, parameters[range].to_vec());
        }
    }

    /// Takes the parameters that [`Self::save`] stored.
    pub fn restore(&mut self, name: &str, archive: &Archive) -> Result<(), ArchiveError> {
        *self = self.config.load(name, archive, &self.compute)?;
        Ok(())
    }

    pub(crate) fn outputs(&self) -> usize {
        self.config.outputs()
    }

    pub(crate) fn with_parameters(&self, parameters: Tensor<1>) -> Self {
        Self { config: self.config.clone(), parameters, compute: self.compute.clone() }
    }

    /// Splits a network that has convolutions into its dense layers, if any, and the convolutions'
    /// parameters.
    fn split(&self) -> Option<(Option<Self>, Tensor<1>)> {
        self.config.stems.first()?;
        let dense = self.config.dense_len();
        let part = |range: Range<usize>| self.parameters.clone().slice([range]);
        let config = MlpConfig { layers: self.config.layers.clone(), stems: Arc::default() };
        let network = (dense > 0).then(|| Self {
            config,
            parameters: part(0..dense),
            compute: self.compute.clone(),
        });
        Some((network, part(dense..self.config.len())))
    }

    /// Computes `quantity` as one operation, or returns `None` if the device or the network has none.
    fn fused(&self, quantity: Quantity, input: &Tensor<2>) -> Option<Tensor<2>> {
        let inputs = self.config.inputs();
        assert_eq!(input.dims()[1], inputs, "the input's width");
        #[cfg(feature = "wgpu")]
        if self.compute.is_gpu() && input.dims()[0] > 0 {
            return Some(shaders::pass(self, quantity, input.clone()));
        }
        let Compute { kernels, cores, .. } = self.compute;
        let arch = kernels.filter(|_| !self.config.layers.is_empty())?;
        let dense = Dense { arch, layers: self.config.layers.clone(), quantity, cores };
        if self.config.stems.is_empty() {
            return Some(apply(dense, self.parameters.clone(), input.clone()));
        }
        let towers = self.config.stems.iter().map(|stem| stem.tower(arch, cores, inputs)).collect();
        Some(apply(ConvNet { towers, dense }, self.parameters.clone(), input.clone()))
    }

    fn linear(&self, layer: &Layer, input: Tensor<2>) -> Tensor<2> {
        let bias = self.parameters.clone().slice([layer.bias()]).reshape([1, layer.outputs]);
        input.matmul(self.weight(layer)) + bias
    }

    fn weight(&self, layer: &Layer) -> Tensor<2> {
        self.parameters.clone().slice([layer.weight()]).reshape([layer.inputs, layer.outputs])
    }
}

impl MlpConfig {
    /// Describes dense layers of the `hidden` widths, each with a ReLU, and then a linear layer.
    pub fn new(mut inputs: usize, hidden: &[usize], outputs: usize) -> Self {
        let mut start = 0;
        let layers = hidden.iter().chain([&outputs]).map(|&outputs| {
            let layer = Layer { inputs, outputs, start };
            inputs = outputs;
            start = layer.bias().end;
            layer
        });
        Self { layers: layers.collect(), stems: Arc::default() }
    }

    /// Describes a network that reads an observation's encoded parts and `more` numbers after them.
    pub(crate) fn observing(
        parts: &[&Space],
        more: usize,
        (filters, kind): (&[usize], ImageKind),
        hidden: &[usize],
        outputs: usize,
    ) -> Self {
        let stems = Stem::all(parts, more, filters, kind);
        let features = stems.iter().map(Stem::outputs).reduce(|sum, next| sum + next);
        let flat = || parts.iter().map(|part| part.features()).sum::<usize>() + more;
        let dense = Self::new(features.unwrap_or_else(flat), hidden, outputs);
        Self { stems: stems.into(), ..dense }
    }

    /// Calls [`Self::observing`] with the run's own inputs and convolutions.
    pub(crate) fn of_run(spec: &RunSpec, more: usize, hidden: &[usize], outputs: usize) -> Self {
        Self::of_several(spec, 1, more, hidden, outputs)
    }

    /// As [`Self::of_run`], for a network that reads several observations side by side.
    pub fn of_several(
        spec: &RunSpec,
        observations: usize,
        more: usize,
        hidden: &[usize],
        outputs: usize,
    ) -> Self {
        let parts =
            Vec::from_iter(spec.inputs().into_iter().map(|(.., part)| part)).repeat(observations);
        let kind = if spec.spaces.two_players { ImageKind::Board } else { ImageKind::Picture };
        Self::observing(&parts, more, (&spec.settings.network.filters, kind), hidden, outputs)
    }

    /// Describes only the convolutions of [`Stem::spatial`], and gives their output's height and
    /// width.
    pub(crate) fn spatial(image: Image, filters: usize, depth: usize) -> (Self, [usize; 2]) {
        let (stem, sides) = Stem::spatial(image, filters, depth);
        (Self { layers: Arc::default(), stems: [stem].into() }, sides)
    }

    /// Draws each parameter from ±1/√inputs, on the host, so that a seed means the same on any
    /// device.
    pub fn init(&self, random: &mut Random, compute: &Compute) -> Mlp {
        let mut parameters = Vec::with_capacity(self.len());
        let dense = self.layers.iter().map(|layer| (layer.weight(), layer.bias()));
        let convolutions = self.convolutions().map(|layer| (layer.weight(), layer.bias()));
        for (weight, bias) in dense.chain(convolutions) {
            let bound = ((weight.len() / bias.len()) as f32).sqrt().recip();
            parameters.extend((weight.start..bias.end).map(|_| random.random_range(-bound..bound)));
        }
        self.build(parameters, compute)
    }

    /// Makes the network with the parameters that [`Mlp::save`] stored under `name`.
    pub fn load(
        &self,
        name: &str,
        archive: &Archive,
        compute: &Compute,
    ) -> Result<Mlp, ArchiveError> {
        let mut parameters = Vec::new();
        for (name, shape, _) in self.entries(name) {
            parameters.extend_from_slice(archive.get(&name, &shape)?);
        }
        Ok(self.build(parameters, compute))
    }

    /// Makes a network that has this shape and no weights, for a [`crate::ModuleConfig`] to fill.
    /// One number stands in for the parameters, so the network cannot be run.
    pub(crate) fn placeholder(&self) -> Mlp {
        let compute = Compute::cpu();
        Mlp { config: self.clone(), parameters: compute.tensor(vec![0.0], [1]), compute }
    }

    /// Counts the parameters.
    pub(crate) fn len(&self) -> usize {
        self.dense_len() + self.convolutions().last().map_or(0, |layer| layer.bias().end)
    }

    /// Counts the multiply-adds of a forward pass over one row.
    pub(crate) fn multiply_adds(&self) -> usize {
        self.dense_len() + self.convolutions().map(Convolution::multiply_adds).sum::<usize>()
    }

    pub(crate) fn stems(&self) -> &[Stem] {
        &self.stems
    }

    pub(crate) fn dense_len(&self) -> usize {
        self.layers.last().map_or(0, |layer| layer.bias().end)
    }

    pub(crate) fn layers(&self) -> &[Layer] {
        &self.layers
    }

    pub(crate) fn inputs(&self) -> usize {
        self.stems.last().map_or_else(|| self.layers[0].inputs, |stem| stem.inputs.end)
    }

    pub(crate) fn outputs(&self) -> usize {
        self.layers[self.layers.len() - 1].outputs
    }

    fn build(&self, parameters: Vec<f32>, compute: &Compute) -> Mlp {
        let parameters = compute.tensor(parameters, [self.len()]);
        Mlp { config: self.clone(), parameters, compute: compute.clone() }
    }

    fn convolutions(&self) -> impl Iterator<Item = &Convolution> {
        self.stems.iter().flat_map(|stem| &stem.layers)
    }

    /// Lists each stored array's name, its shape and its range in the flat tensor.
    fn entries(&self, name: &str) -> impl Iterator<Item = (String, Vec<usize>, Range<usize>)> {
        let dense = self.layers.iter().enumerate().map(move |(index, layer)| {
            let shape = vec![layer.inputs, layer.outputs];
            (format!("{name}.{index}"), shape, layer.weight(), layer.bias())
        });
        let convolutions = self.convolutions().enumerate().map(move |(index, layer)| {
            let [weight, bias] = [layer.weight(), layer.bias()]
                .map(|range| range.start + self.dense_len()..range.end + self.dense_len());
            (format!("{name}.conv.{index}"), layer.weight_shape().to_vec(), weight, bias)
        });
        dense.chain(convolutions).flat_map(|(layer, shape, weight, bias)| {
            [
                (format!("{layer}.weight"), shape, weight),
                (format!("{layer}.bias"), vec![bias.len()], bias),
            ]
        })
    }
}

#[cfg(test)]
mod tests {
    use understudy_common::random_stream;

    use super::*;

    #[test]
    fn outputs_and_input_gradients_have_their_known_values() {
        // 3 * relu(x + 2y) - relu(1 - x) + 0.5
        let parameters = vec![1.0, -1.0, 2.0, 0.0, 0.0, 1.0, 3.0, -1.0, 0.5];
        let compute = Compute::cpu();
        let network = MlpConfig::new(2, &[2], 1).build(parameters, &compute);
        let input = compute.tensor(vec![2.0, 1.0, -1.0, 0.0], [2, 2]);
        assert_eq!(to_vec(network.forward(input.clone())), [12.5, -1.5]);
        assert_eq!(to_vec(network.input_gradient(input)), [3.0, 6.0, 1.0, 0.0]);
    }

    #[test]
    fn a_fresh_clone_and_a_reload_equal_their_source() {
        let config = MlpConfig::new(3, &[5, 4], 2);
        let compute = Compute::cpu();
        let network = config.init(&mut random_stream(&[1]), &compute);
        let target = network.clone();
        let mut archive = Archive::default();
        network.save("net", &mut archive);
        let archive = Archive::from_bytes(&archive.to_bytes().unwrap()).unwrap();
        let loaded = config.load("net", &archive, &compute).unwrap();
        assert_eq!(to_vec(target.parameters), to_vec(network.parameters.clone()));
        assert_eq!(to_vec(loaded.parameters), to_vec(network.parameters));

        let error = MlpConfig::new(3, &[6, 4], 2).load("net", &archive, &compute).unwrap_err();
        assert_eq!(error.to_string(), "`net.0.weight` has shape [3, 5], not [3, 6]");
    }
}
