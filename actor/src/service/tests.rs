use std::thread;

use understudy_common::message::Weights;
use understudy_common::{Algorithm, Column, Spaces};
use understudy_envs::{EnvError, Environments, Picture, Timestep};
use understudy_replay::Server;

use super::*;

/// An environment that panics, or never returns, at its hundredth step.
struct Faulty<const PANICS: bool> {
    inner: Box<dyn Environments>,
    steps: usize,
}

impl<const PANICS: bool> Faulty<PANICS> {
    fn open(env_spec: &EnvSpec, count: usize) -> Result<Box<dyn Environments>, EnvError> {
        Ok(Box::new(Self { inner: env_spec.open(count)?, steps: 0 }))
    }
}

impl<const PANICS: bool> Environments for Faulty<PANICS> {
    fn spaces(&self) -> &Spaces {
        self.inner.spaces()
    }

    fn reset(&mut self, starts: &[(usize, u64)]) -> Result<(), EnvError> {
        self.inner.reset(starts)
    }

    fn step_only(&mut self, envs: &[usize], actions: &[Column]) -> Result<(), EnvError> {
        self.steps += 1;
        if self.steps == 100 {
            assert!(!PANICS, "the simulator broke");
            loop {
                thread::park();
            }
        }
        self.inner.step_only(envs, actions)
    }

    fn draw(&mut self) -> Result<Picture, EnvError> {
        self.inner.draw()
    }

    fn timestep(&self) -> &Timestep {
        self.inner.timestep()
    }
}

#[test]
fn a_crashed_and_a_hung_environment_name_their_actors_and_the_rest_go_on() {
    let server = Server::bind("127.0.0.1:0", understudy_replay::Options::default()).unwrap();
    let replay = Servers::at(server.address());
    let stop = CancellationToken::new();
    let serving = stop.clone();
    let _stop_at_the_end = stop.clone().drop_guard();
    thread::spawn(move || server.run(serving));
    let opens: [Open; 3] = [Faulty::<true>::open, Faulty::<false>::open, EnvSpec::open];
    let [crashing, hanging, _healthy] = opens.map(|open| {
        let options = Options {
            replay: replay.clone(),
            envs: Some(1),
            device: DeviceChoice::Auto,
            allowed_modules: Vec::new(),
        };
        let stop = stop.clone();
        thread::spawn(move || serve(Extras::default(), &options, open, &stop))
    });

    let spaces = understudy_envs::EnvSpec::named("CartPole-v1").open(1).unwrap().spaces().clone();
    let mut spec =
        RunSpec::with_settings("CartPole-v1", spaces, Algorithm::Dqn, Default::default());
    spec.settings.replay.slack_steps = 1 << 40;
    spec.settings.actor.step_delay_seconds = 1e-3;
    spec.settings.actor.step_timeout_seconds = 1.0;
    let learner = Link::open(replay, Role::Learner).unwrap();
    let next = || learner.next(Duration::from_secs(60)).unwrap().unwrap();
    let Event::Connected(outbox) = next() else { panic!("no connection") };
    outbox.send(Request::Announce { spec: spec.into(), epoch: 1, closing: false });
    outbox.send(Request::Publish(Weights::warm_up()));

    let [crashed, stuck] = [crashing, hanging].map(|actor| actor.join().unwrap().unwrap_err());
    assert!(matches!(&crashed, ActorError::Crashed { actor, work: ROLLOUT } if actor.len() == 8));
    assert!(matches!(&stuck, ActorError::Stuck { actor, work: ROLLOUT, .. } if actor.len() == 8));
    assert!(crashed.is_transient() && stuck.is_transient());
    let stored_by_one_actor = |event| match event {
        Event::Reply(Reply::Status(status)) if status.actors == 1 => Some(status.stored_steps),
        _ => None,
    };
    let mut stored = std::iter::repeat_with(next).take(400).filter_map(stored_by_one_actor);
    let first = stored.next().unwrap();
    assert!(stored.any(|later| later > first + 3_000));
}
