//! The messages between replay and its clients. `docs/formats.md` has the rules for changing them.

use std::collections::BTreeMap;
use std::fmt;

use bytes::Bytes;
use serde::{Deserialize, Serialize};

use crate::settings::Sampler;
use crate::status::Status;
use crate::{Batch, History, HistorySlice, RunSpec, Window, packed};

pub const PROTOCOL_VERSION: u32 = 1;
/// A weights version is the learner's epoch times this, plus its updates.
pub const VERSIONS_PER_EPOCH: u64 = 1_000_000_000;

/// The first frame of every connection.
#[derive(Clone, Serialize, Deserialize)]
pub struct Hello {
    pub protocol: u32,
    pub token: Option<String>,
    pub role: Role,
}

/// A [`Hello`] with the fields that were added after the first release.
#[derive(Serialize, Deserialize)]
pub struct Greeting {
    #[serde(flatten)]
    pub hello: Hello,
    /// A server that also reads compressed frames answers with one.
    #[serde(default)]
    pub reads_compressed: bool,
    /// A server that also reads control frames sends a ping after its welcome.
    #[serde(default)]
    pub reads_control: bool,
    /// An actor's place in the order in which a reproducible run stores pushes.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub rank: Option<usize>,
}

/// The kind of client, which decides the requests that it may send.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Role {
    Actor { id: u64 },
    Learner,
    Observer,
}

/// A message from a client to replay.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Request {
    Heartbeat,
    /// An actor sends experience. Unless replay has sent a ping, it must wait for this push's
    /// [`Reply::Stored`] before it sends the next.
    Push(Push),
    /// An actor returns the result of [`Reply::Evaluate`].
    Evaluated(Evaluation),
    /// The learner starts or resumes a run. This is its first request on each connection.
    Announce {
        spec: Box<RunSpec>,
        epoch: u64,
        /// The learner has connected only to end the run, which is no reason to displace another
        /// run.
        #[serde(default)]
        closing: bool,
    },
    /// The learner asks the rate limiter for this many more updates. They come in
    /// [`Reply::Supply`].
    Reserve {
        updates: usize,
    },
    /// The learner asks for batches.
    Sample(Draw),
    /// The learner updates the priorities of windows that it sampled.
    Prioritize(Errors),
    /// The learner publishes weights to every actor.
    Publish(Weights),
    /// The learner asks any one actor for an evaluation, which replaces an unfinished one.
    Evaluate(EvaluationJob),
    /// The learner reports its counters and metrics.
    Progress(Progress),
    /// The learner ends the run.
    Finish,
}

/// A message from replay to a client.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Reply {
    Heartbeat,
    Welcome,
    /// The connection closes, and trying again will not help.
    Refused {
        reason: String,
    },
    /// Tells actors which run to work on.
    Run(Box<RunSpec>),
    /// Gives actors the newest weights.
    Weights(Weights),
    /// Tells an actor that its push with this number needs no resend.
    Stored {
        sequence: u64,
    },
    /// Asks one actor to evaluate some weights.
    Evaluate(EvaluationJob),
    /// Gives the learner at least one of the batches that a draw asked for.
    Batches {
        tag: u32,
        batches: Vec<Batch>,
    },
    /// The learner gets this with each grant of updates, and several times a second.
    Supply(Supply),
    /// Passes an actor's evaluation result to the learner.
    Evaluated(Evaluation),
    /// The learner and observers get a status several times a second.
    Status(Box<Status>),
    /// Tells actors and the learner that the run has ended.
    Finished {
        run_id: String,
        /// The server is about to exit, so no other run will follow.
        last: bool,
    },
}

/// The experience that an actor sends in one request.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Push {
    pub run_id: String,
    /// The sequence number rises with each push of one actor, so that a resend is stored once.
    pub sequence: u64,
    pub slices: Vec<HistorySlice>,
    /// Steps taken since the last push. A joint step of several seats counts once.
    pub env_steps: u64,
    /// The environment's return for each episode that ended since the last push.
    #[serde(with = "packed")]
    pub returns: Vec<f64>,
}

