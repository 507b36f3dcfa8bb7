//! Times a policy alone, with freshly initialised weights.

use std::time::{Duration, Instant};

use understudy_agents::ActorState;
use understudy_common::{Column, History, RunSpec, random_stream};
use understudy_envs::{EnvSpec, Timestep};
use understudy_model::{
    Archive, Compute, Encoder, GaussianNoise, Module, MuzeroModel, POLICY, PolicyModel,
};

use crate::{ActorError, Mode, TrainedPolicy};

/// Returns the actions per second of a policy that is shown `rows` blank observations at once.
pub fn benchmark_acting(
    spec: &RunSpec,
    rows: usize,
    compute: &Compute,
    duration: Duration,
) -> Result<f64, ActorError> {
    let blank = History::new(&spec.spaces).observations;
    let observations: Vec<Column> = blank.iter().map(|part| part.zeros_like(rows)).collect();
    let timestep = Timestep { observations, ..Timestep::default() };
    let config = PolicyModel::config(spec, GaussianNoise::BeforeTanh);
    let networks = config.init(&mut random_stream(&[spec.seed]), compute);
    decisions_per_s(spec, &networks, &timestep, compute, duration)
}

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
    let networks = MuzeroModel::config(spec).init(&mut random_stream(&[spec.seed]), compute);
    let searches = decisions_per_s(spec, &networks, envs.timestep(), compute, duration)?;
    Ok(searches * spec.settings.muzero.simulations as f64)
}

fn decisions_per_s(
    spec: &RunSpec,
    networks: &dyn Module,
    timestep: &Timestep,
    compute: &Compute,
    duration: Duration,
) -> Result<f64, ActorError> {
    let mut archive = Archive::default();
    Encoder::new(spec).save(&mut archive);
    networks.save(POLICY, &mut archive);
    let policy =
        TrainedPolicy::load(spec.clone().into(), &archive, compute).map_err(ActorError::Weights)?;
    let rows = timestep.observations[0].rows();
    let mut states: Vec<ActorState> = (0..rows as u64).map(ActorState::new).collect();
    // The first decision is not timed, because wgpu compiles each kernel on its first use.
    policy.decide(timestep, &mut states, Mode::Stochastic);
    let start = Instant::now();
    let mut decisions = 0;
    while start.elapsed() < duration {
        policy.decide(timestep, &mut states, Mode::Stochastic);
        decisions += rows;
    }
    Ok(decisions as f64 / start.elapsed().as_secs_f64())
}
