//! The ids `gym:ID`, `gym:module:ID`, `pettingzoo:module`, `pettingzoo:family/ID`, `envpool:ID` and
//! `python:function`, which stands for a function that the Python package hands to its children.

use std::fmt;

use serde::Serialize;

use crate::EnvError;

/// The parsed id of a Python environment.
#[derive(Clone, Copy, Serialize)]
pub(crate) struct GymId<'a> {
    library: Library,
    pub(crate) module: Option<&'a str>,
    /// The id in the library's registry, which has no colon, as that would make Gymnasium import
    /// another module. Without one, the module is a PettingZoo environment.
    name: Option<&'a str>,
}

#[derive(Clone, Copy, Serialize)]
#[serde(rename_all = "lowercase")]
enum Library {
    Gym,
    PettingZoo,
    EnvPool,
    Python,
}

impl<'a> GymId<'a> {
    /// Returns `None` for an id with no such prefix.
    pub(crate) fn parse(id: &'a str) -> Result<Option<Self>, EnvError> {
        let (scheme, rest) = id.split_once(':').unwrap_or_default();
        let library = match scheme.to_lowercase().as_str() {
            "gym" => Library::Gym,
            "pettingzoo" => Library::PettingZoo,
            "envpool" => Library::EnvPool,
            "python" if rest == "function" => Library::Python,
            _ => return Ok(None),
        };
        let (module, name) = match (library, rest.split_once(':')) {
            (_, Some((module, name))) => (Some(module), Some(name)),
            (Library::PettingZoo, None) if !rest.contains('/') => (Some(rest), None),
            (_, None) => (None, Some(rest)),
        };
        if name.is_none_or(|name| is_word(name, "_-./")) && module.is_none_or(is_module) {
            Ok(Some(Self { library, module, name }))
        } else {
            Err(EnvError::MalformedId { id: id.to_owned() })
        }
    }
}

pub(super) fn is_module(module: &str) -> bool {
    !module.ends_with(".py") && module.split('.').all(|word| is_word(word, "_-"))
}

fn is_word(text: &str, punctuation: &str) -> bool {
    !text.is_empty() && text.chars().all(|c| c.is_alphanumeric() || punctuation.contains(c))
}

impl fmt::Display for GymId<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self.library {
            Library::Gym => "gym",
            Library::PettingZoo => "pettingzoo",
            Library::EnvPool => "envpool",
            Library::Python => "python",
        })?;
        self.module.into_iter().chain(self.name).try_for_each(|part| write!(f, ":{part}"))
    }
}