/// A request to sample batches from replay.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Draw {
    /// The tag comes back with the batches, to tell one kind of draw from another.
    pub tag: u32,
    pub sampler: Sampler,
    pub window: Window,
    /// The number of windows in a batch.
    pub size: usize,
    /// The most batches wanted.
    pub batches: usize,
}

/// The learner's counters and metrics. They cover the whole run, whichever shard they are sent to.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Progress {
    pub updates: u64,
    pub env_steps: u64,
    /// Evaluation returns and losses, by their names in `metrics.jsonl`.
    pub metrics: BTreeMap<String, f64>,
}

/// The updates that one server grants the learner, and the size of its table. Updates are granted
/// apart from draws, so that steps pushed to one shard can pay for a batch from another.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Supply {
    /// Reserved updates that the learner may now make.
    pub updates: usize,
    /// Steps pushed since the previous such message.
    pub env_steps: u64,
    /// The windows that can be drawn: none until the warm-up is in.
    pub windows: u64,
    /// The sum of those windows' priorities.
    pub priority_mass: f64,
}

/// A priority update: the learner's new errors for windows that it sampled.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Errors {
    pub incarnation: u64,
    #[serde(with = "packed")]
    pub ids: Vec<u64>,
    /// The magnitude of each window's error.
    #[serde(with = "packed")]
    pub errors: Vec<f32>,
}

/// The policy's parameters, as the learner publishes them to actors.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Weights {
    /// The version rises by one with each update, and jumps ahead with each epoch.
    pub version: u64,
    /// The run's steps so far, for schedules.
    pub env_steps: u64,
    /// A safetensors file with all that an actor needs, or nothing during the warm-up.
    pub tensors: Bytes,
    /// The policy file of the frozen partner that takes the other seats, if there is one.
    #[serde(default, skip_serializing_if = "Bytes::is_empty")]
    pub partner: Bytes,
}

/// A request that an actor play some evaluation episodes with the given weights.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct EvaluationJob {
    pub weights: Weights,
    pub episodes: usize,
    /// Episode i starts from seed + i.
    pub seed: u64,
}

/// The result of an [`EvaluationJob`].
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Evaluation {
    pub weights_version: u64,
    pub score: Score,
    /// The time that the actor spent playing.
    pub milliseconds: u64,
}

/// Statistics over a set of evaluation episodes.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Score {
    pub episodes: usize,
    pub mean_return: f64,
    pub std_return: f64,
    pub mean_length: f64,
    /// The mean return of the shaped rewards that an environment offers beside its score, if any.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub mean_shaped_return: Option<f64>,
    /// With a partner or an opponent, the mean return from each seat.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub seat_returns: Vec<f64>,
    /// Against an opponent, the games from each seat.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub seat_results: Vec<Results>,
    /// The share of episodes that succeeded, if the environment says which did.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub success_rate: Option<f64>,
    /// This list and the two after it are in the order of the episodes' seeds.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub episode_returns: Vec<f64>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub episode_lengths: Vec<usize>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub episode_successes: Vec<bool>,
    /// An even spread of the steps of the first episodes, if `evaluation.states` asks for any.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub samples: Vec<History>,
}

/// The outcomes of the games played from one seat.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Results {
    pub wins: usize,
    pub draws: usize,
    pub losses: usize,
}

impl Push {
    /// The size of its slices' columns.
    pub fn bytes(&self) -> usize {
        self.slices.iter().map(|slice| slice.history.bytes()).sum()
    }
}

impl Weights {
    /// Tells actors to act at random. They take no step until they have some weights.
    pub fn warm_up() -> Self {
        Self { version: 0, env_steps: 0, tensors: Bytes::new(), partner: Bytes::new() }
    }

    pub fn is_warm_up(&self) -> bool {
        self.tensors.is_empty()
    }
}

/// The short form of an actor's id that people see.
pub fn actor_name(id: u64) -> String {
    format!("{:08x}", id >> 32)
}

impl fmt::Display for Role {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Actor { id } => write!(f, "actor {}", actor_name(*id)),
            Self::Learner => f.write_str("learner"),
            Self::Observer => f.write_str("observer"),
        }
    }
}
