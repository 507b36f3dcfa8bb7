//! What the built-in environments draw.

use std::collections::BTreeSet;

use understudy_common::Done;
use understudy_envs::{EnvSpec, Picture, catalog};

#[test]
fn every_built_in_draws_its_motion_in_few_colours() {
    for entry in catalog() {
        let mut envs = EnvSpec::named(entry.id).open_rendered().unwrap();
        let mut controller = EnvSpec::named(entry.id).scripted().unwrap();
        envs.reset(&[(0, 1)]).unwrap();
        let first = envs.draw().unwrap();
        for _ in 0..30 {
            if envs.timestep().dones[0] == Done::No {
                envs.step(&controller.act(envs.timestep()).unwrap()).unwrap();
            }
        }
        let Picture { width, height, rgb, .. } = envs.draw().unwrap();
        assert_eq!(rgb.len(), 3 * width * height);
        assert!(rgb != first.rgb, "{} stands still", entry.id);
        assert!((3..=6).contains(&rgb.chunks(3).collect::<BTreeSet<_>>().len()), "{}", entry.id);
    }
}
