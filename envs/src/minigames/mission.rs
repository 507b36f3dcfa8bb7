//! How each minigame starts, scores and refills its arena.

use super::arena::{Arena, Kind, Order, Position, SIZE, distance};
use crate::numpy_random::NumpyRandom;

pub(super) const BEACON_REACH: f32 = 1.5;
const SHARD_REACH: f32 = 0.75;
const SHARDS: usize = 20;
const ROACHES: usize = 4;
/// Reinforcements stop here, so that the unit list has a bound.
const MAX_MARINES: usize = 28;
/// The distance from a side of the arena to the column of units that starts there.
const MARGIN: f32 = 4.0;

/// Which of the three minigames is played.
#[derive(Clone, Copy)]
pub(crate) enum Mission {
    Beacon,
    Shards,
    Roaches,
}

/// The state of one episode.
pub(crate) struct Battle {
    pub(super) arena: Arena,
    mission: Mission,
    random: NumpyRandom,
}

impl Mission {
    pub(super) fn most_units(self) -> usize {
        match self {
            Self::Beacon => 2,
            Self::Shards => 2 + SHARDS,
            Self::Roaches => MAX_MARINES + ROACHES,
        }
    }
}

impl Battle {
    pub(super) fn start(mission: Mission, random: NumpyRandom) -> Self {
        let mut battle = Self { arena: Arena::default(), mission, random };
        match mission {
            Mission::Beacon => {
                battle.scatter(Kind::Marine, 1, 0.0);
                battle.scatter(Kind::Beacon, 1, 4.0);
            }
            Mission::Shards => {
                battle.scatter(Kind::Marine, 2, 0.0);
                battle.scatter(Kind::Shard, SHARDS, 2.0);
            }
            Mission::Roaches => battle.line_up(9),
        }
        battle
    }

    pub(super) fn is_lost(&self) -> bool {
        self.arena.all(Kind::Marine).next().is_none()
    }

    /// Advances the battle by one tick, and returns the reward.
    pub(super) fn tick(&mut self) -> f64 {
        self.arena.tick();
        match self.mission {
            Mission::Beacon => self.collect(Kind::Beacon, BEACON_REACH, 1, 5.0),
            Mission::Shards => self.collect(Kind::Shard, SHARD_REACH, SHARDS, 2.0),
            Mission::Roaches => {
                let [killed, lost] = [Kind::Roach, Kind::Marine]
                    .map(|kind| self.arena.remove(|unit| unit.kind == kind && unit.health <= 0.0));
                if !self.is_lost() && self.arena.all(Kind::Roach).next().is_none() {
                    self.line_up(5);
                }
                10.0 * killed as f64 - lost as f64
            }
        }
    }

    /// Counts what marines have reached, and scatters `refill` more once all are taken.
    fn collect(&mut self, kind: Kind, reach: f32, refill: usize, clearance: f32) -> f64 {
        let marines: Vec<Position> =
            self.arena.all(Kind::Marine).map(|marine| marine.place).collect();
        let is_reached = |place| marines.iter().any(|&marine| distance(marine, place) <= reach);
        let taken = self.arena.remove(|unit| unit.kind == kind && is_reached(unit.place));
        if self.arena.all(kind).next().is_none() {
            self.scatter(kind, refill, clearance);
        }
        taken as f64
    }

    /// Places units at random, but at least `clearance` from every marine.
    fn scatter(&mut self, kind: Kind, count: usize, clearance: f32) {
        let wanted = self.arena.units.len() + count;
        while self.arena.units.len() < wanted {
            let place = SIZE.map(|side| self.random.uniform(0.0, side.into()) as f32);
            if self.arena.all(Kind::Marine).all(|marine| distance(marine.place, place) >= clearance)
            {
                self.arena.spawn(kind, place);
            }
        }
    }

    /// Adds selected marines and new roaches, and puts the two sides in opposite columns.
    fn line_up(&mut self, recruits: usize) {
        let veterans = self.arena.units.len();
        (veterans..MAX_MARINES.min(veterans + recruits))
            .for_each(|_| self.arena.spawn(Kind::Marine, [0.0; 2]));
        self.arena.units[veterans..].iter_mut().for_each(|recruit| recruit.selected = true);
        let marines = self.arena.units.len();
        (0..ROACHES).for_each(|_| self.arena.spawn(Kind::Roach, [0.0; 2]));
        let ours = if self.random.uniform(0.0, 1.0) < 0.5 { MARGIN } else { SIZE[0] - MARGIN };
        let (army, swarm) = self.arena.units.split_at_mut(marines);
        for (column, x) in [(army, ours), (swarm, SIZE[0] - ours)] {
            let count = column.len() as f32;
            let spacing = (SIZE[1] / count).min(1.0);
            for (rank, unit) in column.iter_mut().enumerate() {
                unit.place = [x, SIZE[1] / 2.0 + spacing * (rank as f32 - (count - 1.0) / 2.0)];
                unit.order = Order::Idle;
            }
        }
    }
}
