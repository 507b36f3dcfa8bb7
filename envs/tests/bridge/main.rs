//! The bridge, through real Python: `UNDERSTUDY_PYTHON` or `python3`, with gymnasium installed.

mod faults;
mod lifetime;
mod opening;
mod seats;
mod spaces;
mod stepping;

use serde_json::{Value, json};
use understudy_common::Column;
use understudy_envs::{EnvError, Environments, Recipe};

const FIXTURES: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/fixtures");

fn recipe(id: &str, kwargs: Value) -> Recipe {
    // Where the fixtures' modules are found. Every test sets the same folder.
    std::env::set_current_dir(FIXTURES).unwrap();
    Recipe { kwargs: kwargs.to_string(), ..Recipe::named(id) }
}

/// See `fixtures/puppet.py`.
fn puppet(expressions: Value) -> Recipe {
    recipe("gym:puppet:Puppet-v0", expressions)
}

fn faulty(fault: &str, step: usize) -> Recipe {
    recipe("gym:toys:Faulty-v0", json!({"fault": fault, "step": step}))
}

/// Each copy is reset with its index as the seed.
fn started(recipe: &Recipe, count: usize) -> Box<dyn Environments> {
    let mut envs = recipe.open(count).unwrap_or_else(|error| panic!("{error}"));
    envs.reset(&(0..count).zip(0..).collect::<Vec<_>>()).unwrap();
    envs
}

fn choices(actions: &[i32]) -> [Column; 1] {
    [Column::new(1, actions.to_vec())]
}

#[track_caller]
fn assert_says(error: &EnvError, phrases: &[&str]) {
    let message = error.to_string();
    assert!(phrases.iter().all(|phrase| message.contains(phrase)), "{phrases:?} in: {message}");
}

#[track_caller]
fn assert_refused(recipe: &Recipe, phrases: &[&str]) {
    let error = recipe.open(2).err().expect("it should be refused");
    assert!(!error.is_transient(), "{error}");
    assert_says(&error, &[&recipe.id]);
    assert_says(&error, phrases);
}
