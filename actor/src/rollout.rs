//! Steps a batch of environments and gathers their slices into pushes.

use std::collections::VecDeque;
use std::sync::Arc;
use std::thread::sleep;
use std::time::{Duration, Instant};

use arc_swap::ArcSwap;
use rand::RngExt;
use understudy_agents::{ActorState, uniform};
use understudy_common::message::Push;
use understudy_common::{Column, DType, History, HistorySlice, Random, RunSpec, TableSpec};
use understudy_envs::{EnvError, Environments};

use crate::history_writer::{HistoryWriter, SliceShape, StepOptions};
use crate::outliers::Outliers;
use crate::seating::{Seating, Side};
use crate::trained_policy::observations;
use crate::watchdog::Activity;
use crate::{Mode, TrainedPolicy};

/// Fewer steps than this are not worth a round trip, unless they have waited for `LONGEST_WAIT`.
const STEPS_PER_PUSH: usize = 256;
const LONGEST_WAIT: Duration = Duration::from_millis(100);
/// A push ends with the slice that takes it past this size.
const BYTES_PER_PUSH: usize = 16 << 20;

/// One published version of the weights, ready to act. While `policy` is absent, the run is warming
/// up on random actions.
#[derive(Default)]
pub(crate) struct ActingWeights {
    pub(crate) version: u64,
    pub(crate) env_steps: u64,
    pub(crate) policy: Option<TrainedPolicy>,
    pub(crate) partner: Option<TrainedPolicy>,
}

/// Plays a batch of environments without end, and records the learning policy's steps.
pub(crate) struct Rollout {
    spec: Arc<RunSpec>,
    envs: Box<dyn Environments>,
    slice_shape: SliceShape,
    /// In a reproducible run, the clock has no say in where a push ends.
    longest_wait: Duration,
    /// An empty history with the columns that this run stores.
    blank: History,
    /// Each row of the timestep has a writer, unless the partner plays it.
    writers: Vec<Option<HistoryWriter>>,
    /// The slices that no push has had room for yet.
    unsent: VecDeque<HistorySlice>,
    /// The seed of each environment's next episode.
    next_seeds: Vec<u64>,
    seating: Seating,
    outliers: Outliers,
    random: Random,
}

impl Rollout {
    pub(crate) fn start(
        spec: Arc<RunSpec>,
        table: &TableSpec,
        envs: Box<dyn Environments>,
        mut random: Random,
        acting: &ActingWeights,
    ) -> Result<Self, EnvError> {
        let rows = envs.timestep().dones.len();
        let all: Vec<usize> = (0..rows / spec.spaces.seats).collect();
        let slice_shape = SliceShape {
            steps: spec.settings.actor.slice_steps,
            window: table.window,
            stride: table.stride,
            memory_width: table.memory_width,
        };
        let mut blank = table.blank_history(&spec.spaces);
        let writers = (0..rows).map(|_| None).collect();
        // A search yields an error with each root value, so the two columns are kept together.
        blank.errors = blank.root_values.clone();
        let mut rollout = Self {
            spec,
            envs,
            slice_shape,
            longest_wait: if table.lockstep_actors.is_some() {
                Duration::MAX
            } else {
                LONGEST_WAIT
            },
            blank,
            writers,
            unsent: VecDeque::new(),
            next_seeds: all.iter().map(|_| random.random()).collect(),
            seating: Seating::default(),
            outliers: Outliers::default(),
            random,
        };
        rollout.restart(&all, acting)?;
        Ok(rollout)
    }

    /// Steps until there is enough to send, with whatever weights are newest at each step.
    pub(crate) fn collect(
        &mut self,
        acting: &ArcSwap<ActingWeights>,
        activity: &Activity,
    ) -> Result<Push, EnvError> {
        let mut push = Push { run_id: self.spec.id.clone(), ..Push::default() };
        let started = Instant::now();
        let mut bytes = 0;
        loop {
            let current = acting.load();
            if self.unsent.is_empty() {
                self.step(&current, &mut push, activity)?;
                activity.advance();
            }
            while let Some(slice) = self.unsent.pop_front_if(|_| bytes < BYTES_PER_PUSH) {
                bytes += slice.history.bytes();
                push.slices.push(slice);
            }
            let ready: usize = push.slices.iter().map(|slice| slice.sampleable.len()).sum();
            let is_full = ready >= STEPS_PER_PUSH || bytes >= BYTES_PER_PUSH;
            if is_full || (ready > 0 && started.elapsed() >= self.longest_wait) {
                current.policy.iter().for_each(|policy| policy.add_errors(&mut push.slices));
                return Ok(push);
            }
        }
    }

