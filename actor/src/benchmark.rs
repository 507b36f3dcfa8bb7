//! MuZero's search alone, with fresh weights.

use std::time::{Duration, Instant};

use understudy_common::{RunSpec, random_stream};
use understudy_envs::Recipe;
use understudy_model::{Archive, Compute, Encoder, POLICY, PolicyNetwork};

use crate::policy::Mind;
use crate::{ActorError, Agent, Mode};

/// Simulations per second, from `roots` observations at once to their actions, with root noise.
pub fn benchmark_search(
    spec: &RunSpec,
    roots: usize,
    compute: &Compute,
    duration: Duration,
) -> Result<f64, ActorError> {
    let mut envs = Recipe::of(spec).open(roots)?;
    envs.reset(&Vec::from_iter((0..roots).zip(0..)))?;
    let mut archive = Archive::default();
    Encoder::new(spec).save(&mut archive);
    PolicyNetwork::blueprint(spec)
        .init(&mut random_stream(&[spec.seed]), compute)
        .save(POLICY, &mut archive);
    let agent = Agent::load(spec.clone().into(), &archive, compute).map_err(ActorError::Weights)?;
    let mut minds: Vec<Mind> = (0..roots as u64).map(Mind::new).collect();
    // Untimed, because wgpu compiles each kernel on its first use.
    agent.decide(envs.timestep(), &mut minds, Mode::Stochastic);
    let (start, mut simulations) = (Instant::now(), 0);
    while start.elapsed() < duration {
        agent.decide(envs.timestep(), &mut minds, Mode::Stochastic);
        simulations += roots * spec.settings.muzero.simulations;
    }
    Ok(simulations as f64 / start.elapsed().as_secs_f64())
}
