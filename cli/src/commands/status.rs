//! `status` shows the cluster as its replay servers see it.

use std::fmt;
use std::io::{self, IsTerminal};
use std::time::{Duration, Instant};

use anyhow::{Result, bail};
use indicatif::DecimalBytes;
use serde::Serialize;
use tokio_util::sync::CancellationToken;
use understudy_common::access::Servers;
use understudy_common::link::{Event, Links};
use understudy_common::message::{Reply, Role};
use understudy_common::status::{ActorRow, LinkStatus, Status};

use crate::arguments::Common;

const POLL: Duration = Duration::from_millis(100);
const WATCH_EVERY: Duration = Duration::from_secs(1);
/// A server reports four times a second, so this much silence means that it is not answering.
const SILENCE_LIMIT: Duration = Duration::from_secs(3);
const CLEAR_SCREEN: &str = "\x1b[H\x1b[2J";

/// The JSON report: the totals over all shards, and then each shard.
#[derive(Serialize)]
struct Cluster<'a> {
    #[serde(flatten)]
    sum: Status,
    shards: &'a [Shard],
}

/// The latest status of one replay server. It has neither a status nor an error at first.
#[derive(Serialize)]
struct Shard {
    address: String,
    /// The reason that there is no status.
    error: Option<String>,
    #[serde(flatten)]
    status: Option<Status>,
    #[serde(skip)]
    heard_at: Instant,
}

/// Displays a row for each shard and each actor.
struct Rows<'a>(&'a [Shard]);

/// Displays a link's round trip, and its traffic to and from replay.
struct Traffic(LinkStatus);

pub(super) fn show(replay: &Servers, common: Common) -> Result<()> {
    let (links, mut shards) = open(replay)?;
    while shards.iter().any(Shard::is_awaited) {
        listen(&links, &mut shards)?;
    }
    if let [Shard { address, error: Some(cause), .. }, ..] = &shards[..]
        && shards.iter().all(|shard| shard.status.is_none())
    {
        bail!("no replay server answers at {address} ({cause}); check --replay");
    }
    let cluster = Cluster::of(&shards);
    let silent = shards.iter().filter_map(|shard| Some((&shard.address, shard.error.as_ref()?)));
    let mut lines = describe(&cluster.sum);
    lines.extend(cluster.sum.learner_link.map(|link| format!("learner's link: {}", Traffic(link))));
    let links = cluster.sum.actor_rows.iter().map(|row| row.link);
    let farthest = links.max_by_key(|link| link.round_trip_ms.map(|time| (1e3 * time) as u64));
    lines.extend(farthest.map(|link| format!("farthest actor's link: {}", Traffic(link))));
    lines.extend(silent.map(|(address, cause)| format!("{address} does not answer ({cause})")));
    common.report(&cluster, lines.join("\n"))
}

pub(super) fn watch(replay: &Servers, common: Common, stop: &CancellationToken) -> Result<()> {
    let (links, mut shards) = open(replay)?;
    let start = if io::stdout().is_terminal() { CLEAR_SCREEN } else { "" };
    let mut due = Instant::now();
    while !stop.is_cancelled() {
        listen(&links, &mut shards)?;
        if Instant::now() >= due && !shards.iter().any(Shard::is_awaited) {
            due = Instant::now() + WATCH_EVERY - POLL;
            let cluster = Cluster::of(&shards);
            let summary = match shards.iter().any(|shard| shard.status.is_some()) {
                true => describe(&cluster.sum).join(" | "),
                false => "no replay server answers".to_owned(),
            };
            common.report(&cluster, format_args!("{start}{summary}\n{}", Rows(&shards)))?;
        }
    }
    Ok(())
}

fn open(replay: &Servers) -> Result<(Links, Vec<Shard>)> {
    let shard =
        |address: String| Shard { address, error: None, status: None, heard_at: Instant::now() };
    let shards = replay.addresses.iter().map(ToString::to_string).map(shard).collect();
    Ok((Links::open(replay, Role::Observer)?, shards))
}

