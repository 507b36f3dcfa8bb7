//! How a section of the config is declared, and how its values are checked.

use std::fmt::Display;
use std::ops::RangeInclusive;

use serde::Serialize;
use serde::de::DeserializeOwned;

pub(super) const MAX_BATCH: usize = 65_536;
pub(super) const MAX_WIDTH: usize = 8_192;
const MAX_LAYERS: usize = 16;

/// A group of settings, such as `[learner]`. The [`section!`](crate::section) macro declares one.
pub trait Section: Default + Serialize + DeserializeOwned {
    const NAME: &'static str;

    /// Checks each setting that was declared with a range.
    fn check_ranges(&self) -> Result<(), SettingError>;
}

#[derive(Debug, thiserror::Error)]
#[error("`{key}` is {value}, but must be {allowed}")]
pub struct SettingError {
    pub(super) key: &'static str,
    pub(super) value: String,
    pub(super) allowed: String,
}

/// Declares a [`Section`], with each setting's help line, default and range in one place.
///
/// A stored run that predates a setting gets the default declared here, so that default must be
/// the earlier behaviour. An algorithm's own defaults can override it for new runs.
#[macro_export]
macro_rules! section {
    (
        $(#[doc = $about:literal])+
        $visibility:vis struct $type:ident in $name:literal {
            $(
                $(#[doc = $help:literal])+
                $field:ident: $kind:ty = $default:expr $(, within $range:expr)?;
            )+
        }
    ) => {
        $(#[doc = $about])+
        #[derive(Clone, Debug, PartialEq, serde::Serialize, serde::Deserialize)]
        #[serde(default)]
        $visibility struct $type {
            $($(#[doc = $help])+ $visibility $field: $kind,)+
        }

        impl Default for $type {
            fn default() -> Self {
                Self { $($field: $default,)+ }
            }
        }

        impl $crate::settings::Section for $type {
            const NAME: &'static str = $name;

            fn check_ranges(&self) -> Result<(), $crate::settings::SettingError> {
                $($(
                    let key = concat!($name, ".", stringify!($field));
                    $crate::settings::within(key, self.$field, $range)?;
                )?)+
                Ok(())
            }
        }
    };
}

pub fn within<T: PartialOrd + Display>(
    key: &'static str,
    value: T,
    range: RangeInclusive<T>,
) -> Result<(), SettingError> {
    if range.contains(&value) {
        return Ok(());
    }
    let allowed = format!("from {} to {}", range.start(), range.end());
    Err(SettingError { key, value: value.to_string(), allowed })
}

/// Checks a list of layer widths, which must have at least `fewest`.
pub(super) fn layers(
    key: &'static str,
    widths: &[usize],
    fewest: usize,
) -> Result<(), SettingError> {
    if (fewest..=MAX_LAYERS).contains(&widths.len())
        && widths.iter().all(|width| (1..=MAX_WIDTH).contains(width))
    {
        return Ok(());
    }
    let allowed = format!("{fewest} to {MAX_LAYERS} widths from 1 to {MAX_WIDTH}");
    Err(SettingError { key, value: format!("{widths:?}"), allowed })
}
