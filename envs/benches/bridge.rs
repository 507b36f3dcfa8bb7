//! `bridge [ID [COPIES [SECONDS]]]` prints the steps a second of an environment under random
//! actions, resets included and masks ignored. `bench/bridge.py` compares that with
//! Gymnasium's own.

use std::env;
use std::error::Error;
use std::time::Instant;

use rand::{RngExt, SeedableRng};
use rand_pcg::Pcg64;
use understudy_common::{Column, Space};
use understudy_envs::{EnvError, EnvSpec, Environments};

fn main() -> Result<(), Box<dyn Error>> {
    let mut arguments = env::args().skip(1).filter(|argument| argument != "--bench");
    let mut next_or = |default: &str| arguments.next().unwrap_or_else(|| default.to_owned());
    let spec = EnvSpec::named(&next_or("gym:CartPole-v1"));
    let copies: usize = next_or("16").parse()?;
    let seconds: f64 = next_or("3").parse()?;

    let mut envs = spec.open(copies)?;
    let random = &mut Pcg64::seed_from_u64(0);
    let mut seeds = Vec::from_iter(0..copies as u64);
    reset_ended(&mut *envs, &mut seeds)?;
    let started = Instant::now();
    let mut steps = 0;
    while started.elapsed().as_secs_f64() < seconds {
        envs.step(&[random_actions(&envs.spaces().action, copies, random)])?;
        reset_ended(&mut *envs, &mut seeds)?;
        steps += copies;
    }
    println!("{:.1}", steps as f64 / started.elapsed().as_secs_f64());
    Ok(())
}

/// Resets as an actor does, which plans each environment's next seed ahead.
fn reset_ended(envs: &mut dyn Environments, seeds: &mut [u64]) -> Result<(), EnvError> {
    let starts = Vec::from_iter(envs.timestep().ended(1).map(|env| (env, seeds[env])));
    envs.reset(&starts)?;
    for (env, _) in starts {
        seeds[env] += seeds.len() as u64;
        envs.plan_reset(env, seeds[env]);
    }
    Ok(())
}

fn random_actions(space: &Space, copies: usize, random: &mut Pcg64) -> Column {
    if let Space::Box(array) = space {
        let bounds = (0..copies).flat_map(|_| array.low.iter().zip(&array.high));
        let values = bounds.map(|(&low, &high)| random.random_range(low..=high));
        return Column::new(array.low.len(), values.collect());
    }
    let choices = space.features() as i32;
    Column::new(1, (0..copies).map(|_| random.random_range(0..choices)).collect())
}
