//! The one trait that an algorithm implements.

use understudy_common::settings::Settings;
use understudy_common::{Algorithm, Random, RunSpec, Space, TableSpec};
use understudy_model::{
    Archive, ArchiveError, Compute, DeviceChoice, DeviceError, GaussianNoise, PolicyModel, to_onnx,
};

use crate::{Learner, LearnerSetup, Metrics, Policy, PolicySetup, Task};

/// Everything that the rest of the system knows of an algorithm. The provided methods suit one
/// that learns off-policy from n-step transitions.
pub trait Builder: Sync {
    /// The name for `--algo`.
    fn name(&self) -> &'static str;

    fn acts_in(&self, action: &Space) -> bool;

    /// Makes the policy that actors and commands act with, from stored or published weights.
    fn policy(&self, setup: PolicySetup) -> Result<Box<dyn Policy>, ArchiveError>;

    fn learner(
        &self,
        setup: LearnerSetup,
        random: &mut Random,
    ) -> Result<Box<dyn Learner>, ArchiveError>;

    /// A second name for `--algo`.
    fn alias(&self) -> Option<&'static str> {
        None
    }

    fn abilities(&self) -> Abilities {
        Abilities::default()
    }

    /// Whether it learns from what actors collect. Otherwise they only evaluate.
    fn needs_experience(&self) -> bool {
        true
    }

    /// Adapts the defaults that all algorithms share. `requested` holds the user's own keys, which
    /// will override the result, so that one default can follow from another key.
    fn defaults(&self, _task: &Task, _requested: &Settings, _settings: &mut Settings) {}

    /// The step limit of a run that is given no limit.
    fn default_steps(&self, task: &Task, settings: &Settings) -> u64 {
        match task.demos {
            Some(demos) if task.spaces.has_many_controls() => demos.steps_to_improve(settings),
            None if task.spaces.has_many_controls() => 500_000,
            Some(_) => 200_000,
            None => 400_000,
        }
    }

    /// Says why it cannot run as described, for reasons beyond its [`Abilities`].
    fn check(&self, _spec: &RunSpec) -> Result<(), String> {
        Ok(())
    }

    /// The windows that it trains on, and what replay must store for them.
    fn table(&self, spec: &RunSpec) -> TableSpec {
        TableSpec::overlapping(spec, spec.settings.learner.n_step)
    }

    /// The share of the demonstrations to keep out of training, for [`Learner::validation_loss`].
    fn held_out(&self, _settings: &Settings) -> f64 {
        0.0
    }

    /// The keys outside `network` that shape its policy. An algorithm that has any has networks of
    /// its own kind, and can exchange a policy with no other.
    fn shape_keys(&self) -> &'static [&'static str] {
        &[]
    }

    /// The work of passing one observation through its policy.
    fn multiply_adds(&self, spec: &RunSpec) -> usize {
        PolicyModel::config(spec, GaussianNoise::BeforeTanh).multiply_adds()
    }

    /// The values of its schedules at this step of a run, for the metrics log.
    fn schedules(&self, _settings: &Settings, _env_steps: u64) -> Metrics {
        Metrics::new()
    }

    /// Writes a saved policy as an ONNX file, or says why it cannot.
    fn export(&self, spec: &RunSpec, policy: &Archive) -> Result<Vec<u8>, String> {
        to_onnx(spec, policy).map_err(|error| error.to_string())
    }
}

/// What an algorithm can do beyond one player with a feed-forward policy.
#[derive(Clone, Copy, Default)]
pub struct Abilities {
    /// It trains on sequences, as a policy with an LSTM needs.
    pub memory: bool,
    /// It can learn a game in which two players take turns.
    pub turns: bool,
    /// It can train a head that has no likelihood.
    pub flow_head: bool,
    /// Its policy follows the gradient of a critic, and can copy inferred actions.
    pub critic: bool,
    /// It trains on each step once, so its table must be a queue.
    pub on_policy: bool,
}

impl dyn Builder {
    pub fn algorithm(&self) -> Algorithm {
        self.name().to_owned().try_into().expect("a registered name is well formed")
    }

    /// Opens the device for a run's updates, in which each window may be a whole sequence.
    pub fn open_training_device(
        &self,
        choice: DeviceChoice,
        spec: &RunSpec,
    ) -> Result<Compute, DeviceError> {
        let learner = &spec.settings.learner;
        let rows = learner.batch_size * self.table(spec).stride;
        Ok(self.open_device(choice, spec, rows)?.on_cores(learner.cores))
    }

    /// Opens the device for passing `rows` rows at a time through a run's policy.
    pub fn open_device(
        &self,
        choice: DeviceChoice,
        spec: &RunSpec,
        rows: usize,
    ) -> Result<Compute, DeviceError> {
        let compute = Compute::for_work(choice, rows * self.multiply_adds(spec))?;
        let hidden = spec.settings.network.hidden.iter().copied();
        let widest = hidden.fold(spec.spaces.observation.features(), usize::max);
        let parameters = PolicyModel::config(spec, GaussianNoise::BeforeTanh).parameter_count();
        compute.check_fits(parameters.max(rows * widest)).map(|()| compute)
    }
}
