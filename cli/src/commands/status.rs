//! `status`: the cluster as replay sees it.

use std::time::{Duration, Instant};

use anyhow::{Result, bail};
use tokio_util::sync::CancellationToken;
use understudy_common::link::{Endpoint, Event, Link};
use understudy_common::message::{Reply, Role, Status};

use crate::arguments::Common;

const POLL: Duration = Duration::from_millis(100);
const WATCH_EVERY: Duration = Duration::from_secs(1);

pub(super) fn show(replay: Endpoint, common: Common) -> Result<()> {
    let address = replay.address.clone();
    let link = Link::open(replay, Role::Observer)?;
    loop {
        match link.next(POLL)? {
            Some(Event::Reply(Reply::Status(status))) => {
                return common.report(&status, describe(&status).join("\n"));
            }
            Some(Event::Lost(cause)) => {
                bail!("no replay server answers at {address} ({cause}); check --replay")
            }
            _ => {}
        }
    }
}

pub(super) fn watch(replay: Endpoint, common: Common, stop: &CancellationToken) -> Result<()> {
    let link = Link::open(replay, Role::Observer)?;
    let mut due = Instant::now();
    while !stop.is_cancelled() {
        if let Some(Event::Reply(Reply::Status(status))) = link.next(POLL)?
            && Instant::now() >= due
        {
            due = Instant::now() + WATCH_EVERY - POLL;
            common.report(&status, describe(&status).join(" | "))?;
        }
    }
    Ok(())
}

fn describe(status: &Status) -> Vec<String> {
    let actors = format!("actors {}", status.actors);
    let (Some(id), Some(env)) = (&status.run_id, &status.env) else {
        return vec!["no run yet; start a learner".to_owned(), actors];
    };
    let state = match (status.finished, status.learner_connected) {
        (true, _) => "finished",
        (false, true) => "training",
        (false, false) => "waiting for its learner",
    };
    vec![
        format!("run {} on {}: {state}", id.escape_debug(), env.escape_debug()),
        actors,
        format!("{} steps ({:.0} steps/s)", status.env_steps, status.env_steps_per_s),
        format!("{} updates ({:.0} updates/s)", status.updates, status.updates_per_s),
        format!("weights version {}", status.weights_version),
        format!("{} steps stored ({:.0}% full)", status.stored_steps, 100.0 * status.replay_fill),
        format!("bottleneck: {}", status.bottleneck),
    ]
}
