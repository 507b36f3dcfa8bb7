//! The ids `gym:ID`, `gym:module:ID` and `pettingzoo:module`.

use std::fmt;

use crate::EnvError;

/// The parsed id of a Python environment.
#[derive(Clone, Copy)]
pub(crate) struct GymId<'a> {
    pub(crate) module: Option<&'a str>,
    /// Gymnasium's id, which has no colon, as that would make it import another module. Without
    /// one, the module is a PettingZoo environment.
    pub(crate) name: Option<&'a str>,
}

impl<'a> GymId<'a> {
    /// Returns `None` for an id with neither prefix.
    pub(crate) fn parse(id: &'a str) -> Result<Option<Self>, EnvError> {
        let (scheme, rest) = id.split_once(':').unwrap_or_default();
        let (module, name) = match (scheme.to_lowercase().as_str(), rest.split_once(':')) {
            ("gym", Some((module, name))) => (Some(module), Some(name)),
            ("gym", None) => (None, Some(rest)),
            ("pettingzoo", _) => (Some(rest), None),
            _ => return Ok(None),
        };
        let is_module = |module: &str| {
            !module.ends_with(".py") && module.split('.').all(|word| is_word(word, "_-"))
        };
        if name.is_none_or(|name| is_word(name, "_-./")) && module.is_none_or(is_module) {
            Ok(Some(Self { module, name }))
        } else {
            Err(EnvError::MalformedId { id: id.to_owned() })
        }
    }
}

fn is_word(text: &str, punctuation: &str) -> bool {
    !text.is_empty() && text.chars().all(|c| c.is_alphanumeric() || punctuation.contains(c))
}

impl fmt::Display for GymId<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(if self.name.is_some() { "gym" } else { "pettingzoo" })?;
        self.module.into_iter().chain(self.name).try_for_each(|part| write!(f, ":{part}"))
    }
}
