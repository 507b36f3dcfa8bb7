//! The ids `gym:ID` and `gym:module:ID`.

use std::fmt;

use crate::EnvError;

#[derive(Clone, Copy)]
pub(crate) struct GymId<'a> {
    pub(crate) module: Option<&'a str>,
    /// Has no colon, which would make Gymnasium import another module.
    pub(crate) name: &'a str,
}

impl<'a> GymId<'a> {
    /// `None` for an id that does not start with `gym:`.
    pub(crate) fn parse(id: &'a str) -> Result<Option<Self>, EnvError> {
        let rest = match id.split_once(':') {
            Some((scheme, rest)) if scheme.eq_ignore_ascii_case("gym") => rest,
            _ => return Ok(None),
        };
        let (module, name) = match rest.split_once(':') {
            Some((module, name)) => (Some(module), name),
            None => (None, rest),
        };
        let is_module = |module: &str| {
            !module.ends_with(".py") && module.split('.').all(|word| is_word(word, "_-"))
        };
        if is_word(name, "_-./") && module.is_none_or(is_module) {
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
        match self.module {
            Some(module) => write!(f, "gym:{module}:{}", self.name),
            None => write!(f, "gym:{}", self.name),
        }
    }
}
