//! Defines the command line. `docs/cli.md` describes it with examples.

mod bench;
mod cluster;

use std::path::PathBuf;
use std::time::Duration;

use clap::builder::RangedU64ValueParser;
use clap::{Args, Parser, Subcommand, ValueEnum};
use clap_complete::Shell;
use tracing::level_filters::LevelFilter;
use understudy_common::settings::{MAX_ENVS, MAX_EPISODES};
use understudy_learner::Which;
use understudy_model::DeviceChoice;

pub(crate) use self::bench::{Bench, Shapes};
pub(crate) use self::cluster::{ClientFlags, ServerFlags, TokenFlags, TokenRole};
use self::cluster::{RestartFlag, interval};

/// A recording is held in memory until it is written.
const MAX_RECORDED_EPISODES: usize = 50_000;

/// Trains a policy from demonstrations or rewards, on one machine or many.
#[derive(Parser)]
#[command(name = "understudy", version)]
pub(crate) struct Arguments {
    #[command(subcommand)]
    pub(crate) command: Command,
    #[command(flatten)]
    pub(crate) common: Common,
}

#[derive(Args, Clone, Copy)]
#[command(next_help_heading = "Output")]
pub(crate) struct Common {
    /// Print the result as one line of JSON
    #[arg(long, global = true)]
    pub(crate) json: bool,
    /// What to log: off, error, warn, info or debug
    #[arg(
        long,
        global = true,
        env = "UNDERSTUDY_LOG",
        default_value = "info",
        value_name = "LEVEL"
    )]
    pub(crate) log: LevelFilter,
    /// text, or json for one object on each line
    #[arg(
        long,
        global = true,
        env = "UNDERSTUDY_LOG_FORMAT",
        default_value = "text",
        value_name = "FORMAT",
        ignore_case = true,
        hide_possible_values = true
    )]
    pub(crate) log_format: LogFormat,
    /// Stop when standard input closes, as it does when `train` dies
    #[arg(long, global = true, hide = true)]
    pub(crate) supervised: bool,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
pub(crate) enum LogFormat {
    Text,
    Json,
}

