//! Opens a run's environments, and opens them again when they break.

use std::sync::Arc;
use std::time::{Duration, Instant};

use tracing::warn;
use understudy_common::RunSpec;
use understudy_envs::{EnvError, EnvSpec, Environments};

use crate::ActorError;
use crate::watchdog::Activity;

/// The count of failures starts again after this long without one.
const FAILURE_MEMORY: Duration = Duration::from_secs(600);

/// Opens a batch of environments. Tests pass their own function to inject faults.
pub(crate) type Open = fn(&EnvSpec, usize) -> Result<Box<dyn Environments>, EnvError>;

/// Holds some `Work` that is built around a batch of environments, and is lost with them.
pub(crate) struct Restarts<Work> {
    actor: String,
    spec: Arc<RunSpec>,
    open: Open,
    work: Option<Work>,
    failures: usize,
    failed_at: Instant,
    /// A rollout that starts again plays other episodes, which a reproducible run cannot allow.
    pub(crate) is_in_lockstep: bool,
}

impl<Work> Restarts<Work> {
    pub(crate) fn new(actor: &str, spec: Arc<RunSpec>, open: Open) -> Self {
        Self {
            actor: actor.to_owned(),
            spec,
            open,
            work: None,
            failures: 0,
            failed_at: Instant::now(),
            is_in_lockstep: false,
        }
    }

    /// Calls `run` until the `count` environments get through it without breaking. Each time they
    /// are opened, `build` makes the work around them.
    pub(crate) fn attempt<T>(
        &mut self,
        count: usize,
        activity: &Activity,
        mut build: impl FnMut(Box<dyn Environments>) -> Result<Work, EnvError>,
        mut run: impl FnMut(&mut Work) -> Result<T, EnvError>,
    ) -> Result<T, ActorError> {
        loop {
            let work = match self.work.take() {
                Some(work) => Ok(work),
                None => match (self.open)(&EnvSpec::of(&self.spec), count) {
                    Ok(envs) if !self.spec.spaces.fit_within(envs.spaces()) => {
                        return Err(ActorError::OtherSpaces(self.spec.env.clone()));
                    }
                    opened => opened.and_then(|envs| activity.during(|| build(envs))),
                },
            };
            let done = work.and_then(|mut work| Ok((activity.during(|| run(&mut work))?, work)));
            match done {
                Ok((result, work)) => {
                    self.work = Some(work);
                    return Ok(result);
                }
                Err(cause) => self.count_failure(cause)?,
            }
        }
    }

    /// Counts a failure, and returns an error if it is permanent or one too many.
    fn count_failure(&mut self, cause: EnvError) -> Result<(), ActorError> {
        if !cause.is_transient() {
            return Err(cause.into());
        }
        if self.is_in_lockstep {
            return Err(ActorError::OutOfStep(cause));
        }
        let earlier = if self.failed_at.elapsed() < FAILURE_MEMORY { self.failures } else { 0 };
        self.failures = earlier + 1;
        self.failed_at = Instant::now();
        let actor = self.actor.clone();
        let max_restarts = self.spec.settings.actor.max_restarts;
        if self.failures > max_restarts {
            return Err(ActorError::KeepsFailing { actor, restarts: max_restarts, cause });
        }
        warn!(
            actor,
            "{actor} restarts its environments ({} of {max_restarts}): {cause}", self.failures
        );
        Ok(())
    }
}