    fn step(
        &mut self,
        acting: &ActingWeights,
        push: &mut Push,
        activity: &Activity,
    ) -> Result<(), EnvError> {
        let spec = &self.spec;
        let actor = &self.spec.settings.actor;
        let decision = self.seating.decide(self.envs.timestep(), |side, timestep, states| {
            Ok(match (side, &acting.policy, &acting.partner) {
                (Side::Own, Some(policy), _) => policy.decide(timestep, states, Mode::Stochastic),
                (Side::Partner, _, Some(partner)) => {
                    partner.decide(timestep, states, partner.usual_mode())
                }
                _ => uniform(&spec.spaces, observations(timestep), states),
            })
        })?;
        let seats = spec.spaces.seats;
        let snapshot =
            |env| if spec.settings.game.env_states { self.envs.snapshot(env) } else { None };
        let snapshots: Vec<_> = (0..self.writers.len() / seats).map_while(snapshot).collect();
        // A row that waits for its episode takes no step, and its policy should remember none.
        let mut has_stepped = vec![false; self.writers.len() / seats];
        for (row, state) in self.seating.states.iter_mut().enumerate() {
            if self.envs.is_waiting(row) {
                state.begin_episode();
            } else {
                has_stepped[row / seats] = true;
            }
        }
        push.env_steps += has_stepped.into_iter().map(u64::from).sum::<u64>();
        self.envs.step(&decision.actions)?;
        activity.advance();
        sleep(Duration::from_secs_f64(actor.step_delay_seconds));
        let timestep = self.envs.timestep();
        let shape = self.slice_shape;
        self.outliers.check_observations(&timestep.observations);
        let mut options = |row: usize| StepOptions {
            weights_version: acting.version,
            reward: spec
                .settings
                .reads_env_reward()
                .then(|| self.outliers.bounded_reward(timestep.rewards[row])),
            truncates: spec.settings.judges_endings() && self.envs.success(row) == Some(true),
            is_waiting: self.envs.is_waiting(row),
            shaping: actor.shaping_weight(acting.env_steps),
            clip_rewards: spec.settings.game.clip_rewards,
            episode_life: spec.settings.game.episode_life,
            env_state: snapshots.get(row / seats).map_or(&[], Vec::as_slice),
        };
        for (row, writer) in self.writers.iter_mut().enumerate() {
            if let Some(writer) = writer
                && writer.advance(&decision, timestep, options(row))
            {
                self.unsent.extend(writer.take_slice(shape, &self.seating.states[row].memory));
            }
        }
        self.begin_next_lives()?;
        let ended: Vec<usize> = self.envs.timestep().ended(seats).collect();
        for env in &ended {
            let writers = self.writers[env * seats..][..seats].iter().flatten();
            let writers = writers.filter(|writer| !writer.is_waiting);
            let total: f64 = writers.clone().map(|writer| writer.total_reward).sum();
            push.returns.push(total / writers.count().max(1) as f64);
        }
        self.restart(&ended, acting)
    }

    /// After a lost life, play goes on from action 0, the no-op, or else the first legal one.
    fn begin_next_lives(&mut self) -> Result<(), EnvError> {
        let now = self.envs.timestep();
        let awaits = |&row: &usize| {
            self.writers[row].as_ref().is_some_and(|writer| writer.awaits_next_life(now))
        };
        let rows: Vec<usize> = (0..self.writers.len()).filter(awaits).collect();
        if rows.is_empty() {
            return Ok(());
        }
        let mut no_ops = self.blank.actions[0].zeros_like(self.writers.len());
        for &row in rows.iter().filter(|_| !now.masks.is_absent()) {
            no_ops.values_mut()[row] =
                now.masks.row::<u8>(row).iter().position(|&flag| flag != 0).unwrap_or(0) as i32;
        }
        self.envs.step_only(&rows, &[no_ops])?;
        for row in rows {
            self.seating.states[row].begin_episode();
            self.writers[row]
                .iter_mut()
                .for_each(|writer| writer.begin_next_life(self.envs.timestep()));
        }
        Ok(())
    }

    fn restart(&mut self, envs: &[usize], acting: &ActingWeights) -> Result<(), EnvError> {
        let starts = Vec::from_iter(envs.iter().map(|&env| (env, self.next_seeds[env])));
        self.envs.reset(&starts)?;
        if self.spec.settings.game.env_states && self.blank.env_states.is_absent() {
            self.blank.env_states =
                Column::empty(DType::U8, self.envs.snapshot(0).map_or(0, |bytes| bytes.len()));
        }
        let seats = self.spec.spaces.seats;
        for (env, seed) in starts {
            self.next_seeds[env] = self.random.random();
            self.envs.plan_reset(env, self.next_seeds[env]);
            let own_seat = acting.partner.as_ref().map(|_| self.random.random_range(0..seats));
            for (seat, row) in (env * seats..(env + 1) * seats).enumerate() {
                let side = Side::of(seat, own_seat);
                self.seating.seat(row, side, ActorState::new(self.random.random()));
                // The seed names the episode, so its start can be played again.
                let begin = || HistoryWriter::after_reset(&self.blank, &*self.envs, row, seed);
                self.writers[row] = (side == Side::Own).then(begin);
            }
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests;