#[derive(Subcommand)]
pub(crate) enum Command {
    /// Train with a replay server, a learner and actors on this machine
    Train {
        #[command(flatten)]
        run: RunFlags,
        /// Actor processes to start [default: 2]
        #[arg(long, value_name = "N")]
        actors: Option<String>,
        /// Serve Prometheus metrics here
        #[arg(long, value_name = "HOST:PORT")]
        metrics: Option<String>,
        /// Train once with each of these seeds, in the folders seed-N within --out
        #[arg(long, value_name = "N,N", value_delimiter = ',', conflicts_with = "seed")]
        seeds: Vec<u32>,
        /// Give the same policy, byte for byte, for the same seed, config and number of actors
        #[arg(long)]
        reproducible: bool,
    },
    /// Store what actors push and serve it to the learner
    Replay(ServerFlags),
    /// Train from a replay server, continuing from --out if it holds the run
    Learner {
        #[command(flatten)]
        run: RunFlags,
        #[command(flatten)]
        replay: ClientFlags,
        /// Only check the config, demonstrations and device, writing and contacting nothing
        #[arg(long)]
        check: bool,
        /// Fail after waiting this long without a server or without actors [default: never]
        #[arg(long, value_name = "SECONDS", value_parser = interval)]
        give_up_after: Option<Duration>,
        #[command(flatten)]
        restarts: RestartFlag,
    },
    /// Collect experience for a replay server until its run ends
    Actor {
        #[command(flatten)]
        replay: ClientFlags,
        /// Environments to step at once [default: the run's actor.envs]
        #[arg(long, value_name = "N", value_parser = up_to(MAX_ENVS))]
        envs: Option<usize>,
        /// auto, cpu or wgpu
        #[arg(long, default_value_t)]
        device: DeviceChoice,
        /// Let a run's environment import this Python module
        #[arg(long, value_name = "MODULE", value_delimiter = ',')]
        allow_module: Vec<String>,
        /// Fail after this long without a server [default: never]
        #[arg(long, value_name = "SECONDS", value_parser = interval)]
        give_up_after: Option<Duration>,
        #[command(flatten)]
        restarts: RestartFlag,
        /// This actor's place among those that `train --reproducible` starts
        #[arg(long, hide = true)]
        rank: Option<usize>,
    },
    /// Show a cluster's throughput and bottleneck
    Status {
        #[command(flatten)]
        replay: ClientFlags,
        /// Show it every second, with a row for each shard and actor
        #[arg(long)]
        watch: bool,
    },
    /// Create a file with a random token, unless it exists
    Token(TokenFlags),
    /// Succeed if a role has lately touched the file in UNDERSTUDY_HEALTH_FILE
    Health,
    /// Play a run's policy and report its returns and successes
    Eval(EvalFlags),
    /// Write one HTML page that shows how runs went, and what looks wrong
    Report {
        /// The --out folders of runs, or folders that hold runs
        #[arg(required = true, value_name = "RUN")]
        runs: Vec<PathBuf>,
        /// The page to write or replace [default: report.html in the first RUN]
        #[arg(long, value_name = "FILE")]
        out: Option<PathBuf>,
        /// Show no episode, and so open no environment
        #[arg(long)]
        no_gif: bool,
    },
    /// Write a run's policy or its learned reward for use elsewhere
    Export {
        /// The --out folder of a run
        run: PathBuf,
        #[command(flatten)]
        which: WhichFlags,
        /// The .onnx file to write or replace
        #[arg(long, value_name = "FILE")]
        onnx: PathBuf,
        /// Write the learned reward instead of the policy
        #[arg(long)]
        reward: bool,
    },
    /// Answer each JSON line {"observation": [...]} on standard input with an action
    Act {
        #[command(flatten)]
        player: PlayerFlags,
        /// Draw a run's actions as in training, instead of taking the best
        #[arg(long, conflicts_with = "env")]
        stochastic: bool,
        /// Makes random actions repeatable
        #[arg(long, value_name = "N")]
        seed: Option<u64>,
    },
    /// Play a board game against a run, in the terminal
    Play {
        #[command(flatten)]
        policy: PolicyFlags,
        /// Let the run move first
        #[arg(long)]
        second: bool,
    },
    /// Write demonstrations from a run's policy or a built-in one
    Record(RecordFlags),
    /// Give each episode in a file the mean reward of a run's discriminator
    Score {
        #[command(flatten)]
        policy: PolicyFlags,
        /// Episodes in any format that `demos` reads
        path: PathBuf,
    },
    /// Check and describe demonstrations, or convert and merge them
    Demos(DemosFlags),
    /// List the built-in environments and their spaces
    Envs,
    /// Print a script that completes commands and flags in a shell
    Completions { shell: Shell },
    /// Measure one part of the system
    #[command(subcommand)]
    Bench(Bench),
}

