//! Reward stages, which rewrite the rewards of each batch in front of any algorithm.

mod gail;

use std::sync::Arc;

use understudy_common::{Batch, History, Random, RunSpec, Spaces, Window};
use understudy_model::{Archive, ArchiveError, Compute, DiscriminatorModel, Encoder};

use self::gail::Gail;
use crate::{Demonstrated, Metrics, PolicySetup};

/// A learned reward as it stands at one moment. It sees whole windows: each step's observation,
/// action, next observation and ending, and the steps before it.
pub trait Reward: Send + Sync {
    /// Replaces every reward in the batch, and returns the reward of the absorbing state.
    fn relabel(&self, batch: &mut Batch) -> f32;

    /// The learned reward of each step of an episode.
    fn score(&self, episode: &History) -> Vec<f32>;

    /// The reward of the absorbing state, which follows a termination.
    fn absorbing_reward(&self, spaces: &Spaces) -> f32;

    fn reads_actions(&self) -> bool;

    /// Writes an ONNX file that gives what [`Self::score`] does, a step at a time.
    fn to_onnx(&self, spec: &RunSpec) -> Vec<u8>;

    /// Adds the weights that [`load`] needs.
    fn publish(&self, archive: &mut Archive);
}

/// Learns a [`Reward`] while the policy trains.
pub trait RewardStage {
    fn reward(&self) -> &dyn Reward;

    /// Turns the terminations that are successes into time limits, before [`Self::train`] or a
    /// [`Reward`] reads the batch.
    fn judge_endings(&self, batch: &mut Batch);

    /// Lowers the last reward of each window before `first_demo` that ends in a failure, after a
    /// [`Reward`] has paid it.
    fn punish_failures(&self, batch: &mut Batch, first_demo: usize, discount: f32);

    /// Whether it trains before the policy's update with this number.
    fn trains_at(&self, updates: u64) -> bool;

    /// Takes one step on experience that was drawn as [`experience_draw`] asks.
    fn train(&mut self, experience: &Batch, random: &mut Random) -> Metrics;

    /// Adds everything that a checkpoint must keep.
    fn save(&self, archive: &mut Archive);

    fn restore(&mut self, archive: &Archive) -> Result<(), ArchiveError>;
}

/// The shape of the batches that a reward stage trains on. They are drawn uniformly, because
/// priorities would distort the distribution of experience.
#[derive(Clone, Copy)]
pub struct ExperienceDraw {
    pub window: Window,
    pub size: usize,
}

/// The run's reward stage, or `None` if it learns from the environment's reward.
pub fn stage(
    spec: &RunSpec,
    demos: &Arc<[History]>,
    encoder: &Encoder,
    compute: &Compute,
    random: &mut Random,
) -> Option<Box<dyn RewardStage>> {
    let settings = spec.settings.imitation.as_ref()?;
    let discriminator = DiscriminatorModel::config(spec, settings, encoder).init(random, compute);
    let goals = spec.settings.compares_endings().then(|| Demonstrated::new(spec, demos));
    Some(Box::new(Gail::new(discriminator, demos, &spec.spaces, goals)))
}

pub fn experience_draw(spec: &RunSpec) -> Option<ExperienceDraw> {
    let settings = spec.settings.imitation.as_ref()?;
    let window = Window { context: settings.context(), steps: 1 };
    Some(ExperienceDraw { window, size: settings.batch_size })
}

/// The reward that was published or saved with a policy, if any.
pub fn load(setup: PolicySetup) -> Result<Option<Arc<dyn Reward>>, ArchiveError> {
    let PolicySetup { spec, archive, encoder, compute } = setup;
    let name = DiscriminatorModel::NAME;
    let Some(settings) = spec.settings.imitation.as_ref().filter(|_| archive.holds(name)) else {
        return Ok(None);
    };
    let config = DiscriminatorModel::config(spec, settings, encoder);
    Ok(Some(Arc::new(config.load(name, archive, compute)?)))
}
