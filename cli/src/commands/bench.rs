//! `bench`: one part of the system, timed alone.

use std::time::Duration;

use anyhow::Result;
use serde_json::json;
use understudy_common::{Algorithm, RunSpec};
use understudy_model::Compute;
use understudy_replay::Rates;

use crate::arguments::{Bench, Common};

pub(super) fn run(part: Bench, common: Common) -> Result<()> {
    match part {
        Bench::Replay { window, seconds } => {
            let Rates { inserts_per_s, samples_per_s } =
                understudy_replay::benchmark(window, Duration::from_secs(seconds as u64))?;
            let json = json!({ "window": window, "inserts_per_s": inserts_per_s, "samples_per_s": samples_per_s });
            common.report(&json, format_args!("{inserts_per_s:.0} inserts/s and {samples_per_s:.0} samples/s of {window}-step items"))
        }
        Bench::Update { algo, hidden, batch, imitate, device, seconds } => {
            let env = match algo {
                Algorithm::Dqn | Algorithm::SoftQ | Algorithm::Bc => "CartPole-v1",
                Algorithm::Sac | Algorithm::Ddpg => "Pendulum-v1",
            };
            let mut spec = RunSpec::new(
                env,
                understudy_envs::Recipe::named(env).open(1)?.spaces().clone(),
                algo,
                imitate,
            );
            spec.settings.network.hidden = vec![hidden; 2];
            spec.settings.learner.batch_size = batch;
            spec.settings.validate()?;
            let compute = Compute::open(device, &spec, batch)?;
            let updates_per_s = understudy_learner::benchmark(
                &spec,
                &compute,
                Duration::from_secs(seconds as u64),
            )?;
            let json = json!({ "algo": algo, "hidden": hidden, "batch": batch, "updates_per_s": updates_per_s });
            common.report(
                &json,
                format_args!(
                    "{updates_per_s:.0} updates/s of {algo} at width {hidden} and batch {batch}"
                ),
            )
        }
    }
}
