//! What can go wrong with an environment.

/// Why an environment or its controller could not be opened, reset or stepped.
#[derive(Debug, thiserror::Error)]
pub enum EnvError {
    #[error(
        "there is no environment `{id}`. Did you mean `{nearest}`? `understudy envs` lists them \
         all. For one from Gymnasium, write `gym:ID` or `gym:module:ID`"
    )]
    Unknown { id: String, nearest: &'static str },
    #[error(
        "`{id}` is not of the form `gym:ID`, `gym:module:ID`, `pettingzoo:family/ID`, \
         `pettingzoo:module` or `envpool:ID`, where the module is named as in Python's `import`, without a folder or `.py`"
    )]
    MalformedId { id: String },
    #[error("`env_kwargs` must be a JSON object: {0}")]
    MalformedKwargs(serde_json::Error),
    #[error("the built-in {id} cannot take these `env_kwargs`: {reason}")]
    KwargsForBuiltIn { id: &'static str, reason: String },
    #[error(
        "{id} has no scripted controller, as only built-in environments do. Record a trained run \
         or the random policy, or write the demonstrations from Python"
    )]
    NoController { id: String },
    #[error("{id} has no solver, as only Maze does; use --policy {others}")]
    NoSolver { id: String, others: &'static str },
    #[error("{id} has no opponent with a depth, as only the built-in board games do")]
    NoSearcher { id: String },
    #[error("no move is left to make")]
    NoMove,
    #[error("cannot solve this {id}: {reason}")]
    Unsolvable { id: &'static str, reason: &'static str },
    #[error("cannot open {id}: {reason}")]
    CannotOpen { id: String, reason: String },
    #[error("{id} failed: {reason}")]
    Failed { id: String, reason: String },
    #[error("that is no snapshot of this environment")]
    Snapshot,
    #[error("cannot reset environment {index} in a batch of {count}")]
    NoSuchIndex { index: usize, count: usize },
    #[error("environment {index} has no episode under way, so it must be reset before a step")]
    NeedsReset { index: usize },
    #[error("{id} takes {count} actions of {space} at each step, but got another type or number")]
    ActionLayout { id: String, count: usize, space: String },
    #[error("the action for environment {index} is {value}, but {id} takes {space}")]
    IllegalAction { id: String, index: usize, value: f64, space: String },
    #[error("the action for environment {index} is not legal in {id} now: {reason}")]
    Forbidden { id: String, index: usize, reason: String },
}

impl EnvError {
    /// Whether the environment broke while running, so that opening it anew may help.
    pub fn is_transient(&self) -> bool {
        matches!(self, Self::Failed { .. })
    }
}
