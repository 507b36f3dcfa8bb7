//! `demos` describes a file of demonstrations, and checks that it fits an environment.

use std::path::Path;

use anyhow::Result;
use understudy_envs::EnvSpec;

use crate::arguments::Common;
use crate::output::print;

pub(super) fn describe(path: &Path, env: Option<EnvSpec>, common: Common) -> Result<()> {
    let demos = understudy_demos::read(path)?;
    let summary = demos.summary();
    // The summary is printed before any mismatch, which it helps to explain.
    common
        .report(&summary, format_args!("{}: {}", path.display(), summary.to_string().trim_end()))?;
    let Some(env) = env else { return Ok(()) };
    demos.fit(env.open(1)?.spaces())?;
    if common.json { Ok(()) } else { print(format_args!("fits {}", env.id)) }
}
