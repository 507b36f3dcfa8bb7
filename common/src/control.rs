//! Control frames, which pass between the two ends of a connection and are neither requests nor
//! replies. Only a peer that is known to read them gets any.

use bytes::Bytes;
use serde::{Deserialize, Serialize};

use crate::frame;

/// A control frame is a MessagePack array of one, and no message is an array.
pub(crate) const MARK: u8 = 0x91;
/// The cause of a failure is cut to this many characters, because statuses repeat it.
pub const MAX_CAUSE_CHARS: usize = 2_000;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Control {
    /// Asks for a [`Control::Pong`], and reports on the sender's last second.
    Ping(Load),
    /// Answers the oldest ping that has no answer yet.
    Pong,
    Failed(Failure),
}

/// The error that a client's process is ending with.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Failure {
    pub cause: String,
    /// A learner names its run, if it has got so far as to have one.
    pub run_id: Option<String>,
}

/// Two shares of a second at one end of a connection.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Load {
    /// The share in which a frame had begun to arrive and was not whole yet.
    pub receiving: f64,
    /// The share in which the role's work stood still, waiting for replay.
    pub waiting: f64,
}

/// Anything that a connection carries after its hello.
pub enum Frame<T> {
    Message(T),
    Control(Control),
}

impl Control {
    pub(crate) fn encode(self) -> Bytes {
        frame::encode(&(self,)).expect("a control frame is small")
    }
}
