//! Turns a camera's PNG images into the channels that its sensor declares.

use super::records::Sensor;
use crate::error::ReadProblem;
use crate::image::{Frame, PNG_SIGNATURE};
use crate::limits;

/// Returns the pixels in the order of `shape`, which has channels first from ML-Agents 3 on.
pub(super) fn pixels(name: &str, sensor: &Sensor, shape: &[usize]) -> Result<Vec<u8>, ReadProblem> {
    let unlike = || ReadProblem::damaged(name, "its images do not have its shape");
    let bytes = &sensor.images;
    let starts = (0..bytes.len()).filter(|&start| bytes[start..].starts_with(PNG_SIGNATURE));
    let mut size = Vec::new();
    let mut planes: Vec<Vec<u8>> = Vec::new();
    for start in starts {
        let frame = Frame::open(name, &bytes[start..])?;
        if !size.is_empty() && size != frame.shape[..2] {
            return Err(unlike());
        }
        size = frame.shape[..2].to_vec();
        let channels = frame.shape.get(2).copied().unwrap_or(1);
        limits::ITEM_BYTES.check(((planes.len() + channels) * size[0] * size[1]) as u64)?;
        let pixels = frame.pixels(name)?;
        let plane = |channel| pixels.iter().skip(channel).step_by(channels).copied().collect();
        planes.extend((0..channels).map(plane));
    }
    let (channels, channels_first) = match *shape {
        [height, width, channels] if size == [height, width] => (channels, false),
        [channels, height, width] if size == [height, width] => (channels, true),
        _ => return Err(unlike()),
    };
    let target = |plane: usize| match sensor.channel_mapping.get(plane) {
        Some(&channel) => usize::try_from(channel).ok(),
        None if channels == 1 => Some(0),
        None => Some(plane),
    };
    if channels > planes.len() {
        return Err(unlike());
    }
    let area = size[0] * size[1];
    let mut pixels = vec![0; channels * area];
    for channel in 0..channels {
        let sources = (0..planes.len()).filter(|&plane| target(plane) == Some(channel));
        let sources = Vec::from_iter(sources.map(|plane| &planes[plane]));
        if sources.is_empty() {
            return Err(unlike());
        }
        for place in 0..area {
            let sum: usize = sources.iter().map(|plane| usize::from(plane[place])).sum();
            let index =
                if channels_first { channel * area + place } else { place * channels + channel };
            pixels[index] = ((sum + sources.len() / 2) / sources.len()) as u8;
        }
    }
    Ok(pixels)
}
