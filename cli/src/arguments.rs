//! Defines the command line. `docs/cli.md` describes it with examples.

use std::path::PathBuf;
use std::time::Duration;

use clap::builder::RangedU64ValueParser;
use clap::{Args, Parser, Subcommand, ValueEnum};
use clap_complete::Shell;
use tracing::level_filters::LevelFilter;
use understudy_common::access::Address;
use understudy_common::settings::{MAX_ENVS, MAX_EPISODES};
use understudy_learner::Which;
use understudy_model::DeviceChoice;

const DEFAULT_ADDRESS: &str = "127.0.0.1:7450";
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
    Token {
        file: PathBuf,
        /// Print the line, token included, that joins an actor to replay at this address
        #[arg(long, value_name = "HOST:PORT", value_delimiter = ',')]
        join: Vec<Address>,
    },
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
    /// Fixes initial weights and random streams, but not the timing between processes [default: 0]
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
pub(crate) struct ServerFlags {
    /// Port 0 takes a free one. Beyond loopback, UNDERSTUDY_TOKEN must be set
    #[arg(long, default_value = DEFAULT_ADDRESS, value_name = "HOST:PORT")]
    pub(crate) listen: String,
    /// Exit when a run finishes, instead of waiting for the next
    #[arg(long)]
    pub(crate) exit_when_done: bool,
    /// Keep snapshots in this folder, and start from the one that it holds
    #[arg(long)]
    pub(crate) dir: Option<PathBuf>,
    /// The time between snapshots
    #[arg(long, value_name = "SECONDS", default_value = "10", value_parser = interval, requires = "dir")]
    pub(crate) snapshot_seconds: Duration,
    /// Serve Prometheus metrics here
    #[arg(long, value_name = "HOST:PORT")]
    pub(crate) metrics: Option<String>,
    /// Take only TLS connections, showing this PEM certificate chain
    #[arg(long, value_name = "FILE", requires = "tls_key")]
    pub(crate) tls_cert: Option<PathBuf>,
    /// The certificate's PEM key
    #[arg(long, value_name = "FILE", requires = "tls_cert")]
    pub(crate) tls_key: Option<PathBuf>,
}

#[derive(Args)]
pub(crate) struct ClientFlags {
    /// The replay server, or several with commas between. Their secret goes in UNDERSTUDY_TOKEN
    #[arg(long, default_value = DEFAULT_ADDRESS, value_name = "HOST:PORT", value_delimiter = ',')]
    pub(crate) replay: Vec<Address>,
    /// Use TLS, and trust servers whose certificates come from this PEM file's authorities
    #[arg(long, value_name = "FILE")]
    pub(crate) tls_ca: Option<PathBuf>,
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

#[derive(Subcommand)]
pub(crate) enum Bench {
    /// Inserts, then prioritized samples with priority updates, over loopback TCP
    Replay {
        /// Steps in an item
        #[arg(long, value_name = "K", default_value_t = 1, value_parser = up_to(1_000))]
        window: usize,
        /// How long to time each of the two
        #[arg(long, default_value_t = 3, value_parser = up_to(3_600))]
        seconds: usize,
    },
    /// The learner's update, on CartPole's shapes or, for sac and ddpg, Pendulum's
    Update {
        #[arg(long, value_name = "NAME", default_value = "dqn")]
        algo: String,
        /// The width of the hidden layers
        #[arg(long, value_name = "H", default_value_t = 64)]
        hidden: usize,
        #[arg(long, value_name = "B", default_value_t = 128)]
        batch: usize,
        /// How many hidden layers
        #[arg(long, value_name = "N", default_value_t = 2, value_parser = up_to(16))]
        layers: usize,
        /// Observe 4 x 84 x 84 bytes, through convolutions with these filters
        #[arg(long, value_name = "F,F", value_delimiter = ',')]
        pixels: Vec<usize>,
        /// Include the discriminator's training and rewards
        #[arg(long)]
        imitate: bool,
        /// auto, cpu, wgpu, or cpu-plain for Burn without the fused kernels
        #[arg(long, default_value_t)]
        device: DeviceChoice,
        /// How long to time it
        #[arg(long, default_value_t = 3, value_parser = up_to(3_600))]
        seconds: usize,
    },
    /// MuZero's search, on CartPole's shapes
    Search {
        /// The width of the hidden layers and of the state
        #[arg(long, value_name = "H", default_value_t = 64)]
        hidden: usize,
        /// Roots searched at once
        #[arg(long, value_name = "B", default_value_t = 64, value_parser = up_to(MAX_ENVS))]
        batch: usize,
        #[arg(long, value_name = "S", default_value_t = 32)]
        simulations: usize,
        /// Time pUCT instead of Gumbel search
        #[arg(long)]
        puct: bool,
        /// auto, cpu or wgpu
        #[arg(long, default_value_t)]
        device: DeviceChoice,
        /// How long to time it
        #[arg(long, default_value_t = 3, value_parser = up_to(3_600))]
        seconds: usize,
    },
    /// A whole cluster on this machine: vtrace on CartPole, with every step trained on once
    Pipeline {
        /// The width of the hidden layers
        #[arg(long, value_name = "H", default_value_t = 64)]
        hidden: usize,
        /// How many hidden layers
        #[arg(long, value_name = "N", default_value_t = 2, value_parser = up_to(16))]
        layers: usize,
        /// How long to time it
        #[arg(long, default_value_t = 10, value_parser = up_to(3_600))]
        seconds: usize,
    },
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
}

fn algorithm_help() -> String {
    let names = Vec::from_iter(understudy_agents::ALGORITHMS.iter().map(|builder| builder.name()));
    format!("One of {} [default: one that suits the environment]", names.join(", "))
}

fn interval(text: &str) -> Result<Duration, &'static str> {
    let seconds = text.parse().ok().filter(|seconds| (0.01..=86_400.0).contains(seconds));
    seconds.map(Duration::from_secs_f64).ok_or("expected seconds from 0.01 to 86400")
}

fn up_to(most: usize) -> RangedU64ValueParser<usize> {
    RangedU64ValueParser::new().range(1..=most as u64)
}
