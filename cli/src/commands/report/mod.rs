//! `report` writes one HTML page that shows how some runs went.

mod chart;
mod findings;
mod groups;
mod logged;
mod page;

use std::fs;
use std::io::Write;
use std::path::{Path, PathBuf};

use anyhow::{Result, anyhow, ensure};
use serde_json::json;
use understudy_actor::{AnyPolicy, PolicyRunner};
use understudy_envs::EnvSpec;
use understudy_learner::{RunFolder, Which};
use understudy_model::DeviceChoice;

use self::groups::Group;
use self::logged::LoggedRun;
use super::eval::usual_partner;
use super::gif::{Detail, write_gif};
use crate::arguments::Common;
use crate::load_policy;
use crate::output::{prepare_file, write_file};

const MAX_RUNS: usize = 1_000;
/// Each episode takes seconds to play and draw, so only the first groups show one.
const MOST_GIFS: usize = 6;

pub(super) fn run(
    paths: &[PathBuf],
    out: Option<PathBuf>,
    shows_gifs: bool,
    common: Common,
) -> Result<()> {
    let folders = find_runs(paths)?;
    let out = out.unwrap_or_else(|| paths[0].join("report.html"));
    prepare_file(&out, "html")?;
    let groups = Group::all(LoggedRun::read_all(&folders)?);
    let shown = groups.iter().take(if shows_gifs { MOST_GIFS } else { 0 });
    let gifs = Vec::from_iter(shown.map(|group| preview(&group.runs[0].folder)));
    let findings = Vec::from_iter(groups.iter().flat_map(findings::of));
    let html = page::render(&groups, &findings, &gifs)?;
    write_file(&out, "html", |file| Ok(file.write_all(html.as_bytes())?))?;

    let mut lines =
        Vec::from_iter(findings.iter().map(|each| format!("{}: {}", each.run, each.text)));
    lines.push(format!("Wrote {}", out.display()));
    let json =
        json!({ "html": out.to_string_lossy(), "runs": folders.len(), "findings": findings });
    common.report(&json, lines.join("\n"))
}

/// Lists each run once, by its whole path. A folder that is no run stands for the runs within it.
fn find_runs(paths: &[PathBuf]) -> Result<Vec<PathBuf>> {
    let mut runs = Vec::new();
    for path in paths {
        let no_run = || anyhow!("{} holds no run; give the --out folder of one", path.display());
        let mut found = vec![path.clone()];
        if !RunFolder::new(path).holds_run() {
            let entries = fs::read_dir(path).map_err(|_| no_run())?.flatten();
            found = entries.map(|entry| entry.path()).collect();
            found.retain(|path| RunFolder::new(path).holds_run());
            found.sort();
        }
        ensure!(!found.is_empty(), no_run());
        for folder in found {
            let folder = fs::canonicalize(folder)?;
            if !runs.contains(&folder) {
                runs.push(folder);
            }
            ensure!(runs.len() <= MAX_RUNS, "a report shows up to {MAX_RUNS} runs; name fewer");
        }
    }
    Ok(runs)
}

/// Draws the first episode of the run's evaluations, as its kept policy plays it.
fn preview(run: &Path) -> Result<Vec<u8>> {
    let policy = load_policy(run, Which::Kept, DeviceChoice::Cpu)?;
    let spec = policy.spec().clone();
    let env_spec = EnvSpec::of(&spec);
    let partner = usual_partner(run, &spec, &env_spec, DeviceChoice::Cpu)?;
    let mut runner = PolicyRunner::new(AnyPolicy::usual(policy), partner, &spec.spaces);
    let mut gif = Vec::new();
    write_gif(&env_spec, &mut runner, spec.settings.evaluation.seed, Detail::PREVIEW, &mut gif)?;
    Ok(gif)
}
