//! Times MuZero's search alone, with freshly initialised weights.

use std::time::{Duration, Instant};

use understudy_agents::ActorState;
use understudy_common::{RunSpec, random_stream};
use understudy_envs::EnvSpec;
use understudy_model::{Archive, Compute, Encoder, Module, MuzeroModel, POLICY};

use crate::{ActorError, Mode, TrainedPolicy};

/// Returns the simulations per second of a search from `roots` observations at once, with root
/// noise.
pub fn benchmark_search(
    spec: &RunSpec,
    roots: usize,
    compute: &Compute,
    duration: Duration,
) -> Result<f64, ActorError> {
    let mut envs = EnvSpec::of(spec).open(roots)?;
    envs.reset(&Vec::from_iter((0..roots).zip(0..)))?;
    let mut archive = Archive::default();
    Encoder::new(spec).save(&mut archive);
    MuzeroModel::config(spec)
        .init(&mut random_stream(&[spec.seed]), compute)
        .save(POLICY, &mut archive);
    let policy =
        TrainedPolicy::load(spec.clone().into(), &archive, compute).map_err(ActorError::Weights)?;
    let mut states: Vec<ActorState> = (0..roots as u64).map(ActorState::new).collect();
    // The first search is not timed, because wgpu compiles each kernel on its first use.
    policy.decide(envs.timestep(), &mut states, Mode::Stochastic);
    let start = Instant::now();
    let mut simulations = 0;
    while start.elapsed() < duration {
        policy.decide(envs.timestep(), &mut states, Mode::Stochastic);
        simulations += roots * spec.settings.muzero.simulations;
    }
    Ok(simulations as f64 / start.elapsed().as_secs_f64())
}
