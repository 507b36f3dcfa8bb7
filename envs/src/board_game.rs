//! Board games that are won by getting pieces in a line, and a minimax player for them.

use std::sync::Arc;

use serde::Deserialize;
use understudy_common::{ABSENT, BoxSpace, Column, DType, Space, Spaces};

use crate::Timestep;
use crate::canvas::{BLUE, Canvas, ORANGE, PAPER, SAND};
use crate::numpy_random::NumpyRandom;
use crate::rules::{Outcome, Rules, Snapshot};

const MAX_DEPTH: usize = 9;

/// The rules of one game, with the tables that its search needs.
#[derive(Clone)]
pub(crate) struct BoardGame {
    shape: Shape,
    /// The depth of the scripted player's search, in moves.
    depth: usize,
    /// For each cell, the lines through it.
    lines: Arc<[Vec<u64>]>,
    /// The search tries actions in this order, from the centre outwards.
    order: Arc<[usize]>,
}

/// The size of a game's board, and how its moves and wins work.
#[derive(Clone, Copy)]
pub(crate) struct Shape {
    columns: usize,
    rows: usize,
    line: usize,
    /// Whether an action names a column to drop a piece in, and not a cell.
    drops: bool,
    default_depth: usize,
}

pub(crate) const TIC_TAC_TOE: Shape =
    Shape { columns: 3, rows: 3, line: 3, drops: false, default_depth: 9 };
pub(crate) const CONNECT_FOUR: Shape =
    Shape { columns: 7, rows: 6, line: 4, drops: true, default_depth: 4 };

/// The `env_kwargs` of a board game.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Options {
    depth: Option<usize>,
}

/// Each player's pieces as a bitboard, with cells numbered row by row from the top left.
#[derive(Clone, Copy, Default, PartialEq, Eq, Hash)]
pub(crate) struct Position {
    mover: u64,
    other: u64,
}

impl BoardGame {
    pub(crate) fn new(shape: Shape, options: Options) -> Result<Self, String> {
        let Shape { columns, rows, line, drops, .. } = shape;
        let depth = options.depth.unwrap_or(shape.default_depth);
        if !(1..=MAX_DEPTH).contains(&depth) {
            return Err(format!("`depth` must be from 1 to {MAX_DEPTH}"));
        }
        let from = |start: usize, (right, down): (isize, usize)| {
            (0..line).try_fold(0, |cells, step| {
                let x = (start % columns).checked_add_signed(right * step as isize)?;
                let y = start / columns + down * step;
                (x < columns && y < rows).then(|| cells | 1 << (y * columns + x))
            })
        };
        let cells = 0..columns * rows;
        let all: Vec<u64> = cells
            .clone()
            .flat_map(|start| [(1, 0), (0, 1), (1, 1), (-1, 1)].map(|way| from(start, way)))
            .flatten()
            .collect();
        let lines = cells
            .clone()
            .map(|cell| all.iter().copied().filter(|line| line >> cell & 1 == 1).collect());
        let mut order = Vec::from_iter(if drops { 0..columns } else { cells });
        let middle = order.len() / 2;
        order.sort_by_key(|action| action.abs_diff(middle));
        Ok(Self { shape, depth, lines: lines.collect(), order: order.into() })
    }

    /// Returns the position after a move and whether the move won, or `None` if it is illegal.
    fn play(&self, position: Position, action: usize) -> Option<(Position, bool)> {
        let Shape { columns, rows, drops, .. } = self.shape;
        let mut cells = (0..if drops { rows } else { 1 }).rev().map(|row| row * columns + action);
        let cell = cells.find(|cell| (position.mover | position.other) >> cell & 1 == 0)?;
        let pieces = position.mover | 1 << cell;
        let won = self.lines[cell].iter().any(|line| line & !pieces == 0);
        Some((Position { mover: position.other, other: pieces }, won))
    }

