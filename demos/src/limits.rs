//! Limits on the size of what is read. `docs/demonstrations.md` states the same numbers.

use crate::error::ReadProblem;

pub(crate) const STEPS: Limit = Limit { most: 50_000_000, unit: "steps" };
/// This limit covers all loaded arrays together: 1 for each byte or boolean, and 4 for any other
/// number.
pub(crate) const BYTES: Limit = Limit { most: 8 << 30, unit: "bytes" };
pub(crate) const FILE_BYTES: Limit = Limit { most: 16 << 30, unit: "bytes in one file" };
pub(crate) const LINE_BYTES: Limit = Limit { most: 16 << 20, unit: "bytes or more in one line" };
pub(crate) const FOLDER_ENTRIES: Limit = Limit { most: 1_000_000, unit: "files and folders" };
pub(crate) const GROUP_MEMBERS: Limit = Limit { most: 4_000_000, unit: "arrays, groups and links" };
pub(crate) const GROUPS: Limit = Limit { most: 10_000, unit: "groups in one table" };
pub(crate) const VALUES: Limit = Limit { most: 16 << 30, unit: "values in one file" };
/// This limit covers an item of a JSON array, a record of ML-Agents, and a decoded image.
pub(crate) const ITEM_BYTES: Limit = Limit { most: 64 << 20, unit: "bytes or more in one item" };
pub(crate) const NESTING: Limit = Limit { most: 16, unit: "levels of nesting" };

/// A maximum, with the unit that its error message names.
pub(crate) struct Limit {
    pub(crate) most: u64,
    unit: &'static str,
}

impl Limit {
    pub(crate) fn check(&self, found: u64) -> Result<(), ReadProblem> {
        if found > self.most {
            return Err(ReadProblem::TooLarge { found, limit: self.most, unit: self.unit });
        }
        Ok(())
    }
}

/// What has been loaded so far, as the limits hold for all files together.
#[derive(Clone, Copy, Default)]
pub(crate) struct Usage {
    pub(crate) steps: u64,
    bytes: u64,
}

impl Usage {
    pub(crate) fn plus(self, steps: u64, bytes: u64) -> Result<Self, ReadProblem> {
        let steps = self.steps.saturating_add(steps);
        let bytes = self.bytes.saturating_add(bytes);
        STEPS.check(steps)?;
        BYTES.check(bytes)?;
        Ok(Self { steps, bytes })
    }
}
