//! A file for each algorithm's update. The loop around them is shared.

mod dqn;
mod sac;

use understudy_common::{Algorithm, Random, RunSpec};
use understudy_model::{Archive, ArchiveError, Compute, Mlp, Transitions};

pub(crate) trait Update {
    fn update(&mut self, batch: &Transitions, random: &mut Random) -> Updated;

    /// The network that chooses actions.
    fn policy(&self) -> &Mlp;

    /// Adds what else actors need to compute first errors.
    fn publish(&self, _archive: &mut Archive) {}

    fn save(&self, archive: &mut Archive);

    fn restore(&mut self, archive: &Archive) -> Result<(), ArchiveError>;
}

pub(crate) struct Updated {
    /// Each transition's target less its value.
    pub(crate) errors: Vec<f32>,
    pub(crate) metrics: Vec<(&'static str, f32)>,
}

pub(crate) fn create(spec: &RunSpec, random: &mut Random, compute: &Compute) -> Box<dyn Update> {
    match spec.algo {
        Algorithm::Dqn => Box::new(dqn::Dqn::new(spec, random, compute)),
        Algorithm::Sac => Box::new(sac::Sac::new(spec, random, compute)),
    }
}
