//! Holds a slice's pictures compressed, with each frame of a stack stored once.

use std::ops::Range;

use serde::{Deserialize, Serialize};
use understudy_common::frame::MAX_FRAME_BYTES;
use understudy_common::{Column, DType, History, Space, packed};

/// A smaller array of bytes is stored as it is.
const SMALLEST_FRAME: usize = 1_024;
/// A longer first axis is a picture's height, and no stack.
const DEEPEST_STACK: usize = 16;

/// Says how one part of the observation is cut into frames.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Stack {
    pub(super) column: usize,
    depth: usize,
    frame_bytes: usize,
}

/// One column of a slice, as LZ4 blocks.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Pictures {
    pub(super) stack: Stack,
    /// The number of the block at each place in each row.
    #[serde(with = "packed")]
    frames: Vec<u32>,
    /// Where each block starts, and then where the last ends.
    #[serde(with = "packed")]
    bounds: Vec<u32>,
    #[serde(with = "packed")]
    blocks: Vec<u8>,
}

impl Stack {
    /// Lists the large arrays of bytes. Gymnasium stacks frames along the first axis.
    pub(crate) fn all(observation: &Space) -> Vec<Self> {
        let stack = |(column, (_, part)): (usize, (String, &Space))| {
            let Space::Box(array) = part else { return None };
            let bytes = array.low.len();
            let first =
                array.shape.first().copied().filter(|depth| (1..=DEEPEST_STACK).contains(depth));
            let depth = first
                .filter(|&depth| bytes.is_multiple_of(depth) && bytes / depth >= SMALLEST_FRAME)
                .unwrap_or(1);
            let is_picture = array.dtype == DType::U8 && bytes >= SMALLEST_FRAME;
            is_picture.then_some(Self { column, depth, frame_bytes: bytes / depth })
        };
        observation.parts().into_iter().enumerate().filter_map(stack).collect()
    }

    pub(super) fn row_bytes(self) -> usize {
        self.depth * self.frame_bytes
    }
}

impl Pictures {
    /// Takes the column out of a valid history, and leaves it without rows.
    pub(super) fn take(history: &mut History, stack: Stack) -> Self {
        let Stack { column, depth, frame_bytes } = stack;
        let column = std::mem::replace(
            &mut history.observations[column],
            Column::empty(DType::U8, stack.row_bytes()),
        );
        let plain = Vec::from_iter(column.values::<u8>().chunks_exact(frame_bytes));
        let mut frames: Vec<u32> = Vec::with_capacity(plain.len());
        let mut bounds = vec![0];
        let mut blocks = Vec::new();
        for (place, frame) in plain.iter().enumerate() {
            // A frame moves down its stack by one place a step, or else may stand still.
            let earlier = [depth - 1, depth].map(|back| place.checked_sub(back.max(1)));
            match earlier.into_iter().flatten().find(|&earlier| plain[earlier] == *frame) {
                Some(earlier) => frames.push(frames[earlier]),
                None => {
                    frames.push(bounds.len() as u32 - 1);
                    blocks.extend(lz4_flex::compress(frame));
                    bounds.push(blocks.len() as u32);
                }
            }
        }
        bounds.shrink_to_fit();
        blocks.shrink_to_fit();
        Self { stack, frames, bounds, blocks }
    }

    /// Puts the column back, or returns `None` if a snapshot's record does not fit these `stacks`.
    pub(super) fn put_back(&self, history: &mut History, stacks: &[Stack]) -> Option<()> {
        let stack = *stacks.iter().find(|&&stack| stack == self.stack)?;
        let rows = self.frames.len() / stack.depth;
        let mut values =
            vec![0; rows.checked_mul(stack.row_bytes()).filter(|&bytes| bytes <= MAX_FRAME_BYTES)?];
        self.read(0..rows, &mut values)?;
        *history.observations.get_mut(stack.column)? = Column::new(stack.row_bytes(), values);
        Some(())
    }

    /// Writes these rows to the start of `out`, and decompresses each of their frames once.
    pub(super) fn read(&self, rows: Range<usize>, out: &mut [u8]) -> Option<()> {
        let Stack { depth, frame_bytes, .. } = self.stack;
        let frames = self.frames.get(rows.start * depth..rows.end * depth)?;
        for (place, &frame) in frames.iter().enumerate() {
            let start = place * frame_bytes;
            if let Some(earlier) =
                (place.saturating_sub(depth)..place).find(|&earlier| frames[earlier] == frame)
            {
                out.copy_within(earlier * frame_bytes..(earlier + 1) * frame_bytes, start);
                continue;
            }
            let &[first, end] = self.bounds.get(frame as usize..)?.first_chunk()?;
            let block = self.blocks.get(first as usize..end as usize)?;
            let written = lz4_flex::decompress_into(block, &mut out[start..][..frame_bytes]);
            written.ok().filter(|&bytes| bytes == frame_bytes)?;
        }
        Some(())
    }

    pub(super) fn bytes(&self) -> usize {
        size_of::<Self>()
            + size_of::<u32>() * (self.frames.len() + self.bounds.len())
            + self.blocks.len()
    }
}
