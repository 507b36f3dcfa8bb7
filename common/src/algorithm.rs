//! The name of a run's algorithm. The `agents` crate knows what each name does.

use std::fmt;

use serde::{Deserialize, Serialize};

const MAX_NAME_BYTES: usize = 24;

/// Any well-formed name can be held, so that replay serves algorithms that it has never heard of.
/// Those of the first release have variants, and later ones need none.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub enum Algorithm {
    Dqn,
    SoftQ,
    Sac,
    Ddpg,
    Vtrace,
    Muzero,
    Bc,
    Other(AlgorithmName),
}

/// Lowercase letters, digits and hyphens, padded with zeros so that [`Algorithm`] stays `Copy`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct AlgorithmName([u8; MAX_NAME_BYTES]);

impl Algorithm {
    pub(crate) const VARIANTS: [Self; 7] =
        [Self::Dqn, Self::SoftQ, Self::Sac, Self::Ddpg, Self::Vtrace, Self::Muzero, Self::Bc];

    pub fn name(&self) -> &str {
        match self {
            Self::Dqn => "dqn",
            Self::SoftQ => "soft-q",
            Self::Sac => "sac",
            Self::Ddpg => "ddpg",
            Self::Vtrace => "vtrace",
            Self::Muzero => "muzero",
            Self::Bc => "bc",
            Self::Other(AlgorithmName(bytes)) => {
                str::from_utf8(bytes).expect("a name is ASCII").trim_end_matches('\0')
            }
        }
    }
}

impl TryFrom<String> for Algorithm {
    type Error = &'static str;

    fn try_from(name: String) -> Result<Self, Self::Error> {
        if let Some(known) = Self::VARIANTS.into_iter().find(|algo| algo.name() == name) {
            return Ok(known);
        }
        let is_plain = |byte: u8| matches!(byte, b'a'..=b'z' | b'0'..=b'9' | b'-');
        if !(1..=MAX_NAME_BYTES).contains(&name.len()) || !name.bytes().all(is_plain) {
            return Err("an algorithm's name is 1 to 24 lowercase letters, digits and hyphens");
        }
        let mut bytes = [0; MAX_NAME_BYTES];
        bytes[..name.len()].copy_from_slice(name.as_bytes());
        Ok(Self::Other(AlgorithmName(bytes)))
    }
}

impl From<Algorithm> for String {
    fn from(algo: Algorithm) -> Self {
        algo.name().to_owned()
    }
}

impl fmt::Display for Algorithm {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.name())
    }
}
