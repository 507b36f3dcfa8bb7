//! The built-in environments, by id.

use serde::Deserialize;
use serde::de::DeserializeOwned;
use understudy_common::Spaces;

use crate::batch::{Batch, Scripted};
use crate::board_game::{BoardGame, CONNECT_FOUR, TIC_TAC_TOE};
use crate::breakout::Breakout;
use crate::minigames::{Minigame, Mission};
use crate::overcooked::{self, Overcooked};
use crate::rules::{Planner, Rules};
use crate::tasks::{
    Acrobot, CartPole, Maze, MountainCar, MountainCarContinuous, Pendulum, Task, TaskRules,
};
use crate::{Controller, EnvError, Environments};

/// Describes one built-in environment.
#[derive(Clone, Debug, PartialEq)]
pub struct Entry {
    pub id: &'static str,
    pub spaces: Spaces,
    /// The step at which an episode is truncated.
    pub max_steps: usize,
}

/// Lists the built-in environments, each with its default arguments.
pub fn catalog() -> Vec<Entry> {
    BUILT_IN
        .iter()
        .flat_map(|built_in| Some(built_in.configure("{}").ok()?.entry(built_in.0)))
        .collect()
}

static BUILT_IN: &[BuiltIn] = &[
    BuiltIn::task::<CartPole>(),
    BuiltIn::task::<Pendulum>(),
    BuiltIn::task::<Acrobot>(),
    BuiltIn::task::<MountainCar>(),
    BuiltIn::task::<MountainCarContinuous>(),
    BuiltIn::task::<Maze>(),
    BuiltIn("Breakout", |kwargs| with(kwargs, |NoOptions {}| Ok(Breakout))),
    BuiltIn("TicTacToe", |kwargs| with(kwargs, |options| BoardGame::new(TIC_TAC_TOE, options))),
    BuiltIn("ConnectFour", |kwargs| with(kwargs, |options| BoardGame::new(CONNECT_FOUR, options))),
    BuiltIn("MoveToBeacon", |kwargs| {
        with(kwargs, |options| Minigame::new(Mission::Beacon, options))
    }),
    BuiltIn("CollectMineralShards", |kwargs| {
        with(kwargs, |options| Minigame::new(Mission::Shards, options))
    }),
    BuiltIn("DefeatRoaches", |kwargs| {
        with(kwargs, |options| Minigame::new(Mission::Roaches, options))
    }),
    BuiltIn("Overcooked/cramped_room", kitchen::<0>),
    BuiltIn("Overcooked/asymmetric_advantages", kitchen::<1>),
    BuiltIn("Overcooked/coordination_ring", kitchen::<2>),
    BuiltIn("Overcooked/forced_coordination", kitchen::<3>),
    BuiltIn("Overcooked/counter_circuit", kitchen::<4>),
];

/// An environment's rules with their arguments applied, or what is wrong with the arguments.
type ConfigureResult = Result<Box<dyn Configured>, String>;

/// A built-in environment's id, and the function that makes its rules from a JSON object of
/// arguments.
pub(crate) struct BuiltIn(pub(crate) &'static str, fn(&str) -> ConfigureResult);

/// [`Rules`] with their type erased, so that one table can hold every environment.
pub(crate) trait Configured {
    fn entry(&self, id: &'static str) -> Entry;
    fn open(&self, id: &'static str, count: usize) -> Box<dyn Environments>;
    fn scripted(&self) -> Box<dyn Controller>;
    fn planner(&self) -> Option<Planner>;
}

/// The arguments of an environment that takes none, so that any given are refused.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct NoOptions {}

impl BuiltIn {
    const fn task<T: Task>() -> Self {
        Self(T::ID, |kwargs| with(kwargs, |NoOptions {}| Ok(TaskRules::<T>::default())))
    }

    pub(crate) fn configure(&self, kwargs: &str) -> Result<Box<dyn Configured>, EnvError> {
        (self.1)(kwargs).map_err(|reason| EnvError::KwargsForBuiltIn { id: self.0, reason })
    }
}

fn kitchen<const LAYOUT: usize>(kwargs: &str) -> ConfigureResult {
    with(kwargs, |options| Overcooked::new(overcooked::LAYOUTS[LAYOUT], options))
}

fn with<Options: DeserializeOwned, R: Rules>(
    kwargs: &str,
    make: impl Fn(Options) -> Result<R, String>,
) -> ConfigureResult {
    // Parsing goes through a JSON value, so that an error names no line of a text that the user
    // never wrote.
    let options =
        kwargs.parse().and_then(serde_json::from_value).map_err(|error| error.to_string())?;
    Ok(Box::new(make(options)?))
}

impl<R: Rules> Configured for R {
    fn entry(&self, id: &'static str) -> Entry {
        Entry { id, spaces: self.spaces(), max_steps: self.max_steps() }
    }

    fn open(&self, id: &'static str, count: usize) -> Box<dyn Environments> {
        Box::new(Batch::new(id, self.clone(), count))
    }

    fn scripted(&self) -> Box<dyn Controller> {
        Box::new(Scripted { rules: self.clone(), blank: self.spaces().action.columns() })
    }

    fn planner(&self) -> Option<Planner> {
        R::SOLVER
    }
}

pub(crate) fn find(id: &str) -> Result<&'static BuiltIn, EnvError> {
    let wanted = id.to_lowercase();
    let likeness = |known: &BuiltIn| strsim::jaro_winkler(&known.0.to_lowercase(), &wanted);
    let nearest = BUILT_IN.iter().max_by(|a, b| likeness(a).total_cmp(&likeness(b)));
    let nearest = nearest.expect("there are built-in environments");
    if nearest.0.eq_ignore_ascii_case(id) {
        Ok(nearest)
    } else {
        Err(EnvError::Unknown { id: id.to_owned(), nearest: nearest.0 })
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::canonical_id;

    #[test]
    fn ids_match_in_any_letter_case() {
        for Entry { id, .. } in catalog() {
            assert_eq!(canonical_id(&id.to_uppercase()).unwrap(), id);
        }
    }

    #[test]
    fn an_unknown_id_names_the_nearest() {
        let cases = [
            ("cartpole", "CartPole-v1"),
            ("Pendulum-v0", "Pendulum-v1"),
            ("acrobat", "Acrobot-v1"),
            ("MountainCar", "MountainCar-v0"),
            ("mountain-car-continuous", "MountainCarContinuous-v0"),
        ];
        for (typed, meant) in cases {
            let message = canonical_id(typed).unwrap_err().to_string();
            assert!(message.contains(&format!("`{typed}`. Did you mean `{meant}`?")), "{message}");
            assert!(message.contains("`understudy envs`"), "{message}");
            assert!(message.contains("`gym:ID`"), "{message}");
        }
    }
}
