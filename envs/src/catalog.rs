//! The built-in environments, by id.

use understudy_common::Spaces;

use crate::batch::{Batch, Scripted};
use crate::solver::Planner;
use crate::tasks::{Acrobot, CartPole, Maze, MountainCar, MountainCarContinuous, Pendulum, Task};
use crate::{Controller, EnvError, Environments};

#[derive(Clone, Debug, PartialEq)]
pub struct Entry {
    pub id: &'static str,
    pub spaces: Spaces,
    /// The step at which an episode is truncated.
    pub max_steps: usize,
}

pub fn catalog() -> Vec<Entry> {
    let entry = |built_in: &BuiltIn| Entry {
        id: built_in.id,
        spaces: (built_in.spaces)(),
        max_steps: built_in.max_steps,
    };
    BUILT_IN.iter().map(entry).collect()
}

static BUILT_IN: &[BuiltIn] = &[
    BuiltIn::of::<CartPole>(),
    BuiltIn::of::<Pendulum>(),
    BuiltIn::of::<Acrobot>(),
    BuiltIn::of::<MountainCar>(),
    BuiltIn::of::<MountainCarContinuous>(),
    BuiltIn::of::<Maze>(),
];

pub(crate) struct BuiltIn {
    pub(crate) id: &'static str,
    max_steps: usize,
    spaces: fn() -> Spaces,
    pub(crate) open: fn(usize) -> Box<dyn Environments>,
    pub(crate) scripted: fn() -> Box<dyn Controller>,
    pub(crate) planner: Option<Planner>,
}

impl BuiltIn {
    const fn of<T: Task>() -> Self {
        Self {
            id: T::ID,
            max_steps: T::MAX_STEPS,
            spaces: T::spaces,
            open: |count| Box::new(Batch::<T>::new(count)),
            scripted: || Box::new(Scripted::<T>::new()),
            planner: T::SOLVER,
        }
    }
}

pub(crate) fn find(id: &str) -> Result<&'static BuiltIn, EnvError> {
    let wanted = id.to_lowercase();
    let likeness = |known: &BuiltIn| strsim::jaro_winkler(&known.id.to_lowercase(), &wanted);
    let nearest = BUILT_IN.iter().max_by(|a, b| likeness(a).total_cmp(&likeness(b)));
    let nearest = nearest.expect("there are built-in environments");
    if nearest.id.eq_ignore_ascii_case(id) {
        Ok(nearest)
    } else {
        Err(EnvError::Unknown { id: id.to_owned(), nearest: nearest.id })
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
