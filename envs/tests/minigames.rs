//! The minigames' rules, through their observations.

use understudy_common::{ABSENT, Column, Done};
use understudy_envs::{EnvError, EnvSpec, Environments};

const SELECT_UNIT: i32 = 2;
const ATTACK_UNIT: i32 = 3;
const SELECT_ARMY: i32 = 4;

fn start(id: &str, seed: u64) -> Box<dyn Environments> {
    let mut game = EnvSpec::named(id).open(1).unwrap();
    game.reset(&[(0, seed)]).unwrap();
    game
}

fn call(game: &mut dyn Environments, function: i32, slot: i32) -> Result<(), EnvError> {
    game.step(&[function, slot, ABSENT, ABSENT].map(|value| Column::new(1, vec![value])))
}

fn units(game: &dyn Environments) -> Vec<Vec<f32>> {
    let [.., flags, vectors] = &game.timestep().observations[..] else { panic!() };
    let slots = vectors.values::<f32>().chunks(12).zip(flags.values::<u8>());
    slots.filter(|(_, flag)| **flag == 1).map(|(vector, _)| vector.to_vec()).collect()
}

#[test]
fn orders_need_a_selection_and_selecting_a_stranger_clears_it() {
    let game = &mut *start("MoveToBeacon", 0);
    assert!(matches!(call(game, ATTACK_UNIT, 1), Err(EnvError::Forbidden { .. })));
    for (function, slot, ordering) in
        [(SELECT_ARMY, ABSENT, 1), (SELECT_UNIT, 1, 0), (SELECT_UNIT, 0, 1)]
    {
        call(game, function, slot).unwrap();
        assert_eq!(game.timestep().masks.values::<u8>(), [ordering, ordering, 1, ordering, 1, 1]);
    }
    let battle = &mut *start("DefeatRoaches", 0);
    assert!(matches!(call(battle, ATTACK_UNIT, 13), Err(EnvError::Forbidden { .. })));
}

#[test]
fn an_order_persists_and_a_reached_beacon_jumps_away() {
    let gap = |units: &[Vec<f32>]| (units[0][6] - units[1][6]).hypot(units[0][7] - units[1][7]);
    for seed in 0..50 {
        let game = &mut *start("MoveToBeacon", seed);
        let distance = gap(&units(game));
        let mut steps = 1;
        call(game, SELECT_ARMY, ABSENT).unwrap();
        call(game, ATTACK_UNIT, 1).unwrap();
        while game.timestep().rewards[0] == 0.0 {
            call(game, 5, ABSENT).unwrap();
            steps += 1;
        }
        assert!(distance >= 4.0 && gap(&units(game)) >= 5.0 - 1.125);
        assert_eq!(steps, ((distance - 1.5) / 1.125).ceil() as usize);
    }
}

#[test]
fn scores_account_for_every_unit() {
    for (id, seed) in ["CollectMineralShards", "DefeatRoaches"]
        .into_iter()
        .flat_map(|id| (0..5).map(move |seed| (id, seed)))
    {
        let mut game = start(id, seed);
        let mut script = EnvSpec::named(id).scripted().unwrap();
        let count = |game: &dyn Environments| {
            [8, 9, 11].map(|kind| units(game).iter().map(|unit| unit[kind]).sum::<f32>())
        };
        let mut refills = 0.0;
        let mut total = 0.0;
        while game.timestep().dones[0] == Done::No {
            let before = count(&*game);
            game.step(&script.act(game.timestep()).unwrap()).unwrap();
            let [marines, roaches, shards] = count(&*game);
            refills += f32::from(roaches > before[1] || shards > before[2]);
            total += game.timestep().rewards[0];
            let expected = match id {
                "DefeatRoaches" => {
                    10.0 * (4.0 * (refills + 1.0) - roaches) - (9.0 + 5.0 * refills - marines)
                }
                _ => 20.0 * (refills + 1.0) - shards,
            };
            assert_eq!(
                (total, game.timestep().dones[0] == Done::Terminated),
                (expected, marines == 0.0)
            );
        }
        assert!(refills >= 1.0);
    }
}
