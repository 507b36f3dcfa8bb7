//! The scripted controllers, on the seeds that scores are measured on.

use understudy_common::Done;
use understudy_envs::EnvSpec;

#[test]
fn every_controller_is_an_expert() {
    let floors = [
        ("CartPole-v1", 500.0),
        ("Pendulum-v1", -160.0),
        ("Acrobot-v1", -95.0),
        ("MountainCar-v0", -130.0),
        ("MountainCarContinuous-v0", 93.0),
        ("Maze", 0.85),
        ("Breakout", 300.0),
        ("TicTacToe", 0.0),
        ("ConnectFour", 0.0),
        ("MoveToBeacon", 24.0),
        ("CollectMineralShards", 70.0),
        ("DefeatRoaches", 65.0),
        ("Overcooked/cramped_room", 240.0),
        ("Overcooked/asymmetric_advantages", 260.0),
        ("Overcooked/coordination_ring", 260.0),
        ("Overcooked/forced_coordination", 160.0),
        ("Overcooked/counter_circuit", 200.0),
    ];
    assert!(understudy_envs::catalog().iter().map(|entry| entry.id).eq(floors.map(|(id, _)| id)));
    for (id, floor) in floors {
        let mean = (1000..1020).map(|seed| play(id, seed).0).sum::<f64>() / 20.0;
        assert!(mean >= floor, "{id} returns {mean}");
    }
}

#[test]
fn a_balanced_pole_meets_the_time_limit() {
    assert_eq!(play("CartPole-v1", 0), (500.0, Done::Truncated));
}

/// The return of one episode, and how it ended.
fn play(id: &str, seed: u64) -> (f64, Done) {
    let mut environments = EnvSpec::named(id).open(1).unwrap();
    let mut controller = EnvSpec::named(id).scripted().unwrap();
    environments.reset(&[(0, seed)]).unwrap();
    let mut total = 0.0;
    while environments.timestep().dones[0] == Done::No {
        let actions = controller.act(environments.timestep()).unwrap();
        environments.step(&actions).unwrap();
        total += f64::from(environments.timestep().rewards[0]);
    }
    (total, environments.timestep().dones[0])
}
