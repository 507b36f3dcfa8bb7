//! What can go wrong with an environment.

#[derive(Debug, thiserror::Error)]
pub enum EnvError {
    #[error(
        "there is no environment `{id}`. Did you mean `{nearest}`? `understudy envs` lists them all"
    )]
    Unknown { id: String, nearest: &'static str },
    #[error("cannot reset environment {index} in a batch of {count}")]
    NoSuchIndex { index: usize, count: usize },
    #[error("environment {index} has no episode under way, so it must be reset before a step")]
    NeedsReset { index: usize },
    #[error("{id} takes {count} actions of {space} at each step, but got another type or number")]
    ActionLayout { id: &'static str, count: usize, space: String },
    #[error("the action for environment {index} is {value}, but {id} takes {space}")]
    IllegalAction { id: &'static str, index: usize, value: f64, space: String },
}