/// Values stay text here, so that a flag and its config key are checked by the same code.
#[derive(Args, Clone, Default)]
pub struct RunFlags {
    /// A TOML file. Flags override it
    pub config: Option<PathBuf>,
    /// One of `understudy envs`, or Python's as gym:ID, gym:MODULE:ID, pettingzoo:ID or envpool:ID
    #[arg(long, value_name = "ID")]
    pub env: Option<String>,
    /// Demonstrations to imitate (repeatable). Without them, the run learns from the environment's reward
    #[arg(long, value_name = "PATH")]
    pub demos: Vec<String>,
    /// An expert's actions in states that a policy reached, to clone too (repeatable). With --resume, they extend the run
    #[arg(long, value_name = "PATH")]
    pub corrections: Vec<String>,
    /// Let a Minari dataset name this Python module for its environment (repeatable)
    #[arg(long, value_name = "MODULE")]
    pub allow_module: Vec<String>,
    /// The algorithm's name
    #[arg(long, value_name = "NAME", help = algorithm_help())]
    pub algo: Option<String>,
    /// Begin with the policy of this other run
    #[arg(long, value_name = "RUN")]
    pub start_from: Option<String>,
    /// Give the other seats to the policy of this other run, frozen
    #[arg(long, value_name = "RUN")]
    pub partner: Option<String>,
    /// The folder for the policy, checkpoints and metrics
    #[arg(long, value_name = "DIR")]
    pub out: Option<String>,
    /// auto, cpu or wgpu [default: auto]
    #[arg(long)]
    pub device: Option<String>,
    /// Fixes initial weights and random streams, and with --reproducible the whole run [default: 0]
    #[arg(long, value_name = "N")]
    pub seed: Option<String>,
    /// End after this many environment steps in all or, for bc, demonstration steps
    #[arg(long, value_name = "N")]
    pub steps: Option<String>,
    /// End after training for this long in all
    #[arg(long, value_name = "SECONDS")]
    pub time: Option<String>,
    /// End once an evaluation has this mean return, and save the weights that scored it
    #[arg(long, value_name = "R", allow_hyphen_values = true)]
    pub stop_at_return: Option<String>,
    /// Continue the run in --out; higher limits extend a finished one
    #[arg(long)]
    pub resume: bool,
    /// Set any config key, such as learner.discount=0.99
    #[arg(long, value_name = "KEY=VALUE")]
    pub set: Vec<String>,
}

#[derive(Args)]
pub(crate) struct DemosFlags {
    /// Files, folders or the ids of Minari datasets
    #[arg(required = true, value_name = "PATH")]
    pub(crate) paths: Vec<PathBuf>,
    /// Also check that they fit this environment
    #[arg(long, value_name = "ID")]
    pub(crate) env: Option<String>,
    /// A key such as data.min_return=0 or, for that environment, env_kwargs.NAME=VALUE
    #[arg(long, value_name = "KEY=VALUE")]
    pub(crate) set: Vec<String>,
    /// Write the episodes that are kept to this NPZ file
    #[arg(long, value_name = "FILE")]
    pub(crate) out: Option<PathBuf>,
}

#[derive(Args)]
pub(crate) struct PolicyFlags {
    /// The --out folder of a run
    pub(crate) run: PathBuf,
    #[command(flatten)]
    pub(crate) which: WhichFlags,
    /// auto, cpu or wgpu
    #[arg(long, default_value_t)]
    pub(crate) device: DeviceChoice,
}

// Without either flag, a command uses the policy that the run kept.
#[derive(Args, Clone, Copy)]
pub(crate) struct WhichFlags {
    /// Use the run's policy with the highest evaluation return, not the kept one
    #[arg(long)]
    best: bool,
    /// Use the run's last policy, not the kept one
    #[arg(long, conflicts_with = "best")]
    latest: bool,
}

impl WhichFlags {
    pub(crate) fn or(self, usual: Which) -> Which {
        match self {
            Self { best: true, .. } => Which::Best,
            Self { latest: true, .. } => Which::Latest,
            _ => usual,
        }
    }
}

#[derive(Args)]
pub(crate) struct EvalFlags {
    #[command(flatten)]
    pub(crate) policy: PolicyFlags,
    /// Play in this environment, which must have the run's spaces [default: the run's]
    #[arg(long, value_name = "ID")]
    pub(crate) env: Option<String>,
    /// Change a keyword argument of the environment, as env_kwargs.NAME=VALUE
    #[arg(long, value_name = "KEY=VALUE")]
    pub(crate) set: Vec<String>,
    /// The other player: a run, random, scripted, or for a board game perfect or depth-N [default: as in the run's evaluations]
    #[arg(long, value_name = "RUN", visible_alias = "opponent")]
    pub(crate) partner: Option<PathBuf>,
    /// Draw the run's actions as in training [default: the run's evaluation.stochastic]
    #[arg(long)]
    pub(crate) stochastic: bool,
    /// Take the run's best actions
    #[arg(long, conflicts_with = "stochastic")]
    pub(crate) deterministic: bool,
    /// [default: the run's evaluation.episodes]
    #[arg(long, value_name = "N", value_parser = up_to(MAX_EPISODES))]
    pub(crate) episodes: Option<usize>,
    /// Episode i starts from seed N + i [default: the run's evaluation.seed]
    #[arg(long, value_name = "N")]
    pub(crate) seed: Option<u64>,
    /// Also write or replace an animation of the first episode
    #[arg(long, value_name = "FILE")]
    pub(crate) gif: Option<PathBuf>,
}

