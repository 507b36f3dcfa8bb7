//! A wrapper as the config names it: `Name(arguments)` or `module.Name(arguments)`.

use serde::Serialize;

use super::id::is_module;

#[derive(Serialize)]
pub(crate) struct Wrapper<'a> {
    /// Without a module, the wrapper is one of Gymnasium's own.
    pub(crate) module: Option<&'a str>,
    name: &'a str,
    /// The arguments and their brackets, which Python reads as literals and never evaluates.
    arguments: &'a str,
}

impl<'a> Wrapper<'a> {
    pub(crate) fn parse(text: &'a str) -> Result<Self, String> {
        let text = text.trim();
        let (path, arguments) = text.find('(').map_or((text, "()"), |at| text.split_at(at));
        let path = path.trim_end();
        if !is_module(path) {
            return Err(format!(
                "game.wrappers has `{}`, which is not of the form `Name(arguments)` or \
                 `module.Name(arguments)`",
                text.escape_debug()
            ));
        }
        let (module, name) = path.rsplit_once('.').unwrap_or(("gymnasium.wrappers", path));
        Ok(Self {
            module: Some(module).filter(|&each| each != "gymnasium.wrappers"),
            name,
            arguments,
        })
    }
}
