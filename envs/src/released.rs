//! Names from earlier releases, kept so that programs written against them still compile.

use crate::{Controller, EnvError, EnvSpec, Environments};

#[deprecated(note = "use `EnvSpec`")]
pub type Recipe = EnvSpec;

impl EnvSpec {
    #[deprecated(note = "use `EnvSpec::open_rendered`")]
    pub fn open_filmed(&self) -> Result<Box<dyn Environments>, EnvError> {
        self.open_rendered()
    }

    #[deprecated(note = "use `EnvSpec::minimax`")]
    pub fn searcher(&self, depth: usize) -> Result<Box<dyn Controller>, EnvError> {
        self.minimax(depth)
    }
}
