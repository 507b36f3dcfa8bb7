//! Networks that are trained, averaged and saved as one: a main one, and parts known by a suffix.

use burn::tensor::Tensor;
use understudy_common::Random;

use crate::{Archive, ArchiveError, Compute, Mlp, MlpConfig};

const BUILT: &str = "the networks were built from a blueprint with this part";

/// The main network comes first, and its suffix is empty.
#[derive(Clone, Debug)]
pub struct Networks(Vec<(&'static str, Mlp)>);

#[derive(Clone, Debug)]
pub struct Blueprint(Vec<(&'static str, MlpConfig)>);

impl Blueprint {
    pub(crate) fn new(main: MlpConfig) -> Self {
        Self(vec![("", main)])
    }

    pub(crate) fn with(mut self, suffix: &'static str, part: MlpConfig) -> Self {
        self.0.push((suffix, part));
        self
    }

    pub fn init(&self, random: &mut Random, compute: &Compute) -> Networks {
        Networks(
            self.0.iter().map(|(suffix, part)| (*suffix, part.init(random, compute))).collect(),
        )
    }

    pub fn load(
        &self,
        name: &str,
        archive: &Archive,
        compute: &Compute,
    ) -> Result<Networks, ArchiveError> {
        let parts = self.0.iter().map(|(suffix, part)| {
            Ok((*suffix, part.load(&format!("{name}{suffix}"), archive, compute)?))
        });
        parts.collect::<Result<_, _>>().map(Networks)
    }

    pub(crate) fn main(&self) -> &MlpConfig {
        &self.0[0].1
    }

    /// For one row through each.
    pub(crate) fn multiply_adds(&self) -> usize {
        self.0.iter().map(|(_, part)| part.multiply_adds()).sum()
    }
}

impl Networks {
    pub fn main(&self) -> &Mlp {
        &self.0[0].1
    }

    pub fn part(&self, suffix: &str) -> Option<&Mlp> {
        self.0.iter().find(|(own, _)| *own == suffix).map(|(_, part)| part)
    }

    pub fn with(mut self, suffix: &'static str, part: Mlp) -> Self {
        self.0.push((suffix, part));
        self
    }

    pub fn without(&self, suffix: &str) -> Self {
        Self(self.0.iter().filter(|(own, _)| *own != suffix).cloned().collect())
    }

    pub fn compute(&self) -> &Compute {
        self.main().compute()
    }

    /// Moves the parameters `share` of the way to those of `source`.
    pub fn mix(&mut self, source: &Self, share: f64) {
        self.iter_mut().zip(source.iter()).for_each(|(part, source)| part.mix(source, share));
    }

    /// Each under `name` and its suffix.
    pub fn save(&self, name: &str, archive: &mut Archive) {
        self.save_as(|suffix| format!("{name}{suffix}"), archive);
    }

    pub fn restore(&mut self, name: &str, archive: &Archive) -> Result<(), ArchiveError> {
        self.restore_as(|suffix| format!("{name}{suffix}"), archive)
    }

    pub(crate) fn save_as(&self, name: impl Fn(&str) -> String, archive: &mut Archive) {
        self.0.iter().for_each(|(suffix, part)| part.save(&name(suffix), archive));
    }

    pub(crate) fn restore_as(
        &mut self,
        name: impl Fn(&str) -> String,
        archive: &Archive,
    ) -> Result<(), ArchiveError> {
        self.0.iter_mut().try_for_each(|(suffix, part)| part.restore(&name(suffix), archive))
    }

    pub(crate) fn part_mut(&mut self, suffix: &str) -> &mut Mlp {
        &mut self.0.iter_mut().find(|(own, _)| *own == suffix).expect(BUILT).1
    }

    pub(crate) fn iter(&self) -> impl Iterator<Item = &Mlp> {
        self.0.iter().map(|(_, part)| part)
    }

    pub(crate) fn iter_mut(&mut self) -> impl Iterator<Item = &mut Mlp> {
        self.0.iter_mut().map(|(_, part)| part)
    }

    pub(crate) fn map(&self, change: impl Fn(Tensor<1>) -> Tensor<1>) -> Self {
        let changed = |part: &Mlp| part.with_parameters(change(part.parameters.clone()));
        Self(self.0.iter().map(|(suffix, part)| (*suffix, changed(part))).collect())
    }
}

impl From<Mlp> for Networks {
    fn from(main: Mlp) -> Self {
        Self(vec![("", main)])
    }
}

impl std::ops::Index<&str> for Networks {
    type Output = Mlp;

    fn index(&self, suffix: &str) -> &Mlp {
        self.part(suffix).expect(BUILT)
    }
}