/// A trained policy or a built-in one.
#[derive(Args)]
pub(crate) struct PlayerFlags {
    /// The --out folder of a run
    #[arg(required_unless_present = "env", conflicts_with_all = ["env", "policy", "set"])]
    pub(crate) run: Option<PathBuf>,
    #[command(flatten)]
    pub(crate) which: WhichFlags,
    /// The environment to play a built-in policy in
    #[arg(long, value_name = "ID", conflicts_with_all = ["best", "latest"])]
    pub(crate) env: Option<String>,
    /// A keyword argument for that environment, as env_kwargs.NAME=VALUE
    #[arg(long, value_name = "KEY=VALUE")]
    pub(crate) set: Vec<String>,
    #[arg(long, default_value = "scripted", ignore_case = true)]
    pub(crate) policy: BuiltInPolicy,
    /// auto, cpu or wgpu
    #[arg(long, default_value_t)]
    pub(crate) device: DeviceChoice,
}

#[derive(Args)]
pub(crate) struct RecordFlags {
    #[command(flatten)]
    pub(crate) player: PlayerFlags,
    /// Play these actions instead of a policy: each line is a JSON list of one episode's steps
    #[arg(long, value_name = "FILE", conflicts_with_all = ["run", "policy", "episodes"])]
    pub(crate) actions: Option<PathBuf>,
    #[arg(long, value_name = "N", default_value_t = 10, value_parser = up_to(MAX_RECORDED_EPISODES))]
    pub(crate) episodes: usize,
    /// Episode i starts from seed N + i
    #[arg(long, value_name = "N", default_value_t = 0)]
    pub(crate) seed: u64,
    /// The .npz file to write or replace
    #[arg(long, value_name = "FILE")]
    pub(crate) out: PathBuf,
}

#[derive(Clone, Copy, ValueEnum)]
pub(crate) enum BuiltInPolicy {
    Scripted,
    Solver,
    Random,
}

impl Common {
    /// The output of a run that a program has started through the library.
    pub(crate) const QUIET: Self =
        Self { json: true, log: LevelFilter::WARN, log_format: LogFormat::Text, supervised: false };
}

impl Command {
    /// Returns the name that starts this process's log lines, if it is part of a cluster.
    pub(crate) fn role(&self) -> Option<&'static str> {
        match self {
            Self::Train { .. } => Some("train"),
            Self::Replay(_) => Some("replay"),
            Self::Learner { check: false, .. } => Some("learner"),
            Self::Actor { .. } => Some("actor"),
            _ => None,
        }
    }

    pub(crate) fn restarts(&self) -> bool {
        match self {
            Self::Replay(ServerFlags { restarts, .. })
            | Self::Learner { restarts, check: false, .. }
            | Self::Actor { restarts, .. } => restarts.restart,
            _ => false,
        }
    }
}

fn algorithm_help() -> String {
    let names = Vec::from_iter(understudy_agents::ALGORITHMS.iter().map(|builder| builder.name()));
    format!("One of {} [default: one that suits the environment]", names.join(", "))
}

fn up_to(most: usize) -> RangedU64ValueParser<usize> {
    RangedU64ValueParser::new().range(1..=most as u64)
}
