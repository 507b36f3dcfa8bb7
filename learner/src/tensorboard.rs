//! Encodes TensorBoard's event records. Field numbers are those of its `event.proto` and
//! `summary.proto`.

use std::collections::BTreeMap;
use std::time::SystemTime;

use prost::Message;

const BUCKETS: usize = 30;
const SESSION_START: i32 = 1;

/// Turns values into records. One that is not finite is left out, and counted under `skipped/NAME`.
#[derive(Default)]
pub(crate) struct Summaries {
    skipped: BTreeMap<String, u64>,
}

#[derive(Message)]
struct Event {
    #[prost(double, tag = 1)]
    wall_time: f64,
    #[prost(uint64, tag = 2)]
    step: u64,
    #[prost(string, optional, tag = 3)]
    file_version: Option<String>,
    #[prost(message, optional, tag = 5)]
    summary: Option<Summary>,
    #[prost(message, optional, tag = 7)]
    session_log: Option<SessionLog>,
}

#[derive(Message)]
struct SessionLog {
    #[prost(int32, tag = 1)]
    status: i32,
}

#[derive(Message)]
struct Summary {
    #[prost(message, repeated, tag = 1)]
    value: Vec<Value>,
}

#[derive(Message)]
struct Value {
    #[prost(string, tag = 1)]
    tag: String,
    #[prost(float, optional, tag = 2)]
    simple_value: Option<f32>,
    #[prost(message, optional, tag = 5)]
    histo: Option<Histogram>,
}

#[derive(Message)]
struct Histogram {
    #[prost(double, tag = 1)]
    min: f64,
    #[prost(double, tag = 2)]
    max: f64,
    #[prost(double, tag = 3)]
    num: f64,
    #[prost(double, tag = 4)]
    sum: f64,
    #[prost(double, tag = 5)]
    sum_squares: f64,
    /// Each bucket's upper edge.
    #[prost(double, repeated, tag = 6)]
    bucket_limit: Vec<f64>,
    #[prost(double, repeated, tag = 7)]
    bucket: Vec<f64>,
}

impl Summaries {
    /// Returns the first records of a file, which make TensorBoard drop what a crashed learner
    /// wrote after `step`.
    pub(crate) fn opening(step: u64) -> Vec<u8> {
        let version = Event { file_version: Some("brain.Event:2".to_owned()), ..Event::default() };
        let session_log = Some(SessionLog { status: SESSION_START });
        [record(version), record(Event { step: step + 1, session_log, ..Event::default() })]
            .concat()
    }

    pub(crate) fn record(
        &mut self,
        step: u64,
        scalars: &[(&str, f64)],
        histograms: &[(&str, &[f32])],
    ) -> Vec<u8> {
        let mut values = Vec::new();
        for &(name, value) in scalars {
            let finite = self.keep_finite(name, &[value as f32]);
            values.extend(finite.first().map(|&value| scalar(name.to_owned(), value)));
        }
        for &(name, samples) in histograms {
            let histo = Histogram::of(&self.keep_finite(name, samples));
            let value =
                |histo| Value { tag: name.to_owned(), simple_value: None, histo: Some(histo) };
            values.extend(histo.map(value));
        }
        let skips = self.skipped.iter();
        values.extend(skips.map(|(name, &count)| scalar(format!("skipped/{name}"), count as f64)));
        record(Event { step, summary: Some(Summary { value: values }), ..Event::default() })
    }

    fn keep_finite(&mut self, name: &str, values: &[f32]) -> Vec<f64> {
        let finite: Vec<f64> =
            values.iter().filter(|value| value.is_finite()).map(|&value| value.into()).collect();
        if finite.len() < values.len() {
            *self.skipped.entry(name.to_owned()).or_default() +=
                (values.len() - finite.len()) as u64;
        }
        finite
    }
}

impl Histogram {
    fn of(values: &[f64]) -> Option<Self> {
        let each = || values.iter().copied();
        let min = each().reduce(f64::min)?;
        let max = each().reduce(f64::max)?;
        let count = if min == max { 1 } else { BUCKETS };
        let width = (max - min) / count as f64;
        let mut bucket = vec![0.0; count];
        each().for_each(|value| bucket[(((value - min) / width) as usize).min(count - 1)] += 1.0);
        Some(Self {
            min,
            max,
            num: values.len() as f64,
            sum: each().sum(),
            sum_squares: each().map(|value| value * value).sum(),
            bucket_limit: (0..count).rev().map(|above| max - above as f64 * width).collect(),
            bucket,
        })
    }
}

fn scalar(tag: String, value: f64) -> Value {
    Value { tag, simple_value: Some(value as f32), histo: None }
}

/// Frames an event as a TFRecord: the length and the data, each followed by its masked checksum.
fn record(event: Event) -> Vec<u8> {
    let wall_time = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_secs_f64();
    let data = Event { wall_time, ..event }.encode_to_vec();
    let checksum = |bytes: &[u8]| {
        crc32c::crc32c(bytes).rotate_right(15).wrapping_add(0xa282_ead8).to_le_bytes()
    };
    let length = (data.len() as u64).to_le_bytes();
    [&length[..], &checksum(&length), &data, &checksum(&data)].concat()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_values_that_are_not_finite_are_left_out_and_they_are_counted() {
        let mut summaries = Summaries::default();
        summaries.record(1, &[("loss", f64::NAN)], &[]);
        let histograms = [("error", &[1.0, f32::NAN, 4.0, 4.0][..]), ("empty", &[])];
        let bytes = summaries.record(2, &[("loss", 1e300), ("lag", 0.0)], &histograms);
        let values = Event::decode(&bytes[12..bytes.len() - 4]).unwrap().summary.unwrap().value;
        let found: Vec<_> = values.iter().map(|value| (&*value.tag, value.simple_value)).collect();
        let skips = [("skipped/error", Some(1.0)), ("skipped/loss", Some(2.0))];
        assert_eq!(found, [[("lag", Some(0.0)), ("error", None)], skips].concat());
        let Histogram { min, max, num, sum, sum_squares, bucket, bucket_limit } =
            values[1].histo.as_ref().unwrap();
        assert_eq!([*min, *max, *num, *sum, *sum_squares], [1.0, 4.0, 3.0, 9.0, 33.0]);
        assert_eq!((bucket[0], bucket[29], bucket_limit[29]), (1.0, 2.0, 4.0));
    }
}
