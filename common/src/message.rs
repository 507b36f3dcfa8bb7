//! The messages between replay and its clients. `docs/formats.md` has the rules for changing them.

use std::collections::BTreeMap;
use std::fmt;

use bytes::Bytes;
use serde::{Deserialize, Serialize};

use crate::settings::Sampler;
use crate::status::Status;
use crate::{Batch, HistorySlice, RunSpec, Window, packed};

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

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Role {
    Actor { id: u64 },
    Learner,
    Observer,
}

/// From a client to replay.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Request {
    Heartbeat,
    /// Actor: experience. The next push waits for this one's [`Reply::Stored`].
    Push(Push),
    /// Actor: the result of [`Reply::Evaluate`].
    Evaluated(Evaluation),
    /// Learner, first on each connection: starts a run or takes it up again.
    Announce {
        spec: Box<RunSpec>,
        epoch: u64,
        /// It comes only to end the run, which is no reason to displace another.
        #[serde(default)]
        closing: bool,
    },
    /// Learner: asks the rate limiter for this many more updates. They come in [`Reply::Supply`].
    Reserve {
        updates: usize,
    },
    /// Learner: asks for batches.
    Sample(Draw),
    /// Learner: new errors for windows it sampled.
    Prioritize(Errors),
    /// Learner: weights for every actor.
    Publish(Weights),
    /// Learner: a job for any one actor. It replaces an unfinished one.
    Evaluate(EvaluationJob),
    /// Learner: how far it has come.
    Progress(Progress),
    /// Learner: the run has ended.
    Finish,
}

/// From replay to a client.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Reply {
    Heartbeat,
    Welcome,
    /// The connection closes, and trying again will not help.
    Refused {
        reason: String,
    },
    /// To actors: the run to work on.
    Run(Box<RunSpec>),
    /// To actors: the newest weights.
    Weights(Weights),
    /// To an actor: its push with this number needs no resend.
    Stored {
        sequence: u64,
    },
    /// To one actor.
    Evaluate(EvaluationJob),
    /// To the learner: at least one of the batches that a draw asked for.
    Batches {
        tag: u32,
        batches: Vec<Batch>,
    },
    /// To the learner: with each grant of updates, and several times a second.
    Supply(Supply),
    /// To the learner.
    Evaluated(Evaluation),
    /// To the learner and observers, several times a second.
    Status(Box<Status>),
    /// To actors and the learner.
    Finished {
        run_id: String,
        /// The server is about to exit, so no other run will follow.
        last: bool,
    },
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Push {
    pub run_id: String,
    /// Rises with each push of one actor, so that a resend is stored once.
    pub sequence: u64,
    pub slices: Vec<HistorySlice>,
    /// Steps taken since the last push. A joint step of several seats counts once.
    pub env_steps: u64,
    /// The environment's return for each episode that ended since the last push.
    #[serde(with = "packed")]
    pub returns: Vec<f64>,
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Draw {
    /// Comes back with the batches, to tell one kind of draw from another.
    pub tag: u32,
    pub sampler: Sampler,
    pub window: Window,
    /// Windows in a batch.
    pub size: usize,
    /// The most batches wanted.
    pub batches: usize,
}

/// The whole run's, whichever shard it goes to.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Progress {
    pub updates: u64,
    pub env_steps: u64,
    /// Evaluation returns and losses, by their names in `metrics.jsonl`.
    pub metrics: BTreeMap<String, f64>,
}

/// What one server has for the learner. Pace is granted apart from draws, so that steps pushed to
/// one shard can pay for a batch from another.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Supply {
    /// Reserved updates that the learner may now make.
    pub updates: usize,
    /// Steps pushed since the previous such message.
    pub env_steps: u64,
    /// The windows that can be drawn: none until the warm-up is in.
    pub windows: u64,
    /// The sum of their priorities.
    pub priority_mass: f64,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Errors {
    pub incarnation: u64,
    #[serde(with = "packed")]
    pub ids: Vec<u64>,
    /// The magnitude of each window's error.
    #[serde(with = "packed")]
    pub errors: Vec<f32>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Weights {
    /// Rises by one with each update, and jumps ahead with each epoch.
    pub version: u64,
    /// The run's steps so far, for schedules.
    pub env_steps: u64,
    /// A safetensors file with all that an actor needs, or nothing during the warm-up.
    pub tensors: Bytes,
    /// The policy file of the frozen partner that takes the other seats, if there is one.
    #[serde(default, skip_serializing_if = "Bytes::is_empty")]
    pub partner: Bytes,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct EvaluationJob {
    pub weights: Weights,
    pub episodes: usize,
    /// Episode i starts from seed + i.
    pub seed: u64,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Evaluation {
    pub weights_version: u64,
    pub score: Score,
    /// The time that the actor spent playing.
    pub milliseconds: u64,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Score {
    pub episodes: usize,
    pub mean_return: f64,
    pub std_return: f64,
    pub mean_length: f64,
    /// Of the rewards that an environment offers beside its score, if it has any.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub mean_shaped_return: Option<f64>,
    /// With a partner or an opponent, the mean return from each seat.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub seat_returns: Vec<f64>,
    /// Against an opponent, the games from each seat.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub seat_results: Vec<Results>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Results {
    pub wins: usize,
    pub draws: usize,
    pub losses: usize,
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
