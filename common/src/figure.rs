//! Shows a measured number with enough digits, whatever its size.

use std::fmt;

/// A number that displays with four significant digits, and at least one decimal.
#[derive(Clone, Copy)]
pub struct Figure(pub f64);

impl fmt::Display for Figure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self(value) = *self;
        match value.abs() {
            0.0 => f.write_str("0.0"),
            size @ 1e-4..1e9 => {
                let decimals = (3.0 - size.log10().floor()).max(1.0) as usize;
                write!(f, "{value:.decimals$}")
            }
            _ => write!(f, "{value:.3e}"),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn small_and_large_numbers_keep_their_digits() {
        let shown = [0.0, 0.012_344, -1.406, 500.0, 7_562.26, 1e30].map(|x| Figure(x).to_string());
        assert_eq!(shown, ["0.0", "0.01234", "-1.406", "500.0", "7562.3", "1.000e30"]);
    }
}
