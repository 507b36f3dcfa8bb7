//! `eval --gif` renders one episode as an animation.

use std::io::{BufWriter, Write};

use anyhow::{Result, anyhow, ensure};
use gif::{Encoder, Frame, Repeat};
use tracing::warn;
use understudy_actor::PolicyRunner;
use understudy_common::Done;
use understudy_envs::{EnvSpec, Picture};

const MAX_FRAMES: usize = 3_000;
/// GIF counts time in hundredths of a second. Browsers slow down any frame shorter than this.
const SHORTEST_FRAME: f64 = 2.0;
const LAST_FRAME: u16 = 100;
/// The quantiser's speed, from 1 to 30. It matters only for pictures of more than 256 colours.
const PALETTE_SPEED: i32 = 20;

pub(super) fn write_gif(
    env_spec: &EnvSpec,
    runner: &mut PolicyRunner,
    seed: u64,
    file: impl Write,
) -> Result<()> {
    let mut env = env_spec.open_rendered()?;
    env.reset(&[(0, seed)])?;
    runner.begin_episode(0, 0, seed);
    let mut picture = env.draw()?;
    let size = [picture.width, picture.height].map(u16::try_from);
    let [Ok(width), Ok(height)] = size else {
        return Err(anyhow!("the picture is too large for a GIF"));
    };
    let mut encoder = Encoder::new(BufWriter::new(file), width, height, &[])?;
    encoder.set_repeat(Repeat::Infinite)?;
    let mut show = |picture: &Picture, delay: u16| {
        let same = (picture.width, picture.height) == (width.into(), height.into());
        ensure!(same, "the environment's pictures change in size");
        let frame = Frame::from_rgb_speed(width, height, &picture.rgb, PALETTE_SPEED);
        Ok(encoder.write_frame(&Frame { delay, ..frame })?)
    };
    let mut frames = 0;
    let mut unshown = 0.0;
    while env.timestep().dones.contains(&Done::No) {
        if frames == MAX_FRAMES {
            warn!("the GIF shows only the first {MAX_FRAMES} frames");
            break;
        }
        unshown += 100.0 * picture.seconds;
        if unshown >= SHORTEST_FRAME {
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
    Ok(encoder.into_inner()?.flush()?)
}
