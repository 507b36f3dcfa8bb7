//! Observations and rendered frames of the arena.

use understudy_common::{BoxSpace, Column, DType, Space, Spaces};

use super::arena::{Arena, Kind, Position, SIZE, Unit, distance};
use super::mission::BEACON_REACH;
use super::{FUNCTIONS, Minigame};
use crate::canvas::{BLUE, Canvas, GREEN, INK, ORANGE};

/// The observation's columns, in the order of their names.
const SCREEN: usize = 0;
const TIME: usize = 1;
const UNIT_MASK: usize = 2;
const UNITS: usize = 3;
const KINDS: [Kind; 4] = [Kind::Marine, Kind::Roach, Kind::Beacon, Kind::Shard];
/// The upper bounds of a unit's alliance, health, shield, energy, owner, selection, x, y and
/// one-hot kind.
const HIGHEST: [f32; 12] = [4.0, 145.0, 1.0, 1.0, 16.0, 1.0, SIZE[0], SIZE[1], 1.0, 1.0, 1.0, 1.0];

/// A unit as read back from an observation.
pub(super) struct ObservedUnit {
    pub(super) slot: usize,
    pub(super) kind: Kind,
    pub(super) place: Position,
    pub(super) health: f32,
    pub(super) selected: bool,
}

pub(super) fn spaces(game: &Minigame) -> Spaces {
    let slots = game.mission.most_units();
    let side = game.screen_size;
    let shape = vec![slots, HIGHEST.len()];
    let low = vec![0.0; slots * HIGHEST.len()];
    let high = HIGHEST.repeat(slots);
    let parts = [
        ("screen", Space::bytes(&[3, side, side], u8::MAX)),
        ("time", Space::vector(&[0.0], &[1.0])),
    ];
    Spaces::structured(
        parts.map(|(name, part)| (name.to_owned(), part)).into(),
        BoxSpace { dtype: DType::F32, shape, low, high },
        &FUNCTIONS.map(|(_, takes)| takes),
        [side; 2],
    )
}

pub(super) fn show(game: &Minigame, arena: &Arena, time: f32, columns: &mut [Column], row: usize) {
    columns[TIME].row_mut(row)[0] = time;
    let flags = columns[UNIT_MASK].row_mut::<u8>(row).iter_mut().enumerate();
    flags.for_each(|(slot, flag)| *flag = u8::from(slot < arena.units.len()));
    let slots = columns[UNITS].row_mut::<f32>(row).as_chunks_mut().0;
    slots.fill([0.0; HIGHEST.len()]);
    slots.iter_mut().zip(&arena.units).for_each(|(slot, unit)| *slot = vector(unit));

    let screen = columns[SCREEN].row_mut::<u8>(row);
    let side = game.screen_size;
    screen.fill(0);
    for unit in &arena.units {
        let reach = if unit.kind == Kind::Beacon { BEACON_REACH } else { 0.0 };
        let [[left, top], [right, bottom]] =
            [-reach, reach].map(|shift| game.pixel(unit.place.map(|at| at + shift)));
        let is_ours = unit.kind == Kind::Marine;
        let shade = if is_ours && !unit.selected { 128 } else { u8::MAX };
        let health = (255.0 * unit.health / unit.kind.full_health()) as u8;
        for (x, y) in (left..=right).flat_map(|x| (top..=bottom).map(move |y| (x, y))) {
            if [x, y] == game.pixel(unit.place)
                || distance(game.centre([x, y]), unit.place) <= reach
            {
                for (plane, value) in [(usize::from(!is_ours), shade), (2, health)] {
                    let pixel = &mut screen[(plane * side + y) * side + x];
                    *pixel = value.max(*pixel);
                }
            }
        }
    }
}

/// Alliances and owners are numbered as in PySC2.
fn vector(unit: &Unit) -> [f32; HIGHEST.len()] {
    let (alliance, owner) = match unit.kind {
        Kind::Marine => (1.0, 1.0),
        Kind::Roach => (4.0, 2.0),
        Kind::Beacon | Kind::Shard => (3.0, 16.0),
    };
    let [x, y] = unit.place;
    let [marine, roach, beacon, shard] = KINDS.map(|kind| f32::from(kind == unit.kind));
    [
        alliance,
        unit.health,
        0.0,
        0.0,
        owner,
        unit.selected.into(),
        x,
        y,
        marine,
        roach,
        beacon,
        shard,
    ]
}

pub(super) fn read(columns: &[Column], row: usize) -> Vec<ObservedUnit> {
    let slots =
        columns[UNITS].row::<f32>(row).as_chunks::<{ HIGHEST.len() }>().0.iter().enumerate();
    let held = slots.filter(|(slot, _)| columns[UNIT_MASK].row::<u8>(row)[*slot] != 0);
    let seen = held.filter_map(|(slot, &[_, health, _, _, _, selected, x, y, kinds @ ..])| {
        let kind = KINDS[kinds.iter().position(|&flag| flag != 0.0)?];
        Some(ObservedUnit { slot, kind, place: [x, y], health, selected: selected != 0.0 })
    });
    seen.collect()
}

pub(super) fn draw(arena: &Arena, canvas: &mut Canvas) {
    const PIXELS: f64 = 12.0;
    for unit in arena.units.iter().rev() {
        let [x, y] = [0, 1].map(|axis| PIXELS * f64::from(unit.place[axis] - SIZE[axis] / 2.0));
        let (colour, radius) = match unit.kind {
            Kind::Marine => (BLUE, 0.4),
            Kind::Roach => (ORANGE, 0.6),
            Kind::Beacon => (GREEN, f64::from(BEACON_REACH)),
            Kind::Shard => (GREEN, 0.3),
        };
        if unit.selected {
            canvas.disc(INK, [x, -y], PIXELS * radius + 1.5);
        }
        let health = f64::from(unit.health / unit.kind.full_health());
        canvas.disc(colour, [x, -y], PIXELS * radius * (0.4 + 0.6 * health));
    }
}
