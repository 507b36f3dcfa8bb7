//! One kitchen's state, and what a joint action does to it.

use super::layout::{Cell, DIRECTIONS, Layout, MAX_CELLS, Tile};

pub(super) const STAY: usize = 4;
pub(super) const INTERACT: usize = 5;
pub(super) const FULL: u8 = 3;
pub(super) const COOKING_STEPS: u8 = 20;
const SOUP_REWARD: f64 = 20.0;
/// The shaped rewards.
const ONION_SHAPING: f32 = 3.0;
const DISH_SHAPING: f32 = 3.0;
const SOUP_SHAPING: f32 = 5.0;

/// Something that a cook holds, or that lies on a counter or in a pot.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Item {
    Onion,
    Dish,
    /// A soup's cooking time is `None` until its pot is started.
    Soup {
        onions: u8,
        left: Option<u8>,
    },
}

/// One player's position, direction and held item.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) struct Cook {
    pub(super) cell: Cell,
    pub(super) facing: usize,
    pub(super) held: Option<Item>,
}

/// The state of one episode.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Kitchen {
    pub(super) cooks: [Cook; 2],
    /// What lies on each counter and in each pot.
    pub(super) items: [Option<Item>; MAX_CELLS],
    /// The shaped reward that each cook earned in the last step.
    pub(super) shaped: [f32; 2],
}

impl Kitchen {
    pub(super) fn new(starts: [Cell; 2]) -> Self {
        Self {
            cooks: starts.map(|cell| Cook { cell, facing: 0, held: None }),
            items: [None; MAX_CELLS],
            shaped: [0.0; 2],
        }
    }

    /// Returns the team's reward. Without `auto_start`, a cook starts a pot with empty hands.
    pub(super) fn step(&mut self, layout: &Layout, actions: [usize; 2], auto_start: bool) -> f64 {
        let is_promising = |&pot: &Cell| {
            !matches!(self.items[pot], None | Some(Item::Soup { onions: FULL, left: None }))
        };
        let promising_pots = layout.all(Tile::Pot).filter(is_promising).count();
        self.shaped = [0.0; 2];
        let busy = (0..2).filter(|&seat| actions[seat] == INTERACT);
        let reward = busy.fold(0.0, |reward, seat| {
            reward + self.interact(layout, seat, promising_pots, auto_start)
        });

        let cells = layout.after_both(self.cooks.map(|cook| cook.cell), actions);
        for ((cook, cell), action) in self.cooks.iter_mut().zip(cells).zip(actions) {
            cook.cell = cell;
            if DIRECTIONS.contains(&action) {
                cook.facing = action;
            }
        }
        for pot in layout.all(Tile::Pot) {
            if let Some(Item::Soup { onions, left }) = &mut self.items[pot] {
                let started = left.or((auto_start && *onions == FULL).then_some(COOKING_STEPS));
                *left = started.map(|left| left.saturating_sub(1));
            }
        }
        reward
    }

    fn interact(
        &mut self,
        layout: &Layout,
        seat: usize,
        promising_pots: usize,
        auto_start: bool,
    ) -> f64 {
        let Cook { cell, facing, held } = self.cooks[seat];
        let faced = layout.beside(cell, facing);
        let idle = |onions| Some(Item::Soup { onions, left: None });
        let mut reward = 0.0;
        (self.cooks[seat].held, self.items[faced], self.shaped[seat]) =
            match (layout.tiles[faced], held, self.items[faced]) {
                (Tile::Counter, None, lying) | (Tile::Counter, _, lying @ None) => {
                    (lying, held, 0.0)
                }
                (Tile::Onions, None, _) => (Some(Item::Onion), None, 0.0),
                (Tile::Dishes, None, _) => {
                    let in_hands =
                        self.cooks.iter().filter(|cook| cook.held == Some(Item::Dish)).count();
                    let is_useful =
                        !self.items.contains(&Some(Item::Dish)) && in_hands < promising_pots;
                    (Some(Item::Dish), None, if is_useful { DISH_SHAPING } else { 0.0 })
                }
                (Tile::Pot, Some(Item::Onion), None) => (None, idle(1), ONION_SHAPING),
                (
                    Tile::Pot,
                    Some(Item::Onion),
                    Some(Item::Soup { onions: onions @ ..FULL, left: None }),
                ) => (None, idle(onions + 1), ONION_SHAPING),
                (Tile::Pot, None, Some(Item::Soup { onions, left: None })) if !auto_start => {
                    (None, Some(Item::Soup { onions, left: Some(COOKING_STEPS) }), 0.0)
                }
                (Tile::Pot, Some(Item::Dish), ready @ Some(Item::Soup { left: Some(0), .. })) => {
                    (ready, None, SOUP_SHAPING)
                }
                (Tile::Hatch, Some(Item::Soup { onions, .. }), _) => {
                    reward = if onions == FULL { SOUP_REWARD } else { 0.0 };
                    (None, None, 0.0)
                }
                (_, held, lying) => (held, lying, 0.0),
            };
        reward
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::overcooked::LAYOUTS;

    /// Seat 0 of the cramped room follows the letters, while seat 1 stays. Gives both kinds of reward.
    fn play(kitchen: &mut Kitchen, moves: &str, auto_start: bool) -> (f64, f32) {
        let layout = Layout::new(LAYOUTS[0]);
        moves.chars().fold((0.0, 0.0), |(sparse, shaped), letter| {
            let reward = kitchen.step(&layout, ["nsew.i".find(letter).unwrap(), STAY], auto_start);
            (sparse + reward, shaped + kitchen.shaped[0])
        })
    }

    #[test]
    fn a_soup_is_ready_twenty_steps_after_its_third_onion() {
        let mut kitchen = Kitchen::new(Layout::new(LAYOUTS[0]).starts);
        assert_eq!(play(&mut kitchen, "nwieniwieniwieni", true), (0.0, 9.0));
        assert_eq!(play(&mut kitchen, "wsinen............i", true), (0.0, 3.0));
        assert_eq!(play(&mut kitchen, "i", true), (0.0, 5.0));
        assert_eq!(play(&mut kitchen, "sesi", true), (20.0, 0.0));
    }

    #[test]
    fn a_pot_started_by_hand_may_hold_a_worthless_soup() {
        let mut kitchen = Kitchen::new(Layout::new(LAYOUTS[0]).starts);
        assert_eq!(
            play(&mut kitchen, "si", false).1,
            0.0,
            "a dish is useless with no soup under way"
        );
        let mut kitchen = Kitchen::new(Layout::new(LAYOUTS[0]).starts);
        assert_eq!(play(&mut kitchen, "nwieniiwsinen.............isesi", false), (0.0, 11.0));
        assert_eq!(kitchen.cooks[0].held, None);
    }

    #[test]
    fn cooks_turn_but_neither_meet_nor_swap_and_may_follow() {
        let layout = Layout::new(LAYOUTS[0]);
        let after = |cells, actions| {
            let mut kitchen = Kitchen::new(cells);
            kitchen.step(&layout, actions, true);
            kitchen.cooks.map(|cook| (cook.cell, cook.facing))
        };
        assert_eq!(after([6, 8], [2, 3]), [(6, 2), (8, 3)]);
        assert_eq!(after([6, 7], [2, 3]), [(6, 2), (7, 3)]);
        assert_eq!(after([6, 7], [2, 2]), [(7, 2), (8, 2)]);
    }
}
