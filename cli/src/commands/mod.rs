//! Dispatches each command to the code that runs it.

mod act;
mod bench;
mod demos;
mod eval;
mod export;
mod gif;
mod interactive;
mod learner;
mod playback;
mod policies;
mod replay;
mod report;
mod score;
mod status;
mod train;

use std::ffi::OsString;

use anyhow::Result;
use clap::CommandFactory;
use clap_complete::Shell;
use serde_json::json;
use understudy_actor::Mode;
use understudy_envs::Entry;

use crate::arguments::{Arguments, Command, Common};
use crate::config::IfOccupied;
use crate::memory::Roles;
use crate::plan::Plan;
use crate::signals::stop_token;
use crate::{Program, access, health, output, supervisor};

/// `words` are the arguments as they were given, after the program's name.
pub(crate) fn run(
    Arguments { command, common }: Arguments,
    words: &[OsString],
    program: Option<Program>,
) -> Result<()> {
    let program = || program.map_or_else(|| std::env::current_exe().map(Program::new), Ok);
    let stop = || stop_token(common.supervised);
    if command.restarts() && !common.supervised {
        return supervisor::keep_running(&command, words, &program()?, &stop()?);
    }
    // `train` only waits for its children, so its heartbeat would say nothing about their health.
    if command.role().is_some_and(|role| role != "train") {
        health::report()?;
    }
    match command {
        Command::Train { mut run, actors, metrics, seeds, reproducible } => {
            run.set.extend(reproducible.then(|| "reproducible=true".to_owned()));
            run.set.extend(actors.map(|actors| format!("actors={actors}")));
            let launch = train::Launch { program: program()?, metrics, common };
            if seeds.is_empty() { launch.once(&run) } else { launch.for_each_seed(&run, &seeds) }
        }
        Command::Replay(flags) => replay::serve(flags, stop()?),
        Command::Learner { run, replay, check: true, .. } => {
            replay.servers()?;
            Plan::new(&run, IfOccupied::Continue)?.check_memory(Roles::Learner)
        }
        Command::Learner { run, replay, give_up_after, restarts, .. } => {
            learner::run(&run, replay.servers()?, give_up_after, restarts.restart, common, &stop()?)
        }
        Command::Actor {
            replay,
            envs,
            device,
            allow_module: allowed_modules,
            give_up_after,
            rank,
            ..
        } => {
            let options = understudy_actor::Options {
                replay: replay.servers()?,
                envs,
                device,
                allowed_modules,
            };
            let extras = understudy_actor::Extras { rank, give_up_after };
            Ok(understudy_actor::run_with(extras, &options, &stop()?)?)
        }
        Command::Status { replay, watch: false } => status::show(&replay.servers()?, common),
        Command::Status { replay, watch: true } => {
            status::watch(&replay.servers()?, common, &stop()?)
        }
        Command::Token(flags) => access::create_token(flags),
        Command::Health => health::check(),
        Command::Eval(flags) => eval::eval(flags, common),
        Command::Report { runs, out, no_gif } => report::run(&runs, out, !no_gif, common),
        Command::Export { run, which, onnx, reward: false } => {
            export::policy(&run, which, &onnx, common)
        }
        Command::Export { run, which, onnx, reward: true } => {
            export::reward(&run, which, &onnx, common)
        }
        Command::Act { player, stochastic, seed } => {
            let mode = if stochastic { Mode::Stochastic } else { Mode::Best };
            // A flow head draws noise even for its best actions, which should still be repeatable.
            let is_repeatable = player.run.is_some() && !stochastic;
            let seed = seed.unwrap_or_else(|| if is_repeatable { 0 } else { rand::random() });
            act::serve(policies::LoadedPolicy::new(player, mode)?, seed)
        }
        Command::Play { policy, second } => interactive::play(&policy, second),
        Command::Score { policy, path } => score::score(&policy, &path, common),
        Command::Record(flags) => policies::record(flags, common),
        Command::Demos(flags) => demos::run(flags, common),
        Command::Envs => list_environments(common),
        Command::Completions { shell } => print_completions(shell),
        Command::Bench(part) => bench::run(part, &program()?, common),
    }
}

fn print_completions(shell: Shell) -> Result<()> {
    // The script is buffered because `generate` would panic on a closed pipe.
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut Arguments::command(), "understudy", &mut script);
    output::print(String::from_utf8(script)?.trim_end())
}

fn list_environments(common: Common) -> Result<()> {
    let row = |[id, seats, steps, action, observation]: [&str; 5]| {
        format!("{id:34}{seats:7}{steps:11}{action:13} {observation}")
    };
    let mut entries = Vec::new();
    let mut lines = vec![row(["ID", "SEATS", "MAX STEPS", "ACTION", "OBSERVATION"])];
    for Entry { id, spaces, max_steps } in understudy_envs::catalog() {
        let observation = spaces.observation.to_string();
        let action = spaces.action.to_string();
        let brief = if spaces.functions.is_empty() {
            action.clone()
        } else {
            format!("{} functions", spaces.functions.len())
        };
        lines.push(row([
            id,
            &spaces.seats.to_string(),
            &max_steps.to_string(),
            &brief,
            &observation,
        ]));
        entries.push(json!({ "id": id, "observation": observation, "action": action, "seats": spaces.seats, "max_steps": max_steps }));
    }
    common.report(&json!({ "envs": entries }), lines.join("\n"))
}
