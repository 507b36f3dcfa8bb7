//! What every batch verifies before anything moves, so that a refused request changes nothing.

use understudy_common::{Column, DType, Done, Spaces};

use crate::{EnvError, Timestep};

pub(crate) fn check_reset(count: usize, starts: &[(usize, u64)]) -> Result<(), EnvError> {
    match starts.iter().find(|&&(index, _)| index >= count) {
        Some(&(index, _)) => Err(EnvError::NoSuchIndex { index, count }),
        None => Ok(()),
    }
}

/// Checks a step's actions against their space and any masks.
pub(crate) fn check_step(
    id: &str,
    spaces: &Spaces,
    timestep: &Timestep,
    envs: &[usize],
    actions: &[Column],
) -> Result<(), EnvError> {
    let rows_of = |env: &usize| env * spaces.seats..(env + 1) * spaces.seats;
    let is_going = |env: &&usize| {
        timestep.dones.get(rows_of(env)).is_some_and(|dones| dones.contains(&Done::No))
    };
    if let Some(&index) = envs.iter().find(|env| !is_going(env)) {
        return Err(EnvError::NeedsReset { index });
    }
    let rows = timestep.dones.len();
    let expected = spaces.action.columns();
    let expected = expected.iter().map(|column| (column.dtype(), column.width(), rows));
    if !actions.iter().map(|column| (column.dtype(), column.width(), column.rows())).eq(expected) {
        return Err(EnvError::ActionLayout {
            id: id.to_owned(),
            count: rows,
            space: spaces.action.to_string(),
        });
    }
    let units = spaces.unit_list();
    let branches = spaces.action.branches();
    for row in envs.iter().flat_map(rows_of).filter(|&row| timestep.dones[row] == Done::No) {
        let index = row / spaces.seats;
        let illegal = |value: f64| {
            let space = spaces.action.to_string();
            Err(EnvError::IllegalAction { id: id.to_owned(), index, value, space })
        };
        let forbidden = |reason| Err(EnvError::Forbidden { id: id.to_owned(), index, reason });
        for column in actions.iter().filter(|column| column.dtype() == DType::F32) {
            if let Some(&value) = column.row::<f32>(row).iter().find(|value| !value.is_finite()) {
                return illegal(value.into());
            }
        }
        for branch in branches.iter().filter(|branch| spaces.fills(actions, row, branch.part)) {
            let column = &actions[branch.part];
            let Some(choice) = branch.choice(column, row) else {
                return illegal(branch.value(column, row).into());
            };
            if branch.offset < timestep.masks.width()
                && timestep.masks.row::<u8>(row)[branch.offset + choice] == 0
            {
                return forbidden(format!("{} is masked", branch.value(column, row)));
            }
        }
        if let Some(slot) =
            units.and_then(|units| units.missed(&timestep.observations, actions, row))
        {
            return forbidden(format!("slot {slot} holds no unit"));
        }
    }
    Ok(())
}
