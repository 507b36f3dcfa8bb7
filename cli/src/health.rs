//! Keeps a file fresh while a role's main loop runs, for a container's health check.

use std::fs::{self, File};
use std::path::PathBuf;
use std::time::{Duration, SystemTime};
use std::{env, thread};

use anyhow::{Result, anyhow, ensure};
use understudy_common::pulse;

const VARIABLE: &str = "UNDERSTUDY_HEALTH_FILE";
const TOUCH_EVERY: Duration = Duration::from_millis(500);
const STALE: Duration = Duration::from_secs(30);

/// Starts a thread that touches the health file after each heartbeat, if the variable names one.
pub(crate) fn report() -> Result<()> {
    let Some(path) = path() else { return Ok(()) };
    let open = || {
        let file = File::options().create(true).append(true).open(&path)?;
        file.set_modified(SystemTime::UNIX_EPOCH).map(|()| file)
    };
    let file =
        open().map_err(|cause| anyhow!("cannot write {} ({VARIABLE}): {cause}", path.display()))?;
    thread::Builder::new().name("health".to_owned()).spawn(move || {
        loop {
            thread::sleep(TOUCH_EVERY);
            if pulse::take() {
                // A failure needs no handling, because the stale file fails the health check.
                let _ = file.set_modified(SystemTime::now());
            }
        }
    })?;
    Ok(())
}

/// Fails unless the health file was touched recently.
pub(crate) fn check() -> Result<()> {
    let path =
        path().ok_or_else(|| anyhow!("set {VARIABLE} to the file that the role was given"))?;
    let touched = fs::metadata(&path).and_then(|file| file.modified());
    let touched = touched.map_err(|cause| anyhow!("cannot read {}: {cause}", path.display()))?;
    let limit = STALE.as_secs();
    ensure!(touched.elapsed().unwrap_or_default() < STALE, "no sign of life in the last {limit} s");
    Ok(())
}

fn path() -> Option<PathBuf> {
    env::var_os(VARIABLE).filter(|path| !path.is_empty()).map(PathBuf::from)
}
