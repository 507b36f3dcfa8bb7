//! `play` lets a person play a board game against a trained policy, in the terminal.

use std::io;

use anyhow::{Result, bail};
use understudy_actor::{AnyPolicy, PolicyRunner};
use understudy_common::{BoxSpace, Column, DType, Done, Space};
use understudy_envs::{EnvSpec, Timestep};

use crate::arguments::PolicyFlags;
use crate::output::print;

pub(super) fn play(policy: &PolicyFlags, second: bool) -> Result<()> {
    let trained =
        crate::load_policy(&policy.run, policy.which.or(crate::Which::Kept), policy.device)?;
    let spec = trained.spec().clone();
    let (columns, choices) = match (&spec.spaces.observation, &spec.spaces.action) {
        (Space::Box(BoxSpace { dtype: DType::F32, shape, .. }), &Space::Discrete(choices))
            if spec.spaces.two_players && shape.len() == 2 =>
        {
            (shape[1], choices)
        }
        _ => {
            bail!("{} is no board game for two players, such as TicTacToe or ConnectFour", spec.env)
        }
    };
    let mut env = EnvSpec::of(&spec).open(1)?;
    let seed = rand::random();
    let mut opponent = PolicyRunner::new(AnyPolicy::usual(trained), None, env.spaces());
    opponent.begin_episode(0, 0, seed);
    env.reset(&[(0, seed)])?;
    print("You are X. Type a move's number, or q to give up.")?;
    let mut is_yours = !second;
    let mut your_score = 0.0;
    while env.timestep().dones[0] == Done::No {
        let action = if is_yours {
            print(render_board(env.timestep(), columns, choices, 1.0))?;
            let Some(action) = ask(env.timestep(), choices)? else { return print("You gave up.") };
            action
        } else {
            let action = opponent.decide(env.timestep())?.actions[0].values::<i32>()[0];
            print(format_args!("O plays {}.", action + 1))?;
            action
        };
        env.step(&[Column::new(1, vec![action])])?;
        your_score += sign(is_yours) * env.timestep().rewards[0];
        is_yours = !is_yours;
    }
    print(render_board(env.timestep(), columns, choices, sign(is_yours)))?;
    print(if your_score > 0.0 {
        "You win."
    } else if your_score < 0.0 {
        "You lose."
    } else {
        "It is a draw."
    })
}

fn sign(is_yours: bool) -> f32 {
    if is_yours { 1.0 } else { -1.0 }
}

/// Draws the board as text. Moves are numbered from 1: in the free cells if each cell is a move,
/// and otherwise under the columns. `yours` is the value of the person's pieces.
fn render_board(now: &Timestep, columns: usize, choices: usize, yours: f32) -> String {
    let board = now.observations[0].values::<f32>();
    let mark = |(cell, value): (usize, &f32)| match value * yours {
        piece if piece > 0.0 => "X".to_owned(),
        piece if piece < 0.0 => "O".to_owned(),
        _ if choices == board.len() => (cell + 1).to_string(),
        _ => ".".to_owned(),
    };
    let numbers = (1..=columns).filter(|_| choices == columns).map(|column| column.to_string());
    let marks: Vec<_> = board
        .iter()
        .enumerate()
        .map(mark)
        .chain(numbers)
        .map(|mark| format!("{mark:>3}"))
        .collect();
    marks.chunks(columns).map(|row| format!("\n{}", row.concat())).collect()
}

/// Reads lines until one is a legal move. Returns `None` if the person gives up or the input ends.
fn ask(now: &Timestep, choices: usize) -> Result<Option<i32>> {
    let is_legal = |&action: &usize| now.masks.is_absent() || now.masks.values::<u8>()[action] != 0;
    let legal: Vec<usize> = (0..choices).filter(is_legal).map(|action| action + 1).collect();
    for line in io::stdin().lines() {
        let line = line?.trim().to_lowercase();
        match line.parse::<usize>() {
            Ok(number) if legal.contains(&number) => return Ok(Some(number as i32 - 1)),
            _ if line == "q" => break,
            _ => print(format_args!("Choose one of {legal:?}."))?,
        }
    }
    Ok(None)
}
