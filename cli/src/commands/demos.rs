//! `demos` describes demonstrations, checks that they fit an environment, and converts them.

use std::path::PathBuf;

use anyhow::Result;
use understudy_demos::Summary;

use crate::arguments::{Common, DemosFlags};
use crate::config::data_and_env_from_flags;
use crate::output::{prepare_file, print};

pub(super) fn run(DemosFlags { paths, env, set, out }: DemosFlags, common: Common) -> Result<()> {
    let (options, env) = data_and_env_from_flags(env.as_deref(), set)?;
    out.iter().try_for_each(|out| prepare_file(out, "npz"))?;
    let demos = understudy_demos::read_all(&paths, &options)?;
    let mut summary = demos.summary();
    let finish = || {
        let Some(env) = &env else {
            return anyhow::Ok(out.as_ref().map_or(Ok(Vec::new()), |out| demos.save(out))?);
        };
        let spaces = env.open(1)?.spaces().clone();
        let fitted = demos.into_fitted(&spaces)?;
        out.iter().try_for_each(|out| fitted.save(out, &spaces))?;
        Ok(fitted.notes)
    };
    let outcome = finish().map(|notes| summary.notes.extend(notes));
    // The summary is printed before any mismatch, which it helps to explain.
    describe(&paths, &summary, common)?;
    outcome?;
    let fits = env.map(|env| format!("fits {}", env.id));
    let wrote = out.map(|out| format!("wrote {}", out.display()));
    fits.into_iter().chain(wrote).filter(|_| !common.json).try_for_each(print)
}

pub(super) fn describe(paths: &[PathBuf], summary: &Summary, common: Common) -> Result<()> {
    let names = Vec::from_iter(paths.iter().map(|path| path.display().to_string())).join(", ");
    common.report(summary, format_args!("{names}: {}", summary.to_string().trim_end()))
}
