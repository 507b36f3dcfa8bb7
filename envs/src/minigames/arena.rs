//! Units that walk and fight, tick by tick.

/// A position is measured in world units from the top left.
pub(super) type Position = [f32; 2];

pub(super) const SIZE: Position = [22.0, 16.0];
const TICKS_PER_SECOND: f32 = 16.0;
const STRIDE: f32 = 2.25 / TICKS_PER_SECOND;
/// How near an enemy must be for a unit to go after it unasked.
const AGGRO_RANGE: f32 = 6.0;

/// The type of a unit or pickup.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Kind {
    Marine,
    Roach,
    Beacon,
    Shard,
}

/// The command that a unit is carrying out.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Order {
    Idle,
    /// The unit walks there and ignores enemies.
    Move(Position),
    AttackMove(Position),
    /// The unit attacks the one with this id until that one dies.
    Attack(u32),
}

/// A marine, a roach or a pickup in the arena.
#[derive(Clone, Debug)]
pub(super) struct Unit {
    pub(super) id: u32,
    pub(super) kind: Kind,
    pub(super) place: Position,
    pub(super) health: f32,
    pub(super) selected: bool,
    pub(super) order: Order,
    /// Ticks until its weapon is ready.
    cooldown: u32,
}

/// Holds all units, and simulates their moves and fights.
#[derive(Clone, Debug, Default)]
pub(super) struct Arena {
    pub(super) units: Vec<Unit>,
    spawned: u32,
}

/// How one kind of unit attacks.
struct Weapon {
    damage: f32,
    period: u32,
    range: f32,
}

impl Kind {
    pub(super) fn full_health(self) -> f32 {
        match self {
            Self::Marine => 45.0,
            Self::Roach => 145.0,
            Self::Beacon | Self::Shard => 1.0,
        }
    }

    /// Returns the kind that this one fights, and its weapon, with damage counted after armour.
    fn weapon(self) -> Option<(Self, Weapon)> {
        const ROACH_ARMOUR: f32 = 1.0;
        match self {
            Self::Marine => {
                Some((Self::Roach, Weapon { damage: 6.0 - ROACH_ARMOUR, period: 14, range: 5.0 }))
            }
            Self::Roach => Some((Self::Marine, Weapon { damage: 16.0, period: 32, range: 4.0 })),
            Self::Beacon | Self::Shard => None,
        }
    }
}

impl Arena {
    pub(super) fn spawn(&mut self, kind: Kind, place: Position) {
        let id = self.spawned;
        let health = kind.full_health();
        self.spawned += 1;
        self.units.push(Unit {
            id,
            kind,
            place,
            health,
            selected: false,
            order: Order::Idle,
            cooldown: 0,
        });
    }

    pub(super) fn all(&self, kind: Kind) -> impl Iterator<Item = &Unit> + Clone {
        self.units.iter().filter(move |unit| unit.kind == kind)
    }

    /// Removes the units that `is_gone`, and counts them.
    pub(super) fn remove(&mut self, is_gone: impl Fn(&Unit) -> bool) -> usize {
        let before = self.units.len();
        self.units.retain(|unit| !is_gone(unit));
        before - self.units.len()
    }

    /// Every unit decides from the same state, and then all moves and hits land together. The dead
    /// stay until they are removed.
    pub(super) fn tick(&mut self) {
        let fighters = self.units.iter().enumerate().filter_map(|(index, unit)| {
            let (enemy, weapon) = unit.kind.weapon()?;
            Some((
                index,
                weapon,
                self.target_of(unit, enemy).map(|target| (target, self.units[target].place)),
            ))
        });
        for (index, weapon, target) in fighters.collect::<Vec<_>>() {
            let unit = &mut self.units[index];
            unit.cooldown = unit.cooldown.saturating_sub(1);
            match (target, unit.order) {
                (Some((_, place)), _) if distance(unit.place, place) > weapon.range => {
                    unit.walk(place)
                }
                (Some((target, _)), _) if unit.cooldown == 0 => {
                    unit.cooldown = weapon.period;
                    self.units[target].health -= weapon.damage;
                }
                (Some(_), _) => {}
                (None, Order::Move(goal) | Order::AttackMove(goal)) if unit.place != goal => {
                    unit.walk(goal)
                }
                (None, _) => unit.order = Order::Idle,
            }
        }
    }

    fn target_of(&self, unit: &Unit, enemy: Kind) -> Option<usize> {
        let mut enemies = self.units.iter().enumerate().filter(|(_, other)| other.kind == enemy);
        match unit.order {
            Order::Move(_) => None,
            Order::Attack(id) => enemies.find(|(_, other)| other.id == id).map(|(index, _)| index),
            Order::Idle | Order::AttackMove(_) => enemies
                .map(|(index, other)| (index, distance(unit.place, other.place)))
                .filter(|&(_, distance)| distance <= AGGRO_RANGE)
                .min_by(|a, b| a.1.total_cmp(&b.1))
                .map(|(index, _)| index),
        }
    }
}

impl Unit {
    fn walk(&mut self, goal: Position) {
        let share = STRIDE / distance(self.place, goal);
        let ahead = [0, 1].map(|axis| self.place[axis] + share * (goal[axis] - self.place[axis]));
        self.place = if share < 1.0 { ahead } else { goal };
    }
}

pub(super) fn distance([x0, y0]: Position, [x1, y1]: Position) -> f32 {
    ((x0 - x1).powi(2) + (y0 - y1).powi(2)).sqrt()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn duel(gap: f32, order: Order) -> Arena {
        let mut arena = Arena::default();
        arena.spawn(Kind::Marine, [1.0, 1.0]);
        arena.spawn(Kind::Roach, [1.0 + gap, 1.0]);
        arena.units[0].order = order;
        arena
    }

    #[test]
    fn weapons_fire_at_their_own_pace_and_armour_counts() {
        let mut arena = duel(3.0, Order::Idle);
        (0..33).for_each(|_| arena.tick());
        assert_eq!(
            [arena.units[0].health, arena.units[1].health],
            [45.0 - 2.0 * 16.0, 145.0 - 3.0 * 5.0]
        );
    }

    #[test]
    fn a_move_ignores_enemies_and_an_attack_move_does_not() {
        let goal = [10.0, 1.0];
        let [mut moving, mut attacking] =
            [Order::Move(goal), Order::AttackMove(goal)].map(|order| duel(4.5, order));
        for _ in 0..16 {
            moving.tick();
            attacking.tick();
        }
        assert_eq!((moving.units[0].place, moving.units[1].health), ([3.25, 1.0], 145.0));
        assert_eq!((attacking.units[0].place, attacking.units[1].health), ([1.0, 1.0], 135.0));
    }

    #[test]
    fn only_an_order_sends_a_unit_after_a_distant_enemy() {
        let [mut idle, mut sent] = [Order::Idle, Order::Attack(1)].map(|order| duel(9.0, order));
        for _ in 0..40 {
            idle.tick();
            sent.tick();
        }
        assert!(idle.units[0].place == [1.0, 1.0] && sent.units[1].health < 145.0);
    }
}
