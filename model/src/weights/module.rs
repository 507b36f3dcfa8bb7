//! Models whose sub-networks are trained, averaged and saved together.

use burn::tensor::Tensor;
use understudy_common::Random;

use crate::{Archive, ArchiveError, Compute, Mlp};

/// A model made of [`Mlp`]s, called its parts. Listing them is all that a model must do to be
/// saved, averaged and optimised.
pub trait Module {
    /// Lists each part with the suffix of its name in an archive. The main part comes first, and
    /// its suffix is empty. Parts are initialised in this order, so it decides what a seed gives.
    fn parts(&self) -> Vec<(&'static str, &Mlp)>;

    /// Lists the same parts as [`Self::parts`], in the same order.
    fn parts_mut(&mut self) -> Vec<(&'static str, &mut Mlp)>;

    /// Returns the device that the parts are on.
    fn compute(&self) -> &Compute {
        self.parts()[0].1.compute()
    }

    /// Stores each part under `name` followed by its suffix.
    fn save(&self, name: &str, archive: &mut Archive) {
        for (suffix, part) in self.parts() {
            part.save(&format!("{name}{suffix}"), archive);
        }
    }

    /// Takes the weights that [`Self::save`] stored.
    fn restore(&mut self, name: &str, archive: &Archive) -> Result<(), ArchiveError> {
        for (suffix, part) in self.parts_mut() {
            part.restore(&format!("{name}{suffix}"), archive)?;
        }
        Ok(())
    }

    /// Moves each weight the fraction `tau` of the way to that of `source`. Parts are paired in
    /// order, so `source` may have further parts at its end.
    fn polyak_update(&mut self, source: &dyn Module, tau: f64) {
        for ((_, part), (_, source)) in self.parts_mut().into_iter().zip(source.parts()) {
            part.polyak_update(source, tau);
        }
    }

    /// Takes the weights of `source`, pairing parts as [`Self::polyak_update`] does.
    fn copy_from(&mut self, source: &dyn Module) {
        for ((_, part), (_, source)) in self.parts_mut().into_iter().zip(source.parts()) {
            part.clone_from(source);
        }
    }

    /// Returns a snapshot of the weights. It is cheap, because tensors share their storage.
    fn parameters(&self) -> Parameters {
        Parameters(self.parts().into_iter().map(|(suffix, part)| (suffix, part.clone())).collect())
    }
}

/// The parts of any [`Module`] without its type, for moving averages and an optimiser's moments.
#[derive(Clone, Debug)]
pub struct Parameters(pub(crate) Vec<(&'static str, Mlp)>);

/// The shapes of a module, from which one with fresh or stored weights is made.
#[derive(Clone, Debug)]
pub struct ModuleConfig<M> {
    shapes: M,
}

impl<M: Module + Clone> ModuleConfig<M> {
    /// Wraps a module whose parts come from `MlpConfig::placeholder`.
    pub(crate) fn new(shapes: M) -> Self {
        Self { shapes }
    }

    /// Makes the module with random weights, which are drawn part by part.
    pub fn init(&self, random: &mut Random, compute: &Compute) -> M {
        let mut module = self.shapes.clone();
        for (_, part) in module.parts_mut() {
            *part = part.config.init(random, compute);
        }
        module
    }

    /// Makes the module with the weights that [`Module::save`] stored under `name`.
    pub fn load(
        &self,
        name: &str,
        archive: &Archive,
        compute: &Compute,
    ) -> Result<M, ArchiveError> {
        let mut module = self.shapes.clone();
        for (suffix, part) in module.parts_mut() {
            *part = part.config.load(&format!("{name}{suffix}"), archive, compute)?;
        }
        Ok(module)
    }

    /// Counts the multiply-adds of passing one row through every part.
    pub fn multiply_adds(&self) -> usize {
        self.shapes.parts().iter().map(|(_, part)| part.config.multiply_adds()).sum()
    }

    pub fn parameter_count(&self) -> usize {
        self.shapes.parts().iter().map(|(_, part)| part.config.len()).sum()
    }

    /// Returns the module without weights. Its shapes may be read, but it cannot be run.
    pub(crate) fn shapes(&self) -> &M {
        &self.shapes
    }
}

impl Module for Parameters {
    fn parts(&self) -> Vec<(&'static str, &Mlp)> {
        self.0.iter().map(|(suffix, part)| (*suffix, part)).collect()
    }

    fn parts_mut(&mut self) -> Vec<(&'static str, &mut Mlp)> {
        self.0.iter_mut().map(|(suffix, part)| (*suffix, part)).collect()
    }
}

impl Module for Mlp {
    fn parts(&self) -> Vec<(&'static str, &Mlp)> {
        vec![("", self)]
    }

    fn parts_mut(&mut self) -> Vec<(&'static str, &mut Mlp)> {
        vec![("", self)]
    }
}

/// Returns a copy of `module` whose forward passes are recorded for autodiff.
pub(crate) fn with_gradients<M: Module + Clone>(module: &M) -> M {
    map_parameters(module, |parameters| parameters.autodiff().require_grad())
}

/// Returns a copy of `module` with `change` applied to each part's flat tensor.
pub(crate) fn map_parameters<M: Module + Clone>(
    module: &M,
    change: impl Fn(Tensor<1>) -> Tensor<1>,
) -> M {
    let mut changed = module.clone();
    for (_, part) in changed.parts_mut() {
        part.parameters = change(part.parameters.clone());
    }
    changed
}