    /// Returns a move's value to its mover, by negamax search with alpha-beta pruning to `depth`
    /// moves. Quicker wins are worth more, and unfinished positions 0. A value outside
    /// `alpha..beta` is only a bound.
    fn negamax(
        &self,
        position: Position,
        action: usize,
        depth: usize,
        alpha: i32,
        beta: i32,
    ) -> Option<i32> {
        let (next, won) = self.play(position, action)?;
        if won || depth == 1 {
            return Some(if won { depth as i32 } else { 0 });
        }
        let mut best_reply: Option<i32> = None;
        for &reply in self.order.iter() {
            let known = best_reply.unwrap_or(-beta).max(-beta);
            if known >= -alpha {
                break;
            }
            best_reply = best_reply.max(self.negamax(next, reply, depth - 1, known, -alpha));
        }
        Some(-best_reply.unwrap_or(0))
    }

    fn best_from(&self, position: Position) -> Vec<usize> {
        let values = self.order.iter().map(|&action| {
            (action, self.negamax(position, action, self.depth, -i32::MAX, i32::MAX))
        });
        let values: Vec<_> = values.collect();
        let highest = values.iter().map(|&(_, value)| value).max().flatten();
        values
            .into_iter()
            .filter(|&(_, value)| value.is_some() && value == highest)
            .map(|(action, _)| action)
            .collect()
    }
}

impl Rules for BoardGame {
    const FRAME_SECONDS: f64 = 0.5;
    type State = Position;

    fn spaces(&self) -> Spaces {
        let Shape { columns, rows, .. } = self.shape;
        let cells = self.lines.len();
        let board = BoxSpace {
            dtype: DType::F32,
            shape: vec![rows, columns],
            low: vec![-1.0; cells],
            high: vec![1.0; cells],
        };
        Spaces {
            masked: true,
            two_players: true,
            ..Spaces::new(Space::Box(board), Space::Discrete(self.order.len()))
        }
    }

    fn max_steps(&self) -> usize {
        self.lines.len()
    }

    fn start(&self, _: NumpyRandom) -> Position {
        Position::default()
    }

    fn step(&self, position: &mut Position, actions: &[Column], row: usize) -> Outcome {
        let action = actions[0].values::<i32>()[row] as usize;
        let (next, won) = self.play(*position, action).expect("the mask allows the move");
        *position = next;
        let is_full = (next.mover | next.other).count_ones() as usize == self.lines.len();
        Outcome { reward: won.into(), terminated: won || is_full }
    }

    fn observe(&self, position: &Position, _: usize, timestep: &mut Timestep, row: usize) {
        for (cell, value) in timestep.observations[0].row_mut::<f32>(row).iter_mut().enumerate() {
            *value = (position.mover >> cell & 1) as f32 - (position.other >> cell & 1) as f32;
        }
        // A column is open as long as its top cell is.
        for (action, flag) in timestep.masks.row_mut::<u8>(row).iter_mut().enumerate() {
            *flag = u8::from((position.mover | position.other) >> action & 1 == 0);
        }
    }

    fn control(&self, timestep: &Timestep, row: usize, actions: &mut [Column]) {
        actions[0]
            .push(&[self.best_moves(timestep, row).first().map_or(ABSENT, |&best| best as i32)]);
    }

    fn best_moves(&self, timestep: &Timestep, row: usize) -> Vec<usize> {
        let cells = timestep.observations[0].row::<f32>(row).iter().rev();
        let [mover, other] = [1.0, -1.0].map(|side| {
            cells.clone().fold(0, |bits, value| bits << 1 | u64::from(value * side > 0.0))
        });
        self.best_from(Position { mover, other })
    }

