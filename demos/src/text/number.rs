//! Reads numbers as programs and spreadsheets spell them, with one decimal mark for a whole file.

use super::quoted;

/// Parses a file's numbers, and remembers which decimal marks it has seen.
#[derive(Default)]
pub(super) struct Numbers {
    /// The first number with each mark.
    with_point: Option<String>,
    with_comma: Option<String>,
    /// Whether some comma could not be a thousands separator.
    comma_is_decimal: bool,
}

const PLAIN: &str = "Write numbers with a decimal point and without thousands separators";

impl Numbers {
    pub(super) fn parse(&mut self, text: &str) -> Result<f32, String> {
        let number = text.parse().or_else(|_| spelled_otherwise(text))?;
        if let Some((whole, fraction)) = text.split_once(',') {
            self.with_comma.get_or_insert_with(|| quoted(text));
            let whole = whole.trim_start_matches(['-', '+', '−']);
            self.comma_is_decimal |=
                fraction.len() != 3 || !(1..=3).contains(&whole.len()) || whole.starts_with('0');
        } else if self.with_point.is_none() && text.contains('.') {
            self.with_point = Some(quoted(text));
        }
        if let (Some(point), Some(comma)) = (&self.with_point, &self.with_comma) {
            return Err(format!("makes the decimal mark unclear: {point} or {comma}. {PLAIN}"));
        }
        finite(number).ok_or_else(|| format!("is {}, but must be a finite number", quoted(text)))
    }

    /// Describes any doubt about the decimal mark. Call it once all numbers are read.
    pub(super) fn ambiguity(&self) -> Option<String> {
        let comma = self.with_comma.as_ref().filter(|_| !self.comma_is_decimal)?;
        Some(format!("the comma in {comma} could mark decimals or thousands. {PLAIN}"))
    }
}

/// Converts a number to `f32`, unless it is too large for that.
pub(super) fn finite(number: f64) -> Option<f32> {
    Some(number as f32).filter(|number| number.is_finite())
}

fn spelled_otherwise(text: &str) -> Result<f64, String> {
    if text.is_empty() {
        return Err("is empty, but must be a number".to_owned());
    }
    if text.eq_ignore_ascii_case("true") || text.eq_ignore_ascii_case("false") {
        return Ok(text.eq_ignore_ascii_case("true").into());
    }
    let plain = text.replacen(',', ".", 1).replace('−', "-");
    plain.parse().map_err(|_| format!("is {}, which is not a number. {PLAIN}", quoted(text)))
}
