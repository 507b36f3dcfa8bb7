//! `demos`: what a file of demonstrations holds.

use std::path::Path;

use anyhow::Result;
use serde_json::{Map, json};
use understudy_demos::Summary;

use crate::arguments::Common;

pub(super) fn describe(path: &Path, env: Option<&str>, common: Common) -> Result<()> {
    let env = env.map(understudy_envs::canonical_id).transpose()?;
    let demos = understudy_demos::read(path)?;
    let Summary { format, episodes, steps, terminated_episodes, mean_return, arrays } =
        demos.summary();
    let mut lines = vec![
        format!(
            "{}: {format}, {episodes} episodes ({terminated_episodes} terminated), {steps} steps",
            path.display()
        ),
        mean_return.map_or("no rewards".to_owned(), |mean| format!("mean return {mean:.1}")),
    ];
    lines.extend(
        arrays
            .iter()
            .map(|(name, shape)| format!("{}: {shape:?} for each step", name.escape_debug())),
    );
    if let Some(env) = env {
        demos.fit(understudy_envs::open(&env, 1)?.spaces())?;
        lines.push(format!("fits {env}"));
    }
    let shapes: Map<_, _> = arrays.into_iter().map(|(name, shape)| (name, json!(shape))).collect();
    let json = json!({
        "format": format,
        "episodes": episodes,
        "steps": steps,
        "terminated_episodes": terminated_episodes,
        "mean_return": mean_return,
        "shapes": shapes,
    });
    common.report(&json, lines.join("\n"))
}
