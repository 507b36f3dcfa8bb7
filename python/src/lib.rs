//! The extension module `understudy._native`, which hands the Rust library to the Python package.
//!
//! Arrays cross as bytes, one for each part of a space, so the module needs no version of NumPy.

mod arrays;
mod policy;
mod reward;

use std::ffi::OsString;
use std::path::PathBuf;

use pyo3::exceptions::PyException;
use pyo3::prelude::*;
use understudy::{Program, RunFlags, Which};

/// Small tensors come and go at every step, and the system allocator is several times slower.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

pyo3::create_exception!(understudy, Error, PyException, "A failure, with its cause and a remedy.");

#[pymodule]
fn _native(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add("VERSION", env!("CARGO_PKG_VERSION"))?;
    module.add("Error", module.py().get_type::<Error>())?;
    module.add_class::<policy::Predictor>()?;
    module.add_class::<policy::State>()?;
    module.add_class::<reward::LearnedReward>()?;
    module.add_function(wrap_pyfunction!(run_command, module)?)?;
    module.add_function(wrap_pyfunction!(configured_out, module)?)?;
    module.add_function(wrap_pyfunction!(is_built_in, module)?)
}

/// Runs the `understudy` command. Its children are `python` with `script` and their own arguments.
#[pyfunction]
fn run_command(py: Python<'_>, arguments: Vec<OsString>, python: PathBuf, script: OsString) -> u8 {
    let program = Program { executable: python, arguments: vec![script] };
    py.detach(|| understudy::run_command(arguments, Some(program)))
}

#[pyfunction]
fn is_built_in(id: &str) -> bool {
    !id.contains(':') && understudy_envs::canonical_id(id).is_ok()
}

/// Returns the folder that a config file names. Training reports any fault in the file.
#[pyfunction]
fn configured_out(config: PathBuf) -> Option<PathBuf> {
    RunFlags { config: Some(config), ..RunFlags::default() }.out_folder().ok()
}

fn which(name: &str) -> PyResult<Which> {
    match name {
        "kept" => Ok(Which::Kept),
        "latest" => Ok(Which::Latest),
        "best" => Ok(Which::Best),
        _ => Err(failure(format!(
            "`which` is {name:?}, but must be \"kept\", \"latest\" or \"best\""
        ))),
    }
}

fn failure(cause: impl ToString) -> PyErr {
    Error::new_err(cause.to_string())
}
