//! The networks that are compared in the simulator before a run clones.

use crate::Task;
use crate::task::is_dexterous;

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

/// Lists the candidates, the simplest first. `is_improved` says whether the simulator then trains
/// the winner further.
///
/// A regression suits a controller, and a flow suits people. Long chunks suit position control
/// and not balance, and only playing them tells which a task is.
pub fn candidates(task: &Task, is_improved: bool) -> Vec<Candidate> {
    let is_continuous = task.spaces.action.is_continuous();
    // Critics improve a flow for a hand so slowly that a Gaussian head overtakes it.
    let is_too_wide = task.spaces.observation.features() > MOST_PLAIN_FEATURES
        || (is_improved && is_dexterous(task.spaces));
    if !is_continuous || is_too_wide {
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

#[cfg(test)]
mod tests {
    use understudy_common::{Space, Spaces};

    use super::*;

    #[test]
    fn only_plain_cloning_tries_a_flow_for_a_hand() {
        let count = |controls: usize, is_improved: bool| {
            let space = Space::vector(&vec![-1.0; controls], &vec![1.0; controls]);
            let spaces = Spaces::new(space.clone(), space);
            candidates(&Task::new(&spaces, None), is_improved).len()
        };
        assert_eq!([count(16, true), count(17, true), count(17, false)], [3, 0, 3]);
    }
}
