//! What each cook sees. `bench/overcooked.py` holds the same to the reference package.

use understudy_common::Column;
use understudy_envs::{EnvSpec, Environments};

/// Seat 0 of the cramped room follows the letters, while seat 1 stays.
fn after(moves: &str) -> Box<dyn Environments> {
    let spec = EnvSpec {
        kwargs: r#"{"max_episode_steps": 50}"#.into(),
        ..EnvSpec::named("Overcooked/cramped_room")
    };
    let mut kitchen = spec.open(1).unwrap();
    kitchen.reset(&[(0, 0)]).unwrap();
    for letter in moves.chars() {
        kitchen.step(&[Column::new(1, vec!["nsew.i".find(letter).unwrap() as i32, 4])]).unwrap();
    }
    kitchen
}

#[test]
fn planes_show_each_seat_as_the_first_cook_and_a_pot_as_it_cooks() {
    let marks = |kitchen: &dyn Environments, seat: usize, [x, y]: [usize; 2]| {
        let planes = &kitchen.timestep().observations[1].row::<u8>(seat)[(x * 4 + y) * 26..][..26];
        Vec::from_iter(planes.iter().copied().enumerate().filter(|&(_, value)| value > 0))
    };
    let carrying = &*after("nwieniwi");
    assert_eq!(marks(carrying, 0, [1, 1]), [(0, 1), (5, 1), (23, 1)]);
    assert_eq!(marks(carrying, 1, [1, 1]), [(1, 1), (9, 1), (23, 1)]);
    assert_eq!(marks(carrying, 0, [2, 0]), [(10, 1), (16, 1)]);
    let cooking = &*after("nwieniwieniwieni");
    assert_eq!(marks(cooking, 1, [2, 0]), [(10, 1), (18, 3), (20, 19), (25, 1)]);
    assert_eq!(cooking.timestep().shaped_rewards, [3.0, 0.0]);
}

#[test]
fn features_have_their_known_values() {
    let kitchen = after("nwieniwieniwieni");
    let [own, partner] = [0, 1].map(|seat| kitchen.timestep().observations[0].row::<f32>(seat));
    let cook = [1, 0, 0, 0, 0, 0, 0, 0, -2, 0, 0, 0, -1, 2, 0, 0, 0, 0, 1, 2, 0, 0];
    let block = [&cook[..], &[1, 0, 1, 1, 0, 3, 0, 19, 0, -1], &[0; 10], &[1, 0, 0, 0]].concat();
    assert!(own[..46].iter().copied().eq(block.into_iter().map(|value| value as f32)), "{own:?}");
    assert!(own[..46] == partner[46..92] && own[92..] == [1.0, 0.0, 2.0, 1.0]);
}
