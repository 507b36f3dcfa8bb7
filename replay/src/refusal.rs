//! The reasons for which replay turns a client away.

use understudy_common::frame::{FrameError, MAX_FRAME_BYTES};
use understudy_common::message::{PROTOCOL_VERSION, Reply};
use understudy_common::settings::SettingError;
use understudy_common::{HistoryError, Window};

/// An error that is sent to the client, after which its connection is closed.
#[derive(Debug, thiserror::Error)]
pub(crate) enum Refusal {
    #[error("the first frame was not a hello of protocol {PROTOCOL_VERSION}")]
    NoHello,
    #[error(
        "the client speaks protocol {0} and replay speaks {PROTOCOL_VERSION}; run one version of \
         Understudy everywhere"
    )]
    Protocol(u32),
    #[error("the token is wrong or missing; set UNDERSTUDY_TOKEN to the one that replay has")]
    Token,
    #[error(
        "a watcher's token can only read; `understudy token FILE --role actor` prints an actor's"
    )]
    WatcherToken,
    #[error("an actor's token cannot be the learner; give the learner the cluster's own token")]
    ActorToken,
    #[error("it takes only TLS connections; add --tls or, if it has --tls-cert, add --tls-ca FILE")]
    NoTls,
    #[error(transparent)]
    Frame(#[from] FrameError),
    #[error("the request does not fit the client's role")]
    WrongRole,

    #[error("the learner has not announced the current run")]
    Unannounced,
    #[error(transparent)]
    Setting(#[from] SettingError),
    #[error(
        "it is serving run {0}, whose learner is still connected; stop that learner, or use \
         another replay server"
    )]
    Busy(String),
    #[error(
        "this learner has epoch {announced}, but one with epoch {current} took over the run; if \
         that one is gone, restart replay"
    )]
    OldEpoch { announced: u64, current: u64 },
    #[error("another learner has taken over this run, or --replay names one server in two ways")]
    Replaced,
    #[error("the run's spaces differ from those it started with; start a new run")]
    ChangedSpaces,

    #[error("an actor has sent too many pushes without waiting for them to be stored")]
    TooManyPushes,
    #[error("a push counts {0} steps, which is more than an actor can take between two pushes")]
    TooManySteps(u64),
    #[error("a reproducible run cannot take an actor back once its connection is lost")]
    LostActor,
    #[error("more than {0} requests are waiting")]
    TooManyRequests(usize),
    #[error("a slice is invalid: {0}")]
    History(#[from] HistoryError),
    #[error("a slice is invalid: its sampleable range does not lie within its steps")]
    Sampleable,
    #[error("a slice is invalid: its errors are not one f32 for each step")]
    ErrorColumn,
    #[error("a slice is invalid: its optional columns differ from those of the run's other slices")]
    MixedLayouts,
    #[error("a slice lacks the memory or a column that this run's algorithm needs")]
    Incomplete,
    #[error(
        "one slice of {steps} steps and {bytes} bytes is larger than replay; raise \
         replay.capacity_steps or replay.capacity_bytes"
    )]
    OversizeSlice { steps: usize, bytes: usize },

    #[error("more than {0} draws are waiting")]
    TooManyDraws(usize),
    #[error("a draw must ask for at least one batch, window and step")]
    EmptyDraw,
    #[error("a draw's window may have at most {} steps after {} of context", .0.steps, .0.context)]
    LongWindow(Window),
    #[error("one batch would not fit in a frame of {MAX_FRAME_BYTES} bytes; use smaller batches")]
    OversizeBatch,
    #[error("a priority update must have one error for each id")]
    UnpairedErrors,
    #[error("a learner may report {0} metrics, each named by up to {0} of a-z, 0-9 and _")]
    Metrics(usize),
}

impl Refusal {
    pub(crate) fn reply(&self) -> Reply {
        Reply::Refused { reason: self.to_string() }
    }
}
