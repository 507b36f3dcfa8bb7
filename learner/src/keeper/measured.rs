//! The results of one evaluation, and how two are compared.

use serde::{Deserialize, Serialize};
use understudy_agents::Distance;
use understudy_common::message::Score;

/// What decides which policy a run keeps.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Criterion {
    /// The distance from the demonstrations, which reads no reward.
    #[default]
    Distance,
    Return,
}

/// The means of one evaluation.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Figures {
    /// The steps that the run had taken when it had this policy.
    pub env_steps: u64,
    pub episodes: usize,
    pub mean_return: f64,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub success_rate: Option<f64>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub demo_distance: Option<f64>,
}

/// One evaluation, with what a comparison needs of each episode.
pub(crate) struct Measured {
    pub(crate) figures: Figures,
    returns: Vec<f64>,
    successes: Vec<bool>,
    distance: Option<Distance>,
}

/// How much better one policy did than another, in each episode that both played.
pub(super) struct Gains(Vec<f64>);

impl Measured {
    pub(crate) fn new(score: &Score, distance: Option<Distance>, env_steps: u64) -> Self {
        let &Score { episodes, mean_return, success_rate, .. } = score;
        let demo_distance = distance.as_ref().map(Distance::mean);
        let figures = Figures { env_steps, episodes, mean_return, success_rate, demo_distance };
        let (returns, successes) = (score.episode_returns.clone(), score.episode_successes.clone());
        Self { figures, returns, successes, distance }
    }

    pub(crate) fn is_ahead_of(&self, other: &Self, criterion: Criterion) -> bool {
        match criterion {
            Criterion::Distance => self.figures.demo_distance < other.figures.demo_distance,
            Criterion::Return => self.figures.mean_return > other.figures.mean_return,
        }
    }

    pub(crate) fn can_judge(&self, criterion: Criterion) -> bool {
        match criterion {
            Criterion::Distance => self.distance.is_some(),
            Criterion::Return => !self.returns.is_empty(),
        }
    }
}

impl Gains {
    /// Returns `None` unless both have been measured in the way that `criterion` needs.
    pub(super) fn between(
        ours: &Option<Measured>,
        theirs: &Option<Measured>,
        criterion: Criterion,
    ) -> Option<Self> {
        let (ours, theirs) = ours.as_ref().zip(theirs.as_ref())?;
        let gains = match criterion {
            Criterion::Return => {
                let pairs = ours.returns.iter().zip(&theirs.returns);
                without_outlier(pairs.map(|(ours, theirs)| ours - theirs).collect())
            }
            Criterion::Distance => {
                let (ours, theirs) = ours.distance.as_ref().zip(theirs.distance.as_ref())?;
                // More episodes cover the demonstrations better, whatever the policy.
                let is_comparable = ours.episodes.len() == theirs.episodes.len();
                let coverage = if is_comparable { theirs.coverage - ours.coverage } else { 0.0 };
                let pairs = ours.episodes.iter().zip(&theirs.episodes);
                pairs.map(|(ours, theirs)| (theirs - ours).midpoint(coverage)).collect()
            }
        };
        (!gains.is_empty()).then_some(Self(gains))
    }

    /// Compares successes. Returns `None` unless the environment reports them.
    pub(super) fn in_success(ours: &Option<Measured>, theirs: &Option<Measured>) -> Option<Self> {
        let (ours, theirs) = ours.as_ref().zip(theirs.as_ref())?;
        // An evaluation in which nothing was reported had no success.
        let count = ours.figures.episodes.min(theirs.figures.episodes);
        let succeeded = |measured: &Measured, episode: usize| {
            f64::from(measured.successes.get(episode).copied().unwrap_or(false))
        };
        let gains = (0..count).map(|episode| succeeded(ours, episode) - succeeded(theirs, episode));
        let is_reported = !(ours.successes.is_empty() && theirs.successes.is_empty());
        is_reported.then(|| Self(gains.collect()))
    }

    pub(super) fn and(mut self, others: &Self) -> Self {
        self.0.extend(&others.0);
        self
    }

    pub(super) fn mean(&self) -> f64 {
        self.0.iter().sum::<f64>() / self.0.len() as f64
    }

    pub(super) fn standard_error(&self) -> f64 {
        let mean = self.mean();
        let squares: f64 = self.0.iter().map(|gain| (gain - mean).powi(2)).sum();
        (squares / (self.0.len() * (self.0.len() - 1).max(1)) as f64).sqrt()
    }
}

/// Cuts the largest gain to the size of the next, so that one wild reward decides nothing.
fn without_outlier(gains: Vec<f64>) -> Vec<f64> {
    let mut sizes = Vec::from_iter(gains.iter().map(|gain| gain.abs()));
    sizes.sort_by(f64::total_cmp);
    let [.., limit, _] = sizes[..] else { return gains };
    gains.into_iter().map(|gain| gain.min(limit).max(-limit)).collect()
}
