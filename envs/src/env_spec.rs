//! Opens a batch of environments, built in or in Python, from an id and its arguments.

use std::time::Duration;

use serde_json::{Map, Value, json};
use understudy_common::RunSpec;
use understudy_common::settings::GameSettings;

use crate::gym::{Bridge, GymId, Rendering, Wrapper};
use crate::solver::Solver;
use crate::sticky::Sticky;
use crate::{Controller, EnvError, Environments, catalog};

/// An environment's id and arguments: all that it takes to open it, as with Gymnasium's `EnvSpec`.
#[derive(Clone, Debug)]
pub struct EnvSpec {
    pub id: String,
    /// Keyword arguments for the environment, as a JSON object.
    pub kwargs: String,
    /// The timeout for one step or reset of a Python environment's batch.
    pub patience: Duration,
    /// The game settings, which configure wrappers, sticky actions and action repeat.
    pub game: GameSettings,
}

impl EnvSpec {
    /// Makes the spec of the environment `id`, with default arguments.
    pub fn named(id: &str) -> Self {
        Self {
            id: id.to_owned(),
            kwargs: "{}".to_owned(),
            patience: Duration::from_secs(60),
            game: GameSettings::default(),
        }
    }

    /// Makes the spec of the environment that a run trains on.
    pub fn of(spec: &RunSpec) -> Self {
        let patience = Duration::try_from_secs_f64(spec.settings.actor.step_timeout_seconds);
        Self {
            id: spec.env.clone(),
            kwargs: spec.env_kwargs.clone(),
            patience: patience.unwrap_or(Duration::MAX),
            game: spec.settings.game.clone(),
        }
    }

    /// Returns the Python module that the id names.
    pub fn module(&self) -> Option<&str> {
        GymId::parse(&self.id).ok()??.module
    }

    /// Returns the Python modules that the id and the wrappers would have imported.
    pub fn modules(&self) -> Vec<&str> {
        let wrappers =
            self.game.wrappers.iter().filter_map(|text| Wrapper::parse(text).ok()?.module);
        self.module().into_iter().chain(wrappers).collect()
    }

    pub fn is_python(&self) -> bool {
        matches!(GymId::parse(&self.id), Ok(Some(_)))
    }

    /// Opens `count` copies, each of which awaits its first reset.
    pub fn open(&self, count: usize) -> Result<Box<dyn Environments>, EnvError> {
        self.open_with(count, Rendering::None)
    }

    /// Opens one copy that can [draw](Environments::draw).
    pub fn open_rendered(&self) -> Result<Box<dyn Environments>, EnvError> {
        self.open_with(1, Rendering::RgbArray)
    }

    /// Makes a controller that plays a built-in environment well.
    pub fn scripted(&self) -> Result<Box<dyn Controller>, EnvError> {
        match GymId::parse(&self.id)? {
            Some(_) => Err(EnvError::NoController { id: self.id.clone() }),
            None => Ok(catalog::find(&self.id)?.configure(&self.kwargs)?.scripted()),
        }
    }

    /// Makes a board game's controller that searches `depth` moves ahead.
    pub fn minimax(&self, depth: usize) -> Result<Box<dyn Controller>, EnvError> {
        let deeper = Self { kwargs: json!({ "depth": depth }).to_string(), ..self.clone() };
        deeper.scripted().map_err(|_| EnvError::NoSearcher { id: self.id.clone() })
    }

    /// Makes a controller that plans each episode at its start.
    pub fn solver(&self) -> Result<Box<dyn Controller>, EnvError> {
        let refusal = |others| EnvError::NoSolver { id: self.id.clone(), others };
        if GymId::parse(&self.id)?.is_some() {
            return Err(refusal("random"));
        }
        let built_in = catalog::find(&self.id)?;
        let planner =
            built_in.configure(&self.kwargs)?.planner().ok_or(refusal("scripted or random"))?;
        Ok(Box::new(Solver { id: built_in.0, planner, plans: Vec::new() }))
    }

    fn open_with(
        &self,
        count: usize,
        rendering: Rendering,
    ) -> Result<Box<dyn Environments>, EnvError> {
        serde_json::from_str::<Map<String, Value>>(&self.kwargs)
            .map_err(EnvError::MalformedKwargs)?;
        let envs = match GymId::parse(&self.id)? {
            Some(id) => Box::new(Bridge::open(self, id, count, rendering)?),
            None if !self.game.wrappers.is_empty() => {
                let reason = "game.wrappers applies only to Python environments; write its id as `gym:ID`, or leave the key out";
                return Err(EnvError::CannotOpen {
                    id: self.id.clone(),
                    reason: reason.to_owned(),
                });
            }
            None => {
                let built_in = catalog::find(&self.id)?;
                built_in.configure(&self.kwargs)?.open(built_in.0, count)
            }
        };
        if !self.game.is_sticky() {
            return Ok(envs);
        }
        let spaces = envs.spaces();
        if spaces.seats > 1 || spaces.two_players || !spaces.functions.is_empty() {
            let reason = "game.sticky_actions and game.sticky_prob need one player with plain actions; leave them out";
            return Err(EnvError::CannotOpen { id: self.id.clone(), reason: reason.to_owned() });
        }
        Ok(Box::new(Sticky::new(envs, self.game.sticky_actions, self.game.sticky_prob)))
    }
}

/// Returns the catalog's spelling of a built-in id, which may be in any letter case. Only the form
/// of a `gym:` id is checked, so Python is not started.
pub fn canonical_id(id: &str) -> Result<String, EnvError> {
    match GymId::parse(id)? {
        Some(id) => Ok(id.to_string()),
        None => Ok(catalog::find(id)?.0.to_owned()),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_gym_id_names_at_most_one_module() {
        let cases = [
            ("gym:Taxi-v4", None),
            ("gym:ALE/Pong-v5", None),
            ("gym:lab.arms:Reach-v0", Some("lab.arms")),
            ("pettingzoo:lab.tag_v1", Some("lab.tag_v1")),
            ("pettingzoo:sisl/pursuit-v6", None),
            ("envpool:Pong-v5", None),
            ("CartPole-v1", None),
        ];
        for (id, module) in cases {
            assert_eq!(canonical_id(id).unwrap(), id);
            assert_eq!(EnvSpec::named(id).module(), module);
        }
        assert_eq!(canonical_id("GYM:Taxi-v4").unwrap(), "gym:Taxi-v4");
    }

    #[test]
    fn malformed_gym_ids_are_refused_before_python_sees_them() {
        for rest in ["", "a:", ":A-v0", "a:b:A-v0", "a.py:A-v0", "./a:A-v0", ".a:A-v0", "A v0"] {
            let spec = EnvSpec::named(&format!("gym:{rest}"));
            assert!(matches!(canonical_id(&spec.id), Err(EnvError::MalformedId { .. })), "{rest}");
            assert!(matches!(spec.open(1), Err(EnvError::MalformedId { .. })), "{rest}");
        }
    }

    #[test]
    fn unknown_arguments_are_refused_and_only_built_ins_have_controllers() {
        let open =
            |id, kwargs: &str| EnvSpec { kwargs: kwargs.into(), ..EnvSpec::named(id) }.open(1);
        assert!(matches!(
            open("Pendulum-v1", r#"{"g":9}"#),
            Err(EnvError::KwargsForBuiltIn { .. })
        ));
        assert!(matches!(open("gym:Pendulum-v1", "[9]"), Err(EnvError::MalformedKwargs(_))));
        assert!(matches!(
            EnvSpec::named("gym:Pendulum-v1").scripted(),
            Err(EnvError::NoController { .. })
        ));
    }
}
