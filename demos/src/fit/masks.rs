//! How action masks cover the discrete numbers of an action.

use understudy_common::{Branch, Space, Spaces};

/// Returns the position in a mask of the flag for `value`, if that is one of the branch's choices.
pub(super) fn flag(branch: Branch, value: f32) -> Option<usize> {
    let choice = usize::try_from((value as i64).checked_sub(branch.start.into())?).ok()?;
    (choice < branch.choices).then_some(branch.offset + choice)
}

pub(super) fn first_legal(branch: Branch, mask: &[u8]) -> f32 {
    let choice = mask[branch.flags()].iter().position(|&flag| flag != 0).unwrap_or(0);
    branch.start as f32 + choice as f32
}

/// Returns where a file's masks of `width` flags start in the environment's, if they fit. Earlier
/// recordings mask only the first `Discrete` part.
pub(super) fn offset(spaces: &Spaces, branches: &[Branch], width: usize) -> Option<usize> {
    if width == spaces.mask_column().width() {
        return Some(0);
    }
    let parts = spaces.action.parts();
    let first =
        branches.iter().find(|branch| matches!(parts[branch.part].1, Space::Discrete(_)))?;
    (first.choices == width).then_some(first.offset)
}
