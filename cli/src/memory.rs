//! Refuses a run whose messages cannot be sent, or that cannot fit in this machine's memory.

use std::fs;

use anyhow::{Result, bail, ensure};
use indicatif::HumanBytes;
use understudy_agents::MemoryNeeds;
use understudy_common::frame::MAX_FRAME_BYTES;

use crate::config::Config;

/// A message also holds names, counters and, beside a policy, perhaps a critic and a discriminator.
const LARGEST_CONTENT: usize = MAX_FRAME_BYTES * 3 / 4;
const SMALLER_NETWORK: &str = "lower network.hidden, or shrink the observation with game.wrappers";

/// The roles that will run on this machine.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Roles {
    Learner,
    All,
}

pub(crate) fn check(
    config: &Config,
    needs: &MemoryNeeds,
    demos: usize,
    roles: Roles,
) -> Result<()> {
    let size = |bytes: usize| HumanBytes(bytes as u64);
    let mut parts = vec![
        (needs.learner_weights, "the learner's networks", SMALLER_NETWORK),
        (needs.batch, "a batch", "lower learner.batch_size"),
        (demos, "the demonstrations", "keep fewer with data.episodes"),
    ];
    if roles == Roles::All {
        parts.extend([
            (needs.table, "replay", "lower replay.capacity_bytes"),
            (config.actors * needs.actor_weights, "the actors' networks", SMALLER_NETWORK),
            (config.actors * needs.actor_slices, "the actors' steps", "lower actor.envs"),
        ]);
    }
    let total: usize = parts.iter().map(|&(bytes, ..)| bytes).sum();
    if let Some(limit) = memory_limit().filter(|&limit| total > limit)
        && let Some((bytes, part, remedy)) = parts.into_iter().max()
    {
        bail!(
            "this run needs at least {} of memory, and there is {}. The largest share is {} for \
             {part}; {remedy}",
            size(total),
            size(limit),
            size(bytes)
        );
    }

    let messages = [
        (needs.policy, "the policy", SMALLER_NETWORK),
        (needs.window, "one window of steps", "lower learner.n_step or actor.slice_steps"),
        (needs.slice, "one slice of an episode", "lower actor.slice_steps and learner.n_step"),
    ];
    for (bytes, part, remedy) in messages {
        ensure!(
            bytes <= LARGEST_CONTENT,
            "{part} takes {}, and a message holds {}; {remedy}",
            size(bytes),
            size(LARGEST_CONTENT)
        );
    }
    let capacity = config.settings.replay.capacity_bytes;
    ensure!(
        needs.slice <= capacity,
        "one slice of an episode takes {}, and replay holds {}; raise replay.capacity_bytes",
        size(needs.slice),
        size(capacity)
    );
    Ok(())
}

/// Returns the machine's memory, or its container's if that is less. Only Linux tells.
fn memory_limit() -> Option<usize> {
    // Each file's first number is the limit, in these units. A group without one has `max`.
    let files = [
        ("/proc/meminfo", 1024),
        ("/sys/fs/cgroup/memory.max", 1),
        ("/sys/fs/cgroup/memory/memory.limit_in_bytes", 1),
    ];
    let limit = |(path, unit): (&str, usize)| {
        let text = fs::read_to_string(path).ok()?;
        text.split_whitespace().find_map(|word| word.parse::<usize>().ok()).map(|n| n * unit)
    };
    files.into_iter().filter_map(limit).min()
}