fn listen(links: &Links, shards: &mut [Shard]) -> Result<()> {
    match links.next(POLL)? {
        Some((index, Event::Reply(Reply::Status(status)))) => shards[index].record(Ok(*status)),
        Some((index, Event::Lost(cause))) => shards[index].record(Err(cause)),
        _ => {}
    }
    for shard in shards.iter_mut().filter(|shard| shard.heard_at.elapsed() > SILENCE_LIMIT) {
        shard.record(Err(format!("nothing arrived for {} s", SILENCE_LIMIT.as_secs())));
    }
    Ok(())
}

fn describe(status: &Status) -> Vec<String> {
    let actors = format!("actors {}", status.actors);
    let failures = [("the learner", &status.failure), ("an actor", &status.actor_failure)];
    let failures = failures.into_iter().filter_map(|(role, cause)| {
        let cause = cause.as_ref()?.lines().next()?.replace(char::is_control, " ");
        Some(format!("{role} has failed: {cause}"))
    });
    let (Some(id), Some(env)) = (&status.run_id, &status.env) else {
        return ["no run yet; start a learner".to_owned(), actors]
            .into_iter()
            .chain(failures)
            .collect();
    };
    let state = match (status.finished, status.learner_connected) {
        (true, _) => "finished",
        (false, true) => "training",
        (false, false) => "waiting for its learner",
    };
    let score = status.learner_metrics.get("eval_return");
    let lines = [
        format!("run {} on {}: {state}", id.escape_debug(), env.escape_debug()),
        actors,
        format!("{} steps ({:.0} steps/s)", status.env_steps, status.env_steps_per_s),
        format!("{} updates ({:.0} updates/s)", status.updates, status.updates_per_s),
        format!("eval return {}", score.map_or("-".to_owned(), |score| format!("{score:.1}"))),
        format!("weights version {}", status.weights_version),
        format!("{} steps stored ({:.0}% full)", status.stored_steps, 100.0 * status.replay_fill),
        format!("bottleneck: {}", status.bottleneck),
    ];
    lines.into_iter().chain(failures).collect()
}

impl<'a> Cluster<'a> {
    fn of(shards: &'a [Shard]) -> Self {
        Self { sum: Status::sum(shards.iter().filter_map(|shard| shard.status.as_ref())), shards }
    }
}

impl Shard {
    fn is_awaited(&self) -> bool {
        self.status.is_none() && self.error.is_none()
    }

    fn record(&mut self, news: Result<Status, String>) {
        self.error = news.as_ref().err().cloned();
        self.status = news.ok();
        self.heard_at = Instant::now();
    }
}

impl fmt::Display for Rows<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for Shard { address, error, status, .. } in self.0 {
            write!(f, "shard {address}: ")?;
            let Some(status) = status else {
                writeln!(f, "does not answer ({})", error.as_deref().unwrap_or_default())?;
                continue;
            };
            let Status { actors, env_steps_per_s, samples_per_s, stored_steps, .. } = status;
            write!(f, "actors {actors} | {env_steps_per_s:.0} steps/s in | ")?;
            write!(f, "{samples_per_s:.0} samples/s out | {stored_steps} steps stored")?;
            status
                .snapshot_age
                .iter()
                .try_for_each(|age| write!(f, " | snapshot {age:.0} s old"))?;
            writeln!(f, "{}", if status.learner_connected { "" } else { " | no learner" })?;
            status
                .learner_link
                .iter()
                .try_for_each(|&link| writeln!(f, "  learner  {}", Traffic(link)))?;
            for row in &status.actor_rows {
                let ActorRow { env_steps, env_steps_per_s, weights_version, idle_seconds, .. } =
                    row;
                let id = row.id.escape_debug();
                let from = row.address.escape_debug().to_string();
                write!(
                    f,
                    "  actor {id} {from:21} {env_steps_per_s:7.0} steps/s {env_steps:11} steps"
                )?;
                write!(f, "  weights {weights_version:<11} last push {idle_seconds:.1} s ago")?;
                writeln!(f, "  {}", Traffic(row.link))?;
            }
        }
        Ok(())
    }
}

impl fmt::Display for Traffic {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let LinkStatus { round_trip_ms, sent_bytes_per_s, received_bytes_per_s } = self.0;
        let time = round_trip_ms.map_or("unknown".to_owned(), |time| format!("{time:.1} ms"));
        let [up, down] =
            [received_bytes_per_s, sent_bytes_per_s].map(|rate| DecimalBytes(rate as u64));
        write!(f, "round trip {time}, {up}/s to replay, {down}/s back")
    }
}
