//! Names from earlier releases, kept so that programs written against them still compile.

#![allow(deprecated)]

use understudy_model::{Archive, Discriminator};

#[deprecated(note = "use `TrainedPolicy`")]
pub type Agent = crate::TrainedPolicy;

#[deprecated(note = "use `PolicyRunner`")]
pub type Player = crate::PolicyRunner;

// This is a re-export because `use Strategy::Random` cannot see through a type alias.
#[deprecated(note = "use `AnyPolicy`")]
pub use crate::AnyPolicy as Strategy;

impl crate::TrainedPolicy {
    #[deprecated(note = "use `TrainedPolicy::reward`")]
    pub fn discriminator(&self) -> Option<Discriminator<'_>> {
        let settings = self.spec().settings.imitation.as_ref()?;
        let networks = self.discriminator.get_or_init(|| {
            let mut archive = Archive::default();
            self.reward()?.publish(&mut archive);
            let config = Discriminator::blueprint(self.spec(), settings);
            config.load(Discriminator::NAME, &archive, &self.compute).ok()
        });
        Some(Discriminator { settings, networks: networks.as_ref()?, encoder: &self.encoder })
    }
}
