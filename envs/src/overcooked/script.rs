//! A scripted cook. It plans for both cooks as if its partner were scripted too, and plays its part.

use std::collections::VecDeque;

use super::kitchen::{Cook, FULL, INTERACT, Item, Kitchen, STAY};
use super::layout::{Cell, DIRECTIONS, Layout, MAX_CELLS, Tile};

/// The cells that a cook should interact with next.
struct Subgoal {
    targets: Vec<Cell>,
    /// Whether interacting there would do anything yet.
    is_ready: bool,
}

/// Chooses the action of the cook in seat 0.
pub(super) fn act(layout: &Layout, mut kitchen: Kitchen) -> usize {
    // Both cooks must break ties alike, and neither knows its seat.
    let own = usize::from(kitchen.cooks[0].cell > kitchen.cooks[1].cell);
    kitchen.cooks.swap(0, own);
    let subgoals = [0, 1].map(|cook| subgoal(layout, &kitchen, cook));
    let cells = kitchen.cooks.map(|cook| cook.cell);
    let in_place = [0, 1].map(|cook| {
        let Cook { cell, facing, .. } = kitchen.cooks[cook];
        let Subgoal { targets, is_ready } = &subgoals[cook];
        let mut ways = [facing].into_iter().chain(DIRECTIONS).filter(|_| *is_ready);
        ways.find(|&way| targets.contains(&layout.beside(cell, way)))
            .map(|way| if way == facing { INTERACT } else { way })
    });
    let steps = steps_to_progress(layout, &subgoals);
    let remaining = |cook: usize, cell: Cell| {
        let costs = subgoals[cook]
            .targets
            .iter()
            .flat_map(|&target| DIRECTIONS.flat_map(move |way| layout.cost(cell, way, target)));
        costs.min().unwrap_or(0)
    };
    let options =
        |cook: usize| in_place[cook].map_or(vec![STAY, 0, 1, 2, 3], |action| vec![action]);
    let joint = options(0)
        .into_iter()
        .flat_map(|first| options(1).into_iter().map(move |second| [first, second]));
    let best = joint.min_by_key(|&actions| {
        let [first, second] = layout.after_both(cells, actions);
        (steps[first][second], remaining(0, first) + remaining(1, second))
    });
    best.map_or(STAY, |actions| actions[own])
}

fn subgoal(layout: &Layout, kitchen: &Kitchen, cook: usize) -> Subgoal {
    let [own, partner] = [kitchen.cooks[cook], kitchen.cooks[1 - cook]];
    let within = |cook: Cook, tile| {
        layout.all(tile).filter(move |&cell| layout.cost(cook.cell, 0, cell).is_some())
    };
    let go_to = |targets: Vec<Cell>| Subgoal { is_ready: !targets.is_empty(), targets };
    let holding = |cook: Cook, item| {
        Vec::from_iter(within(cook, Tile::Counter).filter(|&cell| kitchen.items[cell] == item))
    };
    let pots = |test: fn(u8, Option<u8>) -> bool| {
        Vec::from_iter(layout.all(Tile::Pot).filter(|&pot| match kitchen.items[pot] {
            Some(Item::Soup { onions, left }) => test(onions, left),
            _ => test(0, None),
        }))
    };
    let open = pots(|onions, left| onions < FULL && left.is_none());
    let started = pots(|_, left| left.is_some());
    let mut shared = holding(own, None);
    shared.retain(|cell| holding(partner, None).contains(cell));
    let has_pots = within(own, Tile::Pot).next().is_some();
    match own.held {
        Some(Item::Soup { .. }) => go_to(within(own, Tile::Hatch).collect()),
        Some(_) if !has_pots => go_to(shared),
        Some(Item::Dish) => match pots(|_, left| left == Some(0)) {
            ready if !ready.is_empty() => go_to(ready),
            _ if started.is_empty() => go_to(holding(own, None)),
            _ => Subgoal { targets: started, is_ready: false },
        },
        Some(Item::Onion) => {
            let fullest = open
                .iter()
                .max_by_key(|&&pot| matches!(kitchen.items[pot], Some(Item::Soup { .. })));
            match fullest {
                Some(&pot) => go_to(vec![pot]),
                // Somebody must have a hand free for a dish.
                None if partner.held == Some(Item::Onion) && cook == 0 => go_to(holding(own, None)),
                None => Subgoal { targets: started, is_ready: false },
            }
        }
        None => {
            let unstarted = pots(|onions, left| onions >= FULL && left.is_none());
            if has_pots && !unstarted.is_empty() {
                return go_to(unstarted);
            }
            let passed = |item| if has_pots { 0 } else { holding(partner, Some(item)).len() };
            let dishes = usize::from(partner.held == Some(Item::Dish)) + passed(Item::Dish);
            let (item, supply) = if started.len() > dishes {
                (Item::Dish, Tile::Dishes)
            } else {
                (Item::Onion, Tile::Onions)
            };
            let mut sources = Vec::from_iter(within(own, supply));
            if has_pots {
                sources.extend(holding(own, Some(item)));
            } else if passed(item) > 0 {
                sources.clear();
            }
            go_to(sources)
        }
    }
}

/// Finds, for each pair of cells, the fewest joint moves until a cook stands beside a target that
/// is ready.
fn steps_to_progress(layout: &Layout, subgoals: &[Subgoal; 2]) -> [[u8; MAX_CELLS]; MAX_CELLS] {
    let mut steps = [[u8::MAX; MAX_CELLS]; MAX_CELLS];
    let mut frontier = VecDeque::new();
    let has_arrived = |subgoal: &Subgoal, cell| {
        subgoal.is_ready
            && DIRECTIONS.into_iter().any(|way| subgoal.targets.contains(&layout.beside(cell, way)))
    };
    for first in layout.all(Tile::Floor) {
        for second in layout.all(Tile::Floor).filter(|&second| second != first) {
            if has_arrived(&subgoals[0], first) || has_arrived(&subgoals[1], second) {
                steps[first][second] = 0;
                frontier.push_back([first, second]);
            }
        }
    }
    // Every move can be undone, so searching outwards from the goals finds the ways to them.
    while let Some(cells) = frontier.pop_front() {
        for actions in (0..=STAY).flat_map(|first| (0..=STAY).map(move |second| [first, second])) {
            let [first, second] = layout.after_both(cells, actions);
            if steps[first][second] == u8::MAX {
                steps[first][second] = steps[cells[0]][cells[1]] + 1;
                frontier.push_back([first, second]);
            }
        }
    }
    steps
}
