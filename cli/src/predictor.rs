//! Acts on observations that a user's program gives, and checks what goes in and what comes out.

use std::path::Path;

use anyhow::{Result, bail, ensure};
use understudy_actor::{Decision, Mode, TrainedPolicy};
use understudy_agents::ActorState;
use understudy_common::settings::ContinuousHead;
use understudy_common::{Column, DType, Done, RunSpec, Space, Spaces};
use understudy_envs::Timestep;
use understudy_learner::Which;
use understudy_model::DeviceChoice;

/// A run's policy, for a program that keeps its own actor states. It uses only the calling thread,
/// so a forked process can go on using it.
pub struct Predictor(TrainedPolicy);

impl Predictor {
    pub fn load(run: &Path, which: Which, device: DeviceChoice) -> Result<Self> {
        crate::load_policy_with(run, which, device, |compute| compute).map(Self)
    }

    pub fn spec(&self) -> &RunSpec {
        self.0.spec()
    }

    /// Returns the keys of the observation that the policy does not read.
    pub fn unread_parts(&self) -> Vec<String> {
        unread_parts(self.spec())
    }

    /// Whether even its best actions depend on earlier steps, through a memory, a chunk or noise.
    pub fn is_stateful(&self) -> bool {
        self.spec().memory_width() > 0 || self.spec().settings.network.head == ContinuousHead::Flow
    }

    /// Chooses an action for each state, and advances it. `masks` may be absent.
    pub fn decide(
        &self,
        observations: Vec<Column>,
        masks: Column,
        states: &mut [ActorState],
        mode: Mode,
    ) -> Result<Decision> {
        let spaces = &self.spec().spaces;
        check_observations(&spaces.observation, &observations, states.len())?;
        if !masks.is_absent() {
            let Some(last) = spaces.maskable_branches().pop() else {
                bail!("a mask applies only to discrete actions")
            };
            let width = last.flags().end;
            let fits =
                (masks.dtype(), masks.width(), masks.rows()) == (DType::U8, width, states.len());
            ensure!(fits, "the mask must be {width} booleans for each observation");
        }
        checked_decision(spaces, observations, masks, |timestep| {
            Ok(self.0.decide(timestep, states, mode))
        })
    }
}

pub(crate) fn unread_parts(spec: &RunSpec) -> Vec<String> {
    let Space::Dict(parts) = &spec.spaces.observation else { return Vec::new() };
    let inputs = spec.inputs();
    let is_read =
        |key: &String| inputs.iter().any(|(_, suffix, _)| suffix.split('/').nth(1) == Some(key));
    parts.keys().filter(|key| !is_read(key)).cloned().collect()
}

/// Checks that there is a column for each part of the space, with `rows` of its values.
pub(crate) fn check_observations(space: &Space, columns: &[Column], rows: usize) -> Result<()> {
    let layout = |column: &Column| (column.dtype(), column.width());
    ensure!(
        rows > 0
            && columns.iter().map(layout).eq(space.columns().iter().map(layout))
            && columns.iter().all(|column| column.rows() == rows),
        "expected {rows} observations of {space}, and at least one"
    );
    for ((suffix, part), column) in space.parts().into_iter().zip(columns) {
        if column.dtype() == DType::F32 {
            let wrong = column.values::<f32>().iter().find(|value| !value.is_finite());
            wrong.map_or(Ok(()), |value| bail!("`observation{suffix}` holds {value}"))?;
        } else if !part.choices().is_empty() {
            for (&value, &count) in column.values::<i32>().iter().zip(part.choices().iter().cycle())
            {
                let is_choice = usize::try_from(value).is_ok_and(|value| value < count);
                ensure!(
                    is_choice,
                    "`observation{suffix}` holds {value}, which is not a value of {part}"
                );
            }
        }
    }
    Ok(())
}

/// Lets `decide` choose among the actions that the masks and any unit list allow.
pub(crate) fn checked_decision(
    spaces: &Spaces,
    observations: Vec<Column>,
    mut masks: Column,
    decide: impl FnOnce(&Timestep) -> Result<Decision>,
) -> Result<Decision> {
    let rows = observations[0].rows();
    for row in 0..masks.rows() {
        let flags = masks.row::<u8>(row);
        let branches = spaces.maskable_branches();
        let allows_each = branches.iter().all(|branch| flags[branch.flags()].contains(&1));
        ensure!(allows_each, "`mask` allows no action");
    }
    if let Some(units) = spaces.unit_list() {
        let functions = spaces.functions.len();
        if masks.is_absent() {
            masks = Column::new(functions, vec![1u8; rows * functions]);
        }
        for row in 0..rows {
            units.restrict(masks.row_mut(row), &spaces.functions, &observations, row);
            ensure!(
                masks.row::<u8>(row).contains(&1),
                "every function that `mask` allows takes a unit, and there is none"
            );
        }
    }

    let timestep =
        Timestep { observations, masks, dones: vec![Done::No; rows], ..Timestep::default() };
    let decision = decide(&timestep)?;
    let numbers = decision.actions.iter().filter(|part| part.dtype() == DType::F32);
    ensure!(
        decision.log_probs.iter().chain(&decision.root_values).all(|value| value.is_finite())
            && !numbers.flat_map(Column::values::<f32>).any(|value| value.is_nan()),
        "the observation is too far from anything that the policy has seen"
    );
    let masks = Some(&timestep.masks).filter(|masks| !masks.is_absent());
    let mask = masks.into_iter().flat_map(Column::values::<u8>);
    ensure!(
        mask.zip(decision.probabilities.values::<f32>())
            .all(|(&flag, &probability)| flag == 1 || probability == 0.0),
        "`mask` forbids the only action that this policy knows here"
    );
    Ok(decision)
}
