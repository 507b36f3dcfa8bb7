//! The bridge, through real Python: `UNDERSTUDY_PYTHON` or `python3`, with gymnasium installed.

mod faults;
mod lifetime;
mod opening;
mod seats;
mod spaces;
mod stepping;

use serde_json::{Value, json};
use understudy_common::Column;
use understudy_envs::{EnvError, EnvSpec, Environments};

const FIXTURES: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/fixtures");

fn spec(id: &str, kwargs: Value) -> EnvSpec {
    // The fixtures' modules are found in the working folder. Every test sets the same one.
    std::env::set_current_dir(FIXTURES).unwrap();
    EnvSpec { kwargs: kwargs.to_string(), ..EnvSpec::named(id) }
}

/// Makes the spec of an environment that evaluates these expressions. See `fixtures/puppet.py`.
fn puppet(expressions: Value) -> EnvSpec {
    spec("gym:puppet:Puppet-v0", expressions)
}

fn faulty(fault: &str, step: usize) -> EnvSpec {
    spec("gym:toys:Faulty-v0", json!({"fault": fault, "step": step}))
}

/// Each copy is reset with its index as the seed.
fn started(spec: &EnvSpec, count: usize) -> Box<dyn Environments> {
    let mut envs = spec.open(count).unwrap_or_else(|error| panic!("{error}"));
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
fn assert_refused(spec: &EnvSpec, phrases: &[&str]) {
    let error = spec.open(2).err().expect("it should be refused");
    assert!(!error.is_transient(), "{error}");
    assert_says(&error, &[&spec.id]);
    assert_says(&error, phrases);
}
