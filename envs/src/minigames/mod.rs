//! Stand-ins for three StarCraft II minigames. Their scores say nothing of the real game's.

mod arena;
mod mission;
mod view;

use serde::Deserialize;
use understudy_common::{ABSENT, Argument, Column, Spaces};

use self::arena::{Kind, Order, Position, SIZE, distance};
use self::mission::Battle;
pub(crate) use self::mission::Mission;
use self::view::ObservedUnit;
use crate::Timestep;
use crate::canvas::Canvas;
use crate::numpy_random::NumpyRandom;
use crate::rules::{Outcome, Rules, Snapshot};

const STEPS: usize = 240;
const TICKS_PER_STEP: usize = 8;
const SCREEN_SIZES: std::ops::RangeInclusive<usize> = 16..=256;

/// The functions of the structured action, in the order of their ids.
#[derive(Clone, Copy)]
enum Function {
    AttackPoint,
    MovePoint,
    SelectUnit,
    AttackUnit,
    SelectArmy,
    NoOp,
}

const FUNCTIONS: [(Function, Argument); 6] = [
    (Function::AttackPoint, Argument::Point),
    (Function::MovePoint, Argument::Point),
    (Function::SelectUnit, Argument::Unit),
    (Function::AttackUnit, Argument::Unit),
    (Function::SelectArmy, Argument::Nothing),
    (Function::NoOp, Argument::Nothing),
];

/// The rules of one minigame at one screen size.
#[derive(Clone)]
pub(crate) struct Minigame {
    mission: Mission,
    screen_size: usize,
}

/// The `env_kwargs` of a minigame.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Options {
    screen_size: Option<usize>,
}

impl Minigame {
    pub(crate) fn new(mission: Mission, options: Options) -> Result<Self, String> {
        let screen_size = options.screen_size.unwrap_or(24);
        if !SCREEN_SIZES.contains(&screen_size) {
            return Err(format!(
                "`screen_size` must be from {} to {}",
                SCREEN_SIZES.start(),
                SCREEN_SIZES.end()
            ));
        }
        Ok(Self { mission, screen_size })
    }

    fn pixel(&self, place: Position) -> [usize; 2] {
        let last = self.screen_size - 1;
        [0, 1].map(|axis| last.min((place[axis] / SIZE[axis] * self.screen_size as f32) as usize))
    }

    fn centre(&self, pixel: [usize; 2]) -> Position {
        [0, 1].map(|axis| (pixel[axis] as f32 + 0.5) * SIZE[axis] / self.screen_size as f32)
    }

    /// Selects the army, and then goes to the beacon or the nearest shard, or shoots the weakest roach.
    fn script(&self, units: &[ObservedUnit]) -> (Function, Option<usize>, Option<[usize; 2]>) {
        let (army, targets): (Vec<_>, Vec<_>) =
            units.iter().partition(|unit| unit.kind == Kind::Marine);
        if army.iter().any(|marine| !marine.selected) {
            return (Function::SelectArmy, None, None);
        }
        let cost = |target: &ObservedUnit| {
            army.iter().map(|marine| distance(marine.place, target.place)).sum::<f32>()
        };
        let best = targets
            .into_iter()
            .min_by(|a, b| a.health.total_cmp(&b.health).then(cost(a).total_cmp(&cost(b))));
        match best.filter(|_| !army.is_empty()) {
            Some(roach) if roach.kind == Kind::Roach => {
                (Function::AttackUnit, Some(roach.slot), None)
            }
            Some(target) => (Function::MovePoint, None, Some(self.pixel(target.place))),
            None => (Function::NoOp, None, None),
        }
    }
}

impl Function {
    fn is_order(self) -> bool {
        matches!(self, Self::AttackPoint | Self::MovePoint | Self::AttackUnit)
    }
}

impl Snapshot for Battle {}

impl Rules for Minigame {
    const FRAME_SECONDS: f64 = 0.1;
    type State = Battle;

    fn spaces(&self) -> Spaces {
        view::spaces(self)
    }

    fn max_steps(&self) -> usize {
        STEPS
    }

    fn start(&self, random: NumpyRandom) -> Battle {
        Battle::start(self.mission, random)
    }

    fn step(&self, battle: &mut Battle, actions: &[Column], row: usize) -> Outcome {
        let [function, slot, x, y] =
            [0, 1, 2, 3].map(|part| actions[part].values::<i32>()[row] as usize);
        let units = &mut battle.arena.units;
        let function = FUNCTIONS[function].0;
        let order = match function {
            Function::AttackPoint => Some(Order::AttackMove(self.centre([x, y]))),
            Function::MovePoint => Some(Order::Move(self.centre([x, y]))),
            Function::AttackUnit if units[slot].kind == Kind::Roach => {
                Some(Order::Attack(units[slot].id))
            }
            Function::AttackUnit => Some(Order::Move(units[slot].place)),
            Function::SelectUnit | Function::SelectArmy | Function::NoOp => None,
        };
        for (index, marine) in
            units.iter_mut().enumerate().filter(|(_, unit)| unit.kind == Kind::Marine)
        {
            match function {
                Function::SelectUnit => marine.selected = index == slot,
                Function::SelectArmy => marine.selected = true,
                _ => marine.order = order.filter(|_| marine.selected).unwrap_or(marine.order),
            }
        }
        let reward = (0..TICKS_PER_STEP).map(|_| battle.tick()).sum();
        Outcome { reward, terminated: battle.is_lost() }
    }

    fn observe(&self, battle: &Battle, steps: usize, timestep: &mut Timestep, row: usize) {
        view::show(
            self,
            &battle.arena,
            steps as f32 / STEPS as f32,
            &mut timestep.observations,
            row,
        );
        let has_selection = battle.arena.units.iter().any(|unit| unit.selected);
        let legal = FUNCTIONS.map(|(function, _)| u8::from(has_selection || !function.is_order()));
        timestep.masks.row_mut(row).copy_from_slice(&legal);
    }

    fn control(&self, timestep: &Timestep, row: usize, actions: &mut [Column]) {
        let (function, slot, point) = self.script(&view::read(&timestep.observations, row));
        let call = [Some(function as usize), slot, point.map(|[x, _]| x), point.map(|[_, y]| y)];
        for (part, value) in actions.iter_mut().zip(call) {
            part.push(&[value.map_or(ABSENT, |value| value as i32)]);
        }
    }

    fn draw(&self, battle: &Battle, canvas: &mut Canvas) {
        view::draw(&battle.arena, canvas);
    }
}