    fn draw(&self, &Position { mover, other }: &Position, canvas: &mut Canvas) {
        let Shape { columns, rows, .. } = self.shape;
        let pixels = 180.0 / rows as f64;
        let [first, second] =
            if mover.count_ones() == other.count_ones() { [mover, other] } else { [other, mover] };
        canvas.block(SAND, [0.0; 2], [columns, rows].map(|side| pixels * side as f64 / 2.0));
        for cell in 0..columns * rows {
            let x = (cell % columns) as f64 - (columns - 1) as f64 / 2.0;
            let y = (rows - 1) as f64 / 2.0 - (cell / columns) as f64;
            let owner = [(first, BLUE), (second, ORANGE)]
                .into_iter()
                .find(|(pieces, _)| pieces >> cell & 1 == 1);
            canvas.disc(
                owner.map_or(PAPER, |(_, colour)| colour),
                [pixels * x, pixels * y],
                0.4 * pixels,
            );
        }
    }
}

impl Snapshot for Position {
    const WORDS: usize = 2;

    fn to_words(&self) -> Vec<u64> {
        vec![self.mover, self.other]
    }

    fn from_words(words: &[u64]) -> Option<Self> {
        let &[mover, other] = words else { return None };
        (mover & other == 0).then_some(Self { mover, other })
    }
}

#[cfg(test)]
mod tests {
    use std::collections::HashSet;

    use rand::RngExt;
    use understudy_common::random_stream;

    use super::*;

    fn board(shape: Shape, depth: usize) -> BoardGame {
        BoardGame::new(shape, Options { depth: Some(depth) }).unwrap()
    }

    fn after(board: &BoardGame, moves: &[usize]) -> Position {
        moves
            .iter()
            .fold(Position::default(), |position, &action| board.play(position, action).unwrap().0)
    }

    fn games(board: &BoardGame, position: Position, seen: &mut HashSet<Position>) -> usize {
        seen.insert(position);
        let moves = (0..9).filter_map(|action| board.play(position, action));
        let counts = moves.map(|(next, won)| {
            if won {
                seen.insert(next);
                1
            } else {
                games(board, next, seen)
            }
        });
        counts.sum::<usize>().max(1)
    }

    fn unpruned(board: &BoardGame, position: Position, action: usize, depth: usize) -> Option<i32> {
        let (next, won) = board.play(position, action)?;
        let replies = (0..7)
            .filter(|_| depth > 1)
            .filter_map(|reply| unpruned(board, next, reply, depth - 1));
        Some(if won { depth as i32 } else { -replies.max().unwrap_or(0) })
    }

    #[test]
    fn tic_tac_toe_has_its_known_counts_and_is_a_draw() {
        let board = board(TIC_TAC_TOE, 9);
        let mut seen = HashSet::new();
        assert_eq!((games(&board, Position::default(), &mut seen), seen.len()), (255_168, 5_478));
        assert!(
            (0..9).all(|action| board.negamax(Position::default(), action, 9, -9, 9) == Some(0))
        );
        assert_eq!(board.best_from(after(&board, &[0])), [4]);
    }

    #[test]
    fn each_depth_sees_just_so_far() {
        let boards = [1, 2, 4].map(|depth| board(CONNECT_FOUR, depth));
        assert_eq!(boards[0].lines.iter().map(Vec::len).sum::<usize>(), 4 * 69);
        let replies = |moves: &[usize]| {
            boards.each_ref().map(|board| board.best_from(after(board, moves)).len())
        };
        assert_eq!(replies(&[0, 1, 0, 1, 0, 1]), [1, 1, 1], "a win");
        assert_eq!(replies(&[0, 1, 0, 1, 0]), [7, 1, 1], "a threat");
        assert_eq!(replies(&[2, 2, 3]), [7, 7, 2], "two in an open row");
    }

    #[test]
    fn pruning_changes_no_value() {
        let board = board(CONNECT_FOUR, 4);
        let random = &mut random_stream(&[1]);
        let mut position = Position::default();
        for _ in 0..400 {
            let action = random.random_range(0..7);
            assert_eq!(
                board.negamax(position, action, 4, -9, 9),
                unpruned(&board, position, action, 4)
            );
            position = board.play(position, action).filter(|(_, won)| !won).unwrap_or_default().0;
        }
    }
}
