//! The networks that are compared in the simulator before a run clones.

use understudy_common::Space;

use crate::Task;

/// Larger observations, such as pictures, take too long to train on several times, and their
/// nearest neighbours mean little.
pub(super) const MOST_PLAIN_FEATURES: usize = 1_024;

/// One configuration for a trial.
pub struct Candidate {
    /// Config keys and their values, as for `--set`. The user's own keys override them.
    pub keys: Vec<(&'static str, String)>,
    /// The most updates that its trial makes.
    pub updates: u64,
}

/// Lists the candidates, the simplest first.
///
/// A regression suits a controller, and a flow suits people. Long chunks suit position control
/// and not balance, and only playing them tells which a task is.
pub fn candidates(task: &Task) -> Vec<Candidate> {
    let is_continuous = matches!(task.spaces.action, Space::Box(_));
    if !is_continuous || task.spaces.observation.features() > MOST_PLAIN_FEATURES {
        return Vec::new();
    }
    let candidate = |head: &str, chunk_steps: usize, updates| Candidate {
        keys: vec![
            ("network.head", head.to_owned()),
            ("network.chunk_steps", chunk_steps.to_string()),
        ],
        updates,
    };
    vec![candidate("gaussian", 1, 20_000), candidate("flow", 8, 2_500), candidate("flow", 1, 2_500)]
}
