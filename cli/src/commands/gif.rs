//! Renders one episode as an animation.

use std::io::{BufWriter, Write};

use anyhow::{Result, ensure};
use gif::{Encoder, Frame, Repeat};
use understudy_actor::PolicyRunner;
use understudy_common::Done;
use understudy_envs::{EnvSpec, Picture};

const LAST_FRAME: u16 = 100;
/// The quantiser's speed, from 1 to 30. It matters only for pictures of more than 256 colours.
const PALETTE_SPEED: i32 = 20;

/// How much of an episode a GIF shows.
#[derive(Clone, Copy)]
pub(super) struct Detail {
    most_frames: usize,
    /// GIF counts time in hundredths of a second. Steps are skipped to make frames this long.
    shortest_frame: f64,
    /// Pictures are shrunk by a whole factor until neither side is longer.
    longest_side: usize,
}

impl Detail {
    /// Browsers slow down any frame that is shorter than these.
    pub(super) const FULL: Self =
        Self { most_frames: 3_000, shortest_frame: 2.0, longest_side: u16::MAX as usize };
    /// A page holds several, and a notebook holds the page.
    pub(super) const PREVIEW: Self =
        Self { most_frames: 200, shortest_frame: 6.0, longest_side: 320 };
}

/// Returns whether the whole episode is shown.
pub(super) fn write_gif(
    env_spec: &EnvSpec,
    runner: &mut PolicyRunner,
    seed: u64,
    detail: Detail,
    file: impl Write,
) -> Result<bool> {
    let mut env = env_spec.open_rendered()?;
    ensure!(
        runner.spaces().fit_within(env.spaces()),
        "{} has other spaces now than when the run was trained",
        env_spec.id
    );
    env.reset(&[(0, seed)])?;
    runner.begin_episode(0, 0, seed);
    let mut picture = env.draw()?;
    let size = (picture.width, picture.height);
    let factor = size.0.max(size.1).div_ceil(detail.longest_side).max(1);
    let [width, height] = [size.0, size.1].map(|side| side.div_ceil(factor) as u16);
    let mut encoder = Encoder::new(BufWriter::new(file), width, height, &[])?;
    encoder.set_repeat(Repeat::Infinite)?;
    let mut show = |picture: &Picture, delay: u16| {
        ensure!(
            (picture.width, picture.height) == size,
            "the environment's pictures change in size"
        );
        let frame = Frame::from_rgb_speed(width, height, &shrunk(picture, factor), PALETTE_SPEED);
        Ok(encoder.write_frame(&Frame { delay, ..frame })?)
    };
    let mut frames = 0;
    let mut unshown = 0.0;
    while env.timestep().dones.contains(&Done::No) && frames < detail.most_frames {
        unshown += 100.0 * picture.seconds;
        if unshown >= detail.shortest_frame {
            show(&picture, unshown as u16)?;
            frames += 1;
            unshown = unshown.fract();
        }
        let actions = runner.decide(env.timestep())?.actions;
        let seats = 0..env.spaces().seats;
        seats.filter(|&seat| env.is_waiting(seat)).for_each(|seat| runner.reset(seat));
        env.step(&actions)?;
        picture = env.draw()?;
    }
    show(&picture, LAST_FRAME)?;
    encoder.into_inner()?.flush()?;
    Ok(!env.timestep().dones.contains(&Done::No))
}

/// Replaces each square of `factor` pixels a side with its mean, which keeps thin lines visible.
fn shrunk(picture: &Picture, factor: usize) -> Vec<u8> {
    let width = picture.width.div_ceil(factor);
    let mut sums = vec![([0; 3], 0); width * picture.height.div_ceil(factor)];
    for (y, row) in picture.rgb.chunks_exact(3 * picture.width).enumerate() {
        for (x, pixel) in row.chunks_exact(3).enumerate() {
            let (sum, count) = &mut sums[y / factor * width + x / factor];
            sum.iter_mut().zip(pixel).for_each(|(sum, &value)| *sum += u32::from(value));
            *count += 1;
        }
    }
    sums.into_iter().flat_map(|(sum, count)| sum.map(|sum| (sum / count) as u8)).collect()
}
