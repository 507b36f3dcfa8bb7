//! The learning algorithms, one to a folder, and the reward stages in front of them.
//!
//! An algorithm is a [`Builder`]. It makes a [`Policy`] for actors and a [`Learner`] for the
//! training loop, neither of which knows which algorithm it runs.

mod acting;
mod builder;
mod distance;
mod learning;
pub mod reward;
mod sizing;
mod task;

mod bc;
mod ddpg;
mod dqn;
mod muzero;
mod sac;
mod vtrace;

use understudy_common::{Algorithm, Spaces};

pub use acting::{ActorState, Decision, Mode, Observations, Policy, PolicySetup, uniform};
pub use bc::candidates::{Candidate, candidates};
pub use builder::{Abilities, Builder};
pub use distance::{Demonstrated, Distance};
pub use learning::{DemoSampler, Learner, LearnerSetup, Metrics, TrainingBatch, Update};
pub use sizing::MemoryNeeds;
pub use task::{DemoStats, Task, check, clone_spec, default_settings, default_spec};

/// Every algorithm. The first that can act in an environment is the usual default.
pub static ALGORITHMS: &[&dyn Builder] = &[
    &dqn::Dqn,
    &dqn::SoftQ,
    &sac::Sac,
    &ddpg::Ddpg,
    &vtrace::Vtrace,
    &muzero::Muzero,
    &bc::Cloning,
];

/// The algorithm that a user means by `name`, in any letter case.
pub fn find(name: &str) -> Result<&'static dyn Builder, String> {
    let wanted = name.to_lowercase().replace('_', "-");
    if ["random", "scripted", "solver"].contains(&wanted.as_str()) {
        return Err(format!(
            "`{name}` learns nothing; `record` and `act` play it as --policy {wanted}"
        ));
    }
    let mut all = ALGORITHMS.iter().copied();
    all.find(|builder| builder.name() == wanted || builder.alias() == Some(&wanted)).ok_or_else(
        || {
            let known: Vec<_> = ALGORITHMS.iter().map(|builder| builder.name()).collect();
            format!("there is no algorithm `{name}`; use one of {}", known.join(", "))
        },
    )
}

/// The builder of a run's algorithm, which a later release may have started.
pub fn builder(algo: Algorithm) -> Result<&'static dyn Builder, String> {
    find(algo.name())
        .map_err(|_| format!("this release has no algorithm `{algo}`; upgrade understudy"))
}

/// The algorithm for a task whose user has named none.
pub fn default_for(task: &Task) -> Option<&'static dyn Builder> {
    match task.spaces {
        Spaces { two_players: true, .. } if task.demos.is_some() => Some(&bc::Cloning),
        Spaces { two_players: true, .. } => Some(&muzero::Muzero),
        // Replayed experience would be of partners that have since changed.
        Spaces { seats: 2.., .. } => Some(&vtrace::Vtrace),
        spaces => ALGORITHMS.iter().copied().find(|builder| builder.acts_in(&spaces.action)),
    }
}
